"""A cluster of processes on this machine, on a loopback network that can be split."""

import asyncio
import contextlib
import os
import secrets
import signal
import socket
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from colme.deploy.forks import NODE_MODULES, Fork, ForkServer
from colme.protocol.limits import KIB
from colme.testing.cluster import STOP_SECONDS, Cluster, ClusterError, Member

LOOPBACK = "127.0.0.1"
CHUNK_BYTES = 64 * KIB
Separated = Callable[[str, str], bool]


class Relay:
    """Gives each process a stable port to pass through, and holds back what separated ones send."""

    def __init__(self) -> None:
        self._processes: dict[str, psutil.Process] = {}
        self._separated: Separated = lambda one, other: False
        self._changed = asyncio.Event()
        self._servers: list[asyncio.Server] = []
        self._connections: set[asyncio.Task[None]] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="relay", daemon=True)
        self._thread.start()

    def address_for(self, name: str) -> str:
        """Open a port that leads to wherever the process called `name` listens."""
        port = asyncio.run_coroutine_threadsafe(self._listen(name), self._loop).result()
        return f"{LOOPBACK}:{port}"

    def attach(self, name: str, pid: int) -> None:
        self._processes = {**self._processes, name: psutil.Process(pid)}

    def separate(self, separated: Separated) -> None:
        """From now on, nothing passes between two processes for which `separated` is true."""
        asyncio.run_coroutine_threadsafe(self._separate(separated), self._loop).result()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _listen(self, name: str) -> int:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            connection = asyncio.create_task(self._forward(name, reader, writer))
            self._connections.add(connection)
            connection.add_done_callback(self._connections.discard)

        server = await asyncio.start_server(accept, LOOPBACK, 0, backlog=socket.SOMAXCONN)
        self._servers.append(server)
        return int(server.sockets[0].getsockname()[1])

    async def _separate(self, separated: Separated) -> None:
        self._separated = separated
        self._changed.set()
        self._changed = asyncio.Event()

    async def _close(self) -> None:
        for server in self._servers:
            server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def _forward(
        self, callee: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError):
            ends = (writer.get_extra_info("peername"), writer.get_extra_info("sockname"))
            caller = self._owner(ends)
            await self._passable(caller, callee)
            listening = [s for s in self._sockets(callee) if s.status == psutil.CONN_LISTEN]
            if not listening:
                return
            far_reader, far_writer = await asyncio.open_connection(*listening[0].laddr)
            with contextlib.closing(far_writer):
                await asyncio.gather(
                    self._copy(reader, far_writer, caller, callee),
                    self._copy(far_reader, writer, caller, callee),
                )

    async def _copy(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, caller: str, callee: str
    ) -> None:
        with contextlib.closing(writer):
            with contextlib.suppress(OSError):
                while chunk := await reader.read(CHUNK_BYTES):
                    await self._passable(caller, callee)
                    writer.write(chunk)
                    await writer.drain()
            # Not even the end of a connection crosses a partition.
            await self._passable(caller, callee)

    async def _passable(self, caller: str, callee: str) -> None:
        while self._separated(caller, callee):
            await self._changed.wait()

    def _owner(self, ends: tuple[object, object]) -> str:
        """The process that holds a connection, or "" for a stranger such as the test itself."""
        for name in self._processes:
            if any((s.laddr, s.raddr) == ends for s in self._sockets(name)):
                return name
        return ""

    def _sockets(self, name: str) -> list[Any]:
        try:
            return self._processes[name].net_connections("tcp4")
        except (KeyError, psutil.Error):
            return []


# Inherited by all that a cluster starts, which tells its leaks from other processes.
MARKER = "PYTEST_COLME_CLUSTER"
SIGNALLED = 128


