"""What nodes and the coordinator say to each other. docs/protocol.md describes the columns."""

from typing import Annotated, Literal, get_args

import numpy as np
from pydantic import Field

from colme.protocol import limits
from colme.protocol.codec import Decoder, Index, Message, Name, RoundNumber, Tally, Text
from colme.protocol.handshake import Refusal

CONTROL_PATH = "/control"

Health = Literal["alive", "suspect", "dead", "left"]
Ending = Literal["finished", "stopped", "left"]

# One row for each node and round. Links are counted at each end.
METRICS = (
    "agents",
    "wrong",
    "wrong_local",
    "squared_error",
    "squared_error_local",
    "wrong_links",
    "first_wrong_links",
    "lost_links",
    "live_links",
)

EventKind = Literal["cut", "cut-by-peer", "admitted", "revived", "drift", "reset", "claimed"]
"""Events are stored by their place here, so a new kind goes last."""
EVENT_KINDS: tuple[EventKind, ...] = get_args(EventKind)
# `own` and `other` are the two means in the coordinate that decided; unknown values are NaN.
EVENT = np.dtype(
    [(name, "<u4") for name in ("round", "kind", "agent", "peer", "coordinate")]
    + [(name, "<f8") for name in ("own", "own_count", "other", "other_count", "threshold")]
)


class Register(Message):
    type: Literal["register"] = "register"
    name: Name
    agents: Annotated[int, Field(ge=1, le=limits.MAX_AGENTS)]
    address: Name
    instance: Name
    """Random for each process, which tells a reconnection from a second node of that name."""
    run: Name | None = None
    """The run that the node is already part of."""
    incarnation: Index = 0
    """Set by a process that is already running its agents."""
    durable: bool = False
    """Whether it keeps checkpoints, and so may be back after a goodbye."""
    algorithms: list[Name]
    has_input: bool = False


class Batch(Message):
    """What happened on a node over consecutive rounds. A repeat replaces."""

    first_round: RoundNumber
    metrics: bytes
    events: bytes
    history_rounds: list[RoundNumber]
    history: bytes
    """For each of those rounds and each agent: count, local mean, estimate."""


class Snapshot(Message):
    round: RoundNumber
    agents: bytes
    """For each agent: count, live links, local mean, estimate, half-width."""
    links: bytes


class Report(Message):
    type: Literal["report"] = "report"
    round: RoundNumber = 0
    messages: Tally = 0
    sent_bytes: Tally = 0
    troubled_peers: dict[Name, Health] = Field(default_factory=dict)
    unreachable: dict[Name, Text] = Field(default_factory=dict)
    """Why each dead peer is, such as an advertised address that cannot be reached."""
    waiting_for: list[Name] = Field(default_factory=list)
    skipped_lines: Tally = 0
    """Of live input, since the last sample."""
    batches: list[Batch] = Field(default_factory=list)
    snapshot: Snapshot | None = None
    ending: Ending | None = None


class NodeInfo(Message):
    node: Index
    name: Name
    address: Name
    incarnation: Index
    gone: bool = False


class Network(Message):
    """The part of the run that one node must know."""

    type: Literal["network"] = "network"
    round: RoundNumber
    """How far the furthest node has come."""
    nodes: list[NodeInfo]
    directory: bytes
    """Rows of (agent, its node, its class, its class after the change), ascending."""
    links: bytes
    """Rows of (own agent, neighbour)."""
    evicted: list[Index] = Field(default_factory=list)
    """With rewiring: the agents that may have no link."""


class Assignment(Message):
    """The start signal."""

    type: Literal["assignment"] = "assignment"
    run: Name
    node: Index
    incarnation: Index
    settings: str
    """As JSON."""
    directed_links: Tally
    agents: bytes
    names: list[str]
    """Only in live runs."""
    truth: bytes
    truth_after: bytes
    stream_lengths: bytes
    stream_values: bytes
    network: Network


class Ack(Message):
    """The last report, or the registration, is stored."""

    type: Literal["ack"] = "ack"


class Reset(Message):
    type: Literal["reset"] = "reset"
    agent: Index


class Stop(Message):
    type: Literal["stop"] = "stop"


Order = Assignment | Network | Ack | Reset | Stop | Refusal

decode_register = Decoder[Register](Register)
decode_report = Decoder[Report](Report)
decode_order = Decoder[Order](Annotated[Order, Field(discriminator="type")])
