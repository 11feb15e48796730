"""Events for other systems: queued in the transaction that caused them, then delivered in order."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, func, select

from rakelight.line.config import Webhook
from rakelight.line.errors import StoreDown
from rakelight.line.records import Event
from rakelight.line.store.database import Database
from rakelight.line.store.schema import outbox

log = logging.getLogger(__name__)
Send = Callable[[Event], object]
_LONGEST_PAUSE = 5
_ADD = outbox.insert()


@dataclass
class Sink:
    name: str
    send: Send
    topics: Collection[str]
    waiting: threading.Event = field(default_factory=threading.Event)
    failing_since: float | None = None


class Outbox:
    def __init__(self, database: Database, station: str) -> None:
        self.database = database
        self.station = station
        self.sinks: list[Sink] = []
        self._threads: list[threading.Thread] = []
        self._closing = threading.Event()

    def add_sink(self, name: str, send: Send, topics: Collection[str]) -> None:
        """What an earlier run left undelivered under this name goes first."""
        if any(sink.name == name for sink in self.sinks):
            raise ValueError(f"Two sinks are called '{name}'")
        sink = Sink(name, send, topics)
        sink.waiting.set()
        self.sinks.append(sink)
        self._threads.append(threading.Thread(target=self._serve, args=(sink,), name=name, daemon=True))
        self._threads[-1].start()

    def queue(self, connection: Connection, topic: str, payload: Callable[[], dict[str, Any]]) -> None:
        """Call `wake` once the transaction has committed."""
        if sinks := [sink.name for sink in self.sinks if topic in sink.topics]:
            row = {"station": self.station, "topic": topic, "event": str(uuid.uuid4()), "payload": payload()}
            connection.execute(_ADD, [row | {"sink": name} for name in sinks])

    def wake(self, topic: str) -> None:
        for sink in self.sinks:
            if topic in sink.topics:
                sink.waiting.set()

    def backlog(self, connection: Connection) -> dict[str, int]:
        counts = select(outbox.c.sink, func.count()).where(outbox.c.station == self.station)
        found = {name: count for name, count in connection.execute(counts.group_by(outbox.c.sink))}  # noqa: C416
        return {sink.name: 0 for sink in self.sinks} | found

    def close(self) -> None:
        self._closing.set()
        for sink, thread in zip(self.sinks, self._threads, strict=True):
            sink.waiting.set()
            thread.join(timeout=15)

    def _serve(self, sink: Sink) -> None:
        pause = 0.25
        while not self._closing.is_set():
            # Looking unasked now and then finds an event whose commit went through but was not confirmed.
            sink.waiting.wait(_LONGEST_PAUSE)
            sink.waiting.clear()
            try:
                while self._deliver(sink):
                    pass
                pause, sink.failing_since = 0.25, None
            except Exception as error:
                if not isinstance(error, StoreDown) and sink.failing_since is None:
                    sink.failing_since = time.monotonic()
                    log.warning("%s: not delivered, and will be tried again: %s", sink.name, error)
                sink.waiting.set()
                self._closing.wait(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)

    def _deliver(self, sink: Sink) -> bool:
        """Send the oldest events, and say whether there may be more."""
        mine = select(outbox).where(outbox.c.station == self.station, outbox.c.sink == sink.name)
        with self.database.read() as connection:
            rows = connection.execute(mine.order_by(outbox.c.id).limit(200)).all()
        sent = []
        try:
            for row in rows:
                if self._closing.is_set():
                    return False
                sink.send(Event(row.event, row.topic, row.payload))
                sent.append(row.id)
                sink.failing_since = None
        finally:
            if sent:
                with self.database.write() as connection:
                    connection.execute(outbox.delete().where(outbox.c.id.in_(sent)))
        return len(rows) == 200


@contextmanager
def posting(webhook: Webhook) -> Iterator[Send]:
    """A sink that posts each event as JSON. Only a 2xx answer counts as delivered."""
    import httpx

    with httpx.Client(headers=webhook.headers, timeout=10) as client:

        def send(event: Event) -> None:
            body = {"id": event.id, "topic": event.topic, event.topic: event.payload}
            if event.topic == "alarm":
                body["text"] = f"{event.payload['station']}: {event.payload['message']}"
            answer = client.post(str(webhook.url), json=body, headers={"Idempotency-Key": event.id})
            if not answer.is_success:  # httpx's own message would log the address, which is often a secret
                raise ConnectionError(f"the webhook answered {answer.status_code}")

        yield send
