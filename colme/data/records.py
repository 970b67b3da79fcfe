"""Live records as readings: their series, values, times, units and weights."""

import logging
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, compress, groupby
from operator import itemgetter
from time import time
from typing import Any, NamedTuple

import numpy as np

from colme.data import cells, measures
from colme.data.cells import matches, name_key, text_of
from colme.data.documents import SENML_EPOCH, Record
from colme.data.lines import LineParser
from colme.data.moments import Moment, moments_of
from colme.protocol import limits
from colme.protocol.incoming import UNNAMED, Feature, Incoming
from colme.protocol.series import Series, series_of
from colme.settings.process import StreamOptions
from colme.settings.table import names_in
from colme.system.textfile import quoted

log = logging.getLogger(__name__)

MAX_ROWS_PASSED_OVER = 100
MAX_METRICS_A_RECORD = 500
_DAY = 86_400
_NO_TIME = Moment(math.nan)
_NO_WEIGHTS = (math.nan,) * len(measures.WEIGHTS)
_SOURCE = re.compile(r"(sensor|device|station|entity)(id|name)?|bn|(sensor)?type|kind")


class Reading(NamedTuple):
    series: Series
    values: list[float]
    moment: Moment = _NO_TIME
    unit: str = ""
    weights: tuple[float, ...] = _NO_WEIGHTS
    features: dict[str, Feature] | None = None
    is_flat_list: bool = False
    """Its values are a batch if the run turns out to have one coordinate."""


Outcome = Reading | ValueError | None
"""None stands for a missing value."""


def columns_of(readings: Sequence[Reading], messages: Sequence[int] = ()) -> Incoming:
    """They must have one width. With no `messages`, they are all one."""
    if not readings:
        return Incoming([], np.empty((0, 1)))
    series, values, moments, units, weights, features, is_flat = zip(*readings, strict=True)
    if is_flat == (True,):
        spread = [readings[0]._replace(values=[v], is_flat_list=False) for v in values[0]]
        return columns_of(spread)._replace(is_flat_list=True)
    seconds, _, has_seconds = zip(*moments, strict=True)
    trials, exposure, error = (None if np.isnan(w).all() else w for w in np.array(weights).T)
    return Incoming(
        series,
        np.array(values),
        times=np.array(seconds),
        has_seconds=np.array(has_seconds),
        messages=np.array(messages) if messages else None,
        units=units if any(units) else None,
        features=[each or {} for each in features] if any(features) else None,
        trials=trials,
        exposure=exposure,
        error=error,
    )


class _Plan(NamedTuple):
    """What each field is, in all records that have the same fields."""

    values: list[str]
    agent: list[str]
    metric: list[str]
    times: list[str]
    weights: list[str | None]
    quantities: list[str]
    sources: list[str]
    others: list[str]
    is_senml: bool
    has_features: bool
    lacking: str | None


