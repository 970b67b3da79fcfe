"""The OpenAPI description of the coordinator's routes and the nodes'."""

import functools
from importlib import metadata
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from colme.coordinator.explain.explanation import Explanation
from colme.coordinator.run.standing import Status
from colme.coordinator.store.series import Page, Query
from colme.coordinator.web.dashboard.graph import Graph
from colme.coordinator.web.dashboard.views import ENDING_POLL_SECONDS, Ending, Matches, Overview
from colme.coordinator.web.members import Invited, Revoked
from colme.protocol.control import CONTROL_PATH
from colme.protocol.estimate import Estimate, Prediction
from colme.protocol.peer import PEER_PATH

Json = dict[str, Any]

REFERENCE = "#/components/schemas/{model}"
MODELS: tuple[type[BaseModel], ...] = (
    Status,
    Explanation,
    Matches,
    Overview,
    Graph,
    Ending,
    Page,
    Estimate,
    Prediction,
    Invited,
    Revoked,
)
NODE_SERVER = {
    "url": "{node}",
    "description": "A node, at its --listen address",
    "variables": {"node": {"default": "http://127.0.0.1:7401"}},
}
COORDINATOR_SERVER = {"url": "/", "description": "This coordinator"}

TEXT, COUNT, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
NUMBERS = {"type": "array", "items": NUMBER}


def _record(**fields: tuple[Json, str]) -> Json:
    properties = {name: kind | {"description": text} for name, (kind, text) in fields.items()}
    return {"type": "object", "properties": properties, "required": list(fields)}


# The coordinator imports nothing of a node's, so a test compares these with what a node answers.
WRITTEN_SCHEMAS = {
    "Error": _record(error=(TEXT, "The cause and the remedy.")),
    "Health": _record(status=(TEXT, "ok")),
    "Samples": {
        "description": "One sample or a batch. A flat list is a batch with one coordinate, and "
        "else one vector.",
        "anyOf": [NUMBER, NUMBERS, {"type": "array", "items": NUMBERS}],
    },
    "Records": {
        "description": "Records of agent, metric and value, or of the node's own columns. "
        "For a model they also have `features`, an object, and may have `time`.",
        "anyOf": [{"type": "object"}, {"type": "array", "items": {"type": "object"}}],
    },
    "Receipt": _record(
        accepted=(COUNT, "How many samples this request added; 0 for a repeated key."),
        samples=(COUNT, "How many the agent remembers now."),
    ),
}


@functools.cache
def description() -> Json:
    _, generated = models_json_schema(
        [(model, "serialization") for model in MODELS], ref_template=REFERENCE
    )
    homes = (
        (_shared_routes(), {"coordinator": COORDINATOR_SERVER, "node": NODE_SERVER}),
        (_coordinator_routes(), {"coordinator": COORDINATOR_SERVER}),
        (_node_routes(), {"node": NODE_SERVER}),
    )
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "colme",
            "version": metadata.version("colme"),
            "description": "The routes of a coordinator and of its nodes. A run with no token "
            "needs none.",
        },
        "security": [{"token": []}],
        "paths": {
            path: {method: operation | {"tags": list(servers)}, "servers": list(servers.values())}
            for routes, servers in homes
            for (method, path), operation in routes.items()
        },
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": generated["$defs"] | WRITTEN_SCHEMAS,
        },
    }


def _shared_routes() -> dict[tuple[str, str], Json]:
    health = {"200": {"description": "It does.", "content": _json("Health")}}
    return {
        ("get", "/healthz"): _unguarded("health", "Whether the process answers", health),
        ("get", "/metrics"): _operation("metrics", "Figures for Prometheus", {"text/plain": {}}),
    }


