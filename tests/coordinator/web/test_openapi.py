import aiohttp
import jsonschema
import pytest
from openapi_spec_validator import validate

from colme.coordinator import service
from colme.coordinator.web.openapi import description
from colme.coordinator.web.routes import add_routes
from colme.node.io.ingest.http import Receipt
from colme.protocol.estimate import Estimate
from support.watched import watched

LIVE = {"live": True, "agents": 1, "interval": 0.05}


def described(tag):
    return {
        (method.upper(), path): operation
        for path, item in description()["paths"].items()
        for method, operation in item.items()
        if method != "servers" and tag in operation["tags"]
    }


def served(server):
    routes = server.app.router.routes()
    return {(route.method, route.resource.canonical) for route in routes if route.method != "HEAD"}


async def test_it_is_valid_and_lists_every_route(tmp_path, monkeypatch):
    servers = []

    def remember(server, run):
        servers.append(server)
        add_routes(server, run)

    monkeypatch.setattr(service, "add_routes", remember)
    async with watched(tmp_path, **LIVE) as run:
        validate(await run.get("/openapi.json"))
        assert served(servers[0]) == described("coordinator").keys()
        assert served((await run.add_node("one")).server) == described("node").keys()


def test_it_lists_every_field_that_a_node_answers():
    for model in (Estimate, Receipt):
        schema = description()["components"]["schemas"][model.__name__]
        assert schema["properties"].keys() >= model.model_fields.keys()


def test_it_describes_the_declared_columns_and_flags():
    for model in ("Estimate", "Row"):
        keys = description()["components"]["schemas"][model]["properties"]
        assert keys["last_time"]["format"] == "date-time" and "fleet_mean" not in keys
        assert {"stuck", "silent"} < {*keys["flags"]["items"]["enum"]}
        assert "correlated" not in keys["flags"]["items"]["enum"]


@pytest.mark.parametrize("model", [{}, {"cycle": "24h"}])
async def test_answers_are_as_described(tmp_path, model):
    async with watched(tmp_path, token="secret", **LIVE | model) as run:
        node = await run.add_node("one")
        await run.reach(1)
        calls = [(node, route, operation) for route, operation in described("node").items()]
        calls += [(run, route, operation) for route, operation in described("coordinator").items()]
        for at, (method, path), operation in sorted(calls, key=lambda c: c[1][1] == "/api/stop"):
            if "200" not in operation["responses"] or path in ("/api/ending", "/api/forget"):
                continue
            body = [1, 2] if "requestBody" in operation else None
            query = {"name": "two"} if path in ("/api/invite", "/api/revoke") else {"agent": "one"}
            if path == "/estimates":
                query = {}
            if path == "/predict":
                if not model:
                    continue
                body = {"time": 0}
            response = await run.request(method, path, at, params=query, json=body)
            assert response.status == 200, path
            content = operation["responses"]["200"]["content"][response.content_type]
            if "schema" in content:
                schema = content["schema"] | {"components": description()["components"]}
                jsonschema.validate(await response.json(), schema)


async def test_only_health_is_told_without_the_token(tmp_path):
    async with watched(tmp_path, token="secret", **LIVE) as run, aiohttp.ClientSession() as guest:
        node = await run.add_node("hidden-name")
        await run.reach(1)
        for at, tag in ((run, "coordinator"), (node, "node")):
            for (method, path), operation in described(tag).items():
                if "101" not in operation["responses"]:
                    async with guest.request(method, at.url + path) as response:
                        assert response.status == (200 if path == "/healthz" else 401), path
                        assert "hidden-name" not in await response.text()
        async with guest.get(run.url) as response:
            assert await response.text() == await run.get("/")
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]
