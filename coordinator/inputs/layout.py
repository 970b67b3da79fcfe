"""Deciding what each column of a table is."""

import re
from dataclasses import dataclass

import numpy as np

from colme.coordinator.inputs.numbers import is_missing, is_sample
from colme.coordinator.inputs.table import (
    Cell,
    Table,
    Wanted,
    column_key,
    listing,
    looks_like_number,
    text_of,
)
from colme.coordinator.inputs.times import moment_of
from colme.protocol import limits
from colme.protocol.arrays import Floats
from colme.protocol.errors import InputError
from colme.protocol.settings import Experiment
from colme.protocol.textfile import quoted

SUMMARY = re.compile(r"(grand|sub|row)?(totals?|sum|summe|gesamt|mean|average|avg|median)")
_TIME = re.compile(
    r"(time|date|datetime|timestamp|epoch|elapsed|datum|zeit|fecha)(utc|local|m?s|sec|min|h)?"
    r"|year|month|week|day|hour|minute|seconds?|ts"
)
_INDEX = re.compile(r"|index|indexlevel0|idx|unnamed0|row|round|step|sample|no|nr")
_IDENTIFIER = re.compile(
    r"(agent|sensor|device|station|node|site|unit|user|subject|machine|meter|name)s?(id|no|name)?|id"
)
MIN_TELLING_ROWS = 3


@dataclass(frozen=True)
class Layout:
    values: list[int]
    """A sample's coordinates, or in a wide table a column for each agent."""
    time: int | None
    agent: int | None = None
    wide: bool = False


def header_names(experiment: Experiment) -> Wanted:
    """The names by which to know the header of a table of samples."""
    agent, values = experiment.agent_column or "agent", experiment.value_column or ("value",)
    time = [experiment.time_column] if experiment.time_column else []
    return [
        names for names in ([agent, *values, *time], [agent, *values], [*values, *time]) if names
    ]


def table_layout(table: Table, experiment: Experiment) -> Layout:
    if experiment.layout == "wide":
        if experiment.agent_column:
            raise InputError("--agent-column is for long tables. Leave it or --layout wide out.")
        return _wide(table, experiment)
    is_long = experiment.layout == "long" or experiment.agent_column or experiment.value_column
    if is_long or table.find("agent") is not None or table.find("value") is not None:
        return _long(table, experiment)
    return _wide(table, experiment)


def agent_file_layout(table: Table, experiment: Experiment) -> Layout:
    """The layout of a file in a folder, which is one agent's unless it has an agent column."""
    if experiment.layout != "auto" or experiment.agent_column or table.find("agent") is not None:
        return table_layout(table, experiment)
    time = _time_column(table, experiment)
    if experiment.value_column or table.find("value") is not None:
        return Layout(_value_columns(table, experiment, time), time)
    if len(table.header) == 1 and is_sample(table.header[0]) and not table.declared_header:
        cells = [*table.header, *table.head.cells([0])]
        if experiment.decimal == "auto" and any("," in str(cell) for cell in cells):
            raise InputError(
                f"{table.place()}: with no header, a comma could part columns or decimals. "
                "Add a header, or pass --decimal comma."
            )
        table.use_header_as_row()
        return Layout([0], None)
    _require_header(table, numbers_allowed=table.declared_header)
    columns = [column for column in range(len(table.header)) if column != time]
    if len(columns) > 1:
        columns = [column for column in columns if not _role(table, column)]
        columns = [column for column in columns if _first_text(table, column) is None] or columns
    if len(columns) != 1:
        raise InputError(
            f"{table.place()}: choose the samples among {listing(table.header)} with "
            "--value-column, or pass --layout wide if each column is an agent."
        )
    return Layout(columns, time)


def _time_column(table: Table, experiment: Experiment) -> int | None:
    name = experiment.time_column
    return None if name is None else table.require(name, "--time-column")


def _value_columns(table: Table, experiment: Experiment, *taken: int | None) -> list[int]:
    columns = [
        table.require(name, "--value-column") for name in experiment.value_column or ["value"]
    ]
    used = [column for column in (*columns, *taken) if column is not None]
    if len(set(used)) < len(used):
        twice = next(column for column in used if used.count(column) > 1)
        raise InputError(
            f"{table.place(None, twice)} is named twice among --agent-column, --value-column and "
            "--time-column. Give each its own column."
        )
    if len(columns) > limits.MAX_DIMENSIONS and experiment.layout != "wide":
        raise InputError(f"--value-column is over the limit of {limits.MAX_DIMENSIONS} columns.")
    return columns


def _long(table: Table, experiment: Experiment) -> Layout:
    agent = table.require(experiment.agent_column or "agent", "--agent-column")
    time = _time_column(table, experiment)
    return Layout(_value_columns(table, experiment, agent, time), time, agent)


