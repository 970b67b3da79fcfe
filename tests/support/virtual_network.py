"""Ordered byte streams between processes, on a virtual clock, with seeded trouble."""

import heapq
import itertools
from collections import deque

from colme.protocol import limits

CLOSED = None


class Clock:
    def __init__(self):
        self.now = 0.0
        self._events = []
        self._order = itertools.count()

    def at(self, when, action, *arguments):
        heapq.heappush(self._events, (max(when, self.now), next(self._order), action, arguments))

    def run(self, until, done=lambda: False):
        while self._events and self._events[0][0] <= until and not done():
            self.now, _, action, arguments = heapq.heappop(self._events)
            action(*arguments)
        if not done():
            self.now = until


class Process:
    """One life of a program on a machine. Nothing happens to it while it is paused or dead."""

    def __init__(self, network, machine):
        self.network = network
        self.clock = network.clock
        self.machine = machine
        self.alive = True
        self.paused_until = 0.0
        self.sockets = {}

    def after(self, seconds, action, *arguments):
        self.clock.at(self.clock.now + seconds, self._act, action, arguments)

    def _act(self, action, arguments):
        if self.alive and self.clock.now < self.paused_until:
            self.clock.at(self.paused_until, self._act, action, arguments)
        elif self.alive:
            action(*arguments)

    def kill(self, *, silently=False):
        """A machine that loses power closes none of its connections."""
        self.alive = False
        for socket in list(self.sockets):
            socket.abort(silently=silently)

    def accept(self, socket):
        raise NotImplementedError


class Socket:
    """One end. `on_data` gets each message, and `on_close` a reason."""

    def __init__(self, owner):
        self.owner = owner
        self.far = None
        self.is_open = True
        self.on_data = self.on_close = lambda _: None
        self._arriving = deque()
        owner.sockets[self] = None

    def send(self, data):
        if self.is_open and self.far:
            self.far._expect(data)

    def abort(self, *, silently=False):
        """What is still on its way may be lost, as with a TCP reset."""
        if not self.is_open:
            return
        if not silently:
            if self.far and self.owner.network.rng.random() < 0.5:
                self.far._arriving.clear()
            self.send(CLOSED)
        self.is_open = False
        del self.owner.sockets[self]

    def reset(self):
        """Both ends see the connection break, each in its own time."""
        for end in filter(None, (self, self.far)):
            end._arriving.clear()
            end._expect(CLOSED)

    def _expect(self, data):
        network = self.owner.network
        self._arriving.append((network.clock.now + network.latency(), data))
        if len(self._arriving) == 1:
            network.clock.at(self._arriving[0][0], self._deliver)

    def _deliver(self):
        owner, clock = self.owner, self.owner.clock
        while self._arriving and self.is_open:
            blocked = self.far and owner.network.blocked_until(self.far.owner, owner)
            due = max(self._arriving[0][0], owner.paused_until, blocked or 0.0)
            if due > clock.now:
                clock.at(due, self._deliver)
                return
            _, data = self._arriving.popleft()
            if data is CLOSED:
                self.abort(silently=True)
                self.on_close("the connection closed")
            else:
                self.on_data(data)


class Network:
    def __init__(self, rng, usual_latency):
        self.rng = rng
        self.clock = Clock()
        self.listeners = {}
        self._usual_latency = usual_latency
        self._slow = (0.0, 0.0)
        self._blocked = {}

    def latency(self):
        until, worst = self._slow
        return self.rng.random() * (worst if self.clock.now < until else self._usual_latency)

    def slow_down(self, worst, seconds):
        self._slow = (self.clock.now + seconds, worst)

    def block(self, sources, targets, seconds):
        """Hold all that goes one way, as TCP does until a path is back."""
        for pair in itertools.product(sources, targets):
            self._blocked[pair] = max(self._blocked.get(pair, 0.0), self.clock.now + seconds)

    def blocked_until(self, source, target):
        return self._blocked.get((source.machine, target.machine), 0.0)

    def dial(self, process, address):
        """The caller sets the handlers, and calls `answered` before the handshake's deadline."""
        near, listener = Socket(process), self.listeners.get(address)
        if listener and listener.alive:
            near.far = Socket(listener)
            near.far.far = near
            listener.accept(near.far)
        else:
            near.reset()
        waiting = [True]

        def give_up():
            if waiting and near.is_open:
                near.abort()
                near.on_close("no answer in time")

        near.answered = waiting.clear
        process.after(limits.HANDSHAKE_SECONDS, give_up)
        return near
