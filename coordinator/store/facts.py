"""The single values that are stored of a run. Reading or setting one goes to the database."""

import json
import sqlite3
from typing import Any, Generic, Literal, TypeVar

from colme.protocol.traits import Topology

RunState = Literal["waiting", "running", "complete", "degraded", "stopped", "failed"]

T = TypeVar("T")


class Fact(Generic[T]):
    def __init__(self, default: T) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, facts: "Facts", owner: type) -> T:
        row = facts.db.execute("SELECT value FROM facts WHERE name = ?", (self._name,)).fetchone()
        if row is None:
            return self._default
        value: Any = row[0] if isinstance(row[0], bytes) else json.loads(row[0])
        return value  # type: ignore[no-any-return]

    def __set__(self, facts: "Facts", value: T) -> None:
        stored = value if isinstance(value, bytes) else json.dumps(value)
        facts.db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (self._name, stored))


class Facts:
    __slots__ = ("db",)

    id = Fact("")
    state = Fact[RunState]("waiting")
    settings = Fact[dict[str, Any]]({})
    chosen = Fact[dict[str, Any] | None](None)
    """The settings that the user named. colme 0.1 did not store them."""
    fingerprint = Fact("")
    topology = Fact[Topology]("graph")
    cuts = Fact(True)
    by_node = Fact(False)
    """Whether each of `edges` stands for a link between two nodes."""
    based_on = Fact[str | None](None)
    """The nearest built-in algorithm. Format 1 lacks it."""
    coordinates = Fact[list[str]]([])
    units = Fact[dict[str, str]]({})
    """Of a table's metrics, where it names them."""
    wall_seconds = Fact(0.0)
    edges = Fact[bytes | None](None)
    first_edges = Fact[bytes | None](None)
    splices = Fact(0)
    evicted = Fact[list[int]]([])
    next_node = Fact(0)
    next_agent = Fact(0)
    invitations = Fact[dict[str, str]]({})
    most_agents = Fact[dict[str, int | None]]({})
    watchers = Fact[dict[str, str]]({})
    holders = Fact("")

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
