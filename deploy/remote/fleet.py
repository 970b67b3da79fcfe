"""A run on machines whose supervisors are up: checks, nodes, logs and leaving."""

import asyncio
import base64
import contextlib
import heapq
import itertools
import logging
import re
import shlex
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from colme.coordinator.experiment.job import Job
from colme.coordinator.folder import claim_folder
from colme.coordinator.service import Coordinator
from colme.deploy.credentials import CLOCK_SLACK, Credentials, as_flags
from colme.deploy.launch import Exit, fresh_log_folder, keep_running, launch
from colme.deploy.prepare import ONE_PROCESS_EACH_UP_TO, local_node_count, share_out
from colme.deploy.remote.host import LOST_STATUS, Host, find_addresses, on_each
from colme.deploy.watching import Watch
from colme.net.address import Address
from colme.net.security import Security
from colme.protocol.errors import ColmeError, InputError
from colme.results.result import Result
from colme.settings.experiment import Settings
from colme.system.running import on_signals, race

log = logging.getLogger(__name__)

LAST_PORT = 65_535
HURRIED_SECONDS = 2.0
PATIENT_SECONDS = 60.0

WayBack = Callable[[int], Awaitable[Address]]
"""From the coordinator's port, the address at which one machine reaches it."""

MAX_LABEL_CHARS = 100


@dataclass
class HostPlan:
    """One machine's part in a run."""

    host: Host
    way_back: WayBack
    directory: str | None = None
    fixed_nodes: int | None = None
    address: str | None = None
    first_port: int | None = None
    nodes: dict[int, int] = field(default_factory=dict)
    """How many agents each of its nodes hosts, by the node's number."""


def check_job(job: Job) -> None:
    """Refuse what can be refused before any machine is asked."""
    if job.settings.schedule.live:
        raise InputError(
            "a live run's nodes bring their own samples; use colme coordinator --live, "
            "or colme deploy systemd"
        )
    if job.settings.launch.out and not job.settings.launch.overwrite:
        with claim_folder(job, resume=False):
            pass


async def unless_interrupted(preparation: Coroutine[Any, Any, None]) -> None:
    """Ctrl-C or SIGTERM before the run ends it too, by way of the caller's cleanup."""
    loop, interrupted = asyncio.get_running_loop(), asyncio.Event()

    def interrupt(caught: object) -> None:
        loop.call_soon_threadsafe(interrupted.set)

    with on_signals(interrupt):
        await race(preparation, interrupted.wait())
    if interrupted.is_set():
        raise ColmeError("stopped before the run began")


class RemoteNode:
    def __init__(self, host: Host, number: int, flags: list[str], logs: Path) -> None:
        # The number comes first, because faults count nodes in order of name.
        label = re.sub(r"[^\w.@-]", "-", host.name)[:MAX_LABEL_CHARS]
        self._name = f"node-{number}@{label}"
        self._host = host
        self._number = number
        self._arguments = ["node", "--stop-with-stdin", f"--name={self._name}", *flags]
        self._log_path = logs / f"{self._name}.log"
        self._last_words = ""

    async def keep(self, coordinator: Coordinator) -> None:
        if coordinator.run.settings.fault_plan.crash(self._number, 1):
            self._arguments.append(f"--state=state/{self._number}")
        else:
            self._arguments.append("--no-state")
        await keep_running(coordinator, self._number, self._name, self._run_once)

    async def _run_once(self) -> Exit:
        try:
            status = await self._host.run(self._name, self._arguments, self._record)
        except ColmeError as error:
            return Exit(None, str(error))
        return Exit(None if status == LOST_STATUS else status, self._last_words)

    def _record(self, line: str) -> None:
        """Lines are stored as they come, so a machine that is lost leaves its logs."""
        if line.strip():
            self._last_words = f"{self._log_path} ends: {line.strip()}"
        with contextlib.suppress(OSError), self._log_path.open("a", encoding="utf-8") as file:
            file.write(line)


