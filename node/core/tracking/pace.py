"""When a step closes at a live node. Times are those of the wall clock."""

import math

import numpy as np

from colme.node.core.tracking.follower import INTERVAL, STEP, Follower
from colme.protocol.arrays import Ints

PAUSE_SECONDS = 2.0
"""How long stragglers get after most series have reported."""
GRACE_SHARE = 0.1
"""Of a step: how long after its end a reading may still be on its way."""


class Pace:
    """Steps go by the readings. Once those keep up with the wall clock, it moves them on too."""

    def __init__(self, follower: Follower, patience: float) -> None:
        self._follower, self._patience = follower, patience
        self.keeps_up = False
        self._arrivals = np.zeros(0)
        self._arrived_at = self._joined_at = math.inf
        self._marks: list[tuple[float, float, bool]] = []
        """When, which step the middle one of the active series had reached, and if most are."""
        self._reached, self._is_majority = -math.inf, False
        self._is_marked = False
        self.peers_reached = -math.inf
        """A node whose own series have all stopped follows them, in the end."""

    def arrived(self, rows: Ints) -> None:
        """Their time is that of the next look at the clock."""
        if len(self._arrivals) != len(self._follower.agents):
            self._arrivals, self._joined_at = np.full(len(self._follower.agents), -np.inf), math.inf
        self._arrivals[rows] = math.inf
        self._is_marked = False

    def _mark(self, now: float) -> None:
        follower, tracker = self._follower, self._follower.tracker
        assert tracker is not None
        self._arrived_at, self._joined_at = now, min(self._joined_at, now)
        steps, self._arrivals = follower.newest[:, STEP], np.minimum(self._arrivals, now)
        is_active = ~np.isnan(steps)
        if len(self._arrivals) == len(steps):
            is_active &= self._arrivals > self._arrived_at - self._patience
        if is_active.any():
            middle = float(np.quantile(steps[is_active], 0.5, method="lower"))
            is_majority = 2 * is_active.sum() > (~tracker.rows.faults.watch.silent).sum()
            self._marks.append((now, middle, bool(is_majority)))
            ahead = middle - int(tracker.grid.steps(np.array(now)))
            self.keeps_up = abs(ahead) <= 1 or (self.keeps_up and not (is_majority and ahead > 1))
        self._is_marked = True

    def overdue_at(self, step: int) -> float:
        """By the wall clock, or never."""
        assert self._follower.tracker is not None
        grid = self._follower.tracker.grid
        grace = min(max(GRACE_SHARE * grid.step, PAUSE_SECONDS), grid.step)
        return float(grid.starts(np.array(step + 1))) + grace if self.keeps_up else math.inf

    def is_awaited(self, step: int, waited: float, now: float) -> bool:
        """Whether peers that have asked for this step or a later one should wait for this node."""
        is_active = not self._is_marked or now < self._arrived_at + self._patience
        if step == self._follower.next:
            return self.keeps_up or is_active or waited < PAUSE_SECONDS
        # One that stays steps behind may have a wrong clock.
        return (is_active or len(self._follower.waiting()) > 0) and waited < 2 * self._patience

    def closes(self, now: float) -> bool:
        """Whether the next step does."""
        follower, tracker = self._follower, self._follower.tracker
        assert tracker is not None
        if len(follower.closed):
            return True
        if not self._is_marked:
            self._mark(now)
        while self._marks and self._marks[0][0] <= now - PAUSE_SECONDS:
            _, self._reached, self._is_majority = self._marks.pop(0)
        if now < self._joined_at + PAUSE_SECONDS:
            return False
        step, waiting, newest = follower.next, follower.waiting(), follower.newest
        has_readings = bool(len(waiting)) and waiting[0, STEP] == step
        # A series that reads several times in a step is done only when it reads in the next.
        is_done = newest[:, STEP] >= step + (newest[:, INTERVAL] < 0.6 * tracker.grid.step)
        is_excused = tracker.rows.faults.watch.silent | np.isnan(newest[:, STEP])
        if has_readings and (is_done | is_excused).all() and (is_done & ~is_excused).any():
            return True
        if self.keeps_up:
            # What has queued up at a broker while this node was away gets time to come in.
            is_catching_up = bool(self._marks) and self._marks[-1][1] < step and not has_readings
            return now >= self.overdue_at(step) and not is_catching_up
        is_under_way = step == self._reached and (~is_done & (newest[:, STEP] == step)).any()
        if step <= self._reached and not is_under_way and (self._is_majority or has_readings):
            return True
        return step <= self.peers_reached and now > self._arrived_at + 3 * self._patience

    def skip(self, most: int) -> None:
        """Leave out a stretch with no readings that is longer than `most` steps."""
        follower = self._follower
        if len(waiting := follower.waiting()) and self._is_majority:
            resumes = int(min(waiting[0, STEP], self._reached))
            follower.next = resumes if resumes > follower.next + most else follower.next
