"""Deciding what each column of a table is."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from colme.data.ambiguities import ambiguous_column, sums_up
from colme.data.cells import (
    INDEX_NAME,
    MISSING,
    TIME_NAME,
    TOTAL,
    fitting_marks,
    is_bare_number,
    listing,
    name_key,
)
from colme.data.measures import time_names
from colme.data.moments import KINDS, kind_of_time
from colme.data.table import SAMPLED_CELLS, Table, columns_of
from colme.protocol import limits
from colme.protocol.errors import InputError
from colme.system.textfile import quoted

_EXTREMES = frozenset({"min", "max", "minimum", "maximum"})
_TIMES = "times (to order the rows by it, pass --time-column)"
_ROW_LABELS = "the rows' labels"


@dataclass
class Layout:
    times: list[int]
    values: list[int]
    """A sample's coordinates, or in a wide table a column for each agent."""
    agent: int | None = None
    metric: int | None = None
    weight: int | None = None
    wide: bool = False
    label: int | None = None
    """The column in which a row of totals would say so."""
    stamps: tuple[int, ...] = ()
    """The columns of times and row numbers, in which it may say so too."""


def layout_of(table: Table, *, in_folder: bool) -> Layout:
    """A file in a folder is one agent's, unless it has an agent column."""
    asked = table.settings
    layout = Layout(
        _time_columns(table), [table.require(n, "--value-column") for n in asked.value_column]
    )
    taken = layout.times
    if asked.metric_column:
        layout.metric = table.require(str(asked.metric_column), "--metric-column")
        taken = [*taken, layout.metric]
    for kind, name in asked.weight_columns.items():
        if layout.weight is not None or len(layout.values) > 1 or asked.layout == "wide":
            raise InputError(
                "Give at most one of --trials-column, --exposure-column and --error-column, for a "
                "long table with one --value-column."
            )
        layout.weight = table.require(name, f"--{kind}-column")
        taken = [*taken, layout.weight]
    has_agent = asked.layout == "long" or asked.agent_column or table.find("agent") is not None
    has_value = layout.values or (asked.layout != "wide" and table.find("value") is not None)
    if asked.layout == "wide" or not (has_agent or has_value or in_folder or asked.weight_columns):
        if asked.agent_column:
            raise InputError("--agent-column is for long tables. Leave it or --layout wide out.")
        layout.wide, layout.values = True, layout.values or _agent_columns(table, taken)
    elif has_agent or not in_folder:
        if asked.weight_columns:
            _complete_rates(table, layout, taken)
        if layout.agent is None:
            layout.agent = table.require(table.agent_name, "--agent-column")
        is_senml = not has_value and table.header_line is None and "v" in table.header
        is_senml = is_senml and not {"n", "t"}.isdisjoint(table.header)
        layout.values = layout.values or [
            table.require("v" if is_senml else "value", "--value-column")
        ]
    elif not layout.values:
        layout.values = [table.require("value", "")] if has_value else _only_column(table, taken)
    used = [column for column in (*layout.values, *taken, layout.agent) if column is not None]
    if len(set(used)) < len(used):
        raise InputError(
            f"{table.place(None, max(used, key=used.count))} is named twice, by --value-column "
            "and its like. Give each flag its own column."
        )
    if len(layout.values) > limits.MAX_DIMENSIONS and not layout.wide:
        raise InputError(f"--value-column is over the limit of {limits.MAX_DIMENSIONS} columns.")
    if asked.layout != "long" and layout.agent is None and 0 not in layout.values:
        layout.label = 0
    others = sorted(set(range(len(table.header))).difference(used))
    layout.stamps = (
        *layout.times,
        *(c for c in others if _role(table, c) in (_TIMES, _ROW_LABELS)),
    )
    layout.times = layout.times or _own_times(table, others, layout.values[0])
    return layout


def _complete_rates(table: Table, layout: Layout, taken: list[int]) -> None:
    """Beside trials or their like, the only text is the agent, and the only number the value."""
    agent = table.find(table.agent_name)
    used = {agent, *taken, *layout.values}
    spare = [at for at in range(len(table.header)) if at not in used and not _role(table, at)]
    texts = [at for at in spare if _is_text(table, at)]
    if agent is None and not table.settings.agent_column and len(texts) == 1:
        layout.agent = texts[0]
    numbers = [at for at in spare if at not in texts]
    if not layout.values and len(numbers) == 1 and table.find("value") is None:
        layout.values = numbers


def _own_times(table: Table, columns: list[int], value: int) -> list[int]:
    """With no --time-column: one so called, a date and a time of day, or the only timestamps."""
    names = time_names([table.header[column] for column in columns], table.header[value])
    if not names:
        dated = [at for at in columns if _kind_of_time(table, at) in KINDS[2:]]
        stamps = [at for at in dated if ":" in table.samples(at)[0]]
        varies = len(stamps) == 1 and table.body[stamps[0]][0] != table.body[stamps[0]][-1]
        return stamps if varies else []
    kinds = {_kind_of_time(table, at): at for at in map(table.header.index, reversed(names))}
    if (clock := kinds.pop(KINDS[0], None)) is not None and KINDS[2] in kinds:
        return [kinds[KINDS[2]], clock]
    return [kinds[kind] for kind in (KINDS[3], KINDS[2], None) if kind in kinds][:1]


