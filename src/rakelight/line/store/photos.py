"""The photos of records. They are kept in the database, so that stations share them and a backup is whole."""

from collections.abc import Sequence
from typing import TypeAlias

from sqlalchemy import Connection, select

from rakelight.line.errors import NotFound
from rakelight.line.store.schema import photos, shots, staged

Photo: TypeAlias = bytes | int | None
"""A file still to be written, the id of a staged one, or nothing."""
_ADD = photos.insert()


def _add(connection: Connection, content: bytes) -> int:
    return connection.execute(_ADD, {"content": content}).inserted_primary_key[0]  # type: ignore[index]


def stage(connection: Connection, station: str, content: bytes) -> int:
    """Write a photo ahead of its record. `keep` or `unstage` must follow."""
    photo_id = _add(connection, content)
    connection.execute(staged.insert(), {"photo_id": photo_id, "station": station})
    return photo_id


def keep(connection: Connection, photo: Photo) -> int | None:
    """Make a photo part of this transaction's record, and return its id."""
    if isinstance(photo, int):
        connection.execute(staged.delete().where(staged.c.photo_id == photo))
        return photo
    return _add(connection, photo) if photo else None


def any_staged(connection: Connection, ids: Sequence[int]) -> bool:
    return connection.scalar(select(staged.c.photo_id).where(staged.c.photo_id.in_(ids))) is not None


def unstage(connection: Connection, station: str, ids: Sequence[int] | None = None) -> None:
    """Remove those of these photos, or of all the station's, that no record has kept."""
    left = staged.delete().where(staged.c.station == station)
    left = left if ids is None else left.where(staged.c.photo_id.in_(ids))
    if unwanted := connection.scalars(left.returning(staged.c.photo_id)).all():
        connection.execute(photos.delete().where(photos.c.id.in_(unwanted)))


def get(connection: Connection, record_id: int, position: int) -> bytes:
    shot = (shots.c.record_id == record_id, shots.c.position == position)
    content = connection.scalar(select(photos.c.content).where(photos.c.id == shots.c.photo_id, *shot))
    if content is None:
        raise NotFound(f"No photo is kept for view {position} of record {record_id}.")
    return content


def kept(connection: Connection, record_id: int) -> set[int]:
    """The positions of the record's views that have their photo."""
    have = (shots.c.record_id == record_id, shots.c.photo_id.is_not(None))
    return set(connection.scalars(select(shots.c.position).where(*have)))


def remove(connection: Connection, record_ids: Sequence[int]) -> None:
    these = shots.c.record_id.in_(record_ids)
    connection.execute(photos.delete().where(photos.c.id.in_(select(shots.c.photo_id).where(these))))
    connection.execute(shots.update().where(these).values(photo_id=None))
