"""Faults that an experiment asks for. Every process works out the same ones from the seed."""

import math
import random
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from colme.protocol import limits
from colme.protocol.errors import InputError

if TYPE_CHECKING:
    from colme.protocol.arrays import Bools, Ints

MAX_FAULTS = 100
# What a shell shows for SIGKILL, which the first process of a container cannot send itself.
CRASH_STATUS = 137
LIE_SIZES = {"shifted": 3.0, "subtle": 2.0, "false-count": 1000.0}


def _span(value: Any) -> Any:
    return (value, value) if isinstance(value, int) else value


def _several(value: Any) -> Any:
    return [value] if isinstance(value, int) else value


Round = Annotated[int, Field(strict=True, ge=1, le=limits.MAX_ROUNDS)]
Span = Annotated[tuple[Round, ...], Field(min_length=2, max_length=2), BeforeValidator(_span)]
NodeNumber = Annotated[int, Field(strict=True, ge=0)]
Nodes = Annotated[tuple[NodeNumber, ...], Field(min_length=1), BeforeValidator(_several)]
Share = Annotated[float, Field(strict=True, gt=0, le=1)]
Seconds = Annotated[float, Field(strict=True, ge=0, le=86_400)]


class _Timed(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    rounds: Span | None = None
    """The first and the last round. Default: the whole run."""

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.rounds and self.rounds[0] > self.rounds[1]:
            raise ValueError("rounds must be [first, last], with the first no later than the last")
        return self

    def covers(self, round_number: int) -> bool:
        return self.rounds is None or self.rounds[0] <= round_number <= self.rounds[1]


class _Fault(_Timed):
    nodes: Nodes | None = None
    """The nodes that it strikes, numbered from 0 in order of name."""
    share: Share | None = None
    """In place of `nodes`: this share of them, chosen by the seed."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.nodes and self.share:
            raise ValueError("give nodes or share, not both")
        if isinstance(self, Partition | Crash) and not (self.nodes or self.share):
            raise ValueError(f"a {self.kind} needs nodes, such as [0, 1], or a share, such as 0.25")
        return self


class Delay(_Fault):
    """All that these nodes send or receive arrives late, and in order."""

    kind: Literal["delay"]
    seconds: Seconds
    jitter: Seconds = 0.0
    """Up to this much longer, drawn for each message."""


class Loss(_Fault):
    """Each frame that these nodes send or receive may be lost."""

    kind: Literal["loss"]
    rate: Share


class Partition(_Fault):
    """These nodes and the others fall silent to each other."""

    kind: Literal["partition"]


class Crash(_Fault):
    """Each of these nodes dies without warning, after a seeded one of `rounds`."""

    kind: Literal["crash"]
    restart_after: Seconds | None = None
    """Seconds until it starts again from its checkpoint. Default: never."""


class Lie(_Timed):
    """These agents send false messages. The run's errors are then those of the others."""

    kind: Literal["lie"]
    style: Literal["huge", "shifted", "flipped", "false-count", "subtle"]
    agents: Nodes | None = None
    """The liars, by their rows in estimates.csv, from 0."""
    share: Share | None = None
    """In place of `agents`: this share of them, chosen by the seed. Equal shares choose alike."""
    field: str | None = None
    """The one field of the message that is false. Default: all."""
    places: Nodes | None = None
    """The only numbers of that field that are false, from 0. Default: all."""
    size: Annotated[float, Field(strict=True, ge=-1e15, le=1e15)] | None = None
    """The deviations of shifted and subtle, or the factor of false-count."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.agents) == bool(self.share):
            raise ValueError("a lie needs either agents, such as [0, 1], or a share, such as 0.05")
        if self.places and not self.field:
            raise ValueError("places are those of one field; give that field too")
        if self.size is not None and self.style not in LIE_SIZES:
            raise ValueError(f"a {self.style} lie has no size; remove it")
        if self.style == "false-count" and self.strength < 0:
            raise ValueError("a count cannot be negative; give a size of 0 or more")
        return self

    @property
    def strength(self) -> float:
        return LIE_SIZES[self.style] if self.size is None else self.size


Fault = Annotated[Delay | Loss | Partition | Crash | Lie, Field(discriminator="kind")]
Faults = Annotated[tuple[Fault, ...], Field(max_length=MAX_FAULTS)]


class PlannedCrash(NamedTuple):
    round: int
    restart_after: float | None


class FaultPlan:
    def __init__(self, faults: Sequence[Fault], seed: int, rounds: int | None) -> None:
        self.faults = faults
        self.lies = [fault for fault in faults if isinstance(fault, Lie)]
        self.strikes_nodes = len(self.lies) < len(faults)
        self._seed = seed
        self._rounds = rounds

    def draw(self, *keys: int) -> float:
        """A number from 0 to 1 that depends only on the seed and the keys."""
        return random.Random(f"fault/{self._seed}/{keys}").random()

    def strikes(self, index: int, node: int) -> bool:
        fault = self.faults[index]
        if isinstance(fault, Lie):
            return False
        if fault.share is None:
            return fault.nodes is None or node in fault.nodes
        # Even steps from a seeded start pick the right number, however many nodes there are.
        start = self.draw(index)
        return math.floor(start + (node + 1) * fault.share) > math.floor(start + node * fault.share)

    def tells(self, lie: Lie, agents: "Ints") -> "Bools":
        """Which of these agents tell the lie."""
        if lie.share is None:
            named: Bools = (agents[:, None] == lie.agents).any(axis=1)
            return named
        start = self.draw()
        chosen: Bools = (start + (agents + 1) * lie.share) // 1 > (start + agents * lie.share) // 1
        return chosen

    def liars(self, agents: "Ints") -> "Bools":
        """Which of these agents ever lie."""
        lying: Bools = agents < 0
        for lie in self.lies:
            lying |= self.tells(lie, agents)
        return lying

    def crash(self, node: int, incarnation: int) -> PlannedCrash | None:
        """A node's n-th life ends with its n-th crash, so replaying a round repeats none."""
        crashes = []
        for index, fault in enumerate(self.faults):
            if isinstance(fault, Crash) and self.strikes(index, node):
                first, last = fault.rounds or (1, (self._rounds or 2) - 1)
                chosen = first + int(self.draw(index, node) * (last - first + 1))
                crashes.append(PlannedCrash(chosen, fault.restart_after))
        crashes.sort(key=lambda crash: crash.round)
        return crashes[incarnation - 1] if incarnation <= len(crashes) else None

    def check(self, peer_timeout: float) -> None:
        """Refuse a fault that could not do what it says."""
        for index, fault in enumerate(self.faults):
            last = self._rounds or limits.MAX_ROUNDS
            if isinstance(fault, Crash):
                if self._rounds is None:
                    raise self._error(index, "would lose a live node's samples; remove it")
                if (fault.rounds or (1, 1))[1] >= last:
                    raise self._error(index, f"must come before the last round, {last}")
            elif fault.rounds and fault.rounds[0] > last:
                raise self._error(index, f"starts after the last round, {last}; lower its rounds")
            if isinstance(fault, Delay) and fault.seconds + fault.jitter >= peer_timeout:
                raise self._error(index, f"outlasts --peer-timeout {peer_timeout:g}; raise that")

    def check_nodes(self, count: int) -> None:
        """Refuse a fault that would do nothing among this many nodes."""
        for index, fault in enumerate(self.faults):
            if isinstance(fault, Lie):
                continue
            if fault.nodes and max(fault.nodes) >= count:
                problem = f"names node {max(fault.nodes)}, but the nodes are 0 to {count - 1}"
                raise self._error(index, problem)
            if count == 1 and not isinstance(fault, Crash):
                raise self._error(index, "happens between nodes; use --nodes 2 or more")
            struck = len(set(fault.nodes or ())) or int(
                self.draw(index) + count * (fault.share or 1)
            )
            if not struck:
                raise self._error(index, f"strikes none of {count} nodes; raise its share")
            if struck == count and isinstance(fault, Partition):
                raise self._error(index, f"puts all {count} nodes on one side; name fewer")

    def check_liars(self, agents: "Ints") -> None:
        """Refuse lies that nobody would tell, or that would leave nobody to score."""
        for index, lie in enumerate(self.faults):
            if not isinstance(lie, Lie):
                continue
            if lie.agents and max(lie.agents) >= len(agents):
                last = len(agents) - 1
                problem = f"names agent {max(lie.agents)}, but the agents are 0 to {last}"
                raise self._error(index, problem)
            if not self.tells(lie, agents).any():
                raise self._error(index, f"strikes none of {len(agents)} agents; raise its share")
            if self.liars(agents).all():
                raise self._error(index, "leaves no honest agent to score; let fewer lie")

    def check_fields(self, algorithm: str, fields: Mapping[str, Sequence[bool]]) -> None:
        """Refuse lies that would change nothing. `fields` says which numbers are counts."""
        for index, lie in enumerate(self.faults):
            if not isinstance(lie, Lie):
                continue
            if not fields:
                raise self._error(index, f"needs messages, and {algorithm} sends none")
            if lie.field not in (None, *fields):
                problem = f"names the field {lie.field!r}; {algorithm} sends {', '.join(fields)}"
                raise self._error(index, problem)
            numbers = fields[lie.field] if lie.field else [n for f in fields.values() for n in f]
            if lie.places and max(lie.places) >= len(numbers):
                problem = f"names place {max(lie.places)}, but {lie.field} has {len(numbers)}"
                raise self._error(index, f"{problem}, from 0")
            struck = [numbers[place] for place in lie.places or range(len(numbers))]
            if lie.style == "false-count" and not any(struck):
                raise self._error(index, "strikes no count; choose another field or style")
            if lie.style != "false-count" and all(struck):
                raise self._error(index, "strikes only counts; use the style false-count")

    def refuse_restarts(self) -> None:
        """For launchers that cannot start a node again."""
        for index, fault in enumerate(self.faults):
            if isinstance(fault, Crash) and fault.restart_after is not None:
                raise self._error(
                    index,
                    "has restart_after, and nothing here restarts nodes; use colme run, or remove "
                    "it and start the node again yourself, with its --state",
                )

    def _error(self, index: int, problem: str) -> InputError:
        return InputError(f"[[faults]] number {index + 1} ({self.faults[index].kind}) {problem}")
