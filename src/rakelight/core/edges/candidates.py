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
_CLEAN = 0.005
"""Noise below this share of the contrast moves an edge by less than 0.02 pixels."""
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

    @property
    def needs_smoothing(self) -> bool:
        """Smoothing halves the error from noise, and keeps a blurred edge from splitting into several."""
        faintest = _SHARE_OF_CONTRAST * self.contrast
        return self.noise > _CLEAN * self.contrast or faintest < self.steepest < _SHARP * self.contrast

    def threshold(self, smoothed: bool) -> float:
        return max(
            _SHARE_OF_CONTRAST * self.contrast, _NOISE_DEVIATIONS * _GRADIENT_NOISE[smoothed] * self.noise
        )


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
        index = np.arange(-rows, rows + 1)[:, None] * self.along
        index += self.index - columns * self.across
        window = np.empty((2 * columns + 1, *index.shape), np.float32)
        for column in window:
            column[:] = flat.take(index)
            index += self.across
        return window


def find_candidates(pixels: Pixels, threshold: float, margin: int) -> Candidates:
    """Pixels whose gradient is over `threshold` and the largest in their column, `margin` from its ends."""
    height, width = pixels.shape
    rows = max(1, _STRIP_PIXELS // width)
    tops = range(2, height - 2, rows) if width > 4 else ()
    strips = [_peaks(pixels, top, min(top + rows, height - 2), threshold) for top in tops]
    index, flat = np.concatenate([np.empty(0, np.intp), *strips]), pixels.reshape(-1)
    # Central differences, which are twice the gradient.
    dx, dy = (np.subtract(flat[index + step], flat[index - step], dtype=np.float32) for step in (1, width))
    y, x = np.divmod(index, width)
    upright = np.abs(dy) >= np.abs(dx)
    room_x, room_y = np.minimum(x, width - 1 - x), np.minimum(y, height - 1 - y)
    inside = (room_x >= 2) & (np.where(upright, room_y, room_x) >= margin)
    steep = dx * dx + dy * dy > 4 * threshold**2
    across = np.where(upright, 1, width) * np.where(dx * dy >= 0, 1, -1)
    level = np.minimum(np.abs(dx), np.abs(dy)) < 2 * threshold / 25
    return Candidates(index, np.where(upright, width, 1), across, level)[inside & steep]


def _peaks(pixels: Pixels, top: int, bottom: int, threshold: float) -> Indices:
    """A strip's pixels that are steepest in their column, and steep enough on one axis to be edges."""
    width = pixels.shape[1]
    flat = pixels.reshape(-1)
    start, stop = (top - 1) * width, (bottom + 1) * width
    sizes = np.empty((2, bottom - top + 2, width), pixels.dtype)
    for size, step in zip(sizes, (1, width), strict=True):
        after, before = (flat[start + way : stop + way].reshape(-1, width) for way in (step, -step))
        cv2.absdiff(after, before, size)
    least = math.sqrt(2) * threshold
    steep = cv2.max(sizes[0, 1:-1], sizes[1, 1:-1]) > (least if pixels.dtype.kind == "f" else int(least))
    index = np.flatnonzero(steep) + width
    upright = sizes[1].take(index) >= sizes[0].take(index)
    at, step = index + upright * sizes[0].size, 1 + upright * (width - 1)
    peak = sizes.take(at)
    return index.compress((peak >= sizes.take(at - step)) & (peak > sizes.take(at + step))) + start
