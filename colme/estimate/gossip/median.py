"""Medians over each agent's links."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from colme.estimate.algorithm import Inbox
from colme.protocol.arrays import Array, Bools, Floats, Ints

# Comparing whole columns beats sorting each row, where there are few columns and they are long.
MAX_NETWORK_LINKS = 32
MIN_NETWORK_VALUES = 1000


def link_groups(inbox: Inbox, most_links: int) -> Iterator[tuple[Ints, Ints]]:
    """Blocks of agents that hear equally many links, with those links as (degree, agents)."""
    degree = inbox.degree.astype(np.int64)
    heard = np.flatnonzero(inbox.heard)
    first = np.cumsum(degree) - degree
    for size in (np.flatnonzero(np.bincount(degree)[1:]) + 1).tolist():
        group = np.flatnonzero(degree == size)
        block = max(1, most_links // size)
        for start in range(0, len(group), block):
            agents = group[start : start + block]
            yield agents, heard.take(first.take(agents) + np.arange(size)[:, None])


def median(values: Floats, known: Array | None = None) -> Floats:
    """Over the first axis, of the values that are known; 0 where none is. Numbers are votes."""
    low, high = middles(values, known)
    return (low + high) / 2


def middles(values: Floats, known: Array | None = None) -> tuple[Floats, Floats]:
    """The two values that the median lies between, which are equal for an odd number."""
    links = len(values)
    if known is not None and known.dtype != bool:
        order = np.argsort(values, axis=0)
        votes = np.take_along_axis(np.broadcast_to(known, values.shape), order, 0).cumsum(axis=0)
        half = votes[-1] / 2
        places = np.stack(((votes >= half).argmax(axis=0), (votes > half).argmax(axis=0)))
        low, high = np.take_along_axis(values, np.take_along_axis(order, places, 0), 0) * (half > 0)
        return low, high
    if known is None or known.all():
        ordered = _ordered(values, range((links - 1) // 2, links // 2 + 1))
        return ordered[0], ordered[-1]
    if not known.any():
        nothing = np.zeros(values.shape[1:], values.dtype)
        return nothing, nothing
    stacked = np.stack(_ordered(np.where(known, values, np.inf), range(links // 2 + 1)))
    count = np.broadcast_to(known.sum(axis=0), values.shape[1:])
    middle = np.take_along_axis(stacked, np.stack(((count - 1) // 2, count // 2)), 0)
    low, high = np.where(count > 0, middle, 0)
    return low, high


def outvoted(links: Ints, far: Bools) -> Ints:
    """The far ones of (degree, agents) links, where so few are that the median can be trusted."""
    few: Ints = links[far & (3 * far.sum(axis=0) <= len(links))]
    return few


def _ordered(values: Floats, wanted: range) -> list[Floats]:
    """The wanted places of the sorted values."""
    if not 1 < len(values) <= MAX_NETWORK_LINKS or values[0].size < MIN_NETWORK_VALUES:
        return list(np.sort(values, axis=0)[wanted.start : wanted.stop])
    columns = list(values)
    # The values are only read, so a column is written in place once it is a copy.
    copies: list[Floats | None] = [None] * len(values)
    spare = None
    for low, high, needs_low, needs_high in _network(len(values), wanted):
        first, second = columns[low], columns[high]
        if needs_low:
            least = np.minimum(first, second, out=spare)
            spare, copies[low], columns[low] = copies[low], least, least
        if needs_high:
            copies[high] = columns[high] = np.maximum(first, second, out=copies[high])
    return columns[wanted.start : wanted.stop]


@cache
def _network(size: int, wanted: range) -> list[tuple[int, int, bool, bool]]:
    """Batcher's merge exchange: the pairs to put in order, and which of their two ends matter."""
    pairs = []
    strides = [1 << bit for bit in reversed(range((size - 1).bit_length()))]
    for stride in strides:
        passes = [(stride, 0), *((wider - stride, stride) for wider in strides if wider > stride)]
        for distance, bit in passes:
            pairs += [(i, i + distance) for i in range(size - distance) if i & stride == bit]
    steps, needed = [], set(wanted)
    for low, high in reversed(pairs):
        if low in needed or high in needed:
            steps.append((low, high, low in needed, high in needed))
            needed |= {low, high}
    return steps[::-1]
