"""A photo with its features and measures drawn on it."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np

from rakelight.core.depth import viewable
from rakelight.core.errors import PhotoError
from rakelight.core.images import Pixels, read_photo, to_rgb, write_photo
from rakelight.core.preprocessing import resize
from rakelight.gauge.drawing import Kind
from rakelight.gauge.fitting import Fit
from rakelight.gauge.gauge import Gauge, written
from rakelight.gauge.results import Measure, Measurement
from rakelight.gauge.shapes import Circle, Line, Points, Shape, to_pairs

Colour: TypeAlias = tuple[int, int, int]

_COLOURS = {"pass": (0, 150, 70), "review": (215, 130, 0), "fail": (225, 30, 30), "error": (200, 0, 200)}
_FEATURE, _IGNORED, _WHITE = (0, 160, 255), (255, 190, 0), (255, 255, 255)
_LONGEST_SIDE = 1400
_ROW, _TYPE_SIZE, _PANEL_WIDTH = 30, 18, 900
_ALONG = np.linspace(0, 1, 361)


def annotate(photo: Pixels, measurement: Measurement, gauge: Gauge) -> Pixels:
    """An 8-bit RGB picture: fitted features, ignored points, and numbered measures over their list."""
    scale = _LONGEST_SIDE / max(photo.shape[:2])
    size = (max(1, round(photo.shape[1] * scale)), max(1, round(photo.shape[0] * scale)))
    shape = (size[1] + _ROW * (len(measurement.measures) + 2), max(size[0], _PANEL_WIDTH), 3)
    picture = np.full(shape, 255, np.uint8)
    picture[: size[1], : size[0]] = to_rgb(resize(viewable(photo), size))
    _draw_part(picture[: size[1]], measurement, gauge, scale)
    panel = picture[size[1] :]
    _write(
        panel,
        f"{measurement.verdict.upper()}: {measurement.reason}",
        (12, _ROW),
        _COLOURS[measurement.verdict],
    )
    for number, measure in enumerate(measurement.measures, 1):
        _badge(panel, number, (24, _ROW * (number + 1) - 6), _COLOURS[measure.verdict])
        _write(panel, _summary(measure), (46, _ROW * (number + 1)), _COLOURS[measure.verdict])
    return picture


def picture_paths(photos: Sequence[Path], folder: Path) -> dict[Path, Path]:
    """A file in `folder` for each photo. Photos of one name are numbered."""
    seen: Counter[str] = Counter()
    paths = {}
    for photo in dict.fromkeys(photos):
        seen[photo.stem.casefold()] += 1
        number = seen[photo.stem.casefold()]
        paths[photo] = folder / f"{photo.stem}-gauge{number if number > 1 else ''}.jpg"
    return paths


def save_picture(photo: Path, measurement: Measurement, gauge: Gauge, target: Path) -> None:
    """An unreadable photo gets a picture of the error alone, so that no earlier result stays in its place."""
    try:
        pixels = read_photo(photo)
    except PhotoError:
        pixels = np.full((1, _LONGEST_SIDE), 255, np.uint8)
    write_photo(target, annotate(pixels, measurement, gauge))


def _draw_part(picture: Pixels, measurement: Measurement, gauge: Gauge, scale: float) -> None:
    survey, lens = measurement.survey, gauge.calibration.lens
    if survey is None:
        return

    def spots(points: Points) -> list[tuple[int, int]]:
        pairs = (to_pairs(lens.distort(points) if lens else points) + 0.5) * scale - 0.5
        return [(x, y) for x, y in np.rint(pairs).astype(int).tolist()]

    shapes = {}
    for name, fit in survey.fits.items():
        found = isinstance(fit, Fit)
        shapes[name] = fit.shape if isinstance(fit, Fit) else survey.drawn[name]
        path = np.array(spots(shapes[name].at(_ALONG)))
        cv2.polylines(picture, [path], False, _FEATURE if found else _COLOURS["error"], 2, cv2.LINE_AA)
        for spot in spots(fit.ignored) if isinstance(fit, Fit) else ():
            cv2.circle(picture, spot, 1, _IGNORED, -1, cv2.LINE_AA)
    badges: list[tuple[int, int]] = []
    for number, measure in enumerate(measurement.measures):
        dimension = gauge.drawing.measures[measure.name]
        share = (0.1 + 0.382 * number) % 1  # spreads the marks of one feature round it
        ends = _mark(dimension.type, [shapes[name] for name in dimension.features], share)
        start, end, *places = spots(ends[0] + (ends[1] - ends[0]) * np.array([0, 1, 0.3, 0.7, 0.15, 0.5]))
        for tail, head in ((start, end), (end, start)):
            tip = 12 / max(24.0, float(np.hypot(*np.subtract(end, start))))
            cv2.arrowedLine(picture, tail, head, _COLOURS[measure.verdict], 2, cv2.LINE_AA, tipLength=tip)
        free = (p for p in places if all(np.hypot(*np.subtract(p, other)) > _ROW for other in badges))
        badges.append(next(free, (places[0][0] + _ROW, places[0][1])))
    for number, (measure, badge) in enumerate(zip(measurement.measures, badges, strict=True), 1):
        _badge(picture, number, badge, _COLOURS[measure.verdict])


def _mark(kind: Kind, shapes: Sequence[Shape], share: float) -> tuple[complex, complex]:
    """The two ends of the arrow that shows a measure."""
    match shapes:
        case [Circle() as circle] if kind == "diameter":
            return circle.at(share), 2 * circle.centre - circle.at(share)
        case [shape]:
            return shape.at(share), shape.at(share)
        case [Line() as a, Line() as b] if kind == "angle":
            first, second = min(
                ((first, second) for first in (0.15, 0.85) for second in (0.15, 0.85)),
                key=lambda shares: abs(a.at(shares[0]) - b.at(shares[1])),
            )
            return a.at(first), b.at(second)
        case [Line() as line, other] | [other, Line() as line]:
            start = other.centre if isinstance(other, Circle) else other.at(0.2 + 0.6 * share)
            return start, start - line.height(start) * line.normal(start)
    return shapes[0].centre, shapes[1].centre


def _summary(measure: Measure) -> str:
    if measure.value is None or measure.uncertainty is None:
        return f"{measure.name}   error: {measure.reason}"
    limits = [
        f"{word} {v:.10g}" for word, v in (("min", measure.low), ("max", measure.high)) if v is not None
    ]
    value = written(measure.value, measure.uncertainty, measure.unit)
    return f"{measure.name}   {value}   ({', '.join(limits)})   {measure.verdict}"


def _badge(picture: Pixels, number: int, centre: tuple[int, int], colour: Colour) -> None:
    cv2.circle(picture, centre, 13, colour, -1, cv2.LINE_AA)
    _write(picture, str(number), (centre[0] - 5 * len(str(number)), centre[1] + 6), _WHITE)


def _write(picture: Pixels, text: str, origin: tuple[int, int], colour: Colour) -> None:
    cv2.putText(picture, text, origin, colour, cv2.FontFace("sans"), _TYPE_SIZE, 500)
