"""Reading an agent's own mean off the prior by Bayes' rule, without the agent's own echo."""

from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import added, per
from colme.estimate.family import PACE
from colme.estimate.gossip.kernel import Audience
from colme.estimate.mix.noise import Noise
from colme.estimate.mix.prior import Place, bell
from colme.estimate.mix.topics import MAX_EVIDENCE, MAX_LOG_COUNT, MAX_TALLY, Fleet, Tally
from colme.protocol.arrays import Bools, Floats

# The log likelihood that the parts gain over the whole fleet by fitting chance, and the log odds
# against them before any evidence.
OVERFIT = 6.0
PRIOR_LOG_ODDS = 2.0
# The same gain, for each agent and times the count, from fitting noise with a skew of 2.
SKEW_GAIN = 0.3
# A part counts towards what is usual by its weight above this.
RARE = 0.02
MIN_WITNESSES = 1e-3
# In standard errors.
MAX_MOVE = 3.0
# The share of agents that are taken to be unlike anybody, and the width of their Cauchy part.
STRAY_SHARE = 0.002
STRAY_WIDTH = 3.0
# Fitting suspects an outlier sooner than estimating does.
SUSPECT_SHARE = 0.01
# A part is widened by the error of this many of its numbers.
PART_NUMBERS = 2.0
CAUTION = 5.0
MAX_CAUTION = 4.5
# The tally is noisy, so a move is faded only where it overshoots by more than this.
SLACK = 1.3
# Agents count in the tally by their squared error, but none by more than this.
MAX_STAKE = 10.0
# In standard errors of the loudest agents.
MAX_SURPLUS = 2.0
# By Chebyshev's bound, no population has over 1% of its members this many deviations out.
UNUSUAL_DEVIATIONS = 10.0


class View(NamedTuple):
    witnesses: Floats
    """How many agents the whole rests on."""
    kin: Floats
    """How many the agent's own parts rest on."""
    echo: Floats
    others: Floats
    """The parts' weights among the other agents."""
    mixed: Floats
    """The chance that the parts describe the fleet better than the whole."""
    whole_variance: Floats
    usual_offset: Floats
    """The mean of the prior without its rare parts, from the whole's centre."""
    usual_variance: Floats


def view_of(
    fleet: Fleet, noise: Noise, place: Place, audience: Audience, *, sigma_known: bool
) -> View:
    whole, parts = fleet.whole, fleet.parts
    witnesses = np.maximum(audience.witnesses * np.minimum(whole.weight, 1), MIN_WITNESSES)
    fitted = np.maximum(whole.variance, 0)
    whole_variance = cautious_variance(whole.variance, fitted + noise.usual, witnesses)

    echo = np.minimum(per(audience.echo, added(parts.weight)), 0.99)
    others = np.maximum(place.weights - echo * place.shares, 1e-12)
    others /= added(others)
    alike = added(place.shares * others) / added(place.shares**2)
    kin = np.maximum(witnesses * alike, MIN_WITNESSES)

    skew = 0 if sigma_known else SKEW_GAIN * np.exp(-whole.log_count)
    evidence = fleet.tally.evidence - OVERFIT / audience.size - skew
    log_odds = np.clip(witnesses * evidence - PRIOR_LOG_ODDS, -30, 30)
    mixed = (parts.weight[0] > 0) / (1 + np.exp(-log_odds))

    common = np.maximum(others - RARE, 0)
    common *= mixed / added(common)
    offsets = parts.centre - whole.centre
    offset = added(common * offsets)
    variance = np.maximum(added(common * (parts.variance + (offsets - offset) ** 2)), 0)
    variance += mixed * (whole_variance - fitted) + (1 - mixed) * (whole_variance + offset**2)
    return View(witnesses, kin, echo, others, mixed, whole_variance, offset, variance)


def cautious_variance(variance: Floats, total: Floats, witnesses: Floats) -> Floats:
    """What to expect of a variance, which cannot be negative, given an estimate that can.

    The estimate's own variance is 2 · total² / witnesses. The last term is the centre's error.
    """
    return (variance + np.sqrt(variance**2 + 5 / witnesses * total**2)) / 2 + total / witnesses


class Reading(NamedTuple):
    """The posterior, before any limit on the move."""

    move: Floats
    """From the own mean to the posterior mean."""
    pull: Floats
    """The prior's share of the posterior mean."""
    between: Floats
    """The variance from not knowing which part is the agent's."""
    variance: Floats
    evidence: Floats
    ordinary: Floats
    """The chance that the agent is no outlier from the whole."""


class Decision(NamedTuple):
    move: Floats
    variance: Floats
    """The expected squared error of the estimate."""
    pull: Floats
    unusual: Bools
    tally: tuple[Floats, Floats, Floats]
    """The agent's own evidence, benefit and cost, for the tally."""
    surplus: Floats
    room: Floats
    """The agent's own terms of `Estimates`."""


