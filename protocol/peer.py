"""What nodes say to each other. docs/protocol.md describes the columns."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from colme.protocol import limits
from colme.protocol.codec import Decoder, Index, Message, Name, RoundNumber, Tally
from colme.protocol.handshake import Refusal
from colme.protocol.tracking import Call, Sum

Health = Literal["alive", "suspect", "dead", "left"]
"""How a node looks to a peer or to the coordinator."""

PEER_PATH = "/peer"
MAX_COLUMNS = 32


class Hello(Message):
    type: Literal["hello"] = "hello"
    run: Name
    node: Index
    incarnation: Index
    round: RoundNumber
    """The last round that the sender completed."""
    address: Name
    name: Name | None = None
    """A restored coordinator may have given the number to another node."""


class Envelope(NamedTuple):
    """All of a frame but its round and the values in its columns. It seldom changes."""

    agents: bytes
    links: bytes
    sizes: tuple[int, ...]
    """Of each column, in bytes."""


class Frame(Message):
    """All that one node's agents send to another's in a round."""

    type: Literal["frame"] = "frame"
    round: RoundNumber
    agents: bytes
    links: bytes
    columns: Annotated[list[bytes], Field(max_length=MAX_COLUMNS)]

    @property
    def envelope(self) -> Envelope:
        return Envelope(self.agents, self.links, tuple(map(len, self.columns)))


class News(Message):
    """Where nodes gossip: what has changed of the sender's standing message about each metric."""

    type: Literal["news"] = "news"
    degree: Index
    """How many peers the sender hears."""
    metrics: list[Annotated[str, Field(max_length=limits.MAX_NAME_CHARS)]]
    records: bytes
    is_whole: bool = False
    """Whether it replaces all that was said before."""


class LinkChanges(Message):
    """Rows of (sender's agent, receiver's agent, version), to apply after `round`."""

    type: Literal["changes"] = "changes"
    round: RoundNumber
    links: bytes


class Heartbeat(Message):
    type: Literal["heartbeat"] = "heartbeat"
    round: RoundNumber
    """No frame of this round or an earlier one will follow."""
    seen: Tally
    """Messages read on this connection, which shows that the sender still reads."""


class Goodbye(Message):
    type: Literal["goodbye"] = "goodbye"


PeerMessage = Frame | News | LinkChanges | Heartbeat | Goodbye | Call | Sum

decode_hello = Decoder[Hello | Refusal](Annotated[Hello | Refusal, Field(discriminator="type")])
decode_peer_message = Decoder[PeerMessage](Annotated[PeerMessage, Field(discriminator="type")])
