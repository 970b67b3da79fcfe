"""--half-life: before a reading is added, all that its series remembers is scaled down."""

import numpy as np

from colme.estimate.stage import Stage
from colme.protocol.arrays import Floats
from colme.protocol.readings import Readings

# The readings of a batch fade in groups, so many to a half-life, which weights are 2% off for.
GROUPS = 32
# After so many half-lives nothing is left to speak of.
GONE = 30


class Fading(Stage):
    name = "fading"

    def __init__(self, hosted: int, half_life: float, *, by_time: bool) -> None:
        self._half_life, self._by_time = half_life, by_time
        self.state = {"latest": np.zeros(hosted), "has_time": np.zeros(hosted, bool)}

    def _ages(self, readings: Readings, *, is_series: bool) -> Floats:
        """In half-lives, from the last reading before these. One that is late counts as new."""
        rows, latest, has_time = readings.rows, self.state["latest"], self.state["has_time"]
        if not self._by_time or readings.times is None:
            return (np.arange(len(rows)) * is_series + 1) / self._half_life
        start = np.where(has_time[rows], latest[rows], readings.times[0 if is_series else ...])
        times = np.maximum(readings.times, start)
        latest[rows] = times = np.maximum.accumulate(times) if is_series else times
        has_time[rows] = True
        ages: Floats = (times - start) / self._half_life
        return ages

    def add(self, readings: Readings) -> None:
        self.fade(readings.rows, 0.5 ** np.minimum(self._ages(readings, is_series=False), GONE))
        self.after.add(readings)

    def add_series(self, readings: Readings) -> None:
        ages = self._ages(readings, is_series=True)
        groups = np.floor(GROUPS * np.minimum(ages[-1] - ages, GONE))
        ends = np.flatnonzero(np.diff(groups, append=-1)) + 1
        shares = 0.5 ** np.minimum(np.diff(ages[ends - 1], prepend=0), GONE)
        for start, end, share in zip((0, *ends), ends, shares[:, None], strict=False):
            self.fade(readings.rows[:1], share)
            self.after.add_series(readings.take(slice(start, end)))
