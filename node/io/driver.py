"""Drives the core with real sockets, a real disk and the real clock."""

import asyncio
import contextlib
import functools
import logging
import math
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

import aiohttp

from colme.net.channel import Channel
from colme.net.client import RETRYABLE, describe, dial
from colme.net.greeting import Doorkeeper
from colme.net.security import Security
from colme.net.tunnel import Identity
from colme.node.core.boundary import (
    Actions,
    Closed,
    DialFailed,
    Event,
    Leave,
    PeerConnected,
    Received,
    Stage,
    Tick,
)
from colme.node.core.core import Core
from colme.node.io.state import State
from colme.protocol import limits
from colme.protocol.control import Network, Poll
from colme.protocol.errors import ColmeError, ProtocolError, RefusedError
from colme.protocol.identity import NO_ADDRESS, REVOKED_KEY
from colme.protocol.peer import PEER_PATH
from colme.protocol.reports import ReportStream
from colme.settings.faults import CRASH_STATUS
from colme.system.running import wait_for_event

NO_NETWORK = Network(round=0, nodes=[], directory=b"", links=b"")

log = logging.getLogger(__name__)

TICK = Tick()
# Whatever the round waits for, so many are handled at once.
MOST_WAITING_MESSAGES = 64


class Neighbours(Doorkeeper):
    def __init__(self, core: Core, security: Security) -> None:
        self._core = core
        self._invitation = security.invitation
        self._holders = functools.lru_cache(1)(lambda pem: Identity(pem, security.token or ""))

    @property
    def _network(self) -> Network:
        return self._core.view.run.network if self._core.view.run else NO_NETWORK

    def identity(self) -> Identity | None:
        if self._invitation:
            return self._invitation[1]
        return self._holders(self._network.holders) if self._network.holders else None

    def key_of(self, host: int) -> str:
        return next((info.key for info in self._network.nodes if info.node == host), REVOKED_KEY)

    def admit(self, key: str) -> None:
        if all(info.key != key for info in self._network.nodes):
            raise RefusedError("its invitation is not that of a neighbour")

    def watchers(self) -> Collection[str]:
        return self._network.watchers


@dataclass
class Milestones:
    """The core's `Stage`, to wait for."""

    settled: asyncio.Event = field(default_factory=asyncio.Event)
    started: asyncio.Event = field(default_factory=asyncio.Event)
    parting: asyncio.Event = field(default_factory=asyncio.Event)
    delivered: asyncio.Event = field(default_factory=asyncio.Event)
    done: asyncio.Event = field(default_factory=asyncio.Event)
    after_round: list[Callable[[], None]] = field(default_factory=list)


