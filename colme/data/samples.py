"""From a table's rows to samples: which rows count, and whose they are."""

import re
from itertools import filterfalse
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from colme.data import cells
from colme.data.ambiguities import ends_in_totals
from colme.data.cells import SUMMARY_STAMP, TOTAL, listing, matches, name_of
from colme.data.collecting import Collector, Numbering
from colme.data.documents import QUANTITY, is_label
from colme.data.features import feature_table
from colme.data.layout import Layout, layout_of
from colme.data.measures import WEIGHTS, is_possible, names_unit
from colme.data.moments import kind_of_time
from colme.data.numbers import Numbers, common_unit, read_numbers
from colme.data.table import HEAD_ROWS, Table, bytes_of
from colme.data.times import read_times
from colme.protocol import limits
from colme.protocol.arrays import Array, Bools, Floats
from colme.protocol.errors import InputError
from colme.protocol.series import Series
from colme.settings.models import ModelSettings
from colme.system.textfile import quoted
from colme.system.wording import counted

NAMELESS = -1
_LABEL = re.compile(
    r"(?i)[#(\[].*|str(ing)?|text|(var)?char.*|object|category|tag|name|id|units?|\d+s"
)
_KIND = re.compile(
    r"(?i)(.*\.)?units?(_of_measurement)?|(sensor_?|data_?)?type|topic|channel|device_class"
)
_SERIES = re.compile(r"(?i)_tags|name|key|element|property")
"""These differ between agents as a matter of course."""


def add_table(collector: Collector, table: Table, owner: str | None = None) -> tuple[int, int, str]:
    """Gives the rows read, those left out, and what was used. `owner` names a folder's file."""
    height = len(table.lines)
    if not all(map(cells.is_bare_number, filter(None, table.header))):
        table.drop(table.rows_like(table.header))
    _drop_units(table)
    _choose_quantities(table)
    layout = layout_of(table, in_folder=owner is not None)
    height = max(height, len(table.lines))
    _drop_totals(table, layout)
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
    _check_quantities(table, layout, agents, sampled)
    _check_units(collector, table, layout, numbers)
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
    value[(weights == 0) & (kind == "trials")] = np.nan  # None out of none says nothing.
    return weights


def _check_units(collector: Collector, table: Table, layout: Layout, numbers: Numbers) -> None:
    """Each metric has one unit in all its cells and files. A vector has one a coordinate."""
    named = [at for at, name in enumerate(table.header) if names_unit(name) and at != layout.agent]
    if numbers.codes is None and len(named) != 1:
        return
    metrics, owners = Numbering({"": 0}), np.zeros(len(table.lines), np.int32)
    if layout.metric is not None:
        owners = agents_in(metrics := Numbering(), table, [layout.metric])
    for metric, number in metrics.items():
        own = (owners == number)[:, None] & ~np.isnan(numbers.values)
        if numbers.codes is None:
            found = pc.unique(table.cells(named).filter(own.any(axis=1)).drop_null()).to_pylist()
            units = found if len(found) == 1 else []
        else:
            codes, columns = np.where(own, numbers.codes, -1), np.array(layout.values)
            groups = [slice(None)] if layout.wide else [[at] for at in range(len(columns))]
            units = [
                common_unit(table, columns[at].tolist(), codes[:, at], numbers.units)
                for at in groups
            ]
        if any(units):
            first, place = collector.units.setdefault(metric, (", ".join(units), table.name))
            if first != ", ".join(units) and table.settings.layout != "long":
                raise InputError(
                    f"{table.place(None, (named or layout.values)[0])} is in {listing(units)}, but "
                    f"{place} is in {quoted(first)}. Units are never converted; export in one."
                )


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
    agent = table.find(table.settings.agent_column or "agent")
    if agent is not None and not all(map(_LABEL.fullmatch, words[agent])):
        return
    pairs = list(zip(words, columns, strict=True))
    heads_numbers = any(above and cells.fitting_marks(texts[count]) for above, texts in pairs)
    if heads_numbers and not any(above.intersection(texts[count:]) for above, texts in pairs):
        shown = listing(list(filter(None, head[0])))
        table.notes.append(f"{table.place(0)}: skipped {shown}, as units or types.")
        table.drop(np.arange(len(table.lines)) < count)


def _choose_quantities(table: Table) -> None:
    """--value-column may name what some rows measure: a field, or a measurement and a field."""
    wanted = table.settings.value_column
    columns = [at for at, name in enumerate(table.header) if QUANTITY.fullmatch(name)]
    if not wanted or not columns or matches(wanted[0], table.header):
        return
    kinds = {column: pc.unique(table.body[column]).to_pylist() for column in columns}
    if len(wanted) > 1:
        _pivot(table, kinds)
        return
    for parts in (wanted, wanted[0].rsplit(".", 1)):
        found = [(at, kinds[at][i]) for p in parts for at in kinds for i in matches(p, kinds[at])]
        values = [at for name in (parts[-1], "value", "v") for at in matches(name, table.header)]
        if found and values and len(found) + (parts[-1] in table.header) >= len(parts):
            for column, kind in found[: len(parts)]:
                table.drop(np.asarray(pc.not_equal(table.body[column], kind)))
            table.header[values[0]] = wanted[0]
            return


