"""Other ways that a training photo might have looked."""

import cv2
import numpy as np
from numpy.random import Generator

from rakelight.core.images import Pixels


def flipped(pixels: Pixels, view: int) -> Pixels:
    """View 0 is the photo itself; 1 to 3 are its mirror images."""
    return np.ascontiguousarray(pixels[:: -1 if view & 2 else 1, :: -1 if view & 1 else 1])


def relit(pixels: Pixels, random: Generator, shadows: bool) -> Pixels:
    """Under a brighter or dimmer lamp; with `shadows`, also a harder or softer one from another side."""
    photo = pixels.astype(np.float32)
    if shadows:
        relief = cv2.GaussianBlur(photo, (0, 0), random.uniform(0.7, 2))
        for order in ((1, 0), (0, 1)):
            photo += random.normal(0, 0.1) * cv2.Sobel(relief, -1, *order).reshape(photo.shape)
        shading = cv2.blur(photo, (31, 31)).reshape(photo.shape)
        photo = shading + (photo - shading) * np.exp(random.uniform(-0.4, 0.4))
    return (photo * np.exp(random.uniform(-0.5, 0.4)) + 0.5).clip(0, 255).astype(np.uint8)


def another_day(pixels: Pixels, random: Generator) -> Pixels:
    """With the changes that mean nothing: an ageing lamp, some daylight, sensor noise, other compression."""
    photo = _unevenly_lit(pixels, random, 0.08) * np.exp(random.uniform(-0.6, 0.3))
    photo += random.uniform(0, 2) * random.standard_normal(photo.shape, np.float32)
    changed = (photo + 0.5).clip(0, 255).astype(np.uint8)
    if random.random() < 0.5:
        return changed
    compressed = cv2.imencode(".jpg", changed, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(75, 96))])[1]
    return np.reshape(cv2.imdecode(compressed, cv2.IMREAD_UNCHANGED), pixels.shape)  # type: ignore[arg-type]


def another_lamp(pixels: Pixels, random: Generator, strength: float = 1) -> Pixels:
    """Much dimmer or brighter, uneven, and with glare: at full strength, as far as light alone might go."""
    height, width = pixels.shape[:2]
    down, across = (np.linspace(-4, 4, side) - random.uniform(-2, 2) for side in (height, width))
    glare = np.outer(np.exp(-(down**2)), np.exp(-(across**2))).astype(np.float32)[..., None]
    photo = _unevenly_lit(relit(pixels, random, shadows=strength == 1), random, 0.4 * strength)
    photo *= np.exp(strength * random.uniform(-0.7, 0.4))
    return (
        (photo + glare * (strength * random.uniform(0, 1.5) * float(photo.mean())))
        .clip(0, 255)
        .astype(np.uint8)
    )


def varied(pixels: Pixels, random: Generator) -> Pixels:
    """One of the above, by chance, mild enough to leave a small flaw as plain as it was."""
    return another_lamp(pixels, random, 0.6) if random.random() < 0.5 else another_day(pixels, random)


def _unevenly_lit(pixels: Pixels, random: Generator, slope: float) -> Pixels:
    down, across = (np.linspace(-1, 1, side) * random.normal(0, slope) for side in pixels.shape[:2])
    return pixels * np.outer(np.exp(down, dtype=np.float32), np.exp(across, dtype=np.float32))[..., None]
