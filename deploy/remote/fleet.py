"""A run on machines whose stewards are up: checks, nodes, logs and leaving."""

import asyncio
import base64
import contextlib
import itertools
import logging
import re
import shlex
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from colme.coordinator.folder import claim_folder
from colme.coordinator.job import Job
from colme.coordinator.result import Result
from colme.coordinator.service import Coordinator
from colme.deploy.authority import CLOCK_SLACK
from colme.deploy.credentials import Credentials, as_flags
from colme.deploy.launch import launch
from colme.deploy.local import LOG_FOLDER
from colme.deploy.prepare import GIB, share_out
from colme.deploy.remote.host import Host, Watcher, on_each
from colme.deploy.remote.network import find_addresses
from colme.deploy.remote.shares import nodes_per_host
from colme.deploy.watching import Watch
from colme.node.algorithms.registry import find_algorithm
from colme.protocol.address import Address
from colme.protocol.errors import ColmeError, InputError
from colme.protocol.security import Security

log = logging.getLogger(__name__)

MAX_LABEL_CHARS = 100
LAST_PORT = 65_535

WayBack = Callable[[int], Awaitable[Address]]
"""From the coordinator's port, the address at which one machine reaches it."""


@dataclass
class Post:
    """One machine's part in a run."""

    host: Host
    way_back: WayBack
    directory: str | None = None
    fixed_nodes: int | None = None
    address: str | None = None
    first_port: int | None = None
    nodes: dict[str, int] = field(default_factory=dict)
    """How many agents each of its nodes hosts."""


def check_job(job: Job) -> None:
    """Refuse what can be refused before any machine is asked."""
    if job.settings.live:
        raise InputError(
            "a live run's nodes bring their own samples; use colme coordinator --live, "
            "or colme deploy systemd"
        )
    if job.settings.out and not job.settings.overwrite:
        with claim_folder(job, resume=False):
            pass


