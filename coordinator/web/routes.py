"""The coordinator's HTTP API, which openapi.py describes."""

from collections.abc import Awaitable, Callable
from time import monotonic, time

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ValidationError

from colme.coordinator.run import operating
from colme.coordinator.run.run import Run
from colme.coordinator.run.status import status_of
from colme.coordinator.store.series import Query
from colme.coordinator.store.tracked import read_alerts
from colme.coordinator.web.answers import answer_with
from colme.coordinator.web.dashboard.page import page
from colme.coordinator.web.dashboard.views import Views
from colme.coordinator.web.openapi import description
from colme.coordinator.web.prometheus import figures_of, series_figures
from colme.net.exposition import Figure, serve_metrics
from colme.net.server import Server
from colme.protocol.errors import InputError
from colme.protocol.tracking import Alerts


def add_routes(server: Server, run: Run) -> None:
    views = Views(run)

    async def status(request: web.Request) -> web.Response:
        return answer_with(status_of(run, monotonic()))

    async def stop(request: web.Request) -> web.Response:
        run.stop(monotonic())
        return await status(request)

    def changing(change: Callable[[Run, str], None]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            change(run, _agent(request))
            run.database.sync()
            views.expire()
            return await status(request)

        return handle

    async def alerts(request: web.Request) -> web.Response:
        return answer_with(Alerts(read_alerts(run.database)))

    async def home(request: web.Request) -> web.Response:
        return page()

    async def openapi(request: web.Request) -> web.Response:
        return web.json_response(description())

    reading = {
        "/": home,
        "/openapi.json": openapi,
        "/api/status": status,
        "/api/estimates": _showing(lambda request: views.series(_query(request))),
        "/api/alerts": alerts,
        "/api/overview": _showing(lambda _: views.overview()),
        "/api/graph": _showing(lambda _: views.graph()),
        "/api/agents": _showing(lambda request: views.search(request.query.get("like", ""))),
        "/api/explain": _showing(lambda request: views.explain(_agent(request))),
        "/api/track": _showing(lambda request: views.track(_agent(request))),
        "/api/ending": _showing(lambda _: views.ending()),
    }
    server.app.add_routes(web.get(path, handler) for path, handler in reading.items())
    server.watchable |= set(reading)
    server.app.router.add_post("/api/stop", stop)
    for change in (operating.evict, operating.reset, operating.forget):
        server.app.router.add_post(f"/api/{change.__name__}", changing(change))
    server.login_page = lambda request: page(401) if request.path == "/" else None
    server.app.on_shutdown.append(lambda app: views.close())
    _add_metrics(server, run, views)


def _add_metrics(server: Server, run: Run, views: Views) -> None:
    of_series: list[Figure] = []

    async def prepare() -> None:
        if run.settings.schedule.live:
            of_series[:] = series_figures(await views.table(), time())

    serve_metrics(server, lambda: [*figures_of(status_of(run, monotonic())), *of_series], prepare)


def _showing(view: Callable[[web.Request], Awaitable[BaseModel | None]]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        found = await view(request)
        return web.Response(status=204) if found is None else answer_with(found)

    return handle


def _query(request: web.Request) -> Query:
    try:
        return Query.model_validate(dict(request.query))
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"?{problem['loc'][0]}: {problem['msg'].lower()}") from None


def _agent(request: web.Request) -> str:
    if not request.query.get("agent"):
        raise InputError("name an agent: ?agent=NAME")
    return request.query["agent"]
