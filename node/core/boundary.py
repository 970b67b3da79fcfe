"""All that crosses the core's edge: events go in, and one value of actions comes out."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from colme.protocol.control import (
    Ack,
    Assignment,
    Batch,
    Network,
    Poll,
    Promise,
    Register,
    Report,
    Reset,
    Stop,
)
from colme.protocol.errors import ColmeError
from colme.protocol.identity import TOKEN_KEY
from colme.protocol.incoming import Incoming

Socket = Hashable
"""Whatever the caller knows a connection by."""


@dataclass(frozen=True)
class NodeSetup:
    hosted: int
    instance: str
    """Differs for each process."""
    name: str | None
    """If None, the stored name, or else `new_name`."""
    new_name: str = ""
    folder: Path | None = None
    """Where saves go, for messages. With none, only metrics are saved."""
    awaits_samples: bool = False
    """The folder is not there yet, and is used from the first sample: no experiment needs it."""
    has_input: bool = False
    is_gateway: bool = False
    """It then hosts whatever series come, and `hosted` is 0."""
    dimensions: int = 1
    """Of a gateway's samples, until a coordinator has said."""
    save_seconds: float = 0.5
    parting_seconds: float = 2.0
    """How long a node that leaves tries to have its goodbye heard."""
    early_snapshots: bool = True
    """Whether to report its agents' state before the end."""
    epoch: float = 0.0
    """The wall clock's time when `now` was 0, for times that must outlive the process."""
    promise: Promise | None = None
    """The node's own --privacy and --valid."""
    rereads: bool = False
    """Whether it would take the same samples again after a restart: a file, and no state."""
    keeps_repeats: bool = False


@dataclass(slots=True)
class Tick:
    """`wake_at` has come, or messages have. Only this runs a round, and at most one."""


@dataclass(slots=True)
class CoordinatorConnected:
    socket: Socket
    address: str
    """At which peers can dial this node."""


@dataclass(slots=True)
class CoordinatorLost:
    """The connection ended, or could not be made."""


@dataclass(slots=True)
class PeerConnected:
    """A node has proved the token or a key, and its hello comes next."""

    socket: Socket
    address: str
    """At which that peer can dial this node."""
    dialed: int | None = None
    """The node that was dialled, if this one opened the connection."""
    key: str = TOKEN_KEY


@dataclass(slots=True)
class DialFailed:
    host: int
    reason: str


@dataclass(slots=True)
class Received:
    socket: Socket
    data: bytes


@dataclass(slots=True)
class Closed:
    socket: Socket
    reason: str
    broke_protocol: bool = False


@dataclass(slots=True)
class NewSamples:
    """All count or none does; an error comes out of `Core.handle`."""

    records: Incoming
    partly: bool = False
    """Take those that fit, and name the others in `Actions.refused`."""


@dataclass(slots=True)
class Note:
    """Parts to save together with the samples so far, such as an input's position."""

    parts: dict[str, bytes]


@dataclass(slots=True)
class SaveSamples:
    """Save at once, if any sample or note is unsaved."""


@dataclass(slots=True)
class Awaited:
    """Somebody waits for the next round, which an idle node would not run."""


@dataclass(slots=True)
class Saved:
    """Answers `Actions.save`."""


@dataclass(slots=True)
class Backlog:
    """Answers `Actions.read_backlog`: the oldest saved batches, enough for one report."""

    through: int
    batches: list[Batch]
    more: bool


@dataclass(slots=True)
class Leave:
    """Say goodbye, so that nobody waits for this node."""


Order = Assignment | Network | Ack | Poll | Reset | Stop
PeerEvent = PeerConnected | DialFailed | Received | Closed
Event = (
    Tick
    | CoordinatorConnected
    | CoordinatorLost
    | Order
    | PeerEvent
    | NewSamples
    | Note
    | SaveSamples
    | Awaited
    | Saved
    | Backlog
    | Leave
)


class Save(NamedTuple):
    """Store all of it or none, so that agents, inputs and metrics never get ahead of each other."""

    parts: Mapping[str, bytes | None]
    """None deletes one."""
    batches: list[Batch]
    """To add to the backlog."""
    afresh: bool
    """First drop everything but the name."""
    is_live: bool = False
    """A live run has no end, so its backlog may be thinned."""
    needs_folder: bool = False


class Stage(NamedTuple):
    """How far the node has come. None of these is ever taken back."""

    settled: bool = False
    """The coordinator has answered or proved to be away, and any checkpoint is loaded."""
    started: bool = False
    parting: bool = False
    """It was told to leave or stop, and takes no more samples."""
    delivered: bool = False
    """The coordinator has the last report."""
    done: bool = False


NOT_STARTED = Stage()


@dataclass(slots=True)
class Actions:
    """Everything to do. Answers are events, and are due at once."""

    save: Save | None = None
    drop_backlog: int = 0
    """Drop the saved batches through this one, before the save."""
    read_backlog: bool = False
    send: Sequence[tuple[Socket, bytes | None]] = ()
    """In order; None closes the connection. Heartbeats to the coordinator are among them."""
    dial: Sequence[tuple[int, str]] = ()
    refuse: dict[Socket, ColmeError] = field(default_factory=dict)
    """Peers that dialled this node, and why they are turned away."""
    report: Register | Report | None = None
    """For the coordinator."""
    accepted: int = 0
    """How many samples `NewSamples` added."""
    refused: dict[int, str] = field(default_factory=dict)
    """Why others could not count, by their places."""
    publish: bool = False
    """A round has ended, and `Core.view` shows it."""
    crash: bool = False
    """The experiment asks for the process to die, once the rest is done."""
    stage: Stage = NOT_STARTED
    wake_at: float = math.inf
    wake_after: set[Socket] = field(default_factory=set)
    """Messages need no handling until one has come on each of these, or something else happens."""
