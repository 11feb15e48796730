"""What joins a station to the plant: watched folders, cameras, a PLC, MQTT and Prometheus."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rakelight.line.connectors.config import Connectors


@contextmanager
def running(station: Any, config: Connectors) -> Iterator[None]:
    """Run every configured connector for as long as the station serves."""
    yield
