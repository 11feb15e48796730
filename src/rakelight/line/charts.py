"""Control charts for the share of parts that are downgraded, unsure, or have a given defect.

Limits follow Laney's p′ chart (Quality Engineering 14(4), 2002): the binomial deviation is scaled
by how much the baseline's subgroups really varied. A few hits in a hundred parts are far from
normally distributed, so the limit also carries the first Cornish-Fisher term for skew.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

from rakelight.line.config import AlarmConfig
from rakelight.line.records import Alarm, Record, local
from rakelight.line.store.database import state_key

DOWNGRADED, UNSURE, DEFECT = "downgraded", "unsure", "defect:"
_D2 = 1.128
"""The mean range of two normal values, in standard deviations."""


def metrics_of(verdict: str, downgraded: bool, defects: Sequence[str]) -> list[str]:
    """The charts on which a part counts as a hit, the most specific first."""
    return [DEFECT + kind for kind in defects] + [DOWNGRADED] * downgraded + [UNSURE] * (verdict == "review")


def sigma_z(counts: Sequence[int], size: int) -> float:
    """Laney's factor: the short-term deviation of equal subgroups over the binomial one."""
    centre = sum(counts) / (size * len(counts))
    if centre in (0, 1):
        return 1.0
    ranges = fmean(abs(first - second) for first, second in pairwise(counts))
    return ranges / _D2 / math.sqrt(size * centre * (1 - centre))


@dataclass(frozen=True)
class Baseline:
    """Frozen, so that a slowly worsening process cannot drag its own limits along."""

    time: int
    parts: int
    subgroup: int
    hits: dict[str, int]
    spread: dict[str, float]

    @classmethod
    def of(cls, parts: Sequence[Sequence[str]], config: AlarmConfig, time: int) -> "Baseline":
        """From the metrics of consecutive parts, less any subgroups that were themselves out of control."""
        size = config.subgroup
        groups = [parts[start : start + size] for start in range(0, len(parts) - size + 1, size)]

        def fitted(groups: Sequence[Sequence[Sequence[str]]]) -> tuple["Baseline", dict[str, list[int]]]:
            metrics = {metric for group in groups for part in group for metric in part}
            counts = {m: [sum(m in part for part in group) for group in groups] for m in sorted(metrics)}
            hits = {metric: sum(each) for metric, each in counts.items()}
            spread = {metric: sigma_z(each, size) for metric, each in counts.items()}
            return cls(time, size * len(groups), size, hits, spread), counts

        first, counts = fitted(groups)
        calm = [
            group
            for index, group in enumerate(groups)
            if all(each[index] / size <= first.limit(m, size, config.sigmas) for m, each in counts.items())
        ]
        return fitted(calm)[0] if len(calm) > len(groups) / 2 else first

    def centre(self, metric: str) -> float:
        """Half a hit is added, so that a defect the baseline never saw does not alarm on its first part."""
        return (self.hits.get(metric, 0) + 0.5) / (self.parts + 1)

    def limit(self, metric: str, parts: int, sigmas: float) -> float:
        """The upper limit for a group of `parts`. Variation between subgroups does not average out."""
        centre = self.centre(metric)
        between = (max(1, self.spread.get(metric, 1)) ** 2 - 1) / self.subgroup
        deviation = math.sqrt(centre * (1 - centre) * (1 / parts + between + 1 / self.parts))
        skew = (sigmas**2 - 1) * max(0, 1 - 2 * centre) / (6 * parts)
        return min(1, centre + sigmas * deviation + skew)


