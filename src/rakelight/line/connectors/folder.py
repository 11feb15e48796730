"""A watched folder. It is polled, because network shares do not report changes reliably."""

import hashlib
import logging
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rakelight.core.errors import ConfigError, PhotoError
from rakelight.core.images import read_photo
from rakelight.core.parallel import in_order
from rakelight.data.photos import is_hidden, is_picture
from rakelight.line.connectors.config import FolderConfig
from rakelight.line.connectors.names import NamePattern
from rakelight.line.errors import BadRequest, Busy, Conflict, StoreDown
from rakelight.line.station import Station

_TICK_SECONDS = 0.05
_SCAN_SHARE = 0.1  # of a core, for each of the two kinds of scan
_RETRY_SECONDS = 1

log = logging.getLogger(__name__)


def _stamp(name: str, stat: os.stat_result) -> str:
    """Changes whenever the file does."""
    return _digest(os.fsencode(name), b"%d %d" % (stat.st_size, stat.st_mtime_ns))[:20]


def _digest(*pieces: bytes) -> str:
    return hashlib.sha256(b"\0".join(pieces)).hexdigest()[:40]


@dataclass
class _Arrival:
    name: str
    stamp: str
    modified: float
    unchanged_since: float
    retry_at: float = 0


class WatchedFolder:
    """Inspects each file once. Use as a context manager.

    The request id is a digest of a file's name and content, so the store refuses a repeat whatever
    happens here. The ledger of finished files only saves reading them all again after a restart.
    """

    def __init__(self, station: Station, config: FolderConfig, report: Callable[[str | None], None]) -> None:
        self._station = station
        self._config = config
        self._report = report
        self._pattern = NamePattern(config.pattern)
        self._check_views()
        self._ledger = station.config.data / "folders" / _digest(os.fsencode(config.path.resolve()))[:16]
        self._finished: set[str] = set()
        self._old_names: set[str] = set()
        self._ledger_length = 0
        self._arrivals: dict[str, _Arrival] = {}
        self._trouble: str | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, name=f"folder {config.path}", daemon=True)

    def _check_views(self) -> None:
        place, view = f"connectors.folders: {self._config.path}", self._config.view
        products = self._station.products.values()
        if view and not any(view in product.views for product in products):
            raise ConfigError(f"{place}: no product has the view '{view}'")
        named = {*self._pattern.fields, *(["view"] if view else [])}
        if all(len(product.views) > 1 for product in products) and not named >= {"part", "view"}:
            raise ConfigError(f"{place}: to join a part's views, `pattern` needs {{part}} and {{view}}")

    def __enter__(self) -> Self:
        self._ledger.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            self._finished = set(self._ledger.read_text("ascii", "ignore").split())
        self._ledger_length = len(self._finished)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join(30)

    def _watch(self) -> None:
        next_scan = {True: 0.0, False: 0.0}
        while not self._stopping.wait(_TICK_SECONDS):
            try:
                began = time.monotonic()
                thorough = began >= next_scan[True]
                if began >= next_scan[thorough]:
                    self._scan(thorough)
                    next_scan[thorough] = began + (time.monotonic() - began) / _SCAN_SHARE
                self._take_settled()
            except Exception as error:
                if not isinstance(error, OSError):
                    log.exception("Watching %s", self._config.path)
                self._report(f"watched folder {self._config.path}: {getattr(error, 'strerror', error)}")
                self._stopping.wait(_RETRY_SECONDS)
            else:
                self._report(self._trouble)

    def _walk(self, inside: str = "") -> Iterator[tuple[str, os.stat_result]]:
        with os.scandir(self._config.path / inside) as entries:
            for entry in entries:
                try:
                    if inside + entry.name in self._old_names or is_hidden(entry.name):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        yield from self._walk(f"{inside}{entry.name}/")
                    elif is_picture(entry.name) and entry.is_file():
                        yield inside + entry.name, entry.stat()
                except FileNotFoundError:
                    continue
                except OSError as error:
                    self._trouble = f"{entry.path}: {error.strerror}"

    def _scan(self, thorough: bool) -> None:
        """Find new files. Only a thorough scan looks at the old ones too, to see if any was written again."""
        if thorough:
            self._trouble, self._old_names = None, set()
        finished, arrivals = set(), {}
        for name, stat in self._walk():
            stamp = _stamp(name, stat)
            if stamp in self._finished:
                finished.add(stamp)
                self._put_away(name, stamp)
            elif (known := self._arrivals.get(name)) and known.stamp == stamp:
                arrivals[name] = known
            else:
                arrivals[name] = _Arrival(name, stamp, stat.st_mtime, time.monotonic())
        self._arrivals = arrivals
        if thorough:
            self._finished = finished
            if self._ledger_length > 2 * len(finished) + 1000:
                self._ledger.write_text("".join(f"{stamp}\n" for stamp in finished))
                self._ledger_length = len(finished)

    def _take_settled(self) -> None:
        now, settle = time.monotonic(), self._config.settle_ms / 1000
        due = [
            one for one in self._arrivals.values() if now >= max(one.unchanged_since + settle, one.retry_at)
        ]
        if not due:
            return
        due.sort(key=lambda arrival: (arrival.modified, arrival.name))
        with suppress(StoreDown, Busy):  # the files wait where they are
            for arrival, content in zip(due, in_order(self._content, due), strict=True):
                if self._stopping.is_set():
                    break
                if content is None:
                    arrival.retry_at = time.monotonic() + min(settle, _RETRY_SECONDS)
                else:
                    self._record(arrival, content)
                    self._finish(arrival)
            return
        self._stopping.wait(_RETRY_SECONDS)

    def _unchanged(self, name: str, stamp: str) -> bool:
        return _stamp(name, (self._config.path / name).stat()) == stamp

    def _content(self, arrival: _Arrival) -> bytes | str | None:
        """The file's bytes, or why there will be none, or None while it may still be on its way."""
        path = self._config.path / arrival.name
        patient = time.monotonic() - arrival.unchanged_since < self._config.give_up_s
        limit = self._station.config.max_upload_mb
        try:
            if path.stat().st_size > self._station.config.max_upload_bytes:
                content: bytes | str = f"the file is over the limit of {limit:g} MB"
            else:
                content = path.read_bytes()
            if not self._unchanged(arrival.name, arrival.stamp):
                return None
            if patient and isinstance(content, bytes):
                read_photo(content)  # a stalled upload has a steady size too
        except (FileNotFoundError, PhotoError):
            return None
        except OSError as error:  # on Windows, the writer still holds it
            return None if patient else str(error.strerror)
        return content

    def _record(self, arrival: _Arrival, content: bytes | str) -> None:
        name = os.fsencode(arrival.name).decode(errors="replace")
        identity = content if isinstance(content, bytes) else arrival.stamp.encode()
        place = f"{self._config.path.name}/{self._config.view or ''}/{arrival.name}"
        request_id = "file-" + _digest(os.fsencode(place), identity)
        if self._station.answered(request_id):
            return
        fields = self._pattern.read(Path(name))
        tags = {"view": self._config.view or "", **(fields or {})}
        if fields is None:
            content = f"the name does not fit the pattern {self._pattern.text}"
        with suppress(Conflict):
            try:
                if isinstance(content, bytes):
                    self._station.inspect(content, name=name, request_id=request_id, **tags)
                else:
                    self._station.fault(f"{name}: {content}", request_id=request_id, **tags)
            except BadRequest as error:
                self._station.fault(f"{name}: {error}", request_id=request_id)

    def _finish(self, arrival: _Arrival) -> None:
        del self._arrivals[arrival.name]
        self._finished.add(arrival.stamp)
        self._ledger_length += 1
        with self._ledger.open("a") as ledger:
            ledger.write(f"{arrival.stamp}\n")
        self._put_away(arrival.name, arrival.stamp)

    def _put_away(self, name: str, stamp: str) -> None:
        if not self._config.move_to:
            self._old_names.add(name)
            return
        target = self._config.move_to / name
        try:
            if target.exists():
                target = target.with_stem(f"{target.stem}-{stamp}")
            target.parent.mkdir(parents=True, exist_ok=True)
            if self._unchanged(name, stamp):
                shutil.move(self._config.path / name, target)
        except OSError as error:
            self._trouble = f"cannot move {name} to {self._config.move_to}: {error.strerror}"
