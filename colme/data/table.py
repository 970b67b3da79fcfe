"""A table of any format: a header, found below any title, and Arrow columns of text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import chain, filterfalse, zip_longest
from statistics import median_low
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from colme.data import cells as cell
from colme.data.cells import is_bare_number, name_key, text_of
from colme.protocol.arrays import Array, Bools
from colme.protocol.errors import InputError
from colme.settings.table import TableSettings
from colme.system.resources import GIB, machine_bytes
from colme.system.textfile import quoted

Row = Sequence[str]
Block = tuple[Any, Any]
"""Line numbers, and a list of rows or an Arrow table."""
Wanted = Sequence[Sequence[str]]
"""Sets of column names. A row that holds all of one set is surely the header."""

HEAD_ROWS = 200
SAMPLED_CELLS = 40
MAX_COLUMNS = 2**16
MAX_CELLS = 500_000_000
MAX_BYTES = 4 * GIB
COMMENT = re.compile(r"(#.|% |//|```|TOA5$)")


def check_size(name: str, cells: int = 0, size: int = 0, growth: int = 2) -> None:
    """Refuse input before it is read. Each byte of its `size` takes `growth` in memory."""
    if cells > MAX_CELLS or size > MAX_BYTES:
        limit = f"{MAX_CELLS:,} cells" if cells > MAX_CELLS else f"{MAX_BYTES // GIB} GiB, unpacked"
        raise InputError(f"{name} is over the limit of {limit}. Use a part of it.")
    if (needed := 20 * cells + growth * size) > GIB / 8 and needed > (memory := machine_bytes()):
        raise InputError(
            f"{name} needs more memory than the limit here, {memory / GIB:.1f} GiB. "
            "Use a part of it."
        )


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{name} is over the limit of {MAX_COLUMNS:,} columns. Write a row for each sample."
        )


class NoValuesError(InputError):
    """A table lacks the column that --value-column names."""


@dataclass
class Table:
    name: str
    header: list[str]
    body: Any
    """Cells have no spaces around them, and an empty one is ""."""
    lines: Array
    settings: TableSettings
    unit: str = "line"
    delimiter: str = ""
    header_line: int | None = None
    """None where the format itself names the columns."""
    preamble: Sequence[tuple[int, Row]] = ()
    notes: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    """Those that were dropped from numbers."""
    units_below: dict[str, str] = field(default_factory=dict)
    """By column, from a row under the header."""
    _encoded: dict[int, Any] = field(default_factory=dict)

    def cells(self, columns: Iterable[int], rows: int | None = None) -> Any:
        """One column after the other, with nulls for the common spellings of "missing"."""
        cells = self.texts(columns, rows)
        missing = pc.is_in(cells, self._missing)
        return pc.if_else(missing, None, cells) if pc.any(missing).as_py() else cells

    def texts(self, columns: Iterable[int], rows: int | None = None) -> Any:
        chunks = [chunk for at in columns for chunk in self.body.column(at)[:rows].chunks]
        return pa.chunked_array(chunks, pa.string())

    def samples(self, column: int) -> list[str]:
        """The first cells that are not missing, however far down they are."""
        head = self.cells([column], SAMPLED_CELLS).drop_null()
        return list((head or self.cells([column]).drop_null()[:SAMPLED_CELLS]).to_pylist())

    @property
    def agent_name(self) -> str:
        return "/".join(self.settings.agent_columns) or "agent"

    def append(self, name: str, cells: Any) -> None:
        self.body, self.header = self.body.append_column(name, cells), [*self.header, name]

    def join_names(self) -> None:
        """Several columns that name the agent, or the metric, become one more."""
        for part in ("agent", "metric"):
            if isinstance(names := getattr(self.settings, f"{part}_column"), tuple):
                parts = [self.body[self.require(name, f"--{part}-column")] for name in names]
                whole = pc.binary_join_element_wise(*parts, "/")
                self.append("/".join(names), pc.replace_substring_regex(whole, "^/+$", ""))
                self.settings = self.settings.model_copy(update={f"{part}_column": self.header[-1]})

    def encoded(self, column: int) -> Any:
        """A column as codes, of which the last chunk has the whole dictionary."""
        if column not in self._encoded:
            self._encoded[column] = self.body[column].dictionary_encode()
        return self._encoded[column]

    @cached_property
    def _missing(self) -> Any:
        words = {*cell.MISSING, *self.settings.missing}
        return pa.array({case(word) for word in words for case in (str, str.upper, str.capitalize)})

    def row(self, index: int) -> list[str]:
        return [column[index].as_py() for column in self.body.columns]

    def drop(self, rows: Bools) -> None:
        if rows.any():
            self.body, self.lines = self.body.filter(~rows), self.lines[~rows]
            self._encoded.clear()

    def release(self) -> None:
        self.body, self._encoded = None, {}
        pa.default_memory_pool().release_unused()

    def rows_like(self, row: Row) -> Bools:
        alike = []
        for column, text in zip(self.body.columns, row, strict=False):
            if not pc.any(same := pc.equal(column, text)).as_py():
                return np.zeros(len(self.lines), bool)
            alike.append(same)
        return np.asarray(reduce(pc.and_, alike))

    def place(self, row: int | None = None, column: int | None = None) -> str:
        """A cell's place for a message; by default the header's."""
        line = self.header_line if row is None else self.lines[row]
        parts = [self.name] if line is None else [self.name, f"{self.unit} {line}"]
        return ", ".join(parts if column is None else [*parts, f"column {self.label(column)}"])

    def label(self, column: int) -> str:
        named = column < len(self.header) and self.header[column]
        return quoted(named) if named else str(column + 1)

    def find(self, name: str) -> int | None:
        found = cell.matches(name, self.header)
        if len(found) > 1:
            raise InputError(
                f"{self.place()}: columns {found[0] + 1} and {found[1] + 1} are both called "
                f"{quoted(name)}. Rename one, or give its whole name, as in {self.label(found[1])}."
            )
        return found[0] if found else None

    def require(self, name: str, flag: str) -> int:
        if (column := self.find(name)) is None:
            names = [name for name in self.header if name]
            raise (NoValuesError if flag == "--value-column" else InputError)(
                f"{self.place()}: no column is called {quoted(name)}."
                f"{cell.did_you_mean(name, names)} Choose among {cell.listing(names)} with {flag}."
            )
        return column


def columns_of(rows: Sequence[Row], width: int) -> Any:
    padded = (row if len(row) == width else [*row, *[""] * width][:width] for row in rows)
    columns = list(zip(*padded, strict=True)) or [()] * width
    trimmed = (pc.utf8_trim_whitespace(pa.array(cells, pa.string())) for cells in columns)
    return pa.table(list(trimmed), list(map(str, range(width))))


def table_of(empty: Table, blocks: Iterator[Block], wanted: Wanted, height: int = 0) -> Table:
    """Fill `empty` from rows among which the header is. The first block is a list of rows."""
    table, (lines, rows) = empty, next(blocks, ([], []))
    check_width(table.name, max(map(len, rows), default=0))
    start = _first_numbered_row(rows, table.settings)
    at = start if start is not None else named_header(rows, wanted)
    if at is None and (at := _likely_header(rows)) is None:
        raise InputError(f"{table.name} is empty. It needs a header and rows.")
    table.header_line, table.preamble = lines[at], list(zip(lines[:at], rows, strict=False))
    if any(map(filled, rows[:at])):
        table.notes.append(f"{table.name}: skipped the text above {table.unit} {lines[at]}.")
    table.header = [text_of(re.sub("^(##|[#%] (?=[a-z]))", "", name)) for name in rows[at]]
    if start is None:
        start = _stack_header(table, rows, at) + 1
    else:
        table.header = [str(number + 1) for number in range(max(map(len, rows[at:])))]
    while not table.header[-1] and len(table.header) > 1:
        table.header.pop()
    check_size(table.name, height * len(table.header))
    numbers, parts = [], []
    block: Block
    for block in chain([(lines[start:], rows[start:])], blocks):
        numbers.append(block[0])
        parts.append(_fitted(table, block, len(rows[at])))
    table.body, table.lines = pa.concat_tables(parts), _line_numbers(numbers)
    unwanted = table.rows_like([""] * len(table.header))
    for row in _marked_rows(table.body[0]):
        unwanted[row] = _is_remark(table.row(row), table.delimiter)
    table.drop(unwanted)
    return table


def _line_numbers(parts: list[Sequence[int]]) -> Array:
    parts = [part for part in parts if part] or [[]]
    count = sum(map(len, parts))
    if count and parts[-1][-1] - parts[0][0] + 1 == count:
        return np.arange(parts[0][0], parts[0][0] + count, dtype=np.int32)
    return np.fromiter(chain(*parts), np.int32, count)


def filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def named_header(rows: Sequence[Row], wanted: Wanted) -> int | None:
    """The first of the fullest rows that hold the wanted names."""
    worded = (row if re.search(r"[^\d.,+-]", "".join(row)) else () for row in rows[:HEAD_ROWS])
    keys = [set(map(name_key, filterfalse(is_bare_number, row))) for row in worded]
    for names in wanted:
        found = [at for at, row in enumerate(keys) if row.issuperset(map(name_key, names))]
        if found := [at for at in found if not _is_below_header(rows, at)]:
            return found[0] if len(names) > 1 else max(found, key=lambda at: filled(rows[at]))
    return None


def _is_below_header(rows: Sequence[Row], at: int) -> bool:
    """A row of samples may hold a wanted name too, as that of its quantity."""
    titles = (row for row in rows[:at] if not (_holds_data(row) or COMMENT.match("".join(row))))
    return _holds_data(rows[at]) and any(filled(row) >= filled(rows[at]) for row in titles)


def _stack_header(table: Table, rows: Sequence[Row], at: int) -> int:
    """Take a header of two rows if --value-column needs both. Gives the header's last row."""
    asked = table.settings
    for top in (at - 1, at) if asked.value_column else ():
        if not 0 <= top < len(rows) - 1 or _holds_data([*rows[top], *rows[top + 1]]):
            continue
        pairs = list(zip_longest(*(map(text_of, row) for row in rows[top : top + 2]), fillvalue=""))
        names, value = (
            [" ".join(dict.fromkeys(pair)).strip() for pair in pairs],
            asked.value_column[0],
        )
        # A merged cell has its text in the first of its columns.
        upper, lower = map(list, zip(*pairs, strict=True))
        for column in range(1, len(upper)):
            upper[column] = upper[column] or upper[column - 1]
        for kinds, agents in ((lower, upper), (upper, lower)):
            own = {
                column: agents[column] for column in cell.matches(value, kinds) if agents[column]
            }
            if len(set(own.values())) > 1 == len(asked.value_column) and not asked.agent_column:
                table.header = [own.get(column, name) for column, name in enumerate(names)]
                update = {"layout": "wide", "value_column": tuple(own.values())}
                table.settings = asked.model_copy(update=update)
                return top + 1
        if cell.matches(value, names) and not cell.matches(value, table.header):
            table.header = names
            return top + 1
    return at


