"""One node, as the coordinator knows it."""

from dataclasses import dataclass, field

import numpy as np

from colme.coordinator.store.database import NodeRecord
from colme.protocol.arrays import Ints
from colme.protocol.control import NodeInfo, SeriesList
from colme.protocol.identity import NO_ADDRESS, REVOKED_KEY, TOKEN_KEY
from colme.protocol.peer import Health
from colme.protocol.series import Series

WATCHED_SECONDS = 15.0
MOST_WATCHED = 8


@dataclass(eq=False)
class Member:
    record: NodeRecord
    heard_at: float
    agents: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    metrics: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """The roster's code for each agent's metric."""
    series: list[Series] = field(default_factory=list)
    """Only of a gateway."""
    last_report_at: float = 0.0
    connected: bool = False
    health: Health = "suspect"
    abandoned: bool = False
    """Its launcher knows that it will not be back."""
    loss: str = ""
    """Why it is dead, as far as anyone knows."""
    troubled_peers: dict[str, Health] = field(default_factory=dict)
    unreachable: dict[str, str] = field(default_factory=dict)
    waiting_for: list[str] = field(default_factory=list)
    skipped_lines: int = 0
    tracked: float = 1.0
    looked_at: dict[Series, float] = field(default_factory=dict)
    """When the dashboard last asked for each series."""
    tracks: bytes = b""
    """Those series, as the node last sent them. They are never stored."""

    def watched(self, now: float) -> SeriesList | None:
        recent = [pair for pair in self.looked_at.items() if now < pair[1] + WATCHED_SECONDS]
        self.looked_at = dict(recent[-MOST_WATCHED:])
        return SeriesList.of([*self.looked_at]) if recent else None

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def has_results(self) -> bool:
        return self.record.ending in ("finished", "stopped")

    @property
    def is_working(self) -> bool:
        return self.record.ending is None and self.health != "dead"

    @property
    def is_invited(self) -> bool:
        return self.record.key not in (TOKEN_KEY, REVOKED_KEY)

    @property
    def is_dial_only(self) -> bool:
        return self.record.address == NO_ADDRESS

    def info(self) -> NodeInfo:
        record = self.record
        return NodeInfo(
            node=record.node,
            name=record.name,
            address=record.address,
            incarnation=record.incarnation,
            gone=record.ending is not None,
            key=record.key,
        )