class Fleet:
    """Add each machine with `add`, then `check`, then `run`. Always `leave`."""

    def __init__(self, job: Job, credentials: Credentials) -> None:
        self._job = job
        self._credentials = credentials
        self._hosts: list[Host] = []
        self.plans: list[HostPlan] = []

    async def add(self, plan: HostPlan) -> HostPlan:
        self._hosts.append(plan.host)
        await plan.host.introduce()
        hours = (plan.host.facts.clock - time.time()) / 3600
        if self._credentials.pems and -hours * 3600 > CLOCK_SLACK.total_seconds():
            raise ColmeError(f"its clock is {-hours:.0f} hours behind, too far for TLS; set it")
        await plan.host.ask("settle", directory=plan.directory)
        return plan

    async def check(self, plans: list[HostPlan]) -> None:
        """Share out the agents, and see that the machines can reach each other."""
        settings = self._job.settings
        fixed, cores = [p.fixed_nodes for p in plans], [p.host.facts.cores for p in plans]
        counts = nodes_per_host(settings, fixed, cores)
        settings.fault_plan.check_nodes(sum(counts))
        sizes = enumerate(share_out(settings.method.agents, sum(counts)))
        for plan, count in zip(plans, counts, strict=True):
            name, plan.nodes = plan.host.name, dict(itertools.islice(sizes, count))
            if (plan.first_port or 0) + count - 1 > LAST_PORT:
                raise InputError(f"{name} would need ports past {LAST_PORT}; lower its peer_port")
            if not count:
                log.warning("%s stays idle: there are more hosts than nodes", name)
        self.plans = [plan for plan in plans if plan.nodes]
        addresses = await find_addresses(
            [plan.host for plan in self.plans],
            [plan.address for plan in self.plans],
            [plan.first_port or 0 for plan in self.plans],
        )
        for plan, address in zip(self.plans, addresses, strict=True):
            plan.address, facts = address, plan.host.facts
            agents = sum(plan.nodes.values())
            place = f"{plan.host.name} ({address}, {facts.platform})"
            log.info("%s gets %d agent(s) on %d node(s)", place, agents, len(plan.nodes))

    async def on_each(self, failed: str, step: Callable[[HostPlan], Awaitable[None]]) -> None:
        await on_each(failed, [(plan.host.name, step(plan)) for plan in self.plans])

    async def run(self, listen: Address, watch: Watch | None) -> Result:
        verified = self.on_each("cannot run colme", lambda plan: plan.host.ask("verify"))
        await unless_interrupted(verified)
        with self._credentials.in_use() as (security, folder):

            @contextlib.asynccontextmanager
            async def launcher(coordinator: Coordinator) -> AsyncIterator[None]:
                nodes = await self._prepare_nodes(coordinator, security)
                keepers = [asyncio.create_task(node.keep(coordinator)) for node in nodes]
                self._show_how_to_ask(coordinator, folder)
                try:
                    yield
                finally:
                    for keeper in keepers:
                        keeper.cancel()
                    finished = coordinator.run.state in ("complete", "degraded")
                    await self.leave(PATIENT_SECONDS if finished else HURRIED_SECONDS)

            return await launch(
                self._job, launcher, listen=listen, security=security, watch=watch, restarts=True
            )

    async def leave(self, seconds: float = HURRIED_SECONDS) -> None:
        hosts, self._hosts = self._hosts, []
        await asyncio.gather(*(host.leave(seconds) for host in hosts))

    def _show_how_to_ask(self, coordinator: Coordinator, folder: Path) -> None:
        options = self._credentials.options(folder)
        needed = {
            key: value for key, value in options.items() if key not in ("tls_cert", "tls_key")
        }
        flags = shlex.join(as_flags({"coordinator": coordinator.url} | needed))
        log.info("to see each node, run on %s: colme status %s", socket.gethostname(), flags)

    async def _prepare_nodes(
        self, coordinator: Coordinator, security: Security
    ) -> list[RemoteNode]:
        """Hand out the secrets and plugins, and describe the nodes."""
        logs = fresh_log_folder(coordinator)
        port = int(coordinator.url.rpartition(":")[2])
        files, shared = self._credentials.files, as_flags(self._credentials.options(Path()))
        for number, plugin in enumerate(self._job.settings.launch.plugin):
            if plugin.endswith(".py"):
                source, plugin = Path(plugin), f"plugins/{number}/{Path(plugin).name}"
                files[plugin] = source.read_bytes()
            shared.append(f"--plugin={plugin}")
        encoded = {name: base64.b64encode(content).decode() for name, content in files.items()}
        nodes = []

        async def prepare_host(plan: HostPlan) -> None:
            back = await plan.way_back(port)
            if reason := await plan.host.ask("dial", host=back.host, port=back.port):
                raise ColmeError(f"it cannot reach the coordinator at {back}: {reason}")
            await plan.host.ask("write", files=encoded)
            for place, (number, agents) in enumerate(plan.nodes.items()):
                own = {"coordinator": security.url(back), "agents": agents}
                flags = as_flags(own | _addresses(plan, place))
                nodes.append(RemoteNode(plan.host, number, [*flags, *shared], logs))

        await self.on_each("cannot start their nodes", prepare_host)
        return nodes


def _addresses(plan: HostPlan, place: int) -> dict[str, Address]:
    """A node listens on every interface only if it is known by an address that is not its own."""
    assert plan.address is not None
    advertised = Address(plan.address, plan.first_port + place if plan.first_port else 0)
    if advertised.is_loopback or advertised.host in plan.host.facts.addresses:
        return {"listen": advertised}
    wildcard = "::" if ":" in advertised.host else "0.0.0.0"
    return {"listen": advertised._replace(host=wildcard), "advertise": advertised}


def nodes_per_host(
    settings: Settings, fixed: Sequence[int | None], cores: Sequence[int]
) -> list[int]:
    """Hosts with no `fixed` number share the rest of the nodes: one each, then by their cores."""
    counts = [count or 0 for count in fixed]
    free = [place for place, count in enumerate(fixed) if count is None]
    taken = sum(counts)
    if settings.launch.nodes is not None:
        total = local_node_count(settings)
        if taken > total or (taken < total and not free):
            raise InputError(
                f"--nodes is {total}, but the list of hosts asks for {taken}; drop either"
            )
    elif taken > settings.method.agents:
        raise InputError(
            f"the list of hosts asks for {taken} nodes, and there are only "
            f"{settings.method.agents} agents; lower its nodes, or raise --agents"
        )
    elif settings.method.agents <= ONE_PROCESS_EACH_UP_TO:
        total = settings.method.agents
    else:
        total = min(settings.method.agents, taken + sum(cores[place] for place in free))
    loads = [(0.0, place) for place in free]
    for _ in range(total - taken if free else 0):
        _, place = heapq.heappop(loads)
        counts[place] += 1
        heapq.heappush(loads, (counts[place] / cores[place], place))
    return counts
