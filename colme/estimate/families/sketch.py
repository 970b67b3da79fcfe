"""A series' samples in bounded memory: exact at first, and then merged, least in the tails."""

from collections.abc import Callable

import numpy as np

from colme.estimate.stage import Draw, Stage
from colme.estimate.summary import Summary
from colme.protocol.arrays import Bools, Floats, Ints
from colme.protocol.readings import Readings

POINTS = 128
# A blurred copy counts samples around these many released deviations from the released mean.
BINS = np.sinh(np.linspace(-2.2, 2.2, 12))


def _merged(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Rows of any number of points as POINTS, half of them free. The scale is the t-digest's."""
    order = np.argsort(values, axis=1, kind="stable")
    values, weights = (np.take_along_axis(rows, order, 1) for rows in (values, weights))
    below = weights.cumsum(axis=1)
    turn = np.arccos(np.clip(1 - (2 * below - weights) / below[:, -1:], -1, 1)) / np.pi
    places = np.minimum(turn * (POINTS // 2), POINTS // 2 - 1).astype(np.int64)
    places += POINTS * np.arange(len(values))[:, None]
    total, moment = (
        np.bincount(places.ravel(), rows.ravel(), POINTS * len(values))
        .reshape(-1, POINTS)
        .astype(float)
        for rows in (weights, weights * values)
    )
    return moment / np.where(total > 0, total, 1), total


def quantiles_of(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """Shape (rows, shares), from rows of points, each at the middle of its weight."""
    order = np.argsort(np.where(weights > 0, values, np.inf), axis=1)
    values, weights = (np.take_along_axis(rows, order, 1) for rows in (values, weights))
    below, last = weights.cumsum(axis=1), np.maximum((weights > 0).sum(axis=1) - 1, 0)
    return interpolated(shares * below[:, -1:], below - weights / 2, values, last[:, None])


def interpolated(wanted: Floats, xs: Floats, ys: Floats, last: Ints | int) -> Floats:
    """np.interp for each row, on its knots up to `last`."""
    after = np.minimum((xs[:, None] < wanted[..., None]).sum(axis=2), last)
    x0, x1, y0, y1 = (
        np.take_along_axis(knots, at, 1)
        for knots in (xs, ys)
        for at in ((after - 1).clip(0), after)
    )
    found: Floats = y0 + (y1 - y0) * np.clip((wanted - x0) / np.maximum(x1 - x0, 1e-30), 0, 1)
    return found


class Sketch(Stage):
    name = "sketch"

    def __init__(self, hosted: int, dimensions: int, released: Callable[[], Summary]) -> None:
        self._released, shape = released, (hosted, dimensions)
        self.state = {
            "values": np.zeros((*shape, POINTS)),
            "weights": np.zeros((*shape, POINTS)),
            "used": np.zeros(hosted, np.int64),
            "blurred": np.zeros((*shape, len(BINS))),
        }

    def points(self, blurred: Summary | None = None) -> tuple[Floats, Floats]:
        """Values and weights, with a row for each coordinate of each series."""
        if blurred:
            values = blurred.mean.reshape(-1, 1) + blurred.deviation.reshape(-1, 1) * BINS
            return values, self.state["blurred"].reshape(values.shape)
        used = max(int(self.state["used"].max(initial=0)), 1)
        values, weights = (self.state[name][..., :used] for name in ("values", "weights"))
        return values.reshape(-1, used), weights.reshape(-1, used)

    def add(self, readings: Readings) -> None:
        self._put(readings.rows, readings.values[..., None])
        self.after.add(readings)

    def add_series(self, readings: Readings) -> None:
        self._put(readings.rows[:1], readings.values.T[None])
        self.after.add_series(readings)

    def readmit(self, readings: Readings, since: float) -> None:
        self._put(readings.rows[:1], readings.values.T[None])
        self.after.readmit(readings, since)

    def _put(self, rows: Ints, new: Floats) -> None:
        """`new` has the shape (rows, D, samples)."""
        values, weights, used, _ = self.state.values()
        is_full = used[rows] + new.shape[2] > POINTS
        if len(full := rows[is_full]):
            both = [
                np.dstack((old[full], more)).reshape(-1, POINTS + new.shape[2])
                for old, more in ((values, new[is_full]), (weights, np.ones_like(new[is_full])))
            ]
            values[full], weights[full] = np.reshape(_merged(*both), (2, len(full), -1, POINTS))
            used[full] = POINTS // 2
        rows, new = rows[~is_full], new[~is_full]
        places = rows[:, None], slice(None), used[rows, None] + np.arange(new.shape[2])
        values[places], weights[places] = new.swapaxes(1, 2), 1
        used[rows] += new.shape[2]

    def fade(self, rows: Ints, share: Floats) -> None:
        weights = self.state["weights"]
        weights[rows] *= share[:, None, None] * (weights[rows] > 1e-100)
        super().fade(rows, share)

    def restart(self, rows: Bools, *, drifted: bool) -> None:
        """The blurred copy stays, as the rest of its release does."""
        self.state["weights"][rows] = self.state["used"][rows] = 0
        super().restart(rows, drifted=drifted)

    def release(self, rows: Ints, draw: Draw) -> None:
        """Each bin's count gets noise of a whole sample, so none shows where one sample fell."""
        told, state = self._released(), self.state
        scale = np.maximum(told.deviation[rows], 1e-100)[..., None]
        scores = (state["values"][rows] - told.mean[rows, :, None]) / scale
        below = (scores[..., None] <= np.append((BINS[1:] + BINS[:-1]) / 2, np.inf)).swapaxes(2, 3)
        counts = np.diff((below * state["weights"][rows, :, None]).sum(axis=3), prepend=0)
        noise = draw(*counts.shape[1:])
        state["blurred"][rows] = counts + noise - noise.mean(axis=2, keepdims=True)
