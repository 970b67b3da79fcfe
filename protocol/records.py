"""Rows on the wire and in the database: packed little-endian records, read by name."""

from functools import cache
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from colme.protocol.arrays import Array, from_column

RecordType = np.dtype[Any]

# One row for each node and round. Links are counted at each end.
METRICS = (
    "agents",
    "wrong",
    "wrong_local",
    "squared_error",
    "squared_error_local",
    "wrong_links",
    "first_wrong_links",
    "lost_links",
    "live_links",
)
METRIC_ROW = np.dtype([(name, "<f8") for name in METRICS])

EventKind = Literal["cut", "cut-by-peer", "admitted", "revived", "drift", "reset", "claimed"]
"""Events are stored by their place here, so a new kind goes last."""
EVENT_KINDS: tuple[EventKind, ...] = get_args(EventKind)
# `own` and `other` are the two means in the coordinate that decided; unknown values are NaN.
EVENT = np.dtype(
    [(name, "<u4") for name in ("round", "kind", "agent", "peer", "coordinate")]
    + [(name, "<f8") for name in ("own", "own_count", "other", "other_count", "threshold")]
)

DIRECTORY_ENTRY = np.dtype(
    [(name, "<u4") for name in ("agent", "node", "class_before", "class_after")]
)
"""The classes are the truth before and after --change-round."""

SCORE = np.dtype([("saved", "<f8"), ("alone", "<f8")])
"""An agent's squared error so far: what pooling saved, and that of going alone."""

LINK_CHANGE = np.dtype([(name, "<u4") for name in ("sender", "receiver", "version")])

COLUMN_NAME = r"[a-z][a-z0-9_.]{0,39}"
"""Of an extra column of estimates.csv."""


@cache
def reading(dimensions: int) -> RecordType:
    """An agent in a past round."""
    vectors = [(name, "<f8", (dimensions,)) for name in ("local_mean", "estimate")]
    return np.dtype([("count", "<f8"), *vectors])


@cache
def agent_state(dimensions: int) -> RecordType:
    """An agent in a snapshot."""
    vectors = [(name, "<f8", (dimensions,)) for name in ("local_mean", "estimate", "half_width")]
    return np.dtype([("count", "<f8"), ("live_links", "<f8"), *vectors])


def records(kind: RecordType, rows: int, **fields: ArrayLike) -> Array:
    """Fields that are not given are 0."""
    table = np.zeros(rows, kind)
    for name, values in fields.items():
        table[name] = values
    return table


def records_from(column: bytes, kind: RecordType) -> Array:
    """A read-only view."""
    return from_column(column, 1, kind)[:, 0]
