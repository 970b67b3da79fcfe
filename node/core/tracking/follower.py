"""A node's series of one metric: the readings that wait for their step, and their tracker."""

import zlib
from bisect import bisect
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from colme.estimate.tracking.blur import Cover
from colme.estimate.tracking.faults import FLAGS
from colme.estimate.tracking.grid import ENOUGH_INTERVALS, Grid, intervals_of, regular_step
from colme.estimate.tracking.kinds import as_bearings, plain
from colme.estimate.tracking.rows import Rules
from colme.estimate.tracking.tracker import Tracker
from colme.estimate.tracking.tracks import MOST_AHEAD, Track
from colme.node.core.tracking import pages
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.estimate import time_text
from colme.protocol.series import Series
from colme.protocol.tracking import Alert

MAX_WAITING = 2**22
LEAP = 3
"""In steps."""
UNTRACKED_READINGS = 16
"""So many a series are kept while no step has been found."""
FIGURES = ("now", "now_low", "now_high", "expected")
COLUMNS = {*FIGURES, "last_time", *FLAGS}
ROW, TIME, VALUE, INTERVAL, STEP = range(5)


class Follower:
    def __init__(self, metric: str, rules: Rules, kind: str) -> None:
        self.metric, self.rules, self._kind = metric, rules, kind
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
        self.is_irregular = False
        """Whether enough readings have shown no step."""
        self.ended: list[Alert] = []
        """Those from before a reset, which the history no longer shows."""
        self.pages = pages.Pages()
        self._told: tuple[Cover | None, bool] = None, True

    @property
    def grid(self) -> Grid:
        assert self.tracker is not None
        return self.tracker.grid

    @property
    def has_begun(self) -> bool:
        return self.tracker is not None and self.tracker.step is not None

    @property
    def furthest_ahead(self) -> int:
        """How many forecasts results keep, which is fewer for a short or a wide table."""
        return max(min(MOST_AHEAD, 4 * self.rules.history, 10**6 // len(self.agents)), 48)

    def _tracker(self, grid: Grid) -> Tracker:
        keys = np.array([zlib.crc32(name.encode(errors="replace")) for name in self.agents], int)
        return Tracker(grid, keys, self.rules)

    def seat(self, agents: list[str], afresh: frozenset[str] = frozenset()) -> None:
        """Series keep what is known of them, by name."""
        if agents == self.agents and not afresh:
            return
        self.ended = [alert for alert in self.ended if alert.agent in agents]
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
        self.closed = moved(self.closed) if len(self.closed) and len(kept) else np.zeros(0)
        self.tracker, self._probed = None, min(self._probed, len(self._waiting))
        self.pages.start_over()
        if former and len(kept):
            self.tracker = self._tracker(former.grid)
            self.tracker.rows.copy_rows(targets[kept], former.rows.save(), kept)
            self.tracker.fleet = former.fleet

    def add(self, rows: Ints, times: Floats, values: Floats) -> None:
        order = np.lexsort((times, rows))
        rows, times = rows[order], times[order]
        since = times - self.newest[rows, TIME]
        is_newer = ~(since < 0) | self._may_be_wrong(rows)
        # An older total says nothing of an increase, and would pass for a reset.
        used = is_newer | (self._kind != "counter")
        rows, times, since, is_newer = rows[used], times[used], since[used], is_newer[used]
        values = plain(self._kind, rows, values[order][used], self._memory)
        intervals = intervals_of(rows, times)
        intervals = np.fmin(intervals, np.where(since >= 0, since, np.nan))
        steps = self.tracker.grid.steps(times, intervals) if self.tracker else 0 * rows
        part = np.column_stack([rows, times, values, intervals, steps])
        self._parts.append(part[~np.isnan(values)])
        last = np.flatnonzero(np.diff(rows, append=-1) * is_newer)
        self.newest[rows[last]] = part[last]

    def _may_be_wrong(self, rows: Ints) -> Bools:
        """Whether the newest reading is so far ahead that it must not hide those that follow."""
        times, intervals = self.newest[:, TIME], self.newest[rows, INTERVAL]
        if not self.tracker:
            return np.full(len(rows), self._kind != "counter")
        usual, margin = (
            np.nan_to_num(np.sort(times)[(np.isfinite(times).sum() - 1) // 2]),
            LEAP * self.grid.step,
        )
        is_ahead: Bools = (times[rows] > usual + margin) | (intervals > margin)
        is_ahead &= self.newest[rows, STEP] >= self.next
        return is_ahead

    def done(self, present: int) -> Floats:
        """The last step for which each series has given all, or NaN. `present` is the wall's."""
        grid, steps = self.grid, self.newest[:, STEP].copy()
        times, intervals = self.newest[:, TIME], self.newest[:, INTERVAL]
        # One that reads several times in a step is done when its next reading is due in another.
        often = np.flatnonzero((intervals > 0) & (intervals < 0.6 * grid.step))
        steps[often] = grid.steps(times[often] + intervals[often], intervals[often]) - 1
        # A leap into the future, or past all history, counts once a second reading confirms it.
        leaps = np.round(intervals / grid.step)
        is_odd = (leaps > LEAP) & ((steps > present + 1) | (leaps > self.rules.history))
        done: Floats = np.where(is_odd, steps - leaps, steps)
        return done

    def awaited(self) -> Bools:
        """The series that are neither gone, nor so slow that they will skip the next step."""
        assert self.tracker is not None
        watch, last = self.tracker.rows.faults.watch, self.newest[:, INTERVAL] / self.grid.step
        is_gone = watch.silent | (watch.age > LEAP * watch.interval) & (watch.count <= 2)
        is_gone &= (watch.count > 0) | (self.newest[:, STEP] < self.next - LEAP)
        is_due = watch.age + 1 >= np.floor(np.fmin(watch.interval, last) + 0.2)
        awaited: Bools = is_due & ~is_gone & ~np.isnan(self.newest[:, STEP])
        return awaited

    def waiting(self) -> Floats:
        """By step. Those of past steps go to the tracker first."""
        if self._parts:
            waiting, self._parts = np.concatenate([self._waiting, *self._parts]), []
            self._waiting = waiting[np.argsort(waiting[:, STEP], kind="stable")][:MAX_WAITING]
        while self.tracker and len(self._waiting) and self._waiting[0, STEP] < self.next:
            step = int(self._waiting[0, STEP])
            self.tracker.late(step, readings := self._take(step))
            self.pages.note(step, readings, None)
        return self._waiting

    def found_step(self) -> float | None:
        """The step that the readings so far keep to. It is looked for as their number grows."""
        count, series = len(self._waiting) + sum(map(len, self._parts)), len(self.agents)
        if count <= 1.25 * self._probed:
            return None
        waiting = self.waiting()
        step = regular_step(waiting[:, INTERVAL], series)
        self.is_irregular = step is None and len(waiting) > 2 * ENOUGH_INTERVALS * series
        if step is None:
            self._waiting = waiting[-UNTRACKED_READINGS * (series + 1) :]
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
            first = int(earliest[earliest >= bound - self.rules.history].min())
        self.tracker, self.next, self.is_irregular = self._tracker(grid), first, False
        self._parts, self._waiting = [waiting[waiting[:, STEP] >= first]], waiting[:0]

    def _take(self, step: int) -> Floats:
        """The readings of the earliest step that waits."""
        end = bisect(self._waiting[:, STEP], step)
        taken, self._waiting = self._waiting[:end], self._waiting[end:]
        return self._merged(taken)

    def _merged(self, taken: Floats) -> Floats:
        """Each series' mean, or a counter's increase in a step. NaN where it has no reading."""
        rows, series = taken[:, ROW].astype(np.int64), len(self.agents)
        is_valid = (taken[:, VALUE] >= self.rules.low) & (taken[:, VALUE] <= self.rules.high)
        # An invalid reading is evidence of a fault, but must not spoil valid ones beside it.
        used = is_valid | (np.bincount(rows, is_valid, series)[rows] == 0)
        rows, taken = rows[used], taken[used]
        counts = np.bincount(rows, minlength=series).astype(np.float64)
        if self._kind == "counter":
            spans = np.bincount(rows, np.nan_to_num(taken[:, INTERVAL]), series) / self.grid.step
            counts = np.where(spans > 0.8, np.round(spans), np.where(spans > 0, spans, counts))
        return np.bincount(rows, taken[:, VALUE], series) / np.where(counts, counts, np.nan)

    def close(self) -> Floats:
        """The readings of the next step. Any more that it gets are late."""
        if not len(self.closed):
            self.waiting()
            self.closed = self._take(self.next)
        return self.closed

    def terms(self, cover: Cover | None, *, shared: bool) -> Floats:
        assert self.tracker is not None
        self._told = cover, shared
        return self.tracker.terms(self.next, self.closed, cover, shared=shared)

    def learn(self, total: Floats | None) -> None:
        assert self.tracker is not None
        self.tracker.learn(total)
        self.pages.note(self.next, self.closed, (*self._told, total))
        self.next, self.closed = self.next + 1, np.zeros(0)

    def columns(self) -> dict[str, Floats]:
        assert self.tracker is not None
        rows, place = self.tracker.rows, (self.next - 1) % self.rules.history
        # A reading of the open step is the level now, with the interval of the step before.
        is_fresh = self.newest[:, STEP] >= self.next
        latest = self._merged(self.newest[is_fresh])
        is_valid = (latest >= self.rules.low) & (latest <= self.rules.high)
        level = np.where(is_valid, latest, rows.now[:, 0])
        ends = np.clip(level + (rows.now[:, 1:] - rows.now[:, :1]).T, *self.rules.range)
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

    def alerts(self, unit_of: Callable[[Series], str]) -> list[Alert]:
        if not self.tracker:
            return self.ended
        oldest = self._start_of(self.next - self.rules.history)
        self.ended = [alert for alert in self.ended if (alert.end or "") > oldest]
        track = self.track(np.flatnonzero(self.tracker.rows.history.flags.any(axis=1)))
        units = {name: unit_of(Series(name, self.metric)) for name in track.agents}
        return [*track.alerts(units), *self.ended]

    def end_alerts(self, agents: frozenset[str], unit_of: Callable[[Series], str]) -> None:
        """Keep those of series that are about to start afresh."""
        if self.has_begun and agents:
            own = [alert for alert in self.alerts(unit_of) if alert.agent in agents]
            self.ended = [alert for alert in self.ended if alert.agent not in agents]
            now = self._start_of(self.next)
            self.ended += [alert.model_copy(update={"end": alert.end or now}) for alert in own]

    def _start_of(self, step: int) -> str:
        return time_text(float(self.grid.starts(np.array([step]))[0]))

    def save(self) -> dict[str, Array]:
        """All but the tracker, which is in pages."""
        saved = {"waiting": self.waiting(), "newest": self.newest, "closed": self.closed}
        return saved | {"next": np.array(self.next), "memory": self._memory}

    def restore(
        self,
        agents: list[str],
        grid: Grid | None,
        saved: Mapping[str, Array],
        stored: Iterable[bytes],
    ) -> None:
        self.agents, self.next, self._memory = agents, int(saved["next"]), saved["memory"]
        self._waiting, self.newest, self.closed = saved["waiting"], saved["newest"], saved["closed"]
        if grid:
            self.tracker = self._tracker(grid)
            pages.restore(self.tracker, stored)
