"""When a value stands alone: far from its agent's other samples, by more than the fleet's tail.

The rule has no units, and errs towards keeping. docs/estimates.md states it in words.
"""

from itertools import count as counter
from typing import NamedTuple

import numpy as np

from colme.protocol.arrays import Bools, Floats

# How many times their range a value must lie beyond the others. Heavy tails stay well within it.
RANGES = 20.0
# n samples huddle r times closer than is usual with a chance of about r^-(n-1).
ODDS_OF_HUDDLING = 50.0
# Equal samples have no range, so only a value of another magnitude is far from them.
MAGNITUDES = 30.0
# So many different values are readings, and not one or two codes.
VARIED = 3
# The loudest agents' deviations lie so many mean distances above the usual, as logarithms.
LOUD_END = 4


class Extent(NamedTuple):
    """What the rule knows of some samples, by coordinate. With none, the ends are NaN."""

    low: Floats
    high: Floats
    samples: Floats
    nonzero: Floats


class Surroundings(NamedTuple):
    """What the rule knows of the fleet, by coordinate."""

    centre: Floats
    spread: Floats
    """The deviation of the agents' means."""
    step: Floats
    """How much the samples of the loudest agents differ; 0 where nothing is known."""

    def disowns(self, kept: Extent) -> Bools:
        """Whether the kept samples are one value, far from all that the fleet has."""
        far = np.abs(kept.low - self.centre) > RANGES * (self.step + self.spread)
        lone = (kept.low == kept.high) & (kept.low != 0) & (self.step > 0)
        return np.asarray((lone & far).any(axis=-1))


def extent_of(samples: Floats) -> Extent:
    """Of samples along the last axis but one, where NaN is no sample."""
    return Extent(
        np.fmin.reduce(samples, axis=-2),
        np.fmax.reduce(samples, axis=-2),
        (~np.isnan(samples)).sum(axis=-2, dtype=float),
        (np.abs(samples) > 0).sum(axis=-2, dtype=float),
    )


def is_far(values: Floats, others: Extent, step: Floats) -> Bools:
    """By coordinate. Zero means that nothing happened: it is never far, and shows no scale."""
    low, high, count, nonzero = others
    level = np.maximum(np.abs(low), np.abs(high))
    scale = np.maximum(high - low, step)
    if not (is_told := step > 0).all():
        # With no fleet to ask, few samples may huddle by chance, and rare events may be any size.
        margin = (ODDS_OF_HUDDLING * values.shape[-1]) ** (1 / np.maximum(nonzero - 1, 1))
        alone = np.where(
            high > low,
            margin * count / np.maximum(nonzero, 1) * scale,
            MAGNITUDES / RANGES * np.minimum(level, np.abs(values)),
        )
        scale = np.where(is_told, scale, np.where(nonzero > 1, alone, np.inf))
    reach = np.maximum(RANGES * scale, level / 2)
    far: Bools = (np.maximum(values - high, low - values) > reach) & (values != 0)
    return far


def distinct(samples: Floats) -> Floats:
    """How many different values each coordinate has, along the last axis but one."""
    rises = np.diff(np.sort(samples, axis=-2), axis=-2) > 0
    count: Floats = rises.sum(axis=-2, keepdims=True) + 1.0
    return count


def contradicted(samples: Floats, fleet: Surroundings) -> Bools:
    """Which of (..., n, D) samples stand alone, whatever their order.

    A core takes in whatever is not far from it, until nothing more is. It is the majority around
    the median if that varies, as no code does, and else the value nearest to the fleet.
    """
    centre, step = fleet.centre[..., None, :], fleet.step[..., None, :]
    sized = np.where(samples == 0, np.nan, samples)
    count = (~np.isnan(sized)).sum(axis=-2, keepdims=True)
    middle = count // 2
    distance = np.abs(sized - np.take_along_axis(np.sort(sized, axis=-2), middle, axis=-2))
    far = distance > np.take_along_axis(np.sort(distance, axis=-2), middle, axis=-2)
    distance = np.abs(samples - centre)
    further = (distance > np.fmin.reduce(distance, axis=-2, keepdims=True)) & (samples != 0)
    far = np.where((step > 0) & (distinct(np.where(far, np.nan, sized)) < VARIED), further, far)
    # A tail does not repeat itself, so a fleet that many codes have misled cannot vouch for one.
    repeated = np.zeros(samples.shape, bool)
    if (step > 0).any() and (distinct(sized) < count).any():
        repeated = (samples[..., None, :] == samples[..., None, :, :]).sum(axis=-2) > 1
    for attempt in counter():
        core = extent_of(np.where(far, np.nan, samples))
        others = Extent(*(part[..., None, :] for part in core))
        still = far & is_far(samples, others, step)
        if repeated.any():
            # Against a core of one value this is only a delay, in which the core may come to vary.
            doubted = far & repeated & ((others.high > others.low) | (attempt == 0))
            own = others._replace(nonzero=np.maximum(others.nonzero, 2))
            still |= doubted & is_far(samples, own, 0 * step)
        if np.array_equal(still, far) and (attempt or not repeated.any()):
            break
        far = still
    disowned = fleet.disowns(core)[..., None] & ~np.isnan(samples[..., 0])
    return np.asarray(far.any(axis=-1) | disowned)
