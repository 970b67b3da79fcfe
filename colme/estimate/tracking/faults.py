"""Which series is wrong: it has left its peers, it repeats itself, or it is overdue."""

from typing import Final

import numpy as np

from colme.estimate.tracking.state import Part, fade, within
from colme.protocol.arrays import Bools, Floats

FLAGS: Final = ("shifted", "stuck", "silent")
MEMORY = 1000

SETTLED = 48
"""How many readings show what is usual for a series."""
LEAST_RUN = 8
WILD = 4
"""A reading this many times further from the mean than any before is wild."""

RATES = np.array([1 / 10, 1 / 30])
CLIP = 5
"""In mean errors, so that one spike is no shift."""
LIMIT = 5.7
"""A mean residual this many times its usual size is a shift."""
SUSPECT = 0.55
"""From this share of the limit on, a series and its peers stop learning from each other."""
FLOOR = 0.5
"""Keeps the usual size near what independent residuals would give, or above."""
CAP = 2
DELAY = 16
CALM_READINGS = 6


class Spells(Part):
    """The two longest so far. What has happened twice is a habit, and once is not."""

    def __init__(self, series: int) -> None:
        self.longest, self.habit = np.zeros(series), np.zeros(series)

    def note(self, length: Floats) -> None:
        keep = 1 - 0.1 / MEMORY
        self.habit = np.maximum(keep * self.habit, np.minimum(length, self.longest))
        self.longest = np.maximum(keep * self.longest, length)


class Watch(Part):
    """What a series can tell by itself."""

    def __init__(self, series: int) -> None:
        self.count, self.age, self.interval = np.zeros(series), np.zeros(series), np.ones(series)
        self.gaps, self.runs = Spells(series), Spells(series)
        self.last = np.full(series, np.nan)
        self.run = np.zeros(series)
        """How many readings in a row have been the same."""
        self.extreme = np.zeros(series)
        self.wild = np.zeros(series)
        """How many readings in a row have been wild."""

    @property
    def silent(self) -> Bools:
        return (self.age > np.maximum(3 * self.interval, 1.5 * self.gaps.habit)) & (self.count > 2)

    @property
    def stuck(self) -> Bools:
        too_long = self.run > np.maximum(2 * self.runs.habit + 1, LEAST_RUN)
        return too_long & (self.count - self.run >= SETTLED / 2) & (self.runs.habit > 0)

    def heard_from(self, seen: Bools, ago: int = 0) -> None:
        age, again = self.age - ago, seen & (self.count > 0)
        self.gaps.note(age * again)
        usual = np.where(self.count > 3, np.minimum(age, 3 * self.interval), age)
        fade(self.interval, usual, again / np.minimum(np.maximum(self.count, 1), SETTLED))
        self.count += seen
        self.age = np.where(seen, ago, self.age)

    def is_wild(self, readings: Floats, mean: Floats) -> Bools:
        far = np.abs(readings - mean) > WILD * self.extreme
        return far & (self.count > SETTLED / 4) & (self.extreme > 0)

    def see(self, readings: Floats, mean: Floats, least: Floats, shifted: Bools) -> None:
        """Go on by a step. A reading is NaN where there is none."""
        seen = ~np.isnan(readings)
        self.age += 1
        self.heard_from(seen)
        changed = seen & (readings != self.last)
        self.runs.note(self.run * changed)
        self.run = np.where(changed, 1, self.run + seen)
        self.last = np.where(seen, readings, self.last)

        far = np.where(seen, np.abs(readings - mean), 0)
        shrunk = (readings > 0) & (readings < least / WILD**3) & (self.count > SETTLED)
        wild = self.is_wild(readings, mean) | shrunk
        # Spikes that come again and again are the series' way.
        self.extreme *= np.where(seen & ~wild & (self.wild == 1), 2, 1 - 2 * seen / MEMORY)
        self.wild = np.where(seen, (self.wild + 1) * wild, self.wild)
        self.extreme = np.maximum(self.extreme, far * (self.believed & ~shifted & (self.count > 1)))

    @property
    def believed(self) -> Bools:
        """Wild readings count once they have lasted, unless peers have spoken against them."""
        believed: Bools = (self.wild == 0) | (self.wild > 2)
        return believed


class Shifts(Part):
    """Judges fading means of the residual against peers by how large they used to be."""

    def __init__(self, series: int) -> None:
        self.raised, self.suspect = np.zeros(series, bool), np.zeros(series, bool)
        self.count = np.zeros(series)
        self.means = np.zeros((series, len(RATES)))
        self.squares = np.zeros((series, 3, len(RATES)))
        """Their mean squares now and at the last two multiples of DELAY. The oldest is used,
        since a young fault has not swollen it."""
        self.evidence, self.calm = np.zeros(series), np.zeros(series)
        self.size = np.zeros(series)
        """The peak of the quick mean. The flag falls when two thirds of that have gone."""

    def judge(self, residual: Floats, judged: Bools, wild: Floats, unease: Floats) -> None:
        """`residual` is in mean errors, and `unease` is the mean evidence of the peers."""
        settled = self.count >= SETTLED
        fade(self.means, within(residual, CLIP)[:, None], judged[:, None] * RATES)
        usual = np.sqrt(self.squares[:, -1] + FLOOR * RATES)
        usual *= (1 + SETTLED / 2 / (self.count + 1))[:, None]
        sizes = np.abs(self.means) / usual
        self.evidence = sizes.max(axis=1) * settled
        # When many are off at once, it is the world that has changed.
        allowance = np.maximum(unease / 1.3, 1)
        self.suspect = self.evidence > SUSPECT * LIMIT * allowance
        leapt = (wild >= 2) & (unease < LIMIT / 2)
        grows = ~self.raised | (np.abs(self.means[:, 0]) > np.abs(self.size))
        self.size = np.where(grows, self.means[:, 0], self.size)
        back = (self.means[:, 0] * self.size < self.size**2 / 3) | (sizes[:, 0] < 1.5)
        back &= wild == 0
        self.calm = np.where(judged, (self.calm + 1) * back, self.calm)
        cleared = self.raised & (self.calm >= CALM_READINGS)
        self.raised |= judged & (leapt | (self.evidence > LIMIT * allowance))
        self.raised &= ~cleared
        self.means[cleared], self.calm[~self.raised] = 0, 0

        learns = judged & ~self.raised
        self.count += learns
        rate = learns / np.minimum(np.maximum(self.count, 1), MEMORY)
        bound = np.where(settled[:, None], CAP * usual, CLIP)
        fade(self.squares[:, 0], within(self.means, bound) ** 2, rate[:, None])
        due = learns & ~self.suspect & (self.count % DELAY == 0)
        self.squares[due, 1:] = self.squares[due, :-1]


class Faults(Part):
    def __init__(self, series: int) -> None:
        self.watch, self.shifts = Watch(series), Shifts(series)

    @property
    def faulty(self) -> Bools:
        return self.shifts.raised | self.watch.stuck

    @property
    def raised(self) -> Bools:
        """A column for each of FLAGS. One fault is one alert."""
        stuck, silent = self.watch.stuck, self.watch.silent
        return np.column_stack([self.shifts.raised & ~stuck, stuck, silent])

    @property
    def unease(self) -> Floats:
        return np.where(self.watch.wild > 0, LIMIT, np.minimum(self.shifts.evidence, LIMIT))
