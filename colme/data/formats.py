"""Reading a file as a table, by what it holds and whatever it is called."""

import io
import json
import re
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from colme.data import cells, documents
from colme.data.cells import TYPED, cell_of
from colme.data.delimited import BLOCK_CHARS, DELIMITERS, delimited_blocks, delimiter_of
from colme.data.moments import kind_of_time
from colme.data.sheets import sheet_table
from colme.data.table import (
    COMMENT,
    HEAD_ROWS,
    MAX_COLUMNS,
    Table,
    Wanted,
    check_size,
    check_width,
    columns_of,
    named_header,
    table_of,
)
from colme.protocol import limits
from colme.protocol.arrays import Ints
from colme.protocol.errors import InputError
from colme.settings.table import TableSettings
from colme.system.textfile import as_text, encoding_of, open_bytes, quoted

Records = Iterator[tuple[int, documents.Record]]
LineReader = Callable[[str], list[documents.Record]]

MAX_PREAMBLE_LINES = 5000
MAX_LINE_BYTES = 256 * limits.MIB
PARSED_GROWTH = 16
"""How many times its size a document takes in memory."""
MAX_EXPANSION = 10_000
"""Of a Parquet file, from its size on the disk to that of its cells."""
MAX_SPARSE_CELLS = 20_000_000
"""Of records that each have keys of their own."""

