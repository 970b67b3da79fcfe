"""How a node speaks for all its series of each metric: it adds up their terms, and sends one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from colme.estimate.algebra import TINY, over, per
from colme.estimate.algorithm import Inbox, Summary
from colme.estimate.families.side import Side
from colme.estimate.family import PACE, Family, Gossiping, Heard
from colme.estimate.gossip.kernel import Audience
from colme.estimate.gossip.post import Post, Turn, summary_of
from colme.protocol.arrays import Array, Floats, Ints

Rows = Mapping[str, Array]


class Seated(NamedTuple):
    """A family for some series, and what they hear."""

    family: Gossiping[Any]
    heard: Any


class Speaker(ABC):
    """Its rows are metrics, and the first `size` are those of the node's own series.

    Gaps are in the most that one series can add, over the root of the number of witnesses. That
    is about four standard errors.
    """

    pace = PACE
    is_idle = False
    witnesses: Floats

    @abstractmethod
    def hear(self, post: Post) -> Ints:
        """Returns the links of the post's messages that seem to lie."""

    @abstractmethod
    def moved(self) -> Floats:
        """The gap between what it hears of the own metrics, and what their terms were made for."""

    @abstractmethod
    def seat(self, rows: Ints, metrics: Ints, released: Summary) -> Seated:
        """For these series, which are in order of their metrics."""

    @abstractmethod
    def clear(self, metrics: Ints) -> None:
        """Begin these metrics' terms anew. All their series are then added."""

    @abstractmethod
    def add(self, seated: Seated, metrics: Ints, released: Summary) -> None: ...

    @abstractmethod
    def speak(self, count: Floats, turn: Turn) -> Rows: ...

    @abstractmethod
    def gap(self, new: Array, old: Array) -> Floats:
        """Between two records for each metric."""


class FamilySpeaker(Speaker):
    def __init__(self, family: Family[Any], size: int) -> None:
        self.family, self._topics = family, family.topics
        self._each = family.setup.settings.dimensions
        self._sums, self._then = np.zeros((2, self._topics.width, size * self._each))
        """Terms are added up as offsets from `_then`, so that equal values stay equal."""
        self._could_speak = np.zeros(size * self._each, bool)

    def hear(self, post: Post) -> Ints:
        family, messages = self.family, cast(Inbox, post.messages)
        self.is_idle = isinstance(family, Side) and family.is_idle(messages)
        if self.is_idle:
            return np.zeros(0, np.int64)
        self._heard = family.hear(summary_of(post.sample), cast(Inbox, post))
        self.witnesses = self._heard.audience.witnesses[:: self._each]
        assert family.suspect_links is not None
        return family.suspect_links

    def moved(self) -> Floats:
        heard, own = self._heard, len(self._could_speak)
        gaps = self._gaps(heard.numbers[:, :own], self._then)
        gaps[heard.may_speak[:own] != self._could_speak] = np.inf
        return np.asarray(gaps.reshape(-1, self._each).max(axis=1))

    def _entries(self, metrics: Ints) -> Ints:
        return (metrics[:, None] * self._each + np.arange(self._each)).ravel()

    def last(self, rows: Ints, metrics: Ints) -> Family[Any]:
        """The family for these series, with what it last heard."""
        entries = self._entries(metrics)
        if not hasattr(self, "_heard"):
            return self.family.over(rows, np.zeros((self._topics.width, len(entries))))
        return self.family.over(rows, self._heard.numbers.take(entries, axis=1))

    def seat(self, rows: Ints, metrics: Ints, released: Summary) -> Seated:
        heard, entries = self._heard, self._entries(metrics)
        numbers = heard.numbers.take(entries, axis=1)
        if isinstance(family := self.family.over(rows, numbers), Side):
            family.note(released)
        audience = Audience(*(values[entries] for values in heard.audience))
        rest = heard.leak[entries], audience, heard.may_speak[entries]
        return Seated(family, Heard(self._topics.unpack(numbers), numbers, *rest))

    def clear(self, metrics: Ints) -> None:
        entries = self._entries(metrics)
        self._sums[:, entries], self._then[:, entries] = 0, self._heard.numbers[:, entries]
        self._could_speak[entries] = self._heard.may_speak[entries]

    def add(self, seated: Seated, metrics: Ints, released: Summary) -> None:
        topics = self._topics
        own = cast(Family[Any], seated.family).own_numbers(released, seated.heard)
        for mine, theirs in zip(*map(topics.groups, (own, seated.heard.numbers)), strict=True):
            mine[1:] -= theirs[1:]
            mine[1:] *= mine[0]
        starts = np.flatnonzero(np.diff(metrics, prepend=-1))
        sums = np.add.reduceat(own.reshape(len(own), len(metrics), -1), starts, axis=1)
        self._sums[:, self._entries(metrics[starts])] += sums.reshape(len(own), -1)

    def speak(self, count: Floats, turn: Turn) -> Rows:
        topics, each = self._topics, self.family.each
        own, size = np.zeros(self._heard.numbers.shape), len(self._could_speak)
        own[:, :size] = self._then + per(self._sums, self._sums[topics.weights][topics.weight_of])
        own[topics.weights, :size] = over(self._sums[topics.weights], each(count)[:size])
        return self.family.outbox(self._heard, own, each(turn.share), each(turn.age))

    def gap(self, new: Array, old: Array) -> Floats:
        frame, rows = (self.family.prefix + name for name in ("frame", "topics"))
        numbers = (self._topics.decode(records[frame], records[rows]) for records in (new, old))
        return np.asarray(self._gaps(*numbers).reshape(-1, self._each).max(axis=1))

    @np.errstate(over="ignore")
    def _gaps(self, new: Floats, old: Floats) -> Floats:
        """A mean under a small weight is less sure, and the small weight itself is surer."""
        topics, fleet = self._topics, self._topics.unpack(new)
        witnesses = self._heard.audience.witnesses[: new.shape[1]]
        census = 1, np.inf, 2 * fleet[0].size
        reach = topics.pack([census, *self.family.reach(fleet)], len(witnesses))
        # Single precision leaves this much of a number open.
        gaps = np.minimum(per(np.abs(new - old), reach + 1e-3 * np.abs(new - old)), 1e3)
        weights = np.maximum(new, old)[topics.weights]
        gaps[topics.weights] /= weights + TINY
        return np.asarray((gaps * np.sqrt(weights * witnesses)[topics.weight_of]).max(axis=0))
