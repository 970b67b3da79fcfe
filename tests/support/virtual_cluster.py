"""The real Core and Run, exchanging real bytes over the virtual network.

These classes stand in for the asyncio shells, and do only what those do: move bytes and keep time.
"""

import itertools
import math
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from colme.coordinator.run.run import TICK_SECONDS, Run
from colme.coordinator.store.database import Database
from colme.node.core.boundary import (
    Closed,
    CoordinatorConnected,
    CoordinatorLost,
    Leave,
    NodeSetup,
    Note,
    PeerConnected,
    Received,
    Stage,
    Tick,
)
from colme.node.core.core import Core
from colme.node.io.state import State
from colme.protocol.codec import encode
from colme.protocol.control import Ack, decode_order, decode_register
from colme.protocol.errors import RefusedError, UnfitError
from colme.protocol.handshake import Refusal
from colme.protocol.reports import HEARTBEAT, ReportStream
from colme.system.backoff import backoff_seconds
from support.samples import new_samples
from support.virtual_network import Process

COORDINATOR = "coordinator"
# Longer than a real node's: a crash loses more, and a goodbye outlasts the coordinator's outages.
TIMING = {"save_seconds": 1.5, "parting_seconds": 60.0}


class Coordinator(Process):
    def __init__(self, cluster):
        super().__init__(cluster.network, COORDINATOR)
        self.run = Run(cluster.job, cluster.database, self.clock.now, cluster.wall_clock)
        self._sockets = {}
        self.network.listeners[COORDINATOR] = self
        self._tick()

    def _tick(self):
        self.run.tick(self.clock.now)
        self._send_orders()
        self.after(4 * TICK_SECONDS, self._tick)

    def _send_orders(self):
        orders, self.run.orders = self.run.orders, []
        for member, order in orders:
            if socket := self._sockets.get(member):
                socket.send(encode(order))

    def accept(self, socket):
        socket.on_data = lambda data: self._register(socket, decode_register(data))

    def _register(self, socket, message):
        self._hang_up(self.run.members.get(message.name))
        try:
            member = self.run.register(message, self.clock.now)
        except RefusedError as error:
            socket.send(encode(Refusal(reason=str(error), passing=isinstance(error, UnfitError))))
            return
        self._sockets[member] = socket

        reports = ReportStream()

        def acknowledge(data=None):
            if data == HEARTBEAT:
                self.run.hear(member, self.clock.now)
                return
            if data:
                self.run.take_report(member, reports.unpack(data), self.clock.now)
            self._send_orders()
            socket.send(encode(Ack()))

        socket.on_data, socket.on_close = acknowledge, lambda _: self._hang_up(member)
        acknowledge()

    def _hang_up(self, member):
        if socket := self._sockets.pop(member, None):
            socket.abort()
            self.run.disconnected(member)


@dataclass
class Disk:
    """What outlives a node's process."""

    state: State = field(default_factory=lambda: State(None))
    observed: list = field(default_factory=list)


