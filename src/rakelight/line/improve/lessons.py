"""The photos that a view's next model can learn from, or be tried on."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, func, select

from rakelight.core.errors import PhotoError
from rakelight.core.images import read_photo
from rakelight.data.dataset import Sample, folded
from rakelight.data.survey import digest_of
from rakelight.line.errors import BadRequest, NotFound
from rakelight.line.products import View
from rakelight.line.records import MAX_TEXT, Record, checked, now, storable
from rakelight.line.store import inspections, photos, reviews
from rakelight.line.store.database import Database, upsert
from rakelight.line.store.schema import teaching

MOST_REVIEWED = 5000
"""Only this many of the latest reviewed parts are used."""
_ONE_KEPT_OUT_IN = 3


class Lessons:
    """The teaching photos of one view of one product."""

    def __init__(self, database: Database, product: str, view: View) -> None:
        self.database = database
        self.product = product
        self.view = view
        self._mine = (teaching.c.product == product, teaching.c.view == view.name)

    def add(self, name: str, content: bytes, label: str, value: float | None, who: str) -> None:
        """Keep an uploaded photo. Uploading it again changes its label."""
        label = checked("label", label)
        if self.view.labels and not label:
            raise BadRequest("Give the photos a label.")
        if not self.view.labels and value is None:
            raise BadRequest("Give the photos their measured value.")
        label = next((known for known in self.view.labels if folded(known) == folded(label)), label)
        name = storable(name)[-MAX_TEXT:]
        try:
            digest = digest_of(read_photo(content))
        except PhotoError as error:
            raise BadRequest(str(error).replace("<bytes>", name, 1)) from None
        truth = {"label": label, "value": None} if self.view.labels else {"label": None, "value": value}
        row = truth | {"name": name, "added_by": who, "time": now()}
        with self.database.write() as connection:
            insert = upsert(connection, teaching).values(
                product=self.product, view=self.view.name, digest=digest, content=content, **row
            )
            connection.execute(
                insert.on_conflict_do_update(index_elements=["product", "view", "digest"], set_=row)
            )

    def summary(self) -> dict[str, Any]:
        shown = select(*teaching.c["id", "name", "label", "value", "digest"]).where(*self._mine)
        by_label = select(teaching.c.label, func.count()).where(*self._mine).group_by(teaching.c.label)
        with self.database.read() as connection:
            return {
                "counts": [tuple(row) for row in connection.execute(by_label)],
                "latest": connection.execute(shown.order_by(teaching.c.id.desc()).limit(24)).all(),
            }

    def write_uploaded(self, folder: Path) -> Iterator[Sample]:
        with self.database.read() as connection:
            rows = connection.execute(
                select(teaching.c.id, teaching.c.label, teaching.c.value).where(*self._mine)
            ).all()
        for row in rows:
            with self.database.read() as connection:
                content = uploaded(connection, row.id)
            yield Sample(_written(folder / f"upload-{row.id}.png", content), row.label, row.value)

    def write_reviewed(self, folder: Path) -> Iterator[Sample]:
        """The photos whose truth a person's decision settles."""
        with self.database.read() as connection:
            decided = list(reviews.decided(connection, self.product, MOST_REVIEWED))
        for record in decided:
            part = f"{record.batch}/{record.tray}/{record.part}" if record.part else f"record {record.id}"
            for position in self._positions(record):
                label, value = self._truth(record, position)
                if (label, value) != (None, None) and (path := self._write(folder, record, position)):
                    yield Sample(path, label, value, part)

    def write_recent(self, folder: Path, count: int) -> list[Path]:
        """The latest photos from the line, whatever their verdict. Reviewed ones are left to compare on."""
        with self.database.read() as connection:
            latest = inspections.find(connection, inspections.Search(product=self.product), 4 * count)
        places = [
            (record, position)
            for record in latest
            if not record.review
            for position in self._positions(record)
        ]
        return list(filter(None, (self._write(folder, *place) for place in places[:count])))

    def _positions(self, record: Record) -> list[int]:
        return [
            position
            for position, shot in enumerate(record.views)
            if self.view.name in ("", shot.view) and shot.verdict != "error"
        ]

    def _truth(self, record: Record, position: int) -> tuple[str | None, float | None]:
        decision = record.decisions[-1]
        this = decision.position == position
        if not self.view.labels:
            return None, decision.value if this else None
        if this and decision.label:
            return decision.label, None
        # A part may pass at a lower grade with a defect on it, and then it is no example of a good one.
        flawless = decision.verdict == "pass" and decision.label in (None, *self.view.good)
        conceded = record.verdict == "pass" and record.defects and decision.label is None
        return (self.view.good[0] if flawless and not conceded and self.view.good else None), None

    def _write(self, folder: Path, record: Record, position: int) -> Path | None:
        try:
            with self.database.read() as connection:
                content = photos.get(connection, record.id, position)
        except NotFound:
            return None
        return _written(folder / f"record-{record.id}-{position}.png", content)


def _written(path: Path, content: bytes) -> Path:
    """Photos are told apart by content, so the suffix need only be one that counts as a photo."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def is_kept_out(sample: Sample) -> bool:
    """A fixed third of reviewed parts is never taught, so that any two models can be compared on it."""
    return zlib.crc32(str(sample.part).encode()) % _ONE_KEPT_OUT_IN == 0


def uploaded(connection: Connection, photo_id: int) -> bytes:
    if content := connection.scalar(select(teaching.c.content).where(teaching.c.id == photo_id)):
        return content
    raise NotFound(f"There is no teaching photo {photo_id}.")


def forget(connection: Connection, photo_id: int) -> None:
    if not connection.execute(teaching.delete().where(teaching.c.id == photo_id)).rowcount:
        raise NotFound(f"There is no teaching photo {photo_id}.")
