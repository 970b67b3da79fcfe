"""What a round leaves behind: the estimate, and on request its interval and flags."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import TINY, added, per
from colme.estimate.bounds import Bounds, Pile, crossing, piled_up
from colme.estimate.mix.noise import Noise, Own, fleet_variance, usual_noise
from colme.estimate.mix.posterior import (
    UNUSUAL_DEVIATIONS,
    Decision,
    View,
    most_surplus,
    refund_share,
)
from colme.estimate.mix.topics import Estimates, Fleet, Whole
from colme.estimate.stage import BLUR
from colme.estimate.student import student_quantile
from colme.protocol.arrays import Bools, Floats

# The variance of a mean must be raised this much for its stream to be flagged.
CORRELATED = 1.5
# The prior's variance errs for all agents at once, so intervals allow for this many of its errors.
PRIOR_ERRORS = 0.5
# One agent says nothing of how agents differ.
MIN_PRIOR_WITNESSES = 1.5


def furthest_shift(fleet: Fleet) -> Floats:
    deviation = np.sqrt(np.maximum(fleet.whole.variance, 0) + usual_noise(fleet))
    return UNUSUAL_DEVIATIONS * deviation + most_surplus(fleet)


def rein_in(fleet: Fleet) -> None:
    """What no honest fleet adds up to goes at once. Gossip would take long to forget it."""
    surplus, room, shift, square, _, _ = fleet.estimates
    furthest = furthest_shift(fleet)
    np.minimum(room, most_surplus(fleet), out=room)
    surplus[:] = refund_share(fleet) * room
    np.clip(shift, -furthest, furthest, out=shift)
    np.minimum(square, furthest**2, out=square)


class Outcome(NamedTuple):
    own: Own
    fleet: Fleet
    noise: Noise
    view: View
    decision: Decision

    def estimate(self) -> Floats:
        whole, view = self.fleet.whole, self.view
        refund = refund_share(self.fleet) * np.sqrt(view.usual_variance)
        refund *= not self.own.sigma_known
        prior = np.where(whole.weight > 0, whole.centre + view.usual_offset + refund, np.nan)
        return np.where(self.own.samples > 0, self.own.mean + self.decision.move, prior)

    def half_width(self, level: float, *, blurred: bool) -> Floats:
        """NaN where nothing is known of the error."""
        own, fleet, noise, view, decision = self
        # With no sample, or no measure of noise yet, the fleet's spread is all there is to go by.
        unmeasured = ~noise.known & ((own.samples == 1) | (fleet.tally.measured < 0.5))
        by_prior = (own.samples == 0) | unmeasured
        errors = PRIOR_ERRORS + (self._error_of_blur() if blurred else 0)
        margin = errors * np.sqrt(2 / np.maximum(view.witnesses, 2))
        pooled = decision.variance + margin * decision.pull * noise.likely + noise.unseen
        variance = np.where(by_prior, view.usual_variance, pooled)
        freedom = np.where(by_prior, view.witnesses, noise.freedom)
        half_width: Floats = student_quantile(level, freedom) * np.sqrt(variance)
        half_width[variance < 1e10 * TINY] = 0
        half_width[by_prior & (view.witnesses < MIN_PRIOR_WITNESSES)] = np.nan
        return half_width

    def _error_of_blur(self) -> Floats:
        """How far the releases' noise moves the prior's variance, in errors of that variance.

        It is allowed for in full, so that blurring costs width and not coverage.
        """
        count = np.exp(self.fleet.whole.log_count) + BLUR
        share = self.decision.pull * BLUR / (count + BLUR)
        error: Floats = np.sqrt(1 - (1 - share) ** 2)
        return error

    def terms(self, voice: Bools, count: Floats, fit: Whole) -> Estimates:
        """`count` is the true one, of which blurred samples are worth less. `fit` is the agent's
        term of the whole."""
        own, fleet, _, _, decision = self
        most, furthest = most_surplus(fleet), furthest_shift(fleet)
        shift = np.clip(own.mean + decision.move - fleet.whole.centre, -furthest, furthest)
        square = np.minimum(shift**2 + decision.variance, furthest**2)
        # What the agent adds to the centre comes off the shift, or the fleet's mean has it twice.
        whole = fleet.whole
        share = per(fleet.census.weight, whole.weight) * (whole.weight > 0) * fit.weight
        shift = np.clip(shift - share * (fit.centre - whole.centre), -furthest, furthest)
        return Estimates(
            refund_share(fleet) * fleet.estimates.room + decision.surplus,
            np.minimum(decision.room, most),
            np.where(voice, shift, fleet.estimates.shift),
            np.where(voice, square, fleet.estimates.square),
            *crossing(Pile(count, own.mean, own.variance), own.samples, self._pile()),
        )

    def bounds(self, ends: Floats) -> Bounds:
        """`ends` are the least and the greatest own sample."""
        own, shares = self.own, np.stack(self.fleet.estimates[-2:])
        return piled_up(Pile(own.samples, own.mean, own.variance), ends, self._pile(), shares)

    def _pile(self) -> Pile:
        mean, variance = self._fleet_moments()
        return Pile(self.fleet.whole.weight, mean, variance + fleet_variance(self.fleet))

    def _fleet_moments(self) -> tuple[Floats, Floats]:
        estimates = self.fleet.estimates
        variance = np.maximum(estimates.square - estimates.shift**2, 0)
        return self.fleet.whole.centre + estimates.shift, variance

    def of_fleet(self, level: float) -> tuple[Floats, Floats, Floats]:
        """The mean of all true means, half of its interval, and their deviation."""
        census, whole = self.fleet.census, self.fleet.whole
        witnesses = self.view.witnesses * per(census.weight, np.minimum(whole.weight, 1))
        witnesses *= whole.weight > 0
        mean, variance = self._fleet_moments()
        others = np.maximum(witnesses - 1, 1)
        error = np.sqrt((variance + usual_noise(self.fleet)) / others)
        figures = mean, student_quantile(level, others) * error, np.sqrt(variance)
        mean, half_width, spread = np.where(witnesses < MIN_PRIOR_WITNESSES, np.nan, figures)
        return mean, half_width, spread

    def held_out(self, ends: Floats, judge: Callable[[Own], "Outcome"]) -> Floats:
        """The squared error saved, and that of going alone, with each sample left out in turn.

        The samples are gone, so the two ends and the mean stand for them, in shares that give
        their variance. That is exact for two samples, for 0s and 1s, and for one outlier.
        """
        own, noise = self.own, self.noise
        others = np.maximum(own.samples - 1, 1)
        gaps = np.where(own.samples > 1, ends - own.mean, 0)
        shares = per(own.variance * others / (others + 1), np.abs(gaps) * (gaps[1] - gaps[0]))
        shares *= (gaps[0] < 0) & (gaps[1] > 0)
        # The fleet's centre, refund and spread have all heard of the sample that is left out.
        room = per(self.decision.room, self.fleet.estimates.room)
        echo = self.view.echo * (1 + room + noise.likely / noise.usual)
        news = noise.inflation * np.maximum(1 - echo, 0)
        saved = (added(shares) - 1) * self.decision.move**2
        for gap, share in zip(gaps, shares, strict=True):
            surprise = gap * (others + 1) / others
            variance = own.variance
            if not own.sigma_known:
                variance = (variance * others - gap * surprise) / np.maximum(others - 1, 1)
                variance *= variance > 1e-9 * own.variance
            rest = own._replace(samples=others, mean=own.mean - gap / others, variance=variance)
            move = judge(rest).decision.move
            saved += share * move * (2 * surprise * news - move)
        # Each sample that is left out counts once, so agents count by their samples.
        alone = own.variance * noise.inflation / others
        return np.stack((saved, alone)) * own.samples * (own.samples > 1)

    def own_share(self) -> Floats:
        return np.where(self.own.samples > 0, 1 - self.decision.pull, 0)

    def flags(self) -> dict[str, Bools]:
        return {
            "unusual": self.decision.unusual & (self.own.samples > 0),
            "stuck": self.noise.stuck,
            "correlated": np.minimum(self.noise.inflation, self.own.ratio) > CORRELATED,
        }
