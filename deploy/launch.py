"""Run the coordinator in this process, while a launcher puts the nodes somewhere."""

import asyncio
import contextlib
import itertools
import logging
import re
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from pathlib import Path
from typing import NamedTuple

from colme.coordinator.experiment.job import Job
from colme.coordinator.folder import LOG_FOLDER
from colme.coordinator.service import Coordinator
from colme.deploy.watching import WATCH_SECONDS, Interruption, Watch, draw_report
from colme.net.address import Address
from colme.net.security import Security
from colme.protocol.errors import InputError
from colme.results.result import Result
from colme.settings.faults import CRASH_STATUS
from colme.system.running import on_signals, race

log = logging.getLogger(__name__)

RESTART_SECONDS = 2.0
NEWS = re.compile(r"[\d:]+ (?:node \S+ )?((?:listens on|subscribed to) .*)")

Launcher = Callable[[Coordinator], AbstractAsyncContextManager[None]]
"""Starts the nodes on entry, and on exit makes sure that they are gone."""


async def launch(
    job: Job,
    launcher: Launcher | None,
    *,
    listen: Address,
    security: Security,
    watch: Watch | None = None,
    interruption: Interruption | None = None,
) -> Result:
    """With no launcher, users start the nodes, and an unfinished run in --out carries on."""
    if launcher is None:
        job.settings.fault_plan.refuse_restarts()
    interruption = interruption or Interruption()
    with on_signals(interruption):
        async with AsyncExitStack() as stack:
            resumes = launcher is None or job.settings.schedule.live
            serving = Coordinator.serving(job, listen, security, standalone=resumes)
            coordinator = await stack.enter_async_context(serving)
            resumed = "carrying on with the run" if coordinator.run.resumed else "results"
            log.info("coordinator at %s; %s in %s", coordinator.url, resumed, coordinator.out)
            if launcher:
                await race(stack.enter_async_context(launcher(coordinator)), _until(interruption))
            following = asyncio.create_task(
                _follow(coordinator, interruption, watch, standalone=launcher is None)
            )
            try:
                result = await coordinator.finish()
            finally:
                following.cancel()
            if watch:
                watch(coordinator.status())
    draw_report(result, interruption)
    return result


async def _until(interruption: Interruption) -> None:
    while not interruption.caught:
        await asyncio.sleep(WATCH_SECONDS / 2)


async def _follow(
    coordinator: Coordinator, interruption: Interruption, watch: Watch | None, *, standalone: bool
) -> None:
    loop, has_news = asyncio.get_running_loop(), coordinator.has_news
    interruption.wake = lambda: loop.call_soon_threadsafe(has_news.set)
    try:
        while not interruption.caught:
            has_news.clear()
            if watch:
                watch(coordinator.status())
            await asyncio.sleep(WATCH_SECONDS)
            if not interruption.caught:
                await has_news.wait()
    finally:
        interruption.wake = None
    is_service = standalone and not coordinator.run.mode.has_last_round
    if is_service and interruption.caught != signal.SIGINT:
        # A service manager's restart, or a reboot, must not take the agents down with it.
        coordinator.pause()
    else:
        coordinator.stop()


class Exit(NamedTuple):
    status: int | None
    """None if the node never ran, or its machine was lost."""
    last_words: str


RunOnce = Callable[[], Awaitable[Exit]]


def fresh_log_folder(coordinator: Coordinator) -> Path:
    """A live run carries on, and so do its logs."""
    logs = coordinator.out / LOG_FOLDER
    logs.mkdir(exist_ok=True)
    for old in () if coordinator.run.settings.schedule.live else logs.glob("node-*.log"):
        old.unlink()
    return logs


class NodeLog:
    """Stores a node's lines as they come, so a machine that is lost leaves its logs."""

    def __init__(self, folder: Path, name: str, *, live: bool) -> None:
        self._path, self._name, self._live = folder / f"{name}.log", name, live
        self.last_words = ""

    def __call__(self, line: str) -> None:
        if line.strip():
            self.last_words = f"{self._path} ends: {line.strip()}"
        # Only a live node knows that its broker is down, or that its lines cannot be read.
        if self._live and (warning := re.match(r"[\d:]+ warning: (.*)", line)):
            log.warning("node %s: %s", self._name, warning[1])
        elif self._live and (news := NEWS.match(line)):
            log.info("node %s %s", self._name, news[1])
        with contextlib.suppress(OSError), self._path.open("a", encoding="utf-8") as file:
            file.write(line)


@contextlib.asynccontextmanager
async def keeping(coordinator: Coordinator, nodes: Mapping[str, RunOnce]) -> AsyncIterator[None]:
    """Keep the nodes running, which are given by name and in the order that faults count them."""
    failed: list[str] = []

    async def keep(number: int, name: str) -> None:
        if not coordinator.run.settings.schedule.live:
            coordinator.node_exited(
                name, *await _as_planned(coordinator, number, name, nodes[name])
            )
        elif (end := await _for_good(name, nodes[name])).status != 0:
            failed.append(f"node {name} has ended: {end.last_words}")
            if len(failed) < len(nodes):
                log.error("%s", failed[-1])
            elif not coordinator.run.is_over:
                coordinator.fail(failed[-1])

    keepers = [asyncio.create_task(keep(*each)) for each in enumerate(nodes)]
    try:
        yield
    finally:
        for keeper in keepers:
            keeper.cancel()
        await asyncio.wait(keepers)


async def _as_planned(coordinator: Coordinator, number: int, name: str, run_once: RunOnce) -> Exit:
    """Run the node, and again after each crash that the experiment wants undone."""
    incarnations = itertools.count(1)
    while True:
        end = await run_once()
        crash = coordinator.run.settings.fault_plan.crash(number, next(incarnations))
        if end.status != CRASH_STATUS or crash is None or crash.restart_after is None:
            return end
        log.info("node %s crashed as planned; restart in %g s", name, crash.restart_after)
        await asyncio.sleep(crash.restart_after)


async def _for_good(name: str, run_once: RunOnce) -> Exit:
    """Run the node, and again after any crash. That mends neither bad input nor a lost machine."""
    while (end := await run_once()).status not in (0, InputError.exit_status, None):
        log.warning("node %s crashed with status %d, and starts again; %s", name, *end)
        await asyncio.sleep(RESTART_SECONDS)
    return end
