"""The pages that show the line: live view, dashboard, search, batches, alarms and the station."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from fastapi.responses import Response

from rakelight.evaluation.metrics import rate
from rakelight.line import dashboard
from rakelight.line.charts import DEFECT, DOWNGRADED, UNSURE
from rakelight.line.records import checked, now
from rakelight.line.store import alarms, inspections, reviews, tallies
from rakelight.line.store.inspections import Search
from rakelight.web.context import LARGEST_ID, Searched, TheStation, TheWorkshop
from rakelight.web.inspections import page_of
from rakelight.web.rendering import page

router = APIRouter(include_in_schema=False)
_IDLE_MS = 60_000


@router.get("/")
def live(request: Request, here: TheStation, station: str = "") -> Response:
    shown = checked("station", station) or here.name
    with here.database.read() as connection:
        latest = inspections.find(connection, Search(station=shown), 12)
        today = tallies.over_time(connection, "day", tallies.starts(now())[1], "station", station=shown)
        unseen, open_alarms = alarms.latest(connection, 2, only_open=True), alarms.count_open(connection)
    return page(
        request, "live.html",
        shown=shown, latest=latest, today=tallies.total(today.values()), alarms=unseen,
        open_alarms=open_alarms, idle=bool(latest) and now() > latest[0].time + _IDLE_MS,
        problems=here.health().problems if shown == here.name else [],
    )  # fmt: skip


@router.get("/dashboard")
def charts(
    request: Request,
    station: TheStation,
    period: Literal["8h", "24h", "7d", "30d", "90d"] = "24h",
    by: Literal["parts", "time", "batch", "machine"] = "parts",
    product: str = "",
    metric: str = DOWNGRADED,
) -> Response:
    product, metric = checked("product", product) or station.product.name, checked("metric", metric)
    with station.database.read() as connection:
        view = dashboard.overview(connection, period, product)
        points, baseline = dashboard.control_chart(
            connection, view, product, metric, by, station.config.alarms
        )
        so_far = dashboard.parts_toward_baseline(connection, product)
    escapes = [True] * view.escaped + [False] * (view.sampled - view.escaped)
    return page(
        request, "dashboard.html",
        view=view, points=points, baseline=baseline, so_far=so_far,
        escapes=rate(escapes, range(len(escapes))) if escapes else None,
        period=period, by=by, product=product, metric=metric,
        products=dict.fromkeys([*station.products, *view.products, product]),
        metrics=dict.fromkeys([DOWNGRADED, UNSURE, *(DEFECT + kind for kind in view.counts.defects), metric]),
    )  # fmt: skip


@router.get("/search")
def search(
    request: Request,
    station: TheStation,
    search: Searched,
    before: Annotated[int | None, Query(ge=0, le=LARGEST_ID)] = None,
) -> Response:
    records, following = page_of(request, station, search, 50, before)
    filters = {name: text for name, text in request.query_params.items() if name in vars(search)}
    return page(request, "search.html", records=records, following=following, filters=filters)


@router.get("/batches")
def batches(request: Request, station: TheStation, name: str = "") -> Response:
    with station.database.read() as connection:
        if not (name := checked("name", name)):
            return page(request, "batches.html", batches=dashboard.batch_list(connection))
        report = dashboard.batch_report(connection, name)
        rejects = inspections.find(connection, Search(batch=name, verdict="fail"), 12)
    return page(request, "batch.html", batch=report, rejects=rejects)


@router.get("/alarms")
def alarm_list(request: Request, station: TheStation) -> Response:
    unseen = station.alarms(200, only_open=True)
    seen = [alarm for alarm in station.alarms(200) if alarm["acknowledged"]]
    return page(request, "alarms.html", unseen=unseen, seen=seen)


@router.get("/station")
def set_up(request: Request, station: TheStation) -> Response:
    return page(request, "station.html", health=station.health())


@router.get("/improve")
def improve(
    request: Request, workshop: TheWorkshop, which: Annotated[int, Query(ge=0)] = LARGEST_ID
) -> Response:
    lineup = workshop.station.lineup
    places = list(lineup.configured)
    if not places:
        return page(request, "improve.html", places=[])
    if which >= len(places):
        which = next((n for n, (product, _) in enumerate(places) if product == lineup.product.name), 0)
    product, view = places[which]
    lessons = workshop.lessons(product, view)
    with workshop.database.read() as connection:
        reviewed = reviews.count_decided(connection, product)
    return page(
        request, "improve.html",
        places=places, which=which, product=product, view=lessons.view, uploaded=lessons.summary(),
        reviewed=reviewed, candidates=workshop.listed(product, view),
        promotions=lineup.promotions(product, view),
    )  # fmt: skip
