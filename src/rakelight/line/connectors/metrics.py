"""A station's figures in Prometheus's text format. Counters start from zero when the station starts."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from rakelight.core.errors import naming_extras
from rakelight.core.results import VERDICTS

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

    from rakelight.line.records import Record
    from rakelight.line.station import Station

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_registries: "WeakKeyDictionary[Station, CollectorRegistry]" = WeakKeyDictionary()


def start_counting(station: "Station") -> "CollectorRegistry":
    """Count the station's records from now on, unless that has begun already."""
    with naming_extras():
        from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
    if station in _registries:
        return _registries[station]
    registry = _registries[station] = CollectorRegistry()
    ProcessCollector(registry=registry)
    parts = Counter("rakelight_parts", "Finished parts.", ["product", "verdict"], registry=registry)
    grades = Counter("rakelight_grades", "Graded parts.", ["product", "grade"], registry=registry)
    defects = Counter(
        "rakelight_defects", "Parts with each defect.", ["product", "defect"], registry=registry
    )
    seconds = Histogram("rakelight_inspection_seconds", "Time a part.", buckets=_BUCKETS, registry=registry)
    for product in station.products:
        for verdict in VERDICTS:
            parts.labels(product, verdict)  # rate() misses the first part of a series that starts at 1

    def count(record: "Record") -> None:
        parts.labels(record.product, record.verdict).inc()
        if record.grade:
            grades.labels(record.product, record.grade).inc()
        for defect in record.defects:
            defects.labels(record.product, defect).inc()
        seconds.observe(record.elapsed_ms / 1000)

    station.observe(count)
    return registry


class _Health:
    def __init__(self, station: "Station") -> None:
        self._health = station.health()

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import GaugeMetricFamily, InfoMetricFamily

        health = self._health
        yield InfoMetricFamily(
            "rakelight_station", "Name and product.", {"station": health.station, "product": health.product}
        )
        yield GaugeMetricFamily("rakelight_ready", "1 if the station takes parts.", health.ready)
        yield GaugeMetricFamily("rakelight_in_flight", "Photos being inspected.", health.in_flight)
        yield GaugeMetricFamily("rakelight_open_alarms", "Open alarms.", health.open_alarms)
        yield GaugeMetricFamily("rakelight_free_bytes", "Free space in the data folder.", health.free_bytes)
        backlog = GaugeMetricFamily("rakelight_outbox_events", "Events not yet delivered.", labels=["sink"])
        for sink, events in health.backlog.items():
            backlog.add_metric([sink], events)
        yield backlog


def exposition(station: "Station") -> tuple[bytes, str]:
    """The body and content type of `/metrics`. Raises MissingExtraError without the `metrics` extra."""
    registry = start_counting(station)
    from prometheus_client import generate_latest

    text = generate_latest(registry) + generate_latest(_Health(station))
    return text, "text/plain; version=0.0.4; charset=utf-8"