class Driver:
    def __init__(
        self,
        core: Core,
        state: State,
        milestones: Milestones,
        security: Security,
        address_on: Callable[[Channel], str],
    ) -> None:
        self.core = core
        self.neighbours = Neighbours(core, security)
        self.milestones = milestones
        self._address_on = address_on
        self.coordinator: Channel | None = None
        self._reports = ReportStream()
        self._skipped_lines = 0
        """Of live input since the last sample, for reports."""
        self._state = state
        self._security = security
        self._arrivals: list[Event] = []
        self._outbox: list[tuple[Any, bytes | None]] = []
        """The core's sockets are channels."""
        self._dials: list[tuple[int, str, str]] = []
        self._last = Actions()
        self._must_crash = False
        self._failure: ColmeError | None = None
        self._woken = asyncio.Event()
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf

    def submit(self, *events: Event) -> Actions:
        """Tell the core at once. All is saved when this returns, and `run` does the sending."""
        try:
            actions = self._handle(*events)
        except ColmeError:
            # What came before a refused event has been taken, and may call for a round.
            self._woken.set()
            raise
        if self._outbox or self._dials or self._last.wake_at < self._alarm_at:
            self._woken.set()
        return actions

    def count_line(self, *, is_skipped: bool) -> None:
        if is_skipped or self._skipped_lines:
            self._skipped_lines = self._skipped_lines + 1 if is_skipped else 0
            self.submit(Poll())

    def leave(self) -> None:
        """Safe in a signal's callback: a failure comes out of `run`."""
        self.milestones.parting.set()
        self._arrivals.append(Leave())
        self._woken.set()

    def _handle(self, *events: Event) -> Actions:
        # The core takes a failed save for done, so nothing may follow one.
        if self._failure:
            raise self._failure
        arrivals, self._arrivals = self._arrivals, []
        actions = self.core.handle((*arrivals, *events), monotonic())
        self._outbox += actions.send
        for host, address in actions.dial:
            self._dials.append((host, address, self.neighbours.key_of(host)))
        self._must_crash |= actions.crash
        if actions.report and self.coordinator:
            if actions.report.type == "report":
                actions.report.skipped_lines = self._skipped_lines
            else:
                self._reports = ReportStream()
            self._outbox.append((self.coordinator, self._reports.pack(actions.report)))
        try:
            answers = self._state.carry_out(actions)
        except ColmeError as error:
            self._failure = error
            raise
        if actions.stage is not self._last.stage:
            for name, is_reached in zip(Stage._fields, actions.stage, strict=True):
                if is_reached:
                    getattr(self.milestones, name).set()
        self._last = actions
        if answers:
            self._handle(*answers)
        return actions

    async def run(self, session: aiohttp.ClientSession) -> None:
        """Until cancelled."""
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    self._woken.clear()
                    await self._turn()
                    while self._dials:
                        tasks.create_task(self._dial(session, *self._dials.pop(0)))
                    # Either way, the loop first reads all that is ready.
                    await (asyncio.sleep(0) if self._woken.is_set() else self._woken.wait())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            if self._alarm:
                self._alarm.cancel()

    async def _turn(self) -> None:
        """Only this sends, so messages leave in the core's order."""
        has_news = self._handle(TICK).publish
        outbox, self._outbox = self._outbox, []
        for channel, data in outbox:
            if data is None:
                channel.abort()
            else:
                await channel.send(data)
        if self._must_crash:
            log.warning("crashing after round %d, as the experiment asks", self._round)
            os._exit(CRASH_STATUS)
        if has_news:
            for listener in self.milestones.after_round:
                listener()
        # An alarm that rings too soon costs less than setting a new one in each round.
        if self._last.wake_at < self._alarm_at or self._outbox or self._arrivals:
            self._set_alarm(self._last.wake_at)

    @property
    def _round(self) -> int:
        return self.core.view.run.round if self.core.view.run else 0

    def _set_alarm(self, wake_at: float) -> None:
        if (delay := wake_at - monotonic()) <= 0 or self._outbox or self._arrivals:
            self._woken.set()
            return
        if self._alarm:
            self._alarm.cancel()
        loop = asyncio.get_running_loop()
        self._alarm, self._alarm_at = loop.call_later(max(delay, 0.001), self._ring), wake_at

    def _ring(self) -> None:
        self._alarm_at = math.inf
        self._woken.set()

    def _receive(self, channel: Channel, data: bytes) -> None:
        """A round's messages cost far less handled together than each on a cold cache."""
        self._arrivals.append(Received(channel, data))
        self._last.wake_after.discard(channel)
        if not self._last.wake_after or len(self._arrivals) > MOST_WAITING_MESSAGES:
            self._woken.set()

    async def _dial(
        self, session: aiohttp.ClientSession, host: int, address: str, key: str
    ) -> None:
        url = self._security.url(address) + PEER_PATH
        try:
            if address == NO_ADDRESS:
                raise RefusedError("it is dial-only, and has not called")
            channel = await dial(session, url, self._security, key, self.neighbours.identity())
        except (*RETRYABLE, RefusedError) as error:
            log.debug("cannot link to %s: %s", address, describe(error))
            self.submit(DialFailed(host, describe(error)))
            return
        try:
            with contextlib.suppress(ProtocolError):
                await self._converse(channel, host)
        finally:
            channel.abort()

    async def accept(self, channel: Channel) -> None:
        """Raises RefusedError or ProtocolError for a peer that is turned away."""
        await wait_for_event(self.milestones.started, limits.HANDSHAKE_SECONDS)
        try:
            await self._converse(channel, None)
        except ColmeError as error:
            if error is not self._failure:  # That one comes out of `run`.
                raise

    async def _converse(self, channel: Channel, dialed: int | None) -> None:
        is_open = False
        try:
            self._greet(PeerConnected(channel, self._address_on(channel), dialed, channel.key))
            async with asyncio.timeout(limits.HANDSHAKE_SECONDS):
                self._greet(Received(channel, await channel.receive()))
            is_open = True
            while True:
                self._receive(channel, await channel.receive())
        except (ProtocolError, OSError) as error:
            broke_protocol = isinstance(error, ProtocolError)
            self.submit(Closed(channel, describe(error), broke_protocol))
            if broke_protocol and not is_open:
                raise

    def _greet(self, event: PeerConnected | Received) -> None:
        if refusal := self.submit(event).refuse.get(event.socket):
            raise refusal
