"""What a round leaves behind: the estimate, and on request its interval and flags."""

from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import TINY
from colme.estimate.mix.noise import Noise, Own
from colme.estimate.mix.posterior import Decision
from colme.estimate.mix.topics import Fleet
from colme.estimate.mix.view import View
from colme.estimate.student import student_quantile
from colme.protocol.arrays import Bools, Floats

# The variance of a mean must be raised this much for its stream to be flagged.
CORRELATED = 1.5
# The prior's variance errs for all agents at once, so intervals allow for this many of its errors.
PRIOR_ERRORS = 0.5
# One agent says nothing of how agents differ.
MIN_PRIOR_WITNESSES = 1.5


class Outcome(NamedTuple):
    own: Own
    fleet: Fleet
    noise: Noise
    view: View
    decision: Decision

    def estimate(self) -> Floats:
        whole = self.fleet.whole
        prior = np.where(whole.weight > 0, whole.centre + self.view.usual_offset, np.nan)
        return np.where(self.own.samples > 0, self.own.mean + self.decision.move, prior)

    def half_width(self, level: float) -> Floats:
        """NaN where nothing is known of the error."""
        own, fleet, noise, view, decision = self
        # With no sample, or no measure of noise yet, the fleet's spread is all there is to go by.
        unmeasured = ~noise.known & ((own.samples == 1) | (fleet.tally.measured < 0.5))
        by_prior = (own.samples == 0) | unmeasured
        margin = PRIOR_ERRORS * np.sqrt(2 / np.maximum(view.witnesses, 2))
        pooled = decision.variance + margin * decision.pull * noise.likely
        variance = np.where(by_prior, view.usual_variance, pooled)
        freedom = np.where(by_prior, view.witnesses, noise.freedom)
        half_width: Floats = student_quantile(level, freedom) * np.sqrt(variance)
        half_width[variance < 1e10 * TINY] = 0
        half_width[by_prior & (view.witnesses < MIN_PRIOR_WITNESSES)] = np.nan
        return half_width

    def own_share(self) -> Floats:
        return np.where(self.own.samples > 0, 1 - self.decision.pull, 0)

    def flags(self) -> dict[str, Bools]:
        return {
            "unusual": self.decision.unusual & (self.own.samples > 0),
            "stuck": self.noise.stuck,
            "correlated": np.minimum(self.noise.inflation, self.own.ratio) > CORRELATED,
        }
