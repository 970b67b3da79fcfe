"""The coordinator's HTTP API, which openapi.py describes."""

from time import monotonic

from aiohttp import web
from pydantic import BaseModel

from colme.coordinator.dashboard.lookout import Lookout
from colme.coordinator.dashboard.page import page
from colme.coordinator.openapi import description
from colme.coordinator.prometheus import figures_of
from colme.coordinator.run import Run
from colme.coordinator.status import status_of
from colme.protocol.errors import InputError
from colme.protocol.exposition import serve_metrics
from colme.protocol.server import Server


def add_routes(server: Server, run: Run) -> None:
    async def status(request: web.Request) -> web.Response:
        return _answer(status_of(run, monotonic()))

    async def stop(request: web.Request) -> web.Response:
        run.stop(monotonic())
        return await status(request)

    async def evict(request: web.Request) -> web.Response:
        run.evict(_agent(request))
        return await status(request)

    async def reset(request: web.Request) -> web.Response:
        run.reset(_agent(request))
        return await status(request)

    async def openapi(request: web.Request) -> web.Response:
        return web.json_response(description())

    server.app.add_routes(
        [
            web.get("/api/status", status),
            web.post("/api/stop", stop),
            web.post("/api/evict", evict),
            web.post("/api/reset", reset),
            web.get("/openapi.json", openapi),
        ]
    )
    serve_metrics(server, lambda: figures_of(status_of(run, monotonic())))
    _add_dashboard(server, Lookout(run))


def _add_dashboard(server: Server, lookout: Lookout) -> None:
    async def home(request: web.Request) -> web.Response:
        return page()

    async def overview(request: web.Request) -> web.Response:
        return _answer(await lookout.overview())

    async def graph(request: web.Request) -> web.Response:
        return _answer(await lookout.graph())

    async def agents(request: web.Request) -> web.Response:
        return _answer(await lookout.search(request.query.get("like", "")))

    async def explain(request: web.Request) -> web.Response:
        return _answer(await lookout.explain(_agent(request)))

    async def ending(request: web.Request) -> web.Response:
        last_word = await lookout.ending()
        return _answer(last_word) if last_word else web.Response(status=204)

    server.login_page = lambda request: page(401) if request.path == "/" else None
    server.app.on_shutdown.append(lambda app: lookout.close())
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


def _answer(model: BaseModel) -> web.Response:
    return web.json_response(text=model.model_dump_json(), headers={"Cache-Control": "no-store"})
