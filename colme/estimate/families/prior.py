"""One prior with a centre and a variance, fitted by gossip. For normal noise the fit is REML."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from colme.estimate.algebra import TINY, per
from colme.estimate.gossip.topics import Centre, Frame, Number, Variance
from colme.estimate.student import student_quantile
from colme.protocol.arrays import Bools, Floats

# No agent counts for more than this many usual ones, however precise it is.
MAX_WEIGHT = 6.0
# In deviations of a usual agent: the most that one pulls on the centre.
MAX_PULL = 5.0
# A fitted variance is raised by about so many of its errors: for estimates, and for intervals.
CAUTION, DOUBT = 1.0, 4.0

Weight = Annotated[Floats, Number(0, MAX_WEIGHT)]
SquaredWeight = Annotated[Floats, Number(0, MAX_WEIGHT**2)]


class Level(NamedTuple):
    """An agent's weight is its precision, over the fleet's mean precision."""

    weight: Weight
    centre: Centre
    noise: Variance


class Scatter(NamedTuple):
    weight: SquaredWeight
    variance: Variance
    """Net of noise, so chance can make it negative."""


class Prior:
    def __init__(
        self,
        level: Sequence[Floats],
        scatter: Sequence[Floats],
        witnesses: Floats | float = 1.0,
        tail: Floats | float = 0.0,
    ) -> None:
        """`tail` is how much further than normal values an honest one may lie, in deviations."""
        weight, self.centre, noise = level
        self.known: Bools = weight > 0
        self._squared_weight, self._fitted = scatter
        self.variance: Floats = np.maximum(self._fitted, 0)
        self.noise: Floats = np.maximum(noise, TINY)
        self.total: Floats = self.variance + self.noise
        self.agents: Floats = np.maximum(witnesses * np.minimum(weight, 1), 1)
        self._pull = (MAX_PULL + tail) * np.sqrt(self.total)

    def frame(self) -> Frame:
        return Frame(self.centre, np.sqrt(self.total) * self.known)

    def weight_of(self, noise: Floats) -> Floats:
        precision = np.minimum(per(self.total, self.variance + noise), MAX_WEIGHT)
        return np.where(self.known, np.maximum(precision, 1e-6), 1)

    def terms(self, value: Floats, noise: Floats, voice: Bools) -> tuple[Level, Scatter]:
        weight = self.weight_of(noise)
        reach = np.where(self.known, self._pull / weight, np.inf)
        residual = np.clip(value - self.centre, -reach, reach)
        # Only as much noise as its weight shows, so that the weights average 1.
        shown = np.where(self.known, self.total / weight - self.variance, noise)
        # The centre has taken up this much of each squared residual.
        excess = residual**2 + self.total / self.agents - np.minimum(noise, shown)
        return (
            Level(voice * weight, self.centre + residual, shown),
            Scatter(voice * self.known * weight**2, excess * self.known),
        )

    def reach(self) -> tuple[Sequence[Floats | float], ...]:
        level = MAX_WEIGHT, self._pull, MAX_WEIGHT * self.total
        return level, (MAX_WEIGHT**2, self._pull**2)

    def cautious(self, errors: float = CAUTION) -> Floats:
        """What to expect of a variance, which cannot be negative, given a fit that can."""
        unsure = 2 * errors * self.total**2 / self._freedom()
        variance: Floats = (self.variance + np.sqrt(self.variance**2 + unsure)) / 2
        return variance

    def _freedom(self) -> Floats:
        freedom: Floats = np.maximum(self.agents - 1, 0.1) * np.maximum(self._squared_weight, 1)
        return freedom

    def pull(self, noise: Floats, errors: float = CAUTION) -> Floats:
        """The centre's share in an estimate. One agent says nothing of how agents differ."""
        pull: Floats = per(noise, noise + self.cautious(errors)) * np.clip(self.agents - 1, 0, 1)
        return pull

    def error(self, value: Floats, noise: Floats) -> Floats:
        """What an estimate's variance gains since the centre and the variance are only fitted."""
        pull, total = self.pull(noise, DOUBT), self.cautious(DOUBT) + noise
        unsure = 2 * (self.cautious(DOUBT) + self.noise) ** 2 / self._freedom()
        of_pull = np.minimum(pull**2 * per(per(unsure, total), total), pull * (1 - pull))
        error: Floats = pull**2 * self.of_centre() + of_pull * (value - self.centre) ** 2
        return error

    def of_centre(self) -> Floats:
        return self.total / self.agents

    def widening(self, level: float) -> Floats:
        """The half-width of an interval for the centre, in its errors."""
        return student_quantile(level, self.agents - 0.5)
