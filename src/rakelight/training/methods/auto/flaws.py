"""Synthetic flaws painted on good photos: they show a detector where to look when no mask does."""

import cv2
import numpy as np
from numpy.random import Generator

from rakelight.core.images import Pixels
from rakelight.core.preprocessing import Floats

_PIXELS_A_FLAW = 30_000


def with_flaws(pixels: Pixels, random: Generator) -> tuple[Pixels, list[tuple[int, Pixels]]]:
    """A flawed copy of height × width × channels pixels, and each flaw's place in SHAPES with its mask."""
    photo = pixels.astype(np.float32)
    height, width = pixels.shape[:2]
    flaws = []
    for number in range(min(12, 1 + random.poisson(height * width / _PIXELS_A_FLAW))):
        broad = number == 0 and random.random() < 0.5
        shape = int(random.choice([3, 4] if broad else [0, 0, 1, 1, 2]))
        cover = SHAPES[shape](height, width, random)
        mask = cover > 127
        if not mask.any():
            continue
        x, y, w, h = cv2.boundingRect(cv2.dilate(cover, np.ones((7, 7), np.uint8)))
        window = np.s_[y : y + h, x : x + w]
        opacity = cv2.GaussianBlur(cover[window].astype(np.float32) / 255, (0, 0), random.uniform(0.4, 1.3))
        filling = _retextured(photo, random)[window] if broad or random.random() < 0.2 else photo[window]
        if not broad or random.random() < 0.4:
            strength = random.uniform(0.1, 0.4) if broad else random.uniform(0.25, 0.75)
            tint = (
                random.uniform(0, 1.5, photo.shape[2]) if photo.shape[2] > 1 and random.random() < 0.4 else 1
            )
            filling = filling * (1 + tint * strength * (-1 if random.random() < 0.75 else 1.5))
            # A glint on a dark surface is brighter than any multiple of it.
            filling += (random.random() < 0.15) * strength * 2 * max(20, float(photo.mean()))
        change = opacity[..., None] * (filling.clip(0, 255) - photo[window])
        if np.abs(change[mask[window]]).mean() > 0.025 * photo.mean():
            photo[window] += change
            flaws.append((shape, mask))
    return photo.clip(0, 255).astype(np.uint8), flaws


def _blob(height: int, width: int, centre: Floats, radius: float, random: Generator) -> Pixels:
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    waves = sum(random.normal(0, 0.25 / k) * np.cos(k * angles + random.uniform(0, 7)) for k in range(2, 7))
    outline = radius * np.exp(waves) * (np.cos(angles) * random.uniform(1, 2) + 1j * np.sin(angles))
    outline = outline * np.exp(1j * random.uniform(0, np.pi))
    points = np.column_stack([outline.real, outline.imag]) + centre
    return cv2.fillPoly(np.zeros((height, width), np.uint8), [points.round().astype(np.int32)], (255,))


def _anywhere(height: int, width: int, random: Generator) -> Floats:
    return (random.random(2) * (width, height)).astype(np.float32)


def _spot(height: int, width: int, random: Generator) -> Pixels:
    return _blob(height, width, _anywhere(height, width, random), 2.5 * 4 ** random.random(), random)


def _chip(height: int, width: int, random: Generator) -> Pixels:
    centre = _anywhere(height, width, random)
    axis = random.integers(2)
    centre[axis] = random.choice([3, (width, height)[axis] - 4])
    return _blob(height, width, centre, 5 * 4 ** random.random(), random)


def _patch(height: int, width: int, random: Generator) -> Pixels:
    radius = min(height, width) * random.uniform(0.08, 0.3)
    return _blob(height, width, _anywhere(height, width, random), radius, random)


def _line(height: int, width: int, random: Generator) -> Pixels:
    steps = int(6 * 8 ** random.random())
    headings = random.uniform(0, 7) + np.cumsum(random.normal(0, 0.12, steps)) + random.normal(0, 0.2, steps)
    points = _anywhere(height, width, random) + 4 * np.cumsum([np.cos(headings), np.sin(headings)], axis=1).T
    canvas = np.zeros((height, width), np.uint8)
    thickness = int(random.choice([1, 1, 2, 3]))
    return cv2.polylines(canvas, [points.astype(np.int32)], False, (255,), thickness, cv2.LINE_AA)


def _band(height: int, width: int, random: Generator) -> Pixels:
    """A stripe right across the photo, nearly along one of its axes."""
    heading = random.integers(2) * np.pi / 2 + random.normal(0, 0.06)
    reach = (height + width) * np.array([np.cos(heading), np.sin(heading)])
    centre = _anywhere(height, width, random)
    ends = np.array([centre - reach, centre + reach], np.int32)
    thickness = int(min(height, width) * random.uniform(0.08, 0.4))
    return cv2.polylines(np.zeros((height, width), np.uint8), [ends], False, (255,), thickness)


def _retextured(photo: Floats, random: Generator) -> Floats:
    """The same shading with another finish: smoother, coarser, or taken from elsewhere in the photo."""
    shading = cv2.blur(photo, (15, 15)).reshape(photo.shape)
    finish: Pixels = photo - shading
    if random.random() < 0.6:
        finish = np.roll(finish[::-1, ::-1], random.integers(0, photo.shape[:2]), axis=(0, 1))
    if random.random() < 0.25:
        finish = cv2.resize(finish.transpose(1, 0, 2), photo.shape[1::-1]).reshape(photo.shape)
    gain = random.uniform(0.1, 0.5) if random.random() < 0.5 else random.uniform(1.5, 3)
    return shading * random.uniform(0.92, 1.08) + finish * gain


SHAPES = (_spot, _line, _chip, _patch, _band)
