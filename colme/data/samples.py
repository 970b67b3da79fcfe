"""From a table's rows to samples: which rows count, and whose they are."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from colme.data import cells
from colme.data.ambiguities import drop_total_agents, drop_total_rows, ends_in_totals
from colme.data.cells import listing, name_of
from colme.data.collecting import Collector, Numbering
from colme.data.features import feature_table
from colme.data.layout import Layout, layout_of
from colme.data.measures import WEIGHTS, is_possible
from colme.data.numbers import read_numbers
from colme.data.quantities import check_quantities
from colme.data.reshaping import reshape
from colme.data.table import Table
from colme.data.times import read_times
from colme.protocol import limits
from colme.protocol.arrays import Array, Bools, Floats
from colme.protocol.errors import InputError
from colme.protocol.series import Series
from colme.settings.models import ModelSettings
from colme.system.textfile import quoted

NAMELESS = -1


def add_table(collector: Collector, table: Table, owner: str | None = None) -> tuple[int, int, str]:
    """Gives the rows read, those left out, and what was used. `owner` names a folder's file."""
    height = len(table.lines)
    reshape(table)
    layout = layout_of(table, in_folder=owner is not None)
    height = max(height, len(table.lines))
    drop_total_rows(table, layout.stamps, layout.label)
    if layout.agent is not None and table.settings.layout != "long":
        drop_total_agents(table, layout.agent, layout.values[0], layout.stamps)
    numbers = read_numbers(table, layout.values)
    values = numbers.values
    weights = _weights(table, layout, values)
    sampled = np.asarray(~np.isnan(values).all(axis=1))
    numbering = collector.numbering if layout.metric is None else Numbering()
    agents = _agents(numbering, table, layout, owner or "", sampled)
    if layout.metric is not None:
        agents = _series(collector, table, layout.metric, list(numbering), agents, sampled)
    if layout.wide and table.settings.layout == "auto" and ends_in_totals(values):
        raise InputError(
            f"{table.place(-1)} is the sum of the rows above. Remove it, or pass --layout wide if "
            "it holds samples."
        )
    check_quantities(
        collector, table, layout, numbers, agents[:: len(layout.values) if layout.wide else 1]
    )
    names = ["value"] if layout.wide else [table.header[at] or "value" for at in layout.values]
    collector.columns = collector.columns or names
    width = len(layout.values)
    kept = collector.add(
        agents,
        values.reshape(-1, len(names)),
        lambda at: table.place(at // width, layout.values[at % width]),
    ).reshape(-1, width // len(names))
    used = np.asarray(kept.any(axis=1))
    if isinstance(table.settings, ModelSettings) and table.settings.has_model and used.any():
        collector.tables.append((feature_table(table, layout), kept.nonzero()[0]))
    if weights is not None:
        collector.weights.append(weights[used])
    if layout.times and used.any():
        table.drop(~used)
        _add_times(collector, table, layout, kept.sum(axis=1)[used] if layout.wide else None)
    collector.notes += table.notes
    table.release()
    return height, height - int(used.sum()), _columns_used(table, layout)


def _add_times(collector: Collector, table: Table, layout: Layout, repeats: Array | None) -> None:
    try:
        times = read_times(table, layout.times)
    except InputError as error:
        if table.settings.time_columns:
            raise
        table.notes.append(f"The samples have no times: {str(error).rpartition('. ')[0]}.")
        return
    if repeats is not None:
        times.readings = {order: at.repeat(repeats) for order, at in times.readings.items()}
        times.offsets = None if times.offsets is None else times.offsets.repeat(repeats)
    collector.times.append(times)


def _weights(table: Table, layout: Layout, values: Floats) -> Floats | None:
    if layout.weight is None:
        return None
    (kind,), value = table.settings.weight_columns, values[:, 0]
    weights = read_numbers(table, [layout.weight], one_unit=True).values[:, 0]
    missing = cells.numbers_among(table.settings.missing)
    value[np.isin(value, missing)] = np.nan
    if (wrong := ~is_possible(kind, value, weights) & ~np.isnan(value)).any():
        row = int(wrong.argmax())
        raise InputError(
            f"{table.place(row, layout.weight)}: {WEIGHTS[kind]}, but the row has "
            f"{quoted(cells.text_of(table.row(row)[layout.weight]))} and the value {value[row]:g}. "
            "Mend or remove it."
        )
    # A draw may count as half a success, and a survey's weights make the trials fractions too.
    is_counted = kind == "exposure" or (kind == "trials" and not np.any(weights % 1 > 0))
    fractions = value % 0.5 > 0
    if is_counted and 2 * fractions.sum() > np.count_nonzero(value > 0):
        row = int(fractions.argmax())
        raise InputError(
            f"{table.place(row, layout.values[0])}: {value[row]:g} looks like a rate, and with "
            f"--{kind}-column the value is a count. Give the counts with --value-column."
        )
    value[(weights == 0) & (kind == "trials")] = np.nan  # None out of none says nothing.
    return weights


def agents_in(numbering: Numbering, table: Table, columns: list[int]) -> Array:
    """The numbers of the agents in these columns, row by row; NAMELESS for empty cells."""
    column = table.texts(columns)
    if len(columns) > 1:
        column = column.take(np.arange(len(column)).reshape(len(columns), -1).T.ravel())
    encoded = (column.dictionary_encode() if len(columns) > 1 else table.encoded(*columns)).chunks
    names = encoded[-1].dictionary if encoded else pa.array([])
    if len(names) > limits.MAX_AGENTS + 1:
        raise InputError(f"{table.name} is over the limit of {limits.MAX_AGENTS:,} agents.")

    def place() -> str:
        row, at = divmod(pc.index(column, cell).as_py(), len(columns))
        return table.place(row, columns[at])

    numbers = []
    for cell in names.to_pylist():
        name = "" if cell == f"{cells.TYPED}nan" else name_of(cell)
        numbers.append(numbering.add(name, place) if name else NAMELESS)
    agents = np.concatenate([np.empty(0, np.int32), *(np.asarray(c.indices) for c in encoded)])
    # Unless two cells spell one name, Arrow's numbers are ours already.
    return agents if numbers == list(range(len(numbers))) else np.array(numbers, np.int32)[agents]


def _agents(
    numbering: Numbering, table: Table, layout: Layout, owner: str, sampled: Bools
) -> Array:
    """One for each sample, in the order of the rows."""
    if layout.agent is not None:
        agents = agents_in(numbering, table, [layout.agent])
        if (nameless := (agents == NAMELESS) & sampled).any():
            place = table.place(int(nameless.argmax()), layout.agent)
            raise InputError(f"{place}: the agent is missing. Name it on every row.")
        return agents
    if not layout.wide:
        return np.full(len(sampled), numbering.add_new(owner, table.name), np.int32)
    own = Numbering()  # The files of a folder may share agents.
    for column in layout.values:
        own.add_new(name_of(table.header[column]), table.place(None, column))
    return np.tile(
        np.array([numbering.add(name, table.place) for name in own], np.int32), len(sampled)
    )


def _series(
    collector: Collector, table: Table, column: int, names: list[str], agents: Array, sampled: Bools
) -> Array:
    """The number of each sample's series, in place of its agent's."""
    metrics = agents_in(numbering := Numbering(), table, [column])
    if (nameless := (metrics == NAMELESS) & sampled).any():
        place = table.place(int(nameless.argmax()), column)
        raise InputError(f"{place}: the metric is missing. Name it on every row.")
    kinds, metrics = list(numbering), metrics.repeat(len(agents) // max(len(metrics), 1))
    named = (agents != NAMELESS) & (metrics != NAMELESS)
    encoded = pa.array(agents[named].astype(np.int64) << 32 | metrics[named]).dictionary_encode()
    pairs = (divmod(pair, 2**32) for pair in encoded.dictionary.to_pylist())
    found = [collector.number_of(Series(names[agent], kinds[metric])) for agent, metric in pairs]
    numbers = np.full(len(agents), NAMELESS, np.int32)
    numbers[named] = np.array(found, np.int32).take(np.asarray(encoded.indices))
    return numbers


def _columns_used(table: Table, layout: Layout) -> str:
    roles = {
        "agents from": [] if layout.agent is None else [layout.agent],
        "metrics from": [] if layout.metric is None else [layout.metric],
        "an agent in each of" if layout.wide else "values from": layout.values,
        **{f"{kind} from": [layout.weight or 0] for kind in table.settings.weight_columns},
        "ordered by" if table.settings.time_columns else "times from": layout.times,
    }
    told = [f"{role} {listing([table.header[c] for c in at])}" for role, at in roles.items() if at]
    return "; ".join(told + [f"dropped the unit {listing(table.units)}"] * bool(table.units))
