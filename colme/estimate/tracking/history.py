"""The last steps of each series: what it read, what was expected, and its gaps filled."""

from typing import NamedTuple

import numpy as np

from colme.estimate.tracking.state import Part
from colme.protocol.arrays import Array, Floats, Ints

GUESSES = ("expected", "expected_low", "expected_high", "forecast", "filled")
FILLED = GUESSES.index("filled")


class Past(NamedTuple):
    """Arrays of shape (series, steps, ...), oldest first. All is NaN before a first reading."""

    steps: Ints
    values: Floats
    guesses: Array
    """The columns of GUESSES."""
    flags: Array
    """A bit for each of FLAGS."""

    def column(self, name: str) -> Floats:
        guess: Floats = self.guesses[..., GUESSES.index(name)].astype(np.float64)
        return np.where(np.isnan(self.values), guess, self.values) if name == "filled" else guess


class History(Part):
    """A ring, in which a step has the place `step % length`."""

    def __init__(self, series: int, length: int) -> None:
        self.length = length
        self.values = np.full((series, length), np.nan)
        self.guesses = np.full((series, length, len(GUESSES)), np.nan, np.float32)
        self.flags = np.zeros((series, length), np.uint8)

    def write(self, step: int, values: Floats, guesses: Floats) -> None:
        place = step % self.length
        self.values[:, place], self.guesses[:, place] = values, guesses

    def flag(self, step: int, raised: Array) -> None:
        self.flags[:, step % self.length] = np.packbits(raised, axis=1, bitorder="little")[:, 0]

    def between(self, first: int, last: int, rows: Ints) -> Past:
        steps = np.arange(max(first, last + 1 - self.length), last + 1)
        cells = np.ix_(rows, steps % self.length)
        return Past(steps, self.values[cells], self.guesses[cells], self.flags[cells])
