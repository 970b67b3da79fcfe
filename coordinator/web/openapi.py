"""The OpenAPI description of the coordinator's routes and the nodes'."""

import functools
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any, NamedTuple

from pydantic import Field, RootModel, TypeAdapter

from colme.coordinator.documented import Documented
from colme.coordinator.explain.explanation import Explanation
from colme.coordinator.run.standing import Status
from colme.coordinator.store.series import Page, Query
from colme.coordinator.web.dashboard.graph import Graph
from colme.coordinator.web.dashboard.track import Drawing
from colme.coordinator.web.dashboard.views import ENDING_POLL_SECONDS, Ending, Matches, Overview
from colme.coordinator.web.members import Invited, Revoked
from colme.protocol.control import CONTROL_PATH
from colme.protocol.estimate import Estimate, Prediction
from colme.protocol.peer import PEER_PATH
from colme.protocol.tracking import Alerts

Json = dict[str, Any]

JSON = "application/json"
SERVERS: dict[str, Json] = {
    "coordinator": {"url": "/", "description": "This coordinator"},
    "node": {
        "url": "{node}",
        "description": "A node, at its --listen address",
        "variables": {"node": {"default": "http://127.0.0.1:7401"}},
    },
}
WEBSOCKET = "A WebSocket, on which both ends prove the token; see docs/protocol.md."


class Error(Documented):
    error: str
    """The cause and the remedy."""


class Health(Documented):
    status: str


class Samples(RootModel[float | list[float] | list[list[float]]]):
    """One sample or a batch. A flat list is a batch with one coordinate, and else one vector."""


class Records(RootModel[Json | list[Json]]):
    """Records of agent, metric and value, or of the node's own columns.

    For a model they also have `features`, an object, and may have `time`.
    """


class Steps(RootModel[list[Json]]):
    """A record a step, with the columns of readings.csv or of colme forecast."""


# The coordinator imports nothing of a node's, so a test compares this with what a node answers.
class Receipt(Documented):
    accepted: int = Field(description="How many samples this request added; 0 for a repeated key.")
    samples: int = Field(description="How many the agent remembers now.")


class Route(NamedTuple):
    call: str
    name: str
    summary: str
    answer: Any
    """A type that is sent as JSON, or a media type. A WebSocket has none."""
    parameters: Mapping[str, str] = {}
    """Those of the query, and headers, which have capitals. A ! marks one that is required."""
    body: Any = None
    others: Mapping[int, str] = {}
    """Statuses beyond those that all routes have."""


