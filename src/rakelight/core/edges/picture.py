"""A photo with its edge points drawn on it."""

import cv2
import numpy as np

from rakelight.core.depth import viewable
from rakelight.core.edges.detection import Edges
from rakelight.core.images import Pixels, to_rgb

_ENLARGE_TO = 2000
_NORMALS_FROM = 8
"""The enlargement at which neighbouring normals stop running together."""


def draw_edges(photo: Pixels, edges: Edges) -> Pixels:
    """An 8-bit RGB picture with the points in red. A small photo is enlarged, and shows the normals too."""
    zoom = int(np.clip(_ENLARGE_TO // max(photo.shape[:2]), 1, 32))
    picture = cv2.resize(to_rgb(viewable(photo)), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
    points = (np.column_stack([edges.x, edges.y]) + 0.5) * zoom - 0.5

    def strokes(length: float, colour: tuple[int, int, int], thickness: int) -> None:
        tips = points + length * np.column_stack([edges.nx, edges.ny])
        sixteenths = np.rint(16 * np.stack([points, tips], axis=1)).astype(np.int32)
        cv2.polylines(picture, list(sixteenths), False, colour, thickness, cv2.LINE_AA, shift=4)

    if zoom >= _NORMALS_FROM:
        strokes(zoom, (0, 150, 255), 1)
    strokes(0, (255, 0, 0), max(2, zoom // 4))
    return picture
