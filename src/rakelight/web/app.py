"""The web application around a station."""

from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from rakelight.core.errors import MissingExtraError, RakelightError
from rakelight.line.errors import Busy, Conflict, NotFound, StoreDown, TooLarge
from rakelight.line.improve.workshop import Workshop
from rakelight.line.records import storable
from rakelight.line.station import Station
from rakelight.line.store.accounts import Accounts
from rakelight.web import control, inspections, pages, reviewing, sessions
from rakelight.web.guard import Guard, needs_sign_in, refusal
from rakelight.web.language import language_of, retell
from rakelight.web.rendering import page

_STATUS = {NotFound: 404, Conflict: 409, TooLarge: 413, Busy: 429, MissingExtraError: 501, StoreDown: 503}


async def _refuse(request: Request, error: Exception) -> Response:
    status, detail = _STATUS.get(type(error), 422), str(error)  # type: ignore[arg-type]
    if isinstance(error, HTTPException):
        status, detail = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        detail = "; ".join(f"{problem['loc'][-1]}: {problem['msg']}" for problem in error.errors())
    detail = storable(detail)
    if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
        return page(request, "problem.html", status, detail=detail, status=status)
    if "x-rakelight-page" in request.headers:
        detail = retell(language_of(request), detail)
    return refusal(status, detail, {"Retry-After": "1"} if status in (429, 503) else None)


def create_app(station: Station, host: str = "127.0.0.1") -> FastAPI:
    """`host` is the address it will listen on, which decides whether people must sign in."""
    config = station.config
    accounts = Accounts(station.database) if needs_sign_in(config, host) else None

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with app.state.inspectors:
            yield
        app.state.workshop.stop()

    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(
        title="rakelight", lifespan=lifespan, docs_url=None, redoc_url=None, openapi_url="/api/openapi.json"
    )
    shared: dict[str, Any] = {
        "station": station,
        "workshop": Workshop(station),
        "accounts": accounts,
        "attempts": sessions.Attempts(),
        "desks": reviewing.Desks(),
        "uploads": 0,
        "inspectors": ThreadPoolExecutor(config.queue, "inspect"),  # their own, so no page can hold them up
    }
    for name, value in shared.items():
        setattr(app.state, name, value)
    for module in (inspections, control, pages, reviewing, sessions):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    for kind in (RakelightError, HTTPException, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Guard, accounts=accounts, hosts=config.hosts, max_upload=config.max_upload_bytes)
    return app
