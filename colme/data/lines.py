"""Lines that arrive one by one as flat records: numbers, rows, InfluxDB's formats and JSON."""

import csv
import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from colme.data import cells, documents
from colme.data.cells import PLAIN_NUMBER, is_bare_number, matches, name_key
from colme.data.documents import Record
from colme.protocol import limits
from colme.settings.process import StreamOptions
from colme.settings.table import names_in
from colme.system.textfile import quoted

MAX_PREAMBLE_LINES = 1000
MAX_ROW_CHARS = 64 * limits.KIB
MAX_JSON_CHARS = limits.MAX_REQUEST_BYTES
_CHECKED_LINES = 20
_JSON_START = re.compile(r"(?s)\s*+(\{|\[\s*+($|[{[]|.*[],]\s*+$))")
_ON_ITS_OWN = re.compile(r'[^\s"\]}{[,]|[^\s"\]}].*[^,{[]')
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_PRINTED_NAN = re.compile(rf"({_STRING.pattern})|-?nan")


class Joiner:
    """Joins the lines of an indented JSON document. One that is torn gives way to what follows."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._first = self._depth = self._size = 0

    def feed(self, number: int, line: str) -> list[tuple[int, str]]:
        """The texts that are complete now, with the numbers of their first lines."""
        held = self.lines
        if not held and not (line.rstrip().endswith((",", "{", "[")) and _JSON_START.match(line)):
            return [(number, line)]
        if len(held) == 1 and held[0].rstrip().endswith(",") and _json_state(line) == "whole":
            return self.end() + self.feed(number, line)
        bare = _STRING.sub("", line)
        self._first = self._first if held else number
        self._depth += sum(map(bare.count, "{[")) - sum(map(bare.count, "}]"))
        self._size += len(line) + 1
        held.append(line)
        # To parse at every line would take the square of a long document's time.
        is_due = self._depth <= 0 or (len(held) < _CHECKED_LINES and not line[:1].isspace())
        state = _json_state("\n".join(held)) if is_due else "open"
        if state == "whole":
            self.end()
            return [(self._first, "\n".join(held))]
        if state == "open" and self._size <= MAX_JSON_CHARS:
            return []
        if len(held) == 1 or not line.startswith(("{", "[")):
            return self.end()
        held.pop()
        return self.end() + self.feed(number, line)

    def end(self) -> list[tuple[int, str]]:
        """The torn start, and any later lines that were no part of it."""
        held, self.lines, self._depth, self._size = [*enumerate(self.lines, self._first)], [], 0, 0
        return held[:1] + [line for line in held[1:] if _ON_ITS_OWN.fullmatch(line[1])]


def _loads(text: str) -> Any:
    """A device's printf writes nan for a sensor that has failed."""
    return json.loads(_PRINTED_NAN.sub(lambda m: m[1] or "NaN", text) if "nan" in text else text)


def _json_state(text: str) -> str:
    try:
        _loads(text)
    except (ValueError, RecursionError) as error:
        return "open" if getattr(error, "pos", 0) >= len(text.rstrip()) > 0 else "torn"
    return "whole"


