"""Degrees on a circle. A mean is the direction of the summed unit vectors, and is pooled as one."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np

from colme.estimate.algebra import over, per
from colme.estimate.algorithm import Setup, Summary
from colme.estimate.families.prior import DOUBT, Level, Prior, Scatter
from colme.estimate.families.side import Side
from colme.estimate.family import Answer, Heard
from colme.estimate.gossip.topics import Census, Number, Share, Terms, Topics
from colme.estimate.stage import Stage
from colme.estimate.student import student_quantile
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.readings import Readings

# The variance of a direction about which nothing is known.
UNIFORM = 360**2 / 12
# The fleet's variance is worth so many of an agent's own samples.
LEANING = 4
# In standard errors.
MAX_MOVE = 3.0


def arc(degrees: Floats) -> Floats:
    """The same turn, from −180 to 180."""
    return (degrees + 180) % 360 - 180


def bearing(degrees: Floats) -> Floats:
    """From 0 to under 360, also where rounding left a hair under 0."""
    return degrees % 360 % 360


def on_circle(degrees: Floats) -> Array:
    return np.exp(1j * np.radians(degrees))


class Angles(Stage):
    """Sums unit vectors. It hands on degrees that never jump by 360 around the series' mean."""

    name = "angles"
    sets_aside = True

    def __init__(self, chosen: Bools, dimensions: int) -> None:
        self.chosen, shape = chosen, (len(chosen), dimensions)
        self.state = {"sums": np.zeros((*shape, 5)), "middle": np.zeros(shape)}
        """Those of 1, and of the cosine and sine of the angle and of its double."""

    def apply(self, readings: Readings) -> Readings:
        codes = (np.abs(readings.values) > 360).any(axis=1)
        readings = self.set_aside(readings, codes & self.chosen[readings.rows])
        (sums, middle), values = self.state.values(), readings.values.copy()
        which = self.chosen[readings.rows]
        rows, turn = readings.rows[which], on_circle(values[which])
        parts = np.ones(turn.shape), turn.real, turn.imag, (turn**2).real, (turn**2).imag
        np.add.at(sums, rows, np.stack(parts, axis=-1))
        middle[rows] += arc(_direction(sums[rows]) - middle[rows])
        values[which] = middle[rows] + arc(values[which] - middle[rows])
        return readings._replace(values=values)

    def fade(self, rows: Ints, share: Floats) -> None:
        self.state["sums"][rows] *= share[:, None, None]
        super().fade(rows, share)

    def amend(self, summary: Summary) -> Summary:
        """The deviation over √count is the direction's standard error (Fisher 1993)."""
        count, cosine, sine, *double = np.moveaxis(sums := self.state["sums"], 2, 0)
        mean, chosen = _direction(sums), self.chosen[:, None]
        across = (count - ((double[0] + 1j * double[1]) * on_circle(-2 * mean)).real) / 2
        variance = per(across * count**2 / np.maximum(count - 1, 1), cosine**2 + sine**2)
        variance = np.minimum(variance * (variance > 1e-14) * np.degrees(1) ** 2, UNIFORM * count)
        return replace(
            summary,
            mean=np.where(chosen, bearing(mean), summary.mean),
            deviation=np.where(chosen, np.sqrt(variance), summary.deviation),
        )


def _direction(sums: Floats) -> Floats:
    return np.degrees(np.arctan2(sums[..., 2], sums[..., 1]))


class Compass(NamedTuple):
    weight: Share
    north: Annotated[Floats, Number(-1, 1)]
    east: Annotated[Floats, Number(-1, 1)]


class Wobble(NamedTuple):
    weight: Share
    variance: Annotated[Floats, Number(0, UNIFORM)]


class Fleet(NamedTuple):
    census: Census
    compass: Compass
    wobble: Wobble
    level: Level
    """Of the turns from the compass's direction."""
    scatter: Scatter


class Own(NamedTuple):
    samples: Floats
    zero: Floats
    turn: Floats
    noise: Floats


