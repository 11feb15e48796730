"""The station's background work: deadlines, counts, alarms and photo retention."""

import logging
import random
import shutil
import socket
import threading
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from sqlalchemy import Connection

from rakelight.line import counting
from rakelight.line.config import StationConfig
from rakelight.line.errors import StoreDown
from rakelight.line.ledger import Ledger
from rakelight.line.records import Alarm, iso, now, storable
from rakelight.line.store import alarms, retention
from rakelight.line.store.database import set_state, state_key, try_lock_stations
from rakelight.runtime.model import Model

log = logging.getLogger(__name__)
PERIOD_S = 1.0
HEARTBEAT_S = 5
_SINK_PATIENCE_S = 300


class Watch:
    def __init__(self, config: StationConfig, ledger: Ledger) -> None:
        self.config = config
        self.ledger = ledger
        self.database, self.outbox, self.station = ledger.database, ledger.outbox, ledger.station
        self.free_bytes = self.open_alarms = 0
        self.backlog: dict[str, int] = {}
        self.problem: str | None = None
        self._lock, self._round = threading.Lock(), threading.Lock()
        self._changes: deque[Alarm | str] = deque(maxlen=10_000)
        self._raised: dict[str, bool] = {}
        self._lights: dict[tuple[str, str], tuple[Model, list[tuple[float, ...]]]] = {}
        self._down: Alarm | None = None
        self._beat = 0.0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="watch", daemon=True)

    def start(self) -> None:
        self.database.on_failure = self._note_outage
        self.settle()
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()
        try:
            self.settle()
            self._say_running_on("")
        except StoreDown as error:
            log.warning("%s", error)

    def report(self, kind: str, key: str, message: str | None, **details: object) -> None:
        """Say that a condition of this station holds or, with no message, that it has ended."""
        key = storable(state_key("station", self.station, kind, key))
        with self._lock:
            if self._raised.get(key) != bool(message):
                self._raised[key] = bool(message)
                self._changes.append(Alarm(kind, key, message, details) if message else key)

    def saw_light(self, product: str, view: str, model: Model, light: tuple[float, ...]) -> None:
        with self._lock:
            if self._lights.get((product, view), (None,))[0] is not model:
                self._lights[product, view] = (model, [])
            lights = self._lights[product, view][1]
            lights.append(light)
            del lights[: -self.config.alarms.drift_photos]

    def settle(self) -> None:
        """One round of work."""
        with self._round:
            self.database.checkpoint()
            self._check_conditions()
            self.ledger.expire()
            self._catch_up()
            self._beat_heart()
            with self.database.read() as connection:
                self.open_alarms = alarms.count_open(connection)
                self.backlog = self.outbox.backlog(connection)
            self._prune()

    def _run(self) -> None:
        while not self._closing.wait(PERIOD_S):
            try:
                self.settle()
                self.problem = None
            except StoreDown as error:
                self.problem = str(error)
                self._note_outage(str(error))
            except Exception as error:
                if not self.problem:
                    log.exception("The station's background work failed")
                self.problem = f"Counting and alarms have stopped: {error!r}"

    def _note_outage(self, cause: str) -> None:
        if self._down is None:
            log.error("%s", cause)
            self._down = Alarm("database", state_key("station", self.station, "database"), cause)

    def _check_conditions(self) -> None:
        self.free_bytes = shutil.disk_usage(self.config.data).free
        if self.database.file:
            self.free_bytes = min(self.free_bytes, shutil.disk_usage(self.database.file.parent).free)
        free, wanted = self.free_bytes / 1e9, self.config.alarms.min_free_gb
        if not wanted <= free < 1.1 * wanted:
            low = f"Low disk space: {free:.1f} GB left." if free < wanted else None
            self.report("disk", "", low, free_gb=round(free, 1))
        for sink in self.outbox.sinks:
            stuck = sink.failing_since and time.monotonic() > sink.failing_since + _SINK_PATIENCE_S
            message = f"Nothing reaches {sink.name}. Its events are kept, and sent when it is back."
            self.report("delivery", sink.name, message if stuck else None, name=sink.name)
        size = self.config.alarms.drift_photos
        with self._lock:
            full = {place: seen for place, seen in self._lights.items() if len(seen[1]) >= size}
            self._lights |= {place: (model, lights[size // 2 :]) for place, (model, lights) in full.items()}
        for (product, view), (model, lights) in full.items():
            drift = model.drift_of(lights)
            message = f"The light on {' '.join(filter(None, (product, view)))} has drifted: {drift.reason}."
            details = {"product": product, "view": view}
            self.report("drift", state_key(product, view), message if drift.drifted else None, **details)

    def _catch_up(self) -> None:
        """What other stations keep this one from counting now, it counts in a later round."""
        pause = 0.02
        while pause < 2 and (counted := self._count()) in (None, counting.AT_A_TIME):
            if counted is None:
                time.sleep(pause := pause * random.uniform(1.2, 2))
            elif self._closing.is_set():
                return

    def _count(self) -> int | None:
        """Count finished records and store alarms, in one transaction. None if another station is at it."""
        with self.database.read() as connection:
            finished = counting.uncounted(connection, self.station, limit=1)
        with self._lock:
            changes = list(self._changes)
        if not (finished or changes or self._down):
            return 0
        with self.database.write() as connection:
            if not try_lock_stations(connection):
                return None
            self._store(connection, changes)
            if self._down:
                message = f"Parts were refused from {iso(self._down.time)}. {self._down.message}"
                self._store(connection, [replace(self._down, message=message), self._down.key])
            if finished := counting.uncounted(connection, self.station):
                self._store(connection, counting.count(connection, finished, self.config.alarms))
        self._down = None
        with self._lock:
            for _ in changes:
                self._changes.popleft()
        self.outbox.wake("alarm")
        return len(finished)

    def _beat_heart(self) -> None:
        if self.database.shared and time.monotonic() > self._beat + HEARTBEAT_S:
            self._say_running_on(socket.gethostname())
            self._beat = time.monotonic()

    def _say_running_on(self, host: str) -> None:
        with self.database.write() as connection:
            set_state(connection, state_key("seen by", self.station), {"host": host, "time": now()})

    def _store(self, connection: Connection, changes: Iterable[Alarm | str]) -> None:
        for change in changes:
            if isinstance(change, str):
                alarms.clear(connection, change)
            elif stored := alarms.raise_once(connection, self.station, change):
                log.warning("Alarm: %s", change.message)
                self.outbox.queue(connection, "alarm", stored.copy)

    def _prune(self) -> None:
        for verdict, days in self.config.keep_photos_days.items():
            until = time.monotonic() + PERIOD_S / 10
            while retention.prune(self.database, self.station, verdict, days) and time.monotonic() < until:
                pass
