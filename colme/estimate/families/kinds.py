"""Filters that go by a series' metric: counters, valid ranges, and signs of an unnamed kind."""

import math
from collections.abc import Sequence
from itertools import starmap

import numpy as np

from colme.estimate.stage import Arrays, Stage
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.ranges import parse_ranges
from colme.protocol.readings import Readings

# An increase up to this many times the largest of late is plausible.
REACH, MEMORY = 4.0, 0.95
# Where registers of so many bits, and dials of so many digits, roll over.
ENDS = (*(2.0**bits for bits in (8, 15, 16, 24, 31, 32, 48)), *(10.0**n for n in range(2, 13)))
# A running total has risen this often, and for each reset this often.
FEWEST_RISES = 12
# Wind around north comes this near to 0 and to 360, in a few samples and in this share of all.
NEAR_DEGREES, FEWEST_NEAR, NEAR_SHARE = 20.0, 3, 0.02


def increase(total: float, last: float, before: float, usual: float) -> float:
    """NaN where it cannot be told, as when a meter was swapped or ran back a little."""
    reach = REACH * usual
    if 0 <= total - last <= reach:
        return total - last
    if abs(last - before) > reach and 0 <= total - before <= reach:
        return total - before  # The last total was a blip.
    if total >= last:
        return total - last
    rolled = min((end for end in ENDS if end > last), default=math.inf) - last + total
    if 0 <= total < last / 2 and rolled <= reach / 2:
        return rolled
    return total if 0 <= total <= min(reach, last / 2) else math.nan


def increases(readings: Readings, memory: Floats) -> Floats:
    """`memory` has the last two totals and the usual increase, or NaN before the first total."""
    found = []
    for row, totals in zip(readings.rows.tolist(), readings.values.tolist(), strict=True):
        cases = [(total, *rest) for total, rest in zip(totals, memory[row].tolist(), strict=True)]
        found.append(rises := [*starmap(increase, cases)])
        memory[row] = [
            (total, last, _usual(usual, rise))
            for (total, last, _, usual), rise in zip(cases, rises, strict=True)
        ]
    return np.reshape(found, readings.values.shape)


def _usual(usual: float, rise: float) -> float:
    """One wild total must not make any other plausible."""
    if not usual > 0:
        return rise if rise > 0 else 0.0
    return max(MEMORY * usual, min(rise, 2 * usual)) if rise > 0 else usual


class Counters(Stage):
    name = "counters"

    def __init__(self, chosen: Bools, dimensions: int) -> None:
        self._chosen = chosen
        self.state = {"memory": np.full((len(chosen), dimensions, 3), np.nan)}

    def apply(self, readings: Readings) -> Readings:
        values, counted = readings.values.copy(), np.flatnonzero(self._chosen[readings.rows])
        values[counted] = increases(readings.take(counted), self.state["memory"])
        return readings._replace(values=values).take(np.asarray(~np.isnan(values).any(axis=1)))

    def forget(self, rows: Bools) -> None:
        self.state["memory"][rows] = np.nan


class ValidByMetric(Stage):
    sets_aside = True

    def __init__(self, ranges: Sequence[str], dimensions: int) -> None:
        """One for each series, or none."""
        super().__init__()
        texts, which = np.unique(np.array(ranges, str), return_inverse=True)
        ends = [np.broadcast_to(parse_ranges(text or ":"), (dimensions, 2)) for text in texts]
        self._low, self._high = np.reshape(ends, (-1, dimensions, 2))[which].transpose(2, 0, 1)
        self.is_bounded: Bools = (texts != "")[which]

    def holds(self, rows: Ints, values: Floats) -> Bools:
        return np.asarray(((self._low[rows] <= values) & (values <= self._high[rows])).all(axis=1))

    def apply(self, readings: Readings) -> Readings:
        return self.set_aside(readings, ~self.holds(readings.rows, readings.values))

    def clamp(self, values: Floats, rows: Ints | slice) -> Floats:
        values = values.reshape(len(values), -1) if values.size else values
        return np.clip(values, self._low[rows], self._high[rows])


class Looks(Stage):
    """Notes what readings look like. It changes nothing."""

    name = "looks"

    def __init__(self, kinds: Array, dimensions: int) -> None:
        self._is_unnamed, shape = kinds == "", (len(kinds), dimensions)
        self._kinds = (kinds == "counter") + 2.0 * (kinds == "angle")
        self.state = {"last": np.zeros(shape), "tally": np.zeros((*shape, 7))}
        self.changed = np.zeros(len(kinds), bool)
        """The series that were saved as another kind, so that their samples mean nothing now."""

    def save(self) -> dict[str, Array]:
        return self.state | {"kinds": self._kinds}

    def restore(self, saved: Arrays, version: int) -> None:
        super().restore(saved, version)
        self.changed = saved.get("kinds", 0) != self._kinds

    def add(self, readings: Readings) -> None:
        rows, last = readings.rows, self.state["last"]
        self.state["tally"][rows] += _signs(readings.values, last[rows])
        last[rows] = readings.values
        self.after.add(readings)

    def add_series(self, readings: Readings) -> None:
        row, values, last = readings.rows[0], readings.values, self.state["last"]
        self.state["tally"][row] += _signs(values, np.vstack((last[row], values[:-1]))).sum(axis=0)
        last[row] = values[-1]
        self.after.add_series(readings)

    def flags(self, is_plain: Bools) -> dict[str, Floats]:
        count, rises, falls, sags, off, low, high = np.moveaxis(self.state["tally"], 2, 0)
        raised = {
            "counter_like": (rises > FEWEST_RISES * np.maximum(falls, 1)) & (50 * sags < rises),
            "angle_like": (off <= count / 100)
            & (np.minimum(low, high) >= np.maximum(NEAR_SHARE * count, FEWEST_NEAR)),
        }
        found = {
            name: self._is_unnamed & is_plain & rows.any(axis=1) for name, rows in raised.items()
        }
        return {name: 1.0 * rows for name, rows in found.items() if rows.any()}


def _signs(values: Floats, before: Floats) -> Bools:
    falls, off = values < before, (values < 0) | (values > 360)
    sags = (falls & (values > before / 2)) | (values < 0)
    low, high = values <= NEAR_DEGREES, values >= 360 - NEAR_DEGREES
    signs = np.ones_like(off), values > before, falls, sags, off, low & ~off, high & ~off
    return np.stack(signs, axis=-1)
