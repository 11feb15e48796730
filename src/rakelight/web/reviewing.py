"""The pages that show one part: from the review queue, or by its id."""

import threading
import time
from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request
from fastapi.responses import Response
from pydantic import Field

from rakelight.data.dataset import good_labels
from rakelight.line.records import Record
from rakelight.line.station import Station
from rakelight.line.store import photos, reviews
from rakelight.web.context import LARGEST_ID, Id, Operator, TheStation
from rakelight.web.rendering import page

router = APIRouter(include_in_schema=False)
_HELD_SECONDS = 120


class Desks:
    """Which part each reviewer has open, so that two at once are not shown the same one."""

    def __init__(self) -> None:
        self._open: dict[object, tuple[int, float]] = {}
        self._lock = threading.Lock()

    def serve(self, reviewer: object, choose: Callable[[list[int]], Record | None]) -> Record | None:
        with self._lock:
            now = time.monotonic()
            self._open = {who: held for who, held in self._open.items() if who != reviewer and held[1] > now}
            if record := choose([held[0] for held in self._open.values()]):
                self._open[reviewer] = (record.id, now + _HELD_SECONDS)
            return record


def _choices(station: Station, record: Record) -> dict[str, Any]:
    """What a reviewer can call this part, also when it comes from another station."""
    product = station.products.get(record.product)
    views = product.inspectors.values() if product else ()
    labels = [label for view in views for label in view.labels]
    labels += [label for shot in record.views for label in (shot.prediction or {}).get("scores", ())]
    good = [label for view in views for label in view.good] or good_labels(labels)
    with station.database.read() as connection:
        kept = photos.kept(connection, record.id)
    return {
        "defects": [label for label in dict.fromkeys(labels) if label not in good],
        "grades": product.grades if product else [],
        "passing": product.config.grader.passing if product else 0,
        "kept": kept,
    }


@router.get("/review")
def review(
    request: Request,
    station: TheStation,
    person: Operator,
    queue: Literal["", "unsure", "sample", "downgraded"] = "",
    skip: Annotated[list[Annotated[int, Field(ge=0, le=LARGEST_ID)]] | None, Query(max_length=500)] = None,
) -> Response:
    reviewer = (person.name, request.client and request.client.host)
    with station.database.read() as connection:
        waiting = reviews.waiting(connection)
        record = request.app.state.desks.serve(
            reviewer, lambda held: reviews.next_up(connection, queue, [*held, *(skip or ())])
        )
    choices = _choices(station, record) if record else {}
    return page(request, "part.html", record=record, waiting=waiting, queue=queue, **choices)


@router.get("/parts/{record_id}")
def part(request: Request, station: TheStation, record_id: Id) -> Response:
    record = station.record(record_id)
    return page(request, "part.html", record=record, waiting=None, **_choices(station, record))
