"""The coordinator on a port: it drives a run with real sockets and the real clock."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from pathlib import Path
from time import monotonic

from aiohttp import web

from colme.coordinator.experiment.job import Job
from colme.coordinator.folder import LOG_FILE, URL_FILE, claim_folder, collect_result
from colme.coordinator.run.member import Member
from colme.coordinator.run.run import TICK_SECONDS, Run
from colme.coordinator.run.standing import Status
from colme.coordinator.run.status import status_of
from colme.coordinator.store.database import Database
from colme.coordinator.web.members import add_member_routes
from colme.coordinator.web.routes import add_routes
from colme.net.address import Address
from colme.net.channel import Channel
from colme.net.client import describe
from colme.net.security import Security
from colme.net.server import Server
from colme.protocol import limits
from colme.protocol.control import CONTROL_PATH, Ack, Poll, Register, decode_register
from colme.protocol.errors import ColmeError, InputError, ProtocolError, RefusedError, UnfitError
from colme.protocol.handshake import Refusal
from colme.protocol.identity import NO_ADDRESS
from colme.protocol.reports import HEARTBEAT, ReportStream
from colme.results.result import Result, replacing
from colme.system.logs import copying_log
from colme.system.running import wait_for_event

log = logging.getLogger(__name__)

RIVAL_SECONDS = 3.0
PROBE_SECONDS = 3.0


class Coordinator:
    """Made by `serving`; `finish` runs it to the end."""

    url: str

    def __init__(self, run: Run, out: Path, *, probe: bool) -> None:
        self.run = run
        self.out = out
        self._probe = probe
        self._channels: dict[Member, Channel] = {}
        self._probes: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        """Cuts short the pause between two ticks."""
        self._stirred = asyncio.Event()
        """Ends the sleep of a calm run."""
        self.has_news = asyncio.Event()
        """For whoever shows the status to clear."""
        self._failure: ColmeError | None = None

    @classmethod
    @contextlib.asynccontextmanager
    async def serving(
        cls, job: Job, listen: Address, security: Security, *, standalone: bool = False
    ) -> AsyncIterator["Coordinator"]:
        """A standalone one resumes an unfinished run, and checks the addresses that nodes give."""
        security.check_listening(listen)
        security.check_shared()
        server = Server(security)
        with (
            claim_folder(job, resume=standalone) as out,
            contextlib.closing(Database(out)) as database,
            copying_log("colme.coordinator", out / LOG_FILE),
        ):
            coordinator = cls(Run(job, database, monotonic()), out, probe=standalone)
            server.add_channel(CONTROL_PATH, coordinator._serve_node)
            server.app.on_response_prepare.append(coordinator._answering)
            add_routes(server, coordinator.run)
            add_member_routes(server, coordinator.run, security.token)
            async with server.listening(listen) as bound:
                host = "127.0.0.1" if bound.is_wildcard else bound.host
                coordinator.url = security.url(Address(host, bound.port))
                with replacing(out / URL_FILE) as file:
                    file.write(f"{coordinator.url}\n")
                try:
                    yield coordinator
                finally:
                    (out / URL_FILE).unlink(missing_ok=True)
                    for task in coordinator._probes:
                        task.cancel()

    def status(self) -> Status:
        return status_of(self.run, monotonic())

    def stop(self) -> None:
        self.run.stop(monotonic())
        self._hurry()

    def pause(self) -> None:
        self.run.pause(monotonic())
        self._hurry()

    def fail(self, reason: str) -> None:
        self.run.fail(reason, monotonic())
        self._hurry()

    def _hurry(self) -> None:
        self._changed.set()
        self._stir()

    def _stir(self) -> None:
        self._stirred.set()
        self.has_news.set()

    async def _answering(self, request: web.Request, response: web.StreamResponse) -> None:
        if self.run.orders or request.method == "POST":
            self._stir()

    def node_exited(self, name: str, status: int | None, last_words: str) -> None:
        """For launchers: this node's process has ended, and will not be started again."""
        ending = f"signal {-status}" if status and status < 0 else f"exit status {status}"
        cause = "; ".join(filter(None, [ending if status is not None else "", last_words]))
        self.run.abandon(name, cause, monotonic())
        self._hurry()

    async def finish(self) -> Result:
        while not self.run.is_over:
            if not self.run.orders and (seconds := self.run.sleep(monotonic())):
                await wait_for_event(self._stirred, seconds)
            else:
                self.has_news.set()
            await wait_for_event(self._changed, TICK_SECONDS)
            self._changed.clear()
            self._stirred.clear()
            if self._failure:
                raise self._failure
            await self._send_orders()
            self.run.tick(monotonic())
        return collect_result(self.run, self.out)

    async def _send_orders(self) -> None:
        """Nodes act on what they are told, so it is on the disk first."""
        self.run.database.sync()
        while self.run.orders:
            member, order = self.run.orders.pop(0)
            self.run.database.sync()
            if channel := self._channels.get(member):
                await channel.send_message(order)

    async def _serve_node(self, channel: Channel) -> None:
        async with asyncio.timeout(limits.HANDSHAKE_SECONDS):
            registration = decode_register(await channel.receive())
        self.run.admissions.check(registration, channel.key)
        await self._make_way_for(registration)
        member, reports = None, ReportStream()
        patience = (
            limits.HANDSHAKE_SECONDS + self.run.silence_seconds + self.run.settings.launch.grace
        )
        try:
            member = self.run.register(registration, monotonic(), channel.key)
            self._channels[member] = channel
            self._check_address(registration)
            while True:
                self._stir()
                await self._send_orders()
                await channel.send_message(Ack(show=member.watched(monotonic())))
                while True:
                    # A machine that lost power leaves its connection open for good.
                    async with asyncio.timeout(patience):
                        data = await channel.receive()
                    if self._channels.get(member) is not channel:
                        return
                    if data != HEARTBEAT:
                        break
                    self.run.hear(member, monotonic())
                self.run.take_report(member, report := reports.unpack(data), monotonic())
                if report.ending:
                    self._hurry()
                else:
                    # Reports that arrive together share one wait for the disk. A last one must
                    # be answered before the run can end.
                    await asyncio.sleep(0)
        except UnfitError as error:
            await channel.send_message(Refusal(reason=str(error), passing=True))
            raise
        except (RefusedError, ProtocolError):
            raise
        except ColmeError as error:
            self._failure = error
        finally:
            self._stir()
            if member and self._channels.get(member) is channel:
                del self._channels[member]
                self.run.disconnected(member)

    async def _make_way_for(self, registration: Register) -> None:
        """A connection under that name may be of a live node, or left over from a dead one."""
        rival = self.run.members.get(registration.name)
        if rival is None or rival not in self._channels:
            return
        began = monotonic()
        await self._channels[rival].send_message(Poll())
        while rival.record.instance != registration.instance and rival in self._channels:
            if rival.record.ending or monotonic() > began + RIVAL_SECONDS:
                break
            if rival.last_report_at > began:
                raise RefusedError(
                    f"a live node is already named {rival.name}; choose another --name"
                )
            await asyncio.sleep(TICK_SECONDS)
        if channel := self._channels.pop(rival, None):
            channel.abort()
            self.run.disconnected(rival)

    def _check_address(self, registration: Register) -> None:
        if self._probe and registration.address != NO_ADDRESS:
            task = asyncio.create_task(_warn_if_unreachable(registration))
            self._probes.add(task)
            task.add_done_callback(self._probes.discard)


async def _warn_if_unreachable(registration: Register) -> None:
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            address = Address.parse(registration.address, "--advertise")
            _, writer = await asyncio.open_connection(*address)
        writer.transport.abort()
    except (OSError, InputError, UnicodeError) as error:
        log.warning(
            "node %s advertises %s, which cannot be reached from here (%s); check its "
            "--advertise and --listen",
            registration.name,
            registration.address,
            describe(error),
        )
