"""Signs that numbers in a table are not samples: ids, counters and totals."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from colme.data.cells import SUMMARY_STAMP, TOTAL, TYPED, name_key
from colme.data.numbers import read_numbers
from colme.data.table import HEAD_ROWS, Table, bytes_of
from colme.protocol.arrays import Bools, Floats
from colme.system.wording import counted

MIN_ROWS = 3
MIN_PATTERN_ROWS = 10
"""In fewer rows, samples may rise or repeat by chance."""
MAX_NARROW_COLUMNS = 3

_IDENTIFIER = re.compile(
    r"(agent|sensor|device|station|node|site|unit|user|subject|machine|meter|name)s?(id|no|name)?|id"
)
_IF_LONG = "If so, pass --agent-column and --value-column"


def ambiguous_column(table: Table, columns: list[int]) -> tuple[int, str, str] | None:
    """A column that may not be an agent, what it may be, and the remedy if so."""
    for column in columns:
        if _IDENTIFIER.fullmatch(name_key(table.header[column])):
            return column, "may name the agents", _IF_LONG
    if len(columns) == 1:
        return columns[0], "may hold the samples of a long table", _IF_LONG
    if len(table.lines) < MIN_ROWS:
        return None
    values = _head(table, columns)
    with np.errstate(all="ignore"):
        if (index := _counter(values)) is not None:
            return columns[index], "may count rows or time", "If so, name it with --time-column"
        if (index := _identifier(values)) is not None:
            return columns[index], "holds whole numbers that may name the agents", _IF_LONG
        for index in (-1, 0):
            if _is_summary(values[:, index], np.delete(values, index, axis=1)):
                remedy = "Remove it, or choose the agents with --layout wide and --value-column"
                return columns[index], "is the sum or mean of the others", remedy
    return None


def _head(table: Table, columns: Sequence[int]) -> Floats:
    """Near enough to show what the columns hold."""
    head = pc.replace_substring(pc.utf8_ltrim(table.cells(columns, HEAD_ROWS), TYPED), ",", ".")
    is_number = pc.match_substring_regex(head, r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d\d?)?$")
    values = pc.if_else(is_number, head, None).cast("float64").to_numpy()
    return np.asarray(values.reshape(len(columns), -1).T)


def sums_up(table: Table, column: int, others: Sequence[int]) -> bool:
    """Whether a column of a wide table is the total or average of the others."""
    values = _head(table, [column, *others])
    rows = [(row[0], row[1:]) for row in values if not np.isnan(row[0])]
    return 2 * sum(_is_total(*row) for row in rows) >= len(rows)


def _is_total(value: float, parts: Floats) -> bool:
    """To the digits that it is written with."""
    if not len(parts := parts[~np.isnan(parts)]):
        return False
    slack = 0.51 / 10 ** len(np.format_float_positional(value).partition(".")[2])
    near = min(abs(value - parts.mean()), abs(value - np.median(parts))) <= max(slack, 1e-9)
    return bool(near or abs(value - parts.sum()) <= max(slack, abs(value) / 1000))


def drop_total_rows(table: Table, stamps: Sequence[int], label: int | None) -> None:
    """Those that say so in place of a time or a row's number, or in the column `label`."""
    for column in dict.fromkeys([*stamps, *([] if label is None else [label])]):
        texts = table.body[column]
        if column in stamps:  # Most are different, and few have letters other than these.
            chunks = [c for c in texts.chunks if bytes_of(c).translate(None, b"0123456789-:.+/ TZ")]
            texts = pa.chunked_array(chunks, pa.string())
            texts = texts.filter(pc.match_substring_regex(texts, "[a-zA-SU-Y]"))
        labels = pc.unique(texts)
        worded = labels.filter(pc.match_substring_regex(labels, f"(?i){SUMMARY_STAMP.pattern}"))
        if totals := [t for t in worded.to_pylist() if column in stamps or TOTAL.fullmatch(t)]:
            _drop(table, column, np.asarray(pc.is_in(table.body[column], pa.array(totals))))


