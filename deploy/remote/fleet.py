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
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from colme.coordinator.experiment.job import Job
from colme.coordinator.folder import claim_folder
from colme.coordinator.service import Coordinator
from colme.deploy.credentials import CLOCK_SLACK, Credentials, as_flags
from colme.deploy.kits import NODE_FILE, node_kit
from colme.deploy.launch import Exit, NodeLog, RunOnce, fresh_log_folder, keeping, launch
from colme.deploy.nodes import Description, numbered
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
    states: str = ""
    """The folder in which its live nodes keep their state."""
    nodes: dict[int, Description] = field(default_factory=dict)
    """By their numbers. An experiment's are filled in once the machines' cores are known."""


def check_job(job: Job, *, described: bool = False) -> None:
    """Refuse what can be refused before any machine is asked."""
    if job.settings.schedule.live and not described:
        raise InputError(
            "a live run's nodes bring their own samples; describe them in a fleet file for colme "
            "deploy ssh or systemd, or use colme coordinator --live"
        )
    if described and job.settings.launch.overwrite:
        raise InputError("--overwrite would not clear the nodes' state on the hosts; drop it")
    if job.settings.launch.out and not job.settings.launch.overwrite:
        with claim_folder(job, resume=described):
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


async def _run_once(host: Host, name: str, arguments: list[str], record: NodeLog) -> Exit:
    try:
        status = await host.run(name, arguments, record)
    except ColmeError as error:
        return Exit(None, str(error))
    return Exit(None if status == LOST_STATUS else status, record.last_words)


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
        """Share out an experiment's agents, and see that the machines can reach each other."""
        if not self._job.settings.schedule.live:
            _share_agents(self._job.settings, plans)
        for plan in plans:
            if (plan.first_port or 0) + len(plan.nodes) - 1 > LAST_PORT:
                raise InputError(
                    f"{plan.host.name} would need ports past {LAST_PORT}; lower its peer_port"
                )
            if not plan.nodes:
                log.warning("%s stays idle: it has no node", plan.host.name)
        self.plans = [plan for plan in plans if plan.nodes]
        addresses = await find_addresses(
            [plan.host for plan in self.plans],
            [plan.address for plan in self.plans],
            [plan.first_port or 0 for plan in self.plans],
        )
        for plan, address in zip(self.plans, addresses, strict=True):
            plan.address, facts = address, plan.host.facts
            place = f"{plan.host.name} ({address}, {facts.platform})"
            agents = sum(node.agents or 0 for node in plan.nodes.values())
            hosted = "" if self._job.settings.schedule.live else f"{agents} agent(s) on "
            log.info("%s gets %s%d node(s)", place, hosted, len(plan.nodes))

    async def on_each(self, failed: str, step: Callable[[HostPlan], Awaitable[None]]) -> None:
        await on_each(failed, [(plan.host.name, step(plan)) for plan in self.plans])

    async def run(self, listen: Address, watch: Watch | None) -> Result:
        verified = self.on_each("cannot run colme", lambda plan: plan.host.ask("verify"))
        await unless_interrupted(verified)
        with self._credentials.in_use() as (security, folder):

            @contextlib.asynccontextmanager
            async def launcher(coordinator: Coordinator) -> AsyncIterator[None]:
                nodes = await self._prepare_nodes(coordinator, security)
                self._show_how_to_ask(coordinator, folder)
                try:
                    async with keeping(coordinator, nodes):
                        yield
                finally:
                    finished = coordinator.run.state in ("complete", "degraded")
                    await self.leave(PATIENT_SECONDS if finished else HURRIED_SECONDS)

            invited = [n.name for plan in self.plans for n in plan.nodes.values() if n.invited]
            job = replace(self._job, invited=invited)
            return await launch(job, launcher, listen=listen, security=security, watch=watch)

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
    ) -> dict[str, RunOnce]:
        """Hand each node its kit."""
        logs, settings = fresh_log_folder(coordinator), self._job.settings
        port, live = int(coordinator.url.rpartition(":")[2]), settings.schedule.live
        runs: dict[int, tuple[str, RunOnce]] = {}

        async def prepare_host(plan: HostPlan) -> None:
            back = await plan.way_back(port)
            if reason := await plan.host.ask("dial", host=back.host, port=back.port):
                raise ColmeError(f"it cannot reach the coordinator at {back}: {reason}")
            files: dict[str, str] = {}
            for rank, (number, node) in enumerate(plan.nodes.items()):
                own_port = node.port or (plan.first_port + rank if plan.first_port else 0)
                place: dict[str, Any] = {"coordinator": security.url(back)}
                place |= _addresses(plan, own_port)
                if node.dial_only:
                    place.pop("advertise", None)
                if live or settings.fault_plan.crash(number, 1):
                    place["state"] = f"{plan.states}/{node.name}" if live else "state"
                kit = node_kit(node, self._credentials, settings.launch.plugin, live=live, **place)
                files |= {f"{number}/{name}": base64.b64encode(kit[name]).decode() for name in kit}
                words = ["node", f"{number}/{NODE_FILE}", "--stop-with-stdin"]
                words += [f"--name={node.name}", *["--no-state"] * ("state" not in place)]
                record = NodeLog(logs, node.name, live=live)
                runs[number] = node.name, partial(_run_once, plan.host, node.name, words, record)
            await plan.host.ask("write", files=files)

        await self.on_each("cannot start their nodes", prepare_host)
        return dict(runs[number] for number in sorted(runs))


def _share_agents(settings: Settings, plans: list[HostPlan]) -> None:
    fixed, cores = [p.fixed_nodes for p in plans], [p.host.facts.cores for p in plans]
    counts = nodes_per_host(settings, fixed, cores)
    settings.fault_plan.check_nodes(sum(counts))
    nodes = enumerate(numbered(share_out(settings.method.agents, sum(counts))))
    for plan, count in zip(plans, counts, strict=True):
        # The number comes first, because faults count nodes in order of name.
        label = re.sub(r"[^\w.@-]", "-", plan.host.name)[:MAX_LABEL_CHARS]
        plan.nodes = {
            number: node.model_copy(update={"name": f"{node.name}@{label}"})
            for number, node in itertools.islice(nodes, count)
        }


def _addresses(plan: HostPlan, port: int) -> dict[str, Address]:
    """A node listens on every interface only if it is known by an address that is not its own."""
    assert plan.address is not None
    advertised = Address(plan.address, port)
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