def _wide(table: Table, experiment: Experiment) -> Layout:
    time = _time_column(table, experiment)
    if experiment.value_column:
        return Layout(_value_columns(table, experiment, time), time, wide=True)
    insisted = experiment.layout == "wide"
    _require_header(table, numbers_allowed=insisted or table.declared_header)
    columns = []
    for column, name in enumerate(table.header):
        if column == time:
            continue
        if role := _role(table, column):
            if name or _samples(table, column):
                table.notes.append(f"{table.place(None, column)}: left out, as it holds {role}.")
        elif not name:
            raise InputError(f"{table.place(None, column)} has no name. Name its agent.")
        elif (text := _first_text(table, column)) is not None:
            raise InputError(
                f"{table.place(text, column)} holds text, and no column is called 'agent'. If it "
                f"names the agents, pass --agent-column {quoted(name)} and --value-column. If "
                "each other column is an agent, remove it."
            )
        else:
            columns.append(column)
    if not columns:
        raise InputError(f"{table.place()}: no column holds samples. Use the header agent,value.")
    if doubt := _doubt(table, columns):
        column, what, remedy = doubt
        if not insisted:
            raise InputError(
                f"{table.place(None, column)} {what}. {remedy}; if it is an agent like the "
                "other columns, pass --layout wide."
            )
        table.notes.append(f"{table.place(None, column)} {what}, but was read as an agent.")
    return Layout(columns, time, wide=True)


def _require_header(table: Table, *, numbers_allowed: bool) -> None:
    numbers = [name for name in table.header if looks_like_number(name)]
    if numbers and not numbers_allowed:
        raise InputError(
            f"{table.place()}: {quoted(numbers[0])} looks like data, not a column's name. Add a "
            "header such as agent,value, or pass --layout wide if these are the agents' names."
        )


def _samples(table: Table, column: int) -> list[Cell]:
    return [cell for cell in table.head.cells([column]) if not is_missing(cell)]


def _first_text(table: Table, column: int) -> int | None:
    """The line on which a column that is mostly text begins."""
    cells = zip(table.head.cells([column]), table.head.lines, strict=True)
    lines = [line for cell, line in cells if not (looks_like_number(cell) or is_sample(cell))]
    return lines[0] if len(lines) * 2 > len(_samples(table, column)) else None


def _role(table: Table, column: int) -> str | None:
    """What a column holds, where that is plainly not an agent's samples."""
    name, samples = table.header[column], _samples(table, column)
    key = column_key(name)
    if _TIME.fullmatch(key) or (samples and not is_sample(samples[0]) and moment_of(samples[0])):
        return "times (to order the rows by it, pass --time-column)"
    if SUMMARY.fullmatch(key):
        return "totals or averages"
    if not name and not samples:
        return "nothing"
    if _INDEX.fullmatch(key) and (name or not any(table.header[:column])):
        return "the rows' labels"
    return None


def _rough(cell: Cell) -> float:
    """A cell's value, near enough to judge its column by."""
    try:
        return float(text_of(cell).replace(",", "."))
    except ValueError:
        return np.nan


def _doubt(table: Table, columns: list[int]) -> tuple[int, str, str] | None:
    """A column of numbers that may not be an agent, what it may be, and the remedy if so."""
    as_long = "If it names the agents, pass --agent-column and --value-column"
    for column in columns:
        if _IDENTIFIER.fullmatch(column_key(table.header[column])):
            return column, "may name the agents", as_long
    if len(columns) == 1:
        return (
            columns[0],
            "is the only column of numbers",
            as_long.replace("it", "another column", 1),
        )
    if len(table.head.rows) < MIN_TELLING_ROWS:
        return None
    values = np.array(list(map(_rough, table.head.cells(columns)))).reshape(-1, len(columns))
    with np.errstate(all="ignore"):
        steps = np.diff(values, axis=0)
        whole = (values == np.rint(values)).all(axis=0)
        even = (steps > 0).all(axis=0) & np.isclose(steps, steps[0]).all(axis=0)
        rising = (steps > 0).all(axis=0) & (len(steps) >= 10)
        for index in np.flatnonzero(even | rising)[:1]:
            if not (even | rising).all():
                remedy = "If it counts rows or time, name it with --time-column"
                return columns[index], "rises steadily", remedy
        fractions = (np.nan_to_num(values) % 1).any()
        for index in np.flatnonzero(whole):
            repeats = len(np.unique(values[:, index])) < len(values)
            if (repeats and len(columns) == 2) or (fractions and (repeats or not index)):
                return columns[index], "holds whole numbers that may name the agents", as_long
        for index in (-1, 0):
            if _is_summary(values[:, index], np.delete(values, index, axis=1)):
                return columns[index], "is the sum or mean of the others", "If so, remove it"
    return None


def _is_summary(column: Floats, others: Floats) -> bool:
    if others.shape[1] < 2 or not np.ptp(column) > 0:
        return False
    sums = np.nansum(others, axis=1)
    means = sums / np.isfinite(others).sum(axis=1)
    return any(np.allclose(column, of, rtol=0, atol=np.ptp(column) / 200) for of in (sums, means))
