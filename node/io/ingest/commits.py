"""One write to the disk for all the requests that come at about the same time."""

import asyncio
from collections.abc import Callable
from time import monotonic

# Busy senders wait this many times the length of a write, so writes take a third of the time.
PAUSES_A_WRITE = 2
LONGEST_PAUSE_SECONDS = 0.02


class GroupCommit:
    def __init__(self, write: Callable[[], None]) -> None:
        self._write = write
        self._next: asyncio.Task[None] | None = None
        self._waiting = 0
        self._pause = 0.0

    async def written(self) -> None:
        """Returns after a write that began after this call, or raises what that raised."""
        self._next = self._next or asyncio.create_task(self._write_soon())
        self._waiting += 1
        # One sender that hangs up must not cancel the others' write.
        await asyncio.shield(self._next)

    async def _write_soon(self) -> None:
        await asyncio.sleep(self._pause)
        has_company, self._waiting, self._next = self._waiting > 1, 0, None
        began = monotonic()
        self._write()
        # A lone sender would wait for nobody.
        pause = PAUSES_A_WRITE * (monotonic() - began) * has_company
        self._pause = min(pause, LONGEST_PAUSE_SECONDS)
