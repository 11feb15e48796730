"""Triggers whose record is still owed, as files that outlast a crash or a database outage."""

import json
import logging
import os
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    part: str
    product: str
    reason: str = "the station stopped before it answered"
    time: int = field(default_factory=lambda: time.time_ns() // 1_000_000)
    request_id: str = field(default_factory=lambda: f"plc-{uuid.uuid4().hex}")


class Journal:
    """A trigger is noted before its photo is taken, and struck out once its record is known to be right.

    So what is left here, after any failure, is a part that the PLC rejected and whose record is in doubt.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        folder.mkdir(parents=True, exist_ok=True)
        left = sorted(map(self._read, folder.glob("plc-*")), key=lambda entry: entry.time)
        self._owed = {entry.request_id: entry for entry in left}

    @staticmethod
    def _read(path: Path) -> Entry:
        """The last whole line counts: a power cut may have torn the one after it."""
        for line in reversed(path.read_bytes().splitlines()):
            with suppress(ValueError, TypeError):
                return Entry(**json.loads(line))
        return Entry("", "", request_id=path.name)

    def note(self, entry: Entry, *, durable: bool = False) -> None:
        try:
            with (self._folder / entry.request_id).open("a") as file:
                file.write(json.dumps(asdict(entry)) + "\n")
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
        except OSError as error:  # a full disk must not keep the reject from the PLC
            log.warning("Part %s is noted in memory only: %s", entry.part, error)

    def owe(self, entry: Entry, reason: str) -> None:
        entry = replace(entry, reason=reason)
        self.note(entry, durable=True)
        with self._lock:
            self._owed[entry.request_id] = entry

    def strike(self, entry: Entry) -> None:
        with self._lock:
            self._owed.pop(entry.request_id, None)
        with suppress(OSError):
            (self._folder / entry.request_id).unlink()

    def oldest(self) -> Entry | None:
        with self._lock:
            return next(iter(self._owed.values()), None)
