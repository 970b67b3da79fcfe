"""An experiment's delays, losses and partitions, applied to messages as they arrive."""

import heapq
import itertools
import math
from collections.abc import Iterator
from typing import TypeVar

from colme.node.core.peer import Connection, Peer
from colme.node.core.peers import Peers
from colme.node.core.round.agents import Agents
from colme.protocol.control import Assignment
from colme.protocol.errors import RefusedError
from colme.protocol.peer import Frame, Hello, News
from colme.settings.faults import Delay, Loss, Partition

F = TypeVar("F", Delay, Loss, Partition)


class FaultyPeers(Peers):
    """Used in place of Peers only where faults are asked for, so other runs pay nothing."""

    def __init__(
        self, agents: Agents, assignment: Assignment, now: float, *, newest_only: bool
    ) -> None:
        super().__init__(agents, assignment, now, newest_only=newest_only)
        self._plan = agents.settings.fault_plan
        self._node = assignment.node
        self._struck: dict[int, list[int]] = {}
        self._held: list[tuple[float, int, Connection, bytes]] = []
        self._arrivals = itertools.count()
        self._last_release: dict[int, float] = {}

    def _between(self, host: int, kind: type[F], round_number: int) -> Iterator[tuple[int, F]]:
        # What strikes the last round lasts through the exchanges of --settle.
        round_number = min(round_number, self._settings.method.rounds or round_number)
        if host not in self._struck:
            self._struck[host] = [i for i in range(len(self._plan.faults)) if self._hits(i, host)]
        for index in self._struck[host]:
            fault = self._plan.faults[index]
            if isinstance(fault, kind) and fault.covers(round_number):
                yield index, fault

    def _hits(self, index: int, host: int) -> bool:
        here, there = (self._plan.strikes(index, node) for node in (self._node, host))
        return here != there if isinstance(self._plan.faults[index], Partition) else here or there

    def _is_parted(self, host: int) -> bool:
        return any(self._between(host, Partition, self._agents.round))

    def admit(self, hello: Hello, key: str) -> None:
        super().admit(hello, key)
        if self._is_parted(hello.node):
            raise RefusedError("the experiment's partition parts the two")

    def received(self, connection: Connection, data: bytes, now: float) -> None:
        host = connection.hello.node
        # A stream with a hole in it is of no more use, even if the partition heals in time.
        connection.muted = connection.muted or self._is_parted(host)
        if connection.muted:
            return
        delay = sum(
            fault.seconds + fault.jitter * self._rng.random()
            for _, fault in self._between(host, Delay, self._agents.round + 1)
        )
        if not delay and not self._held:
            super().received(connection, data, now)
            return
        due = self._last_release[host] = max(now + delay, self._last_release.get(host, now))
        heapq.heappush(self._held, (due, next(self._arrivals), connection, data))

    @property
    def wake_at(self) -> float:
        return min(super().wake_at, self._held[0][0] if self._held else math.inf)

    def tick(self, now: float) -> None:
        while self._held and self._held[0][0] <= now:
            _, _, connection, data = heapq.heappop(self._held)
            super().received(connection, data, now)
        super().tick(now)

    def _keep_frame(self, peer: Peer, frame: Frame, now: float) -> None:
        if not self._is_lost(peer.info.node, frame.round):
            super()._keep_frame(peer, frame, now)

    def _on_news(self, peer: Peer, connection: Connection, news: News, now: float) -> None:
        """News is not repeated, so only a new connection makes up for a loss."""
        if self._is_lost(connection.host, self._agents.round):
            self.closed(connection, "the experiment lost a message", now)
        else:
            super()._on_news(peer, connection, news, now)

    def _is_lost(self, host: int, round_number: int) -> bool:
        return any(
            self._plan.draw(index, host, self._node, round_number) < fault.rate
            for index, fault in self._between(host, Loss, round_number)
        )
