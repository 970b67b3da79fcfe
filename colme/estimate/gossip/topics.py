"""Declaring what a fleet averages: topics, each a weight and some means under that weight.

A family declares a NamedTuple of topics, and a topic is a NamedTuple of annotated numbers. Means
travel in place of sums, in single precision, measured from an origin and in a unit that travel in
double. So each number keeps its meaning on any scale and offset.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Generic, NamedTuple, TypeVar, get_args, get_type_hints

import numpy as np
from numpy.typing import DTypeLike

from colme.estimate.algebra import per
from colme.estimate.algorithm import Field
from colme.estimate.gossip.kernel import MAX_AGE, MIN_WEIGHT
from colme.estimate.gossip.median import median
from colme.protocol import limits
from colme.protocol.arrays import Array, Floats

WIRE_TYPE = "<f4"
MAX_UNIT = 2 * limits.MAX_MEAN
# These leave room in single precision to change a message to its receiver's unit.
MAX_UNITS = 2.0**30
MAX_UNIT_RATIO = 2.0**20

F = TypeVar("F", bound=tuple[Any, ...])
Terms = Sequence[Sequence[Floats | float]]
"""A value for each number of each topic."""


class Number(NamedTuple):
    """The bounds of a number, in the message's unit, and how it follows that unit."""

    low: float
    high: float
    power: int = 0
    """1 for a length, and 2 for a variance."""
    is_place: bool = False
    """Whether it also moves with the origin."""


Share = Annotated[Floats, Number(0, 1)]
Centre = Annotated[Floats, Number(-MAX_UNITS, MAX_UNITS, 1, is_place=True)]
Length = Annotated[Floats, Number(-MAX_UNITS, MAX_UNITS, 1)]
Variance = Annotated[Floats, Number(-(MAX_UNITS**2), MAX_UNITS**2, 2)]


class Census(NamedTuple):
    """Over agents with a sample. It is every family's first topic, and the kernel fills it in."""

    weight: Share
    age: Annotated[Floats, Number(0, MAX_AGE)]
    """For how many rounds the samples have been known. It is passed on, not averaged."""
    size: Annotated[Floats, Number(0, 2 * limits.MAX_AGENTS)]
    """The number of agents, as twice the mean rank."""


class Frame(NamedTuple):
    origin: Floats
    unit: Floats
    """0 where the sender knows of no spread at all."""


class _Span(NamedTuple):
    start: int
    end: int
    depth: int

    def of(self, numbers: Array) -> Array:
        return numbers[self.start : self.end].reshape(-1, self.depth, *numbers.shape[1:])


