"""What /api/status answers. `colme status` imports this, so it stays clear of NumPy."""

from pydantic import Field

from colme.coordinator.documented import Documented
from colme.coordinator.store.facts import RunState
from colme.protocol.peer import Health
from colme.results.gain import Fleet, Gain
from colme.system.wording import percent, rounded, some_of

UNLIKE_PEERS = "as agents pool with unlike peers until their samples tell them apart"


class NodeStatus(Documented):
    name: str
    agents: int
    state: Health
    finished: bool
    evicted: int = 0
    """How many of its agents are."""
    round: int
    lag: int
    """Rounds behind the furthest node."""
    address: str
    silent_seconds: float
    messages: int
    bytes: int
    peers: dict[str, Health]
    """The peers that this node does not see as alive."""
    unreachable: dict[str, str]
    waiting_for: list[str]
    trouble: str
    """What is wrong, in words; empty if nothing is."""

    @property
    def condition(self) -> str:
        return "finished" if self.finished else self.state


class Clipped(Documented):
    agent: str
    node: str
    by: int
    """How many of its neighbours clip its messages again and again."""


class Status(Documented):
    state: RunState
    round: int
    """The lowest among responsive nodes, and 0 before the start."""
    agents: int
    """The number connected."""
    has_metrics: bool = False
    """Whether an agent may measure several things. Counts of agents are then of series."""
    expected_agents: int
    rounds: int | None
    algorithm: str
    live: bool
    in_file_order: bool = False
    """Whether it replays a table as it stands, so that going alone ends up exact."""
    detail: str
    """What the run is doing or waiting for, in words."""
    metrics: dict[str, float | None]
    """The newest row that all responsive nodes have reported."""
    gain: Gain = Gain()
    fleet: Fleet | dict[str, Fleet] | None = None
    """By name where there are metrics, and null until the agents have learnt it."""
    clipped: list[Clipped] = Field(default_factory=list)
    """The agents whose messages seem false: up to 100, those with most witnesses first."""
    nodes: list[NodeStatus]

    @property
    def has_recovered(self) -> bool:
        """Whether the truth is known, and shows pooling to be ahead by now."""
        ours, alone = self.metrics.get("mse"), self.metrics.get("mse_local")
        return ours is not None and alone is not None and ours < alone and not self.in_file_order

    def line(self) -> str:
        if self.state == "waiting":
            return self.detail
        parts = [f"round {self.round}" + (f"/{self.rounds}" if self.rounds else "")]
        return ", ".join([*parts, *self.figures()])

    def figures(self) -> list[str]:
        noun = "series" if self.has_metrics else "agents"
        row, parts = self.metrics, [f"{self.agents} {noun}"] if self.live else []
        if row.get("wrong_links") is not None:
            wrong, alone = (percent(row[f"wrong_estimates{end}"] or 0) for end in ("", "_local"))
            parts.append(f"{wrong} wrong ({alone} alone)")
        elif row.get("mse") is not None and not self.in_file_order:
            # With no classes, ε is a line that nobody drew.
            error, alone = (rounded(row[name] or 0) for name in ("mse", "mse_local"))
            parts.append(f"squared error {error} ({alone} alone)")
        if (wrong_links := row.get("wrong_links")) is not None:
            # Newcomers and rewiring add links that the start did not count.
            parts.append(f"{percent(min(wrong_links, 1))} of wrong links left")
        if self.clipped:
            parts.append(f"clipping {some_of([each.agent for each in self.clipped])}")
        return [*parts, *filter(None, (self._verdict(), self.detail))]

    def _verdict(self) -> str | None:
        row = self.metrics
        if row.get("wrong_links") is None:
            return None if self.has_recovered else self.gain.in_brief()
        # With known classes the figures are exact, and a gain over all rounds lags behind them.
        is_worse = (row.get("wrong_estimates") or 0) > (row.get("wrong_estimates_local") or 0)
        return UNLIKE_PEERS if is_worse and row["wrong_links"] else None
