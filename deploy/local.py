"""Nodes as processes on this machine."""

import asyncio
import contextlib
import os
import sys
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from colme.coordinator.job import Job
from colme.coordinator.result import Result
from colme.coordinator.service import Coordinator
from colme.deploy.launch import launch
from colme.deploy.prepare import local_node_count, share_out
from colme.deploy.watching import Interruption, Watch
from colme.node.memory import check_memory
from colme.protocol.address import Address
from colme.protocol.errors import ColmeError, InputError
from colme.protocol.security import TOKEN_VARIABLE, Security

LOG_FOLDER = "logs"
EXIT_SECONDS = 1.0
LAST_WORDS_BYTES = 1000


@dataclass(frozen=True)
class LocalNode:
    name: str
    arguments: list[str]
    environment: dict[str, str]
    log_path: Path

    async def start(self) -> asyncio.subprocess.Process:
        """Its own session keeps Ctrl-C from it, and the pipe's end ends it if we die."""
        try:
            with self.log_path.open("ab") as log:
                return await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-m", "colme", "node", "--stop-with-stdin"),
                    *("--name", self.name, *self.arguments),
                    stdin=asyncio.subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env=self.environment,
                    start_new_session=True,
                )
        except OSError as error:
            raise ColmeError(f"cannot start {self.name}: {error}; use fewer --nodes") from None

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
    if job.settings.live:
        raise InputError("a live run's nodes bring their own samples; use colme coordinator --live")
    check_memory(job.settings, job.settings.agents)
    sizes = share_out(job.settings.agents, local_node_count(job.settings))

    @contextlib.asynccontextmanager
    async def launcher(coordinator: Coordinator) -> AsyncIterator[None]:
        nodes = _describe_nodes(coordinator, sizes, security, plugins)
        keepers = [asyncio.create_task(_keep(node, coordinator)) for node in nodes]
        try:
            yield
        finally:
            for keeper in keepers:
                keeper.cancel()
            await asyncio.wait(keepers)

    return await launch(
        job, launcher, listen=listen, security=security, watch=watch, interruption=interruption
    )


def _describe_nodes(
    coordinator: Coordinator, sizes: list[int], security: Security, plugins: Sequence[str]
) -> list[LocalNode]:
    logs = coordinator.out / LOG_FOLDER
    logs.mkdir(exist_ok=True)
    for old in logs.glob("node-*.log"):
        old.unlink()
    # The user's COLME_ variables are meant for other processes.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("COLME_")}
    if security.token:
        environment[TOKEN_VARIABLE] = security.token
    shared = ["--coordinator", coordinator.url]
    shared += [f"--plugin={plugin}" for plugin in (*coordinator.run.settings.plugin, *plugins)]
    for option in ("tls_cert", "tls_key", "tls_ca", "tls_name"):
        if value := getattr(security, option):
            shared.append(f"--{option.replace('_', '-')}={value}")
    return [
        LocalNode(
            f"node-{n}", [*shared, "--agents", str(size)], environment, logs / f"node-{n}.log"
        )
        for n, size in enumerate(sizes)
    ]


async def _keep(node: LocalNode, coordinator: Coordinator) -> None:
    try:
        process = await node.start()
    except ColmeError as error:
        coordinator.node_exited(node.name, None, str(error))
        return
    try:
        coordinator.node_exited(node.name, await process.wait(), node.last_words())
    finally:
        await _end(process, patient=coordinator.run.state in ("complete", "degraded"))


async def _end(process: asyncio.subprocess.Process, *, patient: bool) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), EXIT_SECONDS if patient else EXIT_SECONDS / 10)
    with contextlib.suppress(ProcessLookupError):
        process.kill()
    await process.wait()
    if process.stdin:
        process.stdin.close()
