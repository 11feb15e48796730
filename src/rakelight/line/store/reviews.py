"""The review queue, and people's decisions beside the machine's."""

from collections import Counter
from collections.abc import Collection, Iterator

from sqlalchemy import ColumnElement, Connection, func, select

from rakelight.line.errors import BadRequest, Conflict
from rakelight.line.records import Decision, Record
from rakelight.line.store import inspections
from rakelight.line.store.schema import decisions, records

QUEUES = ("unsure", "sample", "downgraded")
"""In the order they are offered. Samples are few and measure escapes, so they never wait behind rejects."""


def waiting(connection: Connection) -> dict[str, int]:
    count = select(func.count()).select_from(records)
    return {queue: connection.scalar(count.where(records.c.queue == queue)) or 0 for queue in QUEUES}


def next_up(connection: Connection, queue: str | None, skipped: Collection[int] = ()) -> Record | None:
    """The newest part that waits: the likeliest to be still at hand."""
    for name in [queue] if queue else QUEUES:
        query = select(records).where(records.c.queue == name, records.c.id.not_in(skipped))
        for record in inspections.load(connection, query.order_by(records.c.time.desc()).limit(1)):
            return record
    return None


def decide(connection: Connection, record_id: int, decision: Decision) -> Record:
    """Store a decision whose `revision` follows the last one that its author saw."""
    connection.execute(select(records.c.id).where(records.c.id == record_id).with_for_update())
    record = inspections.get(connection, record_id)
    if record.verdict == "pending":
        raise Conflict("This part still waits for views.")
    if decision.position >= len(record.views):
        raise BadRequest(f"position: this part has {len(record.views)} views, counted from 0.")
    if decision.revision != len(record.decisions) + 1:
        last = record.review
        raise Conflict(
            f"{last.reviewer} has already decided this part: {last.verdict}. To overrule that, send "
            f"revision {last.revision}."
            if last
            else "Nobody has decided this part yet, so its revision is 0."
        )
    connection.execute(decisions.insert().values(vars(decision) | {"record_id": record_id}))
    this = records.update().where(records.c.id == record_id)
    connection.execute(this.values(decision=decision.verdict, queue=None))
    return inspections.get(connection, record_id)


def sample_results(connection: Connection, since: int, product: str = "") -> Counter[str]:
    """What people made of the passed parts that were drawn at random."""
    drawn = [records.c.picked == "sample", records.c.time >= since, records.c.decision.is_not(None)]
    drawn += [records.c.product + "" == product] if product else []
    query = select(records.c.decision, func.count()).where(*drawn).group_by(records.c.decision)
    return Counter({verdict: count for verdict, count in connection.execute(query)})  # noqa: C416


def _decided(product: str) -> tuple[ColumnElement[bool], ...]:
    return records.c.decision.is_not(None), records.c.product + "" == product


def count_decided(connection: Connection, product: str) -> int:
    return connection.scalar(select(func.count()).where(*_decided(product))) or 0


def decided(connection: Connection, product: str, limit: int) -> Iterator[Record]:
    """A product's latest decided parts."""
    ids = connection.scalars(select(records.c.id).where(*_decided(product))).all()
    latest = sorted(ids, reverse=True)[:limit]
    for start in range(0, len(latest), 500):
        page = select(records).where(records.c.id.in_(latest[start : start + 500])).order_by(records.c.id)
        yield from inspections.load(connection, page)


def of_batch(connection: Connection, batch: str) -> dict[tuple[str, str], int]:
    """How many of a batch's parts had each pair of the machine's verdict and a person's."""
    pair = (records.c.verdict, records.c.decision)
    query = select(*pair, func.count()).where(records.c.batch == batch, records.c.decision.is_not(None))
    return {(machine, person): count for machine, person, count in connection.execute(query.group_by(*pair))}
