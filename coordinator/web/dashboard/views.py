"""Answers for those who watch a run, at a bounded cost to the run however many they are."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable
from time import monotonic, process_time, time
from typing import Generic, TypeVar

import numpy as np

from colme.coordinator.documented import Documented
from colme.coordinator.explain.agent import explain, row_of, vector
from colme.coordinator.explain.explanation import Explanation
from colme.coordinator.run.run import Run
from colme.coordinator.run.standing import Status
from colme.coordinator.run.status import status_of
from colme.coordinator.store.database import Database
from colme.coordinator.store.series import Page, Query, SeriesTable
from colme.coordinator.store.snapshot import RunSnapshot, read_snapshot
from colme.coordinator.store.tables import metrics_table
from colme.coordinator.store.tracked import read_alerts
from colme.coordinator.web.dashboard.graph import Graph, graph_of
from colme.coordinator.web.dashboard.track import SECRET, Drawing, drawing_of
from colme.protocol.estimate import cells_of
from colme.protocol.tracking import Alert
from colme.results.gain import fleet_in_words
from colme.system.running import wait_for_event

T = TypeVar("T")

FRESH_SECONDS = 0.5
# A view that is slow to make is kept for longer, to take at most this share of a core.
WATCHING_SHARE = 0.05
ENDING_POLL_SECONDS = 20.0
FAREWELL_SECONDS = 1.0
MAX_MATCHES = 12
LAST_PAGE = Query(limit=100)
MAX_POINTS = 400
MAX_NODES = 512
MAX_ALERTS = 100


class Overview(Documented):
    run: str
    """The run's id."""
    folder: str
    error: str | None
    wall_seconds: float
    epsilon: float
    truth_is_file_mean: bool
    """Streams are replayed in order, so each agent's own mean is exact by the end."""
    status: Status
    """With a bounded number of nodes, troubled ones first, and their troubles only in words."""
    node_counts: dict[str, int]
    """Of all nodes, by state."""
    sent_bytes: int
    open_alerts: int
    alerts: list[Alert]
    """The newest of the open ones, in a live run."""
    in_words: list[str]
    """The fleet's mean, and what pooling has saved."""
    curves: dict[str, list[float | None]]
    """The columns of metrics.csv, at evenly spaced rounds; a live `time` is in seconds."""
    last_series: Page | None = None
    """Only in /api/ending: the first page of the table, as the run left it."""


def overview_of(run: Run, now: float) -> Overview:
    status = status_of(run, now)
    nodes = status.nodes
    worst_first = sorted(nodes, key=lambda node: (node.state == "alive", not node.trouble))
    status.nodes = [
        node.model_copy(update={"peers": {}, "unreachable": {}, "waiting_for": []})
        for node in worst_first[:MAX_NODES]
    ]
    if status.live:
        times, totals = run.database.timeline()
        # The last moment lasts until now.
        curves = metrics_table(run.job, np.vstack((totals, totals[-1:])))
        curves["time"] = np.append(times, np.maximum(times[-1:], time()))
    else:
        rounds = _spaced_rounds(int(status.metrics.get("round") or status.round))
        curves = metrics_table(run.job, run.database.totals(rounds))
    alerts = [a for a in read_alerts(run.database) if not a.end] if status.live else []
    return Overview(
        run=run.id,
        folder=str(run.database.path.parent) if run.database.path else "",
        error=run.error,
        wall_seconds=run.wall_seconds(now),
        epsilon=run.settings.method.epsilon,
        truth_is_file_mean=run.job.streams is not None and not run.settings.stream.resample,
        status=status,
        node_counts=Counter(node.condition for node in nodes),
        sent_bytes=sum(node.bytes for node in nodes),
        open_alerts=len(alerts),
        alerts=alerts[:MAX_ALERTS],
        in_words=[
            *fleet_in_words(status.fleet, run.settings.estimates.level),
            *filter(None, [status.gain.in_words(recovered=status.has_recovered)]),
        ],
        curves={name: vector(column) for name, column in curves.items()},
    )


