"""What the renderers share: a canvas, soft masks, noise, and the three lights."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from rakelight.core.images import Pixels

Field: TypeAlias = NDArray[Any]
"""A float32 for each pixel."""

LIGHTS = ("A", "B", "C")
"""A is even, B is the same but dimmer, and C is uneven and has glare."""


@dataclass(frozen=True)
class Scene:
    """A part before it is lit: its brightness from 0 to 1, and where its defect lies."""

    shade: Field
    defect: Field | None = None


class Canvas:
    """A square from -1 to 1 in the part's own axes. The part lies slightly off centre, at any angle."""

    def __init__(self, size: int, rng: np.random.Generator, turn: float = np.pi) -> None:
        self.size, self.rng = size, rng
        self._angle = rng.uniform(-turn, turn)
        self._centre = rng.uniform(-0.04, 0.04, 2)
        axis = np.linspace(-1, 1, size, dtype=np.float32)
        across, down = axis[None] - float(self._centre[0]), axis[:, None] - float(self._centre[1])
        cos, sin = float(np.cos(self._angle)), float(np.sin(self._angle))
        self.x, self.y = cos * across + sin * down, cos * down - sin * across
        self.radius, self.angle = cv2.cartToPolar(self.x, self.y)

    def inside(self, depth: Field) -> Field:
        """A mask with soft edges from a signed distance, positive inside."""
        return np.clip(depth * (self.size / 2) + 0.5, 0, 1)

    def disc(self, x: float, y: float, radius: float | Field) -> Field:
        return self.inside(radius - cv2.magnitude(self.x - float(x), self.y - float(y)))

    def stroke(self, points: Field, width: float) -> Field:
        """A mask of the line through `points` (N × 2)."""
        cos, sin = np.cos(self._angle), np.sin(self._angle)
        placed = (points @ np.array([[cos, sin], [-sin, cos]]) + self._centre + 1) * (self.size - 1) / 2
        mask = np.zeros((self.size, self.size), np.uint8)
        pixels = width * self.size / 2
        cv2.polylines(
            mask, [(placed * 16).astype(np.int32)], False, 255, max(1, round(pixels)), cv2.LINE_AA, 4
        )
        return mask.astype(np.float32) * float(min(1, pixels) / 255)

    def wander(self, start: Field, heading: float, length: float, bend: float) -> Field:
        """Twelve points of a path that turns by about `bend` radians at each."""
        headings = heading + np.cumsum(self.rng.normal(0, bend, 12))
        return start + np.cumsum(np.stack([np.cos(headings), np.sin(headings)], 1), 0) * length / 12

    def noise(self, cells: int) -> Field:
        """Smooth noise with about `cells` bumps across the canvas."""
        coarse = self.rng.standard_normal((cells, cells), np.float32)
        return cv2.resize(coarse, (self.size, self.size), interpolation=cv2.INTER_CUBIC)

    def relief(self, height: Field) -> Field:
        """The light and shadow that a lamp at the top left casts on steps in `height`."""
        soft = cv2.GaussianBlur(height, (0, 0), self.size / 200)
        slopes = cv2.Sobel(soft, cv2.CV_32F, 1, 0) + cv2.Sobel(soft, cv2.CV_32F, 0, 1)
        return slopes * (self.size / 2000)


def polar(radius: float, angle: float) -> Field:
    return radius * np.array([np.cos(angle), np.sin(angle)])


def blend(under: Field | float, over: Field | float, mask: Field) -> Field:
    return under + (over - under) * mask


def photograph(shade: Field, light: str, rng: np.random.Generator) -> Pixels:
    """Light a scene and add the camera's noise. Exposure wavers, so mean brightness gives no class away."""
    lit = shade * (rng.uniform(0.88, 1.12) * (0.62 if light == "B" else 1))
    if light == "C":
        y = np.linspace(-1, 1, shade.shape[0], dtype=np.float32)[:, None]
        x = np.linspace(-1, 1, shade.shape[1], dtype=np.float32)[None]
        falloff = 0.85 + rng.uniform(0.4, 0.6) * x + rng.uniform(-0.2, 0.2) * y
        spot_x, spot_y = rng.uniform(0, 0.7), rng.uniform(-0.6, 0.6)
        glare = np.exp(-(((x - spot_x) / 0.45) ** 2)) * np.exp(-(((y - spot_y) / 0.8) ** 2))
        lit = lit * falloff + glare * (0.2 + 0.4 * shade)
    grain = rng.standard_normal(shade.shape, np.float32) * 0.008
    return (np.clip(lit + grain, 0, 1) * 255 + 0.5).astype(np.uint8)
