"""The coordinator's HTTP API, which openapi.py describes."""

from collections.abc import Callable
from time import monotonic, time

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from colme.coordinator.run import operating
from colme.coordinator.run.run import Run
from colme.coordinator.run.status import status_of
from colme.coordinator.store.series import Query
from colme.coordinator.web.answers import answer_with
from colme.coordinator.web.dashboard.page import page
from colme.coordinator.web.dashboard.views import Views
from colme.coordinator.web.openapi import description
from colme.coordinator.web.prometheus import figures_of, series_figures
from colme.net.exposition import Figure, serve_metrics
from colme.net.server import Server
from colme.protocol.errors import InputError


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

    async def estimates(request: web.Request) -> web.Response:
        try:
            query = Query.model_validate(dict(request.query))
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(f"?{problem['loc'][0]}: {problem['msg'].lower()}") from None
        return answer_with(await views.series(query))

    async def openapi(request: web.Request) -> web.Response:
        return web.json_response(description())

    server.app.add_routes(
        [
            web.get("/api/status", status),
            web.post("/api/stop", stop),
            web.post("/api/evict", changing(operating.evict)),
            web.post("/api/reset", changing(operating.reset)),
            web.post("/api/forget", changing(operating.forget)),
            web.get("/api/estimates", estimates),
            web.get("/openapi.json", openapi),
        ]
    )
    server.watchable |= {"/api/status", "/api/estimates", "/openapi.json"}
    _add_metrics(server, run, views)
    _add_dashboard(server, views)


def _add_metrics(server: Server, run: Run, views: Views) -> None:
    of_series: list[Figure] = []

    async def prepare() -> None:
        if run.settings.live:
            of_series[:] = series_figures(await views.table(), time())

    serve_metrics(server, lambda: [*figures_of(status_of(run, monotonic())), *of_series], prepare)


def _add_dashboard(server: Server, views: Views) -> None:
    async def home(request: web.Request) -> web.Response:
        return page()

    async def overview(request: web.Request) -> web.Response:
        return answer_with(await views.overview())

    async def graph(request: web.Request) -> web.Response:
        return answer_with(await views.graph())

    async def agents(request: web.Request) -> web.Response:
        return answer_with(await views.search(request.query.get("like", "")))

    async def explain(request: web.Request) -> web.Response:
        return answer_with(await views.explain(_agent(request)))

    async def ending(request: web.Request) -> web.Response:
        last_word = await views.ending()
        return answer_with(last_word) if last_word else web.Response(status=204)

    server.login_page = lambda request: page(401) if request.path == "/" else None
    server.watchable |= {"/", "/api/overview", "/api/graph", "/api/agents", "/api/explain"}
    server.watchable |= {"/api/ending"}
    server.app.on_shutdown.append(lambda app: views.close())
    server.app.add_routes(
        [
            web.get("/", home),
            web.get("/api/overview", overview),
            web.get("/api/graph", graph),
            web.get("/api/agents", agents),
            web.get("/api/explain", explain),
            web.get("/api/ending", ending),
        ]
    )


def _agent(request: web.Request) -> str:
    if not request.query.get("agent"):
        raise InputError("name an agent: ?agent=NAME")
    return request.query["agent"]
