"""An experiment or a fleet on SSH hosts, with the coordinator on this machine."""

import asyncio
import contextlib
import logging
import shlex
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import asyncssh

from colme.coordinator.experiment.job import Job
from colme.deploy.credentials import Credentials
from colme.deploy.nodes import Description
from colme.deploy.remote import supervisor
from colme.deploy.remote.fleet import Fleet, HostPlan, check_job, nodes_per_host, unless_interrupted
from colme.deploy.remote.host import Host, Platform, on_each
from colme.deploy.ssh import bundle
from colme.deploy.ssh.connect import Connection, Connector
from colme.deploy.ssh.hosts import HostList, Machine
from colme.deploy.watching import Watch
from colme.net.address import Address
from colme.protocol import limits
from colme.protocol.errors import ColmeError, InputError
from colme.results.result import Result
from colme.system.wording import some_of

log = logging.getLogger(__name__)

OLDEST_PYTHON = (3, 11)
LOGIN_SECONDS = 60

_USUAL_PYTHONS = (
    "python{}.{}".format(*sys.version_info),
    "python3",
    *(f"python3.{minor}" for minor in range(11, 17)),
    "python",
)
# Even Python 2 runs this, so a host with an old Python is told apart from one with none.
_INTRODUCE = (
    f"import sys; print('\\n{supervisor.MARK}%d %d %s' % "
    "(sys.version_info[:2] + (sys.executable,)))"
)


class SshRun:
    """Hosts reach the coordinator through their SSH connections, or at `advertise` if given."""

    def __init__(
        self,
        job: Job,
        hosts: HostList,
        credentials: Credentials,
        listen: Address,
        advertise: Address | None,
        nodes: Sequence[Description] = (),
    ) -> None:
        self._nodes = _by_host(nodes, hosts.hosts)
        if not nodes:
            nodes_per_host(job.settings, [h.nodes for h in hosts.hosts], [1] * len(hosts.hosts))
        for node in nodes:
            node.check(here=False)
            if node.invited:
                credentials.invitation_for(node.name)
        check_job(job, described=bool(nodes))
        self._machines = [each for each in hosts.hosts if not nodes or each.host in self._nodes]
        self._needs = {
            "invited": any(node.invited for node in nodes),
            "private": any(node.privacy or job.settings.estimates.privacy for node in nodes),
        }
        self._connector = Connector(hosts.ssh_config)
        self._fleet = Fleet(job, credentials)
        self._listen = listen
        self._advertise = advertise

    async def check(self) -> None:
        """Only see that the hosts are fit."""
        try:
            await unless_interrupted(self._check())
        finally:
            await self._leave()

    async def run(self, *, keep_install: bool, watch: Watch | None) -> Result:
        try:
            await unless_interrupted(self._check())
            await unless_interrupted(self._install(keep_install))
            return await self._fleet.run(self._listen, watch)
        finally:
            await self._leave()

    async def _leave(self) -> None:
        await self._fleet.leave()
        await self._connector.close()

    async def _check(self) -> None:
        log.info("checking %d host(s)", len(self._machines))
        visits = [(machine.host, self._visit(machine)) for machine in self._machines]
        await self._fleet.check(await on_each("cannot be used", visits))

    async def _visit(self, machine: Machine) -> HostPlan:
        connection = await self._connector.connect(machine.login)
        if self._advertise is None:
            (await _forward(connection, self._listen)).close()
        plan = HostPlan(
            await open_host(machine.host, connection, machine.python),
            way_back=partial(self._way_back, connection),
            directory=machine.directory,
            fixed_nodes=machine.nodes,
            address=machine.address,
            first_port=machine.peer_port,
            states=machine.state_directory,
            nodes=self._nodes.get(machine.host, {}),
        )
        return await self._fleet.add(plan)

    async def _way_back(self, connection: Connection, port: int) -> Address:
        if self._advertise is not None:
            return Address(self._advertise.host, self._advertise.port or port)
        listener = await _forward(connection, self._listen._replace(port=port))
        return Address(port=listener.get_port())

    async def _install(self, keep: bool) -> None:
        bundles: dict[Platform, bundle.Bundle] = {}
        building = asyncio.Lock()

        async def install(plan: HostPlan) -> None:
            platform = plan.host.facts.platform
            async with building:
                if platform not in bundles:
                    log.info("packing colme for %s", platform)
                    scratch = scratches.enter_context(tempfile.TemporaryDirectory(prefix="colme-"))
                    bundles[platform] = await bundle.build(platform, Path(scratch), **self._needs)
            packed, size = bundles[platform], bundles[platform].path.stat().st_size
            if await plan.host.ask("reuse", name=packed.name):
                log.info("%s already has this version", plan.host.name)
                return
            keep_as = packed.name if keep else None
            await plan.host.ask("install", packed.path, size=size, keep_as=keep_as)
            log.info("installed on %s (%.0f MiB sent)", plan.host.name, size / limits.MIB)

        with contextlib.ExitStack() as scratches:
            await self._fleet.on_each("could not install colme", install)


