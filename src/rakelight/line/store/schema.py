"""The tables. A change here needs a migration in `migrations/versions`; a test compares the two."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData()
_ID = BigInteger().with_variant(Integer, "sqlite")


def _id() -> Column[int]:
    return Column("id", _ID, primary_key=True)


def _key(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names]


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


SEARCHABLE = ("part", "tray", "batch", "verdict", "machine", "product", "station")
"""From the most selective to the least."""

records = Table(
    "records",
    metadata,
    _id(),
    *_required(BigInteger, "time", "deadline", "elapsed_ms"),
    *_required(Text, *SEARCHABLE, "rules_version"),
    *_required(Boolean, "downgraded"),
    *_required(Integer, "deciding"),
    *_required(JSON, "defects"),
    *_optional(Text, "grade", "rule", "picked"),
    Column("queue", Text),  # `picked`, until someone decides or the photos go
    Column("decision", Text),  # the verdict of the latest review
    Column("uncounted", BigInteger),  # when it finished, until the charts have taken it in
    *_required(Text, "reason"),
    Index("records_time", "time"),
    *(Index(f"records_{name}", name, "time") for name in SEARCHABLE[:2]),
    # A great many records may share one of these, so each index can also answer for the others.
    *(
        Index(f"records_{name}", name, "time", *(other for other in SEARCHABLE[3:] if other != name))
        for name in SEARCHABLE[2:]
    ),
    _partial("records_decided_in_batch", "batch", "verdict", "decision", where="decision IS NOT NULL"),
    _partial("records_queue", "queue", "time", where="queue IS NOT NULL"),
    _partial("records_decision", "picked", "time", "decision", "product", where="decision IS NOT NULL"),
    _partial("records_uncounted", "station", "uncounted", where="uncounted IS NOT NULL"),
)

shots = Table(
    "shots",
    metadata,
    _key("record_id", BigInteger),
    _key("position", Integer),
    *_required(Text, "station"),
    *_optional(Text, "request_id", "digest"),
    *_optional(BigInteger, "photo_id"),
    *_required(Boolean, "left_pending"),
    *_required(JSON, "result"),
    _partial("shots_request", "station", "request_id", where="request_id IS NOT NULL", unique=True),
)

photos = Table("photos", metadata, _id(), *_required(LargeBinary, "content"))

# Photos that were written ahead of their record, until that is committed too.
staged = Table("staged", metadata, _key("photo_id", BigInteger), *_required(Text, "station"))

decisions = Table(
    "decisions",
    metadata,
    _key("record_id", BigInteger),
    _key("revision", Integer),
    *_required(BigInteger, "time"),
    *_required(Text, "reviewer", "verdict", "note"),
    *_required(Integer, "position"),
    *_optional(Text, "label", "grade"),
    *_optional(Float, "value"),
)

rule_sets = Table("rule_sets", metadata, _key("version"), *_required(JSON, "rules"))

# Parts with the same outcome, counted by hour, by day and by batch, so that no page reads every record.
tallies = Table(
    "tallies",
    metadata,
    _key("span"),
    _key("batch"),
    _key("slot", BigInteger),
    *map(_key, ("station", "product", "machine", "verdict", "grade", "defects")),
    *_required(BigInteger, "parts", "downgraded"),
    sqlite_with_rowid=False,
)

batches = Table(
    "batches",
    metadata,
    _key("name"),
    *_required(BigInteger, "started", "ended"),
    Index("batches_ended", "ended"),
)

alarms = Table(
    "alarms",
    metadata,
    _id(),
    *_required(BigInteger, "time"),
    *_required(Text, "station", "kind", "key", "message"),
    *_required(JSON, "details"),
    *_optional(BigInteger, "cleared", "acknowledged"),
    *_optional(Text, "acknowledged_by"),
    Index("alarms_key", "key"),
    _partial("alarms_lasting", "key", where="cleared IS NULL", unique=True),
    _partial("alarms_open", "time", where="acknowledged IS NULL"),
)

outbox = Table(
    "outbox",
    metadata,
    _id(),
    *_required(Text, "station", "sink", "topic", "event"),
    *_required(JSON, "payload"),
    Index("outbox_sink", "station", "sink", "id"),
)

# Small documents by name: each station's product and models, baselines, the state of each chart.
state = Table("state", metadata, _key("key"), *_required(JSON, "value"))

teaching = Table(
    "teaching",
    metadata,
    _id(),
    *_required(BigInteger, "time"),
    *_required(Text, "product", "view", "name", "digest", "added_by"),
    *_optional(Text, "label"),
    *_optional(Float, "value"),
    *_required(LargeBinary, "content"),
    Index("teaching_photo", "product", "view", "digest", unique=True),
)

candidates = Table(
    "candidates",
    metadata,
    _id(),
    *_required(BigInteger, "time"),
    *_required(Text, "station", "product", "view", "kind", "status", "started_by", "message", "folder"),
    *_optional(Text, "version"),
    *_optional(JSON, "comparison"),
)

users = Table("users", metadata, _key("name"), *_required(Text, "role", "password"))

# Tokens for machines, and, where `expires` is set, people's sessions.
tokens = Table(
    "tokens", metadata, _key("digest"), *_required(Text, "name", "role"), *_optional(BigInteger, "expires")
)
