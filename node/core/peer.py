"""What one node knows of another: whether it lives, how far it has come, and what it sent."""

from collections import deque
from dataclasses import dataclass, field

from colme.estimate.node_pipeline import Table
from colme.node.core.boundary import Socket
from colme.protocol import limits
from colme.protocol.control import NodeInfo
from colme.protocol.errors import ProtocolError
from colme.protocol.peer import Frame, Health, Heartbeat, Hello

# A suspect is still waited for.
PRESENT = ("alive", "suspect")


@dataclass(eq=False, slots=True)
class Connection:
    """One completed handshake."""

    socket: Socket
    hello: Hello
    dialed: bool
    """Whether this node opened it."""
    last_round: int
    """Of the run."""
    host: int = field(init=False)
    reached: int = field(init=False)
    """The latest round that the peer has told of here."""
    last_frame_round: int = field(init=False)
    told_round: int = 0
    """The latest round that we have told of here."""
    read: int = 0
    echoed: int = -1
    is_open: bool = True
    muted: bool = False
    """An experiment's partition has swallowed a message of it."""

    def __post_init__(self) -> None:
        self.host, self.reached = self.hello.node, self.hello.round
        # A handshake repeats the last two frames.
        self.last_frame_round = max(0, self.hello.round - 2)

    def check_frame(self, round_number: int) -> None:
        if round_number > self.last_round:
            raise ProtocolError(f"round {round_number} is past the end of the run")
        if not self.last_frame_round < round_number <= self.reached + 1:
            raise ProtocolError(
                f"round {round_number} contradicts the handshake and frames so far, which allow "
                f"{self.last_frame_round + 1} to {self.reached + 1}"
            )
        self.last_frame_round = round_number
        if round_number > self.reached:
            self.reached = round_number

    def check_heartbeat(self, heartbeat: Heartbeat) -> bool:
        """Whether it shows that the peer reads what we send, as a live one does."""
        if heartbeat.round > self.last_round:
            raise ProtocolError(f"round {heartbeat.round} is past the end of the run")
        self.last_frame_round = max(self.last_frame_round, heartbeat.round)
        self.reached = max(self.reached, heartbeat.round)
        reads, self.echoed = heartbeat.seen > self.echoed, max(self.echoed, heartbeat.seen)
        return reads


@dataclass(eq=False, slots=True)
class Peer:
    info: NodeInfo
    heard_at: float
    dial_at: float
    health: Health = "suspect"
    connection: Connection | None = None
    sent_at: float = 0.0
    dialing: bool = False
    failures: int = 0
    trouble: str = "no connection yet"
    progress: int = 0
    """No frame of this round or an earlier one is still to come."""
    frames: deque[Frame] = field(default_factory=lambda: deque(maxlen=limits.MAX_QUEUED_FRAMES))
    frame_at: float = 0.0
    table: Table | None = None
    """Where nodes gossip, all that it has said. It is replaced, never altered."""
    sent_frames: deque[tuple[int, bytes]] = field(default_factory=lambda: deque(maxlen=2))

    @property
    def is_present(self) -> bool:
        return self.health in PRESENT

    @property
    def may_need_our_last_frame(self) -> bool:
        """Closing the connection now could drop that frame, or a cut, on its way."""
        unused = bool(self.sent_frames) and self.progress <= self.sent_frames[-1][0]
        return unused and self.connection is not None

    def forget_frames(self) -> None:
        self.frames.clear()
        self.progress = 0
