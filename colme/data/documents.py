"""JSON and InfluxDB's formats as flat records, in files and in live input alike."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from colme.data.cells import matches
from colme.data.measures import names_quantity
from colme.system.textfile import quoted

log = logging.getLogger(__name__)

Record = dict[str, Any]

MAX_SHARED_FIELDS = 200
SENML_EPOCH = 2**28
"""Smaller times count from now."""
INFLUX_START = re.compile(r"#(group|datatype|default)[, ]|,result,table,|,?error,reference\s*$")

_NAME = r"(?:[^\\ ,=]|\\.)++"
_TAG = rf",({_NAME})=({_NAME})"
_FIELD = rf'({_NAME})=("(?:[^\\"]|\\.)*+"|[^\s,"]++)'
LINE_PROTOCOL = re.compile(
    rf'(?P<name>(?!["#])(?:[^\\ ,]|\\.)++)(?P<tags>(?:{_TAG})*) +'
    rf"(?P<fields>{_FIELD}(?:,{_FIELD})*)(?: +(?P<time>-?\d+))?\s*"
)
_LINE_PARTS = (("time", "time"), ("_tags", "tags"))
_NESTING = frozenset({dict, list})
_TRUTHS = {"t": True, "true": True, "f": False, "false": False}
_SENML_BASES = frozenset({"bn", "bt", "bu", "bv", "bs"})
_SENML_LABELS = _SENML_BASES | {"bver", "n", "u", "v", "vs", "vb", "vd", "s", "t", "ut"}


def records_in(document: Any, wanted: str, path: str = "") -> Iterator[Record]:
    """Nested keys become dotted paths. A list in an object is the rows if only it has `wanted`."""
    if isinstance(document, list):
        for item in _resolved(document) if _is_senml(document) else document:
            yield from records_in(item, wanted, path)
    elif not isinstance(document, dict):
        raise ValueError("this is not a JSON object")
    elif (
        not path and _NESTING.isdisjoint(map(type, document.values())) and "status" not in document
    ):
        yield document
    elif (series := _prometheus_series(document)) is not None:
        for one in series:
            points = one.get("values") or [one["value"]]
            yield from _beside(flat(one["metric"], "metric."), [_point(*at) for at in points])
    elif (rows := _split_rows(document, path)) is not None:
        yield from rows
    else:
        record = flat(document, path)
        if columns := _columns_in(record, wanted):
            cells = (
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            )
            yield from _beside({n: v for n, v in record.items() if not isinstance(v, list)}, cells)
            return
        lists = [key for key, item in record.items() if _holds_objects(item)]
        if lists and not matches(wanted, [key for key in record if not re.search(r"\.\d+\.", key)]):
            for key in lists:
                inner = list(records_in(record[key], wanted, f"{key}."))
                if any(matches(wanted, [*row, *_kinds_of(row)]) for row in inner):
                    yield from _beside(
                        {n: v for n, v in record.items() if not _holds_objects(v)}, inner
                    )
                    return
        for key in lists:
            record |= flat(dict(enumerate(record.pop(key))), f"{key}.")
        yield record


def flat(item: Any, path: str = "") -> Record:
    if not isinstance(item, dict):
        return {path[:-1]: item}
    return {name: leaf for key in item for name, leaf in flat(item[key], f"{path}{key}.").items()}


def _beside(shared: Record, rows: Iterable[Record]) -> Iterator[Record]:
    if len(shared) > MAX_SHARED_FIELDS:
        raise ValueError(f"the rows share more fields than the limit of {MAX_SHARED_FIELDS}")
    return (shared | row for row in rows)


def _split_rows(document: Record, path: str) -> Iterator[Record] | None:
    """Those of a list of columns' names and a list of rows, as pandas and InfluxDB write them."""
    key = next((key for key in ("data", "values", "rows") if key in document), "")
    names, rows = document.get("columns"), document.get(key)
    if not (isinstance(names, list) and isinstance(rows, list) and set(map(type, rows)) == {list}):
        return None
    names = [f"{path}{name}" for name in names]
    shared = {n: v for n, v in flat(document, path).items() if not isinstance(v, list)}
    return _beside(shared, (dict(zip(names, row, strict=False)) for row in rows))


