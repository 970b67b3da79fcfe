"""Columns as points in time."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from colme.data import moments
from colme.data.cells import TYPED, fitting_marks
from colme.data.moments import DATE_ORDERS, KINDS, clock_of, day_of, kind_of_time, offset_at
from colme.data.numbers import read_numbers
from colme.data.ordering import Times
from colme.data.table import Table
from colme.protocol.arrays import Floats
from colme.protocol.errors import InputError
from colme.system.textfile import quoted


def _joined(table: Table, columns: Sequence[int]) -> Any:
    """A date and a time in either order, or a year, a month, a day, an hour and so on."""
    parts = [table.cells([column]) for column in columns]
    parts = parts if table.delimiter else [pc.utf8_ltrim(part, TYPED) for part in parts]
    if len(parts) == 1:
        return parts[0]
    if len(parts) == 2:
        is_clock = kind_of_time(parts[0][0].as_py() or "") == KINDS[0]
        date, clock = parts[::-1] if is_clock else parts
        date = pc.replace_substring_regex(date, r"[ T]00:00:00(\.0*)?$", "")
        if pc.all(pc.utf8_is_digit(clock)).as_py():  # As a number, 00:01:00 is 100.
            width = pc.max(pc.utf8_length(clock)).as_py()
            clock = pc.utf8_rpad(pc.utf8_lpad(clock, width + width % 2, "0"), 4, "0")
        clock = pc.replace_substring_regex(clock, r"^(\d\d?)\.?(\d\d)\.?(\d\d)?$", r"\1:\2:\3")
        return pc.binary_join_element_wise(date, pc.utf8_rtrim(clock, ":"), " ")
    clock = [pc.utf8_lpad(part, 2, "0") for part in parts[3:]] + ["00"] * (6 - len(parts))
    join = pc.binary_join_element_wise
    return join(join(*parts[:3], "-"), join(*clock, ":"), " ")


def read_times(table: Table, columns: Sequence[int]) -> Times:
    cells = _joined(table, columns)

    def described(row: int) -> str:
        return f"{table.place(row, columns[0])}: {quoted(cells[row].as_py())}"

    if cells.null_count:
        raise InputError(
            f"{table.place(pc.index(cells.is_null(), True).as_py(), columns[0])}: the time is "
            "missing. Fill it in, or leave out --time-column to keep the file's order."
        )
    first = cells[0].as_py()
    if len(columns) == 1 and fitting_marks(first) and not re.match(moments.COMPACT, first):
        seconds = read_numbers(table, columns)[0][:, 0]
        seconds = moments.seconds_of(
            seconds, seconds.min(), seconds.max(), table.header[columns[0]]
        )
        return Times("a number", described(0), dict.fromkeys(DATE_ORDERS, seconds))
    for kind, zone in zip(KINDS[2:], (None, "UTC"), strict=True):
        with suppress(pa.ArrowInvalid):
            cells[:1].cast(pa.timestamp("ns", zone))  # Arrow is slow to fail on a whole column.
            seconds = cells.cast(pa.timestamp("ns", zone)).cast("int64").to_numpy() / 1e9
            offsets = _iso_offsets(cells) if zone else None
            return Times(kind, described(0), dict.fromkeys(DATE_ORDERS, seconds), offsets)
    # There are few different dates and times of day, so each is parsed only once.
    encoded = cells.combine_chunks().dictionary_encode()
    plain = encoded.dictionary
    for pattern, replacement in moments.REWRITES:
        plain = pc.replace_substring_regex(plain, pattern, replacement)
    parts = pc.extract_regex(plain, moments.PARTS).flatten()
    dates, clocks = (part.dictionary_encode().take(encoded.indices) for part in parts)
    clock, zones = zip(*map(clock_of, clocks.dictionary.to_pylist()), strict=True)
    texts, clock_at = dates.dictionary.to_pylist(), np.asarray(clocks.indices)
    readings = {
        order: np.take([day_of(t, order) for t in texts], dates.indices) + np.take(clock, clock_at)
        for order in DATE_ORDERS
    }
    allowed = [order for order in DATE_ORDERS if table.settings.date_order in ("auto", order)]
    fails = {order: np.flatnonzero(np.isnan(readings[order]))[:1] for order in allowed}
    if all(map(len, fails.values())):
        row = int(max(fails.values())[0])
        if not (own := [order for order in DATE_ORDERS if not np.isnan(readings[order][row])]):
            raise InputError(f"{described(row)} is not a time. Write it as 2024-01-31 09:30.")
        cause = (
            f"{described(fails[own[0]][0])} is not" if own[0] in fails else "--date-order is not"
        )
        raise InputError(f"{described(row)} is {own[0]}, but {cause}. Write all dates alike.")
    is_zoned = np.take(list(map(bool, zones)), clock_at)
    kinds = np.array(KINDS, object)[2 * np.take(list(map(bool, texts)), dates.indices) + is_zoned]
    possible = {order: readings[order] for order in allowed if not len(fails[order])}
    times = Times(kinds[0], described(0), possible)
    times.has_short_years = not re.search(r"\b\d{4}\b|\d{8}", texts[0])
    if row := int((kinds != kinds[0]).argmax()):
        times.check_kind(kinds[row], described(row))
    for local in possible.values() if is_zoned.all() else ():
        # Clocks change at a quarter of an hour.
        pairs, at = np.unique(local // 900 + 1j * clock_at, return_inverse=True)
        times.offsets = np.take([offset_at(zones[int(p.imag)], p.real * 900) for p in pairs], at)
        local -= times.offsets
    return times


def _iso_offsets(cells: Any) -> Floats:
    ends = pc.binary_slice(cells.cast("binary"), -6).combine_chunks().dictionary_encode()
    zones = (re.split(b"(?=[Z+-])", end)[-1].decode() for end in ends.dictionary.to_pylist())
    offsets = np.array([offset_at(clock_of(f"00:00{zone}")[1], 0) for zone in zones])
    return offsets.take(np.asarray(ends.indices))
