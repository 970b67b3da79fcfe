"""A regression's message: the scale of the fleet's rows, and the fleet's means in that scale."""

from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import added, dot, over, symmetric, upper
from colme.estimate.algorithm import Field, Inbox
from colme.estimate.gossip.defence import median_of_known, robust_mean
from colme.estimate.gossip.kernel import MIN_WEIGHT, Pace, Standing, hear
from colme.estimate.models.prior import Fleet
from colme.protocol import limits
from colme.protocol.arrays import Array, Bools, Floats, Ints

PACE = Pace(rounds=3.0, least=0.1)
# The most that one agent's rows can add, in the fleet's deviations and variances. With more, a
# few false messages would outrun the leak, and the scale would grow without end.
MAX_GAP = 4.0
MAX_VARIANCE = 5.0
BLOCK_VALUES = 60_000
MAX_AGE = 100.0
MAX_STANDARD = 1e15
MAX_SLOPE = 1e100
REACH = 0.5
"""A centre this near the median, in the value's deviations for each unit of leak, counts fully."""


class Scale(NamedTuple):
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
    def of(cls, rows: Floats) -> "Scale":
        return cls(rows[..., 0], rows[..., 1], *np.split(rows[..., 2:], 3, axis=-1))

    @property
    def working_variance(self) -> Floats:
        return np.maximum(self.variance, 0.3 * self.least)

    def packed(self) -> Floats:
        return np.column_stack(self)


def _first_heard(values: Floats, known: Array) -> Floats:
    return median_of_known(values, known[..., None] * (values > 0))


def _combine_scale(sent: Floats, standing: Standing) -> tuple[Floats, Floats]:
    """From packed rows (L, K, width): the scale heard, and the weight (L, K) of each link."""
    scale = Scale.of(sent)
    weights = np.where(scale.known > MIN_WEIGHT, scale.known, 0)
    known = (weights > 0) * standing.votes
    weights = np.minimum(weights, 4 * median_of_known(weights, known)) * standing.weight
    shares = over(weights, added(weights))[..., None]
    middle = median_of_known(scale.mean, known)
    offsets = (scale.mean - middle) * (known > 0)[..., None]
    usual = np.maximum(median_of_known(scale.variance, known), median_of_known(offsets**2, known))
    least = median_of_known(scale.least, known)
    # Where most have seen a constant, the first to see more must be heard.
    if (constant := usual == 0).any():
        usual = np.where(constant, _first_heard(scale.variance, known), usual)
        least = np.where(constant, _first_heard(scale.least, known), least)
    age = median_of_known(scale.age, known)
    leak, usual = PACE.leak_of(age), np.where(usual > 0, usual, np.inf)
    leak = (leak * standing.stretch(leak) * standing.credit)[..., None]
    reach, most = MAX_GAP * leak * np.sqrt(usual), (1 + MAX_VARIANCE * leak) * usual
    offsets = offsets.clip(-reach, reach)
    shift = added(shares * offsets)
    variance = added(shares * (np.minimum(scale.variance, most) + (offsets - shift) ** 2))
    least = np.where(least > 0, least, variance)
    heard = Scale(np.minimum(added(weights) / len(sent), 1), age, middle + shift, variance, least)
    return heard.packed(), weights


def blend_scale(heard: Scale, mean: Floats, variance: Floats, own: Floats) -> tuple[Floats, ...]:
    """The last three fields, with a share `own` for the agent's rows."""
    own, gap = own[:, None], mean - heard.mean
    spread = (1 - own) * (heard.variance + own * gap**2) + own * variance
    least = np.where(heard.least > 0, heard.least, variance)
    least = np.where(variance > 0, np.minimum(least, 1e4 * variance), least)
    least *= np.where(variance > 0, over(variance, least), 1) ** own
    return np.where(own < 1, heard.mean + own * gap, mean), spread, least


