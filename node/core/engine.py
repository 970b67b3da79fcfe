"""A node's part in one run: its rounds, and what they send to peers."""

import math
from collections.abc import Iterable

import numpy as np

from colme.node.core.checkpoint import Checkpoint
from colme.node.core.handshakes import Handshakes
from colme.node.core.pledge import Pledge
from colme.node.core.round.messages.frames import BadFrameError
from colme.node.core.schedule import schedule_for
from colme.node.core.series.carrying import Move
from colme.node.core.series.provisional import merged, unnumbered
from colme.node.core.sources import table_of
from colme.node.core.tracking.tracking import Tracking
from colme.protocol.control import Assignment, Batch, Ending, Network, Report, SeriesList
from colme.protocol.peer import Frame
from colme.protocol.series import Series


class Engine:
    def __init__(
        self,
        assignment: Assignment,
        pledge: Pledge,
        now: float,
        saved: Checkpoint | None = None,
        move: Move | None = None,
    ) -> None:
        """With a `move`, the checkpoint was made under another assignment."""
        self.assignment, self.network = assignment, assignment.network
        self.offer: Assignment | None = None
        """Other rows from the coordinator, which wait for `regroup`."""
        promise = pledge.enter(assignment)
        self.schedule = schedule = schedule_for(assignment, promise, now)
        self.settings, self.agents = schedule.settings, schedule.agents
        self.peers, self.recorder = schedule.peers, schedule.recorder
        self.handshakes = Handshakes(self.peers)
        is_private = bool(promise or self.settings.estimates.privacy)
        self.tracking = Tracking(self.settings, self.peers, assignment, is_private=is_private)
        self.ending: Ending | None = None
        self._last_exchange = self.settings.last_exchange
        if saved is not None:
            self._restore(saved, move)
            self.agents.set_network(schedule.own_network(assignment, assignment.network))
            if saved.get("tracking"):
                self.tracking.restore(saved["tracking"])
        self.tracking.seat(assignment)
        if assignment.plans:
            self.tracking.replay(assignment, table_of(self.settings, assignment))
        schedule.join(assignment, resumed=saved is not None)
        self._follow(assignment.network, now)
        if self.agents.round == self._last_exchange:
            self.end("finished", now)

    def set_network(self, network: Network, now: float) -> None:
        if self.offer:
            self.offer = self.offer.model_copy(update={"network": network})
            return
        self.network = network
        self.agents.set_network(self.schedule.own_network(self.assignment, network))
        self._follow(network, now)

    def regroup(self, pending: Iterable[Series], now: float) -> Move:
        """Take up the offer and make rows for these series, between two rounds."""
        before, schedule = self.assignment, self.schedule
        given = self.offer or before.model_copy(update={"network": self.network, "forgotten": []})
        self.assignment, self.offer = merged(before, given, pending), None
        move = Move(before, self.assignment)
        schedule.seat(self.assignment)
        move.restore(schedule.agents, self.agents.save())
        schedule.recorder.succeed(self.recorder)
        schedule.agents.succeed(self.agents, move.old_ids, move.new_ids)
        self.agents, self.recorder = schedule.agents, schedule.recorder
        self.peers.serve(self.agents)
        former = before.series if move.forgotten else []
        self.tracking.seat(self.assignment, frozenset(former[row] for row in move.forgotten))
        self.set_network(given.network, now)
        return move

    def _follow(self, network: Network, now: float) -> None:
        self.schedule.unpaced_until = network.round
        self.peers.set_nodes(network.nodes, now)
        self.peers.expect_round()
        for peer in self.peers.by_host.values():
            self.peers.send_heartbeat(peer, now)

    @property
    def wake_at(self) -> float:
        rounds = math.inf if self.ending or self._is_held else self.schedule.wake_at
        return min(rounds, self.peers.wake_at)

    @property
    def _is_held(self) -> bool:
        """The last round ends the run, so it waits for the last step."""
        return self.agents.round + 1 == self._last_exchange and self.tracking.is_busy

    @property
    def is_done(self) -> bool:
        """Ended, with the last frames delivered."""
        return self.ending is not None and not self.peers.connections

    def advance(self, now: float) -> bool:
        """Attend to timers, and run at most one round. Returns whether one ran."""
        self.peers.tick(now)
        due = None if self.ending or self._is_held else self.schedule.take_round(now)
        if due is None:
            return False
        try:
            self._run(*due, now)
        except BadFrameError as error:
            self.peers.reject(error.host, error, now)
            return False
        return True

    def _run(self, round_number: int, frames: dict[int, Frame], now: float) -> None:
        agents, peers = self.agents, self.peers
        if not len(agents.ids):
            agents.round = round_number
            self.schedule.round_ran(now)
            return
        linked_before = agents.linked
        self.recorder.record(agents.step(round_number, frames), now)
        self.schedule.round_ran(now)
        if agents.contacts() is not peers.contacts:
            peers.refresh(now)
        for host, changes in agents.links.take_announcements():
            peers.send_changes(host, changes, round_number)
        if round_number == self._last_exchange:
            self.end("finished", now)
            return
        if round_number >= self.schedule.silent_until and agents.linked.all:
            peers.send_frames(round_number, agents.frames(), now)
        if agents.linked is not linked_before:
            for host in linked_before.all - agents.linked.all:
                if host in peers.by_host:
                    peers.send_heartbeat(peers.by_host[host], now)
        peers.expect_round()

    def end(self, ending: Ending, now: float) -> None:
        if self.ending is None:
            self.ending = ending
            self.recorder.close()
            self.peers.awaited = set()
            self.peers.say_goodbye(now)

    def report(self, batches: list[Batch], *, snapshot: bool, final: bool) -> Report:
        peers = self.peers
        new = unnumbered(self.assignment) if self.assignment.gateway else []
        return Report(
            round=self.agents.shown_round,
            tracked=self._tracked_share(),
            messages=peers.messages,
            sent_bytes=peers.sent_bytes,
            troubled_peers=peers.troubled(),
            unreachable={
                peer.info.name: peer.trouble[:500]
                for peer in peers.by_host.values()
                if peer.health == "dead" and not self.ending
            },
            waiting_for=[peers.by_host[host].info.name for host in self.schedule.waiting_for()],
            batches=batches,
            snapshot=self.recorder.snapshot(final=final)
            if snapshot and len(self.agents.ids)
            else None,
            new_series=SeriesList.of(new) if new else None,
            ending=self.ending if final else None,
        )

    def _tracked_share(self) -> float:
        plans, followers = self.assignment.plans, self.tracking.followers
        left = sum(max(plan.last + 1 - followers[plan.metric].next, 0) for plan in plans)
        return max(1 - left / (sum(plan.last + 1 - plan.first for plan in plans) or 1), 0.0)

    def checkpoint(self) -> Checkpoint:
        """Call after `recorder.take_batches`, and store the two together."""
        traffic = np.array([self.peers.messages, self.peers.sent_bytes])
        own = {"traffic": traffic} | self.recorder.save()
        return self.agents.save() | {"engine": own}

    def _restore(self, saved: Checkpoint, move: Move | None) -> None:
        if move:
            move.restore(self.agents, saved)
        else:
            self.agents.restore(saved)
        self.recorder.restore(saved["engine"])
        self.peers.messages, self.peers.sent_bytes = saved["engine"]["traffic"].tolist()
