"""CSV, TSV and the like."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, chain
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from colme.data.cells import fuller_row
from colme.data.table import COMMENT, Block, Wanted, filled, named_header
from colme.protocol import limits
from colme.protocol.errors import InputError

# In order of preference: a file with semicolons may hold as many decimal commas.
DELIMITERS = "\t;|, "
ONE_COLUMN = "\x1f"
SNIFFED_CHARS = 200_000
BLOCK_CHARS = limits.MIB

_WITH_COMMA = re.compile(r"[+−-]?\d+((\.\d{3})*,\d+([eE][+-]?\d+)?|(,\d{3})+(\.\d+)?)( ?[^\d,]+)?")


def delimiter_of(head: list[str], wanted: Wanted) -> str:
    """csv.Sniffer is misled by titles and by decimal commas."""
    if head and (declared := re.match(r'(?i)"?sep=(.)"?\s*$', head[0])):
        head[0] = "\n"
        return declared[1]
    sizes = accumulate(map(len, head), initial=0)
    head = [line for line, size in zip(head, sizes, strict=False) if size < SNIFFED_CHARS]
    scores: dict[str, float] = {}
    for delimiter in DELIMITERS:
        with suppress(csv.Error):
            rows = list(csv.reader(head, delimiter=delimiter, skipinitialspace=True))
            header = named_header(rows, wanted)
            if header is not None and filled(rows[header]) > 1 and delimiter != " ":
                return delimiter
            if delimiter == "," and _commas_are_in_numbers(head, scores):
                continue
            rows = [row for row in rows if filled(row)]
            widths = [len(row) for row in rows if not COMMENT.match(" ".join(row))]
            split = Counter(width for width in widths if width > 1)
            # One column may have units, as in 21.5 °C.
            if split.total() * 2 > len(widths) and (delimiter != " " or not _has_units(rows)):
                scores[delimiter] = max(split.values()) / len(widths)
            elif delimiter != " " and split.total() > 1:
                scores[delimiter] = 0.0
        if delimiter == "," and any(scores.values()):
            break
    return max(scores, key=lambda delimiter: scores[delimiter], default=ONE_COLUMN)


def _has_units(rows: list[list[str]]) -> bool:
    return len(rows[0]) == 1 and len(rows[-1]) == 2 and rows[-1][1] == rows[1][-1]


def _commas_are_in_numbers(head: list[str], others: Iterable[str]) -> bool:
    """Whether commas stand inside numbers, in one column or in those that `others` part."""
    lines = [line.strip() for line in head if line.strip()] or [","]
    if "," not in lines[0] and all(_WITH_COMMA.fullmatch(line) for line in lines if "," in line):
        return True
    for other in others:
        cells = [cell.strip() for line in lines for cell in line.split(other) if "," in cell]
        if sum(bool(_WITH_COMMA.fullmatch(cell)) for cell in cells) * 2 > len(cells):
            return True
    return False


def delimited_blocks(
    name: str, read: list[str], rest: TextIO, delimiter: str, first: int
) -> Iterator[Block]:
    """Arrow reads the blocks whose lines are all alike, and the csv module the others.

    `read` has the head, from line `first` on, and then any more that was taken from `rest`.
    """
    text, ahead, width, widest = read[0], io.StringIO(read[1], newline="\n"), 0, ""
    if delimiter == " ":
        text = re.sub(r"(?m)^# +(?=[^\d\n]*$)", "##", text)  # In "# time value", # is no column.
    while text:
        if width and (table := _regular(text, delimiter, width)):
            count = len(table)
            yield range(first, first + count), table
        else:
            count = text.count("\n") + (not text.endswith("\n"))
            # Without `strict`, an unclosed quote would swallow the rest of the file in silence.
            source = chain(io.StringIO(text, newline="\n"), ahead, rest)
            reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
            lines, rows = [], []
            try:
                while reader.line_num < count:
                    lines.append(first + reader.line_num)
                    rows.append(next(reader))
            except csv.Error as error:
                raise InputError(
                    f"{name}, line {lines[-1]}: the row cannot be read ({error}). "
                    'Close each quoted cell, and write a quote inside one as "".'
                ) from None
            if delimiter == " ":
                widest = _check_gaps(name, first, text.split("\n"), widest)
            yield lines, rows
            count, width = reader.line_num, len(rows[-1])
        first += count
        size = BLOCK_CHARS * min(1 + width // 100, 8)
        text = (ahead.read() + rest.read(size) + rest.readline()).replace("\ufeff", "")


def _check_gaps(name: str, first: int, lines: list[str], widest: str) -> str:
    """Spaces hide an empty cell, which shifts the rest. Gives the last of the fullest rows."""
    for number, line in enumerate(lines, first):
        try:
            widest = widest if COMMENT.match(line) else fuller_row(line, widest)
        except ValueError as error:
            raise InputError(f"{name}, line {number}: {error}. Write NA in it.") from None
    return widest


def _regular(text: str, delimiter: str, width: int) -> Any:
    has_odd_quotes = '"' in text and (text.count('"') % 2 or f'{delimiter} "' in text)
    if has_odd_quotes or (delimiter == " " and re.search("(?m)^ |  ", text)):
        return None
    data, types = text.encode(), {str(column): pa.string() for column in range(width)}
    with suppress(ValueError):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data), column_names=[*types]),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False),
            memory_pool=pa.system_memory_pool(),  # The default one asks for huge pages, at a cost.
        )
        if len(table) == np.count_nonzero(np.frombuffer(data, np.uint8)[:-1] == 10) + 1:
            is_padded = " " in text or "\t" in text or not text.isascii()
            return (
                pa.table([*map(pc.utf8_trim_whitespace, table)], [*types]) if is_padded else table
            )
    return None
