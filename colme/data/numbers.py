"""Columns as numbers, with a decimal mark that the whole table must agree on."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from colme.data.cells import (
    AMBIGUOUS_NUMBER,
    ANSWERS,
    CODED_NUMBER,
    MISSING,
    OTHER_MARK,
    TYPED,
    fitting_marks,
    number_of,
    text_of,
)
from colme.data.table import HEAD_ROWS, Table, any_has, bytes_of
from colme.protocol.arrays import Array, Floats
from colme.protocol.errors import InputError
from colme.protocol.limits import MAX_SAMPLE
from colme.system.textfile import quoted

_WORDS = {".": "point", ",": "comma"}
# Beside bare numbers, these are a scale or a slip of the finger, and no unit.
_NO_UNIT = re.compile(r"[kKMGBTeEOoIl]|[MB]il|Tri|mn|bn|thousand|[mb]illion")


class Numbers(NamedTuple):
    values: Floats
    """A row for each of the table's, with NaN for what is missing."""
    codes: Array | None = None
    """If any has a unit, each one's place in `units`, where 0 is none."""
    units: Sequence[str] = ()


def read_numbers(table: Table, columns: Sequence[int], *, one_unit: bool = False) -> Numbers:
    cells = table.texts(columns)

    def place(text: str) -> str:
        column, row = divmod(pc.index(cells, text).as_py(), len(table.lines))
        return table.place(row, columns[column])

    if (answers := _answers(table, columns)) is not None:
        return Numbers(answers.reshape(len(columns), -1).T)
    if table.settings.missing:  # A word such as "n,a" or "9,999" must not decide the mark.
        cells = table.cells(columns)
    mark, source = _decimal_mark(table, cells, place)
    if not any_has(cells, OTHER_MARK[mark]):
        if (values := _plain_floats(table, cells, mark)) is None:
            values = _plain_floats(table, table.cells(columns), mark)
        if values is not None:
            return Numbers(values.reshape(len(columns), -1).T)
    cells = table.cells(columns)
    is_plain = pc.match_substring_regex(cells, rf"^-?\d{{1,40}}(\{mark}\d+)?$")
    values = _floats(pc.if_else(is_plain, cells, None), mark)
    odd = np.flatnonzero(pc.invert(is_plain).fill_null(False))
    encoded = cells.take(odd).combine_chunks().dictionary_encode()
    missing = {"", *map(str.lower, table.settings.missing)}
    read, note = [], None
    for text in encoded.dictionary.to_pylist():
        try:
            read.append(number_of("" if text_of(text).lower() in missing else text, mark))
        except ValueError as error:
            flag = f"--missing {quoted(text_of(text))}"
            problem = f"{error}. Write the number alone, or skip it with {flag}."
            if fitting_marks(text) == [OTHER_MARK[mark]]:
                problem = (
                    f"{quoted(text)} has a decimal {_WORDS[OTHER_MARK[mark]]}, but {source}. "
                    "Use one decimal mark throughout, and name it with --decimal."
                )
            raise InputError(f"{place(text)}: {problem}") from None
        if not note and OTHER_MARK[mark] in text and re.match(AMBIGUOUS_NUMBER, text):
            note = f"{place(text)}: {quoted(text)} was read as thousands, since {source}."
            table.notes.append(note)
    codes = np.asarray(encoded.indices)
    values[odd] = np.array([number for number, _ in read])[codes]
    names, kinds = np.unique(["", *(unit for _, unit in read)], return_inverse=True)
    units = np.zeros(len(values), np.int32)
    units[odd] = kinds[1:][codes]
    grid, units_at = values.reshape(len(columns), -1).T, units.reshape(len(columns), -1).T
    if one_unit:
        common_unit(table, columns, np.where(np.isnan(grid), -1, units_at), names.tolist())
    return Numbers(grid, units_at if len(names) > 1 else None, names.tolist())


def _answers(table: Table, columns: Sequence[int]) -> Floats | None:
    """Yes and no as 1 and 0, if there is nothing else: among readings, "no" is not a zero."""
    head = table.cells(columns[:1], HEAD_ROWS).drop_null()
    if not len(head) or text_of(head[0].as_py()).lower() not in ANSWERS:
        return None
    encoded = table.cells(columns).combine_chunks().dictionary_encode(null_encoding="encode")
    meaning = ANSWERS | dict.fromkeys([*MISSING, *map(str.lower, table.settings.missing)], np.nan)
    words = [text_of(cell or "").lower() for cell in encoded.dictionary.to_pylist()]
    if not meaning.keys() >= set(words):
        return None
    return np.array([meaning[word] for word in words], np.float64).take(np.asarray(encoded.indices))


