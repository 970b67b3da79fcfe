"""Predictions from a live node's models, for `POST /predict` and for embedded agents."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from colme.node.io.ingest.intake import Intake
from colme.node.io.ingest.records import RecordReader
from colme.node.io.ingest.rows import RowReader
from colme.protocol.arrays import Floats
from colme.protocol.errors import ColmeError, InputError
from colme.protocol.estimate import Prediction
from colme.protocol.series import Key, Series


def model_of(intake: Intake) -> RowReader:
    if rows := intake.rows():
        return rows
    if not intake.driver.core.view.knows_its_run:
        raise ColmeError("this node has not yet heard from its coordinator; try again")
    raise InputError("this run has no model; start the coordinator with --features or --cycle")


def predict(intake: Intake, reader: RecordReader, records: list[Any]) -> list[Prediction]:
    """An agent that is not on this node gets the fleet's model."""
    rows = model_of(intake)
    try:
        asked = [reader.read_question(record, rows) for record in records]
    except ValueError as error:
        raise InputError(str(error)) from None
    if not asked:
        return []
    keys: list[Key] = []
    for naming, _ in asked:
        try:
            keys.append(intake.choose(naming))
        except InputError:
            if naming.agent is None:
                raise
            keys.append(Series(naming.agent, ""))
    cells = rows.stamped(np.array([cells for _, cells in asked]))
    columns = intake.driver.core.view.predict(keys, cells)
    return [
        Prediction(
            **{name: v if math.isfinite(v) else None for name, v in zip(columns, row, strict=True)}
        )
        for row in np.column_stack(list(columns.values())).tolist()
    ]


def records_from(intake: Intake, features: Any, time: Any) -> list[dict[str, Any]]:
    """From a mapping or a sequence in the order of --features, or from several of those."""
    names = model_of(intake).design.features
    if hasattr(features, "to_dict"):
        features = features.to_dict("records") if features.ndim == 2 else features.to_dict()
    features = _plain({} if features is None else features)
    if isinstance(features, Mapping) or not any(isinstance(f, Mapping | list) for f in features):
        features = [features]
    if any(not isinstance(row, Mapping) and len(row) != len(names) for row in features):
        raise InputError(f"a row needs {len(names)} features, in the order of --features")
    rows = (
        row if isinstance(row, Mapping) else dict(zip(names, row, strict=True)) for row in features
    )
    return [{"features": dict(row), "time": time} for row in rows]


def _plain(given: Any) -> Any:
    """Without NumPy's types."""
    if isinstance(given, Mapping):
        return {name: _plain(item) for name, item in given.items()}
    if isinstance(given, list | tuple):
        return list(map(_plain, given))
    return given.tolist() if hasattr(given, "tolist") else given


def rows_from(
    intake: Intake, reader: RecordReader, values: Floats, features: Any, time: Any
) -> Floats:
    """An embedded agent's values and features as the rows that it takes."""
    records, reader.rows = records_from(intake, features, time), model_of(intake)
    records *= values.size if features is None else 1
    if len(records) != values.size:
        raise InputError(f"there are {values.size} values and {len(records)} rows of features")
    document = [r | {"value": v} for r, v in zip(records, values.ravel().tolist(), strict=True)]
    try:
        return np.array(
            [row for record in reader.read_document(document, 1) for row in record.rows]
        )
    except ValueError as error:
        raise InputError(str(error)) from None
