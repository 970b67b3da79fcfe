"""Circular histograms of true means, a row each, and Bayes' rule on them.

At level L a bin is 2^L wide and a value v falls in bin floor(v / 2^L) mod BINS, so no range is
needed. A bin stands for a narrow normal bump at its centre, which makes the posterior exact
with one exponential a bin.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from colme.protocol.arrays import Array, Floats, Ints

Masses = NDArray[np.float32]

BINS = 128
WIRE_TYPE = "<u2"
WIRE_TOTAL = 2**16 - 1
BUMP_VARIANCE = 0.3
"""In bins squared: about the least at which equal bumps add up to a flat line."""

_CENTRES = np.arange(BINS, dtype=np.float32) + np.float32(0.5)
_HALVINGS_TO_FLAT = BINS.bit_length() - 1


class Likelihood(NamedTuple):
    """How well each bin explains a sample mean."""

    offsets: Masses
    """From the sample mean to each bin's centre, the shorter way round, in bins."""
    values: Masses


def likelihood(position: Floats, variance: Floats) -> Likelihood:
    """For sample means and their variances, both in units of bins."""
    offsets = _CENTRES - np.mod(position, BINS).astype(np.float32)[:, None]
    offsets -= BINS * np.rint(offsets * (1 / BINS))
    exponent = offsets * offsets
    exponent *= (-0.5 / (variance + BUMP_VARIANCE)).astype(np.float32)[:, None]
    # Subnormal numbers are slow, and nothing this unlikely matters.
    np.maximum(exponent, -40, out=exponent)
    return Likelihood(offsets, np.exp(exponent, out=exponent))


def normalised(masses: Masses) -> Masses:
    scaled: Masses = masses / masses.sum(axis=1, keepdims=True)
    return scaled


def rebinned(masses: Array, steps: Ints) -> Masses:
    """Each row at a level `steps` above its own, with the same total."""
    result = masses.astype(np.float32)
    for done in range(min(int(np.abs(steps).max(initial=0)), _HALVINGS_TO_FLAT)):
        wider, narrower = steps > done, steps < -done
        rows = result[wider]
        result[wider] = np.tile(rows[:, 0::2] + rows[:, 1::2], 2) / 2
        rows = result[narrower]
        result[narrower] = np.repeat(rows[:, : BINS // 2] + rows[:, BINS // 2 :], 2, axis=1) / 2
    return result