class LineParser:
    """Raises ValueError for a bad line. A header comes before all samples, or not at all."""

    def __init__(self, options: StreamOptions, is_header: Callable[[list[str]], bool]) -> None:
        self._options, self._is_header = options, is_header
        self._value = next(iter(options.value_column), "value")
        self._chosen = [*options.value_column, *names_in(options.agent_column)]
        self._chosen += names_in(options.metric_column)
        self._is_numbered = bool(options.value_column) and all(map(str.isdecimal, self._chosen))
        self.forget_header()

    def forget_header(self) -> None:
        self.header_line = self._widest = ""
        self.has_samples = self._is_in_pieces = self._is_inherited = False
        self._header: list[str] = []
        self._tries = 0
        self._delimiter: str | None = None
        self._influx: documents.AnnotatedCsv | None = None

    def start_file(self) -> None:
        """A rotated log may have a header of its own, and else goes on under the last one."""
        self.has_samples, self._is_inherited, self._tries = False, True, 0

    def is_lone_number(self, line: str) -> bool:
        """The most common line, which needs no parsing."""
        return not (self._header or self._chosen or self._influx) and bool(
            PLAIN_NUMBER.fullmatch(line)
        )

    def parse(self, line: str) -> list[Record] | list[str]:
        """Records, or the cells of a row that has no header."""
        text = line.strip()
        self._is_in_pieces &= line[:1].isspace()
        if self._is_in_pieces or (text.startswith('"') and re.match(r'"[^"]*"\s*:', text)):
            self._is_in_pieces = True
            raise ValueError(f"{quoted(text)} is a piece of a JSON object")
        if _JSON_START.match(text):
            try:
                return self.records_of(_loads(text))
            except (json.JSONDecodeError, RecursionError):
                raise ValueError(f"{quoted(text)} is not valid JSON") from None
        if len(text) > MAX_ROW_CHARS:
            raise ValueError(f"it is longer than {MAX_ROW_CHARS:,} characters")
        if "=" in text and documents.LINE_PROTOCOL.fullmatch(text):
            return [documents.line_record(text)]
        if self._influx or documents.INFLUX_START.match(text):
            self._influx = self._influx or documents.AnnotatedCsv()
            records = self._influx.read(text)
            self.header_line = ",".join(self._influx.header)
            return records
        if line == self.header_line or not text.strip(",;\t") or self._take_header(line):
            return []
        return [] if text.startswith("#") else self._row(line, text)

    def records_of(self, document: Any) -> list[Record]:
        first = next(iter(document), None) if isinstance(document, list) else document
        if not isinstance(next(iter(first), None) if isinstance(first, list) else first, dict):
            return [{self._value: document}]
        try:
            return list(documents.records_in(document, self._value))
        except (TypeError, OverflowError, RecursionError):
            raise ValueError("this JSON holds no records") from None

    def _take_header(self, line: str) -> bool:
        self._tries += 1
        if self.has_samples or self._tries > MAX_PREAMBLE_LINES:
            return False
        if self._header and not self._is_inherited:
            if len(_split(line, self._delimiter)) > 1 or len(self._header) == 1:
                return False
            self.forget_header()  # No row fits it, so it was a stray line.
        for delimiter in ("\t", ";", ",", "|", None):
            names = [name.strip() for name in _split(line.lstrip("#"), delimiter)]
            is_data = any(map(is_bare_number, names)) and not _is_stamp(names[0] or "?")
            if self._is_header(names) and not (is_data and (self._is_numbered or self._header)):
                if len(matches(self._value, names)) > 1:
                    raise ValueError("the header names a value column twice")
                self._header, self._delimiter, self.header_line = names, delimiter, line
                self._is_inherited = False
                return True
        return False

    def _row(self, line: str, text: str) -> list[Record] | list[str]:
        header, delimiter = self._header, self._delimiter
        if not header:
            marks = "\t;" if self._options.decimal == "comma" else "\t;,"
            delimiter = next((mark for mark in marks if mark in text), "," if '"' in text else None)
        row = _split(line if header else text, delimiter)
        if not (header or self._is_numbered):
            if self._chosen:
                raise ValueError(f"no header so far names {' and '.join(self._chosen)}")
            return row
        if delimiter is None:
            self._widest = cells.fuller_row(line, self._widest)
        if not header:
            return [{str(at): cell for at, cell in enumerate(row, 1)}]
        if len(row) > len(header):
            raise ValueError(f"{len(row)} cells, where the header has {len(header)}")
        if not self.has_samples and _are_units(row):
            raise ValueError("this row holds units or types, not a sample")
        row += [""] * (len(header) - len(row))
        if header[0] not in self._chosen and name_key(header[0]) not in ("agent", "metric"):
            is_total = cells.SUMMARY_STAMP.search if _is_stamp(header[0]) else cells.TOTAL.fullmatch
            if is_total(row[0]):
                raise ValueError("this row is a total, not a sample")
        return [dict(zip(header, map(str.strip, row), strict=True))]


def _are_units(row: list[str]) -> bool:
    odd = [text for text in row if cells.TYPE_OR_RATE.fullmatch(text.strip())]
    has_data = any(re.match(r"\W*\d", text) for text in row if text not in odd)
    return not has_data and (len(odd) > 1 or "/" in "".join(odd))


@lru_cache(256)
def _is_stamp(name: str) -> bool:
    return any(kind.fullmatch(name_key(name)) for kind in (cells.TIME_NAME, cells.INDEX_NAME))


def _split(line: str, delimiter: str | None) -> list[str]:
    try:
        row = next(csv.reader([line.strip(" ")], delimiter=delimiter or " ", skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(str(error)) from None
    while row and not row[-1].strip():
        row.pop()
    return row
