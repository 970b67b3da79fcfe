"""Reading a file as a table, by what it holds and whatever it is called."""

import csv
import io
import json
import re
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from colme.data import cells, documents
from colme.data.cells import TYPED, cell_of
from colme.data.delimited import BLOCK_CHARS, delimited_blocks, delimiter_of
from colme.data.sheets import sheet_table
from colme.data.table import (
    HEAD_ROWS,
    Table,
    Wanted,
    check_size,
    columns_of,
    filled,
    table_of,
)
from colme.protocol import limits
from colme.protocol.errors import InputError
from colme.settings.table import TableSettings
from colme.system.textfile import as_text, encoding_of, open_bytes, quoted

Records = Iterator[tuple[int, documents.Record]]

MAX_LINE_BYTES = 256 * limits.MIB
PARSED_GROWTH = 16
"""How many times its size a document takes in memory."""

_JSON_START = re.compile(r'\s*(\{\s*("|$)|\[[\s\[]*(\{|$))')
_INFLUX_START = re.compile(r"#(group|datatype|default)[, ]|,result,table,")
_BETWEEN_RECORDS = re.compile(r"(?:[\s\ufeff]|(?:#|//|```|CREATE DATABASE ).*)*+")


def read_table(path: Path, wanted: Wanted, settings: TableSettings) -> Table:
    table = Table(str(path), [], None, np.empty(0), settings)
    with ExitStack() as stack:
        file = stack.enter_context(open_bytes(path))
        copy = None if path.is_file() else stack.enter_context(tempfile.TemporaryFile())
        sample, height = _survey(table.name, file, copy)
        file = copy or file
        file.seek(0)
        start = file.read(5)
        file.seek(0)
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            with _damage_reported(table.name, "a spreadsheet"):
                return sheet_table(table, io.BytesIO(file.read()), wanted)
        if settings.sheet is not None:
            raise InputError(f"{path} is not a workbook. Leave out --sheet.")
        if start == b"PAR1\x15" or path.suffix.lower() == ".parquet":
            with _damage_reported(table.name, "Parquet"):
                return _parquet_table(table, file)
        encoding = settings.encoding or encoding_of(sample)
        if not settings.encoding and "1252" in str(encoding):
            table.notes.append(f"{path}: read as {encoding}. If names look wrong, pass --encoding.")
        return _text_table(table, stack.enter_context(as_text(file, encoding)), wanted, height)


def typed_table(name: str, columns: list[tuple[Any, Any]], settings: TableSettings) -> Table:
    """From named Arrow arrays or pandas Series."""
    if not columns:
        raise InputError(f"{name} has no named columns. It needs a header and rows.")
    body = pa.table({str(at): _texts(column) for at, (_, column) in enumerate(columns)})
    header = [cells.text_of(cell_of(title)) for title, _ in columns]
    table = Table(name, header, body, np.arange(len(body)), settings, "row")
    table.drop(table.rows_like([""] * len(header)))
    return table


def _texts(column: Any) -> Any:
    with suppress(pa.ArrowException, OverflowError):
        array = column if isinstance(column, pa.ChunkedArray) else pa.array(column)
        if pa.types.is_floating(array.type) or pa.types.is_decimal(array.type):
            texts = array.cast("string" if pa.types.is_decimal(array.type) else "float64")
            return pc.binary_join_element_wise(TYPED, texts.cast("string"), "").fill_null("")
        if not (pa.types.is_boolean(array.type) or pa.types.is_duration(array.type)):
            return pc.utf8_trim_whitespace(array.cast("string")).fill_null("")
    if not isinstance(column, pa.ChunkedArray):
        return pa.array(map(cell_of, column.astype(object).where(column.notna(), None)), "string")
    return pa.array(map(cell_of, column.to_pylist()), "string")


