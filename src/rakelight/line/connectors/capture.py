"""Taking teaching photos through the same camera code as the line."""

import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel

from rakelight.core.config import check_settings, read_config
from rakelight.core.errors import ConfigError
from rakelight.core.images import encode_photo
from rakelight.core.progress import say
from rakelight.line.connectors.camera import Camera, CameraError
from rakelight.line.connectors.config import CameraConfig, Connectors

_STREAM_LATENCY_MS = 500


class _StationCameras(BaseModel):
    """The rest of a station's file may name models that are not taught yet."""

    connectors: Connectors = Connectors()


def cameras_named(camera: str) -> dict[str, CameraConfig]:
    """The cameras, by view, that a command-line argument stands for."""
    if camera.lower().endswith(".toml"):
        cameras = read_config(Path(camera), _StationCameras).connectors.cameras
        if not cameras:
            raise ConfigError(f"{camera} has no [connectors.cameras.VIEW] table")
        return cameras
    kind, _, serial = camera.partition(":")
    settings: dict[str, object]
    if kind.lower() == "basler":
        settings = {"basler": serial or "any"}
    elif camera.isdecimal() or camera.startswith("/dev/"):
        settings = {"device": camera}
    elif "://" in camera:
        settings = {"stream": camera, "latency_ms": _STREAM_LATENCY_MS}
    else:
        settings = {"video": camera}
    return {
        kind if "://" in camera else camera: check_settings({**settings, "timeout_ms": 5000}, CameraConfig)
    }


def checked_label(label: str) -> str:
    """A label that is a folder's name on any system."""
    if not re.fullmatch(
        r'[^\x00-\x1f<>:"/\\|?*.]([^\x00-\x1f<>:"/\\|?*]*[^\x00-\x1f<>:"/\\|?*.])?', label.strip()
    ):
        raise ConfigError(f"'{label}' cannot name a folder. Leave out < > : \" / \\ | ? * and outer dots.")
    return label.strip()


def timed_labels(label: str, count: int, seconds: float) -> Iterator[str]:
    for taken in range(count):
        time.sleep(seconds if taken else 0)
        yield label


def typed_labels(label: str) -> Iterator[str]:
    """The current label at each Enter."""
    say(f"Enter takes a photo of '{label}'. Type another label to change it, or q to stop.")
    for line in sys.stdin:
        if line.strip().lower() == "q":
            return
        if not line.strip():
            yield label
            continue
        try:
            label = checked_label(line.strip())
        except ConfigError as error:
            say(str(error))
        say(f"Enter takes a photo of '{label}'.")


def capture(configs: Mapping[str, CameraConfig], out: Path, labels: Iterable[str]) -> Iterator[Path]:
    """Save a photo for each label, as OUT/LABEL/TIME.png, or with several cameras OUT/VIEW/LABEL/TIME.png."""
    with ExitStack() as stack:
        cameras = [stack.enter_context(Camera(view, config)) for view, config in configs.items()]
        if problems := [camera.problem for camera in cameras if camera.problem]:
            raise CameraError("\n".join(problems))
        for label in labels:
            frames = [camera.grab() for camera in cameras]
            name = f"{datetime.now():%Y%m%d-%H%M%S-%f}.png"
            for camera, frame in zip(cameras, frames, strict=True):
                path = (out / checked_label(camera.name) if len(cameras) > 1 else out) / label / name
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as file:
                    file.write(encode_photo(frame))
                yield path
