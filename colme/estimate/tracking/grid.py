"""Time cut into steps: which step a reading belongs to, and where a step lies in each season."""

import math
from bisect import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from colme.protocol.arrays import Floats, Ints

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86400, 604800
YEAR = 31_556_952
MONTH = YEAR / 12
MAX_PHASES = 168
"""In a season of more steps, neighbouring steps share a phase."""
ENOUGH_INTERVALS = 5
_USUAL_STEPS = np.array(
    [1, 2, 5, 10, 15, 20, 30]
    + [MINUTE * n for n in (1, 2, 3, 5, 10, 15, 20, 30)]
    + [HOUR * n for n in (1, 2, 3, 4, 6, 8, 12)]
    + [DAY, WEEK, 2 * WEEK]
    + [MONTH * n for n in (1, 2, 3, 6, 12)]
)
_MONDAY = 4 * DAY
_FURTHEST_ZONE = 14 * HOUR


class Grid(NamedTuple):
    """Lengths are in seconds. A step of a whole number of MONTHs follows the calendar."""

    step: float
    seasons: tuple[float, ...]
    origin: float = 0
    """The start of step 0."""
    zone: tuple[tuple[float, float], ...] = ()
    """From each of these times on, local time is so far ahead of UTC. Seasons follow it."""

    @classmethod
    def of(cls, step: float, seasons: Sequence[float] = ()) -> "Grid":
        """With no seasons given, they are those of the calendar that suit the step."""
        if not seasons:
            seasons = (DAY,) if step < 5 * MINUTE else (DAY, WEEK) if step <= DAY else (YEAR,)
        kept = sorted({float(season) for season in seasons if season >= 2 * step})
        return cls(float(step), tuple(kept), _MONDAY if step % WEEK == 0 else 0)

    @classmethod
    def read(cls, fields: Sequence[Any]) -> "Grid":
        """From its JSON."""
        step, seasons, origin, zone = fields
        return cls(step, tuple(seasons), origin, tuple(map(tuple, zone)))

    def in_words(self) -> str:
        seasons = " and ".join(map(_length_in_words, self.seasons))
        kinds = ("no season", f"a season of {seasons}", f"seasons of {seasons}")
        return f"steps of {_length_in_words(self.step)}, with {kinds[min(len(self.seasons), 2)]}"

    @property
    def months(self) -> int:
        months = self.step / MONTH
        return round(months) if math.isclose(months, round(months)) else 0

    @property
    def season_steps(self) -> list[float]:
        return [season / self.step for season in self.seasons]

    @property
    def season_phases(self) -> list[int]:
        return [min(round(steps), MAX_PHASES) for steps in self.season_steps]

    def phases(self, step: int) -> Ints:
        local = float(step)
        if self.zone and self.step < DAY:
            place = bisect(self.zone, (self.origin + step * self.step, math.inf))
            local += self.zone[max(place - 1, 0)][1] / self.step
        seasons = zip(self.season_steps, self.season_phases, strict=True)
        return np.array([math.floor(local * n / span + 1e-4) % n for span, n in seasons], np.int64)

    def steps(self, times: Floats, intervals: Floats | float = 0) -> Ints:
        """A reading that comes early by under a quarter of its interval is on time."""
        early = np.minimum(np.where(np.isnan(intervals), self.step / 5, intervals), self.step) / 4
        if self.months:
            moments = (times + np.minimum(early, _FURTHEST_ZONE)).astype("datetime64[s]")
            return moments.astype("datetime64[M]").astype(np.int64) // self.months
        return np.floor((times + np.minimum(early, 3 * HOUR) - self.origin) / self.step).astype(
            np.int64
        )

    def starts(self, steps: Ints) -> Floats:
        if self.months:
            months = (steps * self.months).astype("datetime64[M]")
            return months.astype("datetime64[s]").astype(np.float64)
        return self.origin + steps * self.step


def _length_in_words(seconds: float) -> str:
    units = {"y": YEAR, "mo": MONTH, "d": DAY, "h": HOUR, "min": MINUTE}
    unit = next((name for name, size in units.items() if seconds % size == 0), "s")
    return f"{seconds / units.get(unit, 1):g}{unit}"


def intervals_of(rows: Ints, times: Floats) -> Floats:
    """How long after its series' previous reading each was taken, or NaN for a first."""
    order = np.lexsort((times, rows))
    intervals = np.full(len(times), np.nan)
    same = np.diff(rows[order]) == 0
    intervals[order[1:][same]] = np.diff(times[order])[same]
    return intervals


def regular_step(intervals: Floats, series: int = 1) -> float | None:
    """The step at which series with these intervals report, or None if they keep to none."""
    intervals = intervals[intervals > 0]
    if len(intervals) < ENOUGH_INTERVALS * max(series, 1):
        return None
    middle = float(np.quantile(intervals, 0.5, method="lower"))
    near = intervals[np.abs(intervals / middle - 1) < 0.3]
    typical = float(near.mean())
    usual = float(_USUAL_STEPS[np.abs(np.log(_USUAL_STEPS / typical)).argmin()])
    step = usual if abs(usual / typical - 1) < 0.1 else float(round(typical))
    if typical < 0.9:
        return None
    # Of events that come at random, under a third of the intervals fit in this way.
    multiples = intervals / step
    fitting = (np.abs(multiples - np.round(multiples)) < 0.25) & (multiples > 0.5)
    return step if len(near) >= 0.4 * len(intervals) and fitting.mean() >= 0.6 else None
