"""Repeatability and process capability over a set of photos."""

import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path

from rakelight.data.photos import list_photos
from rakelight.data.tables import TABLE_SUFFIXES, read_table
from rakelight.gauge.results import Measure, Measurement


@dataclass(frozen=True)
class Capability:
    """One measure over many photos. What the photos cannot tell is None."""

    measure: str
    photos: int
    errors: int
    """Photos with no value for this measure. No figure counts them."""
    parts: int
    mean: float | None
    deviation: float | None
    """The standard deviation from part to part, as one photo of each would show it."""
    cp: float | None
    cpk: float | None
    repeatability: float | None
    """The standard deviation between photos of the same part, pooled over the parts."""
    tolerance_used: float | None
    """Six times the repeatability, in percent of the tolerance."""


def photos_and_parts(sources: Iterable[Path]) -> tuple[list[Path], list[Hashable]]:
    """The photos, and the part in each: from a table's `part` column, or else the photo itself."""
    paths: list[Path] = []
    parts: list[Hashable] = []
    for source in sources:
        photos = list_photos(source)
        table = read_table(source) if source.suffix.lower() in TABLE_SUFFIXES else None
        names = [row["part"] for row in table.rows] if table and table.has("part") else [""] * len(photos)
        paths += photos
        parts += [name or photo for name, photo in zip(names, photos, strict=True)]
    return paths, parts


def capability(
    measurements: Iterable[Measurement], parts: Iterable[Hashable] | None = None
) -> list[Capability]:
    """`parts` names the part in each photo. Without it, every photo is of another part."""
    labelled = enumerate(measurements) if parts is None else zip(parts, measurements, strict=True)
    measures: dict[str, list[tuple[Hashable, Measure]]] = defaultdict(list)
    for part, measurement in labelled:
        for measure in measurement.measures:
            measures[measure.name].append((part, measure))
    return [_study(results) for results in measures.values()]


def _study(results: list[tuple[Hashable, Measure]]) -> Capability:
    by_part = defaultdict(list)
    for part, measure in results:
        if measure.value is not None:
            by_part[part].append(measure.value)
    groups, first = list(by_part.values()), results[0][1]
    photos, means = sum(map(len, groups)), [statistics.fmean(group) for group in groups]
    repeats = photos - len(groups)
    squares = sum((value - mean) ** 2 for group, mean in zip(groups, means, strict=True) for value in group)
    repeatability = math.sqrt(squares / repeats) if repeats else None
    mean = statistics.fmean(means) if means else None
    tolerance = None if first.low is None or first.high is None else first.high - first.low
    deviation = cp = cpk = None
    if mean is not None and len(means) > 1:
        # Averaging a part's photos hides some of the gauge's own scatter; the line will not average.
        hidden = (repeatability or 0) ** 2 * statistics.fmean(1 - 1 / len(group) for group in groups)
        deviation = math.sqrt(statistics.variance(means) + hidden)
        if deviation:
            limits = ((first.low, 1), (first.high, -1))
            cpk = min(way * (mean - limit) for limit, way in limits if limit is not None) / (3 * deviation)
            cp = tolerance / (6 * deviation) if tolerance else None
    used = 600 * repeatability / tolerance if tolerance and repeatability is not None else None
    return Capability(
        first.name, photos, len(results) - photos, len(groups), mean, deviation, cp, cpk, repeatability, used
    )
