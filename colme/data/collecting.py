"""Gathering samples from tables and arrays into one stream for each agent."""

import re
import string
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from colme.data.cells import listing, numbers_among
from colme.protocol import limits
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.errors import InputError
from colme.protocol.series import Series
from colme.settings.table import TableSettings
from colme.system.textfile import quoted
from colme.system.wording import counted

MAX_NOTES = 20
_COUNTED_AGENTS = 4096
"""Arrow sorts so few keys by counting them, with a quarter of NumPy's time and half its memory."""
DATE_ORDERS = ("day-first", "month-first", "year-first")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


@dataclass(frozen=True)
class Streams:
    """Agent i's samples are values[offsets[i]:offsets[i + 1]]; each agent has at least one."""

    names: list[str]
    """In order of first appearance."""
    offsets: Ints
    values: Floats
    """A row for each sample and a column for each coordinate."""
    columns: list[str]
    """The coordinates' names."""
    notes: list[str]
    """What was skipped or assumed, for the user to read."""
    series: Sequence[Series] = ()
    """With a column of metrics, each stream's agent and metric; `names` are then their labels."""
    rows: Floats | None = None
    """With --features or --cycle, each sample's row of colme.estimate.models.design."""
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def between(self, start: int, end: int) -> Floats:
        """These samples as a node takes them: each one's value, and then its row."""
        values = self.values[start:end]
        return values if self.rows is None else np.hstack((values, self.rows[start:end]))


@dataclass
class Times:
    kind: str
    first: str
    """The first cell and its place, for messages."""
    readings: dict[str, Floats]
    """Seconds, for each order of day, month and year that fits every cell."""
    has_short_years: bool = False

    def check_kind(self, kind: str, cell: str) -> None:
        if kind != self.kind:
            raise InputError(
                f"{cell} is {kind}, but {self.first} is {self.kind}. Write them alike."
            )


class Numbering(dict[str, int]):
    """Agents' numbers, in order of first appearance."""

    def add(self, name: str, place: Callable[[], str]) -> int:
        if name not in self:
            if not 0 < len(name) <= limits.MAX_NAME_CHARS or _UNPRINTABLE.search(name):
                raise InputError(
                    f"{place()}: {quoted(name)} cannot name an agent. Use at least 1 and at most "
                    f"{limits.MAX_NAME_CHARS} printable characters."
                )
            if len(self) == limits.MAX_AGENTS:
                raise InputError(f"{place()}: over the limit of {limits.MAX_AGENTS:,} agents.")
        return self.setdefault(name, len(self))

    def add_new(self, name: str, place: str) -> int:
        if name in self:
            raise InputError(f"{place}: there are two agents called {quoted(name)}. Rename one.")
        return self.add(name, lambda: place)


