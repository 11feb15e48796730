"""Fitting a drawn circle or line to edge points, past dust and burrs. Lengths are in pixels."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from rakelight.core.edges.candidates import deviation
from rakelight.gauge.shapes import Circle, Line, Points, Shape, Values, dot

_TRIES, _VOTERS = 150, 96
_DRAWS = np.random.default_rng(0).random((3, _TRIES, 1))
"""Fixed, so that a photo always gives the same result."""
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
_FEWEST_POINTS = 12
_TRIM = 3
_LEAST_SCATTER = 0.02
_SECTOR = 5
_BLOCKS = 24


class NotFoundError(Exception):
    """Why a feature has no fit."""


@dataclass(frozen=True)
class Fit:
    shape: Shape
    errors: Values
    """Rows of independent steps for `shape.moved`, each one standard deviation of the fit."""
    form: float
    """From the highest to the lowest point of the edge, without dust and burrs."""
    form_error: float
    ignored: Points
    """The edge points that the fit left out."""


def fit_shapes(
    drawn: dict[str, Shape], points: Points, normals: Points, search: float, burr: float
) -> dict[str, Fit | str]:
    """Each feature's fit, or why it has none. `normals` point out of the material."""
    drawn = {name: _without_corners(shape, search) for name, shape in drawn.items()}
    # A sample at fixed steps could fall on one of two upright edges every time.
    needed = 2 * _VOTERS / min(shape.length for shape in drawn.values())
    sparse = np.flatnonzero(np.arange(len(points)) * _GOLDEN_RATIO % 1 < needed)
    # Each point speaks only for the feature drawn nearest, or two close features could take the same edge.
    distances = np.array([_distance(shape, points[sparse]) for shape in drawn.values()])
    nearest = np.where(distances.min(axis=0) < 2 * search, distances.argmin(axis=0), -1)
    fits: dict[str, Fit | str] = {}
    for number, (name, shape) in enumerate(drawn.items()):
        own = nearest == number
        try:
            rough = _consensus(shape, points[sparse][own], normals[sparse][own], search)
            fits[name] = _fit(rough, points, normals, search, min(burr, shape.length / 8))
        except NotFoundError as error:
            fits[name] = str(error)
    return fits


def _without_corners(shape: Shape, search: float) -> Shape:
    """The shape less the ends, where a part within `search` of its drawing may already have turned."""
    trim = min(search + 3, shape.length / 5) / shape.length
    if isinstance(shape, Line):
        return replace(shape, length=shape.length * (1 - 2 * trim))
    if shape.closed:
        return shape
    return replace(shape, start=shape.start + trim * shape.sweep, sweep=shape.sweep * (1 - 2 * trim))


def _distance(shape: Shape, points: Points) -> Values:
    distance = np.abs(shape.height(points))
    return distance if shape.closed else np.where(np.abs(shape.share(points) - 0.5) < 0.5, distance, np.inf)


def _consensus(drawn: Shape, points: Points, normals: Points, search: float) -> Shape:
    """Of the shapes through a few points at a time, the one near the drawing that most points lie on."""
    if len(points) < _FEWEST_POINTS:
        raise NotFoundError("no edge near its place in the drawing")
    picks = (_DRAWS * len(points)).astype(np.intp)
    voters = np.linspace(0, len(points) - 1, _VOTERS).astype(np.intp)
    with np.errstate(divide="ignore", invalid="ignore"):  # a point drawn twice defines no shape
        tries = drawn.through(points[picks], normals[picks])
        closeness = 1 - np.abs(tries.height(points[voters])) / (1 + search / 10)
        facing = dot(tries.normal(points[voters]), normals[voters]) > 0.7
        near = tries.strays(drawn) <= search  # type: ignore[arg-type]
        votes = np.where(facing & near & (closeness > 0), closeness, 0).sum(axis=1)
        if votes.max() < _VOTERS / 10:
            raise NotFoundError("no edge of its shape and size near its place in the drawing")
    best = picks[:, votes.argmax(), 0]
    return drawn.through(points[best], normals[best])


