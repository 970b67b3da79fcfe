"""What there is to say of one agent, as /api/explain and `colme explain --json` give it."""

from pydantic import Field

from colme.coordinator.documented import Documented
from colme.protocol.records import EventKind

Vector = list[float | None]
"""A number for each coordinate; None where it is unknown or unbounded."""


class Dated(Documented):
    round: int
    time: str | None = None
    """In a live run, where each node counts its own rounds: when that was, in ISO 8601."""

    @property
    def when(self) -> str:
        return f"{self.time[:19].replace('T', ' ')} UTC" if self.time else f"round {self.round:,}"


class Reading(Dated):
    samples: int
    local_mean: Vector
    estimate: Vector


class Partner(Reading):
    agent: str


class Evidence(Documented):
    """The two agents' own means in the coordinate that decided."""

    coordinate: str
    own_mean: float
    own_samples: int
    peer_mean: float
    peer_samples: int
    threshold: float
    """A wider gap cuts a link; a new link needs a narrower one."""


class Event(Dated):
    kind: EventKind
    peer: str | None
    evidence: Evidence | None
    text: str


class Coefficient(Documented):
    """A row of coefficients.csv."""

    term: str
    estimate: float | None
    pooled_low: float | None
    pooled_high: float | None
    local: float | None


class Verdict(Documented):
    """What an agent with a learner made of a neighbour in the last round. Losses are means."""

    peer: str
    own_loss: float | None
    """Of the agent's models that trained alone, on its rows that they left out."""
    peer_loss: float | None
    """Of such a model of the neighbour's, on the same rows."""
    excess: float | None
    """The second less the first, averaged with what the neighbour found."""
    error: float | None
    """The standard error of the excess."""
    model_loss: float | None
    """Of the neighbour's pooled model on the agent's rows, if it passed the first test."""
    weight: float | None
    """From 0 to 1."""


class Explanation(Reading):
    agent: str
    node: str
    algorithm: str
    coordinates: list[str]
    low: Vector
    """With `high`, bounds on the mean from the agent's own samples."""
    high: Vector
    pooled_low: Vector = Field(default_factory=list)
    """With `pooled_high`, an interval for the mean around the estimate, at the run's level."""
    pooled_high: Vector = Field(default_factory=list)
    set_aside: int = 0
    """How many of its samples were left out, as glitches or by --valid."""
    flags: list[str] = Field(default_factory=list)
    correlated: bool = False
    live_links: int
    """With colme and s-colme, the other agents in its class."""
    group_size: int
    """The agents that live links connect it to, itself included."""
    columns: dict[str, Vector | bool | int | str | None] = Field(default_factory=dict)
    """The further columns of estimates.csv. A value has one number, or one for each coordinate."""
    coefficients: list[Coefficient] = Field(default_factory=list)
    verdicts: list[Verdict] = Field(default_factory=list)
    clips: list[str] = Field(default_factory=list)
    """The neighbours whose messages it clips again and again."""
    clipped_by: list[str] = Field(default_factory=list)
    """The neighbours that say so of its own messages."""
    summary: list[str]
    """All this in sentences."""
    partners: list[Partner]
    """The agents at its live links, or where nodes gossip, in its group. At most 100."""
    events: list[Event]
    """Oldest first."""
    earlier_events: int
    """How many more there were before those."""
    history: list[Reading]
