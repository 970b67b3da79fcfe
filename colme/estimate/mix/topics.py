"""What agents gossip: topics, each a weight and some means over the fleet under that weight.

Means travel in place of sums, so that each number keeps its meaning on any scale and offset.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from colme.protocol.arrays import Floats

PARTS = 8
# No agent counts for more than this many usual ones, however precise it is.
MAX_WEIGHT = 4.0
MAX_EVIDENCE = 4.0
MAX_TALLY = 20.0
# Stands in for a variance of 0. Its square, and any lawful number over it, are still floats.
TINY = 1e-150


class Census(NamedTuple):
    """Over agents with a sample."""

    weight: Floats
    age: Floats
    """For how many rounds the samples have been known. It is passed on, not averaged."""
    size: Floats
    """The number of agents, as twice the mean id."""
    measured: Floats
    """The share that can speak of noise."""
    evidence: Floats
    """The log likelihood of the parts, less that of the whole."""
    benefit: Floats
    """Stein's estimate of how far the move goes along the own mean's error."""
    cost: Floats
    """The squared move."""


class Spread(NamedTuple):
    """Over agents whose samples vary."""

    weight: Floats
    variance: Floats
    changes: Floats


class Halves(NamedTuple):
    """Whether agents' variances truly differ: if so, their odd and even samples agree on it."""

    weight: Floats
    level: Floats
    accord: Floats
    discord: Floats


class Correlation(NamedTuple):
    weight: Floats
    ratio: Floats


class Whole(NamedTuple):
    """One normal fitted to everybody, and the trend of its centre in the logarithm of the count."""

    weight: Floats
    centre: Floats
    variance: Floats
    """Net of noise, so chance can make it negative."""
    log_count: Floats
    log_count_variance: Floats
    covariance: Floats


class Parts(NamedTuple):
    weight: Floats
    centre: Floats
    variance: Floats


class Fleet(NamedTuple):
    census: Census
    spread: Spread
    halves: Halves
    correlation: Correlation
    whole: Whole
    parts: Parts


TOPICS = (Census, Spread, Halves, Correlation, Whole, Parts)
_DEPTHS = [PARTS if topic is Parts else 1 for topic in TOPICS]
_ENDS = np.cumsum(np.multiply([len(topic._fields) for topic in TOPICS], _DEPTHS)).tolist()
WIDTH: int = _ENDS[-1]
_PLACES = list(zip([0, *_ENDS[:-1]], _ENDS, _DEPTHS, strict=True))

WEIGHTS = np.array([start + part for start, _, depth in _PLACES for part in range(depth)])
"""Where the weights stand among the WIDTH numbers."""
WEIGHT_SPANS = [slice(*np.searchsorted(WEIGHTS, (start, end))) for start, end, _ in _PLACES]
"""Each topic's weights, among those."""
WEIGHT_OF = np.searchsorted(
    WEIGHTS, [start + at % depth for start, end, depth in _PLACES for at in range(end - start)]
)
"""Which of them each number goes with."""


def topics_of(numbers: Floats) -> list[Floats]:
    """Views of (WIDTH, ...) as one (1 + means, parts or 1, ...) for each topic."""
    rest = numbers.shape[1:]
    return [numbers[start:end].reshape(-1, depth, *rest) for start, end, depth in _PLACES]


def unpack(numbers: Floats) -> Fleet:
    """Named views of (WIDTH, rows)."""
    rest = numbers.shape[1:]
    return Fleet._make(
        topic(*(numbers[a:b] if depth == 1 else numbers[a:b].reshape(-1, depth, *rest)))
        for topic, (a, b, depth) in zip(TOPICS, _PLACES, strict=True)
    )


def pack(
    topics: Sequence[Sequence[Floats | float]], rows: int, dtype: DTypeLike = np.float64
) -> Floats:
    numbers = np.empty((WIDTH, rows), dtype)
    for places, topic in zip(topics_of(numbers), topics, strict=True):
        for place, values in zip(places, topic, strict=True):
            place[...] = values
    return numbers


def added(terms: Floats) -> Floats:
    """The sum over the first axis. NumPy's own changes its order where there is one row."""
    total: Floats = terms[0] + terms[1] if len(terms) > 1 else terms[0].copy()
    for term in terms[2:]:
        total += term
    return total


def over(numerator: Floats, denominator: Floats) -> Floats:
    return numerator / np.maximum(denominator, TINY)