class Fleet:
    """Add each machine with `enlist`, then `check`, then `run`. Always `leave`."""

    def __init__(self, job: Job, credentials: Credentials) -> None:
        self._job = job
        self._credentials = credentials
        self._hosts: list[Host] = []
        self._leaving = False
        self.posts: list[Post] = []

    async def enlist(self, post: Post) -> Post:
        self._hosts.append(post.host)
        await post.host.introduce()
        hours = (post.host.facts.clock - time.time()) / 3600
        if self._credentials.pems and -hours * 3600 > CLOCK_SLACK.total_seconds():
            raise ColmeError(f"its clock is {-hours:.0f} hours behind, too far for TLS; set it")
        await post.host.ask("settle", directory=post.directory)
        return post

    async def check(self, posts: list[Post]) -> None:
        """Share out the agents, and see that they fit and can reach each other."""
        settings = self._job.settings
        fixed, cores = [p.fixed_nodes for p in posts], [p.host.facts.cores for p in posts]
        counts = nodes_per_host(settings, fixed, cores)
        sizes = enumerate(share_out(settings.agents, sum(counts)))
        for post, count in zip(posts, counts, strict=True):
            label = re.sub(r"[^\w.-]", "-", post.host.name)[:MAX_LABEL_CHARS]
            post.nodes = {f"{label}-{n}": size for n, size in itertools.islice(sizes, count)}
            if not count:
                log.warning("%s stays idle: there are more hosts than nodes", post.host.name)
        self.posts = [post for post in posts if post.nodes]
        await self.on_each("cannot take their share", self._check_room)
        addresses = await find_addresses(
            [post.host for post in self.posts],
            [post.address for post in self.posts],
            [post.first_port or 0 for post in self.posts],
        )
        for post, address in zip(self.posts, addresses, strict=True):
            post.address, facts = address, post.host.facts
            agents = sum(post.nodes.values())
            place = f"{post.host.name} ({address}, {facts.platform})"
            log.info("%s gets %d agent(s) on %d node(s)", place, agents, len(post.nodes))

    async def _check_room(self, post: Post) -> None:
        settings, memory = self._job.settings, post.host.facts.memory
        needed = find_algorithm(settings.algorithm).state_bytes(settings, sum(post.nodes.values()))
        if needed > memory:
            raise ColmeError(
                f"its agents need about {needed / GIB:,.1f} GiB of memory, and it has "
                f"{memory / GIB:.1f}; use fewer --agents, or more hosts"
            )
        if (post.first_port or 0) + len(post.nodes) - 1 > LAST_PORT:
            raise ColmeError(f"its nodes would need ports past {LAST_PORT}; lower peer_port")

    async def on_each(self, failed: str, step: Callable[[Post], Awaitable[None]]) -> None:
        await on_each(failed, [(post.host.name, step(post)) for post in self.posts])

    async def run(self, listen: Address, watch: Watch | None) -> Result:
        await self.on_each("cannot run colme", lambda post: post.host.ask("verify"))
        with self._credentials.in_use() as (security, folder):

            @contextlib.asynccontextmanager
            async def launcher(coordinator: Coordinator) -> AsyncIterator[None]:
                try:
                    await self._start(coordinator, security)
                    self._show_how_to_ask(coordinator, folder)
                    yield
                finally:
                    await self.leave()

            return await launch(self._job, launcher, listen=listen, security=security, watch=watch)

    async def leave(self) -> None:
        self._leaving = True
        hosts, self._hosts = self._hosts, []
        await asyncio.gather(*(host.leave() for host in hosts))

    def _show_how_to_ask(self, coordinator: Coordinator, folder: Path) -> None:
        options = self._credentials.options(folder)
        needed = {
            key: value for key, value in options.items() if key not in ("tls_cert", "tls_key")
        }
        flags = shlex.join(as_flags({"coordinator": coordinator.url} | needed))
        log.info("to see each node: colme status %s", flags)

    async def _start(self, coordinator: Coordinator, security: Security) -> None:
        logs = coordinator.out / LOG_FOLDER
        logs.mkdir(exist_ok=True)
        port = int(coordinator.url.rpartition(":")[2])
        files, shared = dict(self._credentials.files), as_flags(self._credentials.options(Path()))
        for number, plugin in enumerate(self._job.settings.plugin):
            if plugin.endswith(".py"):
                source, plugin = Path(plugin), f"plugins/{number}/{Path(plugin).name}"
                files[plugin] = source.read_bytes()
            shared.append(f"--plugin={plugin}")
        encoded = {name: base64.b64encode(content).decode() for name, content in files.items()}

        async def start(post: Post) -> None:
            back = await post.way_back(port)
            if reason := await post.host.ask("dial", host=back.host, port=back.port):
                raise ColmeError(f"it cannot reach the coordinator at {back}: {reason}")
            await post.host.ask("write", files=encoded)
            for place, (name, agents) in enumerate(post.nodes.items()):
                own = {"coordinator": security.url(back), "name": name, "agents": agents}
                flags = as_flags(own | _addresses(post, place))
                watcher = self._watcher(coordinator, name, logs / f"{name}.log")
                await post.host.start(name, ["node", "--stop-with-stdin", *flags, *shared], watcher)

        await self.on_each("could not start their nodes", start)

    def _watcher(self, coordinator: Coordinator, name: str, path: Path) -> Watcher:
        """Lines are stored as they come, so a machine that is lost leaves its logs."""
        last_line = ""
        path.write_text("")

        def output(line: str) -> None:
            nonlocal last_line
            last_line = line.strip() or last_line
            with contextlib.suppress(OSError), path.open("a", encoding="utf-8") as file:
                file.write(line)

        def ended(status: int) -> None:
            if not self._leaving:
                coordinator.node_exited(name, status, last_line and f"{path} ends: {last_line}")

        return Watcher(output, ended)


def _addresses(post: Post, place: int) -> dict[str, Address]:
    """A node listens on every interface only if it is known by an address that is not its own."""
    assert post.address is not None
    advertised = Address(post.address, post.first_port + place if post.first_port else 0)
    if advertised.is_loopback or advertised.host in post.host.facts.addresses:
        return {"listen": advertised}
    wildcard = "::" if ":" in advertised.host else "0.0.0.0"
    return {"listen": advertised._replace(host=wildcard), "advertise": advertised}
