"""All that passes between agents: one short vector a step, added up over the fleet."""

from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import symmetric, upper
from colme.estimate.tracking.leads import LEADS
from colme.estimate.tracking.regressors import Regressors
from colme.estimate.tracking.signals import SIGNALS
from colme.protocol.arrays import Floats

LARGEST = 1e11
_TRIANGLE = SIGNALS * (SIGNALS + 1) // 2


class Sums(NamedTuple):
    """A mean travels as a count and a total."""

    voices: float
    """How many series have a term in the signals."""
    information: Floats
    evidence: Floats
    shape: Floats
    """The mean distance of a reading from its series' level."""
    unease: Floats
    """The mean evidence of a shift, which is high for all when the whole fleet moves."""
    errors: Floats
    """For each lead, the mean error of the forecasts that have just come due."""
    weights: Floats
    """The mean weights of the regressions, at the lead whose turn it is."""

    def packed(self) -> Floats:
        return np.concatenate(
            [[self.voices], upper(self.information), *(part.ravel() for part in self[2:])]
        )

    @classmethod
    def unpacked(cls, vector: Floats) -> "Sums":
        signals = 1 + _TRIANGLE + SIGNALS
        weights = signals + 4 + 2 * len(LEADS)
        return cls(
            float(vector[0]),
            symmetric(vector[1 : 1 + _TRIANGLE]),
            vector[1 + _TRIANGLE : signals],
            vector[signals : signals + 2],
            vector[signals + 2 : signals + 4],
            vector[signals + 4 : weights].reshape(2, -1),
            vector[weights:],
        )


def width_of(seasons: int) -> int:
    return 1 + _TRIANGLE + SIGNALS + 4 + 2 * len(LEADS) + 1 + sum(Regressors(seasons).widths)


def could_hold(total: Floats, own: Floats) -> bool:
    """Whether honest terms, our own among them, could add up to this."""
    return total.shape == own.shape and bool(
        np.abs(total).max() < LARGEST and total[0] > own[0] - 0.5
    )
