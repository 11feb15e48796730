"""The figures on the dashboard and the batch report. They come from tallies, never from every record."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Text, cast, select

from rakelight.line.charts import DEFECT, DOWNGRADED, UNSURE, Baseline
from rakelight.line.config import AlarmConfig
from rakelight.line.counting import baseline_of
from rakelight.line.errors import NotFound
from rakelight.line.records import now
from rakelight.line.store import reviews, tallies
from rakelight.line.store.database import get_state, state_key
from rakelight.line.store.schema import records
from rakelight.line.store.tallies import DAY, HOUR, Counts

PERIODS = {"8h": ("hour", 8), "24h": ("hour", 24), "7d": ("day", 7), "30d": ("day", 30), "90d": ("day", 90)}
_POINTS = 40


@dataclass(frozen=True)
class Point:
    """One subgroup of a control chart: a time, or the name of a batch or machine."""

    name: int | str
    parts: int
    rate: float
    limit: float | None

    @property
    def beyond(self) -> bool:
        return self.limit is not None and self.rate > self.limit


@dataclass(frozen=True)
class Overview:
    span: str
    counts: Counts
    slots: dict[int, Counts]
    machines: dict[str, Counts]
    stations: dict[str, Counts]
    products: list[str]
    sampled: int
    escaped: int


def overview(connection: Connection, period: str, product: str) -> Overview:
    span, length = PERIODS[period]
    step, which = (HOUR, 0) if span == "hour" else (DAY, 1)
    middle = tallies.starts(now())[which] + step // 2
    starts = [tallies.starts(middle - back * step)[which] for back in reversed(range(length))]
    slots, machines, stations = (
        tallies.over_time(connection, span, starts[0], by, product=product)
        for by in ("slot", "machine", "station")
    )
    sample = reviews.sample_results(connection, starts[0], product)
    return Overview(
        span, tallies.total(slots.values()), {start: slots.get(start, Counts()) for start in starts},
        machines, stations, tallies.products(connection, starts[0] - DAY), sample.total(), sample["fail"],
    )  # fmt: skip


def _hits(counts: Counts, metric: str) -> int:
    named = {DOWNGRADED: counts.downgraded, UNSURE: counts.verdicts["review"]}
    return named[metric] if metric in named else counts.defects[metric.removeprefix(DEFECT)]


def _recent(connection: Connection, product: str, size: int) -> list[tuple[int | str, Counts]]:
    """The latest parts in subgroups of `size`, each named by the time of its last part."""
    query = (
        select(records.c.time, records.c.verdict, records.c.downgraded, cast(records.c.defects, Text))
        .where(records.c.product == product, (records.c.verdict + "").in_(("pass", "review", "fail")))
        .order_by(records.c.time.desc())
        .limit(min(size * _POINTS, 10_000))
    )
    rows = connection.execute(query).all()
    groups: list[tuple[int | str, Counts]] = []
    for start in range(0, max(len(rows) - size + 1, min(len(rows), 1)), size):
        group = rows[start : start + size]
        counts = Counts()
        for (verdict, downgraded, defects), parts in Counter(row[1:] for row in group).items():
            counts.add(verdict, "", defects, parts, parts * downgraded)
        groups.append((group[0].time, counts))
    return groups[::-1]


def control_chart(
    connection: Connection, view: Overview, product: str, metric: str, by: str, config: AlarmConfig
) -> tuple[list[Point], Baseline | None]:
    """A Laney p′ chart by `parts`, `time`, `batch` or `machine`, with the limits that the alarms use."""
    groups: Sequence[tuple[int | str, Counts]]
    if by == "parts":
        groups = _recent(connection, product, config.subgroup)
    elif by == "batch":
        names = [batch["name"] for batch in tallies.latest_batches(connection, 5 * _POINTS)]
        counted = tallies.of_batches(connection, names, "batch", product=product)
        groups = [(name, counted[name]) for name in reversed(names) if name in counted][-_POINTS:]
    else:
        groups = list(view.slots.items()) if by == "time" else list(view.machines.items())[: 2 * _POINTS]
    baseline = baseline_of(connection, product)
    points = [
        Point(name, parts, _hits(counts, metric) / parts, None)
        if baseline is None
        else Point(name, parts, _hits(counts, metric) / parts, baseline.limit(metric, parts, config.sigmas))
        for name, counts in groups
        if (parts := counts.inspected)
    ]
    return points, baseline


def parts_toward_baseline(connection: Connection, product: str) -> int:
    return get_state(connection, state_key("seen", product), {}).get("parts", 0)


def batch_list(connection: Connection, limit: int = 50) -> list[dict[str, Any]]:
    latest = tallies.latest_batches(connection, limit)
    counted = tallies.of_batches(connection, [batch["name"] for batch in latest], "batch")
    return [batch | {"counts": counted[batch["name"]]} for batch in latest]


def batch_report(connection: Connection, name: str) -> dict[str, Any]:
    for batch in tallies.latest_batches(connection, 1, name):
        machines = tallies.of_batches(connection, [name], "machine")
        return batch | {
            "counts": tallies.total(machines.values()),
            "machines": machines,
            "products": list(tallies.of_batches(connection, [name], "product")),
            "stations": list(tallies.of_batches(connection, [name], "station")),
            "decisions": reviews.of_batch(connection, name),
        }
    raise NotFound(f"There is no batch '{name}'.")
