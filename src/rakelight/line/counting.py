"""Takes each finished record into the tallies and the control charts, once, whatever crashes."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import asdict
from typing import Any

from sqlalchemy import Connection, select

from rakelight.line.charts import Baseline, Charts, metrics_of
from rakelight.line.config import AlarmConfig
from rakelight.line.errors import BadRequest
from rakelight.line.records import Alarm, Record, now
from rakelight.line.store import inspections, tallies
from rakelight.line.store.database import get_state, set_state, state_key
from rakelight.line.store.schema import records

AT_A_TIME = 500


def uncounted(connection: Connection, station: str, limit: int = AT_A_TIME) -> list[Record]:
    query = select(records).where(records.c.station == station, records.c.uncounted.is_not(None))
    return inspections.load(connection, query.order_by(records.c.uncounted, records.c.id).limit(limit))


def baseline_of(connection: Connection, product: str) -> Baseline | None:
    stored = get_state(connection, state_key("baseline", product))
    return Baseline(**stored) if stored else None


def freeze(connection: Connection, product: str, config: AlarmConfig) -> Baseline:
    """Make the product's latest parts its baseline."""
    latest = connection.execute(
        select(records.c.verdict, records.c.downgraded, records.c.defects)
        .where(records.c.product == product, (records.c.verdict + "").in_(("pass", "review", "fail")))
        .order_by(records.c.time.desc(), records.c.id.desc())
        .limit(config.baseline_parts)
    ).all()
    if len(latest) < 5 * config.subgroup:
        raise BadRequest(f"A baseline needs {5 * config.subgroup} parts, and {product} has {len(latest)}.")
    baseline = Baseline.of([metrics_of(*row) for row in reversed(latest)], config, now())
    set_state(connection, state_key("baseline", product), asdict(baseline))
    return baseline


def count(connection: Connection, finished: list[Record], config: AlarmConfig) -> Iterator[Alarm | str]:
    """Yields the alarms that begin and the keys of those that end. Call `lock_stations` first."""
    streams: dict[str, dict[str, Any]] = {}
    stored = {}

    def stream(key: str) -> dict[str, Any]:
        if key not in streams:
            stored[key] = get_state(connection, key, {})
            streams[key] = deepcopy(stored[key])
        return streams[key]

    charts = Charts(config, stream)
    baselines = {product: baseline_of(connection, product) for product in {r.product for r in finished}}
    for record in finished:
        yield from charts.feed(record, baselines[record.product])
        if baselines[record.product] is None and record.verdict != "error":
            seen = stream(state_key("seen", record.product))
            seen["parts"] = seen.get("parts", 0) + 1
    for product, baseline in baselines.items():
        if baseline is None and stream(state_key("seen", product)).get("parts", 0) >= config.baseline_parts:
            freeze(connection, product, config)
    for key, value in streams.items():
        if value != stored[key]:
            set_state(connection, key, value)
    tallies.add(connection, finished)
    done = records.c.id.in_([record.id for record in finished])
    connection.execute(records.update().where(done).values(uncounted=None))
