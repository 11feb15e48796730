"""USB cameras, network streams and video files, through OpenCV."""

import os
import threading
import time

import cv2

from rakelight.core.images import Pixels
from rakelight.line.connectors.camera import CameraError
from rakelight.line.connectors.config import CameraConfig

_USB_LATENCY_MS = 100
_OPEN_TIMEOUT_MS = 10_000
_REAL_WAIT_SECONDS = 0.002

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg would print a line at every retry


class VideoFile:
    """Gives the next frame at each request. Its end is a fault, after which it starts again."""

    def __init__(self, config: CameraConfig) -> None:
        self._path = config.video
        self._capture = cv2.VideoCapture(str(config.video), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise CameraError(f"{config.video} is not a readable video")

    def read(self) -> Pixels:
        found, frame = self._capture.read()
        if not found:
            raise CameraError(f"{self._path} has ended")
        return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

    def check(self) -> None:
        pass

    def close(self) -> None:
        self._capture.release()


def _open_live(config: CameraConfig) -> cv2.VideoCapture:
    if config.device is None:
        settings = [
            *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _OPEN_TIMEOUT_MS),
            *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, config.timeout_ms),
            *(cv2.CAP_PROP_N_THREADS, 1),  # each further decoder thread holds back a frame
        ]
        capture = cv2.VideoCapture(str(config.stream), cv2.CAP_FFMPEG, settings)
    else:
        capture = cv2.VideoCapture(config.device)
    if not capture.isOpened():
        # A stream's address may hold a password.
        raise CameraError("cannot open " + ("the stream" if config.stream else f"device {config.device}"))
    if config.size:
        sides = (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
        for side, length in zip(sides, config.size, strict=True):
            capture.set(side, length)
        width, height = (int(capture.get(side)) for side in sides)
        if (width, height) != config.size:
            capture.release()
            raise CameraError(f"it has no such size; the nearest is {width} × {height}")
    return capture


class LiveFeed:
    """A free-running camera. Drivers queue old frames, so a thread takes each frame as it comes.

    A request is answered once the camera's latency has passed and the thread has then had to wait
    for a frame, which shows that the queue is empty. The frame after that one is the answer.
    """

    def __init__(self, config: CameraConfig) -> None:
        self._capture = _open_live(config)
        self._latency = (_USB_LATENCY_MS if config.latency_ms is None else config.latency_ms) / 1000
        self._timeout_ms = config.timeout_ms
        self._changed = threading.Condition()
        self._wanted_after: float | None = None
        self._frame: Pixels | None = None
        self._last_arrival = time.monotonic()
        self._running = True
        self._drainer = threading.Thread(target=self._drain, name="camera feed", daemon=True)
        self._drainer.start()

    def _drain(self) -> None:
        emptied = float("-inf")
        try:
            while self._running:
                began, worked = time.monotonic(), time.thread_time()
                if not self._capture.grab():
                    break
                self._last_arrival = time.monotonic()
                waited = self._last_arrival - began - (time.thread_time() - worked)
                wanted_after = self._wanted_after
                if wanted_after is not None and emptied > wanted_after:
                    found, frame = self._capture.retrieve()
                    if not found:
                        break
                    with self._changed:
                        self._frame, self._wanted_after = cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), None
                        self._changed.notify_all()
                if waited > _REAL_WAIT_SECONDS:
                    emptied = self._last_arrival
        finally:
            with self._changed:
                self._running = False
                self._changed.notify_all()
            self._capture.release()

    def read(self) -> Pixels:
        with self._changed:
            self._frame, self._wanted_after = None, time.monotonic() + self._latency
            self._changed.wait_for(
                lambda: self._frame is not None or not self._running, self._timeout_ms / 1000
            )
            frame: Pixels | None = self._frame
        if frame is None:
            raise CameraError(f"no new frame within {self._timeout_ms} ms" if self._running else "unplugged")
        return frame

    def check(self) -> None:
        if not self._running:
            raise CameraError("unplugged")
        if time.monotonic() - self._last_arrival > self._timeout_ms / 1000:
            raise CameraError(f"no new frame within {self._timeout_ms} ms")

    def close(self) -> None:
        self._running = False
        self._drainer.join(2)  # the thread releases the device, even if its driver hangs for longer
