"""Fitting the prior: one normal for the whole fleet, and a mixture of parts, by EM as gossip.

An agent that has heard no prior worth having starts one from its neighbours' own means.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import TINY, added, per
from colme.estimate.algorithm import Inbox, Summary
from colme.estimate.gossip.median import link_groups, median
from colme.estimate.mix.noise import Noise, Own, believed, fleet_variance, usual_noise
from colme.estimate.mix.topics import MAX_WEIGHT, PARTS, Fleet, Parts, Whole
from colme.protocol.arrays import Bools, Floats

# One agent's residual counts up to so many deviations, and its square up to so many variances.
MAX_RESIDUAL = 4.0
MAX_EXCESS = 10.0
# Those of a loud agent are up to this many times a usual one's.
MAX_LOUD_TERM = 2
TREND_SIGNIFICANCE = 2.0
# An outlier keeps this weight in the whole, so that the fit can follow a fleet that has moved.
OUTLIER_WEIGHT = 0.02
# Every part keeps this share of every agent, so that one which nobody needs comes back.
TRACE = 1e-4
# In the parts' deviations.
NUDGE = 0.35
# Under 1, this power on the weights keeps a small part alive until a class needs it.
EVENING = 0.75
ORDER = np.array([[NormalDist().inv_cdf((part + 0.5) / PARTS)] for part in range(PARTS)])
# A prior this many times wider or further, in variance, than all that an agent sees is a relic.
RELIC = 1e4
MEDIAN_DEVIATIONS = 1.4826
BLOCK_LINKS = 65_536
# It takes this many samples, or agents, to outvote one glitch.
QUORUM = 3


class Place(NamedTuple):
    """Where an agent stands in the prior."""

    trend: Floats
    """What its count adds to every centre."""
    whole_residual: Floats
    residuals: Floats
    weights: Floats
    """The parts' weights, which add up to 1."""
    shares: Floats
    """Its share in each part."""


def place_of(own: Own, noise: Noise, fleet: Fleet, witnesses: Floats) -> Place:
    trend = _trend(own, noise, fleet.whole, witnesses)
    parts = fleet.parts
    residuals = own.mean - trend - parts.centre
    weights = parts.weight + 1e-12
    weights /= added(weights)
    # Parts share agents out as if equally wide, or a wide one would keep two classes for good.
    totals = np.maximum(parts.variance + noise.steady, noise.steady / 2)
    width = np.maximum(1 / added(weights / totals) - noise.steady, 0)
    # Parts that coincide never split by themselves, so each is nudged its own way.
    misfit = (residuals - ORDER * (NUDGE * np.sqrt(width))) ** 2 / (width + noise.likely)
    shares = weights**EVENING * bell(misfit - misfit.min(axis=0))
    shares /= added(shares)
    return Place(trend, own.mean - trend - fleet.whole.centre, residuals, weights, shares)


def _trend(own: Own, noise: Noise, whole: Whole, witnesses: Floats) -> Floats:
    """Agents with many samples may differ from those with few."""
    spread = np.maximum(whole.log_count_variance, 1e-6)
    slope = whole.covariance / spread
    total = np.maximum(whole.variance, 0) + noise.usual
    score = np.minimum(np.abs(slope) * np.sqrt(spread * witnesses * whole.weight / total), 1e6)
    reach = MAX_RESIDUAL * np.sqrt(spread) * (own.samples > 0)
    offset = np.clip(np.log(np.maximum(own.samples, 1)) - whole.log_count, -reach, reach)
    trend: Floats = slope * believed(score**2, TREND_SIGNIFICANCE) * offset
    return trend


def bell(squared_score: Floats) -> Floats:
    """exp(−z²/2), kept clear of underflow."""
    return np.exp(-0.5 * np.minimum(squared_score, 400))


def prior_statistics(
    own: Own, noise: Noise, fleet: Fleet, place: Place, voice: Bools, ordinary: Floats
) -> tuple[Whole, Parts]:
    """`voice` says who takes part, and `ordinary` how likely each is to be no outlier."""
    whole, parts = fleet.whole, fleet.parts
    variance = np.maximum(whole.variance, 0)
    weight = _precision(variance, noise) * np.maximum(ordinary, OUTLIER_WEIGHT)
    usual = np.where(fleet_variance(fleet) > 0, usual_noise(fleet), noise.usual)
    residual, excess = _bounded(place.whole_residual, variance, noise, usual, weight)
    log_count = np.log(np.maximum(own.samples, 1))
    offset = (log_count - whole.log_count) * (whole.weight > 0)
    own_whole = Whole(
        voice * weight,
        # With its trend, or a wrong centre and a false trend could uphold each other for good.
        whole.centre + residual + place.trend,
        excess,
        log_count,
        offset**2,
        offset * (residual + place.trend),
    )
    variances = np.maximum(parts.variance, 0)
    weights = _precision(added(place.weights * variances), noise) * (place.shares + TRACE)
    residuals, excesses = _bounded(place.residuals, variances, noise, usual, weights)
    return own_whole, Parts(weights * (voice & noise.known), parts.centre + residuals, excesses)


