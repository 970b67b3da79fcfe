"""The one kernel: an agent sends (1 − leak) · heard + leak · own, and hears a defended mean."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from colme.estimate.algorithm import Inbox
from colme.estimate.gossip.median import link_groups, outvoted
from colme.protocol.arrays import Array, Bools, Floats, Ints

# What has faded below this weight is no longer known.
MIN_WEIGHT = 1e-9
MAX_AGE = 30


class Pace(NamedTuple):
    """How fast the own share of a message falls."""

    rounds: float
    least: float

    def leak_of(self, age: Floats) -> Floats:
        """The own share: large while samples are news, and small once they are not."""
        return np.maximum(self.rounds / (age + self.rounds), self.least)


def aged(age: Floats, before: Floats, count: Floats) -> Floats:
    """An age, cut by the share of an agent's samples that came or went since the last round."""
    kept = (np.minimum(before, count) + 1e-9) / (np.maximum(before, count) + 1e-9)
    cut: Floats = age * kept
    return cut


class Standing(NamedTuple):
    """Of each link, where messages stand for different numbers of series."""

    weight: Floats
    """Its mass, over the mean of its owner's links."""
    common: Floats
    """The median mass, over its own."""
    credit: Floats
    """The share of its mass that its sender may speak for, and so of a reach that it may use."""

    def take(self, links: Ints, each: int = 1) -> "Standing":
        return Standing(*(rows.take(links).repeat(each, axis=1) for rows in self))

    @property
    def votes(self) -> Array:
        """For medians."""
        return self.credit if (self.credit < 0.5).any() else self.credit > 0

    def stretch(self, leak: Floats) -> Floats:
        """Mass beyond the common one can be news, and move a message further than the leak does."""
        return np.maximum((1 - (1 - leak) * self.common) / leak, 1)


def hear(inbox: Inbox, most_links: int, average: Callable[[Ints, Ints], Bools]) -> Ints:
    """Have the messages of each block of agents averaged. Returns the links that seem to lie.

    `average` is given the agents, and their links as (degree, agents). It keeps the means, and
    tells which of those links are far from the rest.
    """
    suspects = [np.zeros(0, np.int64)]
    for agents, links in link_groups(inbox, most_links):
        if (far := average(agents, links)).any():
            suspects.append(outvoted(links, far))
    return np.concatenate(suspects)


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
