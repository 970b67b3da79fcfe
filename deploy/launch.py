"""Run the coordinator in this process, while a launcher puts the nodes somewhere."""

import asyncio
import itertools
import logging
import signal
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from pathlib import Path
from typing import NamedTuple

from colme.coordinator.experiment.job import Job
from colme.coordinator.folder import LOG_FOLDER
from colme.coordinator.service import Coordinator
from colme.deploy.watching import WATCH_SECONDS, Interruption, Watch, draw_report
from colme.net.address import Address
from colme.net.security import Security
from colme.results.result import Result
from colme.settings.faults import CRASH_STATUS
from colme.system.running import on_signals, race

log = logging.getLogger(__name__)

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
    restarts: bool = False,
) -> Result:
    """With no launcher, users start the nodes, and an unfinished run in --out carries on.

    `restarts` says that the launcher brings back the nodes that the experiment crashes.
    """
    if not restarts:
        job.settings.fault_plan.refuse_restarts()
    interruption = interruption or Interruption()
    with on_signals(interruption):
        async with AsyncExitStack() as stack:
            serving = Coordinator.serving(job, listen, security, standalone=launcher is None)
            coordinator = await stack.enter_async_context(serving)
            resumed = "carrying on with the run" if coordinator.run.resumed else "results"
            log.info("coordinator at %s; %s in %s", coordinator.url, resumed, coordinator.out)
            if launcher:
                await race(stack.enter_async_context(launcher(coordinator)), _until(interruption))
            following = asyncio.create_task(_follow(coordinator, interruption, watch))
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
    coordinator: Coordinator, interruption: Interruption, watch: Watch | None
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
    if not coordinator.run.mode.has_last_round and interruption.caught != signal.SIGINT:
        # A service manager's restart, or a reboot, must not take the agents down with it.
        coordinator.pause()
    else:
        coordinator.stop()


class Exit(NamedTuple):
    status: int | None
    """None if the node never ran, or its machine was lost."""
    last_words: str


def fresh_log_folder(coordinator: Coordinator) -> Path:
    logs = coordinator.out / LOG_FOLDER
    logs.mkdir(exist_ok=True)
    for old in logs.glob("node-*.log"):
        old.unlink()
    return logs


async def keep_running(
    coordinator: Coordinator, number: int, name: str, run_once: Callable[[], Awaitable[Exit]]
) -> None:
    """Run the node, and again after each crash that the experiment wants undone."""
    for incarnation in itertools.count(1):
        status, last_words = await run_once()
        crash = coordinator.run.settings.fault_plan.crash(number, incarnation)
        if status != CRASH_STATUS or crash is None or crash.restart_after is None:
            coordinator.node_exited(name, status, last_words)
            return
        log.info("node %s crashed as planned; restart in %g s", name, crash.restart_after)
        await asyncio.sleep(crash.restart_after)
