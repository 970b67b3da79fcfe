"""A node's connections to other nodes: who is alive, whom to dial, and what to send."""

import logging
import math
import random
from collections import deque
from collections.abc import Iterable, Mapping

from colme.estimate.node_pipeline import Table
from colme.node.core.boundary import Socket
from colme.node.core.peer import PRESENT, Connection, Peer
from colme.node.core.round.agents import Agents, Contacts
from colme.node.core.round.gateway import Gateway
from colme.protocol import limits
from colme.protocol.arrays import Array
from colme.protocol.codec import encode
from colme.protocol.control import Assignment, NodeInfo
from colme.protocol.errors import ProtocolError, RefusedError
from colme.protocol.identity import NO_ADDRESS
from colme.protocol.peer import (
    Frame,
    Goodbye,
    Health,
    Heartbeat,
    Hello,
    LinkChanges,
    News,
    decode_peer_message,
)
from colme.protocol.records import LINK_CHANGE, records_from
from colme.protocol.tracking import Call, Sum
from colme.system.backoff import backoff_seconds

log = logging.getLogger(__name__)

# Either end may dial, in case only one can reach the other; the lower number goes first.
SECOND_DIALER_DELAY_SECONDS = 2.0
CHECKS_PER_TIMEOUT = 10
HEARTBEATS_PER_TIMEOUT = 5
# Live nodes may have nothing else to say for days. They answer each other's heartbeats at once.
LIVE_BEAT_SHARE = 0.4
# Link changes are repeated once a timeout, but no faster than a peer can work them off.
REPEAT_EVERY_ROUNDS = 10
MAX_UNREAD_SUMS = 16_384


