"""The variance of an agent's own mean, from its samples and from what the fleet says of noise."""

from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import TINY, per
from colme.estimate.algorithm import Summary
from colme.estimate.blocks import BlockFigures
from colme.estimate.gossip.tail import Tail
from colme.estimate.mix.topics import Correlation, Fleet, Halves, Spread
from colme.protocol.arrays import Bools, Floats

# How many samples the fleet's variance is worth against a louder own one.
LOUD_FREEDOM = 4
# A mean beyond √6 deviations raises its own variance, by a factor of up to 1 + 12/n².
FAR_SQUARED = 6
TAIL = 12
# One agent adds at most these multiples of the fleet's variance and of its ratio.
MAX_LOUDNESS = 20
MAX_RATIO_STEP = 8
# A ratio with this many degrees of freedom has full weight.
FULL_BLOCK_FREEDOM = 8
# Standard errors by which the fleet's ratio, or one agent's, must be raised to be believed.
FLEET_SIGNIFICANCE = 2.5
OWN_SIGNIFICANCE = 5
STUCK_ODDS = 100
# In samples, or in rounds with none.
WAIT = 5


class Own(NamedTuple):
    """What each row knows of its own samples. From `ratio` to `changes` they are `BlockFigures`."""

    samples: Floats
    mean: Floats
    variance: Floats
    ratio: Floats
    block_freedom: Floats
    odd_variance: Floats
    even_variance: Floats
    changes: Floats
    sigma_known: bool

    @classmethod
    def of(cls, summary: Summary, *, sigma_known: bool) -> "Own":
        dimensions = summary.mean.shape[1]
        worth = summary.count if summary.weight is None else summary.weight
        count, variance = worth.repeat(dimensions), summary.deviation.ravel() ** 2
        mean, varies = summary.mean.ravel(), (variance > 0) & (count > 1)
        if (blocks := summary.blocks) is None:
            nothing = np.zeros(len(count))
            blocks = BlockFigures(nothing + 1, 0 * summary.count, nothing, nothing, varies / 2)
        ratio, freedom, odd, even, changes = (rows.ravel() for rows in blocks)
        if not sigma_known:
            # A sample that was first held back as a glitch is missing from the blocks.
            changes = np.maximum(changes, varies / (count + 1))
        freedom = freedom.repeat(dimensions)
        return cls(count, mean, variance, ratio, freedom, odd, even, changes, sigma_known)


class Noise(NamedTuple):
    """Where data are skewed, a quiet sample goes with a low mean. So s² takes three forms."""

    unbiased: Floats
    """Taken off squared residuals. It is the agent's own wherever it has one."""
    steady: Floats
    """For the agent's weight. It leans on the fleet's, or quiet agents would bias the centre."""
    likely: Floats
    """For the posterior. A loud sample raises it, since that may be why the mean is far out."""
    witnessed: Floats
    """`likely`, with no more correlation than the agent has seen itself. It limits the move."""
    usual: Floats
    """That of a usual agent."""
    freedom: Floats
    """The degrees of freedom behind `likely`."""
    inflation: Floats
    """The factor for correlation that is in all of them."""
    known: Bools
    """Whether there is any noise to speak of."""
    stuck: Bools
    relative_count: Floats
    """Over the usual one. It is 0 where σ is given, since skew then biases nothing."""

    @property
    def unseen(self) -> Floats:
        """What correlation adds to the variance, as much again may come from slower seasons."""
        unseen: Floats = self.likely * (1 - 1 / self.inflation)
        return unseen


def varying_share(fleet: Fleet) -> Floats:
    return np.minimum(per(fleet.spread.weight, fleet.census.weight * fleet.tally.measured), 1)


def fleet_variance(fleet: Fleet) -> Floats:
    return varying_share(fleet) * fleet.spread.variance


def usual_noise(fleet: Fleet) -> Floats:
    inflation = np.maximum(fleet.correlation.ratio, 1)
    return fleet_variance(fleet) * inflation * np.exp(-fleet.whole.log_count) + TINY


