"""What an agent makes of its neighbours' messages: the defence against wild data and lies alike.

A message is (1 − leak) · heard + leak · own, and an agent's own statistics are bounded. So each
number of an honest message lies within a reach of the neighbours' median, and is clipped to it. A
liar would still pull with the whole reach in every number, so a message that lies far out as a
whole loses its weight too.
"""

from collections.abc import Callable

import numpy as np

from colme.estimate.algorithm import Inbox
from colme.estimate.mix.gossip import MIN_LEAK, MIN_WEIGHT, leak_of
from colme.estimate.mix.median import link_groups, median, middles, outvoted
from colme.estimate.mix.noise import MAX_LOUDNESS, MAX_RATIO_STEP, usual_noise
from colme.estimate.mix.prior import MAX_EXCESS, MAX_RESIDUAL
from colme.estimate.mix.topics import (
    MAX_EVIDENCE,
    MAX_TALLY,
    MAX_WEIGHT,
    PARTS,
    TINY,
    WEIGHT_OF,
    WEIGHT_SPANS,
    WEIGHTS,
    WIDTH,
    Fleet,
    added,
    pack,
    topics_of,
    unpack,
)
from colme.estimate.mix.wire import FLOOR, rescale, to_common_frame
from colme.protocol.arrays import Array, Bools, Floats, Ints

# Blocks of this many messages stay in the processor's cache.
BLOCK_MESSAGES = 25_000
# Turning the board once beats turning each link's copy, while one of its columns fits the cache.
FEW_AGENTS, MOST_TURNED = 100, 100_000
# A message's distance is the sum of its squared offsets from the median, each over its reach.
# Honest ones seldom pass this, or so many times the median of the distances.
HONEST_DISTANCE = 4.0
DISCORD = 8.0
# A message this many times further than that is taken for a lie.
FALSE = 25.0


