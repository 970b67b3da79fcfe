"""Averaging what neighbours say, so that no one of them can move it far.

An honest message is (1 − leak) · heard + leak · own, so it lies near the others. One that lies
too far from their median is weighed down, as a whole: clipping number by number would break a
matrix, and would silence the few agents that have seen a rare category.
"""

from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import dot, over
from colme.estimate.mix.median import median
from colme.estimate.mix.topics import added
from colme.protocol.arrays import Bools, Floats

MAX_DISTANCES = 3.0
"""From the median, in median distances."""
FALSE_REACHES = 10.0
PACE = 3.0
MIN_LEAK = 0.1
# The most that one agent's rows can add, in the fleet's deviations and variances. With more, a
# few false messages would outrun the leak, and the scale would grow without end.
MAX_GAP = 4.0
MAX_VARIANCE = 5.0
MIN_WEIGHT = 1e-9
BLOCK_VALUES = 60_000


def leak_of(age: Floats) -> Floats:
    """The own share of a message: large while rows are news, and small once they are not."""
    return np.maximum(PACE / (age + PACE), MIN_LEAK)


class Census(NamedTuple):
    """The fleet's rows: what share of the agents has any, and their means and variances."""

    known: Floats
    age: Floats
    """About how many rounds ago the rows were news."""
    mean: Floats
    variance: Floats
    least: Floats
    """A usual variance among rows that vary at all, or 0. A rare feature's `variance` withers,
    since the few that have seen it are clipped, and its scale then rests on this."""

    @classmethod
    def of(cls, rows: Floats) -> "Census":
        return cls(rows[..., 0], rows[..., 1], *np.split(rows[..., 2:], 3, axis=-1))

    @property
    def working_variance(self) -> Floats:
        return np.maximum(self.variance, 0.3 * self.least)

    def packed(self) -> Floats:
        return np.column_stack(self)


def _median(values: Floats, known: Bools) -> Floats:
    while known.ndim < values.ndim:
        known = known[..., None]
    return median(values, None if known.all() else np.broadcast_to(known, values.shape))


def _first_heard(values: Floats, known: Bools) -> Floats:
    return _median(values, known[..., None] & (values > 0))


def robust_mean(values: Floats, weights: Floats, least_reach: Floats) -> tuple[Floats, Bools]:
    """Of vectors (L, ..., width) under weights (L, ...). Within `least_reach` all count fully.

    Also tells which vectors seem to be lies.
    """
    middle = _median(values, weights > 0)
    offsets = values - middle
    distance = np.sqrt(dot(offsets, offsets))
    reach = np.maximum(MAX_DISTANCES * _median(distance, weights > 0), least_reach)
    false = (distance > FALSE_REACHES * reach) & (reach > 0) & (weights > 0)
    weights = weights * np.where(distance > reach, over(reach, distance), 1)
    offsets *= over(weights, added(weights))[..., None]
    return middle + added(offsets), false


def combine_census(sent: Floats) -> tuple[Floats, Floats]:
    """From packed rows (L, K, width): the census heard, and the weight (L, K) of each link."""
    census = Census.of(sent)
    weights = np.where(census.known > MIN_WEIGHT, census.known, 0)
    known = weights > 0
    weights = np.minimum(weights, 4 * _median(weights, known))
    shares = over(weights, added(weights))[..., None]
    middle = _median(census.mean, known)
    offsets = (census.mean - middle) * known[..., None]
    usual = np.maximum(_median(census.variance, known), _median(offsets**2, known))
    least = _median(census.least, known)
    # Where most have seen a constant, the first to see more must be heard.
    if (constant := usual == 0).any():
        usual = np.where(constant, _first_heard(census.variance, known), usual)
        least = np.where(constant, _first_heard(census.least, known), least)
    age = _median(census.age, known)
    leak, usual = leak_of(age)[:, None], np.where(usual > 0, usual, np.inf)
    reach, most = MAX_GAP * leak * np.sqrt(usual), (1 + MAX_VARIANCE * leak) * usual
    offsets = offsets.clip(-reach, reach)
    shift = added(shares * offsets)
    variance = added(shares * (np.minimum(census.variance, most) + (offsets - shift) ** 2))
    least = np.where(least > 0, least, variance)
    heard = Census(added(weights) / len(sent), age, middle + shift, variance, least)
    return heard.packed(), weights


def blend_census(heard: Census, mean: Floats, variance: Floats, own: Floats) -> tuple[Floats, ...]:
    """The last three fields, with a share `own` for the agent's rows."""
    own, gap = own[:, None], mean - heard.mean
    spread = (1 - own) * (heard.variance + own * gap**2) + own * variance
    least = np.where(heard.least > 0, heard.least, variance)
    least = np.where(variance > 0, np.minimum(least, 1e4 * variance), least)
    least *= np.where(variance > 0, over(variance, least), 1) ** own
    return np.where(own < 1, heard.mean + own * gap, mean), spread, least