def read(fleet: Fleet, noise: Noise, place: Place, view: View) -> Reading:
    """Likelihoods are in units of the whole's density at its centre."""
    own, residual, parts = noise.likely, place.whole_residual, fleet.parts
    whole_total = view.whole_variance + own
    whole_pull, score = own / whole_total, residual**2 / whole_total
    whole_fit = bell(score)
    stray_fit = np.sqrt(2 / np.pi) * STRAY_WIDTH / (STRAY_WIDTH**2 + score)

    # Parts that have yet to merge show a negative variance. Keeping it undoes their spread.
    scatter = np.maximum(parts.variance, 0) + noise.steady
    totals = np.maximum(parts.variance, -noise.steady / 2) + own
    totals += scatter * (PART_NUMBERS / view.kin)
    fits = view.others * bell(place.residuals**2 / totals) * np.sqrt(whole_total / totals)
    suspect = SUSPECT_SHARE * stray_fit
    evidence = np.log(added(fits) + suspect) - np.log(whole_fit + suspect)

    # Where the prior pulls hard a minority pays for the others' gain, so outlying parts weigh more.
    outlying = CAUTION * whole_pull**2 / whole_total * (place.residuals - residual) ** 2
    caution = np.exp(np.minimum(outlying / 2, np.log(MAX_CAUTION)))
    beliefs = fits * caution * (view.mixed / added(view.others * caution))
    whole_belief = (1 - view.mixed) * whole_fit
    certainty = added(beliefs) + whole_belief + STRAY_SHARE * stray_fit
    beliefs /= certainty
    whole_belief /= certainty

    pulls = own / totals
    moves, whole_move = -pulls * place.residuals, -whole_pull * residual
    pull = added(beliefs * pulls) + whole_belief * whole_pull
    move = added(beliefs * moves) + whole_belief * whole_move
    between = added(beliefs * moves**2) + whole_belief * whole_move**2 - move**2
    widths = cautious_variance(parts.variance, scatter, view.kin)
    least = own * added(beliefs * widths / (widths + own))
    variance = np.maximum(own * (1 - pull) + between, least)
    return Reading(move, pull, between, variance, evidence, whole_fit / (whole_fit + suspect))


def decide(
    reading: Reading, fleet: Fleet, noise: Noise, place: Place, view: View, leak: Floats
) -> Decision:
    """Cap the move, and make as much of it as the fleet's tally bears out."""
    own = noise.likely
    informed = noise.known & (fleet.whole.weight > 0)
    distance = (place.whole_residual - view.usual_offset) ** 2 / (view.usual_variance + own)
    unusual = informed & (distance > UNUSUAL_DEVIATIONS**2)
    reach = MAX_MOVE * np.sqrt(noise.witnessed) * (informed & ~unusual)
    # An agent gives up no more than its neighbours will believe, or the fleet would lose it.
    most = most_surplus(fleet)
    reach = np.minimum(reach, np.where(most > 0, per(most, noise.relative_count), np.inf))
    capped = np.clip(reading.move, -reach, reach)

    # By Stein's lemma, a move's benefit is how steeply it falls as the own mean rises.
    slope = np.maximum(reading.pull * (1 - view.echo) - reading.between / own, -MAX_TALLY)
    slope *= np.abs(reading.move) < reach
    stake = np.minimum(own / noise.usual, MAX_STAKE)
    tally = (
        np.clip(reading.evidence, -MAX_EVIDENCE, MAX_EVIDENCE) * informed,
        np.clip(stake * slope * (noise.unbiased / own), -MAX_TALLY, MAX_TALLY),
        np.minimum(stake * (capped**2 / own), MAX_TALLY),
    )
    share = _justified(fleet.tally, leak) * (reach > 0)
    move = share * capped
    variance = share * (reading.variance + (reading.move - move) ** 2) + (1 - share) * own
    made = np.where(capped == reading.move, 1, per(reach, np.abs(reading.move)))
    pull = np.clip(reading.pull, 0, 1) * share * made

    # With skew, high means look noisy, and are pulled down further than low ones are pulled up.
    # All move back, the more the less sure they are, until the estimates add up to the data.
    room = np.sqrt(np.sqrt(variance) * np.sqrt(noise.usual) * pull) * (noise.relative_count > 0)
    refund = room * refund_share(fleet)
    move = np.clip(move + refund, -reach, reach)
    surplus, room = -noise.relative_count * move, noise.relative_count * room
    return Decision(move, variance + refund**2, pull, unusual, tally, surplus, room)


def most_surplus(fleet: Fleet) -> Floats:
    """For the loudest agents, with as many samples as the better supplied ones have."""
    whole = fleet.whole
    variance = np.maximum(fleet.correlation.ratio, 1) * np.exp(-whole.log_count)
    most: Floats = MAX_SURPLUS * fleet.tail.loudest() * np.sqrt(variance)
    return most * np.exp(np.sqrt(np.minimum(whole.log_count_variance, MAX_LOG_COUNT)))


def refund_share(fleet: Fleet) -> Floats:
    return np.clip(per(fleet.estimates.surplus, fleet.estimates.room), -MAX_MOVE, MAX_MOVE)


def _justified(tally: Tally, leak: Floats) -> Floats:
    """The multiple of the move with the least squared error; less while the prior is young."""
    best = np.clip(per(SLACK * tally.benefit, tally.cost), 0, 1)
    return best * (1 - leak) / (1 - PACE.least)
