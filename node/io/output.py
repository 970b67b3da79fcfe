"""`--output`: estimates as JSON lines, which no slow reader can hold up."""

import asyncio
import logging
import os
import select
import threading
from collections import deque
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from colme.node.core.series.carrying import Move
from colme.node.core.view import RunView
from colme.node.io.driver import Driver
from colme.protocol import limits
from colme.protocol.errors import InputError
from colme.protocol.estimate import Estimate
from colme.protocol.series import Key, Series

log = logging.getLogger(__name__)

MAX_UNWRITTEN_LINES = 10_000
# A larger gateway writes only the series that had samples, since all estimates move each round.
MAX_FOLLOWED_SERIES = 1000
LAST_WRITE_SECONDS = 1.0
STANDARD_OUTPUT = 1
APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT


class LineWriter:
    """Writes from a thread. When its reader falls behind, the oldest lines give way."""

    def __init__(self, target: str, capacity: int) -> None:
        self._target = target
        self._lines: deque[bytes] = deque(maxlen=capacity)
        self._work = threading.Event()
        self._closing = self._has_dropped = False
        self._thread = threading.Thread(target=self._write_all, daemon=True)
        self._thread.start()

    def write(self, line: str) -> None:
        if len(self._lines) == self._lines.maxlen and not self._has_dropped:
            self._has_dropped = True
            log.warning("--output is not being read; dropping its oldest lines")
        self._lines.append(f"{line}\n".encode())
        self._work.set()

    def close(self) -> None:
        self._closing = True
        self._work.set()
        self._thread.join(LAST_WRITE_SECONDS)

    def _write_all(self) -> None:
        try:
            stream = (
                STANDARD_OUTPUT if self._target == "-" else os.open(self._target, APPEND, 0o666)
            )
            while self._lines or not self._closing:
                self._work.wait()
                self._work.clear()
                while self._lines:
                    data = self._lines.popleft()
                    while data and select.select([], [stream], []):
                        data = data[os.write(stream, data) :]
        except OSError as error:
            self._has_dropped = True
            log.warning(
                "cannot write --output %s: %s; going on without", self._target, error.strerror
            )


def check_output(target: str | None) -> None:
    if target not in (None, "-") and not Path(target).is_fifo():
        try:
            os.close(os.open(target, APPEND, 0o666))
        except OSError as error:
            raise InputError(f"--output {target}: {error.strerror}; name a writable file") from None


class Changes:
    """Whose count or estimate is new."""

    def __init__(self, run: RunView) -> None:
        self._assignment = run.assignment
        self._told = np.zeros((len(run.ids), 1 + run.settings.dimensions))
        self._told[:, 1:] = np.inf

    def since_last(self, run: RunView) -> Sequence[Key]:
        now = np.column_stack((run.count, np.where(np.isnan(run.estimate), np.inf, run.estimate)))
        told, self._told, assignment = self._told, now, run.assignment
        if assignment is not self._assignment:
            fits = told.shape[1] == now.shape[1]
            told = Move(self._assignment, assignment).carry(told) if fits else 0 * now
            self._assignment = assignment
        is_large = assignment.gateway and len(now) > MAX_FOLLOWED_SERIES
        rows: list[int] = np.flatnonzero(
            (now != told)[:, : 1 if is_large else None].any(1)
        ).tolist()
        if not assignment.gateway:
            return rows
        return [Series(assignment.names[row], assignment.metrics[row]) for row in rows]


async def write_output(
    target: str | None, driver: Driver, estimates: Callable[[Sequence[Key]], list[Estimate]]
) -> None:
    """A line for each agent that changed. With no target, a live node writes to standard output."""
    await driver.milestones.started.wait()
    run = driver.core.view.run
    assert run is not None
    if target is None and not run.is_live:
        await asyncio.Future()
    rows = limits.MAX_SERIES if run.assignment.gateway else len(run.ids)
    writer, changes = LineWriter(target or "-", MAX_UNWRITTEN_LINES + rows), Changes(run)

    def tell() -> None:
        assert driver.core.view.run is not None
        changed = changes.since_last(driver.core.view.run)
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        for news in estimates(changed) if changed else ():
            writer.write(f'{news.model_dump_json()[:-1]},"time":"{time}"}}')

    driver.milestones.after_round.append(tell)
    try:
        await asyncio.Future()
    finally:
        tell()
        writer.close()
