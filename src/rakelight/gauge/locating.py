"""Finding the part in a photo, and laying the drawing over it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from rakelight.core.edges.candidates import Levels
from rakelight.core.errors import PhotoError
from rakelight.core.images import Pixels
from rakelight.gauge.shapes import TURN, Circle, Line, Points, Pose, Shape, outline, to_pairs, to_points

_LEAST_CONTRAST = 16
"""In deviations of the noise."""
_MOST_OUTLINES = 64
_MOST_SIDES = 24
_MOST_ANCHORS = 4
_SAMPLES = 16
_GOOD_FIT = 0.5
"""On a scale from 0, where a drawing lies on the outlines, to 1, where all of it is out of reach."""
_TURNS = np.exp(1j * TURN * np.arange(240) / 240)


@dataclass(frozen=True)
class Silhouette:
    """A part's outline and then its holes, largest first, in the photo's pixels but only to within `step`."""

    outlines: list[Points]
    step: int
    photo_size: tuple[int, int]

    def box(self, margin: float) -> tuple[int, int, int, int]:
        """Left, top, right and bottom, within the photo."""
        pairs = to_pairs(self.outlines[0])
        left, top = np.maximum(pairs.min(axis=0) - margin - self.step, 0).astype(int)
        right, bottom = np.minimum(pairs.max(axis=0) + margin + self.step, self.photo_size).astype(int)
        return int(left), int(top), int(right), int(bottom)


def enclosing(points: Points) -> Circle:
    centre, radius = cv2.minEnclosingCircle(to_pairs(points).astype(np.float32))
    return Circle(complex(*centre), radius)


def find_part(grey: Pixels, dark: bool, whole: bool, least_size: float, coarsest: float) -> Silhouette:
    """The one object that is at least `least_size` pixels across. Parts half in view are passed over."""
    small, step = grey, 1
    while 2 * step <= coarsest and min(small.shape) >= 64:
        height, width = small.shape[0] // 2, small.shape[1] // 2
        small, step = cv2.resize(small[: 2 * height, : 2 * width], (width, height)), 2 * step
    small = cv2.blur(small, (2, 2), anchor=(0, 0)) if step == 1 else small
    darkest, brightest, _, _ = cv2.minMaxLoc(small)
    if brightest - darkest <= _LEAST_CONTRAST * Levels.of(grey[:: 1 + len(grey) // 32]).noise / max(2, step):
        raise PhotoError("no part in view: the photo is blank")
    middle = (darkest + brightest) / 2
    mask = (small < middle if dark else small > middle).view(np.uint8)
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    parents = hierarchy[0, :, 3]
    inside: list[int] = []
    cut_off: list[int] = []
    for number in np.flatnonzero(parents < 0).tolist():
        x, y, width, height = cv2.boundingRect(contours[number])
        if np.hypot(width, height) * step >= least_size:
            clear = x > 0 and y > 0 and x + width < small.shape[1] and y + height < small.shape[0]
            (inside if clear else cut_off).append(number)
    parts = inside if whole else inside + cut_off
    if len(parts) > 1:
        raise PhotoError(f"{len(parts)} parts in view; the gauge measures one at a time")
    if not parts and cut_off:
        raise PhotoError(f"no whole part in view: what is {'dark' if dark else 'bright'} runs off the photo")
    if not parts:
        raise PhotoError("no part in view: nothing is near the drawing's size")
    holes = sorted((contours[n] for n in np.flatnonzero(parents == parts[0]).tolist()), key=cv2.contourArea)
    outlines = [contours[parts[0]], *holes[::-1][:_MOST_OUTLINES]]
    middle_of_block = (max(2, step) - 1) / 2 * (1 + 1j)
    return Silhouette(
        [to_points(points) * step + middle_of_block for points in outlines], step, grey.shape[1::-1]
    )


def find_pose(part: Silhouette, shapes: Sequence[Shape], search: float, either_face: bool) -> Pose:
    """The pose that brings the shapes, already scaled to pixels, nearest to the silhouette."""
    left, top, right, bottom = part.box(search + part.step)
    corner = complex(left, top)
    canvas = np.ones(((bottom - top) // part.step + 3, (right - left) // part.step + 3), np.uint8)
    drawn = [np.rint(to_pairs((points - corner) / part.step)).astype(np.int32) for points in part.outlines]
    cv2.polylines(canvas, drawn, True, 0)
    reach = max(2.0, search / part.step)
    distance = np.sqrt(np.minimum(cv2.distanceTransform(canvas, cv2.DIST_L2, 3), reach))
    # The photo's border is no edge of the part, and whatever lies beyond the canvas is far from one.
    distance[:1] = distance[-3:] = distance[:, :1] = distance[:, -3:] = np.sqrt(reach)
    distance /= np.sqrt(reach)
    tried = []
    for mirrored in (False, True) if either_face else (False,):
        faces = [shape.placed(Pose(mirrored=mirrored)) for shape in shapes]
        samples = np.concatenate([outline(shape, _SAMPLES) for shape in faces])
        for shifts, turns in _guesses(part, faces, search):
            spots = ((shifts - corner)[:, None] + turns[:, None] * samples) / part.step
            rows = np.rint(spots.imag).clip(0, canvas.shape[0] - 1).astype(np.intp)
            columns = np.rint(spots.real).clip(0, canvas.shape[1] - 1).astype(np.intp)
            costs = distance[rows, columns].mean(axis=1)
            pick = costs.argmin()
            tried.append(
                (costs[pick], spots[pick].mean() * part.step, Pose(shifts[pick], turns[pick], mirrored))
            )
    if not tried:
        raise PhotoError("the part has no straight side like the drawing's")
    _, middle, pose = min(tried, key=lambda guess: guess[0])
    # Parallel lines alone can slide along a long part, and measure the same wherever they stop.
    ways = [shape.direction for shape in shapes if isinstance(shape, Line)]
    slides = len(ways) == len(shapes) and all(abs((way / ways[0]).imag) < 0.01 for way in ways)
    apart = enclosing(samples).radius
    if not slides and any(cost < _GOOD_FIT and abs(other - middle) > apart for cost, other, _ in tried):
        raise PhotoError(
            "the drawing fits in two places: parts touch, or it needs more of the part's features"
        )
    return pose


def _guesses(part: Silhouette, shapes: Sequence[Shape], search: float) -> Iterator[tuple[Points, Points]]:
    """Shifts and turns that put a drawn circle on a round outline, or a drawn line on a straight side."""
    longest = sorted(shapes, key=lambda shape: -shape.length)
    circles = [shape for shape in longest if isinstance(shape, Circle)][:_MOST_ANCHORS]
    lines = [shape for shape in longest if isinstance(shape, Line)][:_MOST_ANCHORS]
    symmetric = all(shape.closed and shape.centre == shapes[0].centre for shape in shapes)
    turns = _TURNS[:1] if symmetric else _TURNS
    rounds = [enclosing(points) for points in part.outlines]
    for circle in circles:
        for number, seen in enumerate(rounds):
            if number == 0 or abs(seen.radius - circle.radius) < 2 * search:
                for centre in (seen.centre, _centroid(part.outlines[number])):
                    yield centre - turns * circle.centre, turns
    for start, end in _sides(part, search) if lines else ():
        length = abs(end - start)
        for line in lines:
            if length > line.length / 3:
                slack = abs(length - line.length) / 2
                slides = np.linspace(-slack, slack, 2 * min(50, int(2 * slack / search)) + 1)
                centres = (start + end) / 2 + slides * (end - start) / length
                turn = (end - start) / length / line.direction * np.repeat([1, -1], len(slides))
                yield np.tile(centres, 2) - turn * line.centre, turn


def _centroid(points: Points) -> complex:
    moments = cv2.moments(to_pairs(points).astype(np.float32))
    return complex(moments["m10"], moments["m01"]) / moments["m00"] if moments["m00"] else points[0]


def _sides(part: Silhouette, search: float) -> list[tuple[complex, complex]]:
    """The longest straight stretches. The coarser pass sees past dust, the finer one past round corners."""
    sides = []
    for tolerance in (1.5 * part.step, max(search, 3 * part.step)):
        found: list[tuple[complex, complex]] = []
        for points in part.outlines:
            corners = to_points(cv2.approxPolyDP(to_pairs(points).astype(np.float32), tolerance, True))
            found += zip(corners, np.roll(corners, 1), strict=True)
        sides += sorted(found, key=lambda ends: -abs(ends[0] - ends[1]))[:_MOST_SIDES]
    return list(dict.fromkeys(sides))
