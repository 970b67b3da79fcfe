"""When a value is so far from an agent's other samples that it is taken for a glitch.

The rule has no units, and errs towards keeping. docs/estimates.md states it in words.
"""

from typing import NamedTuple

import numpy as np

from colme.protocol.arrays import Bools, Floats
from colme.protocol.ranges import parse_ranges
from colme.settings import Settings

# How many times their range a value must lie beyond the others. Heavy tails stay well within it.
RANGES = 20.0
# n samples huddle r times closer than is usual with a chance of about r^-(n-1).
ODDS_OF_HUDDLING = 50.0
# Equal samples have no range, so only a value of another magnitude is far from them.
MAGNITUDES = 30.0


class Extent(NamedTuple):
    """What the rule knows of some samples, by coordinate. With none, the ends are NaN."""

    low: Floats
    high: Floats
    samples: Floats
    nonzero: Floats


def extent_of(samples: Floats) -> Extent:
    """Of samples along the last axis but one, where NaN is no sample."""
    return Extent(
        np.fmin.reduce(samples, axis=-2),
        np.fmax.reduce(samples, axis=-2),
        (~np.isnan(samples)).sum(axis=-2, dtype=float),
        (np.abs(samples) > 0).sum(axis=-2, dtype=float),
    )


def is_far(values: Floats, others: Extent) -> Bools:
    """By coordinate. Zero means that nothing happened: it is never far, and shows no scale."""
    low, high, count, nonzero = others
    level = np.maximum(np.abs(low), np.abs(high))
    margin = (ODDS_OF_HUDDLING * values.shape[-1]) ** (1 / np.maximum(nonzero - 1, 1))
    # The rarer events are, the more of the mean one of them can rightly be.
    rarity = count / np.maximum(nonzero, 1)
    reach = np.where(
        high > low,
        np.maximum(RANGES * margin * rarity * (high - low), level / 2),
        MAGNITUDES * np.minimum(level, np.abs(values)),
    )
    far: Bools = (np.maximum(values - high, low - values) > reach) & (nonzero > 1) & (values != 0)
    return far


def contradicted(samples: Floats) -> Bools:
    """Which of (..., n, D) samples are far from most of the others, whatever their order.

    The majority around the median takes in whatever is not far from it, until nothing more is.
    """
    sized = np.where(samples == 0, np.nan, samples)
    middle = (~np.isnan(sized)).sum(axis=-2, keepdims=True) // 2
    distance = np.abs(sized - np.take_along_axis(np.sort(sized, axis=-2), middle, axis=-2))
    far = distance > np.take_along_axis(np.sort(distance, axis=-2), middle, axis=-2)
    while far.any():
        majority = extent_of(np.where(far, np.nan, samples))
        still = far & is_far(samples, Extent(*(part[..., None, :] for part in majority)))
        if np.array_equal(still, far):
            break
        far = still
    return np.asarray(far.any(axis=-1))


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
