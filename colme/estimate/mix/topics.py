"""What mix-colme's agents gossip."""

from typing import Annotated, NamedTuple

from colme.estimate.gossip.tail import Tail
from colme.estimate.gossip.topics import (
    MAX_UNITS,
    Census,
    Centre,
    Length,
    Number,
    Share,
    Topics,
    Variance,
)
from colme.protocol.arrays import Floats

PARTS = 8
# No agent counts for more than this many usual ones, however precise it is.
MAX_WEIGHT = 4.0
MAX_EVIDENCE = 4.0
MAX_TALLY = 20.0
MAX_RATIO = 10_000
MAX_LOG_COUNT = 35

Weight = Annotated[Floats, Number(0, MAX_WEIGHT)]


class Tally(NamedTuple):
    """Over the agents of the census."""

    measured: Share
    """The share that can speak of noise."""
    evidence: Annotated[Floats, Number(-MAX_EVIDENCE, MAX_EVIDENCE)]
    """The log likelihood of the parts, less that of the whole."""
    benefit: Annotated[Floats, Number(-MAX_TALLY, MAX_TALLY)]
    """Stein's estimate of how far the move goes along the own mean's error."""
    cost: Annotated[Floats, Number(0, MAX_TALLY)]
    """The squared move."""


class Estimates(NamedTuple):
    """Over the agents of the census."""

    surplus: Length
    """What the moves take from the own means, times the count over the usual one."""
    room: Annotated[Floats, Number(0, MAX_UNITS, power=1)]
    """The errors by which that is handed back, in the same way."""
    shift: Length
    """From the whole's centre to the estimate."""
    square: Annotated[Floats, Number(0, MAX_UNITS**2, power=2)]
    """What to expect of the true mean's squared distance from that centre."""
    below: Share
    above: Share
    """The shares of own means that lie beyond the two limits."""


class Spread(NamedTuple):
    """Over agents whose samples vary."""

    weight: Share
    variance: Annotated[Floats, Number(0, 1, power=2)]
    changes: Share


class Halves(NamedTuple):
    """Whether agents' variances truly differ: if so, their odd and even samples agree on it."""

    weight: Share
    level: Share
    accord: Annotated[Floats, Number(-1, 1)]
    discord: Share


class Correlation(NamedTuple):
    weight: Share
    ratio: Annotated[Floats, Number(0, MAX_RATIO)]


class Whole(NamedTuple):
    """One normal fitted to everybody, and the trend of its centre in the logarithm of the count."""

    weight: Weight
    centre: Annotated[Floats, Number(0, 0, power=1, is_place=True)]
    """It is the message's origin."""
    variance: Annotated[Floats, Number(-1, 1, power=2)]
    """Net of noise, so chance can make it negative."""
    log_count: Annotated[Floats, Number(0, MAX_LOG_COUNT)]
    log_count_variance: Annotated[Floats, Number(0, MAX_LOG_COUNT**2)]
    covariance: Length


class Parts(NamedTuple):
    weight: Weight
    centre: Centre
    variance: Variance


class Fleet(NamedTuple):
    census: Census
    tally: Tally
    estimates: Estimates
    spread: Spread
    tail: Tail
    halves: Halves
    correlation: Correlation
    whole: Whole
    parts: Annotated[Parts, PARTS]


TOPICS = Topics(Fleet)