class Peers:
    def __init__(
        self, agents: Agents, assignment: Assignment, now: float, *, newest_only: bool
    ) -> None:
        """With `newest_only`, a frame replaces the one before, and no message waits for a round."""
        self._agents = agents
        self._settings = agents.settings
        self._newest_only, self._by_node = newest_only, isinstance(agents, Gateway)
        self._last_round = self._settings.last_exchange or limits.MAX_ROUNDS
        self._assignment = assignment
        self.incarnation = assignment.incarnation
        self._rng = random.Random(f"{self._settings.method.seed}/{assignment.node}")
        self._timeout = self._settings.schedule.peer_timeout
        self._check_seconds = min(0.25, self._timeout / CHECKS_PER_TIMEOUT)
        share = LIVE_BEAT_SHARE if newest_only else 1 / HEARTBEATS_PER_TIMEOUT
        self._beat_seconds = share * self._timeout
        self._checked_at = self._repeated_at = now
        self._told_degree = 0
        self._repeated_round = 0
        self._infos: dict[int, NodeInfo] = {}
        self.contacts = Contacts(set(), set())
        self._given_up: set[int] = set()
        """Absent when last seen, so a later trial does not wait for them again."""
        self._leaving = False
        self.by_host: dict[int, Peer] = {}
        self.awaited: set[int] = set()
        """The nodes that the next round still waits for."""
        self.output: list[tuple[Socket, bytes | None]] = []
        self.connections: dict[Socket, Connection] = {}
        self.dials: list[tuple[int, str]] = []
        self.messages = self.sent_bytes = 0
        self.sums: deque[tuple[Connection, Call | Sum]] = deque(maxlen=MAX_UNREAD_SUMS)
        """What has come for tracking."""

    @property
    def wake_at(self) -> float:
        """When `tick` is due."""
        soonest = self._checked_at + self._check_seconds * 1.1
        if not self._by_node:
            return soonest
        return max(soonest, min(map(self._due_at, self.by_host.values()), default=math.inf))

    def _due_at(self, peer: Peer) -> float:
        """Of its next heartbeat, timeout or redial."""
        due = peer.sent_at + self._beat_seconds if peer.connection else math.inf
        if peer.is_present:
            due = min(due, peer.heard_at + self._timeout / (1 + (peer.health == "alive")))
        return min(due, peer.dial_at) if self._may_dial(peer) else due

    def set_nodes(self, nodes: Iterable[NodeInfo], now: float) -> None:
        before, self._infos = self._infos, {info.node: info for info in nodes}
        self._given_up &= self._infos.keys()
        self.incarnation = max(self.incarnation, self._infos[self._assignment.node].incarnation)
        for host, peer in self.by_host.items():
            info = self._infos.get(host)
            moved = info and info.address != before[host].address and not peer.connection
            is_another = info and (info.name, info.key) != (peer.info.name, peer.info.key)
            if info and (moved or is_another or info.incarnation > peer.info.incarnation):
                self._disconnect(peer, "it restarted")
                peer.info, peer.dial_at, peer.failures = info, now, 0
                peer.forget_frames()
                if peer.health == "left":
                    peer.health = "dead"
        self.refresh(now)

    def serve(self, agents: Agents) -> None:
        """These take the place of the node's agents. Call `set_nodes` next."""
        self._agents = agents

    def refresh(self, now: float) -> None:
        """Follow the agents' links."""
        self.contacts = self._agents.contacts()
        welcome = self.contacts.welcome
        for host in self.by_host.keys() - welcome:
            if host in self._infos and self.by_host[host].may_need_our_last_frame:
                continue
            peer = self.by_host.pop(host)
            self._disconnect(peer, "no longer a neighbour")
            if not peer.is_present:
                self._given_up.add(host)
        for host in sorted(welcome - self.by_host.keys()):
            self._add_peer(host, now)
        for host, peer in self.by_host.items():
            info = self._infos[host]
            if info.gone and info.incarnation >= peer.info.incarnation and not peer.connection:
                peer.health = "left"
        self._dial_due(now)

    def _add_peer(self, host: int, now: float) -> Peer:
        is_dial_only = self._infos[self._assignment.node].address == NO_ADDRESS
        first = self._assignment.node < host or self.incarnation > 1 or is_dial_only
        delay = 0.0 if first else min(SECOND_DIALER_DELAY_SECONDS, self._timeout / 3)
        peer = self.by_host[host] = Peer(self._infos[host], heard_at=now, dial_at=now + delay)
        if host in self._given_up:
            self._given_up.remove(host)
            peer.health = "dead"
        return peer

    def expect_round(self) -> None:
        """Wait for the frames of the round that the agents have completed."""
        if self._by_node:
            return
        completed, by_host = self._agents.round, self.by_host
        self.awaited = {
            host
            for host in self._agents.linked.all
            if (peer := by_host[host]).progress < completed and peer.health in PRESENT
        }

    def awaited_sockets(self) -> set[Socket]:
        by_host = self.by_host
        return {link.socket for host in self.awaited if (link := by_host[host].connection)}

    def hello(self, address: str) -> Hello:
        return Hello(
            run=self._assignment.run,
            node=self._assignment.node,
            incarnation=self.incarnation,
            round=self._agents.round,
            address=address,
            name=self._infos[self._assignment.node].name,
        )

    def admit(self, hello: Hello, key: str) -> None:
        """Raise RefusedError unless this peer, which has proved `key`, may open a connection."""
        if hello.run != self._assignment.run:
            raise RefusedError("the two nodes belong to different runs")
        peer = self.by_host.get(hello.node)
        # With rewiring, any node of the run may hold a link that this one has forgotten.
        may_hold_link = self._settings.links.rewire and hello.node != self._assignment.node
        if peer is None and not (may_hold_link and hello.node in self._infos):
            raise RefusedError(f"node {hello.node} is no neighbour of {self._assignment.node}")
        if key != self._infos[hello.node].key:
            raise RefusedError(f"it has not proved to be {self._infos[hello.node].name}")
        # A node that lost its state counts on from the coordinator's number, which may be lower
        # than one that it had given itself while the coordinator was away.
        newest = peer.info if peer and peer.connection else self._infos[hello.node]
        if hello.name not in (None, newest.name):
            raise RefusedError(f"node {hello.node} is {newest.name} by now, not {hello.name}")
        if hello.incarnation < newest.incarnation:
            raise RefusedError(f"a newer process has taken the name {newest.name}")
        if hello.round > self._last_round:
            raise RefusedError(f"round {hello.round} is past the end of the run")

    def opened(self, socket: Socket, hello: Hello, now: float, *, dialed: bool) -> None:
        """Both hellos have been exchanged, and the peer's was admitted."""
        peer = self.by_host.get(hello.node) or self._add_peer(hello.node, now)
        connection = self.connections[socket] = Connection(socket, hello, dialed, self._last_round)
        peer.dialing &= not dialed
        preferred = self._assignment.node < hello.node
        if hello.incarnation != peer.info.incarnation:
            peer.forget_frames()
        elif peer.connection and peer.connection.dialed == preferred != dialed:
            self._abort(connection)
            return
        self._disconnect(peer, "replaced by a new connection")
        if not peer.is_present:
            log.info("peer %s is back, at round %d", peer.info.name, hello.round)
            # Only here: connections that open and bring nothing must not prolong a wait.
            peer.heard_at = now
        peer.info = peer.info.model_copy(
            update={"incarnation": hello.incarnation, "address": hello.address}
        )
        peer.connection, peer.health = connection, "alive"
        self.send_changes(hello.node, self._agents.links.changes_with(hello.node), after_round=0)
        for round_number, data in peer.sent_frames:
            if round_number >= self._agents.round - 1:
                self._send_frame(connection, round_number, data)
        if isinstance(self._agents, Gateway):
            self._send_news(connection, self._news(self._agents.pipeline.sent, is_whole=True))
        self.send_heartbeat(peer, now)
        if self._leaving:
            self.output.append((connection.socket, encode(Goodbye())))
        self.expect_round()

    def dial_failed(self, host: int, reason: str, now: float) -> None:
        if (peer := self.by_host.get(host)) is None:
            return
        peer.dialing = False
        if peer.connection is None:
            peer.trouble = f"cannot reach {peer.info.address}: {reason}"
            self._retry_later(peer, now)

    def closed(self, connection: Connection, reason: str, now: float) -> None:
        peer = self.by_host[connection.host]
        self._disconnect(peer, reason)
        self._retry_later(peer, now)

    def reject(self, host: int, error: ProtocolError, now: float) -> None:
        """Close a link that broke the protocol, and use nothing more of it."""
        peer = self.by_host[host]
        log.warning("closed the link to peer %s: %s", peer.info.name, error)
        self._disconnect(peer, str(error))
        self._retry_later(peer, now)
        peer.forget_frames()
        peer.table = None
        self._stop_waiting(peer, "dead")

    def received(self, connection: Connection, data: bytes, now: float) -> None:
        if not connection.is_open:
            return
        host = connection.host
        peer = self.by_host[host]
        connection.read += 1
        try:
            self._on_message(peer, connection, data, now)
        except ProtocolError as error:
            self.reject(host, error, now)
        if peer.progress >= self._agents.round:
            self.awaited.discard(host)

    def _on_message(self, peer: Peer, connection: Connection, data: bytes, now: float) -> None:
        message = decode_peer_message(data)
        if type(message) is Frame:
            self._on_frame(peer, connection, message, now)
        elif type(message) is News:
            self._on_news(peer, connection, message, now)
        elif type(message) is Heartbeat:
            self._on_heartbeat(peer, connection, message, now)
        elif type(message) is LinkChanges:
            self._on_changes(connection.host, message)
        elif isinstance(message, Call | Sum):
            self.sums.append((connection, message))
        else:
            self._disconnect(peer, "it said goodbye")
            self._stop_waiting(peer, "left")

    def _on_frame(self, peer: Peer, connection: Connection, frame: Frame, now: float) -> None:
        if isinstance(self._agents, Gateway):
            raise ProtocolError("a frame, in a run where nodes gossip")
        round_number = frame.round
        connection.check_frame(round_number)
        peer.heard_at, peer.health = now, "alive"
        if self._newest_only:
            self._agents.format.check(connection.host, frame)
        elif round_number <= peer.progress:
            return
        peer.progress = round_number
        self._keep_frame(peer, frame, now)

    def _keep_frame(self, peer: Peer, frame: Frame, now: float) -> None:
        if self._newest_only:
            peer.frames.clear()
        peer.frames.append(frame)
        peer.frame_at = now

    def _on_news(self, peer: Peer, connection: Connection, news: News, now: float) -> None:
        if not isinstance(self._agents, Gateway):
            raise ProtocolError("news, in a run where agents are linked")
        before = peer.table.records if peer.table and not news.is_whole else {}
        said = {**before, **self._agents.records_of(news)}
        records = {metric: record for metric, record in said.items() if record}
        if len(records) > limits.MAX_SERIES + limits.MAX_RELAYED_METRICS:
            raise ProtocolError(f"it speaks of {len(records):,} metrics")
        peer.table = Table(records, news.degree)

    def _on_heartbeat(
        self, peer: Peer, connection: Connection, beat: Heartbeat, now: float
    ) -> None:
        if connection.check_heartbeat(beat):
            peer.heard_at, peer.health = now, "alive"
            # Only a connection that lasts ends the backoff.
            peer.failures *= connection.read < HEARTBEATS_PER_TIMEOUT
        peer.progress = max(peer.progress, beat.round)
        if self._newest_only and now - peer.sent_at > self._beat_seconds / 2:
            self.send_heartbeat(peer, now)

    def _on_changes(self, host: int, message: LinkChanges) -> None:
        changes = records_from(message.links, LINK_CHANGE)
        after_round = 0 if self._newest_only else message.round
        if self._agents.links.hear(host, after_round, changes) > limits.MAX_QUEUED_CHANGES:
            raise ProtocolError(f"over {limits.MAX_QUEUED_CHANGES} announcements are waiting")

    def send_frames(self, round_number: int, frames: list[tuple[int, bytes]], now: float) -> None:
        for host, data in frames:
            peer = self.by_host[host]
            peer.sent_frames.append((round_number, data))
            if peer.connection is not None:
                self._send_frame(peer.connection, round_number, data)
                peer.sent_at = now

    def _send_frame(self, connection: Connection, round_number: int, data: bytes) -> None:
        if round_number > connection.told_round + 1:
            skipped = Heartbeat(round=round_number - 1, seen=connection.read)
            self.output.append((connection.socket, encode(skipped)))
        connection.told_round = round_number
        self.output.append((connection.socket, data))
        self.messages += 1
        self.sent_bytes += len(data)

    def send_news(self, records: Mapping[str, bytes], degree: int) -> None:
        """A peer with no connection gets everything with the next."""
        if records or degree != self._told_degree:
            self._told_degree = degree
            data = self._news(records)
            for connection in self.connections.values():
                self._send_news(connection, data)

    def _news(self, records: Mapping[str, bytes], *, is_whole: bool = False) -> bytes:
        packed, degree = b"".join(records.values()), self._told_degree
        return encode(News(degree=degree, metrics=[*records], records=packed, is_whole=is_whole))

    def _send_news(self, connection: Connection, data: bytes) -> None:
        self.output.append((connection.socket, data))
        self.messages += 1
        self.sent_bytes += len(data)

    def send_changes(self, host: int, changes: Array, after_round: int) -> None:
        peer = self.by_host.get(host)
        if peer and peer.connection and len(changes):
            data = encode(LinkChanges(round=after_round, links=changes.tobytes()))
            self.output.append((peer.connection.socket, data))
            self.sent_bytes += len(data)

    def send_sum(self, host: int, message: Call | Sum) -> None:
        if (peer := self.by_host.get(host)) and peer.connection:
            self.output.append((peer.connection.socket, data := encode(message)))
            self.sent_bytes += len(data)

    def settled_links(self) -> dict[int, Connection] | None:
        """None until each neighbour is connected or given up."""
        peers, wanted = self.by_host, self.contacts.wanted
        if any(peers[host].is_present and not peers[host].connection for host in wanted):
            return None
        return {host: peer.connection for host, peer in peers.items() if peer.connection}

    def send_heartbeat(self, peer: Peer, now: float) -> None:
        if connection := peer.connection:
            connection.told_round, peer.sent_at = self._agents.round, now
            beat = Heartbeat(round=self._agents.round, seen=connection.read)
            self.output.append((connection.socket, encode(beat)))

    def say_goodbye(self, now: float) -> None:
        """Each peer answers by closing, which shows that our last frames arrived."""
        self._leaving = True
        for peer in self.by_host.values():
            if peer.connection:
                self.send_heartbeat(peer, now)
                self.output.append((peer.connection.socket, encode(Goodbye())))

    def troubled(self) -> dict[str, Health]:
        peers = (self.by_host[host] for host in sorted(self.contacts.wanted))
        return {peer.info.name: peer.health for peer in peers if peer.health != "alive"}

    def tick(self, now: float) -> None:
        """Heartbeats, timeouts and redials."""
        gap = now - self._checked_at
        if gap < self._check_seconds:
            return
        # Time in which this node did not run is no evidence against its peers.
        starved = max(0.0, now - self.wake_at - 1.9 * self._check_seconds)
        self._checked_at = now
        for host, peer in self.by_host.items():
            peer.heard_at = min(now, peer.heard_at + starved)
            if host not in self.contacts.wanted and not peer.connection:
                peer.heard_at = now
            self._check_silence(peer, now)
            if now - peer.sent_at >= self._beat_seconds:
                self.send_heartbeat(peer, now)
        self._repeat_changes(now)
        self._dial_due(now)

    def _repeat_changes(self, now: float) -> None:
        """A peer may have forgotten one in a crash, or heard it before it knew of the link."""
        completed = self._agents.round
        if now < self._repeated_at + self._timeout:
            return
        if completed >= self._repeated_round + REPEAT_EVERY_ROUNDS:
            self._repeated_at, self._repeated_round = now, completed
            for host, peer in self.by_host.items():
                if peer.connection and len(changes := self._agents.links.changes_with(host)):
                    message = LinkChanges(round=completed, links=changes.tobytes())
                    self.output.append((peer.connection.socket, encode(message)))

    def _check_silence(self, peer: Peer, now: float) -> None:
        silence = now - peer.heard_at
        # An unreachable stranger is not worth a whole timeout.
        unreachable_trial = peer.info.node in self._agents.linked.on_trial and peer.failures > 2
        if peer.is_present and (
            silence > self._timeout or (unreachable_trial and not peer.connection)
        ):
            self._disconnect(peer, f"silent for {silence:.1f} s")
            if not self._leaving:
                log.warning("going on without peer %s: %s", peer.info.name, peer.trouble)
            self._stop_waiting(peer, "dead")
        elif peer.health == "alive" and silence > self._timeout / 2:
            peer.health = "suspect"

    def _dial_due(self, now: float) -> None:
        for host in sorted(self.contacts.wanted):
            peer = self.by_host[host]
            if self._may_dial(peer) and now >= peer.dial_at:
                peer.dialing = True
                self.dials.append((host, peer.info.address))

    def _may_dial(self, peer: Peer) -> bool:
        return not (peer.connection or peer.dialing or self._leaving or peer.health == "left")

    def _retry_later(self, peer: Peer, now: float) -> None:
        peer.dial_at = now + backoff_seconds(peer.failures, self._rng)
        peer.failures += 1

    def _stop_waiting(self, peer: Peer, health: Health) -> None:
        peer.health = health
        self.awaited.discard(peer.info.node)

    def _disconnect(self, peer: Peer, reason: str) -> None:
        if peer.connection:
            self._abort(peer.connection)
            peer.connection, peer.trouble = None, reason
            if peer.health == "alive":
                peer.health = "suspect"

    def _abort(self, connection: Connection) -> None:
        connection.is_open = False
        del self.connections[connection.socket]
        self.output.append((connection.socket, None))
