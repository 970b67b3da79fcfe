"""Quantiles of an agent's next sample.

With few samples, the place and the scale are pooled, and the shape is that of the whole fleet's
samples, each standardised as if it were still to come. With many, the agent's own take over.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, NamedTuple, cast

import numpy as np

from colme.estimate.algebra import TINY, over, per
from colme.estimate.algorithm import Setup, Summary
from colme.estimate.families.prior import Level, Prior, Scatter, SquaredWeight, Weight
from colme.estimate.families.side import Side
from colme.estimate.family import Answer, Heard
from colme.estimate.gossip.topics import Census, Frame, Number, Share, Terms, Topics
from colme.estimate.stage import Draw, Stage
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.readings import Readings

POINTS = 128
# A blurred copy counts samples around these many released deviations from the released mean.
BINS = np.sinh(np.linspace(-2.2, 2.2, 12))
SCORES = np.sinh(np.linspace(-3, 3, 25))
# An agent with so many samples has half a voice in the shape. Blurring costs as much as so many.
HALF_VOICE, BLURRED_SAMPLES = 20.0, 50.0
# Until the fleet has shown its own, the shape is the logistic's, which is worth so many samples.
USUAL_SHAPE, USUAL_SAMPLES = 1 / (1 + np.exp(-SCORES * np.pi / np.sqrt(3))), 30.0
# An agent's own quantile counts half once it expects so many samples beyond it.
TAIL_SAMPLES = 10.0
# The least deviation that is believed, over the fleet's usual one.
QUIETEST = 0.1
MAX_LOUDNESS = 30.0
# A tail magnifies any error in the place or scale, so differences need more proof than for a mean.
CAUTION = 0.1

Logarithm = Annotated[Floats, Number(-1000, 1000)]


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

    def points(self, rows: Ints | slice, blurred: Summary | None = None) -> tuple[Floats, Floats]:
        """Values and weights, with a row for each coordinate of each series."""
        if blurred:
            values = blurred.mean.reshape(-1, 1) + blurred.deviation.reshape(-1, 1) * BINS
            return values, self.state["blurred"][rows].reshape(values.shape)
        used = max(int(self.state["used"][rows].max(initial=0)), 1)
        values, weights = (self.state[name][rows, :, :used] for name in ("values", "weights"))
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


class ScaleLevel(NamedTuple):
    """Of the logarithms of the deviations, which need no unit."""

    weight: Weight
    centre: Logarithm
    noise: Logarithm


class ScaleScatter(NamedTuple):
    weight: SquaredWeight
    variance: Logarithm


class Halves(NamedTuple):
    weight: Share
    noise: Annotated[Floats, Number(0, 10)]
    """The variance of such a logarithm times its freedom, by how odd and even samples differ."""
    loudness: Annotated[Floats, Number(0, MAX_LOUDNESS)]
    """An agent's variance over its pooled one, which as a geometric mean is too low."""


_BELOW = [(f"below_{at}", Logarithm) for at in range(len(SCORES))]
Shape: Any = cast(Any, NamedTuple)("Shape", [("weight", Share), *_BELOW])
"""The share of standardised samples under each of SCORES. Noise can take it past 0 and 1."""


class Fleet(NamedTuple):
    census: Census
    level: Level
    scatter: Scatter
    scale_level: ScaleLevel
    scale_scatter: ScaleScatter
    halves: Halves
    shape: Shape


class Pooled(NamedTuple):
    log_deviation: Floats
    log_noise: Floats
    variance: Floats
    noise: Floats
    place: Floats
    scale: Floats


def _priors(fleet: Fleet, witnesses: Floats | float = 1.0) -> tuple[Prior, Prior]:
    places = Prior(fleet.level, fleet.scatter, witnesses)
    return places, Prior(fleet.scale_level, fleet.scale_scatter, witnesses)


def _pooled(heard: Heard[Fleet], count: Floats, mean: Floats, variance: Floats) -> Pooled:
    """The last axis is that of the series."""
    places, scales = _priors(heard.fleet, heard.audience.witnesses)
    usual = np.exp(scales.centre.clip(-150, 150)) * scales.known
    log_deviation = np.log(np.maximum(variance, (QUIETEST * usual) ** 2) + TINY) / 2
    # Normal samples give a half. What heavy tails add falls slowly with the count, so is doubled.
    halves = heard.fleet.halves
    log_noise = np.maximum(2 * halves.noise - 0.5, 0.5) / np.maximum(count - 1, 1e-6)
    # Squared, since a loud sample has raised the place already.
    pull = np.where(count > 1, 1 - (1 - scales.pull(log_noise, CAUTION)) ** 2, scales.known)
    variance = np.exp(2 * np.minimum(log_deviation + pull * (scales.centre - log_deviation), 150))
    noise = np.maximum(halves.loudness, 1) * variance / np.maximum(count, 1)
    pull = np.where(count > 0, places.pull(noise, CAUTION), 1)
    error = np.where(count > 0, (1 - pull) * noise, places.variance)
    place = mean + pull * (places.centre - mean)
    return Pooled(log_deviation, log_noise, variance, noise, place, np.sqrt(variance + error))


