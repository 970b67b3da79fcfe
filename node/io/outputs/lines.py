"""Estimates as JSON lines, in a file or a pipe."""

import asyncio
import logging
import os
import queue
import select
import threading
import time
from pathlib import Path

from colme.node.io.ingest.intake import Intake
from colme.node.io.outputs.feed import Feed, as_json
from colme.protocol.errors import InputError

log = logging.getLogger(__name__)

# While there is room, a file gets every round of even a quick experiment.
MAX_UNWRITTEN_BATCHES = 64
RETRY_SECONDS = 0.5
LAST_WRITE_SECONDS = 1.0
STANDARD_OUTPUT = 1
APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT


class LineSink:
    def __init__(self, target: str) -> None:
        self._target = target
        try:
            if target != "-" and not Path(target).is_fifo():
                os.close(os.open(target, APPEND, 0o666))
        except OSError as error:
            raise InputError(f"--output {target}: {error.strerror}; name a writable file") from None
        self._batches: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._is_closed = False

    async def drain(self, feed: Feed, intake: Intake) -> None:
        # A daemon, since nothing can interrupt its write to a pipe that is not read.
        writer = threading.Thread(target=self._write_all, daemon=True)
        writer.start()
        try:
            while True:
                while self._batches.qsize() >= MAX_UNWRITTEN_BATCHES:
                    await asyncio.sleep(RETRY_SECONDS / 10)
                estimates, _ = await feed.take()
                self._batches.put("".join(f"{as_json(e)}\n" for e in estimates).encode())
                feed.delivered()
        finally:
            self._batches.put(None)
            self._is_closed = True
            writer.join(LAST_WRITE_SECONDS)

    def _write_all(self) -> None:
        stream, has_warned = STANDARD_OUTPUT if self._target == "-" else None, False
        for data in iter(self._batches.get, None):
            rest = memoryview(data)
            while rest:
                try:
                    stream = os.open(self._target, APPEND, 0o666) if stream is None else stream
                    select.select([], [stream], [])
                    rest, has_warned = rest[os.write(stream, rest) :], False
                except OSError as error:
                    if not has_warned:
                        log.warning("cannot write --output %s: %s", self._target, error.strerror)
                    if self._is_closed:
                        return
                    has_warned = True
                    time.sleep(RETRY_SECONDS)
