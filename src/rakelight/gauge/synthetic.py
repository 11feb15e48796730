"""Synthetic photos whose geometry is known exactly: each pixel holds the area that the shape covers."""

from collections.abc import Sequence

import cv2
import numpy as np

from rakelight.core.images import Pixels
from rakelight.gauge.shapes import Values


def disc(size: tuple[int, int], centre: complex, radius: float) -> Values:
    """The share of each pixel that a disc covers, in a picture of this width and height."""
    x = (np.arange(size[0] + 1) - 0.5 - centre.real).clip(-radius, radius)
    y = (np.arange(size[1] + 1) - 0.5 - centre.imag).clip(-radius, radius)[:, None]

    def under_arc(reach: Values) -> Values:
        return (reach * np.sqrt(radius**2 - reach**2) + radius**2 * np.arcsin(reach / radius)) / 2

    # The disc's area between its centre and each pixel corner; differences give the pixels.
    crossing = np.sqrt(radius**2 - y**2).clip(0, radius)
    beyond = np.maximum(under_arc(np.abs(x)) - under_arc(crossing), 0)
    quadrant = np.sign(x) * np.sign(y) * (np.minimum(np.abs(x), crossing) * np.abs(y) + beyond)
    return np.diff(np.diff(quadrant, axis=0), axis=1).clip(0, 1)


def half_plane(size: tuple[int, int], point: complex, outwards: complex) -> Values:
    """The share of each pixel that lies behind the line through `point` with the normal `outwards`."""
    normal = outwards / abs(outwards)
    x, y = np.arange(size[0]) - point.real, np.arange(size[1])[:, None] - point.imag
    a, b = max(abs(normal.real), 1e-5), max(abs(normal.imag), 1e-5)
    depth = ((a + b) / 2 - x * normal.real - y * normal.imag).clip(0, a + b)
    return (depth**2 - np.maximum(depth - a, 0) ** 2 - np.maximum(depth - b, 0) ** 2) / (2 * a * b)


def polygon(size: tuple[int, int], corners: Sequence[complex]) -> Values:
    """A convex polygon. It is exact but for the pixel at each corner."""
    middle, cover = sum(corners) / len(corners), np.ones(size[::-1])
    for start, end in zip(corners, [*corners[1:], corners[0]], strict=True):
        normal = 1j * (end - start)
        cover *= half_plane(size, start, normal if ((start - middle) / normal).real > 0 else -normal)
    return cover


def photograph(
    cover: Values, dark: float = 30, bright: float = 220, blur: float = 0, noise: float = 0, seed: int = 0
) -> Pixels:
    """An 8-bit backlit photo. `blur` is a Gaussian's deviation in pixels, `noise` one in grey levels."""
    light = bright + (dark - bright) * cover.clip(0, 1)
    if blur:
        light = cv2.GaussianBlur(light, (0, 0), blur, borderType=cv2.BORDER_REPLICATE)
    if noise:
        light = light + np.random.default_rng(seed).normal(0, noise, light.shape)
    return np.rint(light).clip(0, 255).astype(np.uint8)
