"""A camera that gives a frame newer than the request or an error, and reconnects by itself."""

import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Protocol, Self

from rakelight.core.errors import RakelightError, naming_extras
from rakelight.core.images import Pixels
from rakelight.line.connectors.config import CameraConfig

_SECONDS_BETWEEN_CHECKS = 0.5
_SECONDS_TO_OPEN = 15


class CameraError(RakelightError):
    """A camera is missing, unplugged or frozen."""


class Source(Protocol):
    """One open connection to a camera. `read` and `check` raise CameraError, and neither hangs."""

    def read(self) -> Pixels:
        """A frame that was exposed after this call began."""

    def check(self) -> None:
        """Notice a lost camera without taking a photo."""

    def close(self) -> None: ...


def _opener(config: CameraConfig) -> Callable[[], Source]:
    if config.basler is not None:
        with naming_extras():
            from rakelight.line.connectors.basler import Basler
        return partial(Basler, config)
    from rakelight.line.connectors.opencv import LiveFeed, VideoFile

    return partial(VideoFile if config.video else LiveFeed, config)


class Camera:
    """Use as a context manager. `report` hears of each fault, and gets None when the camera works again."""

    def __init__(
        self, name: str, config: CameraConfig, report: Callable[[str | None], None] = lambda _: None
    ) -> None:
        self.name = name
        self.problem: str | None = f"camera '{name}' does not answer"
        self._config = config
        self._report = report
        self._open = _opener(config)
        self._source: Source | None = None
        self._broken: list[Source] = []
        self._last_frame: int | None = None
        self._lock = threading.Lock()
        self._tried = threading.Event()
        self._stopping = threading.Event()
        self._keeper = threading.Thread(target=self._keep_connected, name=f"camera {name}", daemon=True)

    def __enter__(self) -> Self:
        self._keeper.start()
        if not self._tried.wait(_SECONDS_TO_OPEN):
            self._report(self.problem)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._keeper.join(5)

    def grab(self) -> Pixels:
        """A new frame, grey or RGB."""
        with self._lock:
            if self._source is not None:
                try:
                    return self._fresh(self._source)
                except CameraError as error:
                    self._fail(error)
            raise CameraError(self.problem)

    def _fresh(self, source: Source) -> Pixels:
        """Sensor noise makes every real frame differ, so an exact repeat comes from a stuck buffer."""
        frame = source.read()
        previous, self._last_frame = self._last_frame, zlib.crc32(frame.data)
        if previous == self._last_frame and not self._config.allow_identical:
            raise CameraError("frozen: it sent the same frame twice")
        return frame

    def _fail(self, error: Exception) -> None:
        if self._source is not None:
            self._broken.append(self._source)  # closing a dead camera can take seconds
        self._source = None
        self.problem = f"camera '{self.name}': {error}"
        self._report(self.problem)

    def _keep_connected(self) -> None:
        while True:
            self._close_broken()
            try:
                self._connect_or_check()
            except Exception as error:  # whatever a driver throws, keep trying
                with self._lock:
                    self._fail(error)
            self._tried.set()
            if self._stopping.wait(_SECONDS_BETWEEN_CHECKS):
                break
        with self._lock:
            self._broken += [self._source] if self._source else []
            self._source, self.problem = None, f"camera '{self.name}' is closed"
        self._close_broken()

    def _connect_or_check(self) -> None:
        with self._lock:
            if self._source is not None:
                self._source.check()
                return
        self._close_broken()
        source = self._open()
        self._last_frame = None
        if not self._config.video:  # trial frames would skip a video's parts
            try:
                self._fresh(source)
                self._fresh(source)
            except Exception:
                self._broken.append(source)
                raise
        with self._lock:
            self._source, self.problem = source, None
            self._report(None)

    def _close_broken(self) -> None:
        while self._broken:
            with suppress(Exception):
                self._broken.pop().close()
