"""The fleet's table: a row for each series, to search, sort and page through."""

import functools
from collections.abc import Collection
from typing import Literal, get_args

import numpy as np
from pydantic import BaseModel, Field

from colme.coordinator.documented import Documented
from colme.coordinator.store.database import Database, NodeRecord
from colme.coordinator.store.snapshot import RunSnapshot
from colme.protocol import limits
from colme.protocol.arrays import Array, Floats, Ints
from colme.protocol.estimate import Figures, Value, cells_of, declared
from colme.protocol.series import SAMPLED_AT
from colme.system.wording import natural_order

MAX_PAGE_ROWS = 10_000

Column = Literal["agent", "metric", "node", "estimate", "interval", "samples", "age", "flags"]
State = Literal["ok", "evicted", "down", "left"]


class Row(Figures):
    """Values are numbers with one coordinate, lists with more, and null where unknown."""

    agent: str
    metric: str
    """Empty if the series has none."""
    node: str
    state: State
    """`down` and `left` are of its node, whose last figures these are."""
    evicted: bool
    estimate: Value
    samples: int
    age_seconds: float | None
    """Since its last sample. Null before the first, and in experiments."""
    local_mean: Value
    low: Value
    """With `high`, bounds on the mean from its own samples."""
    high: Value


FIELDS = Row.model_fields.keys()


class Page(Documented):
    total: int
    """All the series of the run."""
    matching: int
    offset: int
    next_offset: int | None
    """Null on the last page."""
    coordinates: list[str]
    brief: list[str]
    """The further keys of a row that a short table has room for."""
    series: list[Row]


class Query(BaseModel, frozen=True, defer_build=True):
    like: str = Field(
        "",
        max_length=4 * limits.MAX_NAME_CHARS,
        description="Words that must all be found in a row's names, state or flags, in any case.",
    )
    sort: Column = Field("agent", description=f"One of {', '.join(get_args(Column))}.")
    order: Literal["ascending", "descending"] = Field(
        "ascending", description="ascending or descending. What is unknown comes last in both."
    )
    offset: int = Field(0, ge=0, description="How many rows to skip.")
    limit: int = Field(
        1000, ge=1, le=MAX_PAGE_ROWS, description=f"1,000 rows, or up to {MAX_PAGE_ROWS:,}."
    )


class SeriesTable:
    """Arrays and lists have the snapshot's rows."""

    def __init__(self, database: Database, snapshot: RunSnapshot, dead: Collection[int]) -> None:
        """`dead` are nodes that a running coordinator has given up, and not yet unlinked."""
        self.snapshot = snapshot
        self.coordinates = database.facts.coordinates
        self.agents = [series.agent for series in snapshot.series]
        self.metrics = [series.metric for series in snapshot.series]
        ended_without = database.facts.state in ("degraded", "failed")
        hosts = {
            record.node: (record.name, _state_of(record, ended_without or record.node in dead))
            for record in database.records()
        }
        own = [hosts[node] for node in snapshot.nodes.tolist()]
        self.evicted = np.isin(snapshot.ids, database.facts.evicted).tolist()
        self.nodes = [name for name, _ in own]
        self.states: list[State] = [
            "evicted" if evicted and state == "ok" else state
            for (_, state), evicted in zip(own, self.evicted, strict=True)
        ]
        self.sampled_at = snapshot.extra.get(SAMPLED_AT, np.full((len(own), 1), np.nan))[:, 0]
        """By the coordinator's wall clock; −∞ if never, and NaN if the node does not say."""

    def ages(self, now: float) -> Floats:
        return np.maximum(now - self.sampled_at, 0)

    def page(self, query: Query, now: float) -> Page:
        keys = self._keys(query.sort, now)[self._by_name].astype(float)
        rows = self._by_name[np.argsort(keys if query.order == "ascending" else -keys, stable=True)]
        matching = rows.tolist()
        for word in set(query.like.casefold().split()):
            matching = [row for row in matching if word in self._texts[row]]
        end = query.offset + query.limit
        return Page(
            total=len(rows),
            matching=len(matching),
            offset=query.offset,
            next_offset=end if end < len(matching) else None,
            coordinates=self.coordinates,
            brief=[n for n in self.snapshot.extra if declared(n).is_brief and n not in FIELDS],
            series=self._rows(matching[query.offset : end], now),
        )

    @functools.cached_property
    def _by_name(self) -> Ints:
        return np.lexsort((_ranks(tuple(self.metrics)), _ranks(tuple(self.agents))))

    @functools.cached_property
    def _texts(self) -> list[str]:
        named = zip(self.snapshot.names, self.nodes, strict=True)
        return [
            "\n".join((*names, *self._marks(row))).casefold() for row, names in enumerate(named)
        ]

    def _marks(self, row: int) -> set[str]:
        return {self.states[row], "evicted" if self.evicted[row] else "ok"} - {"ok"} | {
            *self.snapshot.flags[row]
        }

    def _keys(self, column: Column, now: float) -> Array:
        snapshot = self.snapshot
        match column:
            case "agent" | "metric" | "node":
                return _ranks(tuple(getattr(self, f"{column}s")))
            case "estimate":
                return snapshot.estimates[:, 0]
            case "interval":
                low, high = (snapshot.columns[f"pooled_{end}"][:, 0] for end in ("low", "high"))
                return np.where(np.isnan(high - low), 2 * snapshot.half_widths[:, 0], high - low)
            case "samples":
                return np.nan_to_num(snapshot.samples)
            case "age":
                return self.ages(now)
            case "flags":
                return np.array([len(self._marks(row)) for row in range(len(self.agents))])

    def _rows(self, rows: list[int], now: float) -> list[Row]:
        snapshot = self.snapshot
        columns = snapshot.columns | {
            "estimate": snapshot.estimates,
            "samples": np.nan_to_num(snapshot.samples).astype(np.int64),
            "age_seconds": self.ages(now)[:, None].round(1),
            "local_mean": snapshot.local_means,
            "low": snapshot.local_means - snapshot.half_widths,
            "high": snapshot.local_means + snapshot.half_widths,
        }
        return [
            Row.model_validate(
                cells_of(columns, row)
                | {"agent": self.agents[row], "metric": self.metrics[row], "node": self.nodes[row]}
                | {"state": self.states[row], "evicted": self.evicted[row]}
            )
            for row in rows
        ]


def _state_of(record: NodeRecord, is_dead: bool) -> State:
    if record.ending == "left":
        return "left"
    return "down" if record.ending is None and (is_dead or record.departed) else "ok"


@functools.lru_cache(maxsize=3)
def _ranks(names: tuple[str, ...]) -> Ints:
    """Kept, since names seldom change and are slow to sort."""
    rank_of = {name: rank for rank, name in enumerate(sorted(set(names), key=natural_order))}
    return np.array([rank_of[name] for name in names], np.int64)
