"""Which series is wrong: it has left its peers, it repeats itself, or it is overdue."""

from typing import Final

import numpy as np

from colme.estimate.repeats import LEAST_RUN
from colme.estimate.tracking.state import TINY, Part, fade, within
from colme.protocol.arrays import Bools, Floats

FLAGS: Final = ("shifted", "stuck", "silent")
MEMORY = 1000

SETTLED = 48
"""How many readings show what is usual for a series."""
WILD = 4
"""A reading this many times further from the mean than any before is wild."""

QUICK, SLOW = 1 / 10, 1 / 30
"""The rates of the two means of the residual. The slow one raises the flag. The quick one stops
the learning in time, and lowers the flag."""
LIMIT = 4.5
"""A slow mean this many times its usual size is a shift."""
CLIP, LARGEST = 2, 8
"""No residual counts for more than so many limits, or mean errors. A few bursts are no shift."""
LEAST_USUAL = 0.05
"""A square. It keeps the usual size above what independent residuals would give."""
SUSPECT = 0.45
"""From this share of the limit on, a series and its peers stop learning from each other."""
UNEASE = 1.5
"""Where the peers' mean evidence is above this, the limit rises with it."""
SPAN = 24
"""A floor is the lowest of so many readings."""
LEAST_FLOOR = 0.2
"""In deviations of the readings: how much a floor may be taken to vary at the least."""
WITNESS = 2.5
"""A floor that has risen multiplies the evidence of the peers by at most this."""
LEAP, LEAP_READINGS = 3, 4
"""So many residuals in a row, each so many times the largest that is a habit, need no mean."""
DELAY = 16
CALM_READINGS = 6


class Spells(Part):
    """The two longest so far. What has happened twice is a habit, and once is not."""

    def __init__(self, series: int, memory: float = 10 * MEMORY) -> None:
        self.longest, self.habit = np.zeros(series), np.zeros(series)
        self._keep = 1 - 1 / memory

    def note(self, length: Floats) -> None:
        self.habit = np.maximum(self._keep * self.habit, np.minimum(length, self.longest))
        self.longest = np.maximum(self._keep * self.longest, length)


class Watch(Part):
    """What a series can tell by itself."""

    def __init__(self, series: int) -> None:
        self.count, self.age, self.interval = np.zeros(series), np.zeros(series), np.ones(series)
        self.gaps, self.runs = Spells(series), Spells(series)
        self.last = np.full(series, np.nan)
        self.run = np.zeros(series)
        """How many readings in a row have been the same."""
        self.caught = np.zeros(series, bool)
        """Whether the peers have shown that this run is a fault."""
        self.extreme = np.zeros(series)
        self.wild = np.zeros(series)
        """How many readings in a row have been wild."""

    @property
    def silent(self) -> Bools:
        return (self.age > np.maximum(3 * self.interval, 1.5 * self.gaps.habit)) & (self.count > 2)

    @property
    def stuck(self) -> Bools:
        too_long = self.run > np.maximum(2 * self.runs.habit + 1, LEAST_RUN)
        is_known = (self.count - self.run >= SETTLED / 2) & (self.runs.habit > 0)
        return too_long & is_known | self.caught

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
        self.caught &= ~changed

        far = np.where(seen, np.abs(readings - mean), 0)
        shrunk = (readings > 0) & (readings < least / WILD**3) & (self.count > SETTLED)
        wild = self.is_wild(readings, mean) | shrunk
        # Bursts that come again and again are the series' way.
        self.extreme *= np.where(seen & ~wild & (self.wild > 0), 2, 1 - 2 * seen / MEMORY)
        self.wild = np.where(seen, (self.wild + 1) * wild, self.wild)
        self.extreme = np.maximum(self.extreme, far * (self.believed & ~shifted & (self.count > 1)))

    @property
    def believed(self) -> Bools:
        """Wild readings count once they have lasted, unless peers have spoken against them."""
        believed: Bools = (self.wild == 0) | (self.wild > 2)
        return believed


class Usual(Part):
    """Means of some figures as they were a while ago, before a young fault could swell them."""

    def __init__(self, series: int, figures: int) -> None:
        self.count = np.zeros(series)
        self.means = np.zeros((series, 3, figures))
        """Now, and at the last two multiples of DELAY."""

    @property
    def past(self) -> Floats:
        return self.means[:, -1].T

    def learn(self, figures: list[Floats], learns: Bools, sound: Bools) -> None:
        self.count += learns
        rate = learns / np.clip(self.count, 1, MEMORY)
        fade(self.means[:, 0], np.column_stack(figures), rate[:, None])
        due = learns & sound & (self.count % DELAY == 0)
        self.means[due, 1:] = self.means[due, :-1]


class Floor(Part):
    """Bursts above a base load hide an offset in the mean, and leave it plain in the lowest."""

    def __init__(self, series: int) -> None:
        self.recent = np.full((series, SPAN), np.nan)
        """The last readings, newest first."""
        self.usual = Usual(series, 3)
        """The floor, and the squared distances of the floor and the readings from their means."""

    def rise(self, readings: Floats, judged: Bools) -> Floats:
        """In its usual deviations."""
        self.recent[judged] = np.column_stack([readings, self.recent[:, :-1]])[judged]
        mean, variance, spread = self.usual.past
        usual = np.sqrt(variance + LEAST_FLOOR**2 * spread) + TINY
        rise: Floats = np.fmax(self.recent.min(axis=1) - mean, 0) / usual
        return rise * (self.usual.count >= SETTLED)

    def learn(self, learns: Bools, sound: Bools) -> None:
        learns = learns & ~np.isnan(self.recent[:, -1])
        recent = np.where(learns[:, None], self.recent, 0)
        floor = recent.min(axis=1)
        off = (floor - self.usual.means[:, 0, 0]) * (self.usual.count > 0)
        self.usual.learn([floor, off**2, recent.var(axis=1)], learns, sound)


