"""Templates, and the small functions that they call."""

import math
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rakelight.line.records import Record, local
from rakelight.web.language import COOKIE, LANGUAGES, language_of, retell, translate


def _when(moment: int | str, style: str = "%Y-%m-%d %H:%M:%S") -> str:
    return (datetime.fromisoformat(moment) if isinstance(moment, str) else local(moment)).strftime(style)


def _percent(share: float | None, digits: int = 1) -> str:
    """Rounding never turns a share that is short of all, or more than none, into 100% or 0%."""
    if share is None:
        return "–"
    step = 10 ** -(digits + 2)
    return f"{min(max(share, step), 1 - step) if 0 < share < 1 else share:.{digits}%}"


def _axis_top(highest: float) -> float:
    """A round number at or above `highest`, whose quarters are round too."""
    power = 10 ** math.floor(math.log10(highest)) if highest > 0 else 1
    return next(power * step for step in (1, 1.2, 1.6, 2, 4, 6, 8, 10) if power * step >= highest)


def _picture(record: Record, position: int, layer: str, size: int) -> str:
    # The time keeps a browser from showing a cached picture of another database's record with this id.
    query = urlencode({"layer": layer, "size": size, "t": record.time})
    return f"/api/inspections/{record.id}/views/{position}/picture?{query}"


def _link(path: str, /, **query: object) -> str:
    return f"{path}?{urlencode({name: value for name, value in query.items() if value})}".rstrip("?")


@cache
def templates(language: str) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        _=partial(translate, language), language=language, languages=LANGUAGES,
        axis_top=_axis_top, picture=_picture, link=_link,
    )  # fmt: skip
    environment.filters.update(
        when=_when, percent=_percent, told=partial(retell, language),
        figure=lambda value: "–" if value is None else f"{value:.5g}", thousands="{:,}".format,
    )  # fmt: skip
    return environment


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    language, station = language_of(request), request.app.state.station
    shared = {
        "request": request,
        "station": station,
        "person": getattr(request.state, "person", None),
        "signs_in": request.app.state.accounts is not None,
    }
    answer = HTMLResponse(templates(language).get_template(template).render(shared | values), status)
    if "lang" in request.query_params:
        answer.set_cookie(COOKIE, language, max_age=400 * 86400, samesite="lax")
    return answer
