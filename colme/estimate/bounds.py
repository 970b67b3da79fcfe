"""The range that estimates stay within: --valid, and a limit that the data piles up against.

A limit that merely has not been crossed yet is none, and a sample beyond one ends it.
"""

from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import per
from colme.protocol.arrays import Bools, Floats
from colme.protocol.ranges import parse_ranges
from colme.settings.experiment import Settings

# Data whose mean is within so many deviations of a limit would often cross it, if it could.
NEAR = 1.25
# So many such samples, all on one side, are no chance.
CONVINCING = 40
# A limit is none once this share of the means lie beyond it, by so many deviations of their blur.
MAX_BEYOND = 0.02
BLUR_MARGIN = 2.5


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


class Pile(NamedTuple):
    """Some samples: a series' own, or the fleet's."""

    size: Floats
    """Their number; for the fleet, any weight that is 0 where nothing is known."""
    mean: Floats
    variance: Floats


def _beyond(centre: Floats, values: Floats) -> Floats:
    """Shape (2, rows): how far under 0, and over 1 for a fleet of shares or else over 100."""
    outside: Floats = values - np.stack((np.zeros_like(centre), _ceiling(centre)))
    outside[0] *= -1
    return outside


def _ceiling(centre: Floats) -> Floats:
    return np.where(centre > 1, 100.0, 1.0)


def crossing(own: Pile, worth: Floats, fleet: Pile) -> Floats:
    """Whether a released mean lies beyond each limit. Blurred samples are `worth` fewer."""
    blur = per(np.maximum(own.size - worth, 0), own.size * worth)
    blur *= np.maximum(own.variance, fleet.variance)
    return (_beyond(fleet.mean, own.mean) > BLUR_MARGIN * np.sqrt(blur)).astype(float)


def piled_up(own: Pile, ends: Floats, fleet: Pile, shares: Floats) -> Bounds:
    """`ends` are the least and the greatest own sample, and `shares` the means of `crossing`."""
    centre = np.where(fleet.size > 0, fleet.mean, own.mean)
    mine, theirs = (
        (_beyond(centre, pile.mean) > -NEAR * np.sqrt(pile.variance)) & (pile.size > 0)
        for pile in (own, fleet)
    )
    # Samples that lie at the two limits have the most variance that their mean leaves room for.
    room = fleet.mean * (_ceiling(centre) - fleet.mean)
    theirs |= np.abs(fleet.variance - room) < (NEAR - 1) * room
    outside = np.where(own.size > 0, _beyond(centre, ends), -1)
    holds = theirs | (mine & ((outside == 0) | (own.size >= CONVINCING)))
    holds &= (outside <= 0) & (shares < MAX_BEYOND)
    return Bounds(np.where(holds[0], 0, -np.inf), np.where(holds[1], _ceiling(centre), np.inf))