class Shifts(Part):
    """Judges a fading mean of the residual against peers by how large it used to be."""

    def __init__(self, series: int) -> None:
        self.raised, self.suspect = np.zeros(series, bool), np.zeros(series, bool)
        self.quick, self.slow = np.zeros(series), np.zeros(series)
        self.usual, self.floor = Usual(series, 1), Floor(series)
        self.evidence, self.calm = np.zeros(series), np.zeros(series)
        self.leeway = np.zeros(series)
        self.peaks, self.far = Spells(series, 4 * SETTLED), np.zeros(series)
        """The largest residuals, and how many in a row have been far beyond them."""
        self.leapt = np.zeros(series, bool)
        self.size = np.zeros(series)
        """The peak of the quick mean. The flag falls when two thirds of that have gone."""

    def judge(self, residual: Floats, judged: Bools, watch: Watch, unease: Floats) -> None:
        """`residual` is in mean errors, and `unease` is the mean evidence of the peers."""
        count, wild = self.usual.count, watch.wild
        usual = np.sqrt(self.usual.past[0] + LEAST_USUAL) * (1 + SETTLED / 2 / (count + 1))
        self._note_leaps(np.abs(residual), judged)
        bound = np.where(self.raised & (self.far > 0), LARGEST, CLIP * LIMIT * usual)
        residual = within(residual, np.minimum(bound, LARGEST))
        fade(self.quick, residual, np.where(judged, QUICK, 0))
        fade(self.slow, residual, np.where(judged, SLOW, 0))
        # Weather moves a floor too, so it counts only as far as the peers agree.
        rise = np.minimum(self.floor.rise(watch.last, judged), WITNESS * self.slow / usual)
        lasting = np.maximum(np.abs(self.slow) / usual, rise) * (count >= SETTLED)
        early = np.abs(self.quick) / usual * np.sqrt(SLOW / QUICK) * (count >= SETTLED)
        self.evidence = np.maximum(lasting, early)
        # When many are off at once, the world has changed, and some take longer to learn it.
        self.leeway = np.maximum(unease / UNEASE - 1, self.leeway * (1 - 0.5 / SETTLED))
        limit = LIMIT * (1 + self.leeway)
        self.suspect = (self.evidence > SUSPECT * limit) | (self.far > 0) & (unease < UNEASE)
        leapt = (wild >= 2) & (unease < LIMIT / 2)
        leapt |= (self.far >= LEAP_READINGS) & (self.leeway < 0.1)
        self.leapt |= judged & leapt
        grows = ~self.raised | (np.abs(self.quick) > np.abs(self.size))
        self.size = np.where(grows, self.quick, self.size)
        back = (self.quick * self.size < self.size**2 / 3) & (wild == 0)
        # After a leap the mean is plain enough, and a floor would only follow the weather.
        back &= self.leapt | (rise < LIMIT / 2)
        self.calm = np.where(judged, (self.calm + 1) * back, self.calm)
        self.raised |= self.leapt | judged & (lasting > limit)
        self.clear(self.raised & (self.calm >= CALM_READINGS))
        self.calm *= self.raised

        learns = judged & ~self.raised
        square = within(self.slow, np.where(count >= SETTLED, 2 * usual, LARGEST)) ** 2
        self.usual.learn([square], learns, ~self.suspect)
        self.floor.learn(learns & (wild == 0), ~self.suspect)

    def _note_leaps(self, distance: Floats, judged: Bools) -> None:
        is_far = (distance > LEAP * self.peaks.habit) & (self.usual.count >= SETTLED)
        self.far = np.where(judged, (self.far + 1) * is_far, self.far)
        # Only the start of a leap is noted, so that it takes two to make a habit.
        counts = judged & ~self.raised & (self.far <= 1) & (self.usual.count > DELAY)
        self.peaks.note(distance * counts)

    def clear(self, which: Bools) -> None:
        self.raised[which] = self.leapt[which] = False
        self.slow[which] = self.quick[which] = self.far[which] = 0
        self.floor.recent[which] = np.nan


class Faults(Part):
    """One fault is one alert, which keeps the name under which it was raised."""

    def __init__(self, series: int) -> None:
        self.watch, self.shifts = Watch(series), Shifts(series)

    def judge(self, residual: Floats, judged: Bools, unease: Floats) -> None:
        watch, shifts, was_shifted = self.watch, self.shifts, self.shifts.raised.copy()
        shifts.judge(residual, judged & ~watch.stuck, watch, unease)
        # A frozen series may leave its peers before its run is long enough to tell by itself.
        repeats = watch.run >= np.where(watch.wild >= 2, watch.wild, watch.runs.habit + 2)
        watch.caught |= shifts.raised & ~was_shifted & repeats
        shifts.clear(watch.stuck & ~was_shifted)

    @property
    def faulty(self) -> Bools:
        return self.shifts.raised | self.watch.stuck

    @property
    def raised(self) -> Bools:
        """A column for each of FLAGS."""
        shifted = self.shifts.raised
        return np.column_stack([shifted, self.watch.stuck & ~shifted, self.watch.silent])

    @property
    def unease(self) -> Floats:
        return np.where(
            self.watch.wild + self.shifts.far > 0, LIMIT, np.minimum(self.shifts.evidence, LIMIT)
        )
