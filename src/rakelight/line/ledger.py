"""From inspected photos to durable records: repeats, the views of one part, and deadlines."""

import logging
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection

from rakelight.line.errors import Conflict
from rakelight.line.outbox import Outbox
from rakelight.line.products import Product
from rakelight.line.records import TAGS, Record, Shot, Tags, now
from rakelight.line.rules import Outcome
from rakelight.line.store import inspections, tallies
from rakelight.line.store.database import Database, lock_stations
from rakelight.line.store.photos import Photo

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arrival:
    """One request, with its photos as they will be stored."""

    time: int
    tags: Tags
    request_id: str
    digest: str | None
    photos: Sequence[Photo]
    deadline: int | None = None
    whole: bool = False
    """Whether it is a part by itself, which joins no earlier record and waits for nothing."""


def _waiting_for(views: Sequence[str]) -> str:
    return f"Waiting for: {', '.join(views)}."


def _missing(product: Product, shots: Sequence[Shot]) -> list[str]:
    seen = {shot.view for shot in shots}
    return [view for view in product.views if view not in seen] if len(product.views) > 1 else []


class Ledger:
    def __init__(
        self, database: Database, outbox: Outbox, products: Mapping[str, Product], review_sample: float
    ) -> None:
        self.database = database
        self.outbox = outbox
        self.station = outbox.station
        self.products = products
        self.review_sample = review_sample
        self.observers: list[Callable[[Record], object]] = []

    def first_answer(self, connection: Connection, request_id: str, digest: str | None) -> Record | None:
        """What this request was told before. Given a digest, the content must be the same as then."""
        found = inspections.by_request(connection, self.station, request_id)
        if found is None:
            return None
        record, position, left_pending, first_digest = found
        if digest not in (None, first_digest):
            raise Conflict(
                f"request_id '{request_id}' was already used, with other content, for record {record.id}."
            )
        record = replace(record, views=record.views[: position + 1], decisions=())
        if not left_pending:
            return record
        product = self.products.get(record.product)
        kept: dict[str, Any] = {
            name: getattr(record, name)
            for name in ("id", "time", "station", "product", *TAGS, "rules_version", "deadline", "views")
        }
        return Record(**kept, reason=_waiting_for(_missing(product, record.views) if product else ["?"]))

    def open_record(self, connection: Connection, tags: Tags, view: str) -> Record | None:
        """The record that this view belongs to: one that waits, or one that has just given up on it."""
        longest = max(product.deadline_s for product in self.products.values())
        for record in inspections.of_part(connection, self.station, tags, now() - int(2000 * longest)):
            product = self.products.get(record.product)
            if product is None or now() > record.deadline + 1000 * product.deadline_s:
                continue
            if record.verdict == "pending" or view in _missing(product, record.views):
                return record
            break
        return None

    def commit(self, product: Product, arrival: Arrival, shots: Sequence[Shot]) -> Record:
        """Write photos and results in one transaction, and finish the part if no view is missing."""
        with self.database.write() as connection:
            if arrival.request_id and (
                first := self.first_answer(connection, arrival.request_id, arrival.digest)
            ):
                return first
            record = self._joined(connection, product, arrival, shots)
            was_pending = record.verdict == "pending"
            if was_pending:
                record = inspections.save(connection, self._advanced(product, record, arrival))
            inspections.save_shots(connection, record, arrival.photos, arrival.request_id, arrival.digest)
            finished = [record] if was_pending and record.verdict != "pending" else []
            self._queue(connection, finished)
        self._announce(finished)
        return record

    def void(self, request_id: str, reason: str) -> Record | None:
        """Turn this request's record, if it has one, into `error`. Its views keep their own results."""
        with self.database.write() as connection:
            found = inspections.by_request(connection, self.station, request_id)
            if found is None or found[0].verdict == "error":
                return found and found[0]
            record = found[0]
            if inspections.is_counted(connection, record):
                lock_stations(connection)
                tallies.add(connection, [record], times=-1)
            record = inspections.save(connection, self._finished(record, Outcome("error", reason, 0)))
            self._queue(connection, [record])
        self._announce([record])
        return record

    def expire(self) -> None:
        """Finish, as `error`, the parts whose views did not all come in time."""
        with self.database.read() as connection:
            if not inspections.overdue(connection, self.station):
                return
        with self.database.write() as connection:
            finished = []
            for record in inspections.overdue(connection, self.station):
                product = self.products.get(record.product)
                missing = ", ".join(_missing(product, record.views) if product else [])
                outcome = Outcome("error", f"Missing view: {missing or 'unknown'} did not come in time.", 0)
                finished.append(inspections.save(connection, self._finished(record, outcome)))
            self._queue(connection, finished)
        self._announce(finished)

    def _joined(
        self, connection: Connection, product: Product, arrival: Arrival, shots: Sequence[Shot]
    ) -> Record:
        if len(product.views) > 1 and arrival.tags.part and not arrival.whole:
            record = self.open_record(connection, arrival.tags, shots[0].view)
            if record and record.product == product.name:
                tags = {tag: getattr(record, tag) or getattr(arrival.tags, tag) for tag in TAGS}
                waits = record.verdict == "pending"
                return replace(record, **(tags if waits else {}), views=(*record.views, *shots))
        return Record(
            0, arrival.time, self.station, product.name, **vars(arrival.tags),
            rules_version=product.config.rules_version,
            deadline=arrival.time + int(1000 * product.deadline_s),
            views=tuple(shots),
        )  # fmt: skip

    def _advanced(self, product: Product, record: Record, arrival: Arrival) -> Record:
        missing, last = _missing(product, record.views), len(record.views) - 1
        late = now() - min(record.deadline, arrival.deadline or record.deadline)
        latest = record.views[last]
        ends_in_fault = latest.verdict == "error" and not (missing and latest.view and record.part)
        if ends_in_fault:
            outcome = product.judge(record.views)
        elif late > 0:
            outcome = Outcome("error", f"Missed deadline: the result came {late} ms too late.", last)
        elif missing and arrival.whole:
            outcome = Outcome("error", f"Missing view: {', '.join(missing)}.", last)
        elif missing:
            return replace(record, reason=_waiting_for(missing))
        elif problem := product.problem:
            outcome = Outcome("error", problem, last)
        else:
            outcome = product.judge(record.views)
        return self._finished(replace(record, rules_version=product.config.rules_version), outcome)

    def _finished(self, record: Record, outcome: Outcome) -> Record:
        picked = None
        if outcome.verdict == "review":
            picked = "unsure"
        elif outcome.downgraded:
            picked = "downgraded"
        elif outcome.verdict == "pass" and random.random() < self.review_sample:
            picked = "sample"
        return replace(record, **vars(outcome), picked=picked, elapsed_ms=max(0, now() - record.time))

    def _queue(self, connection: Connection, finished: Sequence[Record]) -> None:
        for record in finished:
            self.outbox.queue(connection, "record", record.to_dict)

    def _announce(self, finished: Sequence[Record]) -> None:
        for record in finished:
            self.outbox.wake("record")
            for observer in self.observers:
                try:
                    observer(record)
                except Exception:
                    log.exception("An observer of records failed")