def _precision(variance: Floats, noise: Noise) -> Floats:
    """Over that of a usual agent."""
    return np.minimum(per(variance + noise.usual, variance + noise.steady), MAX_WEIGHT)


def _bounded(
    residual: Floats, variance: Floats, noise: Noise, usual: Floats, weight: Floats
) -> tuple[Floats, Floats]:
    """A residual, and its square net of noise. With no scale at all, nothing bounds them."""
    # Neighbours would clip a loud agent that said more, and take it for a liar.
    total = np.minimum(variance + noise.likely, per(MAX_LOUD_TERM * (variance + usual), weight))
    if not noise.known.all():
        total = np.where(noise.known | (variance > 0), total, np.inf)
    reach, most = MAX_RESIDUAL * np.sqrt(total), MAX_EXCESS * total
    excess = residual**2 - noise.unbiased
    return np.clip(residual, -reach, reach), np.clip(excess, -most, most)


def start_prior(fleet: Fleet, own: Summary, inbox: Inbox) -> Bools:
    """It has no weight, and only gives the agent's own statistics something to start from.

    Returns the rows that may speak. Nothing would bound a glitch that founded the prior, so a
    founder needs a quorum, of its own samples or of the agents that it sees.
    """
    whole, parts = fleet.whole, fleet.parts
    _drop_relics(fleet, own, inbox)
    vouched: Bools = whole.weight > 0
    if (lacking := ~vouched).any():
        peers = inbox.neighbours()
        company = inbox.total(np.sign(peers.count)[:, None])[:, 0] + (own.count > 0)
        needed = np.where(company >= QUORUM, 1, QUORUM)
        _start_whole(whole, lacking, own, peers, inbox, peers.count >= needed[inbox.owner])
        vouched |= (own.count >= needed).repeat(own.mean.shape[1])
        parts.weight[:, lacking] = 0
    rows = np.flatnonzero(added(parts.weight) == 0)
    half = np.maximum(whole.variance[rows], 0) / 2
    parts.centre[:, rows] = whole.centre[rows] + ORDER * np.sqrt(half)
    parts.variance[:, rows] = half
    return vouched


def unconfirmed(own: Own, fleet: Fleet) -> Bools:
    """Whose samples are too few to have shown up a glitch, in a fleet that has enough."""
    few: Bools = (own.samples < QUORUM) & (fleet.whole.log_count > np.log(QUORUM))
    return few


def _start_whole(
    whole: Whole, lacking: Bools, own: Summary, peers: Summary, inbox: Inbox, sampled: Bools
) -> None:
    centre, variance = own.mean.copy(), np.zeros(own.mean.shape)
    for agents, links in link_groups(inbox, BLOCK_LINKS):
        means = np.concatenate((own.mean[None, agents], peers.mean[links]))
        known = np.concatenate((own.count[None, agents] > 0, sampled[links]))[..., None]
        centre[agents] = median(means, known)
        variance[agents] = (MEDIAN_DEVIATIONS * median(np.abs(means - centre[agents]), known)) ** 2
    for rows in whole:
        rows[lacking] = 0
    whole.centre[lacking] = centre.ravel()[lacking]
    whole.variance[lacking] = variance.ravel()[lacking]
    whole.log_count[lacking] = np.log(np.maximum(own.count, 1)).repeat(centre.shape[1])[lacking]


def _drop_relics(fleet: Fleet, own: Summary, inbox: Inbox) -> None:
    """Gossip forgets at a fixed rate, which is too slow after a wild value or a great change."""
    claimed = (fleet.whole.centre - own.mean.ravel()) ** 2 + fleet.whole.variance
    # Variances differ far more between agents than means do.
    needed = claimed / RELIC, fleet.spread.variance / RELIC**2
    seen = (own.deviation**2).ravel()
    if (np.maximum(*needed) <= seen).all():
        return
    seen = ((_seen_nearby(own, inbox) + own.deviation**2) * (own.count > 0)[:, None]).ravel()
    wide, loud = ((least > seen) & (seen > TINY) for least in needed)
    fleet.whole.weight[wide] = fleet.spread.weight[loud] = fleet.spread.variance[loud] = 0
    for numbers in fleet.tail:
        numbers[loud] = 0


def _seen_nearby(own: Summary, inbox: Inbox) -> Floats:
    """The neighbours' squared gaps and deviations, less the largest, which a liar could claim."""
    peers, seen = inbox.neighbours(), np.zeros(own.mean.shape)
    squares = (peers.mean - own.mean[inbox.owner]) ** 2 + peers.deviation**2
    squares *= (peers.count > 0)[:, None]
    for agents, links in link_groups(inbox, BLOCK_LINKS):
        ordered = np.sort(squares[links], axis=0)
        ordered[-1] *= ((peers.count[links] > 0).sum(axis=0) < QUORUM)[:, None]
        seen[agents] = added(ordered)
    return seen
