"""What a line of input says: a number, a row of a table, line protocol, or JSON."""

import csv
import json
import logging
import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from colme.data import cells, documents
from colme.data.cells import matches, name_key
from colme.data.moments import Moment, moment_of
from colme.protocol import limits
from colme.protocol.incoming import Feature, Incoming
from colme.protocol.series import Series
from colme.settings.process import StreamOptions
from colme.system.textfile import quoted

log = logging.getLogger(__name__)

MAX_DOCUMENT_CHARS = limits.MIB
MAX_ROWS_PASSED_OVER = 100
_JSON_START = re.compile(r"\{|\[($|\s*[{[]|.*[],]$)")
_MAYBE_METRIC = re.compile(r"(?i)(sensor_?)?type|kind|units?")
_COLUMN_REMEDY = "to pick a column by its header or number, pass --value-column"
_KIND_REMEDY = "; choose one with --value-column, or pass --gateway and --metric-column"
_COMMA_REMEDY = "for a decimal comma, pass --decimal comma"


class Naming(NamedTuple):
    """As much of a series' name as was given."""

    agent: str | None = None
    metric: str | None = None

    @property
    def series(self) -> Series:
        return Series(self.agent or "", self.metric or "")


class Record(NamedTuple):
    naming: Naming
    rows: list[list[float]]
    """Empty where the value is missing."""
    is_flat_list: bool = False
    """Its one row is a batch if the run turns out to have one coordinate."""
    moment: Moment | None = None
    features: dict[str, Feature] | None = None


def columns_of(records: Sequence[Record]) -> Incoming:
    """Each must have rows, all of one width."""
    if len(records) == 1 and records[0].is_flat_list:
        return Incoming.of(records[0].naming.series, np.array(records[0].rows[0]))
    each = [record for record in records for _ in record.rows]
    features = [record.features or {} for record in each]
    return Incoming(
        [record.naming.series for record in each],
        np.array([row for record in records for row in record.rows] or np.zeros((0, 1))),
        np.array([record.moment.seconds if record.moment else math.nan for record in each]),
        features=features if any(features) else None,
    )


