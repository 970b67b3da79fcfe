"""What each output has yet to send. Only names wait, so a slow one skips to the newest state."""

import asyncio
import itertools
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from time import monotonic
from typing import NamedTuple, Protocol
from urllib.parse import quote

import numpy as np

from colme.node.core.series.carrying import Move
from colme.node.core.view import RunView
from colme.node.io.ingest.intake import Intake
from colme.protocol.arrays import Floats
from colme.protocol.control import Assignment
from colme.protocol.estimate import FLAGS, Estimate
from colme.protocol.series import Key, Series

# Few enough to put into words between two rounds.
BATCH_SERIES = 500
PAUSES_A_BATCH = 20
# Every sample in the fleet moves every estimate a little. News is a move by this share of its
# interval, or any move where there is no interval and the series are few.
NEWS_SHARE = 0.01
FEW_SERIES = 1000
LEVELS = ("pooled_low", "pooled_high", "now", "expected")
UNKNOWN = 1e300
"""Stands for NaN, which equals nothing."""


class Changes:
    def __init__(self) -> None:
        self._assignment: Assignment | None = None
        self._told: dict[str, Floats] = {}

    def since_last(self, run: RunView) -> list[Key]:
        """The series that have news, and those that have gone."""
        gone = self._follow(run.assignment)
        columns = run.columns | {"estimate": run.estimate, "samples": run.count}
        rows = len(run.ids)
        low, high = (columns.get(end, np.full(rows, np.nan)) for end in LEVELS[:2])
        blind = 0.0 if rows <= FEW_SERIES or not run.assignment.gateway else UNKNOWN / 2
        width = np.column_stack([high - low]).min(axis=1, keepdims=True)
        slack = np.nan_to_num(NEWS_SHARE * width, nan=blind, posinf=blind)
        is_new, present = np.zeros(rows, bool), {}
        for name in columns.keys() & {"estimate", *LEVELS, "samples", "set_aside", *FLAGS}:
            is_level = name == "estimate" or name in LEVELS
            blank = UNKNOWN if is_level else 0.0
            values = np.column_stack([np.where(np.isfinite(columns[name]), columns[name], blank)])
            present[name] = values = np.sign(values) if name in FLAGS else values
            if name not in self._told or self._told[name].shape != values.shape:
                self._told[name] = np.full(values.shape, blank)
            is_new |= (abs(values - self._told[name]) > slack * is_level).any(axis=1)
        for name, values in present.items():
            self._told[name][is_new] = values[is_new]
        return [*gone, *keys_of(run.assignment, np.flatnonzero(is_new).tolist())]

    def _follow(self, assignment: Assignment) -> set[Series]:
        before, self._assignment = self._assignment, assignment
        if before is None or before is assignment:
            return set()
        move = Move(before, assignment)
        self._told = {name: move.carry(told) for name, told in self._told.items()}
        has_lost = assignment.gateway and len(move.rows) < len(before.names)
        return set(before.series) - set(assignment.series) if has_lost else set()


def keys_of(assignment: Assignment, rows: Sequence[int]) -> Sequence[Key]:
    if not assignment.gateway:
        return rows
    return [Series(assignment.names[row], assignment.metrics[row]) for row in rows]


class Batch(NamedTuple):
    estimates: list[Estimate]
    gone: list[Series]


class Feed:
    def __init__(
        self, read: Callable[[Sequence[Key]], list[Estimate]], received: Callable[[], float] = float
    ) -> None:
        self._read, self._received = read, received
        self._last_received = self._pause = 0.0
        self._waiting: dict[Key, None] = {}
        self._taken: list[Key] = []
        self.has_news, self.is_drained = asyncio.Event(), asyncio.Event()
        self.is_drained.set()
        self.failures = 0
        """Since a batch was last delivered."""

    def add(self, keys: Iterable[Key]) -> None:
        self._waiting |= dict.fromkeys(keys)
        if self._waiting:
            self.has_news.set()
            self.is_drained.clear()

    async def take(self) -> Batch:
        """Those that have waited longest. Call `delivered` or `failed` before the next."""
        if self.has_news.is_set():
            # A long backlog must leave the node its turns, and most of its time if samples come.
            before, self._last_received = self._last_received, self._received()
            await asyncio.sleep(self._pause * (before != self._last_received))
        await self.has_news.wait()
        self._taken = list(itertools.islice(self._waiting, BATCH_SERIES))
        for key in self._taken:
            del self._waiting[key]
        if not self._waiting:
            self.has_news.clear()
        began, estimates = monotonic(), self._read(self._taken)
        self._pause = PAUSES_A_BATCH * (monotonic() - began) * bool(self._waiting)
        found = set(map(series_of, estimates))
        gone = [key for key in self._taken if isinstance(key, Series) and key not in found]
        return Batch(estimates, gone)

    def delivered(self) -> None:
        self._taken, self.failures = [], 0
        if not self._waiting:
            self.is_drained.set()

    def failed(self) -> None:
        self.add(self._taken)
        self._taken = []
        self.failures += 1


class Sink(Protocol):
    """Its `str` names it in the log."""

    async def drain(self, feed: Feed, intake: Intake) -> None:
        """Until cancelled. After an OSError it is called again."""


def series_of(estimate: Estimate) -> Series:
    return Series(estimate.agent, estimate.metric or "")


def as_json(estimate: Estimate) -> str:
    """As GET /estimate gives it, with the time of writing."""
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    return f'{estimate.model_dump_json()[:-1]},"time":"{time}"}}'


def percent_encoded(name: str, reserved: str) -> str:
    """Only what is reserved or unprintable, so that other names stay as they are."""
    return "".join(quote(c, safe="") if c in reserved or not c.isprintable() else c for c in name)
