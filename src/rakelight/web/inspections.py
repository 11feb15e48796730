"""The API of records: inspect, list, export, look and decide."""

import asyncio
import csv
import io
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import PurePath
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse
from pydantic import Field

from rakelight.core.errors import suggestion
from rakelight.core.images import SUFFIXES
from rakelight.core.spreadsheet import safe_cell
from rakelight.data.dataset import folded, good_labels
from rakelight.line.errors import BadRequest, Busy
from rakelight.line.records import TAGS, Decision, Record, checked, now
from rakelight.line.station import Station
from rakelight.line.store import inspections, photos, reviews
from rakelight.web import pictures
from rakelight.web.context import (
    LARGEST_ID,
    Body,
    Id,
    Reviewer,
    Searched,
    TheStation,
    TheWorkshop,
    read_upload,
)

router = APIRouter(prefix="/api")
Position = Annotated[int, Path(ge=0, le=10_000)]
_FIELDS = (*TAGS, "view", "request_id", "product")
_LARGEST_PAGE = 1000
_COLUMNS = (
    "id", "time", "station", "product", *TAGS, "verdict", "grade", "rule", "reason", "defects", "image",
    "view", "label", "scores", "value", "defect_score", "measures", "model_version", "gauge_version",
    "rules_version",
)  # fmt: skip
_REVIEW_COLUMNS = ("verdict", "grade", "label", "value", "note", "reviewer", "time")


@router.post("/inspections")
async def inspect(request: Request) -> Response:
    """Multipart: `image`, and optionally part, tray, batch, machine, view, request_id and product."""
    shared = request.app.state
    # Counted before the body is read, so that a flood of uploads cannot fill the memory.
    if shared.uploads >= shared.station.config.queue:
        raise Busy(f"{shared.uploads} inspections are already waiting. Try again shortly.")
    shared.uploads += 1
    try:
        photo, name, form = await read_upload(request)
        given = {field: form[field] for field in _FIELDS if field in form}
        work = partial(shared.station.inspect, photo, name=name, **given)
        record = await asyncio.get_running_loop().run_in_executor(shared.inspectors, work)
    finally:
        shared.uploads -= 1
    return JSONResponse(record.to_dict())


@router.get("/inspections")
def list_records(
    request: Request,
    station: TheStation,
    search: Searched,
    limit: Annotated[int, Query(ge=1)] = 100,
    before: Annotated[int | None, Query(ge=0, le=LARGEST_ID)] = None,
) -> Response:
    """Newest first. Filters: part, tray, batch, machine, verdict, product, station, since, until."""
    records, following = page_of(request, station, search, min(limit, _LARGEST_PAGE), before)
    return JSONResponse({"items": [record.to_dict() for record in records], "next": following})


def page_of(
    request: Request, station: Station, search: inspections.Search, limit: int, before: int | None
) -> tuple[list[Record], str | None]:
    """One page of records, and the address of the next."""
    with station.database.read() as connection:
        records = inspections.find(connection, search, limit + 1, before)
    if len(records) <= limit:
        return records, None
    following = request.url.include_query_params(before=records[limit - 1].id)
    return records[:limit], f"{following.path}?{following.query}"


def _cells(record: Record) -> list[Any]:
    row = record.to_dict()
    row["defects"] = ", ".join(record.defects)
    if measures := row.get("measures"):
        row["measures"] = [{"name": measure["name"], "value": measure["value"]} for measure in measures]
    return [*map(row.get, _COLUMNS), *map(row.get("review", {}).get, _REVIEW_COLUMNS)]


def _lines(rows: Iterator[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(safe_cell, row) for row in rows)
    return text.getvalue()


@router.get("/inspections.csv")
def export(station: TheStation, search: Searched) -> Response:
    """Every match of the same filters. The byte order mark makes Excel read it as UTF-8."""
    header = "\ufeff" + _lines(iter([[*_COLUMNS, *(f"review_{name}" for name in _REVIEW_COLUMNS)]]))
    pages = (_lines(map(_cells, page)) for page in inspections.every(station.database, search))
    return StreamingResponse(
        chain([header + next(pages, "")], pages),
        media_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": 'attachment; filename="inspections.csv"'},
    )


@router.get("/inspections/{record_id}")
def get_record(station: TheStation, record_id: Id) -> Response:
    record = station.record(record_id)
    return JSONResponse(record.to_dict() | {"reviews": [made.to_dict() for made in record.decisions]})


@router.get("/inspections/{record_id}/views/{position}/photo")
def photo(station: TheStation, record_id: Id, position: Position) -> Response:
    """The file as it came."""
    with station.database.read() as connection:
        content = photos.get(connection, record_id, position)
        suffix = PurePath(inspections.get(connection, record_id).views[position].image).suffix.lower()
    name = f"{record_id}-{position}{suffix if suffix in SUFFIXES else '.png'}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, media_type="application/octet-stream", headers=headers)


@router.get("/inspections/{record_id}/views/{position}/picture")
def picture(
    workshop: TheWorkshop,
    record_id: Id,
    position: Position,
    layer: pictures.Layer = "plain",
    size: Annotated[int, Query(ge=16, le=8192)] = 1600,
) -> Response:
    """The photo as a JPEG that any browser shows, with a layer drawn on it."""
    with workshop.database.read() as connection:
        record = inspections.get(connection, record_id)
        content = photos.get(connection, record_id, position)
    return pictures.respond(pictures.of_view(workshop, record, position, content, layer, size))


class Review(Body):
    verdict: Literal["pass", "fail"]
    revision: Annotated[int, Field(ge=0, le=1_000_000)] = 0
    """Of the latest decision that the reviewer has seen; 0 for none."""
    label: str | None = None
    value: float | None = None
    position: Annotated[int | None, Field(ge=0)] = None
    grade: str | None = None
    note: str = ""


def _check_agreement(station: Station, record: Record, review: Review, label: str) -> str:
    """Refuse a decision that contradicts itself, and return the label in the model's spelling."""
    product = station.products.get(record.product)
    if review.grade and product:
        if review.grade not in product.grades:
            raise BadRequest(
                f"There is no grade '{review.grade}'. {suggestion(review.grade, product.grades)}"
            )
        if (product.grades.index(review.grade) < product.config.grader.passing) != (review.verdict == "pass"):
            raise BadRequest(f"The grade {review.grade} does not go with the verdict {review.verdict}.")
    views = product.inspectors.values() if product else ()
    label = next((known for view in views for known in view.labels if folded(known) == folded(label)), label)
    if review.verdict == "fail" and label in (
        [g for view in views for g in view.good] or good_labels([label])
    ):
        raise BadRequest(f"The label '{label}' does not go with the verdict fail.")
    return label


@router.post("/inspections/{record_id}/review")
def decide(station: TheStation, person: Reviewer, record_id: Id, review: Review) -> Response:
    """Store a person's decision. If someone else has decided meanwhile, the answer is 409."""
    record = station.record(record_id)
    decision = Decision(
        review.verdict, person.name, now(), review.revision + 1,
        label=_check_agreement(station, record, review, checked("label", review.label or "")) or None,
        value=review.value,
        position=record.deciding if review.position is None else review.position,
        grade=checked("grade", review.grade or "") or None,
        note=checked("note", review.note, 2000),
    )  # fmt: skip
    with station.database.write() as connection:
        decided = reviews.decide(connection, record_id, decision)
    return JSONResponse(decided.to_dict())
