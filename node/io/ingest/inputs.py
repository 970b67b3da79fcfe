"""`--input`: standard input, a pipe, a growing file or an MQTT topic."""

import asyncio
import concurrent.futures
import contextlib
import logging
import os
import select
import threading
import time
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from colme.node.io.ingest.feeding import Feeder
from colme.node.io.ingest.following import Follower, Position
from colme.node.io.ingest.intake import Intake
from colme.node.io.ingest.lines import Cursor, LineSplitter
from colme.protocol.errors import InputError
from colme.protocol.values import flag_for
from colme.settings.process import StreamOptions
from colme.settings.table import names_in
from colme.system.running import race

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1
HEADER_LINES = 20
"""A file that is resumed beyond these has had its header."""
STANDARD_INPUT = 0
OF_OUTPUTS = ("output", "home_assistant", "influx_token_file")
PACKED_STARTS = (b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"\xfd7zX", b"BZh9", b"\xd0\xcf\x11\xe0")
POSTED_TOO = (
    *("value_column", "agent_column", "metric_column", "time_column"),
    *("decimal", "date_order", "missing"),
)

Source = Callable[[Intake, Feeder], Coroutine[Any, Any, None]]


def reader_of(
    options: StreamOptions, *, is_gateway: bool
) -> Callable[[Intake], Coroutine[Any, Any, None]] | None:
    if options.metric_column and not is_gateway:
        raise InputError("--metric-column needs --gateway, since other nodes have one metric")
    if len(names_in(options.time_column)) > 2:
        raise InputError("a node's --time-column names one column, or a date and a time of day")
    source = _source_for(options, is_gateway)
    if source is None:
        return None

    async def read(intake: Intake) -> None:
        await intake.milestones.settled.wait()
        await race(intake.milestones.parting.wait(), source(intake, Feeder(intake, options)))
        await asyncio.Future()

    return read


def is_file(given: str | None) -> bool:
    """Whether this --input is followed from its start, unless a position was saved."""
    if given is None or given == "-" or "://" in given:
        return False
    path = Path(given).expanduser()
    return not (path.is_fifo() or path.is_char_device())


def _source_for(options: StreamOptions, is_gateway: bool) -> Source | None:
    given, is_mqtt = options.input, "://" in (options.input or "")
    for name in sorted(options.model_fields_set - {"input", *OF_OUTPUTS, *POSTED_TOO}):
        if not (options.brokers if name.startswith("mqtt") else given):
            log.warning("%s has no effect without such an --input", flag_for(name))
    if given is None:
        return None
    if given == "-":
        return partial(_read_stream, None)
    if is_mqtt:
        from colme.node.io.ingest.mqtt import Subscription  # Only then is its library needed.

        return Subscription(options, is_gateway=is_gateway).read
    path = Path(given).expanduser()
    try:
        if not is_file(given):
            return partial(_read_stream, path)
        with path.open("rb") as file:
            if file.read(4).startswith(PACKED_STARTS):
                raise InputError(f"--input {path} is not plain text; replay it with run --data")
    except OSError as error:
        if not (isinstance(error, FileNotFoundError) and path.parent.is_dir()):
            raise InputError(f"--input {path}: {error.strerror}; name a readable file") from None
    return partial(_follow, path)


async def _follow(path: Path, intake: Intake, feeder: Feeder) -> None:
    positions, stored = TypeAdapter(Position), intake.stored("position")
    follower = Follower(path, positions.validate_json(stored) if stored else None, feeder.encoding)
    feeder.may_repeat, resumed = False, follower.position
    feeder.reader.read(resumed.header)
    feeder.reader.lines.has_samples = resumed.cursor.line > HEADER_LINES
    held = resumed.unfinished.splitlines()
    for number, line in enumerate(held, resumed.cursor.line - len(held) + 1):
        feeder.joiner.feed(number, line)
    trouble, has_hinted = None, False
    # One thread of its own, so that the file is closed only after the last read.
    with concurrent.futures.ThreadPoolExecutor(1, "colme-input") as disk:
        try:
            while True:
                try:
                    lines = await asyncio.wrap_future(
                        disk.submit(follower.read, feeder.chunk_bytes)
                    )
                    trouble = None
                except OSError as error:
                    if trouble != error.errno:
                        log.warning("--input %s: %s; waiting for it", path, error.strerror)
                    lines, trouble = None, error.errno
                if lines is None:
                    if follower.is_within_line and not has_hinted:
                        log.info("the last line of %s counts once it ends with a newline", path)
                        has_hinted = True
                    await asyncio.sleep(POLL_SECONDS)
                elif intake.is_open:
                    feeder.feed(str(follower.current), lines)
                    position = follower.position
                    position.header = feeder.reader.lines.header_line
                    position.unfinished = "\n".join(feeder.joiner.lines)
                    intake.note({"position": positions.dump_json(position)})
        finally:
            disk.submit(follower.close)


async def _read_stream(path: Path | None, intake: Intake, feeder: Feeder) -> None:
    origin = str(path or "standard input")
    chunks: asyncio.Queue[bytes | OSError] = asyncio.Queue(1)
    loop = asyncio.get_running_loop()

    def deliver(chunk: bytes | OSError) -> None:
        asyncio.run_coroutine_threadsafe(chunks.put(chunk), loop).result()

    # A daemon, since nothing can interrupt its read when the node exits.
    threading.Thread(target=_pump, args=(path, feeder.chunk_bytes, deliver), daemon=True).start()
    while True:
        splitter = LineSplitter(Cursor(), feeder.encoding)
        while chunk := await chunks.get():
            if isinstance(chunk, OSError):
                raise InputError(f"cannot read {origin}: {chunk.strerror}")
            if intake.is_open:
                feeder.feed(origin, splitter.feed(chunk))
        if intake.is_open:
            feeder.feed(origin, splitter.finish())
            feeder.end(origin)
        if path is None:
            log.info("standard input ended; the agent goes on until it is stopped")
            return


def _pump(path: Path | None, size: int, deliver: Callable[[bytes | OSError], None]) -> None:
    """An empty chunk marks an end. A named pipe is opened again, for its next writer."""
    with contextlib.suppress(RuntimeError, concurrent.futures.CancelledError):
        try:
            while True:
                stream = (
                    STANDARD_INPUT if path is None else os.open(path, os.O_RDONLY | os.O_NOCTTY)
                )
                while select.select([stream], [], []) and (chunk := os.read(stream, size)):
                    deliver(chunk)
                deliver(b"")
                if path is None:
                    return
                os.close(stream)
                time.sleep(POLL_SECONDS)
        except OSError as error:
            deliver(error)
