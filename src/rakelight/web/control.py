"""The API of the station itself: health, products, alarms and models."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request
from fastapi.responses import JSONResponse, Response
from starlette.concurrency import run_in_threadpool

from rakelight.line import counting
from rakelight.line.connectors import metrics
from rakelight.line.errors import NotFound
from rakelight.line.improve import lessons
from rakelight.line.products import Product
from rakelight.line.records import checked, iso
from rakelight.line.store import alarms, inspections
from rakelight.line.store.database import lock_stations
from rakelight.web import pictures
from rakelight.web.context import (
    Admin,
    Body,
    Id,
    Operator,
    Reviewer,
    TheStation,
    TheWorkshop,
    number,
    read_upload,
)

router = APIRouter()


class Which(Body):
    product: str | int


class WhichView(Body):
    product: str
    view: str = ""


class Job(WhichView):
    kind: Literal["retrain", "adapt"]


def _described(product: Product) -> dict[str, Any]:
    views = [
        {
            "name": name,
            "model_version": view.model.version if view.model else None,
            "gauge_version": view.gauge.version if view.gauge else None,
        }
        for name, view in product.inspectors.items()
    ]
    return {
        "name": product.name,
        "number": product.number,
        "views": views,
        "grades": product.grades,
        "rules_version": product.config.rules_version,
        "problem": product.problem,
        "checked": iso(product.checked),
        "references": [asdict(reference) | {"right": reference.right} for reference in product.references],
    }


@router.get("/health")
async def health(request: Request, station: TheStation) -> Response:
    """200 while parts can be inspected, else 503. It needs no token, and so then says nothing more."""
    state = station.health()
    answer = {"status": "ok" if state.ready else "unavailable", "ready": state.ready}
    return JSONResponse(answer | (asdict(state) if request.state.person else {}), 200 if state.ready else 503)


@router.get("/metrics")
def prometheus(station: TheStation) -> Response:
    body, kind = metrics.exposition(station)
    return Response(body, media_type=kind)


@router.get("/api/station")
def describe(station: TheStation) -> dict[str, Any]:
    return asdict(station.health()) | {"products": [_described(p) for p in station.products.values()]}


@router.post("/api/product")
def switch(station: TheStation, _: Operator, which: Which) -> dict[str, Any]:
    """Change product, by name or number."""
    return _described(station.switch(which.product))


@router.post("/api/check")
def check(station: TheStation, _: Operator, which: Which) -> dict[str, Any]:
    """Inspect the product's reference photos again."""
    return _described(station.lineup.check(which.product))


@router.get("/api/rules/{version}")
def rules(station: TheStation, version: str) -> dict[str, Any]:
    """The grades and rules that a record's `rules_version` stands for."""
    with station.database.read() as connection:
        found = inspections.rule_set(connection, checked("version", version))
    if found is None:
        raise NotFound(f"There are no rules of version {version}.")
    return found


@router.get("/api/alarms")
def list_alarms(
    station: TheStation, limit: Annotated[int, Query(ge=1, le=1000)] = 100, unacknowledged: bool = False
) -> dict[str, Any]:
    return {"items": station.alarms(limit, unacknowledged)}


@router.post("/api/alarms/{alarm_id}/acknowledge")
def acknowledge(station: TheStation, person: Operator, alarm_id: Id) -> dict[str, Any]:
    with station.database.write() as connection:
        return alarms.acknowledge(connection, alarm_id, person.name)


@router.post("/api/baseline")
def freeze_baseline(station: TheStation, _: Admin, which: Which) -> dict[str, Any]:
    """Make the product's latest parts the baseline of its control charts."""
    product = station.lineup.named(which.product).name
    with station.database.write() as connection:
        lock_stations(connection)
        return asdict(counting.freeze(connection, product, station.config.alarms))


@router.post("/api/teaching")
async def add_teaching_photo(request: Request, workshop: TheWorkshop, person: Reviewer) -> dict[str, Any]:
    """Multipart: `image`, and `label` or `value`; optionally `product` and `view`."""
    content, name, form = await read_upload(request)
    taught = workshop.lessons(form.get("product") or workshop.station.product.name, form.get("view", ""))
    value = number("value", form.get("value", ""))
    await run_in_threadpool(taught.add, name, content, form.get("label", ""), value, person.name)
    return {"image": name}


@router.get("/api/teaching/{photo_id}/picture")
def teaching_picture(station: TheStation, photo_id: Id) -> Response:
    with station.database.read() as connection:
        content = lessons.uploaded(connection, photo_id)
    return pictures.respond(pictures.plain(content, 200))


@router.post("/api/teaching/{photo_id}/remove")
def remove_teaching_photo(station: TheStation, _: Reviewer, photo_id: Id) -> dict[str, Any]:
    with station.database.write() as connection:
        lessons.forget(connection, photo_id)
    return {"removed": photo_id}


@router.post("/api/candidates", status_code=202)
def make_candidate(workshop: TheWorkshop, person: Admin, job: Job) -> dict[str, Any]:
    return workshop.get(workshop.start(job.product, job.view, job.kind, person.name))


@router.post("/api/candidates/stop")
def stop_candidate(workshop: TheWorkshop, _: Admin) -> dict[str, Any]:
    workshop.stop()
    return {}


@router.get("/api/candidates/{candidate}")
def get_candidate(workshop: TheWorkshop, candidate: Id) -> dict[str, Any]:
    return workshop.get(candidate)


@router.post("/api/candidates/{candidate}/promote")
def promote(workshop: TheWorkshop, person: Admin, candidate: Id) -> dict[str, Any]:
    return _described(workshop.promote(candidate, person.name))


@router.post("/api/rollback")
def roll_back(station: TheStation, _: Admin, which: WhichView) -> dict[str, Any]:
    return _described(station.lineup.roll_back(which.product, which.view))
