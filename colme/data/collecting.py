"""Gathering samples from tables and arrays into one stream for each agent."""

import re
import string
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from colme.data.cells import listing, numbers_among
from colme.data.ordering import Times, joined, likely_readings, overlaps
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
    times: Floats | None = None
    """Each sample's, in seconds since 1970; one with no zone is read as if in UTC. Bare numbers
    under 1e8, and times of day, count from some other start. Only --time-column sorts by them."""
    utc_offsets: Floats | None = None
    """If the times have zones, the seconds to add to each for its local time."""
    units: dict[str, str] = field(default_factory=dict)
    """By metric, where known. With no column of metrics, the key is ""."""
    weight: str | None = None
    """trials, exposure or error."""
    weights: Floats | None = None

    def between(self, start: int, end: int) -> Floats:
        """These samples as a node takes them: each one's value, and then its row."""
        values = self.values[start:end]
        return values if self.rows is None else np.hstack((values, self.rows[start:end]))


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
        """One for each `add` that kept any samples, if its table has times."""
        self.weights: list[Floats] = []
        self.units: dict[str, tuple[str, str]] = {}
        """By metric: its unit, and where that was first seen."""
        self.kinds: dict[tuple[str, str], tuple[str, str]] = {}
        """The same for what a metric's column says that it measures."""
        self.tables: list[tuple[Any, Ints]] = []
        """For a model: each table, and its row for each sample that was kept."""
        self._source, self._settings = source, settings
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

    def streams(self, rows: Floats | None = None) -> Streams:
        """`rows` are a model's, with one for each sample. Those with a gap are left out."""
        if not any(map(len, self._agents)):
            cause = ": every value is empty or NA" if self._gaps else ". Add rows below the header"
            raise InputError(" ".join([f"{self._source} has no samples{cause}.", *self.notes[:3]]))
        agents, values = joined(self._agents), joined(self._values)
        weights = joined(self.weights) if self.weights else None
        order, readings = self._order(agents)
        seconds = readings[0] if len(readings) == 1 else None
        if rows is not None:
            order = order[~np.isnan(rows[order]).any(axis=1)]
        if readings and len(self.times) > 1 and not self._settings.keep_repeats:
            files = np.arange(len(self._agents)).repeat(list(map(len, self._agents)))
            whole = np.column_stack([part for part in (values, weights, rows) if part is not None])
            if (repeats := overlaps(agents, readings[0], files, whole)).any():
                order = order[~repeats[order]]
                self.notes.append(
                    f"Dropped {counted(int(repeats.sum()), 'repeat')} of samples in earlier files. "
                    "To count them again, pass --keep-repeats."
                )
        agents, values = (
            agents[order] if len(order) < len(agents) else agents,
            values.take(order, 0),
        )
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
        zones = [t.offsets for t in self.times if t.offsets is not None and seconds is not None]
        return Streams(
            *(names, offsets, np.ascontiguousarray(values), self.columns, self.notes, series),
            rows=None if rows is None else rows[order],
            times=None if seconds is None else seconds[order],
            utc_offsets=joined(zones)[order] if len(zones) == len(self.times) > 0 else None,
            units={metric: unit for metric, (unit, _) in self.units.items()},
            weight=next(iter(self._settings.weight_columns), None),
            weights=None if weights is None else weights[order],
        )

    def _order(self, agents: Array) -> tuple[Ints, list[Floats]]:
        """Also gives each way to read the samples' times, if all have one."""
        # NumPy sorts 16-bit keys by radix, in linear time.
        keys = agents.astype(np.uint16) if len(self.numbering) <= 2**16 else agents
        sorts, readings = bool(self._settings.time_columns), {}
        if len(self.times) == sum(map(bool, map(len, self._agents))):
            with nullcontext() if sorts else suppress(InputError):
                readings = likely_readings(self.times, keys, self.notes)
        if sorts:
            order, *rivals = (np.lexsort([seconds, keys]) for seconds in readings.values())
        elif len(self.numbering) <= _COUNTED_AGENTS and "pyarrow" in sys.modules:
            import pyarrow.compute as pc

            order, rivals = np.asarray(pc.array_sort_indices(agents)).view(np.int64), []
        else:
            order, rivals = np.argsort(keys, kind="stable"), []
        if len(readings) < 2:
            return order, [*readings.values()]
        doubt = f"{self.times[0].first} could be {' or '.join(readings)}"
        remedy = f"Pass {' or '.join(f'--date-order {name}' for name in readings)}."
        if not all(np.array_equal(order, rival) for rival in rivals):
            raise InputError(f"{doubt}, and the rows' order depends on it. {remedy}")
        self.notes.append(f"{doubt}, so the samples have no times. {remedy}")
        return order, [*readings.values()]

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
