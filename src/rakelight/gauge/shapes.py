"""Circles and lines. A point is the complex number x + iy, with y down as in a photo.

A shape's fields may be arrays, to place or try many at once.
"""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Points: TypeAlias = NDArray[np.complex128]
Values: TypeAlias = NDArray[np.float64]

TURN = 2 * np.pi


def to_points(pairs: NDArray[Any]) -> Points:
    """From OpenCV's rows of x and y."""
    return np.array(pairs, np.float64, order="C").reshape(-1, 2).view(np.complex128)[:, 0]


def to_pairs(points: Points) -> Values:
    return np.column_stack([points.real, points.imag])


def dot(a: Any, b: Any) -> Any:
    return a.real * b.real + a.imag * b.imag


@dataclass(frozen=True)
class Pose:
    """Takes a drawing to a photo: mirror, then turn and scale, then shift."""

    shift: complex = 0
    turn: complex = 1
    mirrored: bool = False

    def __call__(self, points: Any) -> Any:
        return self.shift + self.turn * (np.conj(points) if self.mirrored else points)


@dataclass(frozen=True)
class Circle:
    centre: Any
    radius: Any
    side: Any = 1
    """1 where the material is inside, -1 for a hole."""
    start: float = 0
    """With `sweep`, the arc that the part has, in radians from x towards y."""
    sweep: float = TURN

    @property
    def closed(self) -> bool:
        return self.sweep >= TURN

    @property
    def length(self) -> float:
        return self.radius * self.sweep

    def at(self, shares: Any) -> Any:
        """The points at these shares of the length."""
        return self.centre + self.radius * np.exp(1j * (self.start + self.sweep * shares))

    def share(self, points: Points) -> Values:
        turned = (points - self.centre) * -np.exp(-1j * self.start)  # the start is now at an angle of -π
        return (np.angle(turned) + np.pi) / self.sweep

    def height(self, points: Any) -> Any:
        """How far points stand out of the material."""
        return self.side * (np.abs(points - self.centre) - self.radius)

    def normal(self, points: Points) -> Points:
        """The direction out of the material."""
        spokes = points - self.centre
        return spokes * (self.side / (np.abs(spokes) + 1e-12))

    def slopes(self, points: Points) -> Values:
        """How much the shape rises at each point for each of the steps that `moved` takes."""
        normal = self.normal(points)
        return np.array([np.ones(len(points)), normal.real, normal.imag])

    def moved(self, rise: float, x: float = 0, y: float = 0) -> Self:
        return replace(self, centre=self.centre + complex(x, y), radius=self.radius + self.side * rise)

    def placed(self, pose: Pose) -> Self:
        start = float(np.angle(pose.turn)) + (-self.start - self.sweep if pose.mirrored else self.start)
        return replace(self, centre=pose(self.centre), radius=self.radius * abs(pose.turn), start=start)

    def through(self, points: Points, normals: Points) -> Self:
        """The circles through the three rows of `points`."""
        a, b = points[1] - points[0], points[2] - points[0]
        spoke = (dot(a, a) * b - dot(b, b) * a) / (np.conj(a) * b - a * np.conj(b))
        return replace(self, centre=points[0] + spoke, radius=np.abs(spoke))

    def strays(self, drawn: Self) -> Any:
        return np.maximum(np.abs(self.centre - drawn.centre), np.abs(self.radius - drawn.radius))


@dataclass(frozen=True)
class Line:
    centre: Any
    direction: Any
    """A unit step from the first end to the second."""
    length: float
    side: Any = 1
    """1 where a quarter turn from `direction` towards y leads out of the material, else -1."""

    closed = False

    def at(self, shares: Any) -> Any:
        return self.centre + self.direction * self.length * (shares - 0.5)

    def share(self, points: Points) -> Values:
        return dot(points - self.centre, self.direction) / self.length + 0.5

    def height(self, points: Any) -> Any:
        return dot(points - self.centre, self.normal(points))

    def normal(self, points: Points) -> Any:
        return 1j * self.side * self.direction

    def slopes(self, points: Points) -> Values:
        return np.array([np.ones(len(points)), dot(points - self.centre, self.direction)])

    def moved(self, rise: float, tilt: float = 0) -> Self:
        return replace(
            self,
            centre=self.centre + rise * self.normal(self.centre),
            direction=self.direction * np.exp(1j * self.side * tilt),
        )

    def placed(self, pose: Pose) -> Self:
        step = pose(self.direction) - pose.shift
        return replace(
            self, centre=pose(self.centre), direction=step / abs(step), length=self.length * abs(step)
        )

    def through(self, points: Points, normals: Points) -> Self:
        """The lines through the first two rows of `points`, facing as the first row of `normals` does."""
        step = points[1] - points[0]
        direction = step / np.abs(step) * np.sign(dot(step, self.direction))
        centre = points[0] + direction * dot(self.centre - points[0], direction)
        side = np.sign(dot(normals[0], 1j * direction))
        return replace(self, centre=centre, direction=direction, side=side)

    def strays(self, drawn: Self) -> Any:
        return np.maximum(np.abs(self.at(0) - drawn.at(0)), np.abs(self.at(1) - drawn.at(1)))


Shape: TypeAlias = Circle | Line


def outline(shape: Shape, count: int) -> Points:
    """Points spread evenly along a shape."""
    return shape.at((np.arange(count) + 0.5) / count)