def combine(inbox: Inbox, dimensions: int) -> tuple[Floats, Ints]:
    """The neighbours' means as (WIDTH, K, D), 0 with none; and the links that seem to lie."""
    (frames, places), (topics, _) = inbox.board("frame"), inbox.board("topics")
    frames = frames.reshape(-1, 2).T.copy()
    gather = _gatherer(topics.reshape(-1, WIDTH), len(inbox.degree))
    heard = np.zeros((WIDTH, len(inbox.degree), dimensions))
    suspects = [places[:0]]
    for agents, links in link_groups(inbox, BLOCK_MESSAGES // dimensions):
        senders = places.take(links)[..., None] * dimensions + np.arange(dimensions)
        senders = senders.reshape(len(links), -1)
        messages = gather(senders)
        weights = messages.take(WEIGHTS, axis=1)
        if not (all_known := weights.min(axis=(0, 2)) > MIN_WEIGHT).all():
            weights *= weights > MIN_WEIGHT
            messages[:, WEIGHTS] = weights
        theirs = frames.take(senders, axis=1, mode="wrap")
        frame = to_common_frame(messages.transpose(1, 0, 2), *theirs)
        means, false = _clipped_mean(messages, weights, all_known)
        # Rounding in single precision can take a mean of such numbers below 0.
        np.maximum(means, FLOOR, out=means)
        rescale(unpack(means), frame.unit, frame.origin)
        is_run = agents[-1] - agents[0] + 1 == len(agents)
        rows = slice(agents[0], agents[-1] + 1) if is_run else agents
        heard[:, rows] = means.reshape(WIDTH, -1, dimensions)
        if false.any():
            false = np.asarray(false.reshape(*links.shape, -1).any(axis=2))
            suspects.append(outvoted(links, false))
    return heard, np.concatenate(suspects)


def _gatherer(board: Array, agents: int) -> Callable[[Ints], Array]:
    """From senders as (links, rows) to messages as (links, WIDTH, rows)."""
    if agents < FEW_AGENTS or len(board) > MOST_TURNED:
        return lambda senders: board.take(senders, axis=0).swapaxes(1, 2).copy()
    turned = board.T.copy()

    def gather(senders: Ints) -> Array:
        messages = np.empty((len(senders), WIDTH, senders.shape[1]), board.dtype)
        for places, rows in zip(senders, messages, strict=True):
            turned.take(places, axis=1, out=rows, mode="wrap")
        return messages

    return gather


@np.errstate(over="ignore")
def _clipped_mean(messages: Array, weights: Array, all_known: Bools) -> tuple[Floats, Bools]:
    """The means as (WIDTH, rows), and which of (links, rows) are lies. Overwrites its arguments."""
    topics = [topic.transpose(2, 0, 1, 3) for topic in topics_of(messages.transpose(1, 0, 2))]
    middle = median(messages)
    for topic, span, centre in zip(topics, WEIGHT_SPANS, topics_of(middle), strict=True):
        if not all_known[span].all():
            centre[1:] = median(topic[:, 1:], topic[:, :1] > 0)
    result = middle.astype(np.float64)
    usual = unpack(result)
    leak = leak_of(usual.census)
    limits = pack(_reach(usual), len(leak), messages.dtype)
    limits *= leak.astype(messages.dtype)

    np.minimum(weights, middle[WEIGHTS] + limits[WEIGHTS], out=weights)
    messages -= middle
    for topic, span in zip(topics, WEIGHT_SPANS, strict=True):
        topic[:, 1:] *= weights[:, None, span]
    messages *= (limits > 0) / np.maximum(limits, 1e-30)
    # While the prior is young its parts move fast, and honest neighbours agree less.
    rows, excess = _excess(messages, HONEST_DISTANCE / MIN_LEAK * leak)
    messages.clip(-1, 1, out=messages)
    false = np.zeros((len(messages), len(leak)), bool)
    if len(rows):
        false[:, rows] = excess > FALSE
        trust = excess**-2
        trust *= len(trust) / added(trust)
        for numbers in (messages, weights):
            numbers[..., rows] *= trust[:, None].astype(messages.dtype)

    weight, offsets = added(weights), added(messages)
    offsets *= limits
    offsets /= np.maximum(weight, 1e-30).take(WEIGHT_OF, axis=0)
    result += offsets
    result[WEIGHTS] = weight / len(messages)
    return result, false


def _excess(offsets: Array, honest: Floats) -> tuple[Ints, Floats]:
    """The rows with a link beyond the honest distance, and each link's multiple of it, from 1."""
    # How einsum rounds depends on the number of rows, so it only picks out those to measure.
    rough = np.einsum("lwr,lwr->lr", offsets, offsets)
    rows = np.flatnonzero(rough.max(axis=0) > 0.99 * honest)
    if not len(rows):
        return rows, honest[:0]
    squares = offsets[..., rows].astype(np.float64).clip(-1e6, 1e6) ** 2
    # An honest outlier can drag one part far away, so the furthest part counts only as clipped.
    parts = topics_of(squares.swapaxes(0, 1))[-1]
    furthest = added(parts).argmax(axis=0) == np.arange(PARTS)[:, None, None]
    np.minimum(parts, 1, out=parts, where=furthest)
    distances = squares.cumsum(axis=1)[:, -1]
    usual = np.maximum(DISCORD * middles(distances)[0], honest[rows])
    return rows, np.maximum(distances / usual, 1)


def _reach(fleet: Fleet) -> list[tuple[Floats | float, ...]]:
    """The most that one agent's statistics add to each weight, and to each weighted mean."""
    usual = usual_noise(fleet)
    whole, parts = (np.maximum(fit.variance, 0) + usual for fit in (fleet.whole, fleet.parts))
    # Among equal values there is no scale yet, and the first to differ must be heard.
    whole[whole <= TINY] = 1
    deviation = MAX_RESIDUAL * np.sqrt(whole)
    return [
        (1, 0, 2 * fleet.census.size, 1, MAX_EVIDENCE, MAX_TALLY, MAX_TALLY),
        (1, MAX_LOUDNESS * fleet.spread.variance, 1),
        (1, 1, 1, 1),
        (1, MAX_RATIO_STEP * np.maximum(fleet.correlation.ratio, 1)),
        (MAX_WEIGHT, deviation, MAX_EXCESS * whole, 10, 20, 2 * deviation),
        (MAX_WEIGHT, MAX_RESIDUAL * np.sqrt(parts), MAX_EXCESS * parts),
    ]