class Directions(Side[Fleet]):
    name = "directions"
    topics = Topics(Fleet)

    def __init__(self, setup: Setup, chosen: Bools) -> None:
        super().__init__(setup)
        self._chosen = chosen

    def answers(self, own: Summary) -> Bools:
        return self._chosen[self.rows]

    def _own(self, summary: Summary, fleet: Fleet) -> Own:
        assert summary.weight is not None
        count, mean = self.each(summary.count * self.answers(summary)), summary.mean.ravel()
        zero = np.degrees(np.arctan2(fleet.compass.east, fleet.compass.north))
        freedom, leaning = np.maximum(count - 1, 0), LEANING * (fleet.wobble.weight > 0)
        squares = freedom * summary.deviation.ravel() ** 2 + leaning * fleet.wobble.variance
        noise = over(squares, (freedom + leaning) * self.each(summary.weight))
        return Own(count, zero, arc(mean - zero), np.minimum(noise, UNIFORM))

    def terms(self, released: Summary, heard: Heard[Fleet]) -> Terms:
        fleet, pointer = heard.fleet, on_circle(released.mean.ravel())
        count, _, turn, noise = self._own(released, fleet)
        prior = Prior(fleet.level, fleet.scatter, heard.audience.witnesses)
        return (
            Compass(np.sign(count), pointer.real, pointer.imag),
            Wobble((count > 1).astype(float), np.minimum(released.deviation.ravel() ** 2, UNIFORM)),
            *prior.terms(turn, noise, (noise > 0) & (fleet.compass.weight > 0)),
        )

    def reach(self, fleet: Fleet) -> Terms:
        wobble = 1, np.minimum(10 * fleet.wobble.variance, UNIFORM)
        return (1, 2, 2), wobble, *Prior(fleet.level, fleet.scatter).reach()

    def spread(self, own: Summary) -> Floats:
        return self.last_heard().wobble.variance.reshape(own.mean.shape)

    def read(self, own: Summary, heard: Heard[Fleet]) -> Answer:
        prior = Prior(heard.fleet.level, heard.fleet.scatter, heard.audience.witnesses)
        count, zero, turn, noise = rows = self._own(own, heard.fleet)
        reach = np.where(count > 0, MAX_MOVE * np.sqrt(noise), np.inf)
        move = np.where(count > 0, prior.pull(noise), 1) * arc(prior.centre - turn)
        estimate = bearing(zero + turn + move.clip(-reach, reach))
        estimate[(count == 0) & ~prior.known] = np.nan
        return Answer(
            estimate.reshape(own.mean.shape), partial(self._columns, rows, prior, estimate)
        )

    def _columns(self, own: Own, prior: Prior, estimate: Floats) -> Mapping[str, Array]:
        """An interval that spans north starts under 0, or ends over 360."""
        (count, zero, turn, noise), level = own, self.setup.settings.estimates.level
        variance = (1 - prior.pull(noise, DOUBT)) * noise + prior.error(turn, noise)
        unmeasured = np.where(prior.known & (count == 0), prior.cautious(DOUBT), np.nan)
        score = student_quantile(level, np.maximum(count - 1, 0) + 2 * LEANING * prior.known)
        half = np.minimum(score * np.sqrt(np.where(noise > 0, variance, unmeasured)), 180)
        mean = np.where(prior.agents < 1.5, np.nan, bearing(zero + prior.centre))
        error = np.minimum(prior.widening(level) * np.sqrt(prior.of_centre()), 180)
        figures = {
            "pooled_low": estimate - half,
            "pooled_high": estimate + half,
            "own_share": (1 - prior.pull(noise)) * (count > 0),
            "fleet_mean": mean,
            "fleet_low": mean - error,
            "fleet_high": mean + error,
            "fleet_spread": np.sqrt(prior.variance),
        }
        return {name: values.reshape(len(self.setup.ids), -1) for name, values in figures.items()}
