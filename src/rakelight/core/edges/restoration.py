"""Redrawing a photo from its fitted edges: sharp at the edges, smoothed everywhere else."""

import numpy as np

from rakelight.core.edges.parabolas import REACH, Floats, Parabolas, fit_parabolas, smooth
from rakelight.core.images import Pixels

_COLUMNS = np.array([-1, 0, 1])[:, None, None]
_ROWS = np.arange(-REACH, REACH + 1)[:, None]
_WEIGHTS = np.array([1, 100, 1], np.float32)[:, None, None]
"""A parabola is most exact in its own column, so that is where it counts most."""


def redraw(grey: Pixels, threshold: float) -> Floats:
    """One round of restoration."""
    sums = smooth(grey)
    drawn, weight = np.zeros(grey.size, np.float32), np.zeros(grey.size, np.float32)
    for edge in fit_parabolas(grey, threshold, sums):
        inside = (-edge.back[:, None] <= _ROWS) & (edge.forth[:, None] >= _ROWS)
        index = (edge.at.index + _COLUMNS * edge.at.across + _ROWS * edge.at.along)[inside]
        weights = np.broadcast_to(_WEIGHTS, inside.shape)[inside]
        intensity = edge.ahead + (edge.behind - edge.ahead) * _share_behind(edge)
        np.add.at(drawn, index, weights * intensity[inside])
        np.add.at(weight, index, weights)
    result = np.divide(sums, 9, dtype=np.float32)
    np.divide(drawn, weight, out=result.reshape(-1), where=weight > 0)
    return result


def _share_behind(edge: Parabolas) -> Floats:
    """The area of each window pixel that lies behind the edge, taken as straight within a column."""
    u = _COLUMNS.astype(np.float32)
    depth = edge.a + edge.b * u + edge.c * (u * u + 1 / 12) - (_ROWS.astype(np.float32) - 0.5)
    rise = np.maximum(np.abs(edge.b + 2 * edge.c * u), 0.01)

    def integral(height: Pixels) -> Pixels:
        """Of a height clipped to one pixel."""
        clipped = height.clip(0, 1)
        return clipped * (height - clipped / 2)

    return ((integral(depth + rise / 2) - integral(depth - rise / 2)) / rise).clip(0, 1)
