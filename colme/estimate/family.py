"""A family: its terms of the fleet's sums, and how an agent reads its answer off those sums."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar, cast

import numpy as np

from colme.estimate.algorithm import Algorithm, Field, Inbox, Step, Summary
from colme.estimate.gossip.defence import Defence
from colme.estimate.gossip.kernel import Audience, Pace, aged, audience_of
from colme.estimate.gossip.post import Post
from colme.estimate.gossip.topics import Census, F, Frame, Terms, Topics
from colme.estimate.screening.rule import Surroundings
from colme.estimate.stage import Stage
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.traits import Traits

PACE = Pace(rounds=2.0, least=0.08)

H = TypeVar("H")


class Answer(NamedTuple):
    estimate: Floats
    """Shape (K, D); NaN for an agent that knows nothing yet."""
    columns: Callable[[], Mapping[str, Array]]
    """Further figures by name. They are worked out only when somebody asks."""


class Gossiping(Algorithm, Generic[H]):
    """A round in three parts. Only `read` is ever given an agent's exact samples."""

    defends_itself = True
    hearsay: ClassVar[tuple[str, ...]] = ()
    """The arrays of the state that neighbours tell again, and so need no migration."""

    @abstractmethod
    def hear(self, released: Summary, inbox: Inbox) -> H:
        """What the neighbours say of the fleet."""

    @abstractmethod
    def speak(self, released: Summary, heard: H) -> Mapping[str, Array]:
        """The outbox."""

    @abstractmethod
    def read(self, own: Summary, heard: H) -> Answer: ...

    def surroundings(self) -> Surroundings | None:
        """What was last heard of the fleet's samples, for the screen. Each has the shape (K, D)."""
        return None

    def held_out(self, own: Summary) -> Floats | None:
        """Shape (2, K, D): the squared error that the last answer saves, and going alone's."""
        return None

    def filters(self) -> Sequence[Stage]:
        """Its own stages, through which readings pass once the common filters have kept them."""
        return ()

    @abstractmethod
    def spread(self, own: Summary) -> Floats:
        """Shape (K, D): the least variance of a blurred release's noise; 0 where it is unknown."""

    @np.errstate(under="ignore")
    def step(self, round_number: int, own: Summary, inbox: Inbox) -> Step:
        self.heard = heard = self.hear(own, inbox)
        self._answer = self.read(own, heard)
        return Step(self._answer.estimate, self.speak(own, heard))

    @np.errstate(under="ignore")
    def columns(self) -> Mapping[str, Array]:
        return self._answer.columns()


@dataclass
class Heard(Generic[F]):
    """Arrays have an entry for each coordinate of each agent, as `Summary.mean.ravel()` has."""

    fleet: F
    """The declared topics. One of weight 0 is not known yet."""
    numbers: Floats
    """The same memory, as (width, entries)."""
    leak: Floats
    audience: Audience
    may_speak: Bools
    """False where the family would not have a prior founded on the agent."""