def noise_of(own: Own, fleet: Fleet, witnesses: Floats) -> Noise:
    count = np.maximum(own.samples, 1)
    freedom = count - 1
    change_rate = varying_share(fleet) * fleet.spread.changes
    # With rates of change that vary widely, a run of equal samples has about these odds against.
    stuck = (own.changes == 0) & (freedom * change_rate > STUCK_ODDS * (1.05 - change_rate))
    if own.sigma_known:
        unbiased = steady = likely = theirs = own.variance
        freedom = np.full(len(count), np.inf)
    else:
        theirs = fleet_variance(fleet)
        theirs = np.where(theirs > 0, theirs, own.variance)
        unbiased = np.where(freedom > 0, own.variance, theirs)
        trust = _trust(freedom, fleet, witnesses)
        steady = _steadied(own, theirs, freedom, trust, change_rate)
        loud = theirs + (unbiased - theirs) * freedom / (freedom + LOUD_FREEDOM)
        # The mean of very few samples has heavy tails, so being far out is itself a sign of noise.
        far = (own.mean - fleet.whole.centre) ** 2 / FAR_SQUARED - fleet.whole.variance.clip(0)
        far = np.minimum(far * count, steady * (1 + (1 - trust) * TAIL / count**2))
        likely = np.maximum(np.maximum(steady, far), loud * (unbiased > theirs))
        freedom = freedom + (1 - trust) * witnesses * fleet.spread.weight
    inflation = np.minimum(_inflation(own, fleet.correlation, witnesses), count)
    factor = inflation / count
    usual = theirs * inflation * np.exp(-fleet.whole.log_count)
    known = likely > 0
    unbiased, steady, likely = (rows * factor + TINY for rows in (unbiased, steady, likely))
    witnessed = likely * np.clip(own.ratio, 1, inflation) / inflation
    usual += TINY
    part = own.samples * np.exp(-fleet.whole.log_count) * (not own.sigma_known)
    return Noise(unbiased, steady, likely, witnessed, usual, freedom, inflation, known, stuck, part)


def _trust(freedom: Floats, fleet: Fleet, witnesses: Floats) -> Floats:
    """The own variance's weight against the fleet's: the square of its split-half reliability."""
    halves = fleet.halves
    chance = halves.discord / np.sqrt(witnesses * halves.weight + 1)
    half_freedom = np.maximum(np.exp(fleet.whole.log_count) / 2 - 1, 1)
    odds = np.maximum(halves.accord - chance, 0) / (halves.discord + 1e-6) / half_freedom
    odds *= freedom
    trust: Floats = (odds / (1 + odds)) ** 2
    return trust


def _steadied(
    own: Own, theirs: Floats, freedom: Floats, trust: Floats, change_rate: Floats
) -> Floats:
    varies = own.variance > 0
    # Equal samples are not free of noise: by the rule of succession, a change may come next.
    seen = np.where(varies, own.variance, theirs / (1 + freedom * change_rate / 2))
    steady: Floats = theirs * per(seen, theirs) ** trust
    # A precise stream stays precise among noisy ones, once it has changed often enough to show
    # that. One small event among zeros says little about the next.
    ceiling = own.variance * (4 + (100 / np.maximum(freedom * own.changes, 1)) ** 2)
    return np.where(varies, np.minimum(steady, ceiling), steady)


def _inflation(own: Own, fleet: Correlation, witnesses: Floats) -> Floats:
    excess = np.maximum(fleet.ratio - 1, 0)
    squared_score = excess**2 * witnesses * fleet.weight * FULL_BLOCK_FREEDOM / 2
    theirs = 1 + excess * believed(squared_score, FLEET_SIGNIFICANCE)
    chance = 1 + OWN_SIGNIFICANCE * np.sqrt(2 / np.maximum(own.block_freedom, 1))
    return np.where(own.ratio > theirs * chance, own.ratio, theirs)


def believed(squared_score: Floats, significance: float) -> Floats:
    """James and Stein's factor: 0 up to so many standard errors, and then rising towards 1."""
    return 1 - significance**2 / np.maximum(squared_score, significance**2)


def noise_statistics(own: Own, fleet: Fleet) -> tuple[Spread, Tail, Halves, Correlation]:
    varies = own.changes > 0
    # A variance that was rounded to 0 beside a wild value is no scale, and must bound nothing.
    ceiling = np.where(fleet.spread.variance > 0, MAX_LOUDNESS * fleet.spread.variance, np.inf)
    spread = Spread(varies.astype(float), np.minimum(own.variance, ceiling), own.changes)

    # On a scale from 0 to 1, no one heavy tail decides the comparison.
    theirs = fleet_variance(fleet)
    odd, even = (per(half, half + theirs / 4) for half in (own.odd_variance, own.even_variance))
    level = np.where(fleet.halves.weight > 0, fleet.halves.level, 0.5)
    halves = Halves(
        ((own.samples >= 4) & (theirs > 0)).astype(float),
        (odd + even) / 2,
        (odd - level) * (even - level) * (fleet.halves.weight > 0),
        (odd - even) ** 2 / 2,
    )
    ratio = np.minimum(own.ratio, MAX_RATIO_STEP * np.maximum(fleet.correlation.ratio, 1))
    weight = np.minimum(own.block_freedom / FULL_BLOCK_FREEDOM, 1) * varies
    # Few samples cannot show up a glitch, so they found the tail only if no more are coming.
    is_ripe = np.maximum(own.samples, fleet.census.age) >= WAIT
    tail = fleet.tail.terms(own.variance, varies & is_ripe)
    return spread, tail, halves, Correlation(weight, ratio)
