"""A first prior from the neighbours' own means, for an agent that has heard none worth having."""

import numpy as np

from colme.estimate.algebra import TINY, added
from colme.estimate.algorithm import Inbox, Summary
from colme.estimate.gossip.median import link_groups, median
from colme.estimate.mix.noise import Own
from colme.estimate.mix.prior import ORDER
from colme.estimate.mix.topics import Fleet, Whole
from colme.protocol.arrays import Bools, Floats

# A prior this many times wider or further, in variance, than all that an agent sees is a relic.
RELIC = 1e4
MEDIAN_DEVIATIONS = 1.4826
BLOCK_LINKS = 65_536
# It takes this many samples, or agents, to outvote one glitch.
QUORUM = 3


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