class Family(Gossiping[Heard[F]]):
    """Declare `topics`, and write `terms`, `reach` and `read`. The kernel does the rest."""

    traits = Traits(cuts=False, pools_by_prior=True, settle=50)
    hearsay = ("heard",)
    topics: ClassVar[Topics[Any]]
    rows: Ints | slice = slice(None)
    """Which of the node's agents it is for."""

    @property
    def prefix(self) -> str:
        """Of its fields' names."""
        return ""

    def over(self, rows: Ints, heard: Floats) -> Self:
        """The same family for some of the agents, which last heard these numbers."""
        some, setup = copy.copy(self), self.setup
        arrays = {name: getattr(setup, name)[rows] for name in ("ids", "ranks", "sizes", "metrics")}
        some.rows, some.setup = rows, replace(setup, **arrays)
        some.state = {"heard": heard.reshape(len(heard), len(rows), -1).transpose(1, 2, 0)}
        return some

    @abstractmethod
    def terms(self, released: Summary, heard: Heard[F]) -> Terms:
        """The agent's own value of each number after the census. They must lie within `reach`."""

    @abstractmethod
    def reach(self, fleet: F) -> Terms:
        """The most that one agent adds to each weight, and to each weighted mean."""

    def leeway(self, fleet: F) -> Floats | float:
        """By what factor an honest message may lie further from the others than is usual."""
        return 1.0

    def frame(self, fleet: F) -> Frame:
        """A usual value and a usual deviation, for topics that have the samples' unit."""
        nothing = np.zeros(len(fleet[0].weight))
        return Frame(nothing, nothing + 1)

    def spread(self, own: Summary) -> Floats:
        fleet = self.last_heard()
        return np.where(fleet[0].weight > 0, self.frame(fleet).unit ** 2, 0).reshape(own.mean.shape)

    def last_heard(self) -> F:
        numbers = self.state["heard"].transpose(2, 0, 1).reshape(self.topics.width, -1)
        fleet: F = self.topics.unpack(numbers)
        return fleet

    @cached_property
    def _defence(self) -> Defence[F]:
        return Defence(self.topics, PACE, self.reach, self.leeway, self.prefix)

    def initial_state(self) -> dict[str, Array]:
        """What each agent last heard, and how many samples it had then."""
        if self.setup.by_node:
            return {}
        hosted, dimensions = len(self.setup.ids), self.setup.settings.dimensions
        heard = np.zeros((hosted, dimensions, self.topics.width))
        return {"heard": heard, "count": np.zeros(hosted)}

    def fields(self) -> Sequence[Field]:
        fields = self.topics.fields(self.setup.settings.dimensions)
        return [replace(field, name=self.prefix + field.name) for field in fields]

    def hear(self, released: Summary, inbox: Inbox) -> Heard[F]:
        """An agent that hears nobody goes on with what it last heard."""
        settings, topics = self.setup.settings, self.topics
        if isinstance(inbox, Post):
            return self._hear_nodes(inbox)
        numbers, self.suspect_links = self._defence.combine(inbox, settings.dimensions)
        if (deaf := inbox.degree == 0).any():
            before = self.state["heard"][deaf].transpose(2, 0, 1).copy()
            numbers[:, deaf] = topics.fade(before, PACE.least)
        self.state["heard"] = numbers.transpose(1, 2, 0)
        numbers = numbers.reshape(topics.width, -1)
        fleet, degree = topics.unpack(numbers), self.each(inbox.degree)
        leak = PACE.leak_of(fleet[0].age)
        # A live run's `agents` is only a guess.
        size = fleet[0].size if settings.schedule.live else self.each(self.setup.sizes)
        audience = audience_of(np.maximum(size, degree + 1), degree, leak)
        return Heard(fleet, numbers, leak, audience, leak > 0)

    def _hear_nodes(self, post: Post) -> Heard[F]:
        """The rows are metrics."""
        messages, dimensions = cast(Inbox, post.messages), self.setup.settings.dimensions
        numbers, self.suspect_links = self._defence.combine(messages, dimensions, post.standing)
        fleet = self.topics.unpack(numbers := numbers.reshape(self.topics.width, -1))
        fleet[0].age[:] = self.each(post.age)
        leak = PACE.leak_of(fleet[0].age)
        return Heard(fleet, numbers, leak, post.audience(fleet[0].size, leak), leak > 0)

    def own_numbers(self, released: Summary, heard: Heard[F]) -> Floats:
        """All the agents' terms but the age, which is not averaged."""
        count = self.each(released.count)
        census = Census(np.sign(count), 0 * count, 2.0 * self.each(self.setup.ranks) + 1)
        own = self.topics.pack((census, *self.terms(released, heard)), len(count))
        if self.setup.only_listens:
            own[self.topics.weights] = 0
        return own

    def outbox(self, heard: Heard[F], own: Floats, share: Floats, age: Floats) -> dict[str, Array]:
        """It overwrites `own`."""
        sent = self.topics.blend(heard.numbers, own, share)
        fleet = self.topics.unpack(sent)
        fleet[0].age[:] = age
        rows = len(age) // self.setup.settings.dimensions
        fields = self.topics.encode(sent, self.frame(fleet), rows)
        return {self.prefix + name: values for name, values in fields.items()}

    def speak(self, released: Summary, heard: Heard[F]) -> Mapping[str, Array]:
        theirs, count = heard.fleet[0], self.each(released.count)
        age = aged(theirs.age + (theirs.weight > 0), self.each(self.state["count"]), count)
        self.state["count"] = released.count.copy()
        return self.outbox(heard, self.own_numbers(released, heard), heard.leak, age)

    def each(self, rows: Array) -> Array:
        """From a value for each agent to one for each of its coordinates."""
        return rows.repeat(self.setup.settings.dimensions)