class RecordReader:
    """Raises ValueError for a bad line. Any line that names the value columns is a header."""

    def __init__(
        self, options: StreamOptions, *, agent_first: bool, is_gateway: bool = False
    ) -> None:
        self._options = options
        self._values = options.value_column or ("value",)
        self._wanted = [*self._values, *filter(None, [options.agent_column, options.metric_column])]
        self._is_numbered = all(name.isdecimal() for name in self._wanted)
        self._missing_numbers = cells.numbers_among(options.missing)
        self._missing_words = {word.lower() for word in options.missing}
        self._agent_first, self._is_gateway = agent_first, is_gateway
        self._metric_column = options.metric_column or "metric"
        self.naming = Naming()
        """From a topic or a query, for records that do not say."""
        self.wants_features = True
        self._header: list[str] = []
        self._delimiter: str | None = None
        self._first: dict[tuple[Naming | None, str], str] = {}
        self._has_warned = self._has_warned_of_mixing = self._is_in_pieces = False
        self._takes_bare_numbers = not options.value_column and len(self._wanted) == 1
        self._widest = ""
        self._rows_under_header = 0
        self._passed_over: int | None = 0
        """Rows of other quantities, until the chosen one is seen."""
        self.header_line = ""
        self.unfinished = ""
        """The lines so far of an indented JSON document."""

    def read(self, line: str, dimensions: int | None) -> list[Record]:
        """None for a header, a comment, a blank line or the start of a document."""
        text = line.strip()
        if self._is_in_pieces and line[:1].isspace():
            raise ValueError(f"{quoted(text)} is a piece of a JSON object")
        self._is_in_pieces = False
        if self.unfinished or _JSON_START.match(text):
            return self._from_json(line, dimensions)
        if dimensions == 1 and self._takes_bare_numbers and cells.PLAIN_NUMBER.fullmatch(text):
            return [self._record(self.naming, [text])]
        if self._take_header(line) or text.startswith("#") or not text.strip(",;\t"):
            return []
        if text.startswith('"') and re.match(r'"[^"]*"\s*:', text):
            self._is_in_pieces = True
            raise ValueError(f"{quoted(text)} is a piece of a JSON object")
        if "=" in text and documents.LINE_PROTOCOL.fullmatch(text):
            return self._from_fields(documents.line_record(text), dimensions)
        if self._header:
            return self._from_fields(self._fields_of(line), dimensions)
        marks = "\t;" if self._options.decimal == "comma" else "\t;,"
        delimiter = next((mark for mark in marks if mark in text), "," if '"' in text else None)
        row = _split(text, delimiter)
        if self._is_numbered:
            self._check_gaps(line, delimiter)
            return self._from_fields({str(at): cell for at, cell in enumerate(row, 1)}, dimensions)
        if self._options.value_column or len(self._wanted) > 1:
            raise ValueError(f"no header so far names {' and '.join(self._wanted)}")
        naming = self._pop_names(row)
        if len(row) == 2 and text.endswith(" ".join(row)) and self._is_unit(row[1]):
            row = [" ".join(row)]
        try:
            record = self._record(naming, row)
        except ValueError as error:
            raise ValueError(f"{error}; {_COLUMN_REMEDY}" if len(row) > 1 else error) from None
        if record.rows and dimensions not in (None, len(row)):
            remedy = _COMMA_REMEDY if "," in cells.fitting_marks(text) else _COLUMN_REMEDY
            raise ValueError(f"{quoted(text)} has {len(row)} values, not {dimensions}; {remedy}")
        return [record]

    def _pop_names(self, row: list[str]) -> Naming:
        """The first cells of a row with no header."""
        agent, metric = self.naming
        needs_agent = self._agent_first or (self._is_gateway and agent is None)
        if len(row) > 1 and (needs_agent or (self._is_gateway and self._is_unit(row[0]))):
            agent = row.pop(0)
            if self._is_gateway:
                agent = cells.text_of(agent)
                if len(row) > 1 and self._is_unit(row[0]):
                    metric = cells.text_of(row.pop(0))
        return Naming(agent, metric)

    def _naming_in(self, fields: documents.Record) -> Naming:
        names, items, given = tuple(fields), list(fields.values()), list(self.naming)
        columns = [self._options.agent_column or "agent", self._metric_column]
        for part, column in enumerate(columns[: 1 + self._is_gateway]):
            if (found := _matches(column, names)) and (name := items[found[0]]) is not None:
                if self._is_gateway and isinstance(name, list | dict):
                    raise ValueError(f"its {column} is no name")
                given[part] = cells.text_of(str(name))
        return Naming(*given)

    def read_document(self, document: Any, dimensions: int | None) -> list[Record]:
        if isinstance(document, list) and not any(map(_has_objects, document)):
            return [self._batch(self.naming, document, dimensions)]
        try:
            found = list(documents.records_in(document, self._values[0]))
        except (TypeError, RecursionError):
            raise ValueError("this JSON holds no records") from None
        return [record for fields in found for record in self._from_fields(fields, dimensions)]

    def _is_unit(self, word: str) -> bool:
        is_missing = word.lower() in cells.MISSING or word.lower() in self._missing_words
        return not is_missing and not cells.fitting_marks(word)

    def _from_json(self, line: str, dimensions: int | None) -> list[Record]:
        if line.startswith("{") and self.unfinished.startswith("{"):
            log.warning("skipped %s, which is not a whole JSON object", quoted(self.unfinished))
            self.unfinished = ""
        text, self.unfinished = f"{self.unfinished}{line}\n", ""
        goes_on = line.rstrip().endswith((",", "{", "["))
        try:
            if not goes_on:
                return self.read_document(json.loads(text), dimensions)
        except (json.JSONDecodeError, RecursionError) as error:
            goes_on = getattr(error, "pos", 0) == len(text) and text != f"{line}\n"
        if not goes_on or len(text) > MAX_DOCUMENT_CHARS:
            self._is_in_pieces = text != f"{line}\n"
            raise ValueError(f"{quoted(text.strip())} is not valid JSON of at most 1 MiB")
        self.unfinished = text
        return []

    def _take_header(self, line: str) -> bool:
        key = name_key.__wrapped__(line)  # Lines would crowd names out of its cache.
        if name_key(self._values[0]) not in key and "value" not in key:
            return False
        for delimiter in ("\t", ";", ",", "|", None):
            names = [name.strip() for name in _split(line.lstrip("#"), delimiter)]
            # Under InfluxDB's header, --value-column names a field, which the rows hold.
            is_long = any(map(documents.QUANTITY.fullmatch, names)) and matches("value", names)
            if not all(matches(name, names) for name in self._wanted[bool(is_long) :]):
                continue
            has_data = any(map(cells.is_bare_number, names)) and not (
                names[0] and _is_stamp(names[0])
            )
            if has_data and (self._is_numbered or self._header):
                continue
            if any(len(matches(name, names)) > 1 for name in self._values):
                raise ValueError("the header names a value column twice")
            self._header, self._delimiter, self.header_line = names, delimiter, line
            self._takes_bare_numbers, self._rows_under_header = False, 0
            return True
        return False

    def _fields_of(self, line: str) -> documents.Record:
        header, row = self._header, _split(line, self._delimiter)
        if len(row) > len(header):
            raise ValueError(f"{len(row)} cells, where the header has {len(header)}")
        self._check_gaps(line, self._delimiter)
        self._rows_under_header += 1
        if self._rows_under_header <= 3 and _are_units(row):
            raise ValueError("this row holds units or types, not a sample")
        row += [""] * (len(header) - len(row))
        is_stamped = _is_stamp(header[0]) and header[0] not in self._wanted
        if (cells.SUMMARY_STAMP.search if is_stamped else cells.TOTAL.fullmatch)(row[0]):
            raise ValueError("this row is a total, not a sample")
        return dict(zip(header, map(str.strip, row), strict=True))

    def _check_gaps(self, line: str, delimiter: str | None) -> None:
        if delimiter is None:
            self._widest = cells.fuller_row(line, self._widest)

    def _from_fields(self, fields: documents.Record, dimensions: int | None) -> list[Record]:
        names, items = tuple(fields), list(fields.values())
        kinds = {
            name: str(fields[name])
            for name in _named(documents.QUANTITY.fullmatch, names)
            if fields[name]
        }
        found = {name: _matches(name, names) for name in self._wanted}
        if not found[value := self._values[0]] and (kinds or "bn" in fields):
            kind, _, field = value.rpartition(".")
            if kind and field in fields and kind in kinds.values():  # A measurement and a field.
                found[value] = _matches(field, names)
            elif self._options.value_column and not self._is_chosen(list(kinds.values())):
                return []
            else:
                found[value] = _matches("value", names) or _matches("v", names)
        for name in self._wanted:
            if len(found[name]) != 1:
                raise ValueError(f"no one field is named {name}; see --value-column")
        self._passed_over = None
        naming = self._naming_in(fields)
        for name, kind in kinds.items():
            if documents.is_label(name) or not cells.is_bare_number(kind):
                self._keep_to_one(naming, name, kind, _KIND_REMEDY)
        if (path := names[found[value][0]]).endswith(f".{value}"):
            self._keep_to_one(naming, "field", path, "; give --value-column the whole path")
        if naming.agent is None and not self._has_warned:
            self._note_sources(fields)
        if self._is_gateway and not naming.metric and not self._has_warned_of_mixing:
            self._note_mixing(naming, fields)
        values = [items[found[name][0]] for name in self._values]
        if len(values) == 1 and isinstance(values[0], list):
            return [self._batch(naming, values[0], dimensions)]
        return [self._record(naming, values, fields)]

    def _is_chosen(self, kinds: list[str]) -> bool:
        """Whether --value-column names what a row measures, or its measurement and its field."""
        value = self._values[0]
        if matches(value, kinds) or all(matches(part, kinds) for part in value.rsplit(".", 1)):
            return True
        if self._passed_over is not None:
            self._passed_over += 1
            if self._passed_over == MAX_ROWS_PASSED_OVER:
                shown = quoted(value), cells.listing(kinds)
                log.warning(
                    "no row so far measures %s, the last has %s; see --value-column", *shown
                )
        return False

    def _keep_to_one(self, naming: Naming, what: str, kind: str, remedy: str = "") -> None:
        if len(self._first) > limits.MAX_AGENTS:
            self._first.clear()
        if (first := self._first.setdefault((naming, what), kind)) != kind:
            raise ValueError(f"its {what} is {quoted(kind)}, not {quoted(first)} as before{remedy}")

    def _note_sources(self, fields: documents.Record) -> None:
        for name in _named(_is_source, tuple(fields)):
            source = str(fields[name] or "")
            if source and (first := self._first.setdefault((None, name), source)) != source:
                self._has_warned = True
                log.warning(
                    "the rows of %s and %s all go to one agent; to keep them apart, pass "
                    "--gateway and --agent-column",
                    *map(quoted, (first, source)),
                )

    def _note_mixing(self, naming: Naming, fields: documents.Record) -> None:
        for name in _named(_MAYBE_METRIC.fullmatch, tuple(fields)):
            kind = str(fields[name] or "")
            if kind and (first := self._first.setdefault((naming, name), kind)) != kind:
                self._has_warned_of_mixing = True
                log.warning(
                    "an agent's rows of %s and %s are averaged together; to keep them apart, "
                    "pass --metric-column %s",
                    *map(quoted, (first, kind, name)),
                )

    def _batch(self, naming: Naming, items: list[Any], dimensions: int | None) -> Record:
        if not all(isinstance(item, list) for item in items):
            if dimensions != 1:
                return self._record(naming, items)._replace(is_flat_list=dimensions is None)
            items = [[item] for item in items]
        return Record(naming, [row for item in items for row in self._record(naming, item).rows])

    def _record(
        self, naming: Naming, items: Sequence[Any], fields: documents.Record | None = None
    ) -> Record:
        row = []
        for place, item in enumerate(items):
            number, unit = self._number(item)
            if unit:
                self._keep_to_one(naming, f"unit {place + 1}" if place else "unit", unit)
            row.append(math.nan if number in self._missing_numbers else number)
        if not row or any(map(math.isnan, row)):
            return Record(naming, [])
        return self._with_fields(Record(naming, [row]), fields or {})

    def _with_fields(self, record: Record, fields: documents.Record) -> Record:
        wanted = (name for name in fields if self.wants_features or name.startswith("features."))
        features = {name: self._feature(fields[name]) for name in wanted}
        moment = None if fields.get("time") in (None, "") else moment_of(fields["time"])
        return record._replace(moment=moment, features=features)

    def _feature(self, item: Any) -> Feature:
        if item is None or isinstance(item, bool):
            return item
        try:
            number, unit = self._number(item)
        except ValueError:
            return str(item)
        if unit or (math.isnan(number) and str(item).strip().lower() not in self._missing_words):
            return str(item)
        return None if math.isnan(number) or number in self._missing_numbers else number

    def read_question(self, record: Any) -> Record:
        """A record that needs no value."""
        if not isinstance(record, dict):
            raise ValueError('send a record such as {"features": {...}}, or a list of them')
        fields = next(documents.records_in(record, "features"))
        return self._with_fields(Record(self._naming_in(fields), [[0.0]]), fields)

    def _number(self, item: Any) -> tuple[float, str]:
        is_plain = type(item) in (int, float, bool)
        if is_plain and abs(item) <= limits.MAX_SAMPLE:
            return float(item), ""
        if not isinstance(item, str):
            return cells.number_of(json.dumps(item), ".")
        text, decimal = item.strip(), self._options.decimal
        if text.lower() in self._missing_words:
            return math.nan, ""
        if decimal != "comma" and cells.PLAIN_NUMBER.fullmatch(text):
            return float(text), ""
        if decimal == "comma" and re.search(r"\.\d", text) and "," not in text:
            raise ValueError(f"{quoted(text)} has a point, and --decimal is comma")
        if decimal == "auto" and "," in text and re.match(cells.AMBIGUOUS_NUMBER, text):
            raise ValueError(f"{quoted(text)} could be thousands; name the mark with --decimal")
        has_comma = decimal == "auto" and "," in text and cells.fitting_marks(text) == [","]
        return cells.number_of(text, "," if decimal == "comma" or has_comma else ".")


# Every record of a stream has much the same names.
_matches = lru_cache(256)(matches)


@lru_cache(256)
def _named(test: Callable[[str], object], names: tuple[str, ...]) -> list[str]:
    return list(filter(test, names))


def _is_source(name: str) -> bool:
    return bool(re.fullmatch(r"(sensor|device|station|entity)(id|name)?|bn", name_key(name)))


def _has_objects(item: Any) -> bool:
    return isinstance(item[0] if item and isinstance(item, list) else item, dict)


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
