"""The gauge file: a part's features as its drawing gives them, and what to measure."""

import math
from typing import Annotated, Literal, Self

import cv2
import numpy as np
from pydantic import Field, model_validator

from rakelight.core.config import LocalPath, Section
from rakelight.core.edges.detection import MAX_SMOOTHING
from rakelight.core.errors import suggestion
from rakelight.gauge.shapes import Circle, Line, Pose, Shape, to_pairs

Number = Annotated[float, Field(strict=True)]
Positive = Annotated[float, Field(gt=0, strict=True)]
Pair = tuple[Number, Number]
Kind = Literal["diameter", "roundness", "straightness", "concentricity", "width", "distance", "angle"]

_TAKES: dict[Kind, tuple[int, str]] = {
    "diameter": (1, "circle"),
    "roundness": (1, "circle"),
    "straightness": (1, "line"),
    "concentricity": (2, "circle"),
    "width": (2, "line"),
    "distance": (2, "feature"),
    "angle": (2, "line"),
}
_ROW_FIELDS = ("image", "verdict", "reason", "part")
_MOST_SKEW = math.radians(5)


class Feature(Section):
    """An edge of the part. Coordinates are the drawing's: any origin, x right and y up."""

    type: Literal["circle", "hole", "line"]
    diameter: Positive | None = None
    at: Pair = (0, 0)
    arc: Pair | None = None
    start: Pair | None = None
    end: Pair | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        straight = self.type == "line"
        foreign = self.model_fields_set & ({"diameter", "at", "arc"} if straight else {"start", "end"})
        if foreign:
            raise ValueError(f"a {self.type} has no '{min(foreign)}'")
        if straight and not (self.start and self.end and self.start != self.end):
            raise ValueError("a line needs two different points, 'start' and 'end'")
        if not straight and self.diameter is None:
            raise ValueError(f"a {self.type} needs a 'diameter'")
        if self.arc and not 0 < self.arc[1] - self.arc[0] <= 360:
            raise ValueError("an arc runs anticlockwise from a smaller to a larger angle, like [-90, 90]")
        return self

    def shape(self) -> Shape:
        """In the drawing's units, with y down."""
        shape: Shape
        if self.start and self.end:
            start, end = complex(*self.start), complex(*self.end)
            shape = Line((start + end) / 2, (end - start) / abs(end - start), abs(end - start))
        else:
            first, last = self.arc or (0, 360)
            side = -1 if self.type == "hole" else 1
            radius = (self.diameter or 0) / 2
            shape = Circle(complex(*self.at), radius, side, math.radians(first), math.radians(last - first))
        return shape.placed(Pose(mirrored=True))


class Dimension(Section):
    """Something to measure, and its tolerance."""

    type: Kind
    of: str | tuple[str, ...]
    low: Number | None = None
    high: Number | None = None

    @model_validator(mode="after")
    def _has_tolerance(self) -> Self:
        if self.low is None and self.high is None:
            raise ValueError("give 'low', 'high' or both")
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ValueError("'low' must be below 'high'")
        return self

    @property
    def features(self) -> tuple[str, ...]:
        return (self.of,) if isinstance(self.of, str) else self.of


class Drawing(Section):
    units: Annotated[str, Field(min_length=1)] = "mm"
    calibration: LocalPath | None = None
    pixel_size: Positive | None = None
    part: Literal["dark", "bright"] = "dark"
    either_face: bool = False
    whole: bool = True
    search: Positive | None = None
    burr: Positive | None = None
    threshold: Positive | None = None
    smoothing: Annotated[int, Field(ge=0, le=MAX_SMOOTHING)] = 1
    features: Annotated[dict[str, Feature], Field(min_length=1, max_length=200)]
    measures: Annotated[dict[str, Dimension], Field(min_length=1)]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.calibration is None and self.pixel_size is None:
            raise ValueError(
                "give 'calibration' (the file that `rakelight calibrate` writes) or 'pixel_size'"
            )
        for name, dimension in self.measures.items():
            if problem := self._problem(name, dimension):
                raise ValueError(f"measures.{name}: {problem}")
        return self

    def _problem(self, name: str, dimension: Dimension) -> str | None:
        if name in _ROW_FIELDS or any(name in (f"{m}_uncertainty", f"{m}_verdict") for m in self.measures):
            return "results use this name for a column of their own; choose another"
        for feature in dimension.features:
            if feature not in self.features:
                return f"there is no feature '{feature}'. {suggestion(feature, self.features)}"
        count, kind = _TAKES[dimension.type]
        shapes = [self.features[feature].shape() for feature in dimension.features]
        lines = [shape for shape in shapes if isinstance(shape, Line)]
        right_kind = len(lines) == {"circle": 0, "line": count}.get(kind, len(lines))
        if not (len(shapes) == len(set(dimension.features)) == count and right_kind):
            return f"{dimension.type} is of " + (f"one {kind}" if count == 1 else f"two different {kind}s")
        if len(lines) == 2 and dimension.type != "angle":
            skew = abs((lines[0].direction / lines[1].direction).imag)
            if skew > _MOST_SKEW:
                return f"lines need to be parallel to have a {dimension.type}"
        return None

    def shapes(self) -> dict[str, Shape]:
        return {name: feature.shape() for name, feature in self.features.items()}

    def size(self) -> float:
        """The diameter of the smallest circle round all the features."""
        points = np.concatenate([shape.at(np.linspace(0, 1, 33)) for shape in self.shapes().values()])
        points -= points.mean()
        unit = float(np.abs(points).max()) / 1000  # OpenCV pads the radius by a fixed amount
        return 2 * unit * cv2.minEnclosingCircle(to_pairs(points / unit).astype(np.float32))[1]
