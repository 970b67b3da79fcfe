"""Faults that an experiment asks for. Every process works out the same ones from the seed."""

import math
import random
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from colme.protocol import limits
from colme.protocol.errors import InputError

MAX_FAULTS = 100
# What a shell shows for SIGKILL, which the first process of a container cannot send itself.
CRASH_STATUS = 137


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


class _Fault(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    nodes: Nodes | None = None
    """The nodes that it strikes, numbered from 0 in order of name."""
    share: Share | None = None
    """In place of `nodes`: this share of them, chosen by the seed."""
    rounds: Span | None = None
    """The first and the last round. Default: the whole run."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.nodes and self.share:
            raise ValueError("give nodes or share, not both")
        if self.rounds and self.rounds[0] > self.rounds[1]:
            raise ValueError("rounds must be [first, last], with the first no later than the last")
        if isinstance(self, Partition | Crash) and not (self.nodes or self.share):
            raise ValueError(f"a {self.kind} needs nodes, such as [0, 1], or a share, such as 0.25")
        return self

    def covers(self, round_number: int) -> bool:
        return self.rounds is None or self.rounds[0] <= round_number <= self.rounds[1]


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


Fault = Annotated[Delay | Loss | Partition | Crash, Field(discriminator="kind")]
Faults = Annotated[tuple[Fault, ...], Field(max_length=MAX_FAULTS)]


class PlannedCrash(NamedTuple):
    round: int
    restart_after: float | None


class FaultPlan:
    def __init__(self, faults: Sequence[Fault], seed: int, rounds: int | None) -> None:
        self.faults = faults
        self._seed = seed
        self._rounds = rounds

    def draw(self, *keys: int) -> float:
        """A number from 0 to 1 that depends only on the seed and the keys."""
        return random.Random(f"fault/{self._seed}/{keys}").random()

    def strikes(self, index: int, node: int) -> bool:
        fault = self.faults[index]
        if fault.share is None:
            return fault.nodes is None or node in fault.nodes
        # Even steps from a seeded start pick the right number, however many nodes there are.
        start = self.draw(index)
        return math.floor(start + (node + 1) * fault.share) > math.floor(start + node * fault.share)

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