def _fit(shape: Shape, points: Points, normals: Points, search: float, burr: float) -> Fit:
    band = min(search, shape.radius / 2) if isinstance(shape, Circle) else search
    near = np.flatnonzero(_distance(shape, points) < band)
    points = points[near[dot(shape.normal(points[near]), normals[near]) > -0.5]]
    if len(points) < _FEWEST_POINTS:
        raise NotFoundError("too small to measure at this pixel size")
    for _ in range(3):
        slopes = shape.slopes(points)
        step, kept = _robust_step(slopes, shape.height(points))
        shape = shape.moved(*step)
        if np.abs(step[1:] @ slopes[1:]).max() < 0.05:
            break
    heights, shares = shape.height(points), shape.share(points).clip(0, 1 - 1e-9)
    form, form_error = _form(shape, shares, heights, burr)
    return Fit(shape, _errors(shape, shares[kept], heights[kept]), form, form_error, points[~kept])


def _robust_step(slopes: Values, heights: Values) -> tuple[Values, NDArray[np.bool_]]:
    """Least squares on the points within three deviations. Returns the step and which points those are.

    The deviation comes from the median, so dust on up to half of the edge does not widen it.
    """
    step, left = np.zeros(len(slopes)), heights
    for _ in range(20):
        misses = np.abs(left)
        kept = misses < _TRIM * max(_LEAST_SCATTER, deviation(misses))
        used = slopes * kept
        change = np.linalg.lstsq(used @ slopes.T, used @ left)[0]
        step, rise = step + change, change @ slopes
        left = left - rise
        if np.abs(rise).max() < 1e-3:
            break
    return step, kept


def _form(shape: Shape, shares: Values, heights: Values, burr: float) -> tuple[float, float]:
    """The edge's peak-to-valley height and its standard error.

    Dust and burrs add material over a short stretch, so peaks narrower than `burr` are cut off.
    Valleys are material missing from the part, and count from half a sector wide.
    """
    count = max(4, int(shape.length / _SECTOR))
    sectors = (shares * count).astype(np.intp)
    sizes = np.bincount(sectors, minlength=count)
    seen = sizes > 0
    order = np.argsort(sectors * (np.ptp(heights) + 1) + heights)
    profile = np.full(count, np.inf)
    profile[seen] = heights[order[(np.cumsum(sizes) - (sizes + 1) // 2)[seen]]]
    half = math.ceil((burr / shape.length * count + 1) / 2)

    padded = np.pad(profile, 2 * half, "wrap") if shape.closed else np.pad(profile, 2 * half, "reflect")
    opened = cv2.morphologyEx(padded[None], cv2.MORPH_OPEN, np.ones((1, 2 * half + 1), np.uint8))
    opened = opened[0, 2 * half : -2 * half]
    if np.isinf(opened).any() or seen.mean() < 0.75:
        raise NotFoundError(f"{1 - seen.mean():.0%} of its edge is missing or hidden")
    noise = deviation(np.abs(np.diff(profile[seen], 2))) / 6**0.5
    return float(np.ptp(opened)), 2 * noise


def _errors(shape: Shape, shares: Values, heights: Values) -> Values:
    """Neighbouring points err together, so the fit's error comes from the means of long blocks of them."""
    count = int(np.clip(shape.length / _SECTOR, 4, _BLOCKS))
    blocks = (shares * count).astype(np.intp)
    totals = np.bincount(blocks, minlength=count)
    used = np.flatnonzero(totals > 0)
    if len(used) < max(4, count / 2):
        raise NotFoundError(f"less than half of its edge follows a {type(shape).__name__.lower()}")
    means = np.bincount(blocks, heights, count)[used] / totals[used]
    variance = np.mean(np.diff(means) ** 2) / 2
    slopes = shape.slopes(shape.at((used + 0.5) / count))
    strengths, directions = np.linalg.eigh(slopes @ slopes.T)
    return (directions * np.sqrt(variance / np.maximum(strengths, 1e-12))).T
