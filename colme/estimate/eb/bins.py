"""eb-colme's circular histograms of true means, a row each, and Bayes' rule on them.

At level L a bin is 2^L wide and a value v falls in bin floor(v / 2^L) mod BINS, so no range is
needed. A bin stands for a narrow normal bump at its centre, which makes the posterior exact with
one exponential a bin, and lets it fall back to the sample mean once that is finer than a bin.

No matrix product is used, because its rounding would depend on which agents share a node.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from colme.protocol.arrays import Array, Floats, Ints

Masses = NDArray[np.float32]

BINS = 128
# Whole numbers add up exactly, in any order.
WIRE_TYPE = "<u2"
WIRE_TOTAL = 2**16 - 1
# In bins squared: about the least at which equal bumps add up to a flat line.
BUMP_VARIANCE = 0.3
# A standard error of this many bins reaches round the circle, and only half its move is made.
WRAPPING_ERROR = 18.0

_CENTRES = np.arange(BINS, dtype=np.float32) + 0.5
_HALVINGS_TO_FLAT = BINS.bit_length() - 1


class Reading(NamedTuple):
    """What a prior makes of sample means."""

    move: Floats
    """From the sample mean to the posterior mean, in standard errors."""
    pull: Floats
    """The share of a small change in the sample mean that the move takes back."""


class Likelihood:
    """How well each bin explains sample means, given with their standard errors in bins."""

    def __init__(self, position: Floats, error: Floats) -> None:
        offsets = _CENTRES - np.mod(position, BINS).astype(np.float32)[:, None]
        offsets -= BINS * np.rint(offsets * (1 / BINS))
        self._variance = error**2 + BUMP_VARIANCE
        exponents = offsets * offsets
        exponents *= (-0.5 / self._variance).astype(np.float32)[:, None]
        # Subnormal numbers are slow, and nothing this unlikely matters.
        np.maximum(exponents, -40, out=exponents)
        self.values: Masses = np.exp(exponents, out=exponents)
        self._first_moments = self.values * offsets
        self._second_moments = self._first_moments * offsets
        self._error = error
        self.fit: Floats = 1 / (1 + (error / WRAPPING_ERROR) ** 4)
        """Near 1 while the likelihood fits in the circle, and falling to 0 beyond."""
        self.grip: Floats = self.fit * error**2 / self._variance
        """The most pull that any prior can have."""

    def mass(self, prior: Masses) -> Floats:
        """How much of the prior lies within about a standard error."""
        return _row_products(prior, self.values)

    def read(self, prior: Masses) -> Reading:
        """Apply Bayes' rule. The prior must be positive, and may have any total."""
        mass = self.mass(prior)
        offset = _row_products(prior, self._first_moments) / mass
        variance = _row_products(prior, self._second_moments) / mass - offset**2
        return Reading(
            self.fit * offset * self._error / self._variance,
            self.grip * (1 - variance / self._variance),
        )


def _row_products(left: Masses, right: Masses) -> Floats:
    products: Masses = np.einsum("ij,ij->i", left, right)
    return products.astype(np.float64)


def normalised(masses: Masses) -> Masses:
    scaled: Masses = masses * (1 / np.einsum("ij->i", masses))[:, None]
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
