"""What joins a station to the plant: watched folders, cameras, a PLC, MQTT and Prometheus.

A connector's module is imported only when it is configured, since each needs an extra of its own.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from rakelight.core.errors import ConfigError, MissingExtraError, naming_extras
from rakelight.line.connectors.config import Connectors

if TYPE_CHECKING:
    from rakelight.line.station import Station


@contextmanager
def running(station: "Station", config: Connectors) -> Iterator[None]:
    """Run every configured connector for as long as the station serves."""
    with ExitStack() as stack:
        with naming_extras():
            _start(station, config, stack)
        yield


def _start(station: "Station", config: Connectors, stack: ExitStack) -> None:
    """Outputs start before inputs and stop after them, so that they miss no record."""
    from rakelight.line.connectors.camera import Camera
    from rakelight.line.connectors.folder import WatchedFolder
    from rakelight.line.connectors.metrics import start_counting

    with suppress(MissingExtraError):
        start_counting(station)
    if config.mqtt:
        from rakelight.line.connectors.mqtt import Publisher

        publisher = stack.enter_context(Publisher(config.mqtt, station.name, _alarm(station, "mqtt")))
        station.add_sink("mqtt", publisher.send)
    if config.modbus:
        from rakelight.line.connectors.handshake import Handshake
        from rakelight.line.connectors.modbus import serving

        _check_cameras(station, config)
        cameras = {
            view: stack.enter_context(Camera(view, camera, _alarm(station, "camera", view)))
            for view, camera in config.cameras.items()
        }
        handshake = stack.enter_context(Handshake(station, cameras, config.modbus, _alarm(station, "plc")))
        stack.enter_context(serving(handshake, config.modbus))
        stack.callback(handshake.drain)
    for folder in config.folders:
        stack.enter_context(
            WatchedFolder(station, folder, _alarm(station, "folder", str(folder.path)[-100:]))
        )


def _check_cameras(station: "Station", config: Connectors) -> None:
    """Refuse a station in which the PLC could inspect no product at all."""
    known = {*config.cameras, *([""] if len(config.cameras) == 1 else [])}
    if not any(known.issuperset(product.views) for product in station.products.values()):
        views = ", ".join(station.product.views)
        raise ConfigError(
            f"connectors.cameras: name the cameras after the views of {station.product.name}: {views}"
            if views
            else f"connectors.cameras: {station.product.name} has one view, so it takes one camera"
        )


def _alarm(station: "Station", kind: str, key: str = "") -> Callable[[str | None], None]:
    """A function that raises this alarm with a message, or clears it with None."""
    return lambda problem: (
        station.raise_alarm(kind, problem, key) if problem else station.clear_alarm(kind, key)
    )