class Quantiles(Side[Fleet]):
    name = "quantiles"
    topics = Topics(Fleet)

    def __init__(self, setup: Setup, sketch: Sketch) -> None:
        super().__init__(setup)
        self._sketch, self._shares = sketch, np.array(setup.settings.estimates.quantiles)
        self.adds = [f"q{np.format_float_positional(share)}" for share in self._shares]

    def _moments(self, summary: Summary) -> tuple[Floats, Floats, Floats]:
        return self.each(summary.count), summary.mean.ravel(), summary.deviation.ravel() ** 2

    def terms(self, released: Summary, heard: Heard[Fleet]) -> Terms:
        count, mean, variance = moments = self._moments(released)
        own, (places, scales) = _pooled(heard, *moments), _priors(heard.fleet, heard.audience[1])
        assert released.blocks
        odd, even = released.blocks.odd_variance.ravel(), released.blocks.even_variance.ravel()
        gap = np.log(per(odd + variance / 100, even + variance / 100) + TINY) / 2
        varies = (count > 1) & (variance > 0)
        return (
            *places.terms(mean, own.noise, (count > 0) & scales.known),
            *scales.terms(own.log_deviation, own.log_noise, varies),
            Halves(
                (varies & (count > 3)).astype(float),
                np.minimum(gap**2 * (count - 2) / 4, 10),
                np.minimum(per(variance, own.variance), MAX_LOUDNESS),
            ),
            self._shape(heard, *moments),
        )

    def _shape(self, heard: Heard[Fleet], count: Floats, mean: Floats, variance: Floats) -> Any:
        values, weights = (rows.T for rows in self._sketch.points(self.rows, self._blurred))
        rest, offsets = np.maximum(count - 1, 0), values - mean
        squares = variance * rest - offsets**2 * over(count, rest)
        if self._blurred:
            squares = np.maximum(squares, variance * rest / 4)  # A bin is no sample of these sums.
        without = _pooled(heard, rest, mean - over(offsets, rest), over(squares, rest - 1))
        scores = np.ascontiguousarray(per(values - without.place, without.scale))
        # One after another, so that the last digit does not depend on who else is hosted.
        below = [((scores <= score) * weights).cumsum(axis=0)[-1] for score in SCORES]
        held = weights.cumsum(axis=0)[-1] * (count > 0) * (heard.fleet.level.weight > 0)
        worth = held**2 / (held + BLURRED_SAMPLES) if self._blurred else held
        return worth / (worth + HALF_VOICE), *over(np.array(below), held)

    def reach(self, fleet: Fleet) -> Terms:
        (places, scales), below = _priors(fleet), np.clip(fleet.shape[1:], 0, 1)
        shape = 1, *(np.sqrt(below * (1 - below)) + 0.1)
        return *places.reach(), *scales.reach(), (1, 10, MAX_LOUDNESS), shape

    def frame(self, fleet: Fleet) -> Frame:
        return _priors(fleet)[0].frame()

    def read(self, own: Summary, heard: Heard[Fleet]) -> Answer:
        """A blurred release gets the fleet's shape alone, since its own bins are too coarse."""
        points = (
            [] if own is self._blurred else [rows.copy() for rows in self._sketch.points(self.rows)]
        )
        return Answer(own.mean, partial(self._columns, own, heard, points))

    def _columns(
        self, own: Summary, heard: Heard[Fleet], points: list[Floats]
    ) -> Mapping[str, Array]:
        shares, (voice, *below) = self._shares, heard.fleet.shape
        samples = HALF_VOICE * heard.audience.witnesses * voice / np.maximum(1 - voice, 1e-3)
        trust = (samples / (samples + USUAL_SAMPLES))[:, None]
        # Noise can make shares fall, so take the middle of the two ways to have them rise.
        shape = np.clip(below, 0, 1)
        shape = np.maximum.accumulate(shape) + np.minimum.accumulate(shape[::-1])[::-1]
        shape = _logit(trust * shape.T / 2 + (1 - trust) * USUAL_SHAPE)
        knots = np.broadcast_to(SCORES, shape.shape)
        scores = interpolated(_logit(shares) + 0 * trust, shape, knots, len(SCORES) - 1)
        count, *_ = moments = self._moments(own)
        pooled = _pooled(heard, *moments)
        found = pooled.place[:, None] + pooled.scale[:, None] * scores
        if points:
            values, weights = points
            beyond = (weights.sum(axis=1, keepdims=True) * np.minimum(shares, 1 - shares)) ** 2
            leaning = (1 + TAIL_SAMPLES * trust * (heard.audience.size > 1)[:, None]) ** 2
            found += beyond / (beyond + leaning) * (quantiles_of(values, weights, shares) - found)
        found[(count == 0) & (heard.fleet.level.weight == 0)] = np.nan
        ordered = np.sort(found).T.reshape(-1, *own.mean.shape)
        return dict(zip(self.adds, ordered, strict=True))


def _logit(shares: Floats) -> Floats:
    shares = np.clip(shares, 1e-12, 1 - 1e-12)
    return np.log(shares / (1 - shares))