class Charts:
    """Takes parts in order, and says which alarms begin and end.

    `stream` gives the stored state of one chart as a dict, which is changed in place.
    """

    def __init__(self, config: AlarmConfig, stream: Callable[[str], dict[str, Any]]) -> None:
        self.config = config
        self.stream = stream

    def feed(self, record: Record, baseline: Baseline | None) -> Iterator[Alarm | str]:
        """Yields each alarm that begins, and the key of each that ends."""
        yield from self._run(record)
        if baseline is None or record.verdict == "error":
            return
        window = self.config.window_minutes * 60_000
        began = local(record.time // window * window).strftime("%Y-%m-%d %H:%M")
        scopes = {"machine": record.machine, "line": record.product, "batch": record.batch, "window": began}
        hits = metrics_of(record.verdict, record.downgraded, record.defects)
        # One cause shows on many charts. Only the most specific of them speaks.
        known: set[str] = set()
        for scope, name in scopes.items():
            if not name:
                continue
            key = state_key("chart", record.product, scope, "" if scope == "window" else name)
            stream = self.stream(key)
            if (stream.get("name"), stream.get("baseline")) != (name, baseline.time):
                yield from (state_key(key, metric) for metric in stream.get("raised", ()))
                stream.update(name=name, baseline=baseline.time, parts=0, hits={}, raised=[])
            parts, counts = self._count(stream, hits, sliding=scope in ("machine", "line"))
            for metric in dict.fromkeys(hits + stream["raised"]):
                rate, centre = counts.get(metric, 0) / parts, baseline.centre(metric)
                limit = baseline.limit(metric, parts, self.config.sigmas)
                if metric in stream["raised"]:
                    if rate < (2 * centre + limit) / 3:
                        stream["raised"].remove(metric)
                        yield state_key(key, metric)
                elif rate > limit:
                    explained = any(other.startswith(DEFECT) for other in (*known, *stream["raised"]))
                    if metric not in known and not (metric == DOWNGRADED and explained):
                        figures = {"rate": rate, "limit": limit, "usual": centre, "parts": parts}
                        yield _rate_alarm(state_key(key, metric), record, metric, scope, name, figures)
                    stream["raised"].append(metric)
            if scope in ("machine", "line"):
                known.update(stream["raised"])

    def _count(self, stream: dict[str, Any], hits: list[str], sliding: bool) -> tuple[int, dict[str, int]]:
        """Add a part. A sliding chart keeps the places of its latest hits; the others only count."""
        stream["parts"] += 1
        seen, kept = stream["parts"], stream["hits"]
        if not sliding:
            kept.update({metric: kept.get(metric, 0) + 1 for metric in hits})
            return seen, kept
        for metric in hits:
            kept.setdefault(metric, []).append(seen)
        for places in kept.values():
            while places and places[0] <= seen - self.config.subgroup:
                del places[0]
        return min(seen, self.config.subgroup), {metric: len(places) for metric, places in kept.items()}

    def _run(self, record: Record) -> Iterator[Alarm | str]:
        key = state_key("run", record.product, record.machine or record.station)
        stream, length = self.stream(key), self.config.reject_run
        before = stream.get("run", 0)
        stream["run"] = 0 if record.verdict == "pass" else before + (record.verdict != "review")
        if before < length <= stream["run"]:
            details = {"parts": length, **_whereabouts(record)}
            yield Alarm("run", key, f"{length} rejects in a row ({_place(record)}).", details, record.time)
        elif before >= length > stream["run"]:
            yield key


def _whereabouts(record: Record) -> dict[str, Any]:
    return {"product": record.product, "machine": record.machine, "batch": record.batch, "record": record.id}


def _place(record: Record) -> str:
    tags = (f"{tag} {getattr(record, tag)}" for tag in ("machine", "batch") if getattr(record, tag))
    return ", ".join([record.product, *tags])


def _rate_alarm(
    key: str, record: Record, metric: str, scope: str, name: str, figures: dict[str, float]
) -> Alarm:
    group = {
        "machine": f"the last {figures['parts']} parts of machine {name}",
        "line": f"the last {figures['parts']} parts",
        "batch": f"the {figures['parts']} parts of batch {name}",
        "window": f"the {figures['parts']} parts since {name}",
    }[scope]
    message = (
        f"{metric.removeprefix(DEFECT)}: {figures['rate']:.1%} of {group}, over the limit of "
        f"{figures['limit']:.1%}; usually {figures['usual']:.1%} ({_place(record)})."
    )
    details = {"metric": metric, "scope": scope, "name": name, **figures, **_whereabouts(record)}
    return Alarm("rate", key, message, details, record.time)
