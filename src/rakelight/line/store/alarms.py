"""Stored alarms. A condition alarms once while it lasts, whichever station sees it."""

from typing import Any

from sqlalchemy import Connection, RowMapping, func, select

from rakelight.line.errors import NotFound
from rakelight.line.records import Alarm, iso, now, storable
from rakelight.line.store.schema import alarms

FLICKER_MS = 10 * 60_000
"""A condition that returns this soon, with its alarm not yet acknowledged, is the same alarm."""


def _as_dict(row: RowMapping) -> dict[str, Any]:
    times = {name: row[name] and iso(row[name]) for name in ("time", "cleared", "acknowledged")}
    return {name: value for name, value in row.items() if name != "key"} | times


def raise_once(connection: Connection, station: str, alarm: Alarm) -> dict[str, Any] | None:
    """Store the alarm and return it, unless it would be a repeat. Call `lock_stations` first."""
    same = select(alarms).where(alarms.c.key == alarm.key).order_by(alarms.c.id.desc()).limit(1)
    last = connection.execute(same).first()
    if last and (last.cleared is None or (not last.acknowledged and alarm.time < last.cleared + FLICKER_MS)):
        connection.execute(alarms.update().where(alarms.c.id == last.id).values(cleared=None))
        return None
    row = vars(alarm) | {"station": station, "message": storable(alarm.message)}
    return _as_dict(connection.execute(alarms.insert().values(row).returning(alarms)).mappings().one())


def clear(connection: Connection, key: str) -> None:
    connection.execute(
        alarms.update().where(alarms.c.key == key, alarms.c.cleared.is_(None)).values(cleared=now())
    )


def acknowledge(connection: Connection, alarm_id: int, who: str) -> dict[str, Any]:
    """The first person to acknowledge an alarm stays on it."""
    this = alarms.c.id == alarm_id
    unseen = alarms.update().where(this, alarms.c.acknowledged.is_(None))
    connection.execute(unseen.values(acknowledged=now(), acknowledged_by=who))
    if row := connection.execute(select(alarms).where(this)).mappings().first():
        return _as_dict(row)
    raise NotFound(f"There is no alarm {alarm_id}.")


def latest(connection: Connection, limit: int = 100, only_open: bool = False) -> list[dict[str, Any]]:
    query = select(alarms).order_by(alarms.c.id.desc())
    if only_open:
        query = select(alarms).where(alarms.c.acknowledged.is_(None)).order_by(alarms.c.time.desc())
    return [_as_dict(row) for row in connection.execute(query.limit(limit)).mappings()]


def count_open(connection: Connection) -> int:
    return connection.scalar(select(func.count()).where(alarms.c.acknowledged.is_(None))) or 0
