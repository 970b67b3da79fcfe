"""Averaging over the fleet: what an agent sends, and whom a gossiped mean rests on."""

from typing import NamedTuple

import numpy as np

from colme.estimate.mix.topics import (
    Census,
    over,
    topics_of,
)
from colme.protocol.arrays import Floats

PACE = 2.0
MIN_LEAK = 0.08
# A topic that has faded below this weight is no longer known.
MIN_WEIGHT = 1e-9


def leak_of(census: Census) -> Floats:
    """The own share of a message: large while samples are news, and small once they are not."""
    return np.maximum(PACE / (census.age + PACE), MIN_LEAK)


class Audience(NamedTuple):
    """Whom a gossiped mean rests on."""

    size: Floats
    witnesses: Floats
    """How many agents of weight 1, counted equally, would give as steady a mean."""
    echo: Floats
    """The agent's own share of what it hears."""


def audience_of(size: Floats, degree: Floats, leak: Floats) -> Audience:
    """Near agents count most. By how much follows from the walks that return, on a regular tree."""
    degree, kept = np.maximum(degree, 2), np.maximum(1 - leak, 0.01)
    root = np.sqrt(1 - 4 * (degree - 1) * (kept / degree) ** 2)
    visits = 2 * (degree - 1) / (degree - 2 + degree * root)
    echo = leak * (visits - 1) / kept
    nearness = leak**2 * (2 * visits**2 / (degree * root) - (visits - 1) / kept**2)
    return Audience(size, 1 / (1 / size + nearness), np.minimum(1 / size + echo, 1))


def blend(heard: Floats, own: Floats, leak: Floats) -> Floats:
    """What to send, as (WIDTH, rows), in the place of `own`."""
    for theirs, mine in zip(topics_of(heard), topics_of(own), strict=True):
        weight = leak * mine[0]
        mine[0] = (1 - leak) * theirs[0] + weight
        mine[1:] -= theirs[1:]
        mine[1:] *= over(weight, mine[0])
        mine[1:] += theirs[1:]
    return own


def fade(heard: Floats) -> Floats:
    """What an agent still knows, a round after it last heard anybody."""
    for topic in topics_of(heard):
        topic[0] *= (1 - MIN_LEAK) * (topic[0] > MIN_WEIGHT)
    return heard
