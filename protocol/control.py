"""What nodes and the coordinator say to each other. docs/protocol.md describes the columns."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from colme.protocol import limits
from colme.protocol.arrays import FLOAT, Floats
from colme.protocol.codec import Decoder, Index, Message, Name, RoundNumber, Tally, Text
from colme.protocol.estimate import COLUMNS
from colme.protocol.handshake import Refusal
from colme.protocol.identity import TOKEN_KEY
from colme.protocol.peer import Health
from colme.protocol.ranges import Epsilon, Ranges
from colme.protocol.records import COLUMN_NAME
from colme.protocol.series import Series, series_of
from colme.protocol.tracking import MAX_ALERTS, Alert, Plan

CONTROL_PATH = "/control"
MAX_COLUMNS = limits.MAX_EXTRA_COLUMNS + len(COLUMNS)

Ending = Literal["finished", "stopped", "left"]
ColumnName = Annotated[str, Field(pattern=rf"^{COLUMN_NAME}$")]


MetricName = Annotated[str, Field(max_length=limits.MAX_NAME_CHARS, pattern=r"^\P{Cc}*$")]


class SeriesList(Message):
    names: Annotated[list[Name], Field(max_length=limits.MAX_SERIES)]
    metrics: list[MetricName]

    @model_validator(mode="after")
    def _is_paired(self) -> Self:
        if len(self.names) != len(self.metrics):
            raise ValueError("each name needs a metric")
        return self

    @classmethod
    def of(cls, series: Sequence[Series]) -> Self:
        return cls(names=[s.agent for s in series], metrics=[s.metric for s in series])

    @property
    def series(self) -> list[Series]:
        return series_of(self.names, self.metrics)


class Holdings(Message):
    """What a live node brings to whichever coordinator it finds."""

    dimensions: int | None
    """Of its samples; None if it has no row for any."""
    ids: bytes
    series: SeriesList
    """Only a gateway lists them."""
    model: Annotated[str, Field(max_length=64)] = ""
    """The `model_digest` of its samples' run."""


class Promise(Message):
    """The privacy that a node gives each sample."""

    epsilon: Epsilon
    valid: Ranges | None = None
    """None while the node leaves the range to its run."""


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
    gateway: bool = False
    """Its series appear with their first samples, and `agents` means nothing."""
    holdings: Holdings | None = None
    """Set by a live node, which is answered with an assignment whatever its run was."""
    promise: Promise | None = None
    """What it keeps to in any run."""
    rereads: bool = False
    """Whether it would take the same samples again after a restart."""


class Batch(Message):
    """What happened on a node over consecutive rounds. A repeat replaces."""

    first_round: RoundNumber
    metrics: bytes
    events: bytes
    history_rounds: list[RoundNumber]
    history: bytes
    """A `reading` record for each of those rounds and each agent."""
    ids: bytes = b""
    """A gateway's agents at the time."""
    times: bytes = b""
    """In a live run, when each round ran, by the node's wall clock."""

    def times_of(self, rounds: ArrayLike) -> Floats:
        """NaN if unknown. An event between two rounds may name one just outside the batch."""
        times = np.frombuffer(self.times, FLOAT) if self.times else np.array([np.nan])
        return times.take(np.asarray(rounds, np.int64) - self.first_round, mode="clip")


class Snapshot(Message):
    round: RoundNumber
    agents: bytes
    """An `agent_state` record for each agent."""
    links: bytes
    columns: Annotated[dict[ColumnName, bytes], Field(max_length=MAX_COLUMNS)] = Field(
        default_factory=dict
    )
    """Further figures by name: for each agent one number, or one for each coordinate."""
    scores: bytes = b""
    """A SCORE record for each agent."""
    ids: bytes = b""
    """A gateway's agents at the time."""
    models: dict[Name, bytes] = Field(default_factory=dict)
    """With --features or --cycle, the records of colme.estimate.models.fitted by name."""
    clipped: bytes = b""
    """Rows of (own agent, neighbour), where the first clips the second again and again."""


class Report(Message):
    type: Literal["report"] = "report"
    round: RoundNumber = 0
    clock: float | None = None
    """A live node's wall clock, so that it need not agree with the coordinator's."""
    tracked: Annotated[float, Field(ge=0, le=1)] = 1.0
    """The share of an experiment's steps through time that are done."""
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
    new_series: SeriesList | None = None
    """Those of a gateway that still need numbers."""
    tracks: bytes = b""
    """As in tracks.npz: all of an experiment in its last report, or what an `Ack` asked for."""
    alerts: Annotated[list[Alert], Field(max_length=MAX_ALERTS)] | None = None
    """All of a live node's, whenever they change."""
    ending: Ending | None = None
    durable: bool = False
    """As in `Register`, for a node that keeps checkpoints only from its first sample."""


class NodeInfo(Message):
    node: Index
    name: Name
    address: Name
    incarnation: Index
    gone: bool = False
    key: Text = TOKEN_KEY
    """What it must prove to its peers."""
    most_agents: Index | None = None
    """How many series its invitation lets it speak for."""


class Network(Message):
    """The part of the run that one node must know."""

    type: Literal["network"] = "network"
    round: RoundNumber
    """How far the furthest node has come."""
    nodes: list[NodeInfo]
    directory: bytes
    """DIRECTORY_ENTRY records, by ascending agent."""
    links: bytes
    """Rows of (own agent, neighbour)."""
    evicted: list[Index] = Field(default_factory=list)
    """With rewiring, and for a gateway: the agents that may have no link."""
    metrics: bytes = b""
    """Where all know of all: a code for the metric of each entry of the directory."""
    holders: Text = ""
    """For a holder of the token with an invited peer: what to prove, encrypted under the token."""
    watchers: list[Name] = Field(default_factory=list)
    """For a holder of the token: the digests of the read-only secrets."""


class Assignment(Message):
    """The start signal. A live node gets another when its series or its run change."""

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
    stream_times: bytes = b""
    stream_weights: bytes = b""
    """These two are as in `Readings`, and empty where the run has no use for them."""
    plans: list[Plan] = Field(default_factory=list)
    """The metrics that an experiment tracks through time."""
    network: Network
    gateway: bool = False
    metrics: list[str] = Field(default_factory=list)
    """One for each of `names`, or none at all."""
    ranks: bytes = b""
    """Each agent's place among the series of its metric. Default: its number."""
    sizes: bytes = b""
    """How many series each agent's metric has. Default: the setting `agents`."""
    forgotten: list[Index] = Field(default_factory=list)
    """The node's former agents whose samples are to go."""

    @property
    def series(self) -> list[Series]:
        return series_of(self.names, self.metrics)


class Ack(Message):
    """The last report, or the registration, is stored."""

    type: Literal["ack"] = "ack"
    show: SeriesList | None = None
    """Those that someone has open on the dashboard."""


class Poll(Message):
    """Report soon, even with no news."""

    type: Literal["poll"] = "poll"


class Reset(Message):
    type: Literal["reset"] = "reset"
    agent: Index


class Stop(Message):
    type: Literal["stop"] = "stop"


Order = Assignment | Network | Ack | Poll | Reset | Stop | Refusal

decode_register = Decoder[Register](Register)
decode_report = Decoder[Report](Report)
decode_order = Decoder[Order](Annotated[Order, Field(discriminator="type")])
