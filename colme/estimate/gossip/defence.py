"""Averaging what neighbours say, so that no one of them can move it far.

An honest message is (1 − leak) · heard + leak · own, and an agent's own terms are bounded. So each
of its numbers lies within a reach of the neighbours' median, and is clipped to it. A liar would
still pull with the whole reach in every number, so a message that lies far out as a whole loses
its weight too. A matrix only loses weight, since clipping its numbers would break it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

import numpy as np

from colme.estimate.algebra import added, dot, over
from colme.estimate.algorithm import Inbox
from colme.estimate.gossip.kernel import MIN_WEIGHT, Pace, Standing, hear
from colme.estimate.gossip.median import median, middles
from colme.estimate.gossip.topics import Census, F, Terms, Topics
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
# A reach that is worked out from lies must still be a number in single precision.
MOST_REACH = 1e30
# The same for matrices: the reach in median distances, and a lie's distance in reaches.
MAX_DISTANCES = 3.0
FALSE_REACHES = 10.0


@dataclass(frozen=True)
class Defence(Generic[F]):
    topics: Topics[F]
    pace: Pace
    reach: Callable[[F], Terms]
    """The most that one agent adds to each weight and weighted mean, but for the census."""
    leeway: Callable[[F], Floats | float]
    """By what factor honest messages may pass the usual distance."""
    prefix: str
    """Of the fields' names."""

    def combine(
        self, inbox: Inbox, dimensions: int, standing: Standing | None = None
    ) -> tuple[Floats, Ints]:
        """The neighbours' means as (width, K, D), 0 with none; and the links that seem to lie."""
        topics, hosted = self.topics, len(inbox.degree)
        (frames, places), (board, _) = (inbox.board(self.prefix + n) for n in ("frame", "topics"))
        frames = frames.reshape(-1, 2).T.copy()
        gather = _gatherer(board.reshape(-1, topics.width), hosted)
        heard = np.zeros((topics.width, hosted, dimensions))

        def average(agents: Ints, links: Ints) -> Bools:
            senders = places.take(links)[..., None] * dimensions + np.arange(dimensions)
            senders = senders.reshape(len(links), -1)
            messages = gather(senders)
            weights = messages.take(topics.weights, axis=1)
            if not (all_known := weights.min(axis=(0, 2)) > MIN_WEIGHT).all():
                weights *= weights > MIN_WEIGHT
                messages[:, topics.weights] = weights
            theirs = frames.take(senders, axis=1, mode="wrap")
            ranked = standing and standing.take(links, dimensions)
            votes = ranked.votes if ranked else True
            frame = topics.to_common_frame(messages.transpose(1, 0, 2), theirs[0], theirs[1], votes)
            means, false = self._clipped_mean(messages, weights, all_known, ranked)
            # Rounding in single precision can take a mean of such numbers below 0.
            np.maximum(means, topics.floor, out=means)
            topics.rescale(means, frame.unit, frame.origin)
            is_run = agents[-1] - agents[0] + 1 == len(agents)
            rows = slice(agents[0], agents[-1] + 1) if is_run else agents
            heard[:, rows] = means.reshape(topics.width, -1, dimensions)
            return np.asarray(false.reshape(*links.shape, -1).any(axis=2))

        return heard, hear(inbox, BLOCK_MESSAGES // dimensions, average)

    @np.errstate(over="ignore")
    def _clipped_mean(
        self, messages: Array, weights: Array, all_known: Bools, standing: Standing | None
    ) -> tuple[Floats, Bools]:
        """The means as (width, rows), and which of (links, rows) are lies. Overwrites both."""
        topics, spans = self.topics, self.topics.weight_spans
        groups = [g.transpose(2, 0, 1, 3) for g in topics.groups(messages.transpose(1, 0, 2))]
        votes = standing.votes[:, None] if standing else np.ones((1, 1, 1), bool)
        middle = median(messages, votes)
        for group, span, centre in zip(groups, spans, topics.groups(middle), strict=True):
            if not all_known[span].all():
                centre[1:] = median(group[:, 1:], (group[:, :1] > 0) * votes[:, None])
        result = middle.astype(np.float64)
        usual = topics.unpack(result)
        census: Census = usual[0]
        leak = self.pace.leak_of(census.age)
        reach: Terms = [(1, 0, 2 * census.size), *self.reach(usual)]
        limits = topics.pack(reach, len(leak), messages.dtype)
        limits *= leak.astype(messages.dtype)
        np.minimum(limits, MOST_REACH, out=limits)

        stretch = standing.stretch(leak)[:, None] if standing else 1
        furthest = stretch * standing.credit[:, None] if standing else 1
        np.minimum(weights, middle[topics.weights] + limits[topics.weights] * furthest, out=weights)
        messages -= middle
        for group, span in zip(groups, spans, strict=True):
            group[:, 1:] *= weights[:, None, span]
        messages *= (limits > 0) / np.maximum(limits, 1e-30)
        if standing:
            # A node's ranks lie together, so a large one's honest size is far from the others'.
            size = messages[:, Census._fields.index("size"), None]
            size.clip(-furthest, furthest, out=size)
        # While the prior is young its parts move fast, and honest neighbours agree less.
        honest = HONEST_DISTANCE * np.maximum(leak / self.pace.least, self.leeway(usual))
        rows, excess = self._excess(messages / stretch if standing else messages, honest)
        messages.clip(-furthest, furthest, out=messages)
        false = np.zeros((len(messages), len(leak)), bool)
        if standing:
            # Clipping bounds a weight from above alone, and a capped node must not drag one down.
            least = middle[topics.weights] - limits[topics.weights] * furthest
            np.maximum(weights, least * (standing.credit < 1)[:, None], out=weights)
            for numbers in (messages, weights):
                numbers *= standing.weight[:, None]
        if len(rows):
            false[:, rows] = excess > FALSE
            trust = excess**-2
            trust *= len(trust) / added(trust * standing.weight[:, rows] if standing else trust)
            for numbers in (messages, weights):
                numbers[..., rows] *= trust[:, None].astype(messages.dtype)

        weight, offsets = added(weights), added(messages)
        offsets *= limits
        offsets /= np.maximum(weight, 1e-30).take(topics.weight_of, axis=0)
        result += offsets
        result[topics.weights] = weight / len(messages)
        return result, false

    def _excess(self, offsets: Array, honest: Floats) -> tuple[Ints, Floats]:
        """The rows with a link beyond the honest distance, and each link's multiple of it."""
        # How einsum rounds depends on the number of rows, so it only picks out those to measure.
        rough = np.einsum("lwr,lwr->lr", offsets, offsets)
        rows = np.flatnonzero(rough.max(axis=0) > 0.99 * honest)
        if not len(rows):
            return rows, honest[:0]
        squares = offsets[..., rows].astype(np.float64).clip(-1e6, 1e6) ** 2
        # An honest outlier can drag one part far away, so the furthest counts only as clipped.
        for parts in self.topics.groups(squares.swapaxes(0, 1)):
            if (count := parts.shape[1]) > 1:
                furthest = added(parts).argmax(axis=0) == np.arange(count)[:, None, None]
                np.minimum(parts, 1, out=parts, where=furthest)
        distances = squares.cumsum(axis=1)[:, -1]
        usual = np.maximum(DISCORD * middles(distances)[0], honest[rows])
        return rows, np.maximum(distances / usual, 1)


def _gatherer(board: Array, agents: int) -> Callable[[Ints], Array]:
    """From senders as (links, rows) to messages as (links, width, rows)."""
    if agents < FEW_AGENTS or len(board) > MOST_TURNED:
        return lambda senders: board.take(senders, axis=0).swapaxes(1, 2).copy()
    turned = board.T.copy()

    def gather(senders: Ints) -> Array:
        messages = np.empty((len(senders), len(turned), senders.shape[1]), board.dtype)
        for places, rows in zip(senders, messages, strict=True):
            turned.take(places, axis=1, out=rows, mode="wrap")
        return messages

    return gather


def median_of_known(values: Floats, known: Array) -> Floats:
    """`known` may lack the last axes of `values`."""
    while known.ndim < values.ndim:
        known = known[..., None]
    is_plain = known.dtype == bool and known.all()
    return median(values, None if is_plain else np.broadcast_to(known, values.shape))


def robust_mean(
    values: Floats, weights: Floats, least_reach: Floats, votes: Array, stretch: Floats
) -> tuple[Floats, Bools]:
    """Of vectors (L, ..., width) under weights (L, ...). Within `least_reach` all count fully.

    Also tells which vectors seem to be lies. `votes` and `stretch` are those of `Standing`.
    """
    votes = votes * (weights > 0)
    middle = median_of_known(values, votes)
    offsets = values - middle
    distance = np.sqrt(dot(offsets, offsets)) / stretch
    reach = np.maximum(MAX_DISTANCES * median_of_known(distance, votes), least_reach)
    false = (distance > FALSE_REACHES * reach) & (reach > 0) & (weights > 0)
    weights = weights * np.where(distance > reach, over(reach, distance), 1)
    offsets *= over(weights, added(weights))[..., None]
    return middle + added(offsets), false