def _coordinator_routes() -> dict[tuple[str, str], Json]:
    status = _json("Status")
    agent = _parameter("agent", "The agent's name.", required=True)
    either = _parameter("agent", "The name of an agent, or of a node.", required=True)
    paging = [_parameter(name, str(one.description)) for name, one in Query.model_fields.items()]
    like = _parameter("like", "Part of a name, or a misspelt one.")
    home = _operation("dashboard", "The dashboard", {"text/html": {}})
    home["responses"]["401"] = {
        "description": "The same page, which holds nothing of the run and asks for the token.",
        "content": {"text/html": {}},
    }
    ending = _operation("ending", "For the dashboard: wait for the run to end", _json("Ending"))
    ending["responses"]["204"] = {"description": f"Not within {ENDING_POLL_SECONDS:g} s."}
    return {
        ("get", "/"): home,
        ("get", "/openapi.json"): _operation("openapi", "This", {"application/json": {}}),
        ("get", "/api/status"): _operation("status", "How the run and its nodes stand", status),
        ("post", "/api/stop"): _operation("stop", "End the run, and keep its results", status),
        ("post", "/api/evict"): _operation("evict", "Take an agent's links away", status, either),
        ("post", "/api/reset"): _operation("reset", "Start a live agent afresh", status, either),
        ("post", "/api/forget"): _operation("forget", "Remove it for good", status, either),
        ("get", "/api/estimates"): _operation(
            "fleet", "A page of the table of all series", _json("Page"), *paging
        ),
        ("get", "/plotly.js"): _operation(
            "plotly", "For the dashboard: its chart library", {"text/javascript": {}}
        ),
        ("post", "/api/invite"): _operation(
            "invite",
            "Make a secret for one node, or for watching",
            _json("Invited"),
            _parameter("name", "The node's name, or any name for a read-only secret."),
            _parameter("read_only", "true for a read-only secret."),
            _parameter("agents", "The most agents that the node may host."),
        ),
        ("post", "/api/revoke"): _operation(
            "revoke",
            "Shut a node or a read-only secret out",
            _json("Revoked"),
            _parameter("name", "Its name.", required=True),
        ),
        ("get", "/api/explain"): _operation(
            "explain", "An agent's partners, cut links and history", _json("Explanation"), agent
        ),
        ("get", "/api/agents"): _operation("agents", "Find agents", _json("Matches"), like),
        ("get", "/api/overview"): _operation(
            "overview", "For the dashboard: progress, curves and nodes", _json("Overview")
        ),
        ("get", "/api/graph"): _operation(
            "graph", "For the dashboard: the graph, or a sample of it", _json("Graph")
        ),
        ("get", "/api/ending"): ending,
        ("get", CONTROL_PATH): _channel("control", "A node's line to the coordinator"),
    }


def _node_routes() -> dict[tuple[str, str], Json]:
    agent = _parameter("agent", "Its name, or its place from 0; needed if the node hosts several.")
    metric = _parameter(
        "metric", "On a gateway, what is measured; needed if the agent has several."
    )
    key = _parameter("Idempotency-Key", "A request repeated with it counts once.", place="header")
    samples = _operation(
        "samples", "Give a live agent samples", _json("Receipt"), agent, metric, key
    )
    forms = [{"$ref": REFERENCE.format(model=model)} for model in ("Samples", "Records")]
    content = {"application/json": {"schema": {"anyOf": forms}}}
    samples["requestBody"] = {"required": True, "content": content}
    samples["responses"]["413"] = _error("Too many samples for one request.")
    samples["responses"]["503"] = _error("The node is leaving, or cannot store them.")
    estimate = _operation("estimate", "An agent's estimate", _json("Estimate"), agent, metric)
    estimate["responses"]["404"] = _error("The gateway has no such series.")
    listed = {"type": "array", "items": {"$ref": REFERENCE.format(model="Estimate")}}
    everyone = {"application/json": {"schema": listed}}
    one = {"$ref": REFERENCE.format(model="Prediction")}
    answers = {"application/json": {"schema": {"anyOf": [one, {"type": "array", "items": one}]}}}
    predict = _operation("predict", "Predict records of features, by a model", answers, agent)
    predict["requestBody"] = {"required": True, "content": _json("Records")}
    return {
        ("post", "/samples"): samples,
        ("post", "/predict"): predict,
        ("get", "/estimate"): estimate,
        ("get", "/estimates"): _operation("node_estimates", "All the node's estimates", everyone),
        ("get", PEER_PATH): _channel("peer", "A link from another node"),
    }


def _operation(name: str, summary: str, content: Json, *parameters: Json) -> Json:
    responses = {
        "200": {"description": "Done.", "content": content},
        "401": _error("The token is wrong or missing."),
        "default": _error("Bad input (400), or another failure."),
    }
    operation = {"operationId": name, "summary": summary, "responses": responses}
    return operation | {"parameters": list(parameters)}


def _unguarded(name: str, summary: str, responses: Json) -> Json:
    return {"operationId": name, "summary": summary, "responses": responses, "security": []}


def _channel(name: str, summary: str) -> Json:
    text = "A WebSocket, on which both ends prove the token; see docs/protocol.md."
    return _unguarded(name, summary, {"101": {"description": text}})


def _parameter(name: str, text: str, *, place: str = "query", required: bool = False) -> Json:
    return {"name": name, "in": place, "required": required, "description": text, "schema": TEXT}


def _json(schema: str) -> Json:
    return {"application/json": {"schema": {"$ref": REFERENCE.format(model=schema)}}}


def _error(text: str) -> Json:
    return {"description": text, "content": _json("Error")}
