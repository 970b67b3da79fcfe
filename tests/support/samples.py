"""Samples for a node's core, from arrays."""

import numpy as np

from colme.node.core.boundary import NewSamples
from colme.node.core.rows import UNNAMED_PREFIX
from colme.protocol.incoming import Incoming
from colme.protocol.series import Series


def new_samples(batches, features=0):
    """By series, or by place on a plain node. A model's rows end with so many features."""
    given = [rows for rows in batches.values() if len(rows)] or [np.zeros((0, 1))]
    tables = [np.asarray(rows, float).reshape(len(rows), -1 if len(rows) else 1) for rows in given]
    series = [name_of(key) for key, rows in batches.items() for _ in rows]
    table = np.concatenate(tables)
    if not features:
        return NewSamples(Incoming(series, table))
    return NewSamples(Incoming(series, table[:, :1], features=[*map(in_order, table[:, 1:])]))


def predicted(view, keys, row):
    """Columns by name, for one row of features and each of these series."""
    answers = view.predict([*map(name_of, keys)], np.zeros(len(keys)), [in_order(row)] * len(keys))
    return {name: [getattr(each, name) for each in answers] for name in answers[0].model_dump()}


def name_of(key):
    return Series(str(key)) if isinstance(key, int) else key


def in_order(row):
    return {f"{UNNAMED_PREFIX}{place}": float(cell) for place, cell in enumerate(row)}
