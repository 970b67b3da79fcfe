"""The prior as one agent sees it: without its own echo, and widened by how little it rests on."""

from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import added, per
from colme.estimate.gossip.kernel import Audience
from colme.estimate.mix.noise import Noise
from colme.estimate.mix.prior import Place
from colme.estimate.mix.topics import Fleet
from colme.protocol.arrays import Floats

# The log likelihood that the parts gain over the whole fleet by fitting chance, and the log odds
# against them before any evidence.
OVERFIT = 6.0
PRIOR_LOG_ODDS = 2.0
# The same gain, for each agent and times the count, from fitting noise with a skew of 2.
SKEW_GAIN = 0.3
# A part counts towards what is usual by its weight above this.
RARE = 0.02
MIN_WITNESSES = 1e-3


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