def _time_columns(table: Table) -> list[int]:
    times = [table.require(name, "--time-column") for name in table.settings.time_columns]
    if len(times) == 1 and _kind_of_time(table, times[0]) == "a time of day":
        for column in range(len(table.header)):
            if _kind_of_time(table, column) == "a date" and len(pc.unique(table.body[column])) > 1:
                raise InputError(
                    f"{table.place(None, times[0])} holds only the time of day, which would mix "
                    f"the days of column {table.label(column)}. Pass --time-column for each."
                )
    return times


def _only_column(table: Table, times: list[int]) -> list[int]:
    is_sample = fitting_marks(table.header[0]) or table.header[0].lower() in MISSING
    if is_sample and len(table.header) == 1 and table.header_line is not None:
        table.body = pa.concat_tables([columns_of([table.header], 1), table.body])
        table.header, table.lines = [""], np.append(table.header_line, table.lines)
        return [0]
    _require_header(table)
    columns = [column for column in range(len(table.header)) if column not in times]
    if len(columns) > 1:
        columns = [column for column in columns if not _role(table, column)]
        columns = [column for column in columns if not _is_text(table, column)] or columns
    if len(columns) != 1:
        raise InputError(
            f"{table.place()}: choose the samples among {listing(table.header)} with "
            "--value-column, or pass --layout wide if each column is an agent."
        )
    return columns


def _agent_columns(table: Table, times: list[int]) -> list[int]:
    if not (insisted := table.settings.layout == "wide"):
        _require_header(table)
    columns, roles = [], {}
    for column, name in enumerate(table.header):
        role = _role(table, column) or ("text" if _is_text(table, column) else None)
        if column in times or not (name or table.samples(column)):
            continue
        if role == "text" and not insisted:
            row = pc.index(table.cells([column]).is_valid(), True).as_py()
            raise InputError(
                f"{table.place(row, column)} holds text, and no column is called 'agent'. If it "
                f"names the agents, pass --agent-column {quoted(name)} and --value-column. If "
                "each other column is an agent, pass --layout wide."
            )
        if role:
            roles[column] = role
        elif not name:
            raise InputError(f"{table.place(None, column)} has no name. Name its agent.")
        else:
            columns.append(column)
    if not columns:
        raise InputError(f"{table.place()}: no column holds samples. Use the header agent,value.")
    times = times or _own_times(table, list(roles), columns[0])
    for column, role in roles.items():
        if column not in times:
            table.notes.append(f"{table.place(None, column)}: left out, as it holds {role}.")
    if ambiguity := ambiguous_column(table, columns):
        column, what, remedy = ambiguity
        if not insisted:
            raise InputError(
                f"{table.place(None, column)} {what}. {remedy}; if it is an agent like the "
                "other columns, pass --layout wide."
            )
        table.notes.append(f"{table.place(None, column)} {what}, but was read as an agent.")
    if not insisted:
        table.notes.append(f"{table.name}: read as a wide table, with an agent in each column.")
    return columns


def _require_header(table: Table) -> None:
    if table.header_line is None:
        return
    numbers = [name for name in table.header if is_bare_number(name)]
    others = [
        name for name in table.header if not (name.lower() in MISSING or is_bare_number(name))
    ]
    # dateutil is slow, and a wide table may have thousands of names.
    has_times = any(map(kind_of_time, others[:SAMPLED_CELLS]))
    times = [name for name in others if has_times and kind_of_time(name)]
    if len(times) > max(1, len(table.header) / 2) and not numbers:
        raise InputError(
            f"{table.place()}: the columns are named after times, so each row may be an agent. "
            "If so, pass --agent-column; if each column is an agent, pass --layout wide."
        )
    # Among enough names, 007 is one too.
    is_timed = table.settings.time_columns or TIME_NAME.fullmatch(name_key(table.header[0]))
    if numbers and not is_timed and len(others) - len(times) <= 2 * len(numbers):
        raise InputError(
            f"{table.place()}: {quoted(numbers[0])} looks like data, not a column's name. Add a "
            "header such as agent,value, choose columns by number as in --agent-column 1 "
            "--value-column 2, or pass --layout wide if these are the agents' names."
        )


def _is_text(table: Table, column: int) -> bool:
    if not re.search(r"[^\d.,+-]", "".join(samples := table.samples(column))):
        return False
    words = [text for text in samples if not (is_bare_number(text) or fitting_marks(text))]
    return len(words) * 2 > len(samples)


def _role(table: Table, column: int) -> str | None:
    """What a column holds, where that is plainly not an agent's samples."""
    name = table.header[column]
    key = name_key(name)
    if TIME_NAME.fullmatch(key) or _kind_of_time(table, column):
        return _TIMES
    if TOTAL.fullmatch(key):
        names = enumerate(map(name_key, table.header))
        others = [at for at, other in names if not (TOTAL.fullmatch(other) or other in _EXTREMES)]
        if sums_up(table, column, [at for at in others if not _role(table, at)]):
            return "totals or averages"
    # Max alone may be somebody's name.
    if key in _EXTREMES and len(_EXTREMES.intersection(map(name_key, table.header))) > 1:
        return "the least or greatest of each row"
    if re.fullmatch("(note|remark|comment|event)s?", key) or not (name or table.samples(column)):
        return "remarks"
    if INDEX_NAME.fullmatch(key) and (name or not any(table.header[:column])):
        return _ROW_LABELS
    if _is_text(table, column):
        # Agents' names may be written only where they change, but then from the first row on.
        cells = table.cells([column])
        is_rare = cells.null_count * 2 > len(cells)
        if is_rare and (not cells[0].is_valid or len(pc.unique(cells.drop_null())) == 1):
            return "events"
    return None


def _kind_of_time(table: Table, column: int) -> str | None:
    return kind_of_time(next(iter(table.samples(column)), ""))
