"""When a round runs, and on which frames. A run is in lockstep or live, and that is chosen here."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from colme.estimate.node_pipeline import Table
from colme.estimate.registry import find_algorithm
from colme.node.core.injection import FaultyPeers
from colme.node.core.peers import Peers
from colme.node.core.recorder import Recorder
from colme.node.core.round.agents import Agents
from colme.node.core.round.gateway import Gateway
from colme.node.core.round.messages.frames import BadFrameError
from colme.node.core.series.provisional import completed
from colme.node.core.sources import Source, Truth, source_for
from colme.protocol.control import Assignment, Network, Promise
from colme.protocol.identity import TOKEN_KEY
from colme.protocol.peer import Frame
from colme.settings.experiment import Settings

log = logging.getLogger(__name__)

LIVE_FRAME_LASTS_ROUNDS = 3
MANY_AGENTS = 20_000
MANY_LIVE_AGENTS = 100

Round = tuple[int, dict[int, Frame]]


class Schedule(ABC):
    """It makes the agents, their peers and their recorder to suit it."""

    is_live: ClassVar[bool]
    agents_kind: ClassVar[type[Agents]] = Agents

    def __init__(
        self,
        settings: Settings,
        assignment: Assignment,
        now: float,
        source: Source | None,
        truth: Truth | None,
        promise: Promise | None = None,
    ) -> None:
        self.settings = settings
        self._kind = find_algorithm(settings.method.algorithm)
        self._source, self._truth, self._promise = source, truth, promise
        self.seat(assignment)
        kind = FaultyPeers if settings.fault_plan.strikes_nodes else Peers
        self.peers = kind(self.agents, assignment, now, newest_only=self.is_live)
        self.unpaced_until = 0
        """Others have reached this round, so --interval does not hold before it."""
        self.silent_until = 0
        """Nobody needs the frames of earlier rounds."""
        self._next_round_at, self._is_stirred = now, True

    def seat(self, assignment: Assignment) -> None:
        """Make new agents, and their recorder."""
        network = self.own_network(assignment, assignment.network)
        assignment = assignment.model_copy(update={"network": network})
        self.agents = self.agents_kind(
            self._kind, self.settings, assignment, self._source, self._promise
        )
        self.recorder = Recorder(
            self.agents, self._truth, self.history_round_after, is_gateway=assignment.gateway
        )

    def own_network(self, assignment: Assignment, network: Network) -> Network:
        has_links = self._kind.traits.topology == "graph" and not self.settings.by_node
        return completed(assignment, network, self.settings.method.degree * has_links)

    def stir(self) -> None:
        """Samples or orders have come, which the next round must take in."""
        self._is_stirred = True

    @abstractmethod
    def join(self, assignment: Assignment, *, resumed: bool) -> None:
        """Any checkpoint has been loaded."""

    @property
    @abstractmethod
    def wake_at(self) -> float:
        """When the next round can run, if nothing else happens."""

    @abstractmethod
    def take_round(self, now: float) -> Round | None:
        """The next round's number and frames, if it can run."""

    @abstractmethod
    def round_ran(self, now: float) -> None: ...

    @abstractmethod
    def waiting_for(self) -> list[int]: ...

    @abstractmethod
    def history_round_after(self, round_number: int) -> int:
        """The next round whose estimates are kept."""


class Lockstep(Schedule):
    """Round t waits for the live neighbours' round t − 1, and for nobody else."""

    is_live = False

    def __init__(self, settings: Settings, assignment: Assignment, now: float) -> None:
        source, truth = source_for(settings, assignment), Truth(settings, assignment)
        super().__init__(settings, assignment, now, source, truth)

    def join(self, assignment: Assignment, *, resumed: bool) -> None:
        """No round is skipped, since each has its sample."""
        if not resumed and assignment.incarnation > 1:
            log.warning(
                "taking the place of a dead node of this name, with no checkpoint: its agents "
                "start again from round 1"
            )

    @property
    def wake_at(self) -> float:
        if self.agents.round < self.silent_until:
            return -math.inf
        if self.peers.awaited:
            return math.inf
        return -math.inf if self.agents.round < self.unpaced_until else self._next_round_at

    def take_round(self, now: float) -> Round | None:
        # A peer that went on without us ends the wait, so look before asking whether to run.
        completed, by_host, frames = self.agents.round, self.peers.by_host, {}
        for host in self.agents.linked.all:
            queue = by_host[host].frames
            while queue and (round_number := queue[0].round) < completed:
                queue.popleft()
            if not queue:
                # A neighbour that is ahead waits for us, so --interval must not hold us back.
                if by_host[host].progress > max(completed + 1, self.unpaced_until):
                    self.unpaced_until = by_host[host].progress
            elif round_number == completed:
                frames[host] = queue[0]
            elif round_number > max(completed + 1, self.silent_until):
                self._catch_up_with(host, queue[0], now)
        return (completed + 1, frames) if now >= self.wake_at else None

    def _catch_up_with(self, host: int, frame: Frame, now: float) -> None:
        try:
            self.agents.format.check(host, frame)
        except BadFrameError as error:
            self.peers.reject(host, error, now)
            return
        name = self.peers.by_host[host].info.name
        log.info("catching up with peer %s, at round %d", name, frame.round)
        self.silent_until = frame.round

    def round_ran(self, now: float) -> None:
        # The exchanges of --settle bring no sample, so there is nothing to pace.
        is_settling = self.agents.round >= (self.settings.method.rounds or 0)
        self._next_round_at = now if is_settling else now + self.settings.schedule.interval

    def waiting_for(self) -> list[int]:
        return sorted(self.peers.awaited)

    def history_round_after(self, round_number: int) -> int:
        return (
            math.floor(round_number * (2 if self.settings.method.agents > MANY_AGENTS else 1.15))
            + 1
        )


