"""What routes share: the station, who is asking, and how they name records."""

import math
from collections.abc import Awaitable, Callable
from datetime import date, datetime, timedelta
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Path, Request
from pydantic import BaseModel, ConfigDict
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from rakelight.core.results import VERDICTS
from rakelight.line.errors import BadRequest
from rakelight.line.improve.workshop import Workshop
from rakelight.line.records import checked
from rakelight.line.station import Station
from rakelight.line.store.accounts import Person
from rakelight.line.store.inspections import Search
from rakelight.line.store.schema import SEARCHABLE

LARGEST_ID = 2**62


async def _station(request: Request) -> Station:
    return request.app.state.station


async def _workshop(request: Request) -> Workshop:
    return request.app.state.workshop


def _at_least(role: str) -> Callable[[Request], Awaitable[Person]]:
    async def person(request: Request) -> Person:
        if not request.state.person.may(role):
            raise HTTPException(403, f"This needs the rights of: {role}.")
        return request.state.person

    return person


def _moment(name: str, text: str) -> int | None:
    """A time with no zone is the station's. A bare date under `until` includes that day."""
    if not text.strip():
        return None
    try:
        moment = datetime.fromisoformat(text.strip())
        if name == "until" and len(text.strip()) <= len(date.min.isoformat()):
            moment += timedelta(days=1)
        return round(moment.timestamp() * 1000)
    except (ValueError, OverflowError, OSError):
        raise BadRequest(f"{name}: give a time such as 2026-03-31T14:00, not '{text[:40]}'.") from None


async def _search(request: Request) -> Search:
    query = request.query_params
    filters: dict[str, Any] = {name: checked(name, query.get(name, "")) for name in SEARCHABLE}
    if filters["verdict"] not in ("", "pending", *VERDICTS):
        raise BadRequest(f"verdict: choose from {', '.join(VERDICTS)}, pending.")
    since, until = (_moment(name, query.get(name, "")) for name in ("since", "until"))
    return Search(**filters, since=since, until=until)


TheStation = Annotated[Station, Depends(_station)]
TheWorkshop = Annotated[Workshop, Depends(_workshop)]
Operator = Annotated[Person, Depends(_at_least("operator"))]
Reviewer = Annotated[Person, Depends(_at_least("reviewer"))]
Admin = Annotated[Person, Depends(_at_least("admin"))]
Searched = Annotated[Search, Depends(_search)]
Id = Annotated[int, Path(ge=0, le=LARGEST_ID)]


class Body(BaseModel):
    """A request's JSON. A misspelt key is refused, not ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _InMemory(MultiPartParser):
    spool_max_size = 0  # never spill to a temporary file, whose disk may be the full one


async def read_upload(request: Request) -> tuple[bytes, str, dict[str, str]]:
    """The content and name of the form's one `image`, and its text fields."""
    hint = "Send multipart/form-data with one file in the field `image`."
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise BadRequest(hint)
    try:
        form = await _InMemory(request.headers, request.stream(), max_files=1, max_fields=50).parse()
    except MultiPartException as error:
        raise BadRequest(f"{error.message} {hint}") from None
    image = form.get("image")
    if not isinstance(image, UploadFile):
        raise BadRequest(hint)
    with image.file as file:
        return file.read(), image.filename or "", {k: v for k, v in form.items() if isinstance(v, str)}


def number(name: str, text: str) -> float | None:
    try:
        if not text.strip():
            return None
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise BadRequest(f"{name}: give a plain number, like 1.25.")