class Message:
    """The fleet's row has the noise's two sums, then the fields of `Fleet`.

    A centre is sent in the user's units, as its value at the sender's mean and its slopes.
    """

    def __init__(self, width: int, parts: int) -> None:
        self._width, self._parts = width, parts
        triangle = width * (width + 1) // 2
        sizes = [2, parts, parts * width, triangle, triangle]
        self._ends = np.cumsum(sizes)[:-1]
        mean, variance = limits.MAX_MEAN, (2 * limits.MAX_MEAN) ** 2
        self.census = Field(
            "census",
            2 + 3 * width,
            [0, 0] + [-mean] * width + [0] * 2 * width,
            [1, MAX_AGE] + [mean] * width + [variance] * 2 * width,
            counts=[0],
        )
        low = np.repeat([0, 0, -MAX_SLOPE, -MAX_STANDARD, -MAX_STANDARD], sizes)
        high = np.repeat([MAX_STANDARD, 1, MAX_SLOPE, MAX_STANDARD, MAX_STANDARD], sizes)
        weights = range(1, 2 + parts)
        self.fleet = Field("fleet", sum(sizes), low.tolist(), high.tolist(), counts=weights)

    def _split(self, rows: Floats) -> list[Floats]:
        noise, weights, centres, *matrices = np.split(rows, self._ends, axis=-1)
        return [
            noise,
            weights,
            centres.reshape(*rows.shape[:-1], self._parts, self._width),
            *matrices,
        ]

    def combine(
        self, inbox: Inbox, census: Floats, fleet: Floats, standing: Standing | None = None
    ) -> Ints:
        """Overwrite the packed rows of agents that hear of any. Gives the suspect links."""
        scales, fleets = inbox.received("census"), inbox.received("fleet")

        def average(agents: Ints, links: Ints) -> Bools:
            sent = scales[links]
            ranked = standing.take(links) if standing else Standing(*np.ones((3, *links.shape)))
            heard, weights = _combine_scale(sent, ranked)
            scales_of = Scale.of(sent), Scale.of(heard)
            means, false = self._mean(fleets[links], *scales_of, weights, ranked)
            told = heard[:, 0] > 0
            census[agents[told]], fleet[agents[told]] = heard[told], means[told]
            return false

        return hear(inbox, BLOCK_VALUES // self.fleet.width, average)

    def _mean(
        self, rows: Floats, sent: Scale, heard: Scale, weights: Floats, standing: Standing
    ) -> tuple[Floats, Bools]:
        noise, shares, centres, *matrices = self._split(rows)
        leak = PACE.leak_of(heard.age)
        centres[..., 0] += dot(centres[..., 1:], (heard.mean - sent.mean)[..., None, :-1])
        units = np.sqrt(np.roll(heard.working_variance, 1, axis=1))[:, None]
        value_scale, units[..., 0] = units[..., 0].copy(), 1
        # A constant has no scale, so nothing that is said of its slope can be checked.
        units = np.where(units > 0, units, np.where(value_scale > 0, value_scale, 1)[..., None])
        standard = (centres * units).clip(-MAX_SLOPE, MAX_SLOPE)
        shares = over(shares, shares.sum(axis=-1, keepdims=True))
        held = weights[..., None] * (shares + 1e-3).clip(max=4 * added(shares) / len(rows) + 1e-3)
        votes, stretch = standing.votes, standing.stretch(leak)
        held *= standing.credit[..., None]
        reach = REACH * leak[:, None] * value_scale
        centres, strays = robust_mean(standard, held, reach, votes[..., None], stretch[..., None])
        weights = weights * standing.credit
        shares, _ = robust_mean(shares, weights, leak, votes, stretch)
        noise, information, scatter = (
            robust_mean(values, weights, 0 * leak, votes, stretch)[0]
            for values in (noise, *matrices)
        )
        means = noise, shares, (centres / units).reshape(len(centres), -1), information, scatter
        # An honest agent with a rare category stands out in the matrices, and an unusual one
        # moves the part that it is nearest to. Neither moves every part.
        return np.concatenate(means, axis=1), np.asarray(strays.all(axis=-1))

    @np.errstate(over="ignore")
    def gap(self, census: Floats, fleet: Floats, old_census: Floats, old_fleet: Floats) -> Floats:
        """How far a message has moved, in about the most that one agent's rows could move it."""
        new, old = Scale.of(census), Scale.of(old_census)
        variance = np.maximum(new.working_variance, old.working_variance)
        scale = np.sqrt(variance)
        noise, means = self.unpack(fleet, new.mean, new.mean, scale)
        old_noise, before = self.unpack(old_fleet, old.mean, new.mean, scale)
        steps = means.centres - before.centres
        moves = np.abs(dot(steps @ means.information, steps)) * means.weights
        gaps = [
            np.abs(new.known - old.known),
            over(np.abs(new.mean - old.mean), MAX_GAP * scale).max(axis=1),
            over(np.abs(new.variance - old.variance), MAX_VARIANCE * variance).max(axis=1),
            np.abs(means.weights - before.weights).max(axis=1),
            np.sqrt(moves.sum(axis=1)) / MAX_GAP,
        ]
        for a, b in ((noise, old_noise), *zip(means[2:], before[2:], strict=True)):
            change, size = (np.abs(x).reshape(len(x), -1).max(axis=1) for x in (a - b, a + b))
            gaps.append(over(2 * change, MAX_VARIANCE * size))
        return np.asarray(np.max(gaps, axis=0))

    def unpack(
        self, rows: Floats, at: Floats, centre: Floats, scale: Floats
    ) -> tuple[Floats, Fleet]:
        """In the units of `centre` and `scale`, from centres that were sent for the mean `at`."""
        noise, weights, sent, information, scatter = self._split(rows)
        level = sent[..., 0] + dot(sent[..., 1:], (centre - at)[:, None, :-1]) - centre[:, -1:]
        centres = np.concatenate((level[..., None], sent[..., 1:] * scale[:, None, :-1]), axis=2)
        centres = (centres * over(1.0, scale[:, -1, None, None])).clip(-1e6, 1e6)
        return noise, Fleet(weights, centres, symmetric(information), symmetric(scatter))

    def pack(
        self, noise: Floats, fleet: Fleet, at: Floats, centre: Floats, scale: Floats
    ) -> Floats:
        slopes = fleet.centres[..., 1:] * over(scale[:, -1:], scale[:, :-1])[:, None]
        level = centre[:, -1:] + fleet.centres[..., 0] * scale[:, -1:]
        level += dot(slopes, (at - centre)[:, None, :-1])
        centres = np.concatenate((level[..., None], slopes), axis=2).reshape(len(at), -1)
        parts = (noise, fleet.weights, centres, upper(fleet.information), upper(fleet.scatter))
        return within_bounds(self.fleet, np.concatenate(parts, axis=1))


def within_bounds(field: Field, rows: Floats) -> Floats:
    bounded: Floats = rows.clip(np.array(field.low), np.array(field.high))
    return bounded