def bytes_of(chunk: Any) -> bytes:
    """Arrow keeps a chunk's cells end to end, so one look at the bytes clears most chunks."""
    return bytes(chunk.buffers()[2] or b"")


def any_has(cells: Any, mark: str) -> bool:
    suspects = (chunk for chunk in cells.chunks if mark.encode() in bytes_of(chunk))
    return any(pc.any(pc.match_substring(chunk, mark)).as_py() for chunk in suspects)


def _marked_rows(first: Any) -> Any:
    marks = [pc.starts_with(first, mark) for mark in "#%`" if any_has(first, mark)]
    return np.flatnonzero(reduce(pc.or_, marks)).tolist() if marks else []


def _is_remark(row: Row, delimiter: str) -> bool:
    """#7 may be an agent, and "# 7" too if a number follows."""
    is_marked = row[0].startswith(("# ", "% ", "##", "```")) or (filled(row) == 1 < len(row))
    return (is_marked and not any(map(is_bare_number, row))) or (delimiter, row[0]) == (" ", "#")


def _fitted(table: Table, block: Block, header_cells: int) -> Any:
    """As wide as the header. Beyond it there may only be remarks beside a spreadsheet's table."""
    (lines, rows), width = block, len(table.header)
    if not isinstance(rows, list) and (
        rows.num_columns < width or any(pc.max(extra).as_py() for extra in rows.columns[width:])
    ):
        rows = list(zip(*rows.to_pydict().values(), strict=True))
    if isinstance(rows, list):
        for line, row in zip(lines, rows, strict=True):
            if len(row) > width and filled(row[width:]) and not _is_remark(row, table.delimiter):
                is_ragged = table.delimiter and len(row) != header_cells
                if is_ragged or any(map(is_bare_number, row[width:])):
                    raise InputError(
                        f"{table.name}, {table.unit} {line}, column {width + 1}: the row has more "
                        f"cells than the {width} in the header on {table.unit} {table.header_line}."
                        " Name each column there, and put cells that hold a separator in quotes."
                    )
        rows = columns_of(rows, width)
    return rows.select(range(width))


