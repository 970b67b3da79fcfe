"""Reading a prior that was learnt from noisy means, by a fleet that tells of no sample variance."""

from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import TINY, per
from colme.estimate.bounds import ValidRange
from colme.estimate.family import PACE
from colme.estimate.gossip.kernel import Audience
from colme.estimate.mix.noise import FLEET_SIGNIFICANCE, Own, believed, noise_of, usual_noise
from colme.estimate.mix.outcome import Outcome
from colme.estimate.mix.posterior import cautious_variance, decide, read, view_of
from colme.estimate.mix.prior import place_of
from colme.estimate.mix.topics import TOPICS, Fleet
from colme.protocol.arrays import Floats

# The log likelihood that the parts gain over one normal by fitting the tails of Laplace noise.
LAPLACE_GAIN = (np.log(np.pi) - 1) / 2


class Variance(NamedTuple):
    """Of an agent's samples."""

    likely: Floats
    shown: Floats
    """As much of it as there is evidence for. It limits the move."""
    freedom: Floats


def read_by_range(own: Own, heard: Fleet, audience: Audience, valid: ValidRange) -> Outcome:
    """The fleet's noise says how far to trust the prior, and the agent's own how far to move."""
    rows = len(own.mean)
    fleet = TOPICS.unpack(TOPICS.pack(heard, rows))
    whole, parts, theirs = fleet.whole, fleet.parts, usual_noise(fleet)
    fleet.tally.evidence[:] -= LAPLACE_GAIN * theirs / (np.maximum(whole.variance, 0) + theirs)
    variance = Variance(own.variance, own.variance, np.full(rows, np.inf))
    if not own.sigma_known:
        variance = _variance(own, fleet, audience, valid)
        # The fleet took only the releases' noise off its spread. For the rest, go by the own.
        sampling = variance.shown / np.maximum(np.exp(whole.log_count), own.samples)
        whole.variance[:] -= sampling
        parts.variance[:] -= sampling
        theirs += sampling
    own = own._replace(variance=variance.likely, sigma_known=True)
    noise = noise_of(own, fleet, audience.witnesses)
    noise = noise._replace(
        steady=theirs,
        usual=theirs,
        witnessed=noise.witnessed * per(variance.shown, variance.likely) + TINY,
        freedom=variance.freedom,
        stuck=np.zeros(rows, bool),
    )
    place = place_of(own, noise, fleet, audience.witnesses)
    view = view_of(fleet, noise, place, audience, sigma_known=True)
    # A width that is lost in the fleet's noise may still be large beside the own.
    parts.variance[:] = cautious_variance(
        parts.variance, np.maximum(parts.variance, 0) + theirs, view.kin
    )
    noise = noise._replace(steady=noise.likely)
    # That margin is large while the prior is young, so the move need not be faded for it too.
    leak = np.full(rows, PACE.least)
    decision = decide(read(fleet, noise, place, view), fleet, noise, place, view, leak)
    return Outcome(own, fleet, noise, view, decision)


def _variance(own: Own, fleet: Fleet, audience: Audience, valid: ValidRange) -> Variance:
    """With no variance of the fleet's to lean on, the range and the fleet's centre stand in.

    A mean leaves room for a variance of (mean − low)(high − mean), and 0s and 1s use all of it.
    So the agent measures the share that it uses, and takes the room at a first guess of its mean.
    """
    low, high = (np.resize(end, len(own.mean)) for end in (valid.low, valid.high))
    count, whole = np.maximum(own.samples, 1), fleet.whole

    def room_at(mean: Floats) -> Floats:
        room: Floats = np.maximum((mean - low) * (high - mean), 0)
        return room

    room = room_at(own.mean)
    used = np.where(room > 0, np.minimum(per(own.variance * (count - 1) / count, room), 1), 1)
    spread = np.maximum(whole.variance, 0)
    total, witnesses = spread + usual_noise(fleet), audience.witnesses
    gap = whole.centre.clip(low, high) - own.mean
    gap *= believed(gap**2 * witnesses * whole.weight / total, FLEET_SIGNIFICANCE)
    pull = per(used * room_at(whole.centre) / count, spread + total / np.sqrt(4 * witnesses))
    # A mean that chance took near an end also looks precise, so the guess leans hard on the fleet.
    shown = used * room_at(own.mean + gap * np.minimum(2 * pull, 1))
    # By the rule of succession, equal samples may be followed by one from the far end.
    equal = own.variance == 0
    likely = np.maximum(shown, equal * (high - low) ** 2 / (count + 3))
    freedom = np.where(equal, np.inf, count - 1) / np.maximum(1 - used, 1e-9) ** 2
    return Variance(likely, shown, freedom)