class Topics(Generic[F]):
    """Where each number of a declaration stands, in arrays of shape (width, rows).

    A topic with no `weight` goes under that of the topic before. One that is annotated with a
    count is that many parts of a mixture, and each of its numbers has the shape (count, rows).
    """

    def __init__(self, declared: type[F]) -> None:
        self._declared = declared
        self._kinds: list[tuple[Any, _Span]] = []
        self._groups: list[_Span] = []
        numbers: list[Number] = []
        for hint in get_type_hints(declared, include_extras=True).values():
            kind, depth = get_args(hint) or (hint, 1)
            start = len(numbers)
            for number in get_type_hints(kind, include_extras=True).values():
                numbers += [get_args(number)[1]] * depth
            self._kinds.append((kind, _Span(start, len(numbers), depth)))
            start = start if kind._fields[0] == "weight" else self._groups.pop().start
            self._groups.append(_Span(start, len(numbers), depth))
        self.width = len(numbers)
        self.low, self.high, power, is_place = np.array(numbers, float).T[..., None]
        self._lengths, self._squares = _runs(power == 1), _runs(power == 2)
        self._places = _runs(is_place > 0)
        self.weights = np.array([g.start + part for g in self._groups for part in range(g.depth)])
        """Where the weights stand."""
        self.weight_spans = [slice(*np.searchsorted(self.weights, g[:2])) for g in self._groups]
        """Each group's weights, among those."""
        self.weight_of = np.searchsorted(
            self.weights,
            [g.start + at % g.depth for g in self._groups for at in range(g.end - g.start)],
        )
        """Which of them each number goes with."""
        self.floor = np.where((self.low == 0) & (self.high > 0), 0, -np.inf)
        """What no mean of messages lies below, in any frame."""
        places = self._places
        self._anchor = self.weights[self.weight_of[places[0].start]] if places else 0

    def groups(self, numbers: Array) -> list[Array]:
        """Views of (width, ...) as (1 + means, parts or 1, ...), for each weight."""
        return [group.of(numbers) for group in self._groups]

    def unpack(self, numbers: Array) -> F:
        """Named views."""
        topics = (
            kind(*(numbers[span.start : span.end] if span.depth == 1 else span.of(numbers)))
            for kind, span in self._kinds
        )
        return self._declared(*topics)

    def pack(self, terms: Terms, rows: int, dtype: DTypeLike = np.float64) -> Floats:
        numbers = np.empty((self.width, rows), dtype)
        for (_, span), topic in zip(self._kinds, terms, strict=True):
            for place, values in zip(span.of(numbers), topic, strict=True):
                place[...] = values
        return numbers

    def blend(self, heard: Floats, own: Floats, leak: Floats) -> Floats:
        """What to send, in the place of `own`."""
        for theirs, mine in zip(self.groups(heard), self.groups(own), strict=True):
            weight = leak * mine[0]
            mine[0] = (1 - leak) * theirs[0] + weight
            mine[1:] -= theirs[1:]
            mine[1:] *= per(weight, mine[0])
            mine[1:] += theirs[1:]
        return own

    def fade(self, heard: Floats, leak: float) -> Floats:
        """What an agent still knows, a round after it last heard anybody."""
        for group in self.groups(heard):
            group[0] *= (1 - leak) * (group[0] > MIN_WEIGHT)
        return heard

    def fields(self, dimensions: int) -> tuple[Field, Field]:
        low, high = (np.tile(bound[:, 0], dimensions).tolist() for bound in (self.low, self.high))
        weights = (self.width * np.arange(dimensions)[:, None] + self.weights).ravel()
        frame_low, frame_high = [-limits.MAX_MEAN, 0], [limits.MAX_MEAN, MAX_UNIT]
        return (
            Field("frame", 2 * dimensions, frame_low * dimensions, frame_high * dimensions),
            Field("topics", len(low), low, high, dtype=WIRE_TYPE, counts=weights.tolist()),
        )

    def encode(self, numbers: Floats, frame: Frame, agents: int) -> Mapping[str, Array]:
        """The outbox. It overwrites `numbers`."""
        origin = frame.origin.clip(-limits.MAX_MEAN, limits.MAX_MEAN)
        unit = frame.unit.clip(0, MAX_UNIT)
        unit *= unit > 1e-70
        for places in self._places:
            numbers[places] -= origin
        self.rescale(numbers, 1 / np.maximum(unit, 1e-70), 0)
        np.clip(numbers, self.low, self.high, out=numbers)
        return {
            "frame": np.column_stack((origin, unit)).reshape(agents, -1),
            "topics": np.ascontiguousarray(numbers.T, WIRE_TYPE).reshape(agents, -1),
        }

    def decode(self, frames: Array, rows: Array) -> Floats:
        """The numbers of an outbox."""
        numbers: Floats = rows.reshape(-1, self.width).T.astype(np.float64)
        origin, unit = frames.reshape(-1, 2).T
        self.rescale(numbers, unit, origin)
        return numbers

    def to_common_frame(
        self, messages: Array, origins: Floats, units: Floats, votes: Array | bool
    ) -> Frame:
        """Put (width, links, rows) into each row's median frame, in place."""
        origin = median(origins, (messages[self._anchor] > 0) * votes)
        frame = Frame(origin, median(units, (units > 0) * votes))
        factor = np.minimum(per(units, frame.unit), MAX_UNIT_RATIO)
        shift = per(origins - frame.origin, frame.unit).clip(-MAX_UNITS, MAX_UNITS)
        self.rescale(messages, factor.astype(WIRE_TYPE), shift.astype(WIRE_TYPE))
        return frame

    def rescale(self, numbers: Array, factor: Array, shift: Array | float) -> None:
        """As if every sample were multiplied by `factor`, and then had `shift` added."""
        for lengths in self._lengths:
            numbers[lengths] *= factor
        for places in self._places:
            numbers[places] += shift
        square = factor * factor
        for variances in self._squares:
            numbers[variances] *= square


def _runs(chosen: Array) -> list[slice]:
    """Slices give views, where a list of places would copy."""
    edges = np.flatnonzero(np.diff(chosen.ravel(), prepend=False, append=False))
    return [slice(start, end) for start, end in edges.reshape(-1, 2).tolist()]
