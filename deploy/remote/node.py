"""One node on another machine: its name, its log and its lives."""

import asyncio
import contextlib
import itertools
import logging
import re
from pathlib import Path

from colme.coordinator.service import Coordinator
from colme.deploy.remote.host import LOST_STATUS, Host
from colme.protocol.errors import ColmeError
from colme.protocol.faults import CRASH_STATUS

log = logging.getLogger(__name__)

MAX_LABEL_CHARS = 100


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
        """Run the node, and again after each crash that the experiment wants undone."""
        faults = coordinator.run.settings.fault_plan
        if faults.crash(self._number, 1):
            self._arguments.append(f"--state=state/{self._number}")
        for incarnation in itertools.count(1):
            try:
                status = await self._host.run(self._name, self._arguments, self._record)
            except ColmeError as error:
                coordinator.node_exited(self._name, None, str(error))
                return
            crash = faults.crash(self._number, incarnation)
            if status != CRASH_STATUS or crash is None or crash.restart_after is None:
                known = None if status == LOST_STATUS else status
                coordinator.node_exited(self._name, known, self._last_words)
                return
            log.info("node %s crashed as planned; restart in %g s", self._name, crash.restart_after)
            await asyncio.sleep(crash.restart_after)

    def _record(self, line: str) -> None:
        """Lines are stored as they come, so a machine that is lost leaves its logs."""
        if line.strip():
            self._last_words = f"{self._log_path} ends: {line.strip()}"
        with contextlib.suppress(OSError), self._log_path.open("a", encoding="utf-8") as file:
            file.write(line)
