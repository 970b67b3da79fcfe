"""Refusing a table whose samples would average different units or quantities."""

import re

import numpy as np
import pyarrow.compute as pc

from colme.data import cells, measures
from colme.data.cells import listing
from colme.data.collecting import Collector
from colme.data.layout import Layout
from colme.data.numbers import Numbers, common_unit
from colme.data.table import Table
from colme.protocol.arrays import Array, Bools
from colme.protocol.errors import InputError
from colme.system.textfile import quoted

_KIND = re.compile(r"(?i)(sensor_?|data_?)?type|topic|channel|device_class")
_SERIES = re.compile(r"(?i)_tags|name|key|element|property|n|_?measurement|metric\.(?!__name__).*")
"""These differ between agents as a matter of course."""
_VAGUE = re.compile(r"(?i)payload|data|raw|sample|amount|number|^.?$")


def check_quantities(
    collector: Collector, table: Table, layout: Layout, numbers: Numbers, series: Array
) -> None:
    """`series` has a number for each row. Each metric is checked by itself, across all files."""
    features = [table.find(name) for name in getattr(table.settings, "features", ())]
    used = {layout.agent, layout.metric, *layout.values, *layout.times, *features}
    value = "value" if layout.wide else table.header[layout.values[0]]
    telling = [c for c in range(len(table.header)) if c not in used and _may_tell(table, c, value)]
    telling.sort(key=lambda at: "code" in table.header[at].lower())  # Names say more than codes.
    names = [table.header[column] for column in layout.values]
    headed = [measures.unit_in(name) or table.units_below.get(name, "") for name in names]
    if not (telling or any(headed) or numbers.codes is not None):
        return
    metrics, owners = [""], np.zeros(len(table.lines), np.int32)
    if layout.metric is not None:
        encoded = table.encoded(layout.metric).combine_chunks()
        metrics, owners = encoded.dictionary.to_pylist(), np.asarray(encoded.indices)
    is_sample = ~np.isnan(numbers.values)
    for number, metric in enumerate(map(cells.name_of, metrics)):
        own = (owners == number)[:, None] & is_sample
        rows = np.asarray(own.any(axis=1))
        found = {table.header[at]: _check_column(table, at, value, rows, series) for at in telling}
        named = [kind for role, kind in found.values() if role == "unit"]
        for name, (role, kind) in found.items():
            first, place = collector.kinds.setdefault((metric, name), (kind, table.name))
            if role == "quantity" and first and kind != first and table.settings.layout == "auto":
                raise InputError(
                    f"{table.name} has {quoted(kind)} in the column {quoted(name)}, and {place} "
                    f"{quoted(first)}. Pool each by itself with --metric-column {quoted(name)}."
                )
        units = list(dict.fromkeys(filter(None, named))) or list(filter(None, headed))
        if numbers.codes is not None:
            codes, columns = np.where(own, numbers.codes, -1), np.array(layout.values)
            groups = [columns >= 0] if layout.wide else [columns == at for at in columns]
            units = [
                common_unit(table, columns[at].tolist(), codes[:, at], numbers.units)
                for at in groups
            ]
        for unit in filter(None, units if layout.wide else [", ".join(units)]):
            first, place = collector.units.setdefault(metric, (unit, table.name))
            if first != unit and (measures.are_units([first, unit]) or not any(named)):
                place = "others" if place == table.name else place
                raise InputError(
                    f"{table.name} has samples in {quoted(unit)}, and {place} in {quoted(first)}. "
                    "Units are never converted; export in one, or choose with --value-column."
                )


def _may_tell(table: Table, column: int, value: str) -> bool:
    name, first = table.header[column], next(iter(table.samples(column)), "")
    is_named = _KIND.fullmatch(name) or _SERIES.fullmatch(name)
    return bool(is_named or measures.is_unit(first) or measures.describes(name, first, value))


def _is_about_another(table: Table, name: str, value: str) -> bool:
    """As wind_scale is about the wind."""
    own = measures.words_of(name).partition(" ")[0]
    others = set(table.header) - {name, value}
    return any(own == measures.words_of(other).partition(" ")[0] for other in others)


def _is_category(name: str, kinds: list[str], value: str) -> bool:
    """Beside values whose name says what they are, such as `died`, a numbered `type` does not."""
    is_vague = measures.is_value(value) or _VAGUE.search(value)
    return name.lower() == "type" and not is_vague and all(map(cells.fitting_marks, kinds))


def _check_column(
    table: Table, column: int, value: str, rows: Bools, series: Array
) -> tuple[str, str]:
    """Gives the one unit or quantity of these rows, if the column holds it, after its role."""
    name, layout = table.header[column], table.settings.layout
    encoded = table.cells([column]).filter(rows).dictionary_encode().combine_chunks()
    kinds = encoded.dictionary.to_pylist()
    roles = [measures.describes(name, kind, value) for kind in kinds[:100]]
    is_series, is_sure = _SERIES.fullmatch(name), all(roles)
    if len(set(map(measures.spelling_of, kinds[:100]))) < 2:
        return (roles[0], kinds[0]) if kinds and not is_series else ("", "")
    is_free = layout == "auto" and not (
        measures.names_unit(name) or _is_about_another(table, name, value)
    )
    are_units = measures.are_units(kinds) and (is_sure or is_free or measures.is_value(value))
    if not (is_sure or are_units or is_series or _KIND.fullmatch(name)):
        return "", ""
    codes = np.asarray(pc.fill_null(encoded.indices, -1))
    owners = series[rows][codes >= 0].astype(np.int64)
    is_mixed = len(np.unique(owners << 32 | codes[codes >= 0])) > len(np.unique(owners))
    # A `unit` that is the same for each agent may be its ward or its flat.
    is_apart = is_series or (name.lower() == "unit" and not any(map(measures.is_unit, kinds)))
    told = f"{table.place(None, column)} has {listing(kinds)}"
    if are_units or (is_sure and (is_mixed or not is_apart) and layout == "auto"):
        choice = "Convert them to one unit"
        if not (are_units or measures.names_unit(name)):
            choice = f"Choose one, as in --value-column {quoted(kinds[0])}"
        raise InputError(
            f"{told}, which would be averaged together. {choice}, or pool each by itself with "
            f"--metric-column {quoted(name)}."
            + " If they are one quantity, pass --layout long."
            * (not (are_units and (is_sure or measures.is_value(value))))
        )
    if (is_mixed or not is_series) and not _is_category(name, kinds, value):
        table.notes.append(f"{told}, and all were read as one quantity.")
    return "", ""
