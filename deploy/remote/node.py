"""One node on another machine: its name, its log and its lives."""

import contextlib
import re
from pathlib import Path

from colme.coordinator.service import Coordinator
from colme.deploy.launch import Exit, keep_running
from colme.deploy.remote.host import LOST_STATUS, Host
from colme.protocol.errors import ColmeError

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
        if coordinator.run.settings.fault_plan.crash(self._number, 1):
            self._arguments.append(f"--state=state/{self._number}")
        else:
            self._arguments.append("--no-state")
        await keep_running(coordinator, self._number, self._name, self._run_once)

    async def _run_once(self) -> Exit:
        try:
            status = await self._host.run(self._name, self._arguments, self._record)
        except ColmeError as error:
            return Exit(None, str(error))
        return Exit(None if status == LOST_STATUS else status, self._last_words)

    def _record(self, line: str) -> None:
        """Lines are stored as they come, so a machine that is lost leaves its logs."""
        if line.strip():
            self._last_words = f"{self._log_path} ends: {line.strip()}"
        with contextlib.suppress(OSError), self._log_path.open("a", encoding="utf-8") as file:
            file.write(line)
