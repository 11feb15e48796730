"""From fitted features to a dimension in pixels or degrees."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass

from rakelight.gauge.drawing import Kind
from rakelight.gauge.fitting import Fit
from rakelight.gauge.shapes import Circle, Line, Shape

SIZES: tuple[Kind, ...] = ("diameter", "width", "distance")
"""The kinds of measure that can set the scale."""


@dataclass(frozen=True)
class Reading:
    value: float
    error: float
    """One standard deviation, from the fits alone."""
    growth: float = 0
    """How much the value rises when every edge moves one pixel out of the material."""


def read(kind: Kind, fits: Sequence[Fit]) -> Reading:
    if kind in ("roundness", "straightness"):
        return Reading(fits[0].form, fits[0].form_error)
    shapes = [fit.shape for fit in fits]
    value = _value(kind, shapes)

    def change(number: int, step: Sequence[float]) -> float:
        moved = [shape.moved(*step) if n == number else shape for n, shape in enumerate(shapes)]
        return abs(_value(kind, moved) - value)

    changes = [
        max(change(number, step), change(number, -step))
        for number, fit in enumerate(fits)
        for step in fit.errors
    ]
    growth = (_value(kind, [shape.moved(1e-3) for shape in shapes]) - value) / 1e-3
    return Reading(value, math.hypot(*changes), growth)


def _value(kind: Kind, shapes: Sequence[Shape]) -> float:
    match shapes:
        case [Circle() as circle]:
            return float(2 * circle.radius)
        case [Circle() as a, Circle() as b]:
            # Concentricity is the diameter of the zone round one centre that holds the other.
            return float(abs(a.centre - b.centre) * (2 if kind == "concentricity" else 1))
        case [Line() as a, Line() as b] if kind == "angle":
            return abs(math.degrees(cmath.phase(b.direction / a.direction)))
        case [Line() as a, Line() as b]:
            return float(abs(a.height(b.centre)) + abs(b.height(a.centre))) / 2
        case [Line() as line, Circle() as circle] | [Circle() as circle, Line() as line]:
            return float(abs(line.height(circle.centre)))
    raise ValueError(f"no {kind} of {len(shapes)} features")