class Process(Member):
    def __init__(
        self, name: str, arguments: Sequence[str], folder: Path, server: ForkServer, relay: Relay
    ) -> None:
        self.name = name
        self.sessions: list[int] = []
        self._arguments = arguments
        self._server = server
        self._relay = relay
        self._log = folder / f"{name}.log"
        self._process: Fork | None = None

    @property
    def pid(self) -> int:
        return self.sessions[-1]

    def start(self) -> None:
        if self._process and self.exit_status() is None:
            return
        self._process = self._server.start(self._arguments, self._log)
        self.sessions.append(self._process.pid.result())
        # One that has ended already needs no connections.
        with contextlib.suppress(psutil.NoSuchProcess):
            self._relay.attach(self.name, self.pid)

    def kill(self) -> None:
        self._end_with(signal.SIGKILL)

    def stop(self) -> int:
        return self._end_with(signal.SIGTERM)

    def pause(self) -> None:
        self._signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def exit_status(self) -> int | None:
        if not (self._process and self._process.status.done()):
            return None
        code = self._process.status.result()
        return SIGNALLED - code if code < 0 else code

    def logs(self) -> str:
        return self._log.read_text(errors="replace")

    def _signal(self, number: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(number)

    def _end_with(self, number: signal.Signals) -> int:
        self._signal(number)
        self.resume()
        if self._process:
            with contextlib.suppress(TimeoutError):
                self._process.status.result(STOP_SECONDS)
        if (code := self.exit_status()) is None:
            raise ClusterError(f"{self.name} still runs {STOP_SECONDS:g} s after {number.name}")
        return code


class ProcessCluster(Cluster):
    """Runs the experiment file, with a node for each of `placement`'s numbers of agents."""

    coordinator: Process
    nodes: list[Process]

    def __init__(
        self, experiment: Path, placement: Sequence[int], plugins: Sequence[str], timeout: float
    ) -> None:
        super().__init__(timeout)
        self.folder = experiment.parent
        self._plugins = plugins
        self.token = secrets.token_urlsafe(32)
        self._relay = Relay()
        self._url = f"http://{self._relay.address_for('coordinator')}"
        self.environment: Mapping[str, str] = {
            **{k: v for k, v in os.environ.items() if not k.startswith("COLME_")},
            "COLME_COORDINATOR": self._url,
            "COLME_LISTEN": f"{LOOPBACK}:0",
            "COLME_TOKEN": self.token,
            MARKER: secrets.token_hex(8),
        }
        self._server = ForkServer([*NODE_MODULES, "colme.cli.run"], self.environment)
        arguments = ["coordinator", str(experiment), "--out", str(self.out)]
        self.coordinator = Process("coordinator", arguments, self.folder, self._server, self._relay)
        digits = len(str(len(placement) - 1))
        self.nodes = [self._node(f"node-{i:0{digits}}", k) for i, k in enumerate(placement)]

    @property
    def url(self) -> str:
        return self._url

    @property
    def out(self) -> Path:
        return self.folder / "results"

    def start(self) -> None:
        for member in (self.coordinator, *self.nodes):
            member.start()

    def close(self) -> None:
        members = [member for member in (self.coordinator, *self.nodes) if member.sessions]
        # Closing the server kills the members.
        self._server.close()
        self._relay.close()
        leaked = []
        for process in self._marked({session for m in members for session in m.sessions}):
            with contextlib.suppress(psutil.NoSuchProcess):
                leaked.append(f"{process.pid} ({' '.join(process.cmdline())})")
                process.kill()
        if leaked:
            raise ClusterError(f"processes were left running, and are now killed: {leaked}")

    def _node(self, name: str, agents: int) -> Process:
        arguments = ["node", "--name", name, "--agents", str(agents)]
        arguments += ["--advertise", self._relay.address_for(name)]
        arguments += ["--state", str(self.folder / "state" / name)]
        arguments += [f"--plugin={plugin}" for plugin in self._plugins]
        return Process(name, arguments, self.folder, self._server, self._relay)

    def _marked(self, sessions: set[int]) -> list[psutil.Process]:
        """What the members spawned, and what the test spawned with `environment`."""
        children = set(psutil.Process().children(recursive=True))
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                related = process in children or os.getsid(process.pid) in sessions
                if related and process.environ().get(MARKER) == self.environment[MARKER]:
                    found.append(process)
        return found

    def _apply_partitions(self) -> None:
        names = {frozenset(member.name for member in pair) for pair in self._apart}
        self._relay.separate(lambda one, other: {one, other} in names)
