"""A table's features and times, as the rows that a model takes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from colme.data.cells import fitting_marks, listing, number_of, numbers_among, text_of
from colme.data.collecting import Collector, Streams
from colme.data.layout import Layout
from colme.data.levels import level_of
from colme.data.numbers import read_numbers
from colme.data.ordering import Times, readings_of
from colme.data.table import Table
from colme.estimate.models.design import OTHER, Design, spellings
from colme.protocol import limits
from colme.protocol.arrays import Array, Floats
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment
from colme.system.textfile import quoted
from colme.system.wording import counted

_PLAIN_NUMBER = r"^\x{2060}?[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def feature_table(table: Table, layout: Layout) -> Table:
    """A copy that keeps its rows, once the columns are known to be there."""
    for name in getattr(table.settings, "features", ()):
        if layout.wide:
            raise InputError(
                f"{table.name} has a column for each agent, and --features needs a row for each "
                "sample. Name its columns with --agent-column and --value-column."
            )
        if (column := table.require(name, "--features")) in layout.values:
            raise InputError(
                f"{table.place(None, column)} is the value, so it cannot be a feature."
            )
    return replace(table)


def with_features(collector: Collector, experiment: Experiment) -> Streams:
    """With each sample's row, and without the samples that lack a feature."""
    if not collector.tables:
        return collector.streams()
    if experiment.cycle and len(collector.times) < len(collector.tables):
        raise InputError("--cycle needs each row's time. Name its column with --time-column.")
    notes, tables = collector.notes, [table for table, _ in collector.tables]
    for table in tables:
        table.notes = notes
    categories = {
        name: levels
        for name in experiment.features
        if (levels := _levels(tables, name, experiment.categories.get(name), notes))
    }
    design = Design(experiment.model_copy(update={"categories": categories}))
    rows = np.concatenate([read_features(t, design)[lines] for t, lines in collector.tables])
    if design.periods:
        seconds = seconds_of(collector.times, design.periods)
        rows = np.column_stack((rows, seconds))
        span = np.ptp(seconds)
        if collector.times[0].kind == "a number" and span < min(design.periods) / 2:
            notes.append(
                f"The times are bare numbers, so they are read as seconds, and their span of "
                f"{span:g} is under half a --cycle. If they count hours or days, convert them."
            )
    gaps = np.isnan(rows)
    whole = ~gaps.any(axis=1)
    if not whole.all():
        lacking = listing(
            [n for n, lacks in zip(design.features, gaps.any(axis=0), strict=False) if lacks]
        )
        if not whole.any():
            raise InputError(f"Every row lacks one of {lacking}. Take that out of --features.")
        notes.append(f"Skipped {counted(int((~whole).sum()), 'row')} with no number for {lacking}.")
    return replace(collector.streams(rows), categories=categories)


def _first_text(table: Table, column: int) -> str | None:
    """A cell that is no number, or not in the unit of the others, as 2nd is beside 1st or 1."""
    cells = pc.unique(table.cells([column]).drop_null())
    units: set[str] = set()
    is_plain = pc.match_substring_regex(cells, _PLAIN_NUMBER)
    for cell in cells.filter(pc.invert(is_plain)).to_pylist():
        try:
            unit = number_of(cell, next(iter(fitting_marks(cell)), "."))[1]
        except ValueError:
            return str(cell)
        units |= {unit} - {""}
        if len(units) > 1 or (unit and pc.any(is_plain).as_py()):
            return str(cell)
    return None


def _levels(
    tables: Sequence[Table], name: str, given: tuple[str, ...] | None, notes: list[str]
) -> tuple[str, ...]:
    """Sorted, unless they are given; none for a column of numbers."""
    columns = [(table, table.require(name, "--features")) for table in tables]
    cause = shown = ""
    if given is None:
        texts = ((table, at, text) for table, at in columns if (text := _first_text(table, at)))
        if not (found := next(texts, None)):
            return ()
        table, at, text = found
        row = pc.index(table.body[at], text).as_py()
        shown = quoted(text_of(text))
        cause = f"{table.place(row, at)} holds the text {shown}"
    seen = {
        level_of(cell, table.settings.missing)
        for table, at in columns
        for cell in pc.unique(table.body[at]).to_pylist()
    }
    if given:
        return given if seen <= set(given) else tuple(dict.fromkeys((*given, OTHER)))
    levels = sorted(seen, key=lambda level: (level == OTHER, level))
    if max(map(len, levels), default=0) > limits.MAX_NAME_CHARS:
        raise InputError(
            f"A category of {quoted(name)} is over {limits.MAX_NAME_CHARS} characters."
        )
    if cause and (numbers := sum(bool(fitting_marks(level)) for level in levels)):
        remedy = f"If that means no number, pass --missing {shown}."
        if numbers >= limits.MAX_COEFFICIENTS:
            raise InputError(f"{cause}, among too many numbers to be categories. {remedy}")
        notes.append(f"{cause}, so the column is read as {len(levels)} categories. {remedy}")
    return tuple(levels)


def read_features(table: Table, design: Design, unseen: list[str] | None = None) -> Floats:
    """A row for each of the table's. `unseen` is told of categories that are not listed."""
    rows = np.empty((len(table.lines), len(design.features)))
    for place, name in enumerate(design.features):
        column = table.require(name, "--features")
        if name in design.categories:
            encoded = table.body[column].combine_chunks().dictionary_encode()
            levels = [level_of(c, table.settings.missing) for c in encoded.dictionary.to_pylist()]
            codes = np.array([design.code_of(name, level) for level in levels])
            rows[:, place] = codes[np.asarray(encoded.indices)]
            if unseen is not None:
                known = set(design.categories[name])
                unseen += [f"{name}={v}" for v in levels if v and known.isdisjoint(spellings(v))]
        else:
            numbers, _, units = read_numbers(table, [column], one_unit=True)
            for unit in filter(None, units):
                note = (
                    f"Dropped the unit {quoted(unit)} of the feature {quoted(name)}. Units are "
                    "never converted, so a run and its predictions must use the same."
                )
                table.notes += [note] * (note not in table.notes)
            gaps = np.isin(numbers[:, 0], numbers_among(table.settings.missing))
            rows[:, place] = np.where(gaps, np.nan, numbers[:, 0])
    return rows


def seconds_of(times: Sequence[Times], periods: Sequence[float]) -> Array:
    readings = readings_of(times)
    first, *others = readings.values()
    if any(((other - first) % period).any() for other in others for period in periods):
        raise InputError(
            f"{times[0].first} could be {' or '.join(readings)}, and --cycle depends on it. "
            "Pass --date-order."
        )
    if times[0].kind == "a number" and (np.abs(first) >= limits.MAX_SECONDS).any():
        raise InputError(
            f"{times[0].first} starts times that reach {np.abs(first).max():.3g}, too many for "
            "seconds since 1970. --cycle needs seconds or dates, such as 2024-01-31 09:30."
        )
    return first
