"""The edge near each candidate pixel, as a parabola from the sums of three columns."""

from dataclasses import dataclass
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from rakelight.core.edges.candidates import Candidates, find_candidates
from rakelight.core.images import Pixels

Floats: TypeAlias = NDArray[np.float32]

REACH = 4
"""The most pixels that a column grows to each side of the candidate."""
_BATCH = 4096
_TALLEST = np.array([[REACH - 1], [REACH], [REACH]], np.float32)
"""How far back each of the three columns may grow; forwards, it is the other way round."""


@dataclass(frozen=True)
class Parabolas:
    """In the column `u` steps across from a candidate, the edge lies `a + b·u + c·u²` steps along."""

    at: Candidates
    a: Floats
    b: Floats
    c: Floats
    behind: Floats
    """The intensity before the edge, going along."""
    ahead: Floats
    back: Floats
    """How many pixels each of the three columns grew backwards: column × candidate."""
    forth: Floats


def smooth(pixels: Pixels) -> Pixels:
    """The sums of 3 × 3 pixels. Sums stay exact where means would be rounded."""
    depth = cv2.CV_16U if pixels.dtype == np.uint8 else cv2.CV_32F
    return cv2.boxFilter(pixels, depth, (3, 3), normalize=False, borderType=cv2.BORDER_REPLICATE)


def fit_parabolas(grey: Pixels, threshold: float, sums: Pixels | None = None) -> list[Parabolas]:
    """Fit every edge pixel, in batches of bounded size. `sums`, from `smooth`, selects the noisy variant."""
    if sums is None:
        found = find_candidates(grey, threshold, REACH + 1)
    else:
        found = find_candidates(sums, 9 * threshold, REACH + 2)
    batches = (found[start : start + _BATCH] for start in range(0, max(1, len(found)), _BATCH))
    with np.errstate(divide="ignore", invalid="ignore"):  # equal sides give no edge, and are dropped
        return [
            _fit_plain(grey, batch) if sums is None else _fit_smoothed(grey, sums, batch, threshold)
            for batch in batches
        ]


def _fit_plain(grey: Pixels, at: Candidates) -> Parabolas:
    window = at.window(grey, 1, REACH + 1)
    back, forth = _grow(_steepness(window), at.level)
    behind, ahead = _sides(window, back, forth)
    a, b, c = _solve(window, back, forth, behind, ahead, spread=1)
    keep = (a >= -back[1] - 0.5) & (a <= forth[1] + 0.5)
    return _kept(keep, at, a, b, c, behind, ahead, back, forth)


def _fit_smoothed(grey: Pixels, sums: Pixels, at: Candidates, threshold: float) -> Parabolas:
    window = at.window(sums, 1, REACH + 2)
    steepness = _steepness(window)
    back, forth = _grow(steepness, np.ones(len(at), bool))
    window /= 9
    behind, ahead = _sides(window, back, forth)
    # Smoothing mixes in a second edge that lies within two pixels of a column's end.
    crowded_behind, crowded_ahead = (
        (length < REACH) & (_pick(steepness[1], way * np.minimum(length + 2, REACH + 1)) > 9 * threshold)
        for way, length in ((-1, back[1]), (1, forth[1]))
    )
    # 1 + 24·a01 + 48·a11 is 9 for a kernel whose weights are all 1/9.
    a, b, c = _solve(window, back, forth, behind, ahead, spread=9)
    close = np.flatnonzero(crowded_behind | crowded_ahead)
    if len(close):
        raw = at[close].window(grey, 2, REACH + 1)
        ends = back[:, close], forth[:, close]
        raw_behind, raw_ahead = _sides(raw[1:4], *ends)
        behind[close] = np.where(crowded_behind[close], raw_behind, behind[close])
        ahead[close] = np.where(crowded_ahead[close], raw_ahead, ahead[close])
        alone = _without_neighbours(raw, *ends, behind[close], ahead[close])
        tallest = np.broadcast_to(_TALLEST, ends[0].shape)
        a[close], b[close], c[close] = _solve(
            alone, tallest, tallest[::-1], behind[close], ahead[close], spread=9
        )
    return _kept(np.abs(a) <= 1, at, a, b, c, behind, ahead, back, forth)


def _kept(keep: NDArray[np.bool_], at: Candidates, *values: Floats) -> Parabolas:
    return Parabolas(at[keep], *(value.compress(keep, axis=-1) for value in values))


def _steepness(window: Floats) -> Floats:
    return np.abs(window[:, 2:] - window[:, :-2])


def _grow(steepness: Floats, wide: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """How far each column reaches back and forth: while the gradient falls, so not into the next edge.

    The outer column that the edge slopes away from may end at the middle row, unless `wide`.
    """
    middle = steepness.shape[1] // 2
    lengths = []
    for outwards in (steepness[:, middle::-1], steepness[::-1, middle:]):
        growing = np.ones(outwards[:, 0].shape, bool)
        growing[0] = wide | (outwards[0, 0] >= outwards[0, 1])
        length = growing.astype(np.float32)
        for row in range(1, REACH):
            growing &= outwards[:, row] >= outwards[:, row + 1]
            length += growing
        lengths.append(np.minimum(length, _TALLEST))
    return lengths[0], lengths[1][::-1]


def _pick(column: Floats, rows: Floats) -> Floats:
    """Each candidate's value at its own row, counted from the middle."""
    count = column.shape[1]
    return column.reshape(-1).take((rows.astype(np.intp) + len(column) // 2) * count + np.arange(count))


def _sides(window: Floats, back: Floats, forth: Floats) -> tuple[Floats, Floats]:
    """The intensity behind and ahead of the edge, from the column ends that lie farthest from it."""
    behind = (_pick(window[0], -back[0]) + _pick(window[1], -back[1])) / 2
    ahead = (_pick(window[1], forth[1]) + _pick(window[2], forth[2])) / 2
    return behind, ahead


def _rows(window: Floats) -> Floats:
    half = window.shape[1] // 2
    return np.arange(-half, half + 1, dtype=np.float32)[:, None]


def _solve(
    window: Floats, back: Floats, forth: Floats, behind: Floats, ahead: Floats, spread: int
) -> tuple[Floats, Floats, Floats]:
    rows = _rows(window)
    inside = (rows >= -back[:, None]) & (rows <= forth[:, None])
    # What a column holds beyond the intensity ahead is the length of it that lies behind the edge.
    excess = window - ahead
    excess *= inside
    left, middle, right = excess.sum(axis=1) / (behind - ahead) - back - 0.5
    c = (left + right) / 2 - middle
    return middle - c * spread / 12, (right - left) / 2, c


def _without_neighbours(raw: Floats, back: Floats, forth: Floats, behind: Floats, ahead: Floats) -> Floats:
    """Smooth a window five columns wide, after painting over all that lies past the columns' ends."""
    rows = _rows(raw)
    back = np.vstack([back[0] - 1, back, back[2] + 1])
    forth = np.vstack([forth[0] + 1, forth, forth[2] - 1])
    painted = np.where(rows < -back[:, None], behind, np.where(rows > forth[:, None], ahead, raw))
    wide = painted[:-2] + painted[1:-1] + painted[2:]
    return (wide[:, :-2] + wide[:, 1:-1] + wide[:, 2:]) / 9