class Collector:
    def __init__(self, source: str, settings: TableSettings) -> None:
        self.numbering = Numbering()
        self._series: dict[str, Series] = {}
        self.notes: list[str] = []
        self.columns: list[str] = []
        self.times: list[Times] = []
        """If the samples are to be ordered, one for each `add` that kept any."""
        self.tables: list[tuple[Any, Ints]] = []
        """For a model: each table, and its row for each sample that was kept."""
        self._source = source
        self._missing = numbers_among(settings.missing)
        self._agents: list[Array] = []
        self._values: list[Floats] = []
        self._gaps, self._first_gap = 0, ""

    def add(
        self, agents: Array, values: Floats, place: Callable[[int], str] | None = None
    ) -> Bools:
        """Take a row of `values` for each of `agents`. Tells which were complete, and so kept."""
        gaps = np.isnan(values) | np.isin(values, self._missing)
        kept = np.asarray(~gaps.any(axis=1))
        if not kept.all():
            if place and not self._gaps:
                self._first_gap = f", the first at {place(int(gaps.argmax()))}"
            self._gaps += int((~kept).sum())
            agents, values = agents[kept], values[kept]
        self._agents.append(agents)
        self._values.append(values)
        return kept

    def number_of(self, series: Series) -> int:
        if (other := self._series.setdefault(series.label, series)) != series:
            raise InputError(
                f"{self._source}: the agents {quoted(other.agent)} and {quoted(series.agent)} both "
                f"have a series called {quoted(series.label)}. Rename one."
            )
        return self.numbering.setdefault(series.label, len(self.numbering))

    def streams(self) -> Streams:
        if not any(map(len, self._agents)):
            cause = ": every value is empty or NA" if self._gaps else ". Add rows below the header"
            raise InputError(" ".join([f"{self._source} has no samples{cause}.", *self.notes[:3]]))
        agents, values = _joined(self._agents), _joined(self._values)
        order = self._order(agents)
        values, self.order = values.take(order, axis=0), order if self.tables else None
        del order
        if self._gaps:
            what = counted(self._gaps, "empty or NA cell")
            if values.shape[1] > 1:
                what = f"{counted(self._gaps, 'sample')} with an empty or NA coordinate"
            self.notes.append(f"Skipped {what}{self._first_gap}.")
        counts = np.zeros(len(self.numbering), np.int64)
        np.add.at(counts, agents, 1)
        if silent := [
            name for name, count in zip(self.numbering, counts, strict=True) if not count
        ]:
            self.notes.append(
                f"Left out {counted(len(silent), 'agent')} with no samples: {listing(silent)}."
            )
        names = [name for name, count in zip(self.numbering, counts, strict=True) if count]
        self._note_odd_names(names)
        if (hidden := len(self.notes) - MAX_NOTES) > 0:
            self.notes[MAX_NOTES - 3 : -3] = [
                f"There are {counted(hidden, 'more note')} like these."
            ]
        offsets = np.concatenate([[0], np.cumsum(counts[counts > 0])]).astype(np.int64)
        series = [self._series[name] for name in names] if self._series else ()
        values = np.ascontiguousarray(values)
        return Streams(names, offsets, values, self.columns, self.notes, series)

    def _order(self, agents: Array) -> Ints:
        if not self.times and len(self.numbering) <= _COUNTED_AGENTS and "pyarrow" in sys.modules:
            import pyarrow.compute as pc

            return np.asarray(pc.array_sort_indices(agents)).view(np.int64)
        # NumPy sorts 16-bit keys by radix, in linear time.
        keys = agents.astype(np.uint16) if len(self.numbering) <= 2**16 else agents
        if not self.times:
            return np.argsort(keys, kind="stable")
        first = self.times[0]
        for times in self.times:
            first.check_kind(times.kind, times.first)
        readings: dict[str, Floats] = {}
        for order in DATE_ORDERS:
            if all(order in times.readings for times in self.times):
                seconds = _joined([times.readings[order] for times in self.times])
                if not any(np.array_equal(seconds, other) for other in readings.values()):
                    readings[order] = seconds
        if not readings:
            raise InputError(f"{self._source}: the files' dates differ in order. Write them alike.")
        orders = {order: np.lexsort([seconds, keys]) for order, seconds in readings.items()}
        if len(orders) == 1:
            return orders.popitem()[1]
        by_agent = np.argsort(keys, kind="stable")
        within = np.diff(agents[by_agent]) == 0
        steps = {order: np.diff(seconds[by_agent])[within] for order, seconds in readings.items()}
        steady = {order for order in steps if _is_steady(steps[order])}
        # Rows in no order show nothing by their steps, but their days may be evenly spaced.
        likely = steady or {min(readings, key=lambda order: _unevenness(readings[order]))}
        if "year-first" not in likely:
            orders.pop("year-first", None)
        best = min(orders, key=lambda order: np.abs(steps[order]).sum())
        rivals = [order for order in orders if not np.array_equal(orders[order], orders[best])]
        if rivals and rivals != ["year-first"]:
            if not (first.has_short_years and best in steady):
                raise InputError(
                    f"{first.first} could be {' or '.join(orders)}, and the rows' order depends on "
                    f"it. Pass {' or '.join(f'--date-order {order}' for order in orders)}."
                )
            self.notes.append(
                f"{first.first} was read as {best}, which gives the smallest steps in time. If "
                "that is wrong, pass --date-order."
            )
        return orders[best]

    def _note_odd_names(self, names: list[str]) -> None:
        def key(name: str) -> str:
            bare = unicodedata.normalize("NFKC", name).casefold().strip(string.punctuation + " ")
            return bare.lstrip("0")

        spellings = Counter(map(key, names))
        if alike := sorted((name for name in names if spellings[key(name)] > 1), key=key):
            self.notes.append(
                f"These are separate agents, though their names are nearly alike: {listing(alike)}."
            )
        if spoilt := [name for name in names if "\ufffd" in name]:
            self.notes.append(f"Bytes of {listing(spoilt)} do not fit the file. See --encoding.")


def _joined(parts: list[Array]) -> Array:
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def _is_steady(steps: Floats) -> bool:
    """Whether nine steps in ten go one way. One step down is too few to show newest first."""
    signs = np.sign(steps)
    return bool(abs(signs.sum()) >= 0.8 * np.abs(signs).sum() > (signs.sum() < 0))


def _unevenness(seconds: Floats) -> float:
    gaps = np.diff(np.unique(seconds // 86_400))
    return round(float(gaps.std() / gaps.mean()), 1) if len(gaps) else 0.0
