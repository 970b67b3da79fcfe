"""What an algorithm is given in each round, and what it gives back.

Shapes: K agents on this node, E links that leave them, D coordinates, N agents in the run.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from pydantic import BaseModel

from colme.estimate.summary import Summary as Summary
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.traits import Traits
from colme.settings.experiment import Settings


@dataclass(frozen=True)
class Field:
    """One part of a message: a row of `width` numbers, sent by each agent or on each link.

    A value outside `low` to `high` is an error in the sender, and a peer that sends one is
    disconnected. Each bound is one number, or one for each place in the row.
    """

    name: str
    width: int
    low: float | Sequence[float]
    high: float | Sequence[float]
    per: Literal["agent", "link"] = "agent"
    dtype: str = "<f8"
    counts: Sequence[int] = ()
    """The places that hold counts or weights, ascending. An experiment's liars go by this."""
    sums: bool = False
    """Whether the numbers before each count are sums over that many samples."""


def pooled_mean(totals: Floats) -> Floats:
    """The means of rows of (sum, count); NaN where the count is 0."""
    count = totals[:, -1:]
    return totals[:, :-1] / (count if count.all() else np.where(count > 0, count, np.nan))


@dataclass(frozen=True)
class Setup:
    """What an algorithm knows of its run and its agents."""

    settings: Settings
    """The run's settings, with defaults filled in. Their `dimensions` is D."""
    ids: Ints
    """Shape (K,): the agents' numbers in the run, ascending."""
    candidates: Bools | None = None
    """Shape (K, N), with the topology "everyone": whom each agent may pool with."""
    ranks: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Shape (K,): each agent's place among those that measure the same metric, from 0."""
    sizes: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Shape (K,): how many agents measure each one's metric. In a live run it is a guess."""
    metrics: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Shape (K,): a code for what each measures, which means nothing on another node."""
    metric_names: Sequence[str] = ()
    """One for each agent, or none at all."""
    has_users_samples: bool = False
    """Whether they are live or from a table."""
    is_weighted: bool = False
    """Whether a table's rows have trials, exposures or errors."""
    blurs: bool = False
    """Whether peers hear only blurred copies of the agents' statistics."""
    only_listens: bool = False
    """Whether the agents' own summaries are noisier than their peers allow for."""
    by_node: bool = False
    """Whether the node gossips for all its agents, as it does for a built-in family when live."""

    def __post_init__(self) -> None:
        if not len(self.ranks):
            object.__setattr__(self, "ranks", self.ids)
        if not len(self.metrics):
            object.__setattr__(self, "metrics", np.zeros_like(self.ids))
        if not len(self.sizes):
            object.__setattr__(self, "sizes", np.full(len(self.ids), self.settings.method.agents))


class Inbox(Protocol):
    """What was sent in the round before. Links that were cut in this round are not heard."""

    @property
    def owner(self) -> Ints:
        """Shape (E,): which of the K agents each link belongs to, ascending."""

    @property
    def peer(self) -> Ints:
        """Shape (E,): the number of the agent at each link's far end."""

    @property
    def heard(self) -> Bools:
        """Shape (E,): the live links with a message to use."""

    @property
    def degree(self) -> Floats:
        """Shape (K,): how many links each agent hears."""

    @property
    def live_degree(self) -> Floats:
        """Shape (K,): how many live links each agent has, heard or not."""

    @property
    def disturbed(self) -> Bools:
        """Shape (K,): whether the links that an agent hears changed since the round before."""

    def is_new(self, name: str) -> bool:
        """False if a field, and who is heard, are sure to be as in the round before."""

    def received(self, name: str) -> Array:
        """Shape (E, width): a copy of a field as it arrived on each link; zeros if not heard."""

    def board(self, name: str) -> tuple[Array, Ints]:
        """received(name) with no copy: rows that must not be changed, and which is each link's."""

    def received_total(self, name: str) -> Array:
        """Shape (K, width): the same as total(received(name)), and faster for wide fields."""

    def neighbours(self) -> Summary:
        """E rows: the summary of the agent at the far end; zeros where not heard."""

    def everyone(self) -> tuple[Summary, Bools]:
        """With the topology "everyone": N summaries in order of id, and which were heard."""

    def total(self, values: Floats) -> Floats:
        """Add up rows of shape (E, width) by owner, into (K, width)."""

    def largest(self, values: Floats) -> Floats:
        """The same with the largest of each agent's rows, or 0 if that is larger."""

    def spread(self, values: Array) -> Array:
        """Give each link its owner's row: from (K, width), a new array of (E, width)."""


class Step(NamedTuple):
    """What `Algorithm.step` returns."""

    estimate: Floats
    """Shape (K, D); NaN for an agent that knows nothing yet."""
    outbox: Mapping[str, Array]
    """Each field's rows, (K, width) or (E, width)."""


@dataclass
class Algorithm(ABC):
    """One algorithm for all the agents of a node, with no sockets, clock or global randomness.

    An agent's row of the result may depend only on its own rows of state and its own inbox.
    """

    traits: ClassVar[Traits] = Traits()
    """What the runtime does for it, such as cutting links."""
    defends_itself: ClassVar[bool] = False
    """Whether it withstands false messages, always or with `settings.robust`. If not, --robust
    is refused."""

    class Options(BaseModel, defer_build=True):
        """The algorithm's own parameters, which users set with --option."""

    setup: Setup
    state: dict[str, Array] = field(default_factory=dict, init=False)
    """All that must survive a restart: arrays whose first axis is the K agents."""
    suspect_links: Ints | None = field(default=None, init=False)
    """The links, of the E, whose message in the last step was far from any honest one. Those
    that are listed again and again are named in `colme explain` and the status."""

    def __post_init__(self) -> None:
        self.state = self.initial_state()

    @cached_property
    def options(self) -> Any:
        """The run's instance of `Options`."""
        return self.Options.model_validate(self.setup.settings.method.options)

    @property
    def takes_links_in_any_order(self) -> bool:
        """If so, the inbox's `owner` need not be ascending, which makes a large node faster."""
        return False

    def initial_state(self) -> dict[str, Array]:
        """The arrays that `state` starts with, and that an agent's rows return to on a reset."""
        return {}

    def fields(self) -> Sequence[Field]:
        """What agents send besides their summary, which the runtime sends for them."""
        return ()

    @abstractmethod
    def step(self, round_number: int, own: Summary, inbox: Inbox) -> Step:
        """Play one round. `own` already includes this round's samples."""

    def columns(self) -> Mapping[str, Array]:
        """Figures of the last step for estimates.csv, by name; each of shape (K,) or (K, D).

        It is asked only when a node reports or saves, so it must change nothing.
        """
        return {}

    def forget(self, agents: Bools) -> None:
        """Start these agents afresh, because their means changed or an operator asked."""
        for name, initial in self.initial_state().items():
            self.state[name][agents] = initial[agents]

    def partners(self) -> Bools:
        """Shape (K, N), with the topology "everyone": the other agents in each one's class."""
        raise NotImplementedError(f"{type(self).__name__} must say whom its agents pool with")

    @classmethod
    def state_bytes(cls, settings: Settings, hosted: int) -> int:
        """Memory for `hosted` agents, where it is more than a little for each link."""
        return 0
