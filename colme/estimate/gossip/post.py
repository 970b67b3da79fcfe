"""What a node hears of each metric, where nodes gossip in place of their series.

A message has a mass, which says how many series it stands for. A node sends (1 − leak) of the
mass that it hears, and adds that share of its own series. So one with none only passes news on.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import over
from colme.estimate.algorithm import Field, Summary
from colme.estimate.gossip.kernel import MAX_AGE, Audience, Pace, Standing, audience_of
from colme.estimate.gossip.median import median, middles
from colme.protocol import limits
from colme.protocol.arrays import Array, Floats, Ints

# Below this mass a metric is no longer spoken of.
MIN_MASS = 1e-6
# A small leak lets news travel far. Where all hear all it only slows the fit, so ageing stops here.
WHOLE_AGE = 6


def envelope(dimensions: int) -> list[Field]:
    """What goes with every metric. `sample` is one series' release, to start a prior from."""
    low = [0.0] + [-limits.MAX_MEAN] * dimensions + [0.0] * dimensions
    high = [limits.MAX_COUNT] + [limits.MAX_MEAN] * dimensions + [2 * limits.MAX_MEAN] * dimensions
    return [
        Field("mass", 1, 0, limits.MAX_COUNT, dtype="<f4"),
        Field("age", 1, 0, MAX_AGE, dtype="<f4"),
        Field("sample", len(low), low, high),
    ]


def summary_of(samples: Floats) -> Summary:
    mean, deviation = np.hsplit(samples[:, 1:], 2)
    return Summary(samples[:, 0], mean, deviation)


class Voice(NamedTuple):
    """One node's standing messages."""

    records: Array
    """One for each metric; zeros where it says nothing."""
    degree: int
    """How many peers it hears."""
    most: float
    """How many series its invitation lets it stand for."""


class Links:
    """As much of an inbox as the families use, for rows that are metrics."""

    def __init__(self, size: int, owner: Ints, columns: "Array | dict[str, Array]") -> None:
        """`owner` is ascending, and each column has a row for each link."""
        self.owner, self._columns = owner, columns
        self.heard = np.ones(len(owner), bool)
        self.degree: Floats = np.bincount(owner, minlength=size).astype(float)

    def received(self, name: str) -> Array:
        return np.array(self._columns[name])

    def board(self, name: str) -> tuple[Array, Ints]:
        return self.received(name), np.arange(len(self.owner))

    def total(self, values: Floats) -> Floats:
        totals = np.zeros((len(self.degree), values.shape[1]))
        np.add.at(totals, self.owner, values)
        return totals

    def neighbours(self) -> Summary:
        return summary_of(self._columns["sample"])


class Post(Links):
    """Its own links lead to samples of the fleet's series. `messages` has the gossip."""

    def __init__(
        self, peers: Sequence[Voice], sent: Array, samples: Floats, count: Floats, rule: "Rule"
    ) -> None:
        """For each metric: the last own record, samples of own series, and their number."""
        self.count, self.peers, self._pace = count, len(peers), rule.pace
        # Where all hear all, a node that also hears itself gets the fleet's very sums.
        self.is_whole = all(peer.degree == len(peers) for peer in peers) and (
            len(peers) < max(rule.degree, 1)
        )
        # A node with many links is heard by many, so it says less to each.
        self._own_mass = count if self.is_whole else count * rule.degree / len(peers)
        records = np.stack([*(peer.records for peer in peers), sent], axis=1)

        mass = records["mass"][..., 0].astype(float)
        most = np.array([*(peer.most for peer in peers), np.inf])
        leak = np.where(mass[:, -1] > 0, rule.pace.leak_of(sent["age"][:, 0]), 1)
        mass = np.minimum(mass, middles(mass.T)[0][:, None] + leak[:, None] * most)
        mass[:, -1] *= self.is_whole
        self.mass = mass.sum(axis=1) / np.maximum(len(peers) + (mass[:, -1] > 0), 1)
        self._size = self.mass * (len(peers) + 1)
        self.speakers: Ints = np.count_nonzero(mass[:, :-1], axis=1)
        """How many peers speak of each metric."""
        credit = np.minimum(over(most + 0 * mass, mass), 1)
        self.age = median(records["age"][..., 0].T.astype(float), (mass * credit).T)

        owner, self.senders = np.nonzero(mass)
        self.messages = Links(len(count), owner, records[owner, self.senders])
        usual = over(mass.sum(axis=1), self.messages.degree)
        common = middles(mass.T, mass.T > 0)[0]
        mass, credit = mass[owner, self.senders], credit[owner, self.senders]
        self.standing = Standing(mass / usual[owner], common[owner] / mass, credit)

        self.sample = samples[:, 0]
        samples = np.concatenate((records["sample"][:, :-1], samples[:, 1:]), axis=1)
        is_link = samples[..., 0] > 0
        is_link[:, : len(peers)] = (count > 0)[:, None]
        super().__init__(len(count), np.nonzero(is_link)[0], {"sample": samples[is_link]})

    def audience(self, guess: Floats, leak: Floats) -> Audience:
        """`guess` is the number of series that goes if the fleet is not all in sight."""
        each = len(guess) // len(self.count)
        count, mass = self.count.repeat(each), self.mass.repeat(each)
        size = np.maximum(self._size.repeat(each) if self.is_whole else guess, np.maximum(count, 1))
        if self.is_whole:
            return Audience(size, size, 1 / size)
        near = audience_of(size, np.full(len(size), self.peers), leak)
        # What comes back to the node is shared out among its series.
        echo = (near.echo - 1 / size) * over(over(self._own_mass.repeat(each), count), mass)
        return near._replace(echo=np.minimum(1 / size + echo, 1))

    def turn(self, kept: Floats, has_samples: Array) -> "Turn":
        """`kept` is the share of the own samples that is no news."""
        weight = np.minimum(over(self._own_mass, self._size), 1)
        leak = self._pace.leak_of(self.age * (1 - weight * (1 - kept)))
        mass = (1 - leak) * self.mass + leak * self._own_mass
        oldest = WHOLE_AGE if self.is_whole else MAX_AGE
        age = np.minimum(self.age + ((self.age > 0) | (has_samples > 0)), oldest) * kept
        return Turn(mass * (mass > MIN_MASS), age, over(leak * self._own_mass, mass))


class Turn(NamedTuple):
    """Of what a node would now say."""

    mass: Floats
    age: Floats
    share: Floats
    """That of its own series."""


class Rule(NamedTuple):
    pace: Pace
    degree: int
