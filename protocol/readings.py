"""Readings on their way into estimation: columns, with a row for each reading, oldest first."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from colme.protocol.arrays import Array, Floats, Ints


class Readings(NamedTuple):
    """A column that no reading has is None, and a cell that one reading lacks is NaN."""

    rows: Ints
    """Shape (n,): which series each belongs to."""
    values: Floats
    """Shape (n, D)."""
    times: Floats | None = None
    """Shape (n,): seconds since 1970."""
    weights: Floats | None = None
    """Shape (n, 3): trials, exposure and error as given. Weighing makes them one of shape (n,)."""
    features: Floats | None = None
    """Shape (n, F): a model's features, where a category is the place of its level."""

    @classmethod
    def of(cls, row: int, values: Floats) -> "Readings":
        """One series' values, with nothing else."""
        return cls(np.full(len(values), row), values)

    def take(self, which: Array | slice) -> "Readings":
        return Readings._make(None if column is None else column[which] for column in self)

    @classmethod
    def joined(cls, parts: Sequence["Readings"]) -> "Readings":
        if len(parts) == 1:
            return parts[0]
        lengths = [len(part.rows) for part in parts]
        return cls._make(_joined(columns, lengths) for columns in zip(*parts, strict=True))


def _joined(columns: Sequence[Array | None], lengths: Sequence[int]) -> Array | None:
    if (known := next((column for column in columns if column is not None), None)) is None:
        return None
    return np.concatenate(
        [
            np.full((length, *known.shape[1:]), np.nan) if column is None else column
            for column, length in zip(columns, lengths, strict=True)
        ]
    )
