"""A node's series of one metric: the readings that wait for their step, and their tracker."""

import zlib
from bisect import bisect
from collections.abc import Mapping

import numpy as np

from colme.estimate.tracking.faults import FLAGS
from colme.estimate.tracking.grid import Grid, intervals_of, regular_step
from colme.estimate.tracking.kinds import as_bearings, plain
from colme.estimate.tracking.rows import Rules
from colme.estimate.tracking.tracker import Tracker
from colme.estimate.tracking.tracks import MOST_AHEAD, Track
from colme.protocol.arrays import Array, Floats, Ints
from colme.protocol.tracking import Alert

MAX_SERIES = 20_000
"""Of one metric on one node. More are tracked only with --step."""
MAX_WAITING = 2**22
UNTRACKED_READINGS = 32
"""So many a series are kept while no step has been found."""
FIGURES = ("now", "now_low", "now_high", "expected")
COLUMNS = {*FIGURES, "last_time", *FLAGS}
ROW, TIME, VALUE, INTERVAL, STEP = range(5)


class Follower:
    def __init__(self, metric: str, rules: Rules, kind: str) -> None:
        self.metric, self._rules, self._kind = metric, rules, kind
        self._memory = np.zeros((0, 3))
        self.agents: list[str] = []
        self.tracker: Tracker | None = None
        self.next = 0
        """The step that closes next, once there is a tracker."""
        self.newest = np.zeros((0, 5))
        """Each series' last reading, laid out as those that wait are."""
        self.closed = np.zeros(0)
        """The readings of the next step, while it waits for the fleet's sums."""
        self._parts: list[Floats] = []
        self._waiting = np.zeros((0, 5))
        self._probed = 0

    @property
    def has_begun(self) -> bool:
        return self.tracker is not None and self.tracker.step is not None

    @property
    def furthest_ahead(self) -> int:
        """How many forecasts results keep, which is fewer for a short or a wide table."""
        return max(min(MOST_AHEAD, 4 * self._rules.history, 10**6 // len(self.agents)), 48)

    def _tracker(self, grid: Grid) -> Tracker:
        keys = np.array([zlib.crc32(name.encode(errors="replace")) for name in self.agents], int)
        return Tracker(grid, keys, self._rules)

    def seat(self, agents: list[str], afresh: frozenset[str] = frozenset()) -> None:
        """Series keep what is known of them, by name."""
        if agents == self.agents and not afresh:
            return
        places = {name: row for row, name in enumerate(agents) if name not in afresh}
        targets = np.array([places.get(name, -1) for name in self.agents], np.int64)
        kept = np.flatnonzero(targets >= 0)
        waiting, former = self.waiting().copy(), self.tracker
        waiting[:, ROW] = targets[waiting[:, ROW].astype(np.int64)]
        self.agents, self._waiting = agents, waiting[waiting[:, ROW] >= 0]

        def moved(old: Floats) -> Floats:
            new = np.full((len(agents), *old.shape[1:]), np.nan)
            new[targets[kept]] = old[kept]
            return new

        self.newest, self._memory = moved(self.newest), moved(self._memory)
        self.closed = moved(self.closed) if len(self.closed) else self.closed
        if former:
            self.tracker = self._tracker(former.grid)
            self.tracker.rows.copy_rows(targets[kept], former.rows.save(), kept)
            self.tracker.fleet = former.fleet

    def add(self, rows: Ints, times: Floats, values: Floats) -> None:
        order = np.lexsort((times, rows))
        rows, times = rows[order], times[order]
        values = plain(self._kind, rows, values[order], self._memory)
        intervals = intervals_of(rows, times)
        since = np.abs(times - self.newest[rows, TIME])
        intervals = np.where(np.isnan(intervals), since, intervals)
        steps = self.tracker.grid.steps(times, intervals) if self.tracker else 0 * rows
        part = np.column_stack([rows, times, values, intervals, steps])
        self._parts.append(part[~np.isnan(values)])
        # One reading with a wrong time must not hide all later ones, so the last to come stands.
        last = np.flatnonzero(np.append(np.diff(rows), 1))
        self.newest[rows[last]] = part[last]

    def waiting(self) -> Floats:
        """By step. Those of past steps go to the tracker first."""
        if self._parts:
            waiting, self._parts = np.concatenate([self._waiting, *self._parts]), []
            self._waiting = waiting[np.argsort(waiting[:, STEP], kind="stable")][:MAX_WAITING]
        while self.tracker and len(self._waiting) and self._waiting[0, STEP] < self.next:
            step = int(self._waiting[0, STEP])
            self.tracker.late(step, self._take(step))
        return self._waiting

    def found_step(self) -> float | None:
        """The step that the readings so far keep to. It is looked for as their number grows."""
        count, series = len(self._waiting) + sum(map(len, self._parts)), len(self.agents)
        if count <= 1.25 * self._probed:
            return None
        waiting = self.waiting()
        step = regular_step(waiting[:, INTERVAL], series) if series <= MAX_SERIES else None
        if step is None:
            self._waiting = waiting[-UNTRACKED_READINGS * min(series + 1, MAX_SERIES) :]
        self._probed = len(self._waiting)
        return step

    def start(self, grid: Grid, first: int | None = None) -> None:
        waiting = self.waiting()
        for table in (waiting, self.newest):
            known = ~np.isnan(table[:, TIME])
            table[known, STEP] = grid.steps(table[known, TIME], table[known, INTERVAL])
        if first is None:
            earliest = np.full(len(self.agents), np.inf)
            np.minimum.at(earliest, waiting[:, ROW].astype(np.int64), waiting[:, STEP])
            # A clock that is years behind does not set the start.
            bound = np.quantile(earliest[earliest < np.inf], 0.5, method="higher")
            first = int(earliest[earliest >= bound - self._rules.history].min())
        self.tracker, self.next = self._tracker(grid), first
        self._parts, self._waiting = [waiting[waiting[:, STEP] >= first]], waiting[:0]

    def _take(self, step: int) -> Floats:
        """Each series' mean in the earliest step that waits."""
        end = bisect(self._waiting[:, STEP], step)
        rows, values = self._waiting[:end, ROW].astype(np.int64), self._waiting[:end, VALUE]
        if self._kind == "counter" and self.tracker:
            # An increase over several steps is no peak in the last of them.
            values = values / np.fmax(
                np.round(self._waiting[:end, INTERVAL] / self.tracker.grid.step), 1
            )
        counts = np.bincount(rows, minlength=len(self.agents))
        self._waiting = self._waiting[end:]
        return np.bincount(rows, values, len(counts)) / np.where(counts, counts, np.nan)

    def close(self) -> Floats:
        """The readings of the next step. Any more that it gets are late."""
        if not len(self.closed):
            self.waiting()
            self.closed = self._take(self.next)
        return self.closed

    def learn(self, total: Floats | None) -> None:
        assert self.tracker is not None
        self.tracker.learn(total)
        self.next, self.closed = self.next + 1, np.zeros(0)

    def columns(self) -> dict[str, Floats]:
        assert self.tracker is not None
        rows, place = self.tracker.rows, (self.next - 1) % self._rules.history
        # A reading of the open step is the level now, with the interval of the step before.
        is_fresh = self.newest[:, STEP] >= self.next
        level = np.where(is_fresh, self.newest[:, VALUE], rows.now[:, 0])
        ends = np.clip(level + (rows.now[:, 1:] - rows.now[:, :1]).T, *self._rules.range)
        figures = np.column_stack([level, *ends, rows.history.guesses[:, place, 0]])
        figures = as_bearings(figures) if self._kind == "angle" else figures
        columns = dict(zip(FIGURES, figures.T, strict=True))
        flags = dict(zip(FLAGS, rows.faults.raised.T.astype(np.float64), strict=True))
        flags["silent"] = flags["silent"] * ~is_fresh
        return columns | {"last_time": self.newest[:, TIME]} | flags

    def track(self, rows: Ints, ahead: int = 0) -> Track:
        tracker = self.tracker
        assert tracker is not None
        forecast = tracker.forecast(self.next + np.arange(ahead), rows)
        agents = [self.agents[row] for row in rows.tolist()]
        past = tracker.past(rows)
        if self._kind == "angle":
            values = np.round(past.values % 360, 9)
            past = past._replace(values=values, guesses=as_bearings(past.guesses))
            forecast = as_bearings(forecast)
        return Track(self.metric, agents, tracker.grid, past, forecast)

    def alerts(self) -> list[Alert]:
        if not self.tracker:
            return []
        return [*self.track(np.flatnonzero(self.tracker.rows.history.flags.any(axis=1))).alerts()]

    def save(self) -> dict[str, Array]:
        saved = {"waiting": self.waiting(), "newest": self.newest, "closed": self.closed}
        saved |= {"next": np.array(self.next), "memory": self._memory}
        for name in ("rows", "fleet") if self.tracker else ():
            saved |= {f"{name}.{k}": v for k, v in getattr(self.tracker, name).save().items()}
        return saved

    def restore(self, agents: list[str], grid: Grid | None, saved: Mapping[str, Array]) -> None:
        self.agents, self.next, self._memory = agents, int(saved["next"]), saved["memory"]
        self._waiting, self.newest, self.closed = saved["waiting"], saved["newest"], saved["closed"]
        if grid:
            self.tracker = self._tracker(grid)
            for name in ("rows", "fleet"):
                getattr(self.tracker, name).restore(saved, f"{name}.")