def _plain_floats(table: Table, cells: Any, mark: str) -> Floats | None:
    with suppress(pa.ArrowInvalid):
        values = _floats(cells if table.delimiter else pc.utf8_ltrim(cells, TYPED), mark)
        if max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)) <= MAX_SAMPLE:
            return values
    return None


def _floats(cells: Any, mark: str) -> Floats:
    values, start = np.empty(len(cells)), 0
    for chunk in cells.chunks:  # All at once would take twice the memory.
        if mark == ",":  # Many times faster than replacing in each cell.
            buffers = [*chunk.buffers()[:2], pa.py_buffer(bytes_of(chunk).replace(b",", b"."))]
            chunk = pa.Array.from_buffers(chunk.type, len(chunk), buffers, offset=chunk.offset)
        values[start : start + len(chunk)] = chunk.cast("float64").to_numpy(zero_copy_only=False)
        start += len(chunk)
    return values


def _decimal_mark(table: Table, cells: Any, place: Callable[[str], str]) -> tuple[str, str]:
    """The mark, and what shows it."""
    if (decimal := table.settings.decimal) != "auto":
        return "." if decimal == "point" else ",", f"--decimal is {decimal}"
    # Semicolons are what spreadsheets write where a point separates thousands.
    if table.delimiter != ";" and not any_has(cells, ","):
        return ".", ""
    head = cells[: 100 * HEAD_ROWS]
    # A pressure such as 10132,1 shows its code only by the company that it keeps.
    has_codes = table.delimiter == "," and any(re.match(CODED_NUMBER, t) for t in table.row(0))
    coded = pc.match_substring_regex(head, r"^[+-]?\d+,\w(,|$)" if has_codes else CODED_NUMBER)
    for text in head.filter(coded)[:1].to_pylist():
        raise InputError(
            f"{place(text)}: {quoted(text)} looks like a value and a quality code. Give each a "
            "column of its own, or pass --decimal comma if it is one number."
        )
    for chunk in cells.chunks:
        marked = chunk.filter(pc.match_substring_regex(chunk, f"^[^{TYPED}]*[.,]"))
        for text in marked.filter(
            pc.invert(pc.match_substring_regex(marked, AMBIGUOUS_NUMBER))
        ).to_pylist():
            if len(marks := fitting_marks(text)) == 1:
                where = re.findall(rf"{table.unit} \d+", place(text))[-1]
                return marks[0], f"{where} has {quoted(text_of(text))}"
    for text in pc.unique(
        cells.filter(pc.match_substring_regex(cells, AMBIGUOUS_NUMBER))
    ).to_pylist():
        if "," in text or table.delimiter == ";":
            raise InputError(
                f"{place(text)}: {quoted(text)} could be "
                f"{'a list' if text.count(',') > 1 else 'a fraction'} or thousands, and no other "
                "cell shows which. Name the decimal mark: --decimal point or --decimal comma."
            )
    return ".", ""


def common_unit(table: Table, columns: Sequence[int], codes: Array, names: Sequence[str]) -> str:
    """`codes` has a place in `names` for each cell of these columns, or -1 to pass it over."""
    used = [code for code in np.unique(codes).tolist() if code >= 0]
    named = [names[code] for code in used if code]
    if len(named) > 1 or (len(used) > 1 and _NO_UNIT.fullmatch(named[0])):
        spots = sorted(divmod(int((codes == code).argmax()), len(columns)) for code in used[-2:])
        first, second = (quoted(table.row(row)[columns[at]]) for row, at in spots)
        raise InputError(
            f"{table.place(spots[1][0], columns[spots[1][1]])}: {second} has another unit than "
            f"{first} on {table.unit} {table.lines[spots[0][0]]}. Units are never converted; "
            "export in one, or choose columns that share one with --value-column."
        )
    if len(used) > 1:
        table.notes.append(f"{table.place(None, columns[0])}: only some cells are in {named[0]}.")
    table.units += named
    return "".join(named)