class Live(Schedule):
    """Nodes tick by their own clocks, use the newest frames, and keep their round numbers close."""

    is_live = True

    def __init__(
        self, settings: Settings, assignment: Assignment, now: float, promise: Promise | None
    ) -> None:
        super().__init__(settings, assignment, now, None, None, promise)

    def join(self, assignment: Assignment, *, resumed: bool) -> None:
        self.agents.round = max(self.agents.round, assignment.network.round)
        if not resumed and assignment.incarnation > 1:
            # Cuts were about samples that this node no longer has.
            self.agents.revive_links(np.ones(len(self.agents.ids), bool))

    @property
    def wake_at(self) -> float:
        return self._next_round_at

    def take_round(self, now: float) -> Round | None:
        if now < self._next_round_at:
            return None
        settings, frames = self.settings, {}
        oldest = now - max(
            settings.schedule.peer_timeout, LIVE_FRAME_LASTS_ROUNDS * settings.schedule.interval
        )
        round_number = max(self.agents.round + 1, self.unpaced_until)
        for host in self.agents.linked.all:
            peer = self.peers.by_host[host]
            if peer.frames and peer.is_present and peer.frame_at >= oldest:
                frames[host] = peer.frames[-1]
                theirs = frames[host].round
                if peer.info.key != TOKEN_KEY:
                    # A false round number could otherwise use up the run's rounds at once.
                    theirs = min(theirs, self.agents.round + 2)
                round_number = max(round_number, theirs)
        return round_number, frames

    def round_ran(self, now: float) -> None:
        on_beat = now - self._next_round_at < self.settings.schedule.interval
        self._next_round_at = (
            self._next_round_at if on_beat else now
        ) + self.settings.schedule.interval

    def waiting_for(self) -> list[int]:
        return []

    def history_round_after(self, round_number: int) -> int:
        stride = 10 if len(self.agents.ids) > MANY_LIVE_AGENTS else 1
        return (round_number // stride + 1) * stride


class OnNews(Live):
    """Where nodes gossip. A peer's last word stands while it lives, and a round needs a cause."""

    agents_kind = Gateway
    agents: Gateway
    _heard: Mapping[int, Table] = {}

    def _tables(self) -> dict[int, Table]:
        peers = (self.peers.by_host[host] for host in sorted(self.agents.linked.all))
        return {peer.info.node: peer.table for peer in peers if peer.table and peer.is_present}

    @property
    def wake_at(self) -> float:
        if (tables := self._tables()) and not self._heard and len(self.agents.ids):
            return -math.inf  # A newcomer has waited long enough.
        is_restless = self.agents.is_restless and len(self.agents.ids)
        # Injected faults go by the round.
        has_cause = self._is_stirred or is_restless or self.settings.schedule.faults
        return self._next_round_at if has_cause or tables != self._heard else math.inf

    def take_round(self, now: float) -> Round | None:
        """Rounds that were slept through count, so that all nodes' numbers go by the clock."""
        if now < self.wake_at:
            return None
        self.agents.tables = self._heard = self._tables()
        slept = max(int((now - self._next_round_at) / self.settings.schedule.interval), 0)
        slept *= self.agents.round > 0 and not self.settings.schedule.faults
        return max(self.agents.round + 1 + slept, self.unpaced_until), {}

    def round_ran(self, now: float) -> None:
        self._next_round_at, self._is_stirred = min(self._next_round_at, now), False
        super().round_ran(now)
        self.peers.send_news(self.agents.news, len(self._heard))


def schedule_for(assignment: Assignment, promise: Promise | None, now: float) -> Schedule:
    settings = Settings.from_wire(assignment.settings)
    if settings.schedule.live:
        return (OnNews if settings.by_node else Live)(settings, assignment, now, promise)
    return Lockstep(settings, assignment, now)
