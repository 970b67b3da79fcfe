"""What each series remembers of the readings that count: their number, mean and spread."""

import numpy as np

from colme.estimate.blocks import Blocks
from colme.estimate.stage import Arrays, Stage, restore_arrays
from colme.estimate.summary import Summary
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.readings import Readings

# Stepwise, a batch up to this long gives the same last digit as its samples one by one.
SHORT_BATCH = 512


class Moments(Stage):
    """The last stage. It makes Welford's updates, which lose no precision to a large offset.

    `count`, `weight` and `mean` are replaced and never changed, so a summary stays true.
    """

    name = "moments"

    def __init__(
        self,
        hosted: int,
        dimensions: int,
        *,
        sigma: float | None = None,
        order: bool = False,
        stepwise: bool = False,
        squares: bool = True,
    ) -> None:
        """`order` also keeps what the samples' order shows. With `sigma`, `squares` may go."""
        super().__init__()
        shape = (hosted, dimensions)
        self.count: Floats = np.zeros(hosted)
        self.weight: Floats = self.count
        self.mean: Floats = np.zeros(shape)
        self.squares: Floats = np.zeros(shape)
        self.ends: Floats = np.full((hosted, 2, dimensions), np.nan)
        """The least and the greatest sample, which are kept only with `order`."""
        self.refused: Floats = np.zeros(hosted)
        self._blocks = Blocks(*shape) if order else None
        self._drifted: Bools | None = None
        self._restarted: Bools | None = None
        self._sigma = None if sigma is None else np.full(shape, sigma)
        self._needs_squares, self._is_stepwise = squares, stepwise

    @property
    def variance(self) -> Floats:
        return self.squares / np.maximum(self.count - 1, 1)[:, None]

    def summary(self) -> Summary:
        deviation = np.sqrt(self.variance) if self._sigma is None else self._sigma
        blocks = self._blocks.figures() if self._blocks else None
        # Of samples that came only as sums, no more than the mean is known.
        ends = None
        if blocks:
            ends = np.stack(
                (np.fmin(self.ends[:, 0], self.mean), np.fmax(self.ends[:, 1], self.mean))
            )
        return Summary(self.count, self.mean, deviation, blocks, weight=self.weight, ends=ends)

    def _widen(self, rows: Ints | slice, least: Floats, greatest: Floats) -> None:
        self.ends[rows, 0] = np.fmin(self.ends[rows, 0], least)
        self.ends[rows, 1] = np.fmax(self.ends[rows, 1], greatest)

    def add(self, readings: Readings) -> None:
        rows, values = readings.rows, readings.values
        if self._blocks:
            self._blocks.observe(rows, values)
            self._widen(rows if len(rows) < len(self.count) else slice(None), values, values)
        if len(rows) < len(self.count) or self.weight is not self.count or _is_weighed(readings):
            self.merge(rows, 1, values, 0.0, readings.weights)
            return
        self.count = self.weight = self.count + 1
        step = values - self.mean
        self.mean = self.mean + step / self.count[:, None]
        if self._needs_squares:
            self.squares += step**2 * ((self.count - 1) / self.count)[:, None]

    def add_series(self, readings: Readings) -> None:
        if self._blocks:
            self._blocks.observe_batch(int(readings.rows[0]), readings.values)
        if self._is_stepwise and len(readings.rows) <= SHORT_BATCH and not _is_weighed(readings):
            for value in readings.values:
                self.merge(readings.rows[:1], 1, value, 0.0)
        else:
            self.readmit(readings, 0)

    def readmit(self, readings: Readings, since: float) -> None:
        """They come out of turn, so they say nothing of the order."""
        values, weights = readings.values, readings.weights
        self._widen(readings.rows[:1], values.min(axis=0), values.max(axis=0))
        mean = values[0] + np.average(values - values[0], axis=0, weights=weights)
        squares = (values - mean) ** 2 * (1 if weights is None else weights[:, None])
        weight = None if weights is None else weights.sum(keepdims=True)
        self.merge(readings.rows[:1], len(values), mean, squares.sum(axis=0), weight)

    def merge(
        self,
        rows: Ints,
        count: Floats | int,
        mean: Floats,
        squares: Floats | float,
        weight: Floats | None = None,
    ) -> None:
        """Take in the moments of further readings, whose weight is their count unless given."""
        before, step = self.weight[rows, None], mean - self.mean[rows]
        is_plain = weight is None and self.weight is self.count
        more = np.reshape(count if weight is None else weight, (-1, 1))
        self.count, self.mean = self.count.copy(), self.mean.copy()
        self.weight = self.count if is_plain else self.weight.copy()
        self.count[rows] += count
        self.weight[rows] = (before + more)[:, 0]
        self.mean[rows] += step / ((before + more) / more)
        self.squares[rows] += squares + step**2 * (before * more / (before + more))

    def fade(self, rows: Ints, share: Floats) -> None:
        shares, is_plain = np.ones(len(self.count)), self.weight is self.count
        shares[rows] = share
        self.count = self.count * shares
        self.weight = self.count if is_plain else self.weight * shares
        self.squares[rows] *= share[:, None]

    def count_aside(self, rows: Array, count: Array | float) -> None:
        np.add.at(self.refused, rows, count)

    def restart(self, rows: Bools, *, drifted: bool) -> None:
        is_plain = self.weight is self.count
        self.count = np.where(rows, 0.0, self.count)
        self.weight = self.count if is_plain else np.where(rows, 0.0, self.weight)
        self.mean = np.where(rows[:, None], 0.0, self.mean)
        self.squares[rows], self.ends[rows] = 0.0, np.nan
        if self._blocks:
            self._blocks.forget(rows)
        self._restarted = _either(self._restarted, rows)
        if drifted:
            self._drifted = _either(self._drifted, rows)

    def forget(self, rows: Bools) -> None:
        self.restart(rows, drifted=False)
        self.refused[rows] = 0

    def take_drifted(self) -> Bools | None:
        """Whose mean changed since the last call, if anyone's did."""
        drifted, self._drifted = self._drifted, None
        return drifted

    def take_restarted(self) -> Bools | None:
        """Who dropped samples that had counted, for any reason, since the last call."""
        restarted, self._restarted = self._restarted, None
        return restarted

    def save(self) -> dict[str, Array]:
        nobody = np.zeros(len(self.count), bool)
        order = {}
        if self._blocks:
            order = {f"blocks.{name}": rows for name, rows in self._blocks.state.items()}
            order["ends"] = self.ends
        return order | {
            "count": self.count,
            "weight": self.weight,
            "mean": self.mean,
            "squares": self.squares,
            "refused": self.refused,
            "drifted": _either(self._drifted, nobody),
            "restarted": _either(self._restarted, nobody),
        }

    def restore(self, saved: Arrays, version: int) -> None:
        """An older checkpoint may have only the count, mean and squares."""
        state = self.save()
        restore_arrays(state, {"weight": saved["count"], **saved}, self.name)
        self.count, self.mean, self.squares = state["count"], state["mean"], state["squares"]
        is_plain = np.array_equal(self.count, state["weight"])
        self.weight, self.refused = self.count if is_plain else state["weight"], state["refused"]
        self._drifted, self._restarted = (
            state[name] if state[name].any() else None for name in ("drifted", "restarted")
        )
        self.ends = state.get("ends", self.ends)
        if self._blocks and "blocks.count" in saved:
            self._blocks.state = {name: state[f"blocks.{name}"] for name in self._blocks.state}
        elif self._blocks:
            self._blocks.presume(self.count, self.mean, self.variance)


def _is_weighed(readings: Readings) -> bool:
    return readings.weights is not None


def _either(some: Bools | None, others: Bools) -> Bools:
    return others if some is None else some | others
