"""A station's figures in Prometheus's text format."""

from typing import Any

from rakelight.core.errors import naming_extras


def exposition(station: Any) -> tuple[bytes, str]:
    """The body and content type of `/metrics`. Raises MissingExtraError without the `metrics` extra."""
    with naming_extras():
        from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
    return generate_latest(), CONTENT_TYPE_LATEST
