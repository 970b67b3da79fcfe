"""Nodes as processes on this machine."""

import asyncio
import contextlib
import logging
import os
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from colme.coordinator.experiment.job import Job
from colme.coordinator.service import Coordinator
from colme.deploy.credentials import as_flags
from colme.deploy.forks import NODE_MODULES, Fork, ForkServer
from colme.deploy.launch import Exit, NodeLog, RunOnce, fresh_log_folder, keeping, launch
from colme.deploy.nodes import Description, numbered
from colme.deploy.prepare import allow_for_crowding, local_cores, local_node_count, share_out
from colme.deploy.watching import Interruption, Watch
from colme.estimate.registry import find_algorithm
from colme.net.address import Address
from colme.net.invitation import fleet_invitation
from colme.net.security import TOKEN_VARIABLE, Security
from colme.node.io.memory import check_memory
from colme.node.io.state import discard_state
from colme.protocol.errors import ColmeError, InputError
from colme.results.result import Result

log = logging.getLogger(__name__)

STATE_FOLDER = "state"
EXIT_SECONDS = 1.0
SAVING_SECONDS = 30.0
LAST_WORDS_BYTES = 1000


async def run_locally(
    job: Job,
    *,
    listen: Address,
    security: Security,
    watch: Watch | None = None,
    interruption: Interruption | None = None,
    plugins: Sequence[str] = (),
    nodes: Sequence[Description] = (),
) -> Result:
    """An experiment needs no `nodes`. They load `plugins` besides those in the settings."""
    if not (live := job.settings.schedule.live):
        check_memory(job.settings, job.settings.method.agents)
        nodes = numbered(share_out(job.settings.method.agents, local_node_count(job.settings)))
        job.settings.fault_plan.check_nodes(len(nodes))
        cores = min(local_cores(), len(nodes))
        job = allow_for_crowding(job, len(nodes) / cores, job.settings.method.agents / cores)
    elif not nodes:
        raise InputError("a live run's nodes bring their own samples; use colme run --live")

    @contextlib.asynccontextmanager
    async def launcher(coordinator: Coordinator) -> AsyncIterator[None]:
        logs = fresh_log_folder(coordinator)
        shared = {"coordinator": coordinator.url, "plugin": [*job.settings.launch.plugin, *plugins]}
        runs: dict[str, RunOnce] = {}
        async with contextlib.AsyncExitStack() as stack:
            server = None if live else stack.enter_context(_fork_server(job, security))
            for number, node in enumerate(nodes):
                options = node.options(live=live) | shared | _place(coordinator, number, node)
                words = ["node", "--stop-with-stdin", *as_flags(options | _tls_options(security))]
                if server:
                    path = logs / f"{node.name}.log"
                    runs[node.name] = partial(_fork, server, words, path, coordinator)
                else:
                    record = NodeLog(logs, node.name, live=True)
                    runs[node.name] = partial(_spawn, node, words, security, record)
            await stack.enter_async_context(keeping(coordinator, runs))
            if live:
                log.info("the dashboard is at %s, and Ctrl-C ends the run", coordinator.url)
            yield

    job = replace(job, invited=[node.name for node in nodes if node.invited])
    return await launch(
        job, launcher, listen=listen, security=security, watch=watch, interruption=interruption
    )


def _place(coordinator: Coordinator, number: int, node: Description) -> dict[str, object]:
    settings, state = coordinator.run.settings, coordinator.out / STATE_FOLDER / node.name
    crash = settings.fault_plan.crash(number, 1)
    if not (settings.schedule.live or (crash and crash.restart_after is not None)):
        return {"no_state": True}
    if settings.launch.overwrite or not settings.schedule.live:
        discard_state(state)
    return {"state": state, "listen": Address(port=node.port or 0)}


def _tls_options(security: Security) -> dict[str, object]:
    names = ("tls_cert", "tls_key", "tls_ca", "tls_name", "insecure")
    return {name: value for name in names if (value := getattr(security, name))}


def _environment(token: str | None, passwords: Mapping[str, str]) -> dict[str, str]:
    # The user's other COLME_ variables are meant for other processes.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("COLME_")}
    return environment | dict(passwords) | ({TOKEN_VARIABLE: token} if token else {})


def _fork_server(job: Job, security: Security) -> contextlib.closing[ForkServer]:
    # Each node loads plugins for itself, since they may start threads or seed generators.
    modules = [*NODE_MODULES, find_algorithm(job.based_on or "local").__module__]
    return contextlib.closing(ForkServer(modules, _environment(security.token, {})))


async def _spawn(node: Description, words: list[str], security: Security, record: NodeLog) -> Exit:
    """A live node is no fork, since it may need this process's standard input and output."""
    token = security.token
    token = fleet_invitation(token, node.name) if token and node.invited else token
    try:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "colme", *words),
            stdin=None if node.input == "-" else asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=_environment(token, node.passwords()),
            start_new_session=True,
            limit=2**24,
        )
    except OSError as error:
        return Exit(None, f"cannot run {node.name}: {error}")

    async def follow() -> Exit:
        assert process.stderr
        async for line in process.stderr:
            record(line.decode(errors="replace"))
        return Exit(await process.wait(), record.last_words)

    try:
        return await follow()
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
            try:
                await asyncio.wait_for(follow(), SAVING_SECONDS)
            except TimeoutError:
                process.kill()
        raise


async def _fork(server: ForkServer, words: list[str], path: Path, coordinator: Coordinator) -> Exit:
    process = server.start(words, path)
    try:
        status = await asyncio.wrap_future(process.status)
        text = path.read_bytes()[-LAST_WORDS_BYTES:].decode(errors="replace")
        return Exit(status, f"{path} ends: {text.strip().rpartition(chr(10))[2]}")
    except ColmeError as error:
        return Exit(None, f"cannot run {path.stem}: {error}")
    except asyncio.CancelledError:
        await _let_end(process, patient=coordinator.run.state in ("complete", "degraded"))
        raise


async def _let_end(process: Fork, *, patient: bool) -> None:
    """Closing the server kills a node that takes longer."""
    with contextlib.suppress(TimeoutError, ColmeError):
        async with asyncio.timeout(EXIT_SECONDS if patient else EXIT_SECONDS / 10):
            await asyncio.wrap_future(process.status)
