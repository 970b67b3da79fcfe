"""The coordinator's HTTP API."""

from time import monotonic

from aiohttp import web

from colme.coordinator.run import Run
from colme.coordinator.status import status_of
from colme.protocol.server import Server


def add_routes(server: Server, run: Run) -> None:
    async def status(request: web.Request) -> web.Response:
        return web.json_response(text=status_of(run, monotonic()).model_dump_json())

    async def stop(request: web.Request) -> web.Response:
        run.stop(monotonic())
        return await status(request)

    async def evict(request: web.Request) -> web.Response:
        run.evict(request.query.get("agent", ""))
        return await status(request)

    async def reset(request: web.Request) -> web.Response:
        run.reset(request.query.get("agent", ""))
        return await status(request)

    server.app.add_routes(
        [
            web.get("/api/status", status),
            web.post("/api/stop", stop),
            web.post("/api/evict", evict),
            web.post("/api/reset", reset),
        ]
    )