def _columns_in(record: Record, wanted: str) -> dict[str, list[Any]]:
    """Lists as long as that of the values are columns, if one holds times or there is no more."""
    lists = {name: item for name, item in record.items() if isinstance(item, list)}
    names = list(lists)
    for at in matches(wanted, names)[:1] if len(lists) > 1 else ():
        columns = {n: item for n, item in lists.items() if len(item) == len(lists[names[at]])}
        if len(columns) == len(record) or matches("time", list(columns)):
            return columns
    return {}


def _kinds_of(record: Record) -> list[str]:
    return [str(item) for key, item in record.items() if item and names_quantity(key)]


def _holds_objects(item: Any) -> bool:
    return isinstance(item, list) and bool(item) and all(isinstance(one, dict) for one in item)


def _point(time: Any, value: Any) -> Record:
    return {"time": time, "value": value}


def _prometheus_series(document: Record) -> list[Record] | None:
    """Those of an answer, or the document itself if it is one."""
    if document.get("status") == "error" and "errorType" in document:
        raise ValueError(f"Prometheus answered with the error {str(document.get('error'))[:300]!r}")
    data, series = document.get("data"), [document]
    if isinstance(data, dict) and isinstance(data.get("result"), list):
        series = data["result"]
        for warning in [*document.get("warnings", ()), *document.get("infos", ())][:5]:
            log.warning("Prometheus warns: %r", str(warning)[:300])
    are_series = all(
        isinstance(one, dict)
        and isinstance(one.get("metric"), dict)
        and isinstance(one.get("values") or one.get("value"), list)
        for one in series
    )
    return series if are_series else None


def _is_senml(items: list[Any]) -> bool:
    """Other records may have a key such as `bv` too, for a battery's voltage."""
    if not items or not isinstance(items[0], dict):
        return False
    is_labelled = isinstance(items[0].get("bn"), str) or all(
        isinstance(item, dict) and item.keys() <= _SENML_LABELS for item in items
    )
    return is_labelled and _holds_objects(items) and any({"v", "vb", "s"} & {*i} for i in items)


def _resolved(items: list[Record]) -> Iterator[Record]:
    """In SenML (RFC 8428), a base name, time, unit, value or sum holds until the next one."""
    base: Record = {"bn": None}
    for item in items:
        base |= {key: item[key] for key in _SENML_BASES & item.keys()}
        time, unit = base.get("bt", 0) + item.get("t", 0), item.get("u", base.get("bu"))
        record = base | {"v": None} | item | {"t": time, "u": unit}
        for key in ("v", "s"):
            if type(item.get(key)) in (int, float):
                record[key] += base.get(f"b{key}", 0)
        yield record | {"time": time} if time >= SENML_EPOCH else record


def line_record(line: str) -> Record:
    if not (parts := LINE_PROTOCOL.fullmatch(line)):
        raise ValueError("this is not line protocol")
    record: Record = {"_measurement": parts["name"]} | dict(re.findall(_TAG, parts["tags"]))
    for key, text in re.findall(_FIELD, parts["fields"]):
        record[key] = _TRUTHS.get(text.lower(), text[1:-1] if text[0] == '"' else text)
        with suppress(ValueError):
            record[key] = float(text.rstrip("iu"))
    record |= {name: parts[part] for name, part in _LINE_PARTS if parts[part]}
    return (
        {_unescaped(k): _unescaped(item) for k, item in record.items()} if "\\" in line else record
    )


def _unescaped(item: Any) -> Any:
    return re.sub(r'\\([ ,="\\])', r"\1", item) if isinstance(item, str) else item


class AnnotatedCsv:
    """InfluxDB's CSV is a series of tables, each with its own annotations and header."""

    def __init__(self) -> None:
        self.header: list[str] = []
        self._defaults: list[str] = []

    def read(self, line: str) -> list[Record]:
        annotation = re.match(r"#(\w*) ?", line)
        try:
            row = next(csv.reader([line[annotation.end() :] if annotation else line]), [])
        except csv.Error as error:
            raise ValueError(str(error)) from None
        if annotation:
            kept = [] if self.header else self._defaults
            self.header, self._defaults = [], row if annotation[1] == "default" else kept
        elif any(row) and (not self.header or INFLUX_START.match(line)):
            self.header = row
        elif any(row):
            record = dict(zip(self.header, self._defaults, strict=False))
            record |= {key: cell for key, cell in zip(self.header, row, strict=False) if cell}
            if self.header[-2:] == ["error", "reference"]:
                raise ValueError(f"InfluxDB broke off with the error {quoted(record.get('error'))}")
            return [{key: record.get(key, "") for key in self.header if key}]
        return []
