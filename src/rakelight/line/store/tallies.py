"""Counts of finished parts, kept as they come in and read by the dashboard."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, func, select

from rakelight.line.records import Record, local
from rakelight.line.store.database import upsert
from rakelight.line.store.schema import batches, tallies

HOUR = 3_600_000
DAY = 24 * HOUR
_listed = lru_cache(maxsize=256)(json.loads)


@dataclass
class Counts:
    parts: int = 0
    downgraded: int = 0
    verdicts: Counter[str] = field(default_factory=Counter)
    grades: Counter[str] = field(default_factory=Counter)
    defects: Counter[str] = field(default_factory=Counter)

    @property
    def inspected(self) -> int:
        """A part with the verdict `error` says nothing of the process, so rates leave it out."""
        return self.parts - self.verdicts["error"]

    @property
    def passed_share(self) -> float | None:
        return self.verdicts["pass"] / self.parts if self.parts else None

    def add(self, verdict: str, grade: str, defects: str, parts: int, downgraded: int) -> None:
        """Count in parts with the same outcome. `defects` is their list as JSON."""
        self.parts += parts
        self.downgraded += downgraded
        self.verdicts[verdict] += parts
        if grade:
            self.grades[grade] += parts
        for defect in _listed(defects):
            self.defects[defect] += parts

    def __iadd__(self, other: "Counts") -> "Counts":
        self.parts += other.parts
        self.downgraded += other.downgraded
        for name in ("verdicts", "grades", "defects"):
            getattr(self, name).update(getattr(other, name))
        return self


def total(groups: Iterable[Counts]) -> Counts:
    counts = Counts()
    for group in groups:
        counts += group
    return counts


@lru_cache(maxsize=64)
def _starts(minute: int) -> tuple[int, int]:
    hour = local(minute * 60_000).replace(minute=0)
    midnight = hour.replace(hour=0, tzinfo=None)
    return int(hour.timestamp() * 1000), int(midnight.timestamp() * 1000)


def starts(time: int) -> tuple[int, int]:
    """When this time's local hour and day began."""
    return _starts(time // 60_000)


def add(connection: Connection, finished: Sequence[Record], times: int = 1) -> None:
    """Count these records, or with `times=-1` take them out. Call `lock_stations` first."""
    counts: dict[tuple[Any, ...], list[int]] = defaultdict(lambda: [0, 0])
    moments = defaultdict(list)
    for record in finished:
        hour, day = starts(record.time)
        spans = [("hour", "", hour), ("day", "", day)]
        if record.batch:
            spans.append(("batch", record.batch, 0))
            moments[record.batch].append(record.time)
        outcome = (record.verdict, record.grade or "", json.dumps(record.defects))
        for span in spans:
            count = counts[(*span, record.station, record.product, record.machine, *outcome)]
            count[0] += times
            count[1] += times * record.downgraded
    insert = upsert(connection, tallies)
    sums = {name: tallies.c[name] + insert.excluded[name] for name in ("parts", "downgraded")}
    connection.execute(
        insert.on_conflict_do_update(index_elements=list(tallies.primary_key), set_=sums),
        [dict(zip(tallies.c.keys(), (*key, *count), strict=True)) for key, count in counts.items()],
    )
    if moments:
        insert = upsert(connection, batches)
        later = case((insert.excluded.ended > batches.c.ended, insert.excluded.ended), else_=batches.c.ended)
        connection.execute(
            insert.on_conflict_do_update(index_elements=["name"], set_={"ended": later}),
            [{"name": name, "started": min(seen), "ended": max(seen)} for name, seen in moments.items()],
        )


def _grouped(connection: Connection, by: str, *conditions: ColumnElement[bool]) -> dict[Any, Counts]:
    keys = (tallies.c[by], tallies.c.verdict, tallies.c.grade, tallies.c.defects)
    query = select(*keys, func.sum(tallies.c.parts), func.sum(tallies.c.downgraded))
    groups: dict[Any, Counts] = defaultdict(Counts)
    for key, verdict, grade, defects, parts, downgraded in connection.execute(
        query.where(*conditions).group_by(*keys).order_by(keys[0])
    ):
        groups[key].add(verdict, grade, defects, int(parts), int(downgraded))
    return dict(groups)


def over_time(connection: Connection, span: str, since: int, by: str, **equal: str) -> dict[Any, Counts]:
    """Counts of the hours or days from `since`, by `slot`, `machine`, `product` or `station`."""
    narrowed = [tallies.c[name] == value for name, value in equal.items() if value]
    return _grouped(
        connection, by, tallies.c.span == span, tallies.c.batch == "", tallies.c.slot >= since, *narrowed
    )


def of_batches(connection: Connection, names: Sequence[str], by: str, **equal: str) -> dict[Any, Counts]:
    narrowed = [tallies.c[name] == value for name, value in equal.items() if value]
    return _grouped(connection, by, tallies.c.span == "batch", tallies.c.batch.in_(names), *narrowed)


def latest_batches(connection: Connection, limit: int, name: str | None = None) -> list[dict[str, Any]]:
    query = select(batches).order_by(batches.c.ended.desc()).limit(limit)
    return [
        dict(row)
        for row in connection.execute(query.where(batches.c.name == name) if name else query).mappings()
    ]


def products(connection: Connection, since: int) -> list[str]:
    recent = (tallies.c.span == "day", tallies.c.batch == "", tallies.c.slot >= since)
    return sorted(connection.scalars(select(tallies.c.product).where(*recent).distinct()))
