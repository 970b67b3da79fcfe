"""Predictions for a table's rows, from the models in a run's results."""

import logging
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from colme.data.cells import listing, name_of
from colme.data.features import read_features, seconds_of
from colme.data.folders import read_table
from colme.data.formats import typed_table
from colme.data.table import Table
from colme.data.times import read_times
from colme.estimate.models.averaging import Averaging
from colme.estimate.models.fitted import Models
from colme.estimate.models.learner import Flat, Learner
from colme.estimate.registry import algorithm_names, find_algorithm
from colme.keywords import StrPath
from colme.protocol.arrays import Array, Floats, Ints, rows_by_value
from colme.protocol.errors import InputError
from colme.protocol.series import Series
from colme.results.result import Result
from colme.settings.table import TableSettings
from colme.system.wording import counted

log = logging.getLogger(__name__)

# The others describe one file, and not the meaning of its columns.
INHERITED = ("agent_column", "metric_column", "time_column", "date_order", "missing")
COLUMNS = ("prediction", "prediction_low", "prediction_high", "prediction_local")


class Predicted(NamedTuple):
    table: Table
    columns: dict[str, Floats]


def predict(results: Result | StrPath, data: object) -> dict[str, Array]:
    """Predict the value of each row of a table by its agent's model.

    `results` is a Result or its folder. `data` is a path or a DataFrame, with the run's
    columns for the agent, any metric, the features and the time. The answer maps `prediction`,
    `prediction_low`, `prediction_high` and `prediction_local` to an array each.
    """
    return predict_table(results, data, {}).columns


def predict_table(results: Result | StrPath, data: object, given: dict[str, Any]) -> Predicted:
    """`given` has settings for reading the table that differ from the run's."""
    result, models = _models_in(results)
    stored = result.summary["settings"]
    settings = TableSettings.model_validate(
        {n: stored[n] for n in INHERITED if n in stored} | given
    )
    table = _table(data, settings, models)
    groups, terms = list(_by_metric(table, models)), models.design.expand(_rows(table, models))
    for note in table.notes:
        log.warning("%s", note)
    columns = {name: np.full(len(terms), np.nan) for name in COLUMNS}
    for own, rows, agents in groups:
        if "fits" in own.arrays:
            found = own.predict(agents, terms[rows], stored["level"])
        else:
            found = _flat(result, own).predictions(own.arrays["parameters"], agents, terms[rows])
        for name, values in found.items():
            columns[name][rows] = values
    return Predicted(table, columns)


def learner_of(results: Result | StrPath, agent: str, metric: str = "") -> Learner:
    """A new instance of the run's Learner, with the arrays that this agent ended with."""
    result, models = _models_in(results)
    if "parameters" not in models.arrays:
        raise InputError("this run has no Learner; see its coefficients")
    _check_metric(metric, models)
    if (series := Series(agent, metric)) not in models.series:
        agents = [each.agent for each in models.of(metric).series]
        raise InputError(f"there is no agent {agent!r}; choose among {listing(agents)}")
    pooled = models.arrays["parameters"][models.series.index(series), 0]
    if np.isnan(pooled[0]):
        raise InputError(f"the node of {agent!r} never delivered its parameters")
    return _flat(result, models).holding(pooled)


def _check_metric(metric: str, models: Models, place: str = "") -> None:
    if metric not in (known := [*models.rows_of]):
        choice = f"choose among {listing(known)}" if any(known) else "it has none"
        raise InputError(f"{place}the run has no metric {metric!r}; {choice}")


def _models_in(results: Result | StrPath) -> tuple[Result, Models]:
    result = results if isinstance(results, Result) else Result.load(Path(results))
    if result.models is None:
        place = result.path or "the result"
        raise InputError(f"{place} has no models; they come from --features or --cycle")
    return result, result.models


def _flat(result: Result, models: Models) -> Flat:
    """The results name their plugins too, but only the user may choose what code to run."""
    name = str(models.settings.model)
    kind = find_algorithm(name) if name in algorithm_names() else None
    if kind is None or not issubclass(kind, Averaging):
        raise InputError(f"the run's model is the learner {name!r}; load it with --plugin")
    return Flat(kind.learner, len(models.design.terms), result.summary["settings"]["seed"])


def _table(data: Any, settings: TableSettings, models: Models) -> Table:
    if isinstance(data, str | os.PathLike):
        agent = settings.agent_columns or ("agent",)
        return read_table(Path(data), [[*agent, *models.settings.features], agent], settings)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        named = [name for name in data.index.names if name is not None and name not in data]
        return typed_table(
            "data", list((data.reset_index(named) if named else data).items()), settings
        )
    raise InputError(f"data must be a path or a DataFrame, not {type(data).__name__}")


def _by_metric(table: Table, models: Models) -> Iterator[tuple[Models, Ints, Ints]]:
    """Each metric's models, its rows of the table, and their agents' places; -1 is a stranger."""
    (table := replace(table)).join_names()  # A copy, whose added columns stay out of the output.
    names, agents = _names(table, table.agent_name, "--agent-column")
    metrics, codes = [*models.rows_of], np.zeros(len(agents), np.int64)
    column = "/".join(table.settings.metric_columns) or "metric"
    if metrics[1:] or (metrics[0] and table.find(column) is not None):
        metrics, codes = _names(table, column, "--metric-column")
    strangers = []
    for code, rows in rows_by_value(codes).items():
        _check_metric(metric := metrics[code], models, f"{table.place(rows[0])}: ")
        own = models.of(metric)
        places = {series.agent: place for place, series in enumerate(own.series)}
        asked, whose = np.unique(agents[rows], return_inverse=True)
        strangers += [Series(names[n], metric).label for n in asked if names[n] not in places]
        yield own, rows, np.array([places.get(names[n], -1) for n in asked], np.int64)[whose]
    if strangers:
        table.notes.append(
            f"The fleet's model serves {counted(len(strangers), 'unknown agent')}: "
            f"{listing(strangers)}."
        )


def _names(table: Table, column: str, flag: str) -> tuple[list[str], Ints]:
    cells = table.body[table.require(column, flag)].combine_chunks()
    encoded = cells.dictionary_encode(null_encoding="encode")
    return [*map(name_of, encoded.dictionary.to_pylist())], np.array(encoded.indices, np.int64)


def _rows(table: Table, models: Models) -> Floats:
    design, unseen = models.design, list[str]()
    if not len(table.lines):
        return np.empty((0, design.row_width))
    rows = read_features(table, design, unseen)
    if unseen:
        table.notes.append(f"These categories are new, and taken as missing: {listing(unseen)}.")
    if gaps := int(np.isnan(rows).any(axis=1).sum()):
        fate = "the fleet's mean stands in" if "fits" in models.arrays else "it gets no prediction"
        table.notes.append(f"Where a row lacks a feature, {fate}: {counted(gaps, 'row')}.")
    if not design.periods:
        return rows
    columns = [table.require(n, "--time-column") for n in table.settings.time_columns or ["time"]]
    return np.column_stack((rows, seconds_of([read_times(table, columns)], design.periods)))
