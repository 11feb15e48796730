"""Which pixels lie on an edge. This is the only step that looks at every pixel."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from rakelight.core.images import Pixels

Indices: TypeAlias = NDArray[np.intp]

_STRIP_PIXELS = 2**18
"""Strips of this size stay in the processor's cache."""
_SAMPLES = 20_000
_SHARP = 0.45
"""A sharp edge takes at least this share of its contrast in one step between neighbours."""
_SHARE_OF_CONTRAST = 0.08
_NOISE_DEVIATIONS = 5
_GRADIENT_NOISE = {False: math.sqrt(2) / 2, True: math.sqrt(12) / 18}
"""A gradient's deviation for unit pixel noise, without and with 3 × 3 smoothing."""


def deviation(misses: NDArray[Any]) -> float:
    """The standard deviation of normal errors from the median of their sizes, which outliers do not move."""
    middle = misses.size // 2
    return 1.4826 * float(np.partition(misses, middle, axis=None)[middle]) if misses.size else 0


@dataclass(frozen=True)
class Levels:
    """What the default settings need to know of a photo, in its own units, from a few rows and columns."""

    contrast: float
    noise: float
    steepest: float
    """The largest difference between neighbours."""

    @classmethod
    def of(cls, grey: Pixels) -> "Levels":
        darkest, brightest, _, _ = cv2.minMaxLoc(grey)
        apart = max(1, grey.size // _SAMPLES)
        across, down = (np.diff(lines[::apart].astype(np.float32)) for lines in (grey, grey.T))
        steepest = max(float(np.abs(steps).max(initial=0)) for steps in (across, down))
        return cls(brightest - darkest, deviation(np.abs(np.diff(across))) / math.sqrt(6), steepest)

    def noise_floor(self, smoothed: bool) -> float:
        return _NOISE_DEVIATIONS * _GRADIENT_NOISE[smoothed] * self.noise

    @property
    def needs_smoothing(self) -> bool:
        """Noise hides faint edges, and even slight noise splits a blurred edge into several."""
        faintest = _SHARE_OF_CONTRAST * self.contrast
        return self.noise_floor(False) > faintest or faintest < self.steepest < _SHARP * self.contrast

    def threshold(self, smoothed: bool) -> float:
        return max(_SHARE_OF_CONTRAST * self.contrast, self.noise_floor(smoothed))


@dataclass(frozen=True)
class Candidates:
    """Edge pixels, each with the steps through the flattened photo that orient its window.

    A column runs `along`, crossing the edge. `across` leads to the next column, on the side where the
    edge lies further back, so that every window sees an edge that slopes the same way.
    """

    index: Indices
    along: Indices
    across: Indices
    level: NDArray[np.bool_]
    """The edge is parallel to an axis, so the way it slopes is unknown."""

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, which: slice | NDArray[np.bool_] | Indices) -> "Candidates":
        return Candidates(self.index[which], self.along[which], self.across[which], self.level[which])

    def window(self, pixels: Pixels, columns: int, rows: int) -> NDArray[np.float32]:
        """The pixels up to `columns` and `rows` away from each candidate: column × row × candidate."""
        flat = pixels.reshape(-1)
        centre = self.index + np.arange(-rows, rows + 1)[:, None] * self.along
        window = np.empty((2 * columns + 1, *centre.shape), np.float32)
        for column in range(-columns, columns + 1):
            window[column + columns] = flat.take(centre + column * self.across)
        return window


def find_candidates(pixels: Pixels, threshold: float, margin: int) -> Candidates:
    """Pixels whose gradient is over `threshold` and the largest in their column, `margin` from its ends."""
    height, width = pixels.shape
    rows = max(1, _STRIP_PIXELS // width)
    tops = range(2, height - 2, rows) if width > 4 else ()
    strips = [_peaks(pixels, top, min(top + rows, height - 2), threshold) for top in tops]
    index, dx, dy = map(np.concatenate, zip((np.empty(0, np.intp),) * 3, *strips, strict=True))
    y, x = np.divmod(index, width)
    upright = np.abs(dy) >= np.abs(dx)
    room_x, room_y = np.minimum(x, width - 1 - x), np.minimum(y, height - 1 - y)
    inside = (room_x >= 2) & (np.where(upright, room_y, room_x) >= margin)
    across = np.where(upright, 1, width) * np.where(dx * dy >= 0, 1, -1)
    level = np.minimum(np.abs(dx), np.abs(dy)) < 2 * threshold / 25
    return Candidates(index, np.where(upright, width, 1), across, level)[inside]


def _peaks(pixels: Pixels, top: int, bottom: int, threshold: float) -> tuple[Indices, Pixels, Pixels]:
    """A strip's edge pixels, with their central differences (twice the gradient)."""
    width = pixels.shape[1]
    flat = pixels.reshape(-1)
    start, stop = top * width, bottom * width

    def shifted(step: int) -> Pixels:
        return flat[start + step : stop + step].reshape(-1, width)

    larger = cv2.max(cv2.absdiff(shifted(1), shifted(-1)), cv2.absdiff(shifted(width), shifted(-width)))
    least = math.sqrt(2) * threshold
    index = np.flatnonzero(larger > (least if pixels.dtype.kind == "f" else int(least))) + start

    def difference(at: Indices, step: int | Indices) -> Pixels:
        return np.subtract(flat.take(at + step), flat.take(at - step), dtype=np.float32)

    dx, dy = difference(index, 1), difference(index, width)
    step = np.where(np.abs(dy) >= np.abs(dx), width, 1)
    peak = larger.reshape(-1).take(index - start)
    keep = np.flatnonzero(
        (peak >= np.abs(difference(index - step, step)))
        & (peak > np.abs(difference(index + step, step)))
        & (dx * dx + dy * dy > 4 * threshold**2)
    )
    return index[keep], dx[keep], dy[keep]