def _by_host(
    nodes: Sequence[Description], machines: Sequence[Machine]
) -> dict[str, dict[int, Description]]:
    """A node's state is on its host, so colme never chooses among several."""
    names = [machine.host for machine in machines]
    placed: dict[str, dict[int, Description]] = {}
    for number, node in enumerate(nodes):
        host = node.host or (names[0] if len(names) == 1 else "")
        if host not in names:
            raise InputError(f"node {node.name}: set its host to one of {some_of(names)}")
        placed.setdefault(host, {})[number] = node
    return placed


async def _forward(connection: Connection, listen: Address) -> asyncssh.SSHListener:
    """A free port on the host's loopback that leads to the coordinator."""
    here = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(listen.host, listen.host)
    try:
        return await connection.forward_remote_port("127.0.0.1", 0, here, listen.port)
    except (OSError, asyncssh.Error, asyncssh.ChannelListenError):
        raise ColmeError(
            "its sshd does not forward ports; pass --advertise with an address of this machine "
            "that the hosts can reach"
        ) from None


async def open_host(name: str, connection: Connection, python: str | None) -> Host:
    source = Path(supervisor.__file__).read_bytes()
    program = f"import sys; exec(sys.stdin.buffer.read({len(source)}))"
    try:
        async with asyncio.timeout(LOGIN_SECONDS):
            command = shlex.join([await _find_python(connection, python), "-I", "-c", program])
            process = await connection.create_process(
                command, encoding=None, stderr=asyncssh.STDOUT
            )
            process.stdin.write(source)
    except TimeoutError:
        raise ColmeError(f"its shell did not answer within {LOGIN_SECONDS} seconds") from None
    except (OSError, asyncssh.Error) as error:
        raise ColmeError(f"it runs no commands: {error}") from None
    return Host(name, process.stdin, process.stdout)


async def _find_python(connection: Connection, chosen: str | None) -> str:
    candidates = " ".join(map(_quote_path, [chosen] if chosen else _USUAL_PYTHONS))
    script = f'for python in {candidates}; do "$python" -c {shlex.quote(_INTRODUCE)}; done; true\n'
    # The login shell may be csh or fish, so the script goes to sh.
    answer = await connection.run("sh", input=script, errors="replace")
    if answer.exit_status != 0:
        last_words = f"{answer.stdout!s}{answer.stderr!s}".strip().rpartition("\n")[2]
        raise ColmeError(f"it runs no commands: {last_words or 'the session ended'}")
    found = []
    for line in str(answer.stdout).splitlines():
        if line.startswith(supervisor.MARK):
            major, minor, path = line.removeprefix(supervisor.MARK).split(" ", 2)
            if (int(major), int(minor)) >= OLDEST_PYTHON:
                return path
            found.append(f"{path} is Python {major}.{minor}")
    problem = found[0] if found else f"{chosen or 'python3'} was not found"
    raise ColmeError(
        "{}, and colme needs {}.{} or newer; ".format(problem, *OLDEST_PYTHON)
        + "install one there, or give its path as python in the list of hosts"
    )


def _quote_path(path: str) -> str:
    return f"~/{shlex.quote(path[2:])}" if path.startswith("~/") else shlex.quote(path)
