"""Rows with trials, an exposure or an error become values with weights."""

from collections.abc import Callable

import numpy as np

from colme.estimate.algebra import over
from colme.estimate.stage import Arrays, Draw, Stage
from colme.estimate.summary import Summary
from colme.protocol import limits
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.readings import Readings

UNKNOWN, PLAIN, TRIALS, EXPOSURE, ERROR = range(5)
# An error of 0 counts as this share of its value, which keeps weights finite.
LEAST_ERROR = 1e-9


def measures_of(weights: Floats) -> Ints:
    given = ~np.isnan(weights)
    return np.where(given.any(axis=1), TRIALS + given.argmax(axis=1), PLAIN)


@np.errstate(over="ignore")
def weighed(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """From `Readings.weights` as given. What says nothing, such as 0 of 0, gets the weight 0."""
    trials, exposure, error = weights.T
    size = np.nan_to_num(np.where(np.isnan(trials), exposure, trials), nan=1)
    values = values / np.where(size > 0, size, 1)[:, None]
    largest = np.abs(values).max(axis=1)
    error = np.maximum(error, np.maximum(LEAST_ERROR * largest, 1 / limits.MAX_SAMPLE))
    weight = np.where(np.isnan(error) | (measures_of(weights) != ERROR), size, error**-2.0)
    return values, weight * (largest <= limits.MAX_SAMPLE)


def condensed(series: Ints, values: Floats, weights: Floats) -> tuple[Ints, Floats, Floats]:
    """One row that says as much, for each series and kind; and where the first of those was."""
    measures, (values, sizes) = measures_of(weights), weighed(values, weights)
    _, first, which = np.unique(8 * series + measures, return_index=True, return_inverse=True)
    sums, size = np.zeros(values[first].shape), np.bincount(which, sizes)[:, None].astype(float)
    np.add.at(sums, which, values * sizes[:, None])
    is_error = measures[first, None] == ERROR
    size_or_error = np.where(is_error, np.sqrt(over(1, size)), size)
    return first, np.where(is_error, over(sums, size), sums), size_or_error[:, 0]


class Weighing(Stage):
    """A series keeps to what its first reading had, and any other kind is set aside."""

    name = "weighing"

    def __init__(self, hosted: int, exact: Callable[[], Summary], *, allows: Bools) -> None:
        """Only the series that it `allows` can be weighted."""
        self._exact, self._allows = exact, allows
        self.state = {
            "measure": np.zeros(hosted, np.int8),
            "misfits": np.zeros(hosted),
            "released": np.zeros(hosted),
        }
        """`released` is the weight behind the last blurred release, which is no secret."""

    @property
    def measure(self) -> Array:
        return self.state["measure"]

    @property
    def is_weighted(self) -> Bools:
        return self.measure > PLAIN

    def apply(self, readings: Readings) -> Readings:
        rows, given, measure = readings.rows, readings.weights, self.measure
        if given is None and (measure[rows] == PLAIN).all():
            return readings
        given = np.full((len(rows), 3), np.nan) if given is None else given
        found = measures_of(given)
        new = np.flatnonzero((measure[rows] == UNKNOWN) & ((found == PLAIN) | self._allows[rows]))
        _, first = np.unique(rows[new], return_index=True)
        measure[rows[new[first]]] = found[new[first]]
        np.add.at(self.state["misfits"], rows[misfits := found != measure[rows]], 1)
        values, weights = weighed(readings.values, given)
        if misfits.any():
            self.after.count_aside(rows[misfits], 1)
        kept = ~misfits & (weights > 0)
        is_plain = (found[kept] == PLAIN).all()
        return readings._replace(values=values, weights=None if is_plain else weights).take(kept)

    def release(self, rows: Ints, draw: Draw) -> None:
        weight = self._exact().weight
        assert weight is not None
        self.state["released"][rows] = weight[rows]

    def restore(self, saved: Arrays, version: int) -> None:
        super().restore(saved, version)
        self.measure[(self.measure == UNKNOWN) & (self._exact().count > 0)] = PLAIN