def drop_total_agents(table: Table, agent: int, value: int, stamps: Sequence[int]) -> None:
    """An agent called Total, Mean or "A Total" is none if its values sum up other rows."""
    if not len(table.lines):
        return
    names = table.encoded(agent).chunks[-1].dictionary
    worded = names.filter(pc.match_substring_regex(names, f"(?i){TOTAL.pattern}$")).to_pylist()
    if not (worded := [name for name in worded if SUMMARY_STAMP.search(name)][:HEAD_ROWS]):
        return
    values, agents = read_numbers(table, [value]).values[:, 0], table.body[agent]
    labelled = np.asarray(pc.is_in(agents, pa.array(worded)))
    parts, blocks, totals = np.where(labelled, np.nan, values), labelled.cumsum(), []
    for name in worded:
        rows = np.flatnonzero(np.asarray(pc.equal(agents, name)) & ~np.isnan(values))[:5]
        fits = 0
        for row in rows:
            # All others, those just above, those just below, and those of the same time.
            groups = [~labelled, blocks == blocks[row] - 1, blocks == blocks[row]]
            groups += [pc.equal(table.body[at], table.body[at][row]) for at in stamps]
            groups += [pc.equal(agents, name.rpartition(" ")[0])]
            fits += any(_is_total(values[row], parts[np.asarray(group)]) for group in groups)
        totals += [name] * bool(2 * fits > len(rows) or not len(rows))
    if kept := [name for name in worded if name not in totals and TOTAL.fullmatch(name)]:
        table.notes.append(f"{table.name}: {kept[0]!r} sums up no other rows, so it is an agent.")
    if totals:
        are_totals = np.asarray(pc.is_in(agents, pa.array(totals)))
        _drop(table, agent, are_totals, " If that names an agent, pass --layout long.")


def _drop(table: Table, column: int, rows: Bools, remedy: str = "") -> None:
    table.notes.append(
        f"{table.place(int(rows.argmax()), column)}: left out "
        f"{counted(int(rows.sum()), 'row')} labelled as a total or average.{remedy}"
    )
    table.drop(rows)


def ends_in_totals(values: Floats) -> bool:
    """Whether the last row is the sum of those above, and stands out from them."""
    above, last = values[:-1], values[-1:]
    if len(above) < MIN_ROWS or not np.allclose(last, np.nansum(above, 0), rtol=1e-4, atol=0):
        return False
    return bool((np.abs(last) > np.abs(np.nan_to_num(above)).max(axis=0)).any())


def _counter(values: Floats) -> int | None:
    steps = np.diff(values, axis=0)
    steady = np.isclose(steps, steps[0]).all(axis=0) | (len(values) >= MIN_PATTERN_ROWS)
    rising = (steps > 0).all(axis=0) & steady
    return int(rising.argmax()) if rising.any() and not rising.all() else None


def _identifier(values: Floats) -> int | None:
    rows, width = values.shape
    has_fractions = (np.nan_to_num(values) % 1).any()
    for index in np.flatnonzero((values == np.rint(values)).all(axis=0)).tolist():
        column = values[:, index]
        kinds = len(np.unique(column))
        if kinds == rows:
            continue
        grouped = np.count_nonzero(np.diff(column)) == kinds - 1
        cyclic = (column[kinds:] == column[:-kinds]).all()
        patterned = kinds > 1 and rows >= max(MIN_PATTERN_ROWS, 2 * kinds) and (grouped or cyclic)
        placed_like_ids = index < 2 or width <= MAX_NARROW_COLUMNS
        if width == 2 or (placed_like_ids and (has_fractions or patterned)):
            return int(index)
    return None


def _is_summary(column: Floats, others: Floats) -> bool:
    spread = np.ptp(column)
    if others.shape[1] < 2 or not spread > 0:
        return False
    sums = np.nansum(others, axis=1)
    means = sums / np.isfinite(others).sum(axis=1)
    return any(np.allclose(column, of, rtol=0, atol=spread / 200) for of in (sums, means))
