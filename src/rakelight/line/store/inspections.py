"""Writing and finding records."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, bindparam, exists, select, tuple_

from rakelight.line.errors import NotFound
from rakelight.line.records import TAGS, Decision, Record, Shot, Tags, now
from rakelight.line.store import photos
from rakelight.line.store.database import Database
from rakelight.line.store.schema import SEARCHABLE, decisions, records, rule_sets, shots

_COLUMNS = [field.name for field in fields(Record) if field.name in records.c]
_ADD_RECORD, _ADD_SHOT = records.insert(), shots.insert()
_BY_REQUEST = select(shots.c.record_id, shots.c.position, shots.c.left_pending, shots.c.digest).where(
    shots.c.station == bindparam("station"), shots.c.request_id == bindparam("request_id")
)


@dataclass(frozen=True)
class Search:
    """Empty text matches everything. Times are from `since`, up to but not including `until`."""

    part: str = ""
    tray: str = ""
    batch: str = ""
    verdict: str = ""
    machine: str = ""
    product: str = ""
    station: str = ""
    since: int | None = None
    until: int | None = None

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        # Adding '' hides a column from the planner, which would otherwise pick among the indexes blindly.
        given = [name for name in SEARCHABLE if getattr(self, name)]
        given.sort(key=lambda name: name == "verdict" and self.verdict == "pass")
        for rank, name in enumerate(given):
            yield (records.c[name] + "" if rank else records.c[name]) == getattr(self, name)
        if self.since is not None:
            yield records.c.time >= self.since
        if self.until is not None:
            yield records.c.time < self.until


def save(connection: Connection, record: Record) -> Record:
    """Insert a record whose id is 0, or else bring its row up to date."""
    row: dict[str, Any] = {name: getattr(record, name) for name in _COLUMNS if name != "id"}
    row |= {"queue": record.picked, "uncounted": None if record.verdict == "pending" else now()}
    if record.id:
        connection.execute(records.update().where(records.c.id == record.id), row)
        return record
    return replace(record, id=connection.execute(_ADD_RECORD, row).inserted_primary_key[0])  # type: ignore[index]


def save_shots(
    connection: Connection, record: Record, files: Sequence[photos.Photo], request_id: str, digest: str | None
) -> None:
    """Store the record's last views, one for each of `files`. The very last carries the request."""
    for position, content in enumerate(files, len(record.views) - len(files)):
        row = {
            "record_id": record.id,
            "position": position,
            "photo_id": photos.keep(connection, content),
            "station": record.station,
            "request_id": request_id if request_id and position == len(record.views) - 1 else None,
            "digest": digest,
            "left_pending": record.verdict == "pending",
            "result": vars(record.views[position]),
        }
        connection.execute(_ADD_SHOT, row)


def is_counted(connection: Connection, record: Record) -> bool:
    uncounted = connection.scalar(select(records.c.uncounted).where(records.c.id == record.id))
    return record.verdict != "pending" and uncounted is None


def load(connection: Connection, query: Select[Any]) -> list[Record]:
    """Whole records for a query on the `records` table."""
    rows = connection.execute(query).mappings().all()
    if not rows:
        return []
    ids = [row["id"] for row in rows]
    views, reviews = defaultdict(list), defaultdict(list)
    for record_id, result in connection.execute(
        select(shots.c.record_id, shots.c.result)
        .where(shots.c.record_id.in_(ids))
        .order_by(*shots.primary_key)
    ):
        views[record_id].append(Shot(**result))
    if decided := [row["id"] for row in rows if row["decision"]]:
        made = select(decisions).where(decisions.c.record_id.in_(decided)).order_by(*decisions.primary_key)
        for decision in map(dict, connection.execute(made).mappings()):
            record_id = decision.pop("record_id")
            reviews[record_id].append(Decision(**decision))
    return [
        Record(
            **{name: row[name] for name in _COLUMNS if name != "defects"},
            defects=tuple(row["defects"]),
            views=tuple(views[row["id"]]),
            decisions=tuple(reviews[row["id"]]),
        )
        for row in rows
    ]


def get(connection: Connection, record_id: int) -> Record:
    for record in load(connection, select(records).where(records.c.id == record_id)):
        return record
    raise NotFound(f"There is no record {record_id}.")


def by_request(connection: Connection, station: str, request_id: str) -> tuple[Record, int, bool, str] | None:
    """The record, the request's place among its views, whether it was left pending, and its digest."""
    row = connection.execute(_BY_REQUEST, {"station": station, "request_id": request_id}).first()
    return (get(connection, row.record_id), row.position, row.left_pending, row.digest) if row else None


def of_part(connection: Connection, station: str, tags: Tags, since: int) -> list[Record]:
    """The recent records that a further view may belong to, newest first. A tag left out matches any."""
    found = find(connection, Search(part=tags.part, station=station, since=since), limit=20)
    return [
        record
        for record in found
        if all(len({getattr(record, tag), getattr(tags, tag)} - {""}) < 2 for tag in TAGS)
    ]


def overdue(connection: Connection, station: str) -> list[Record]:
    waiting = Search(verdict="pending", station=station).conditions()
    return load(connection, select(records).where(*waiting, records.c.deadline < now()).limit(500))


def find(connection: Connection, search: Search, limit: int, before: int | None = None) -> list[Record]:
    """Newest first, starting after the record whose id is `before`."""
    broad = [records.c[name] == value for name in SEARCHABLE[3:] if (value := getattr(search, name))]
    if len(broad) > 1 and not all(connection.scalar(select(exists().where(one))) for one in broad):
        return []  # a mistyped name would otherwise be sought among all the records of the other filter
    query = select(records).where(*search.conditions())
    if before is not None:
        time = connection.scalar(select(records.c.time).where(records.c.id == before))
        if time is None:
            raise NotFound(f"before: there is no record {before}.")
        query = query.where(records.c.time <= time, tuple_(records.c.time, records.c.id) < (time, before))
    return load(connection, query.order_by(records.c.time.desc(), records.c.id.desc()).limit(limit))


def every(database: Database, search: Search) -> Iterator[Sequence[Record]]:
    """Every match, a page at a time, holding no transaction open in between."""
    before = None
    while True:
        with database.read() as connection:
            page = find(connection, search, 1000, before)
        if not page:
            return
        yield page
        before = page[-1].id


def rule_set(connection: Connection, version: str) -> dict[str, Any] | None:
    return connection.scalar(select(rule_sets.c.rules).where(rule_sets.c.version == version))
