"""Records as their sender wrote them, which need no run to be read or kept.

A node turns them into `Readings` once it knows its run, and has a row for their series.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from colme.protocol.arrays import Array, Floats, Ints
from colme.protocol.series import Series

UNNAMED = Series("")
"""Stands for the only series, where there is but one."""

Feature = float | str | None
"""A number where the cell reads as one, None where it is missing, and else its text."""


class Incoming(NamedTuple):
    """Columns with an entry for each record, oldest first. One that no record has is None."""

    series: Sequence[Series]
    """A part of the name that the sender left out is empty."""
    values: Floats
    """Shape (n, D), all finite: a record whose value is missing is left out."""
    times: Floats | None = None
    """The reading's own, in seconds since 1970, or NaN."""
    has_seconds: Array | None = None
    """Booleans: whether that time was written to the second or finer, and so can mark a repeat."""
    messages: Ints | None = None
    """Records of one message have one number, and never repeat each other. None: all are one."""
    units: Sequence[str] | None = None
    """Empty where none was given. What a record says it measures follows: "mg/L (lead)"."""
    trials: Floats | None = None
    """NaN where not given, as are the next two."""
    exposure: Floats | None = None
    error: Floats | None = None
    features: Sequence[Mapping[str, Feature]] | None = None
    """By name. Those that were sent under `features` are named as `features.NAME`."""
    arrivals: Floats | None = None
    """Seconds since 1970. The node fills these in, unless the sender's reader has."""
    is_flat_list: bool = False
    """They were one bare list, here of shape (n, 1), and are one sample if the run has vectors."""

    @classmethod
    def of(cls, series: Series, numbers: Floats) -> "Incoming":
        """A number, a flat list or a table, all of one series."""
        values = numbers if numbers.ndim == 2 else numbers.reshape(-1, 1)
        return cls([series] * len(values), values, is_flat_list=numbers.ndim == 1)

    @property
    def size(self) -> int:
        return len(self.values)

    def take(self, places: Ints) -> "Incoming":
        return Incoming._make(_taken(column, places) for column in self)


def _taken(column: Any, places: Ints) -> Any:
    if isinstance(column, Sequence):
        return [column[place] for place in places.tolist()]
    return column[places] if isinstance(column, np.ndarray) else column
