"""Nodes as processes on this machine."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from colme.coordinator.experiment.job import Job
from colme.coordinator.service import Coordinator
from colme.deploy.forks import NODE_MODULES, Fork, ForkServer
from colme.deploy.launch import Exit, fresh_log_folder, keep_running, launch
from colme.deploy.prepare import allow_for_crowding, local_cores, local_node_count, share_out
from colme.deploy.watching import Interruption, Watch
from colme.estimate.registry import find_algorithm
from colme.net.address import Address
from colme.net.security import TOKEN_VARIABLE, Security
from colme.node.io.memory import check_memory
from colme.node.io.state import discard_state
from colme.protocol.errors import ColmeError, InputError
from colme.protocol.values import flag_for
from colme.results.result import Result

STATE_FOLDER = "state"
EXIT_SECONDS = 1.0
LAST_WORDS_BYTES = 1000


@dataclass(frozen=True)
class LocalNode:
    name: str
    arguments: list[str]
    log_path: Path

    def start(self, server: ForkServer) -> Fork:
        arguments = ["node", "--name", self.name, "--stop-with-stdin", *self.arguments]
        return server.start(arguments, self.log_path)

    def last_words(self) -> str:
        text = self.log_path.read_bytes()[-LAST_WORDS_BYTES:].decode(errors="replace")
        return f"{self.log_path} ends: {text.strip().rpartition(chr(10))[2]}"


async def run_locally(
    job: Job,
    *,
    listen: Address,
    security: Security,
    watch: Watch | None = None,
    interruption: Interruption | None = None,
    plugins: Sequence[str] = (),
) -> Result:
    """Nodes load `plugins` besides those in the settings."""
    if job.settings.schedule.live:
        raise InputError("a live run's nodes bring their own samples; use colme coordinator --live")
    check_memory(job.settings, job.settings.method.agents)
    sizes = share_out(job.settings.method.agents, local_node_count(job.settings))
    job.settings.fault_plan.check_nodes(len(sizes))
    cores = min(local_cores(), len(sizes))
    job = allow_for_crowding(job, len(sizes) / cores, job.settings.method.agents / cores)

    @contextlib.asynccontextmanager
    async def launcher(coordinator: Coordinator) -> AsyncIterator[None]:
        nodes = _describe_nodes(coordinator, sizes, security, plugins)
        with contextlib.closing(_start_server(job, security)) as server:
            keepers = [
                asyncio.create_task(
                    keep_running(
                        coordinator,
                        number,
                        node.name,
                        partial(_run_once, node, server, coordinator),
                    )
                )
                for number, node in enumerate(nodes)
            ]
            try:
                yield
            finally:
                for keeper in keepers:
                    keeper.cancel()
                await asyncio.wait(keepers)

    return await launch(
        job,
        launcher,
        listen=listen,
        security=security,
        watch=watch,
        interruption=interruption,
        restarts=True,
    )


def _start_server(job: Job, security: Security) -> ForkServer:
    # The user's COLME_ variables are meant for other processes.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("COLME_")}
    if security.token:
        environment[TOKEN_VARIABLE] = security.token
    # Each node loads plugins for itself, since they may start threads or seed generators.
    algorithm = find_algorithm(job.based_on or "local")
    return ForkServer([*NODE_MODULES, algorithm.__module__], environment)


def _describe_nodes(
    coordinator: Coordinator, sizes: list[int], security: Security, plugins: Sequence[str]
) -> list[LocalNode]:
    logs = fresh_log_folder(coordinator)
    shared = ["--coordinator", coordinator.url, *["--insecure"] * security.insecure]
    shared += [
        f"--plugin={plugin}" for plugin in (*coordinator.run.settings.launch.plugin, *plugins)
    ]
    for option in ("tls_cert", "tls_key", "tls_ca", "tls_name"):
        if value := getattr(security, option):
            shared.append(f"{flag_for(option)}={value}")
    nodes = []
    for number, size in enumerate(sizes):
        name, arguments = f"node-{number}", [*shared, "--agents", str(size)]
        crash = coordinator.run.settings.fault_plan.crash(number, 1)
        if crash and crash.restart_after is not None:
            state = coordinator.out / STATE_FOLDER / name
            discard_state(state)
            arguments.append(f"--state={state}")
        else:
            arguments.append("--no-state")
        nodes.append(LocalNode(name, arguments, logs / f"{name}.log"))
    return nodes


async def _run_once(node: LocalNode, server: ForkServer, coordinator: Coordinator) -> Exit:
    process = node.start(server)
    try:
        return Exit(await asyncio.wrap_future(process.status), node.last_words())
    except ColmeError as error:
        return Exit(None, f"cannot run {node.name}: {error}")
    except asyncio.CancelledError:
        await _let_end(process, patient=coordinator.run.state in ("complete", "degraded"))
        raise


async def _let_end(process: Fork, *, patient: bool) -> None:
    """Closing the server kills a node that takes longer."""
    with contextlib.suppress(TimeoutError, ColmeError):
        async with asyncio.timeout(EXIT_SECONDS if patient else EXIT_SECONDS / 10):
            await asyncio.wrap_future(process.status)