EITHER = {"agent!": "The name of an agent, or of a node."}
AGENT = {"agent": "Its name, or its place from 0; needed if the node hosts several."}
SERIES = AGENT | {"metric": "On a gateway, what is measured; needed if the agent has several."}
TIMED = SERIES | {"time": "When, for the records that do not say; ISO 8601 or seconds since 1970."}
SPAN = SERIES | {"from": "The earliest time.", "to": "The latest time."}
AHEAD = SERIES | {"ahead": "How far, such as 24h. Default: 24 steps."}
ONLY = {"agent": "Only this agent's.", "metric": "Only this metric's."}
NO_SERIES = {404: "The gateway has no such series."}
PAGING = {name: str(field.description) for name, field in Query.model_fields.items()}
INVITATION = {
    "name": "The node's name, or any name for a read-only secret.",
    "read_only": "true for a read-only secret.",
    "agents": "The most agents that the node may host.",
}
SHARED = (
    Route("get /healthz", "health", "Whether the process answers", Health),
    Route("get /metrics", "metrics", "Figures for Prometheus", "text/plain"),
)
COORDINATOR = (
    Route("get /", "dashboard", "The dashboard, which asks for the token", "text/html"),
    Route("get /openapi.json", "openapi", "This", JSON),
    Route("get /api/status", "status", "How the run and its nodes stand", Status),
    Route("post /api/stop", "stop", "End the run, and keep its results", Status),
    Route("post /api/evict", "evict", "Take an agent's links away", Status, EITHER),
    Route("post /api/reset", "reset", "Start a live agent afresh", Status, EITHER),
    Route("post /api/forget", "forget", "Remove it for good", Status, EITHER),
    Route("get /api/estimates", "fleet", "A page of the table of all series", Page, PAGING),
    Route("get /api/alerts", "alerts", "The alerts of all series", Alerts),
    Route("post /api/invite", "invite", "Make a secret for a node or reader", Invited, INVITATION),
    Route(
        "post /api/revoke", "revoke", "Shut a node or reader out", Revoked, {"name!": "Its name."}
    ),
    Route(
        "get /api/track",
        "track",
        "A live series through time; the first request only asks its node",
        Drawing,
        {"agent!": "Its name, as AGENT or AGENT/METRIC."},
    ),
    Route(
        "get /api/explain",
        "explain",
        "Why an agent estimates what it does",
        Explanation,
        {"agent!": "Its name."},
    ),
    Route("get /api/agents", "agents", "Find agents", Matches, {"like": "Part of a name."}),
    Route("get /api/overview", "overview", "For the dashboard: progress and nodes", Overview),
    Route("get /api/graph", "graph", "For the dashboard: the graph, or a sample of it", Graph),
    Route(
        "get /api/ending",
        "ending",
        "For the dashboard: wait for the run to end",
        Ending,
        others={204: f"Not within {ENDING_POLL_SECONDS:g} s."},
    ),
    Route(f"get {CONTROL_PATH}", "control", "A node's line to the coordinator", None),
)
NODE = (
    Route(
        "post /samples",
        "samples",
        "Give a live agent samples",
        Receipt,
        TIMED | {"Idempotency-Key": "A request repeated with it counts once."},
        Samples | Records,
        {
            413: "Too many samples for one request.",
            503: "The node is leaving, or cannot store them.",
        },
    ),
    Route(
        "post /predict",
        "predict",
        "Predict records of features, by a model",
        Prediction | list[Prediction],
        TIMED,
        Records,
    ),
    Route(
        "get /estimate",
        "estimate",
        "An agent's estimate",
        Estimate,
        SERIES,
        others=NO_SERIES,
    ),
    Route("get /estimates", "node_estimates", "All the node's estimates", list[Estimate]),
    Route("get /readings", "readings", "A series' last steps", Steps, SPAN, others=NO_SERIES),
    Route("get /forecast", "forecast", "A series' next steps", Steps, AHEAD, others=NO_SERIES),
    Route("get /alerts", "node_alerts", "The alerts of the node's series", Alerts, ONLY),
    Route(f"get {PEER_PATH}", "peer", "A link from another node", None),
)


@functools.cache
def description() -> Json:
    used = (kind for r in (*SHARED, *COORDINATOR, *NODE) for kind in (r.answer, r.body) if kind)
    kinds: list[Any] = [Error, *used]
    schemas, generated = TypeAdapter.json_schemas(
        [(k, "serialization", TypeAdapter(k)) for k in kinds if not isinstance(k, str)],
        ref_template="#/components/schemas/{model}",
    )
    contents: dict[object, Json] = {kind: {kind: {}} for kind in kinds if isinstance(kind, str)}
    contents |= {kind: {JSON: {"schema": schema}} for (kind, _), schema in schemas.items()}
    paths: dict[str, Json] = {}
    for routes, tags in ((SHARED, [*SERVERS]), (COORDINATOR, ["coordinator"]), (NODE, ["node"])):
        for route in routes:
            method, path = route.call.split()
            item = paths.setdefault(path, {"servers": [SERVERS[tag] for tag in tags]})
            item[method] = _operation(route, contents, tags)
    about = "The routes of a coordinator and of its nodes. A run with no token needs none."
    return {
        "openapi": "3.1.0",
        "info": {"title": "colme", "version": metadata.version("colme"), "description": about},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": generated["$defs"],
        },
    }


def _operation(route: Route, contents: Mapping[object, Json], tags: Sequence[str]) -> Json:
    operation: Json = {"operationId": route.name, "summary": route.summary, "tags": tags}
    if route.answer in (None, Health):
        operation["security"] = []
    if route.answer is None:
        return operation | {"responses": {"101": {"description": WEBSOCKET}}}
    errors = {401: "The token is wrong or missing.", "default": "Bad input, or another failure."}
    responses = {"200": {"description": "Done.", "content": contents[route.answer]}}
    for status, text in (*route.others.items(), *errors.items()):
        # The dashboard is its own page for a wrong token.
        content = contents[route.answer if route.answer == "text/html" else Error]
        responses[str(status)] = {"description": text, "content": {} if status == 204 else content}
    if route.body:
        operation["requestBody"] = {"required": True, "content": contents[route.body]}
    parameters = [
        {"name": name.rstrip("!"), "in": "query" if name.islower() else "header"}
        | {"required": name.endswith("!"), "description": text, "schema": {"type": "string"}}
        for name, text in route.parameters.items()
    ]
    return operation | {"responses": responses, "parameters": parameters}
