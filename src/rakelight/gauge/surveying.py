"""From a photo to its fitted features."""

from rakelight.core.edges import find_edges
from rakelight.core.images import Pixels
from rakelight.gauge.calibration import Lens
from rakelight.gauge.drawing import Drawing
from rakelight.gauge.fitting import fit_shapes
from rakelight.gauge.locating import find_part, find_pose
from rakelight.gauge.results import Survey
from rakelight.gauge.shapes import Circle, Pose

_SEARCH, _BURR = 0.03, 0.05
"""The defaults, as shares of the drawing's size."""
_MARGIN = 12
_LOCATING_PIXELS = 150
"""The part is located in a reduced photo, where it is still at least this large."""


class Surveyor:
    """A drawing at one pixel size."""

    def __init__(self, drawing: Drawing, pixel_size: float, lens: Lens | None) -> None:
        self.drawing, self.lens = drawing, lens
        scale = Pose(turn=1 / pixel_size)
        self.shapes = {name: shape.placed(scale) for name, shape in drawing.shapes().items()}
        self.size = drawing.size() / pixel_size
        self.search = drawing.search / pixel_size if drawing.search else max(4, _SEARCH * self.size)
        self.burr = drawing.burr / pixel_size if drawing.burr else _BURR * self.size
        details = [s.radius / 2 if isinstance(s, Circle) else s.length / 8 for s in self.shapes.values()]
        self.coarsest = min(self.size / _LOCATING_PIXELS, self.search / 2, *details)

    def survey(self, grey: Pixels) -> Survey:
        """Raises PhotoError where there is not exactly one part."""
        drawing, dark = self.drawing, self.drawing.part == "dark"
        part = find_part(grey, dark, drawing.whole, self.size / 2, self.coarsest)
        pose = find_pose(part, list(self.shapes.values()), self.search, drawing.either_face)
        left, top, right, bottom = part.box(_MARGIN)
        edges = find_edges(grey[top:bottom, left:right], drawing.threshold, drawing.smoothing)
        points = (edges.x + left) + 1j * (edges.y + top)
        normals = (edges.nx + 1j * edges.ny) * (1 if dark else -1)
        if self.lens:
            points = self.lens.correct(points)
            rough = part.outlines[0]
            pose = Pose(pose.shift + (self.lens.correct(rough) - rough).mean(), pose.turn, pose.mirrored)
        drawn = {name: shape.placed(pose) for name, shape in self.shapes.items()}
        fits = fit_shapes(drawn, points, normals, self.search, self.burr)
        return Survey(drawn, fits, self.lens is None or self.lens.covers(part.outlines[0]))