def _spaced_rounds(last: int) -> list[int]:
    """The stride only doubles, so that a curve does not shimmer from one poll to the next."""
    stride = 1 << (last // MAX_POINTS).bit_length()
    return [1, *range(stride, last, stride), last]


class Ending(Documented):
    overview: Overview
    graph: Graph | None
    """None if it took too long to make."""


class Matches(Documented):
    agents: list[str]


class Kept(Generic[T]):
    """A value that is made only when asked for, by one caller for all, and kept a while."""

    def __init__(self, make: Callable[[], Awaitable[T]]) -> None:
        self._make = make
        self._lock = asyncio.Lock()
        self._stale_at = 0.0
        self._has_expired = False

    def expire(self) -> None:
        self._has_expired = True

    async def get(self, *, fresh: bool = False) -> T:
        async with self._lock:
            if monotonic() >= self._stale_at or fresh or self._has_expired:
                began, self._has_expired = process_time(), False
                self._value = await self._make()
                cost = process_time() - began
                self._stale_at = monotonic() + max(FRESH_SECONDS, cost / WATCHING_SHARE)
            return self._value


class Views:
    """Whatever grows with the agents is read in a thread, through a connection of its own."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._overview = Kept(self._make_overview)
        self._latest = Kept(lambda: self._read(self._read_latest))
        self._table = Kept(self._make_table)
        self._reading = asyncio.Lock()
        self._awaiting_end = 0
        self._ended = asyncio.Event()
        self._ending: Ending | None = None

    async def overview(self) -> Overview:
        return await self._overview.get(fresh=self._run.is_over)

    def expire(self) -> None:
        """An operator has changed the run, and expects to see it."""
        for kept in (self._overview, self._latest, self._table):
            kept.expire()

    async def table(self) -> SeriesTable:
        return await self._table.get()

    async def series(self, query: Query) -> Page:
        table = await self.table()
        return await self._read(lambda _: table.page(query, time()))

    async def graph(self) -> Graph:
        _, graph = await self._latest.get()
        return graph

    async def search(self, text: str) -> Matches:
        snapshot, _ = await self._latest.get()
        return Matches(agents=await self._read(lambda _: snapshot.search(text, MAX_MATCHES)))

    async def explain(self, name: str) -> Explanation:
        snapshot, _ = await self._latest.get()
        if len(snapshot.ids) < sum(len(member.agents) for member in self._run.members.values()):
            # The agent may be one that has just joined.
            snapshot, _ = await self._latest.get(fresh=True)
        return await self._read(lambda database: explain(database, snapshot, name))

    async def track(self, name: str) -> Drawing:
        snapshot, _ = await self._latest.get()
        row, run = row_of(snapshot, name), self._run
        own = cells_of(snapshot.columns, row)
        if not (run.settings.schedule.live and run.settings.can_track):
            return Drawing(note="The report will draw its readings." if run.job.plans else "")
        hosts = (m for m in run.members.values() if m.record.node == snapshot.nodes[row])
        member = next(hosts, None)
        if own.get("privacy") or (member and member.is_invited):
            return Drawing(note=SECRET)
        if not member or own.get("now") is None:
            return Drawing()
        if snapshot.series[row] not in member.looked_at:
            run.poll(member)
        return drawing_of(member, snapshot.series[row], monotonic())

    async def ending(self) -> Ending | None:
        """A long poll: the coordinator exits with its run, too soon for a short one to see."""
        self._awaiting_end += 1
        try:
            await wait_for_event(self._ended, ENDING_POLL_SECONDS)
        finally:
            self._awaiting_end -= 1
        return self._ending

    async def close(self) -> None:
        if self._awaiting_end and self._run.is_over:
            graph = series = None
            self.expire()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(FAREWELL_SECONDS):
                    graph = await self.graph()
                    series = await self.series(LAST_PAGE)
            overview = (await self.overview()).model_copy(update={"last_series": series})
            self._ending = Ending(overview=overview, graph=graph)
        self._ended.set()

    async def _make_overview(self) -> Overview:
        return overview_of(self._run, monotonic())

    async def _make_table(self) -> SeriesTable:
        dead = {m.record.node for m in self._run.members.values() if m.health == "dead"}
        return await self._read(lambda db: SeriesTable(db, read_snapshot(db), dead))

    def _read_latest(self, database: Database) -> tuple[RunSnapshot, Graph]:
        snapshot = read_snapshot(database)
        return snapshot, graph_of(self._run.job, snapshot)

    async def _read(self, read: Callable[[Database], T]) -> T:
        path = self._run.database.path
        assert path is not None

        def in_thread() -> T:
            with contextlib.closing(Database(path.parent, read_only=True)) as database:
                return read(database)

        async with self._reading:
            return await asyncio.to_thread(in_thread)