def _first_numbered_row(rows: Sequence[Row], settings: TableSettings) -> int | None:
    """Where the rows start, if the columns are chosen by number and so there is no header."""
    chosen = [
        *settings.value_column,
        *settings.time_columns,
        *settings.agent_columns,
        *settings.metric_columns,
    ]
    if not settings.value_column or not all(re.fullmatch("[1-9][0-9]{0,5}", n) for n in chosen):
        return None
    usual = median_low([len(row) for row in rows if row] or [0])
    for at, row in enumerate(rows):
        values = [row[int(n) - 1] for n in settings.value_column if int(n) <= len(row)]
        # A logger's preamble has numbers too, as in "Interval;6".
        is_preamble = 0 < len(row) < usual and not re.match(r"\W*\d", row[0])
        if any(map(cell.fitting_marks, values)) and not (is_preamble or COMMENT.match(row[0])):
            is_stamped = cell.TIME_NAME.fullmatch(name_key(row[0]))
            are_names = set(chosen) <= set(row) and (settings.layout == "wide" or is_stamped)
            return None if are_names else at
    return None


def _holds_data(row: Row) -> bool:
    return any(is_bare_number(text) or text.strip().lower() in cell.MISSING - {""} for text in row)


def _likely_header(rows: Sequence[Row]) -> int | None:
    """The fullest row of names before the data, or else the first row as full as most are."""
    counts = {at: n for at, row in enumerate(rows) if (n := filled(row))}
    comments = {at for at in counts if COMMENT.match(rows[at][0]) and _is_comment(rows, at)}
    if not (tally := Counter(n for at, n in counts.items() if at not in comments)):
        return None
    usual = max(tally, key=lambda count: (count > 1, tally[count], count))
    first_full = next(at for at, n in counts.items() if n >= usual and at not in comments)
    # A logger's preamble has numbers too, as in "Interval;6".
    data_from = 0 if _holds_data(rows[first_full]) else first_full
    # A header may be commented out.
    header = next((at for at in sorted(comments) if counts[at] == usual and at < first_full), None)
    size = 0
    for at, count in counts.items():
        if at not in comments and at >= data_from and _holds_data(rows[at]):
            if size >= min(usual, 2):
                return header
            if count + (not text_of(rows[at][0])) >= usual:
                return header if header is not None and not size and usual > 1 else at
        elif at not in comments and count > size:
            header, size = at, count
    return header


def _is_comment(rows: Sequence[Row], at: int) -> bool:
    """A row that starts with #7 is data if it has a number and is as long as the last."""
    is_like_data = len(rows[at]) == len(rows[-1]) and _holds_data(rows[at])
    return rows[at][0].endswith("TOA5") or not is_like_data
