"""Removing old photos. Records stay for good, and so do the photos of parts that a person has judged."""

from sqlalchemy import select, tuple_

from rakelight.line.records import now
from rakelight.line.store import photos
from rakelight.line.store.database import Database, get_state, set_state, state_key
from rakelight.line.store.inspections import Search
from rakelight.line.store.schema import records
from rakelight.line.store.tallies import DAY

_AT_A_TIME = 25
"""Few, since inspections wait for this transaction."""


def prune(database: Database, station: str, verdict: str, days: float) -> bool:
    """Remove the oldest of this station's expired photos, and say whether there may be more."""
    key = state_key("pruned", station, verdict)
    with database.read() as connection:
        time, last = get_state(connection, key, (0, 0))
        old = Search(verdict=verdict, station=station, since=time, until=now() - int(days * DAY))
        rows = connection.execute(
            select(records.c.time, records.c.id)
            .where(*old.conditions(), tuple_(records.c.time, records.c.id) > (time, last))
            .order_by(records.c.time, records.c.id)
            .limit(_AT_A_TIME)
        ).all()
    if rows:
        unjudged = records.c.id.in_([row.id for row in rows]) & records.c.decision.is_(None)
        with database.write() as connection:
            ids = connection.scalars(
                records.update().where(unjudged).values(queue=None).returning(records.c.id)
            ).all()
            photos.remove(connection, ids)
            set_state(connection, key, list(rows[-1]))
    return len(rows) == _AT_A_TIME
