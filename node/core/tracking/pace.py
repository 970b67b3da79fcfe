"""When a step closes at a live node. Times are those of the wall clock."""

import math
from bisect import bisect_left

import numpy as np

from colme.node.core.tracking.follower import INTERVAL, STEP, Follower
from colme.protocol.arrays import Bools, Floats, Ints

PAUSE_SECONDS = 2.0
"""The least that stragglers get after most series have reported."""
GRACE_SHARE = 0.1
"""Of a step: how much later than usual a reading may come."""
OUTLIVED = 3
"""A series that has read so many more times than most has outlived them."""


class Clock:
    """Remembers the earliest time that somebody is waiting for, so that the node can sleep."""

    def __init__(self) -> None:
        self.now, self.wake_at = -math.inf, math.inf

    def has_passed(self, moment: float) -> bool:
        if moment > self.now:
            self.wake_at = min(self.wake_at, moment)
        return moment <= self.now


class Front:
    """How far some share of the series has come, and when it got to each step."""

    def __init__(self) -> None:
        self._marks: list[tuple[float, float]] = []

    @property
    def step(self) -> float:
        return self._marks[-1][0] if self._marks else -math.inf

    @property
    def moved_at(self) -> float:
        return self._marks[-1][1] if self._marks else -math.inf

    def move(self, step: float, now: float, closed: int) -> None:
        since = min(self.reached_at(step), now)
        self._marks = [mark for mark in self._marks if closed <= mark[0] < step] + [(step, since)]

    def reached_at(self, step: float) -> float:
        place = bisect_left(self._marks, (step, -math.inf))
        return self._marks[place][1] if place < len(self._marks) else math.inf


