"""Giving a table a row for each sample, and the columns that were asked for."""

import re
from itertools import filterfalse

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from colme.data import cells
from colme.data.cells import listing, matches
from colme.data.measures import is_unit, names_quantity, names_unit, value_names
from colme.data.moments import kind_of_time
from colme.data.table import HEAD_ROWS, Table
from colme.protocol.errors import InputError
from colme.system.wording import counted

_LABEL = re.compile(
    r"(?i)[#(\[].*|str(ing)?|text|(var)?char.*|object|category|tag|name|id|units?|\d+s"
)
_YEAR = re.compile(r"(?i)(?:x|y|yr|fy)? ?((?:18|19|20)\d\d)(?: \[.*\])?")
_PERIOD = re.compile(
    r"(?i)\d+|(q|w|wk|week|day|month|year|hour|trial|run|round|visit|rep|t|sample|reading)[ _.]?\d+"
    r"([ _-]\d+)?|\d{4}[ _/-]?[qwm]?\d+"
    r"|(jan|feb|mar|apr|may|june?|july?|aug|sept?|oct|nov|dec)"
    r"(r?uary|ch|il|ust|[eo]m?ber)?([ -]\d+)?|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?"
)


def reshape(table: Table) -> None:
    if not all(map(cells.is_bare_number, filter(None, table.header))):
        table.drop(table.rows_like(table.header))
    table.join_names()
    _drop_units(table)
    _drop_undated(table)
    _melt(table)
    _choose_quantities(table)


def _drop_units(table: Table) -> None:
    """Rows of units or types have only words, none of which recurs, above rows with numbers."""
    head = list(zip(*table.body[: HEAD_ROWS // 10].to_pydict().values(), strict=True))
    rows = (filterfalse(cells.TYPE_OR_RATE.fullmatch, row) for row in head)
    has_data = (any(cells.fitting_marks(t) or kind_of_time(t) for t in row) for row in rows)
    count = next((at for at, found in enumerate(has_data) if found), 0)
    if not 0 < count <= 3 or table.header_line is None:
        return
    columns = list(zip(*head, strict=True))
    missing = {*cells.MISSING, *map(str.lower, table.settings.missing)}
    words = [{text for text in texts[:count] if text.lower() not in missing} for texts in columns]
    agent = table.find(table.agent_name)
    if agent is not None and not all(map(_LABEL.fullmatch, words[agent])):
        return
    pairs = list(zip(words, columns, strict=True))
    heads_numbers = any(above and cells.fitting_marks(texts[count]) for above, texts in pairs)
    if heads_numbers and not any(above.intersection(texts[count:]) for above, texts in pairs):
        shown = listing(list(filter(None, head[0])))
        table.notes.append(f"{table.place(0)}: skipped {shown}, as units or types.")
        below = zip(table.header, words, strict=True)
        table.units_below = {name: text for name, texts in below for text in texts if is_unit(text)}
        table.drop(np.arange(len(table.lines)) < count)


def _drop_undated(table: Table) -> None:
    """A device may list its settings in rows with no time, above its first reading."""
    for name in table.settings.time_columns[:1]:
        if (column := table.find(name)) is not None:
            count = pc.index(table.cells([column], HEAD_ROWS).is_valid(), True).as_py()
            if count > 0:
                table.notes.append(
                    f"{table.place(0)}: skipped {counted(count, 'row')} with no time."
                )
                table.drop(np.arange(len(table.lines)) < count)


def _melt(table: Table) -> None:
    """A row for each agent, with a column for each period, becomes a row for each sample."""
    asked, header = table.settings, table.header
    has_value = any(matches(name, header) for name in (*asked.value_column, "value"))
    if has_value or asked.layout == "wide" or table.find(table.agent_name) is None:
        return
    dates = [f"{year[1]}-01-01" if (year := _YEAR.fullmatch(name)) else name for name in header]
    periods = [at for at, name in enumerate(dates) if _PERIOD.fullmatch(name) or kind_of_time(name)]
    if len(periods) < 2:
        return
    others = sorted(set(range(len(header))).difference(periods))
    rows, places = np.divmod(np.arange(len(table.lines) * len(periods)), len(periods))
    values = table.texts(periods).take(places * len(table.lines) + rows)
    table.body, table.lines = table.body.select(others).take(rows), table.lines[rows]
    table.header = [header[at] for at in others]
    stamps = pa.array([dates[at] for at in periods]).take(places)
    table.append("time" if kind_of_time(dates[periods[0]]) else "period", stamps)
    table.append("value", values)
    shown = listing([header[at] for at in periods])
    table.notes.append(f"{table.name}: read with an agent in each row, and samples under {shown}.")


def _choose_quantities(table: Table) -> None:
    """--value-column may name what some rows measure: a field, or a measurement and a field."""
    wanted, header = table.settings.value_column, table.header
    if not wanted or matches(wanted[0], header):
        return
    firsts = [next(iter(table.samples(at)), "") for at in range(len(header))]
    numeric = [name for name, text in zip(header, firsts, strict=True) if cells.fitting_marks(text)]
    values = [header.index(name) for name in value_names(header, numeric)]
    columns = [at for at, name in enumerate(header) if names_quantity(name)]
    if not columns and len(values) == 1:
        words = (at for at, name in enumerate(header) if name not in numeric)
        columns = [at for at in words if at != table.find(table.agent_name)]
    kinds = {column: pc.unique(table.body[column]).to_pylist() for column in columns}
    if len(wanted) > 1:
        _pivot(table, kinds, values)
        return
    for parts in (wanted, wanted[0].rsplit(".", 1)):
        found = [(at, kinds[at][i]) for p in parts for at in kinds for i in matches(p, kinds[at])]
        own = matches(parts[-1], header) or values
        if found and len(own) == 1 and len(found) + (parts[-1] in header) >= len(parts):
            for column, kind in found[: len(parts)]:
                table.drop(np.asarray(pc.not_equal(table.body[column], kind)))
            header[own[0]] = wanted[0]
            return


def _pivot(table: Table, kinds: dict[int, list[str]], values: list[int]) -> None:
    """Rows that differ only in the quantity, its unit and its value become one, as a vector."""
    wanted, body = table.settings.value_column, table.body
    column = next((at for at in kinds if all(matches(name, kinds[at]) for name in wanted)), None)
    if column is None or not values:
        return
    own = [at for at, name in enumerate(table.header) if name == "table" or names_unit(name)]
    shared = body.select(sorted(set(range(body.num_columns)) - {column, values[0], *own}))
    keys = pc.binary_join_element_wise(*shared.columns, "\x1f")
    for name in wanted:
        kind = kinds[column][matches(name, kinds[column])[0]]
        rows = np.flatnonzero(pc.equal(body[column], kind))
        if len(pc.unique(keys.take(rows))) < len(rows):
            raise InputError(
                f"{table.place(None, column)}: nothing shows which rows of {listing(wanted)} make "
                "one sample. Export them with their times, or choose one with --value-column."
            )
        found = body[values[0]].take(rows).take(pc.index_in(keys, keys.take(rows))).fill_null("")
        table.append(name, found)
    table.drop(np.asarray(pc.index_in(keys, keys)) != np.arange(len(keys)))
    for at in (column, *own):
        table.header[at] = ""
