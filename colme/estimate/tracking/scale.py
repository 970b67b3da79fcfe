"""The scale on which a series is modelled: a power of its readings, a centre and a unit."""

import numpy as np

from colme.estimate.tracking.state import ALL, TINY, Part, fade
from colme.protocol.arrays import Bools, Floats, Ints

MEMORY = 1000
LOWEST_POWER = 0.3
POWER_PRIOR = 3
"""Holds the power near 1 until the level has varied enough to tell."""


class Scale(Part):
    """Where a positive series moves more when it is high, a power below 1 evens that out.

    The curve touches the identity at the series' mean, so the power can change at any step.
    """

    def __init__(self, series: int) -> None:
        self.count = np.zeros(series)
        self.mean = np.zeros(series)
        self.least = np.full(series, np.inf)
        self.power = np.ones(series)
        self.moments = np.zeros((series, 5))
        """Sums of 1, x, y, x² and xy, where x is the log of the level and y that of a move."""
        self.centre = np.zeros(series)
        self.variance = np.zeros(series)

    @property
    def unit(self) -> Floats:
        return np.sqrt(self.variance) + 1e-9 * np.abs(self.centre) + TINY

    def _curve(self, like: Floats, rows: Ints | slice) -> tuple[Floats, Floats]:
        shape = (-1,) + (1,) * (like.ndim - 1)
        pivot = np.where(self.power < 1, self.mean, 1.0)
        return pivot[rows].reshape(shape), self.power[rows].reshape(shape)

    def bend(self, readings: Floats, rows: Ints | slice = ALL) -> Floats:
        pivot, power = self._curve(readings, rows)
        bent = np.copysign(np.abs(readings / pivot) ** power, readings)
        result: Floats = pivot / power * (bent - (1 - power))
        return result

    def unbend(self, values: Floats, rows: Ints | slice = ALL) -> Floats:
        pivot, power = self._curve(values, rows)
        bent = values * power / pivot + (1 - power)
        bent = np.where(power < 1, np.maximum(bent, 0), bent)
        result: Floats = pivot * np.copysign(np.abs(bent) ** (1 / power), bent)
        return result

    def learn(self, readings: Floats, before: Floats, weight: Floats) -> None:
        """`before` is each series' previous reading."""
        self.count += weight
        rate = weight / np.minimum(np.maximum(self.count, 1), MEMORY)
        fade(self.mean, readings, rate)
        self.least = np.where(weight > 0, np.minimum(self.least, readings), self.least)
        level, move = (readings + before) / 2, np.abs(readings - before)
        counts = weight * ((move > 0) & (level > 0) & (self.count > 1))
        x, y = np.log(np.maximum(level, TINY)), np.log(move + TINY)
        self.moments *= (1 - counts / MEMORY)[:, None]
        self.moments += (counts * np.array([counts > 0, x, y, x * x, x * y])).T
        n, sx, sy, sxx, sxy = self.moments.T
        n = n + TINY
        slope = (sxy - sx * sy / n) / (sxx - sx * sx / n + POWER_PRIOR)
        power = np.minimum(np.maximum(1 - slope, LOWEST_POWER), 1)
        self.power = np.where((self.least >= 0) & (self.mean > 0), power, 1.0)
        self._move(readings, rate)

    def stand_in(self, guesses: Floats, which: Bools) -> None:
        """Its peers' scales go on moving while a series is faulty, and its own must keep up."""
        self.count += which
        rate = which / np.clip(self.count, 1, MEMORY)
        fade(self.mean, guesses, rate)
        self._move(guesses, rate)

    def _move(self, readings: Floats, rate: Floats) -> None:
        off = self.bend(readings) - self.centre
        self.centre += rate * off
        fade(self.variance, off * off * (1 - rate), rate)
