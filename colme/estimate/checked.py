"""Stepping a user's algorithm, so that a slip in it is an error and never a wrong figure."""

import copy
import re
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import partial

import numpy as np

from colme.estimate.algorithm import Algorithm, Field, Inbox, Setup, Step, Summary
from colme.protocol import limits
from colme.protocol.arrays import Array, Floats
from colme.protocol.records import COLUMN_NAME

# Of estimates.csv, GET /estimate and --output. Those of the first kind have a column a coordinate.
TAKEN_VECTORS = ("local_mean", "estimate", "low", "high", "true_mean")
TAKEN_NUMBERS = ("agent", "samples", "received", "live_links", "group", "round", "time")
TAKEN = (*TAKEN_VECTORS, *TAKEN_NUMBERS, "metric", "set_aside", "flags", "privacy")


def stepper_of(algorithm: Algorithm) -> Callable[[int, Summary, Inbox], Step]:
    """The built-in algorithms are spared the cost."""
    if type(algorithm).__module__.startswith("colme.estimate."):
        return algorithm.step
    return partial(_checked_step, algorithm, {field.name: field for field in algorithm.fields()})


def _checked_step(
    algorithm: Algorithm, columns: dict[str, Field], round_number: int, own: Summary, inbox: Inbox
) -> Step:
    """Copies go in and out, because the runtime keeps these arrays for later rounds."""
    given = Summary(*(copy.copy(getattr(own, field.name)) for field in fields(own)))
    estimate, outbox = algorithm.step(round_number, given, inbox)
    estimate = np.array(estimate, np.float64)
    if estimate.shape != own.mean.shape:
        raise ValueError(f"the estimate has shape {estimate.shape}, not {own.mean.shape}")
    if outbox.keys() != columns.keys():
        raise ValueError(f"the outbox holds {list(outbox)}, and the fields are {list(columns)}")
    sent = {}
    for name, column in columns.items():
        sent[name] = np.array(outbox[name], column.dtype)
        shape = (len(inbox.owner if column.per == "link" else estimate), column.width)
        _check_rows(column, sent[name], shape, round_number)
    return Step(estimate, sent)


def _check_rows(column: Field, rows: Array, shape: tuple[int, int], round_number: int) -> None:
    if rows.shape != shape:
        raise ValueError(f"field {column.name!r} has shape {rows.shape}, not {shape}")
    lawful = ((rows >= np.array(column.low)) & (rows <= np.array(column.high))).all(axis=1)
    if not lawful.all():
        row = rows[np.argmin(lawful)]
        raise ValueError(
            f"field {column.name!r} holds {row.tolist()} in round {round_number}, outside the "
            "bounds that its Field declares"
        )


def columns_of(algorithm: Algorithm) -> dict[str, Floats]:
    # Through the class, since an algorithm may well have an attribute of this name.
    return checked_columns(type(algorithm).columns(algorithm), algorithm.setup)


def checked_columns(given: Mapping[str, Array], setup: Setup) -> dict[str, Floats]:
    hosted, dimensions = len(setup.ids), setup.settings.dimensions
    if len(given) > limits.MAX_EXTRA_COLUMNS:
        raise ValueError(f"columns() gives over {limits.MAX_EXTRA_COLUMNS} columns")
    columns = {name: np.array(values, np.float64) for name, values in given.items()}
    for name, values in columns.items():
        if not re.fullmatch(COLUMN_NAME, name):
            raise ValueError(f"column {name!r} needs a name that matches {COLUMN_NAME}")
        suffixed = dimensions > 1 and name.startswith(tuple(f"{v}_" for v in TAKEN_VECTORS))
        if suffixed or name in TAKEN:
            raise ValueError(f"column {name!r} clashes with one of estimates.csv; rename it")
        if values.shape not in ((hosted,), (hosted, dimensions)):
            raise ValueError(
                f"column {name!r} has shape {values.shape}, "
                f"not {(hosted,)} or {(hosted, dimensions)}"
            )
    return columns