def _pivot(table: Table, kinds: dict[int, list[str]]) -> None:
    """Rows that differ only in the quantity, its unit and its value become one, as a vector."""
    wanted, body = table.settings.value_column, table.body
    column = next((at for at in kinds if all(matches(name, kinds[at]) for name in wanted)), None)
    values = matches("value", table.header) or matches("v", table.header)
    if column is None or not values:
        return
    own = [at for at, name in enumerate(table.header) if re.fullmatch("table|u|units?", name)]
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
        table.body = table.body.append_column(str(len(table.header)), found)
        table.header.append(name)
    table.drop(np.asarray(pc.index_in(keys, keys)) != np.arange(len(keys)))
    for at in (column, *own):
        table.header[at] = ""


def _check_quantities(table: Table, layout: Layout, agents: Array, sampled: Bools) -> None:
    features = [table.find(name) for name in getattr(table.settings, "features", ())]
    for column, name in enumerate(table.header):
        is_sure, is_series = QUANTITY.fullmatch(name), _SERIES.fullmatch(name)
        is_used = column in (layout.agent, layout.metric, *layout.values, *features)
        if is_used or not (is_sure or is_series or _KIND.fullmatch(name)):
            continue
        encoded = table.body[column].filter(sampled).dictionary_encode().combine_chunks()
        kinds = [kind for kind in encoded.dictionary.to_pylist() if kind]
        if len(kinds) < 2 or (not is_label(name) and all(map(cells.is_bare_number, kinds))):
            continue
        owners = agents[:: len(agents) // len(sampled)][sampled].astype(np.int64)
        pairs = owners << 32 | encoded.indices.to_numpy()
        is_mixed = len(np.unique(pairs)) > len(np.unique(owners))
        told = f"{table.place(None, column)} has {listing(kinds)}"
        if is_mixed and is_sure and table.settings.layout == "auto":
            raise InputError(
                f"{told}, which would be averaged together. Choose one, as in --value-column "
                f"{quoted(kinds[0])}, pool each by itself with --metric-column {quoted(name)}, or "
                "pass --layout long if they are one quantity."
            )
        if is_mixed or not (is_series or is_label(name)) or name.endswith("__name__"):
            table.notes.append(f"{told}, and all were read as one quantity.")


def _drop_totals(table: Table, layout: Layout) -> None:
    for column in dict.fromkeys([layout.label, *layout.stamps]):
        if column is None:
            continue
        texts = table.body[column]
        if column in layout.stamps:  # Most are different, and few have letters other than these.
            chunks = [c for c in texts.chunks if bytes_of(c).translate(None, b"0123456789-:.+/ TZ")]
            texts = pa.chunked_array(chunks, pa.string())
            texts = texts.filter(pc.match_substring_regex(texts, "[a-zA-SU-Y]"))
        elif column == layout.agent and len(texts):
            texts = table.encoded(column).chunks[-1].dictionary
        labels = pc.unique(texts)
        worded = labels.filter(pc.match_substring_regex(labels, f"(?i){SUMMARY_STAMP.pattern}"))
        totals = [
            label
            for label in worded.to_pylist()
            if column in layout.stamps or TOTAL.fullmatch(label) or _is_subtotal(label, labels)
        ]
        if totals:
            rows = np.asarray(pc.is_in(table.body[column], pa.array(totals)))
            remedy = " If that names an agent, pass --layout long." * (column == layout.agent)
            table.notes.append(
                f"{table.place(int(rows.argmax()), column)}: left out "
                f"{counted(int(rows.sum()), 'row')} labelled as a total or average.{remedy}"
            )
            table.drop(rows)


def _is_subtotal(label: str, labels: Any) -> bool:
    """A spreadsheet calls the subtotal of A "A Total"."""
    name, _, last = label.rpartition(" ")
    return bool(TOTAL.fullmatch(last)) and pc.index(labels, name).as_py() >= 0


def _columns_used(table: Table, layout: Layout) -> str:
    roles = {
        "agents from": [] if layout.agent is None else [layout.agent],
        "metrics from": [] if layout.metric is None else [layout.metric],
        "an agent in each of" if layout.wide else "values from": layout.values,
        "ordered by" if table.settings.time_columns else "times from": layout.times,
    }
    told = [f"{role} {listing([table.header[c] for c in at])}" for role, at in roles.items() if at]
    return "; ".join(told + [f"dropped the unit {listing(table.units)}"] * bool(table.units))