class RecordReader:
    """`hosted` is the node's agents, and 0 at a gateway."""

    def __init__(self, options: StreamOptions, hosted: int) -> None:
        self.series = UNNAMED
        """From a topic or a query, for records that do not say."""
        self.dimensions: int | None = None
        self.wants_features = False
        self.lines = LineParser(options, self._is_header)
        self._options, self._hosted = options, hosted
        self._values = options.value_column or ("value",)
        self._missing_numbers = cells.numbers_among(options.missing)
        self._missing_words = {word.lower() for word in options.missing}
        self._plan = lru_cache(64)(self._plan_for)
        self._first: dict[tuple[Series, str], str] = {}
        self._varied: set[Series] = set()
        self._warned: set[str] = set()
        self._passed_over = 0
        self._date_order = ""

    def read(self, text: str | None, document: Any = None) -> list[Outcome]:
        """A line or a whole JSON text, or else a document that is already parsed."""
        if text and self.lines.is_lone_number(text) and self._options.decimal != "comma":
            (value,), _ = self._sample([float(text)], self.series)
            self.lines.has_samples = True
            return [None if math.isnan(value) else Reading(self.series, [value])]
        try:
            records: Any = (
                self.lines.records_of(document) if text is None else self.lines.parse(text)
            )
            if text and records and isinstance(records[0], str):
                records = [self._record_of(list(records), text.strip())]
        except ValueError as error:
            return [error]
        outcomes: list[Outcome] = []
        for record in records:
            try:
                outcomes += self._readings(record, may_be_flat=len(records) == 1)
            except ValueError as error:
                outcomes.append(error)
        self.lines.has_samples = self.lines.has_samples or Reading in map(type, outcomes)
        return outcomes

    def read_alike(self, records: list[Any]) -> Incoming | None:
        """A batch of records with only names, a time and a number, column by column.

        None for any other list. `read` gives the same readings, at many times the cost.
        """
        if len(records) < 2 or not _are_alike(records):
            return None
        if self.lines.records_of(records[:1]) != records[:1]:  # Such as SenML.
            return None
        plan = self._plan(tuple(records[0]))
        has_more = plan.others or plan.has_features or plan.is_senml or self.wants_features
        if has_more or plan.lacking or len(plan.values) != 1 or "." in plan.values[0]:
            return None
        numbers = [*map(itemgetter(*plan.values), records)]
        if not {int, float}.issuperset(map(type, numbers)):
            return None
        is_fit = all(map(limits.MAX_SAMPLE.__ge__, map(abs, numbers)))
        if not (is_fit and set(self._missing_numbers).isdisjoint(numbers)):
            return None
        agents, metrics = (
            _names_in(records, fields, otherwise)
            for fields, otherwise in zip((plan.agent, plan.metric), self.series, strict=True)
        )
        series, values = series_of(agents, metrics), np.array(numbers, float)
        moments = [(_NO_TIME, len(records))]
        if plan.times:
            runs = groupby(records, lambda record: [str(record[name]) for name in plan.times])
            moments = [(self._moment(next(run), plan), 1 + len([*run])) for _, run in runs]
        if len(self._varied) < limits.MAX_SERIES:
            self._varied.update(compress(series, (values * (1 - values)).tolist()))
        self.lines.has_samples = True
        lengths = [length for _, length in moments]
        return Incoming(
            series,
            values[:, None],
            times=np.repeat([moment.seconds for moment, _ in moments], lengths),
            has_seconds=np.repeat([moment.has_seconds for moment, _ in moments], lengths),
        )

    def read_question(self, record: Any) -> Reading:
        """A record that needs no value."""
        if not isinstance(record, dict):
            raise ValueError('send a record such as {"features": {...}}, or a list of them')
        plan = self._plan(tuple(record := self.lines.records_of(record)[0]))
        series, moment = self._series(record, plan), self._moment(record, plan)
        return Reading(series, [0.0], moment, features=self._features(record))

    def _is_header(self, names: list[str]) -> bool:
        plan = self._plan(tuple(names))
        is_long = plan.quantities and matches("value", names)
        is_named = (plan.agent or plan.times) and not any(map(cells.fitting_marks, names))
        is_wide = is_named and len(names) > 1 and not (self._hosted or self._options.value_column)
        has_values = all(matches(name, names) for name in self._values)
        is_logged = len(names) > 1 and re.fullmatch(r"[A-Z]+:", names[0])  # "ERROR: invalid value"
        return not (plan.lacking or is_logged) and bool(has_values or is_long or is_wide)

    def _record_of(self, row: list[str], text: str) -> Record:
        """A row with no header is a sample, after any names."""
        record: Record = {}
        needs_agent = self._hosted > 1 or not (self._hosted or self.series.agent)
        if len(row) > 1 and (needs_agent or (not self._hosted and self._is_word(row[0]))):
            record["agent"] = row.pop(0)
            if len(row) > 1 and not self._hosted and self._is_word(row[0]):
                record["metric"] = row.pop(0)
        if len(row) > limits.MAX_DIMENSIONS:
            raise ValueError(f"a sample has at most {limits.MAX_DIMENSIONS} coordinates")
        if len(row) == 2 and text.endswith(" ".join(row)) and self._is_word(row[1]):
            row = [" ".join(row)]
        if len(row) > 1 and (self.dimensions == 1 or any(map(self._is_word, row))):
            remedy = "to pick a column by its header or number, pass --value-column"
            if "," in cells.fitting_marks(text):
                remedy = "for a decimal comma, pass --decimal comma"
            raise ValueError(f"{quoted(text)} is not one sample; {remedy}")
        return record | {"value": [row]}

    def _is_word(self, text: str) -> bool:
        is_known = text.lower() in (*cells.MISSING, *self._missing_words)
        return not (is_known or cells.fitting_marks(text))

    def _plan_for(self, names: tuple[str, ...]) -> _Plan:
        def find(wanted: Sequence[str]) -> list[str]:
            """Each of them, or none."""
            found = [matches(name, plain) for name in wanted]
            return [plain[at[0]] for at in found] if all(len(at) == 1 for at in found) else []

        options = self._options
        plain = [name for name in names if not name.startswith("features.")]
        chosen = [
            *map(names_in, (options.agent_column, options.metric_column, options.time_column))
        ]
        values, agent, times = find(self._values), find(chosen[0] or ["agent"]), find(chosen[2])
        metric = [] if self._hosted else find(chosen[1] or ["metric"])
        times = times if chosen[2] else measures.time_names(plain, "".join(values[:1]))
        others = sorted(set(plain).difference(values, agent, metric, times))
        parent = "".join("".join(values[:1]).rpartition(".")[:2])
        weights = [name if (name := parent + kind) in others else None for kind in measures.WEIGHTS]
        return _Plan(
            *(values, agent, metric, times, weights if any(weights) else []),
            quantities=[name for name in others if measures.names_quantity(name)],
            sources=[name for name in others if _SOURCE.fullmatch(name_key(name))],
            others=others,
            is_senml={"bn", "t", "u", "v"} <= set(names),
            has_features=len(plain) < len(names),
            lacking=next((" and ".join(each) for each in chosen if each and not find(each)), None),
        )

    def _readings(self, record: Record, *, may_be_flat: bool) -> list[Reading | None]:
        plan = self._plan(tuple(record))
        if plan.is_senml and record["v"] is None:
            is_wanted = "vb" in record and (self._options.value_column or not self._hosted)
            if not is_wanted and plan.values in ([], ["v"]):
                return []  # It holds text or data.
            record = record | {"v": record.get("vb")}
        if (names := plan.values or self._values_by_kind(record, plan)) is None:
            return []
        finds_metrics = not (self._hosted or self._options.value_column or plan.metric)
        if plan.lacking or not (names or finds_metrics):
            lacking = plan.lacking or " and ".join(self._values)
            raise ValueError(f"no one field is named {lacking}; see --value-column")
        series = self._series(record, plan) if plan.agent or not self._hosted else self.series
        moment = self._moment(record, plan) if plan.times or plan.is_senml else _NO_TIME
        if not names:
            return self._metrics(record, plan, series, moment)
        if plan.is_senml and finds_metrics and not series.metric:
            series = Series(series.agent, text_of(str(record.get("n") or "")))
        if plan.sources:
            self._watch(record, plan, series)
        weights = self._weights(record, plan) if plan.weights else _NO_WEIGHTS
        features = self._features(record) if self.wants_features or plan.has_features else None
        items, is_flat = record[names[0]], False
        if len(names) > 1 or type(items) is not list:
            rows = [[items] if len(names) == 1 else [record[name] for name in names]]
        elif all(type(item) is list for item in items):
            rows = items
        else:
            is_flat = may_be_flat and self.dimensions is None
            rows = [items] if is_flat or (self.dimensions or 1) > 1 else [[one] for one in items]
        found: list[Reading | None] = []
        labels: dict[str, str] = {}
        for row in rows:
            values, unit = self._sample(row, series)
            values = [value for value in values if not math.isnan(value)] if is_flat else values
            if unit not in labels and (plan.others or "." in names[0]):
                labels[unit] = self._label(record, plan, names[0], unit)
            reading = Reading(
                series, values, moment, labels.get(unit, unit), weights, features, is_flat
            )
            found.append(reading if values and not math.isnan(sum(values)) else None)
        return found

    def _values_by_kind(self, record: Record, plan: _Plan) -> list[str] | None:
        """--value-column may name what a row measures. None for a row of something else."""
        kinds = [str(record[name]) for name in plan.quantities if record[name]]
        if not (kinds or plan.is_senml) or len(self._values) > 1:
            return []
        wanted = self._values[0]
        kind, _, field = wanted.rpartition(".")
        if kind in kinds and field in record:  # A measurement and a field.
            return [field]
        is_chosen = matches(wanted, kinds) or all(matches(part, kinds) for part in (kind, field))
        if is_chosen or not self._options.value_column:
            numeric = [name for name in plan.others if cells.fitting_marks(str(record[name]))]
            names = plan.others if is_chosen or plan.is_senml else []
            return measures.value_names(names, numeric)[:1]
        self._passed_over += 1
        if self._passed_over == MAX_ROWS_PASSED_OVER and not self.lines.has_samples:
            shown = quoted(wanted), cells.listing(kinds)
            log.warning("no row so far measures %s, the last has %s; see --value-column", *shown)
        return None

    def _metrics(
        self, record: Record, plan: _Plan, series: Series, moment: Moment
    ) -> list[Reading | None]:
        """At a gateway, a record with no value has a metric in each field that holds a number."""
        if len(plan.others) > MAX_METRICS_A_RECORD:
            raise ValueError(f"it has more fields than the limit of {MAX_METRICS_A_RECORD}")
        found: list[Reading | None] = []
        tags = dict.fromkeys(re.findall("(?:^|,)([^,=]*)=", str(record.get("_tags", ""))))
        for name in plan.others:
            own = Series(series.agent, f"{series.metric}.{name}".removesuffix(".value").lstrip("."))
            with suppress(ValueError):
                values, unit = self._sample([record[name]], own)
                if name not in tags and measures.is_metric(name, values[0]):
                    unit = self._label(record, plan, name, unit)
                    found.append(
                        None if math.isnan(values[0]) else Reading(own, values, moment, unit)
                    )
        if not found:
            raise ValueError("no field is named value, or holds a number; see --value-column")
        return found

    def _series(self, record: Record, plan: _Plan) -> Series:
        agent, metric = self.series
        if plan.is_senml and not (self._hosted or agent):
            agent = _name_in(record, ["bn"], "")
        return Series(_name_in(record, plan.agent, agent), _name_in(record, plan.metric, metric))

    def _moment(self, record: Record, plan: _Plan) -> Moment:
        """Only `time` may count from another start than 1970, as a device's uptime does."""
        if plan.is_senml and 0 != record["t"] < SENML_EPOCH:
            return Moment(time() + record["t"])
        if not (given := [n for n in plan.times if str(record[n]).lower() not in cells.MISSING]):
            return _NO_TIME
        name, text, order = given[0], str(record[given[0]]), self._options.date_order
        if len(given) == 2:
            day, clock = sorted((str(record[each]) for each in given), key=lambda t: ":" in t)
            text = f"{day} {clock}" if re.match(r"\d\d?:\d\d", clock) else text
        fits = moments_of(text.strip(), order, name)
        if len(fits) > 1:  # It is today's date, or else written as the last one that was clear.
            today = [moment for moment in fits.values() if abs(moment.seconds - time()) < 2 * _DAY]
            if not (moment := today[0] if len(today) == 1 else fits.get(self._date_order)):
                self._warn("dates such as %s need --date-order; the time of arrival serves", text)
        else:
            shown, moment = next(iter(fits.items()), ("", None))
            self._date_order = shown or self._date_order
        is_own = name_key(name).endswith("time") or self._options.time_column
        return moment if moment and (is_own or moment.seconds >= SENML_EPOCH) else _NO_TIME

    def _label(self, record: Record, plan: _Plan, value: str, own_unit: str) -> str:
        """The unit of a value, and in brackets what the record says that it measures."""
        units, quantities = [own_unit], [value] if value.endswith(f".{self._values[0]}") else []
        texts = {name: text for name in plan.others if isinstance(text := record[name], str)}
        # Of a record's several numbers, a field with no telling name may be about any.
        is_alone = len(texts) + (value in plan.others) == len(plan.others)
        for name, text in texts.items():
            if role := measures.describes(name, text, value, is_alone):
                (units if role == "unit" else quantities).append(text.strip())
        unit = " ".join(dict.fromkeys(units)).strip()
        return f"{unit} ({', '.join(quantities)})".lstrip() if quantities else unit

    def _watch(self, record: Record, plan: _Plan, series: Series) -> None:
        if len(self._first) > limits.MAX_SERIES:
            self._first.clear()
        for name in plan.sources:
            text = str(record[name] or "")
            if text and (first := self._first.setdefault((series, name), text)) != text:
                self._warn(
                    "the rows of %s and %s go to one series; to keep them apart, pass --gateway, "
                    "and %s as --agent-column or --metric-column",
                    *(first, text, name),
                )

    def _warn(self, message: str, *texts: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning(message, *map(quoted, texts))

    def _weights(self, record: Record, plan: _Plan) -> tuple[float, ...]:
        """Devices also use `error` for a message, or for whether there was one."""
        items = [record[kind] if kind else None for kind in plan.weights]
        items[-1] = items[-1] if cells.fitting_marks(str(items[-1])) else None
        return tuple(self._number(item)[0] for item in items)

    def _features(self, record: Record) -> dict[str, Feature]:
        wanted = (name for name in record if self.wants_features or name.startswith("features."))
        return {name: self._feature(record[name]) for name in wanted}

    def _feature(self, item: Any) -> Feature:
        """What is no plain number stays text, since it may be a category."""
        if item is None or isinstance(item, bool):
            return item
        is_word = isinstance(item, str) and item.strip().lower() not in self._missing_words
        if not is_word or cells.is_bare_number(item):
            with suppress(ValueError):
                return None if math.isnan(number := self._number(item)[0]) else number
        return str(item)

    def _sample(self, items: list[Any], series: Series) -> tuple[list[float], str]:
        """Words such as ON count as 1 and 0, but not among other numbers."""
        values: list[float] = []
        units: list[str] = []
        for item in items:
            word = str(item).strip().lower() if type(item) in (str, bool) else ""
            if word in cells.ANSWERS and word not in self._missing_words:
                if series in self._varied and len(items) == 1:
                    raise ValueError(f"{quoted(item)} is not a number, as the other samples are")
                item = cells.ANSWERS[word]
            number, unit = self._number(item)
            if abs(number * (1 - number)) > 0 and len(self._varied) < limits.MAX_SERIES:
                self._varied.add(series)
            values.append(number)
            units += [unit] if unit and unit not in units else []
        return values, ", ".join(units)

    def _number(self, item: Any) -> tuple[float, str]:
        if type(item) in (int, float) and abs(item) <= limits.MAX_SAMPLE:
            number, unit = float(item), ""
        elif item is None or str(item).strip().lower() in self._missing_words:
            number, unit = math.nan, ""
        else:
            number, unit = cells.lone_number(str(item).strip(), self._options.decimal)
        return math.nan if number in self._missing_numbers else number, unit


def _name_in(record: Record, fields: list[str], otherwise: str) -> str:
    name = None
    for field in fields:
        if type(part := record[field]) is list:
            raise ValueError(f"its {field} is no name")
        if part is not None:
            name = str(part) if name is None else f"{name}/{part}"
    return otherwise if name is None else _plain(name)


def _are_alike(items: list[Any]) -> bool:
    """Whether all are records with the same fields, and nothing nested."""
    if set(map(type, items)) != {dict} or len(set(map(tuple, items))) > 1:
        return False
    return {dict, list}.isdisjoint(map(type, chain.from_iterable(map(dict.values, items))))


def _names_in(records: list[Record], fields: list[str], otherwise: str) -> list[str]:
    if len(fields) == 1:
        names = [*map(itemgetter(*fields), records)]
        # Such text has nothing to clean but the spaces around it.
        if set(map(type, names)) == {str} and "".join(names).isascii():
            return [*map(str.strip, names)]
    return [_name_in(record, fields, otherwise) for record in records]


_plain = lru_cache(4096)(text_of)