class Node(Process):
    def __init__(self, cluster, name, hosted, disk, *, durable):
        super().__init__(cluster.network, name)
        self.name, self.hosted, self.disk, self.durable = name, hosted, disk, durable
        self.address = f"{name}:{next(cluster.ports)}"
        self.refusal = None
        # As a followed file does, the node's own saves say how far its input had come.
        self.observed = disk.observed = disk.observed[: int(disk.state.get("observed") or 0)]
        """The samples of a live run that this node should be counting."""
        folder = Path(name) if durable else None
        setup = NodeSetup(
            hosted, self.address, name, folder=folder, is_gateway=not hosted, **TIMING
        )
        setup = replace(setup, **cluster.node_setup)
        self._core = Core(setup, disk.state.parts(), self.clock.now)
        self._cluster = cluster
        self._stage = Stage()
        self._alarm = math.inf
        self._failures = 0
        self.network.listeners[self.address] = self
        self._dial_coordinator()

    @property
    def run(self):
        """Its part in the run; None until it has one."""
        return self._core.view.run

    @property
    def view(self):
        return self._core.view

    @property
    def has_delivered(self):
        return self._stage.delivered

    def leave(self):
        self.submit(Leave())

    def observe(self, values):
        """One sample for each of its agents."""
        self.observed.append(values)
        samples = new_samples(dict(enumerate(values[:, None])))
        self.submit(samples, Note({"observed": b"%d" % len(self.observed)}))

    def submit(self, *events):
        actions = self._core.handle(events, self.clock.now)
        self._stage = actions.stage
        answers = self.disk.state.carry_out(actions)
        if actions.report:
            self._uplink.send(self._reports.pack(actions.report))
        for socket, error in actions.refuse.items():
            socket.send(encode(Refusal(reason=str(error))))
        for socket, data in actions.send:
            if data is not None:
                socket.send(data)
            elif socket.is_open:
                socket.abort()
                self.after(0, socket.on_close, "the connection closed")
        for host, address in actions.dial:
            self.after(0, self._dial, host, address)
        if actions.stage.done:
            self.kill()
        elif answers:
            self.submit(*answers)
        else:
            self._set_alarm(actions.wake_at)
        if actions.publish:
            self._cluster.after_round(self)

    def _set_alarm(self, wake_at):
        wake_at = max(wake_at, self.clock.now) + self._cluster.round_seconds
        if wake_at < self._alarm:
            self._alarm = wake_at
            self.after(wake_at - self.clock.now, self._ring, wake_at)

    def _ring(self, alarm):
        if alarm == self._alarm:
            self._alarm = math.inf
            self.submit(Tick())

    def _dial_coordinator(self):
        self._uplink = socket = self.network.dial(self, COORDINATOR)
        self._reports = ReportStream()
        socket.on_data = lambda data: self._obey(socket, decode_order(data))
        socket.on_close = self._lost_coordinator
        self.submit(CoordinatorConnected(socket, self.address))

    def _lost_coordinator(self, _):
        if not self._stage.delivered:
            self.submit(CoordinatorLost())
            self.after(backoff_seconds(self._failures, self.network.rng), self._dial_coordinator)
            self._failures += 1

    def _obey(self, socket, order):
        socket.answered()
        if isinstance(order, Refusal):
            self.refusal = order.reason
            if order.passing and self.run:
                socket.abort()
                self._lost_coordinator(None)
            else:
                self.kill()
        else:
            self._failures = 0
            self.submit(order)

    def _dial(self, host, address):
        socket = self.network.dial(self, address)
        self._read(socket, socket.answered)
        self.submit(PeerConnected(socket, self.address, host))

    def accept(self, socket):
        socket.on_data = lambda data: self._greet(socket, data)

    def _greet(self, socket, hello):
        if not self._stage.started:
            self.after(0.05, self._greet, socket, hello)
        elif socket.is_open:
            self._read(socket)
            self.submit(PeerConnected(socket, self.address), Received(socket, hello))

    def _read(self, socket, answered=lambda: None):
        def received(data):
            answered()
            self.submit(Received(socket, data))

        socket.on_data = received
        socket.on_close = lambda reason: self.submit(Closed(socket, reason))


class Cluster:
    """A run on the virtual network. `after_round` is called with each node that finishes one."""

    round_seconds = 0.001

    def __init__(self, job, network, after_round=lambda node: None, folder=None):
        self.job, self.network, self.clock = job, network, network.clock
        self.after_round = after_round
        self.database, self.began_at = Database(folder), time.time()
        self.ports = itertools.count(1)
        self.nodes = {}
        self.node_setup = {}
        """More of the setup of the nodes that start from now on."""
        self.start_coordinator()

    def wall_clock(self):
        return self.began_at + self.clock.now

    def start_coordinator(self):
        self.coordinator = Coordinator(self)

    def start_node(self, name, hosted, *, durable):
        """A gateway hosts 0. A durable node that ran before finds its disk again."""
        old = self.nodes.get(name)
        if old and not (durable and old.durable):
            old.disk.state.close()
            old = None
        self.nodes[name] = Node(self, name, hosted, old.disk if old else Disk(), durable=durable)

    def close(self):
        self.database.close()
        for node in self.nodes.values():
            node.disk.state.close()
