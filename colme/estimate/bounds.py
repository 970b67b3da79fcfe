"""The range that estimates stay within: --valid, and a limit that the data piles up against.

A limit that merely has not been crossed yet is none, and a sample beyond one ends it.
"""

from typing import NamedTuple

import numpy as np

from colme.protocol.arrays import Bools, Floats
from colme.protocol.ranges import parse_ranges
from colme.settings.experiment import Settings

# Data whose mean is within so many deviations of a limit would often cross it, if it could.
NEAR = 1.25
# So many such samples, all on one side, are no chance.
CONVINCING = 40


class Bounds(NamedTuple):
    low: Floats
    high: Floats

    def within(self, other: "Bounds") -> "Bounds":
        return Bounds(np.maximum(self.low, other.low), np.minimum(self.high, other.high))

    def clamp(self, values: Floats) -> Floats:
        return np.clip(values, self.low, self.high)


class ValidRange:
    """What --valid allows."""

    def __init__(self, text: str) -> None:
        self.low, self.high = np.array(parse_ranges(text)).T

    @classmethod
    def of(cls, settings: Settings) -> "ValidRange | None":
        text = settings.estimates.common_range
        return None if text is None else cls(text)

    def holds(self, samples: Floats) -> Bools:
        return np.asarray(((samples >= self.low) & (samples <= self.high)).all(axis=-1))

    def clamp(self, samples: Floats) -> Floats:
        return np.clip(samples, self.low, self.high)


def limits_near(centre: Floats) -> Floats:
    """Shape (2, ...). Amounts end at 0, shares at 1 and percentages at 100."""
    return np.stack((np.zeros_like(centre), np.where(centre > 1, 100.0, 1.0)))


def beyond(limits: Floats, values: Floats) -> Floats:
    """How far outside each of the two limits; negative within."""
    outside: Floats = values - limits
    outside[0] *= -1
    return outside


def presses(limits: Floats, mean: Floats, variance: Floats) -> Bools:
    return beyond(limits, mean) > -NEAR * np.sqrt(variance)


def piled_up(limits: Floats, ends: Floats, count: Floats, own: Bools, fleet: Bools) -> Bounds:
    """From a series' least and greatest sample, and whose samples press against each limit."""
    outside = beyond(limits, ends)
    holds = (outside <= 0) & (fleet | (own & ((outside == 0) | (count >= CONVINCING))))
    return Bounds(np.where(holds[0], limits[0], -np.inf), np.where(holds[1], limits[1], np.inf))