_NO_ROWS = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]*[{[]|PK\x03\x04|PAR1|\xd0\xcf\x11\xe0")
_JSON_START = re.compile(r'\s*+(\{\s*+("|$)|\[\s*+([{[]|$))')
_BETWEEN_RECORDS = re.compile(r"(?:[\s\ufeff]|(?:#|//|```|CREATE DATABASE ).*)*+")


def file_table(path: Path, name: str, wanted: Wanted, settings: TableSettings) -> Table:
    table = Table(name, [], None, np.empty(0), settings)
    with ExitStack() as stack:
        file = stack.enter_context(open_bytes(path))
        copy = None if path.is_file() else stack.enter_context(tempfile.TemporaryFile())
        sample, height = _survey(table.name, file, copy)
        file = copy or file
        file.seek(0)
        start = file.read(5)
        file.seek(0)
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            with damage_reported(table.name, "a spreadsheet"):
                return sheet_table(table, io.BytesIO(file.read()), wanted)
        if settings.sheet is not None:
            raise InputError(f"{name} is not a workbook. Leave out --sheet.")
        if start == b"PAR1\x15" or path.suffix.lower() == ".parquet":
            with damage_reported(table.name, "Parquet"):
                return _parquet_table(table, file)
        encoding = settings.encoding or encoding_of(sample)
        if not settings.encoding and "1252" in str(encoding):
            table.notes.append(f"{name}: read as {encoding}. If names look wrong, pass --encoding.")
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
    sample, size, height, unbroken, has_rows = b"", 0, 0, 0, True
    separators = np.zeros(len(DELIMITERS), np.int64)
    while chunk := file.read(MAX_COLUMNS):
        has_rows = has_rows if sample else not _NO_ROWS.match(chunk)
        if not sample or (sample.isascii() and not chunk.isascii()):
            sample = chunk
        end = b"\n" if 10 in chunk else b"\r"
        ends = int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == end[0]))
        size, height = size + len(chunk), height + ends
        unbroken = 0 if ends else unbroken + len(chunk)
        if has_rows:  # Only a line that spans chunks can have too many.
            separators += _separators(chunk[: chunk.find(end)] if ends else chunk)
            check_width(name, int(separators.max()))
            separators = _separators(chunk[chunk.rfind(end) :]) if ends else separators
        if unbroken > MAX_LINE_BYTES:
            raise InputError(f"{name} has a line over the limit of {MAX_LINE_BYTES:,} bytes.")
        check_size(name, height, size + unbroken * PARSED_GROWTH // 2)
        if copy:
            copy.write(chunk)
    return sample, height


def _separators(data: bytes) -> Ints:
    return np.array([*map(data.count, DELIMITERS.encode())])


@contextmanager
def damage_reported(name: str, kind: str) -> Iterator[None]:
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
        value = (table.settings.value_column or ("value",))[0]
        return _record_table(table, _json_records(table.name, "".join(head), text, value))
    if any(map(documents.INFLUX_START.match, head[:5])):
        return _record_table(table, _line_records(table.name, lines, documents.AnnotatedCsv().read))
    if documents.LINE_PROTOCOL.fullmatch(first):
        return _record_table(table, _line_records(table.name, lines, _point))
    head += text.readlines(BLOCK_CHARS // 2)
    skipped = _preamble_lines(head[:MAX_PREAMBLE_LINES], wanted)
    head, more = head[skipped : skipped + HEAD_ROWS], head[skipped + HEAD_ROWS :]
    table.delimiter = delimiter_of(head, wanted)
    blocks = delimited_blocks(
        table.name, ["".join(head), "".join(more)], text, table.delimiter, skipped + 1
    )
    return table_of(table, blocks, wanted, height)


def _preamble_lines(lines: list[str], wanted: Wanted) -> int:
    """Enough of a long preamble to bring the header near the top."""
    rows = ((at, line) for at, line in enumerate(lines) if line.strip() and not COMMENT.match(line))
    first, word = next(rows, (0, "")), wanted[0][0].casefold()
    named = (
        at
        for at, line in chain([first], rows)
        if word in line.casefold() and named_header([re.split("[\t;|,]", line)], wanted[:2]) == 0
    )
    start = next(named, first[0])
    return start - 10 if start > HEAD_ROWS // 4 else 0


def _record_table(table: Table, records: Records) -> Table:
    """Every key is a column."""
    keys: dict[str, None] = {}
    lines: list[int] = []
    parts, fields = [], 0
    while batch := list(islice(records, 10_000)):
        keys |= dict.fromkeys(key for _, record in batch for key in record)
        lines += [line for line, _ in batch]
        fields += sum(len(record) for _, record in batch)
        check_width(table.name, len(keys))
        if len(keys) * len(lines) > max(MAX_SPARSE_CELLS, 100 * fields):
            raise InputError(
                f"{table.name} has {len(keys):,} keys in {len(lines):,} records, over the limit "
                'for so few in each. Write records such as {"agent": "a", "value": 1}.'
            )
        check_size(table.name, len(keys) * len(lines))
        rows = [[cell_of(record.get(key)) for key in keys] for _, record in batch]
        parts.append(columns_of(rows, len(keys)))
    if not keys:
        raise InputError(f"{table.name} has no samples: it holds no records.")
    body = pa.concat_tables(parts, promote_options="default")
    table.body = pa.table({name: body[name].fill_null("") for name in body.column_names})
    table.header = [cells.text_of(key.encode(errors="replace").decode()) for key in keys]
    table.lines = np.array(lines)
    return table


def _json_records(name: str, text: str, rest: TextIO, wanted: str) -> Records:
    """One document after the other, on a line each or indented."""
    decoder, line, at, counted_to = json.JSONDecoder(), 1, 0, 0
    while True:
        at = _BETWEEN_RECORDS.match(text, at).end()  # type: ignore[union-attr]
        line, counted_to = line + text.count("\n", counted_to, at), at
        try:
            document, at = decoder.raw_decode(text, at)
            rows = documents.records_in(_as_rows(document, wanted), wanted)
            yield from ((line, record) for record in rows)
        except json.JSONDecodeError as error:
            check_size(name, size=len(text), growth=2 * PARSED_GROWTH)
            more = rest.read(max(BLOCK_CHARS, len(text) - at)) + rest.readline()
            if at == len(text) and not more:
                return
            if error.pos < len(text) or not more:
                line += text.count("\n", at, error.pos)
                raise InputError(f"{name}, line {line}: not valid JSON ({error.msg}).") from None
            text, at, counted_to = text[at:] + more, 0, 0
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            remedy = ' Write records such as {"agent": "a", "value": 1}.' * (
                "answered" not in str(error)
            )
            raise InputError(f"{name}, line {line}: {error}.{remedy}") from None


def _as_rows(document: Any, wanted: str) -> Any:
    """Records, from the other ways in which pandas and its like write a whole table."""
    if isinstance(document, dict) and document.keys() == {"schema", "data"}:
        return document["data"]
    if isinstance(document, dict) and document.keys() == {"columns", "index", "data"}:
        names = [_index_name(map(str, document["index"])) or "index", *document["columns"]]
        pairs = zip(document["index"], document["data"], strict=True)
        return {"columns": names, "data": [[label, *row] for label, row in pairs]}
    parts = list(document.values()) if isinstance(document, dict) else document
    kinds = set(map(type, parts)) if isinstance(parts, list) else set()
    if kinds == {list} and not any(isinstance(cell, dict | list) for p in parts for cell in p[:1]):
        if isinstance(document, dict):
            return [dict(zip(document, row, strict=True)) for row in _padded(parts)]
        has_header = not any(cells.fitting_marks(str(cell)) for cell in parts[0])
        names = parts[0] if has_header else [*map(str, range(1, max(map(len, parts)) + 1))]
        return {"columns": names, "data": parts[has_header:]}
    if kinds == {dict} and isinstance(document, dict):
        if index := _index_name(document) or "index" * all(wanted in row for row in parts):
            return [{index: label} | row for label, row in document.items()]
        labels = dict.fromkeys(chain(*parts))
        if index := _index_name(labels) or "index" * (wanted in document):
            rows: dict[str, Any] = {label: {index: label} for label in labels}
            for name, column in document.items():
                for label, cell in column.items():
                    rows[label][name] = cell
            return list(rows.values())
    return document


def _padded(columns: list[list[Any]]) -> Iterator[tuple[Any, ...]]:
    check_size("This JSON", 4 * len(columns) * max(map(len, columns)))
    return zip_longest(*columns)


def _index_name(labels: Iterable[str]) -> str | None:
    """What to call keys that number rows or give their times."""
    first = list(islice(labels, 10))
    if first and all(label.isdecimal() and len(label) < 9 for label in first):
        return "index"
    return "time" if first and all(s.isdecimal() or kind_of_time(s) for s in first) else None


def _line_records(name: str, lines: Iterable[tuple[int, str]], read: LineReader) -> Records:
    for number, line in lines:
        try:
            yield from ((number, record) for record in read(line.lstrip("\ufeff")))
        except ValueError as error:
            raise InputError(f"{name}, line {number}: {error}. Mend it, or export again.") from None


def _point(line: str) -> list[documents.Record]:
    return [] if _BETWEEN_RECORDS.fullmatch(line) else [documents.line_record(line)]


def _parquet_table(table: Table, file: BinaryIO) -> Table:
    import pyarrow.parquet

    about = pyarrow.parquet.read_metadata(file)
    most = MAX_EXPANSION * file.seek(0, io.SEEK_END) + 64 * limits.MIB
    check_width(table.name, about.num_columns)

    def check(size: int) -> None:
        if size > most:
            raise InputError(f"{table.name} unpacks to over the limit of {most:,} bytes.")
        check_size(table.name, about.num_rows * len(leaves), size, growth=6)

    leaves = {at: leaf for at, leaf in enumerate(about.schema) if not leaf.max_repetition_level}
    chunks = [about.row_group(g).column(at) for g in range(about.num_row_groups) for at in leaves]
    size = sum(chunk.total_uncompressed_size for chunk in chunks)
    check(size := size + about.num_rows * sum(max(8, leaf.length) for leaf in leaves.values()))
    # One long text may stand for all of a column's cells, so their size is known only from this.
    coded = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
    parquet = pyarrow.parquet.ParquetFile(file, read_dictionary=list(coded))
    read = parquet.read([leaf.path for leaf in leaves.values()], use_threads=False)
    while any(pa.types.is_struct(column.type) for column in read):
        read = read.flatten()
    for part in (
        p for column in read if pa.types.is_dictionary(column.type) for p in column.chunks
    ):
        size += pc.sum(pc.binary_length(part.dictionary).take(part.indices)).as_py() or 0
    check(size)
    table = typed_table(table.name, list(zip(read.column_names, read, strict=True)), table.settings)
    table.lines += 1
    return table