def _survey(name: str, file: BinaryIO, copy: BinaryIO | None) -> tuple[bytes, int]:
    """Check the limits in little memory. Gives the bytes that show the encoding, and the lines."""
    sample, size, height, unbroken = b"", 0, 0, 0
    while chunk := file.read(128 * limits.KIB):
        if not sample or (sample.isascii() and not chunk.isascii()):
            sample = chunk
        ends = int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == (10 if 10 in chunk else 13)))
        size, height, unbroken = (
            size + len(chunk),
            height + ends,
            0 if ends else unbroken + len(chunk),
        )
        if unbroken > MAX_LINE_BYTES:
            raise InputError(f"{name} has a line over the limit of {MAX_LINE_BYTES:,} bytes.")
        check_size(name, height, size + unbroken * PARSED_GROWTH // 2)
        if copy:
            copy.write(chunk)
    return sample, height


@contextmanager
def _damage_reported(name: str, kind: str) -> Iterator[None]:
    """The libraries for binary formats fail in many ways on a damaged file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{name} cannot be read as {kind} ({quoted(error)}). Save it again, or as CSV."
        ) from None


def _text_table(table: Table, text: TextIO, wanted: Wanted, height: int) -> Table:
    head = [line.lstrip("\ufeff") for line in islice(text, HEAD_ROWS)]
    first = next((line for line in head if not _BETWEEN_RECORDS.fullmatch(line)), "")
    lines = enumerate(chain(head, text), 1)
    if _JSON_START.match(first):
        value = (table.settings.value_column or wanted[-1])[0]
        return _record_table(table, _json_records(table.name, "".join(head), text, value))
    if any(map(_INFLUX_START.match, head[:5])):
        return _record_table(table, _annotated_records(lines))
    if documents.LINE_PROTOCOL.fullmatch(first):
        return _record_table(table, _line_records(table.name, lines))
    table.delimiter = delimiter_of(head, wanted)
    return table_of(
        table, delimited_blocks(table.name, head, text, table.delimiter), wanted, height
    )


def _record_table(table: Table, records: Records) -> Table:
    """Every key is a column."""
    keys: dict[str, None] = {}
    lines: list[int] = []
    parts = []
    while batch := list(islice(records, 10_000)):
        keys |= dict.fromkeys(key for _, record in batch for key in record)
        lines += [line for line, _ in batch]
        check_size(table.name, len(keys) * len(lines))
        rows = [[cell_of(record.get(key)) for key in keys] for _, record in batch]
        parts.append(columns_of(rows, len(keys)))
    if not keys:
        raise InputError(f"{table.name} has no samples: it holds no records.")
    body = pa.concat_tables(parts, promote_options="default")
    table.body = pa.table({name: body[name].fill_null("") for name in body.column_names})
    table.header, table.lines = list(map(cells.text_of, keys)), np.array(lines)
    return table


def _json_records(name: str, text: str, rest: TextIO, wanted: str) -> Records:
    """One document after the other, on a line each or indented."""
    decoder, line, at, counted_to = json.JSONDecoder(), 1, 0, 0
    while True:
        at = _BETWEEN_RECORDS.match(text, at).end()  # type: ignore[union-attr]
        line, counted_to = line + text.count("\n", counted_to, at), at
        try:
            document, at = decoder.raw_decode(text, at)
            yield from ((line, record) for record in documents.records_in(document, wanted))
        except json.JSONDecodeError as error:
            check_size(name, size=len(text), growth=2 * PARSED_GROWTH)
            more = rest.read(max(BLOCK_CHARS, len(text) - at)) + rest.readline()
            if at == len(text) and not more:
                return
            if error.pos < len(text) or not more:
                line += text.count("\n", at, error.pos)
                raise InputError(f"{name}, line {line}: not valid JSON ({error.msg}).") from None
            text, at, counted_to = text[at:] + more, 0, 0
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(
                f'{name}, line {line}: {error}. Write records such as {{"agent": "a", "value": 1}}.'
            ) from None


def _line_records(name: str, lines: Iterable[tuple[int, str]]) -> Records:
    for number, line in lines:
        try:
            if not _BETWEEN_RECORDS.fullmatch(line):
                yield number, documents.line_record(line.lstrip("\ufeff"))
        except ValueError as error:
            raise InputError(f"{name}, line {number}: {error}. Mend or remove it.") from None


def _annotated_records(lines: Iterable[tuple[int, str]]) -> Records:
    """InfluxDB's CSV is a series of tables, each with its own annotations and header."""
    header: list[str] = []
    for number, line in lines:
        row = next(csv.reader([line.lstrip("\ufeff")]))
        if not filled(row) or row[0].startswith("#"):
            header = header if not filled(row) else []
        elif not header or row[1:3] == ["result", "table"]:
            header = row
        else:
            yield number, {key: cell for key, cell in zip(header, row, strict=False) if key}


def _parquet_table(table: Table, file: BinaryIO) -> Table:
    import pyarrow.parquet

    parquet = pyarrow.parquet.ParquetFile(file)
    check_size(table.name, parquet.metadata.num_rows * parquet.metadata.num_columns)
    read = parquet.read(use_threads=False).flatten()
    table = typed_table(table.name, list(zip(read.column_names, read, strict=True)), table.settings)
    table.lines += 1
    return table