class Pace:
    """Steps go by the readings. Once those keep up with the wall clock, it moves them on too."""

    def __init__(self, follower: Follower, clock: Clock, patience: float) -> None:
        self._follower, self._clock, self._patience = follower, clock, patience
        self.keeps_up = False
        self.peers_reached = -math.inf
        """A node whose own series have all stopped follows them, in the end."""
        self._quarter, self._most, self._survivors = Front(), Front(), Front()
        self._fresh, self._excess, self._delays = np.zeros((3, 0))
        """By series: readings since the last look, how many more than most it has had since those
        moved on, and how long after the start of its step the last one came."""
        self._arrived_at = self._spread_at = -math.inf
        """When any series last read, and when one did that had not outlived the others."""
        self._joined_at, self._marked = math.inf, -math.inf
        self._lag = self._lagged_at = math.inf
        """How far most series are behind the wall clock, and since when that has been so."""

    def arrived(self, rows: Ints) -> None:
        """Their time is that of the next look at the clock."""
        if len(self._fresh) != (series := len(self._follower.agents)):
            self._fresh, self._excess = np.zeros((2, series))
            self._delays, self._joined_at = np.full(series, np.nan), math.inf
        np.add.at(self._fresh, rows, 1)

    @property
    def _present(self) -> int:
        return int(self._follower.grid.steps(np.array(self._clock.now)))

    def _mark(self) -> None:
        follower, now, grid = self._follower, self._clock.now, self._follower.grid
        self.arrived(np.zeros(0, np.int64))
        self._joined_at, is_fresh = min(self._joined_at, now), self._fresh > 0
        if self._marked == follower.next and not is_fresh.any():
            return
        self._marked, done = follower.next, follower.done(self._present)
        votes = ((done >= follower.next) | follower.awaited()) & ~np.isnan(done)
        if votes.any():
            before, ranked = self._most.step, np.sort(done[votes])
            self._most.move(ranked[(len(ranked) - 1) // 2], now, follower.next)
            self._quarter.move(ranked[3 * (len(ranked) - 1) // 4], now, follower.next)
            if self._most.step != before and is_fresh.any():
                self._excess[:] = 0
                self._compare_with_wall_clock()
        if is_fresh.any():
            self._arrived_at = now
            self._spread_at = now if (self._excess[is_fresh] <= OUTLIVED).any() else self._spread_at
            self._excess += (
                self._fresh
                - np.sort(self._fresh[votes | is_fresh])[((votes | is_fresh).sum() - 1) // 2]
            )
            steps = np.nan_to_num(follower.newest[is_fresh, STEP]).astype(np.int64)
            self._delays[is_fresh], self._fresh[:] = now - grid.starts(steps), 0
        furthest = np.fmax.reduce(done[self._excess > OUTLIVED], initial=-math.inf)
        self._survivors.move(float(furthest), now, follower.next)

    def _compare_with_wall_clock(self) -> None:
        now, grid = self._clock.now, self._follower.grid
        lag, slack = (
            now - float(grid.starts(np.array(int(self._most.step)))),
            grid.step + PAUSE_SECONDS,
        )
        if abs(lag - self._lag) > slack:
            self._lag, self._lagged_at = lag, now
        if lag < -slack:
            self.keeps_up = False
        elif lag < grid.step + slack and now - self._lagged_at >= grid.step / 2:
            self.keeps_up = True

    def overdue_at(self, step: int) -> float:
        """Readings get as long as their series took last time, unless its clock is a step off."""
        if not self.keeps_up:
            return math.inf
        follower, grid = self._follower, self._follower.grid
        delays: Floats = np.full(1, grid.step)
        known: Bools = np.abs(self._delays) < 2 * grid.step + PAUSE_SECONDS
        if known.any() and len(known) == len(follower.agents):
            is_frequent = follower.newest[known, INTERVAL] < 0.6 * grid.step
            delays = np.maximum(self._delays[known], is_frequent * grid.step)
        delay = delays[delays < np.median(delays) + 0.9 * grid.step].max()
        grace = max(GRACE_SHARE * grid.step, PAUSE_SECONDS)
        return float(grid.starts(np.array(step)) + delay + grace)

    def is_awaited(self, step: int, asked_at: float) -> bool:
        """Whether peers that have asked for this step or a later one should wait for this node."""
        follower, passed = self._follower, self._clock.has_passed
        self._mark()
        is_fed = not passed(self._arrived_at + self._patience)
        if step == follower.next:
            return self.keeps_up or is_fed or not passed(asked_at + PAUSE_SECONDS)
        # If it moves no faster than the wall clock, then one of the two has a wrong clock.
        is_steady = self._most.moved_at - self._lagged_at > 2 * (follower.grid.step + PAUSE_SECONDS)
        if is_steady and step > self._most.step + 3 + PAUSE_SECONDS / follower.grid.step:
            return False
        is_coming = is_fed or self._most.step >= follower.next
        return is_coming and not passed(asked_at + 2 * self._patience)

    def closes(self) -> bool:
        """Whether the next step does. An empty stretch that outlasts history is skipped."""
        follower = self._follower
        if len(follower.closed):
            return True
        waiting = follower.waiting()
        self._mark()
        if not self._clock.has_passed(self._joined_at + PAUSE_SECONDS):
            return False
        resumes = waiting[0, STEP] if len(waiting) else math.inf
        through = self._closes_through(follower.next, has_readings=resumes == follower.next)
        if min(resumes, through) > follower.next + follower.rules.history:
            follower.next = int(min(resumes, through))
        return through >= follower.next

    def _closes_through(self, step: int, *, has_readings: bool) -> float:
        """The furthest step that is known to be over, if this one is."""
        follower, passed, patience = self._follower, self._clock.has_passed, self._patience
        most, survivors, present = self._most, self._survivors, self._present
        awaited = follower.awaited()
        if has_readings and awaited.any() and (follower.done(present)[awaited] >= step).all():
            return step
        # What has queued up at a broker while this node was away gets time to come in.
        is_long_past = step < present - 2 - PAUSE_SECONDS / follower.grid.step
        if self.keeps_up and not (is_long_past and not passed(most.moved_at + PAUSE_SECONDS)):
            return max(step, present - 2) if passed(self.overdue_at(step)) else -math.inf
        # After a restart, its own readings may be on their way from a broker's queue.
        idle_since = max(self._arrived_at, self._joined_at)
        if most.step >= step:
            # Where readings trickle in, the second half gets longer than the first took.
            since = most.reached_at(step)
            pause = max(PAUSE_SECONDS, 3 * (since - self._quarter.reached_at(step)))
            if passed(min(since + pause, most.reached_at(step + 1) + patience)):
                return most.step
        elif survivors.step > step and (has_readings or survivors.step <= present + 1):
            if passed(max(self._spread_at, survivors.reached_at(step + 1)) + patience):
                return survivors.step
        elif step <= self.peers_reached and passed(idle_since + 3 * patience):
            return self.peers_reached
        return -math.inf
