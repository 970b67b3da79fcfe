"""Successes of trials, counts over exposure, and estimates with given errors.

Each row becomes a value and a weight, where the value's variance is V(mean) over the weight: V is
mean · (1 − mean), the mean, or 1. The prior is a beta, a gamma or a normal, fitted by its moments.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import TINY, over, per
from colme.estimate.algorithm import Inbox, Setup, Summary
from colme.estimate.families.prior import DOUBT, MAX_WEIGHT, Level, Prior, Scatter
from colme.estimate.families.side import Side
from colme.estimate.families.weighing import ERROR, EXPOSURE, PLAIN, TRIALS, Weighing
from colme.estimate.family import Answer, Heard
from colme.estimate.gossip.topics import Census, Frame, Length, Share, Terms, Topics
from colme.protocol.arrays import Array, Bools, Floats

# An agent is left alone if its own rows rule out the pooled value by this many standard errors.
MAX_MOVE = 4.0
# A count passes its mean by this many events more than a normal would, as rarely.
TAIL_EVENTS = 8.0
# And a rate, where rates vary by as much as their mean, by this many deviations more.
TAIL_DEVIATIONS = 3.0
# Blurring hides a single event too: the variance of its noise is raised by this, in events.
EVENT_BLUR = 0.25
# A beta's variance is under mean · (1 − mean).
MAX_SHARE = 0.9


class Counts(NamedTuple):
    event: Length
    """What one event adds to an agent's value; 0 for given errors."""
    trials: Share


class Fleet(NamedTuple):
    census: Census
    level: Level
    counts: Counts
    scatter: Scatter


class Law(NamedTuple):
    """How a value's variance follows from its mean."""

    is_count: Bools
    is_share: Bools

    def variance(self, mean: Floats) -> Floats:
        return np.where(self.is_count, mean * (1 - self.is_share * mean), 1)

    def noise(self, centre: Floats, scatter: Floats) -> Floats:
        """The mean of that variance, over true values that scatter around a centre."""
        variance = self.variance(centre)
        return variance - self.is_share * np.minimum(scatter, MAX_SHARE * variance)

    def clamp(self, mean: Floats, margin: Floats | float = 0.0) -> Floats:
        most = np.where(self.is_share, 1 - np.minimum(margin, 0.5), np.inf)
        return np.clip(mean, np.where(self.is_count, margin, -np.inf), most)

    def bound(self, mean: Floats, strength: Floats, score: Floats | float) -> Floats:
        """The quantile at a normal score, of the beta, gamma or normal that is worth this weight.

        The cube root of a gamma is nearly normal (Wilson and Hilferty), and a beta's odds are the
        ratio of two (Paulson).
        """
        events, others = mean * strength, np.where(self.is_share, (1 - mean) * strength, np.inf)
        # Under a third of an event that fails, and a third gives a wider interval.
        events, others = np.maximum(events, 1 / 3), np.maximum(others, 1 / 3)
        a, b, squared = 1 / (9 * events), 1 / (9 * others), np.square(score)
        gap = a * (1 - b) ** 2 + b * (1 - a) ** 2 - squared * a * b
        top = (1 - a) * (1 - b) + np.abs(score) * np.sqrt(np.maximum(gap, 0))
        low, high = np.maximum((1 - a) ** 2 - squared * a, 0) / top, (1 - b) ** 2 - squared * b
        count = events * np.where(np.less(score, 0), low, top / np.maximum(high, 1e-9)) ** 3
        counted = per(count, np.where(self.is_share, count + others, strength))
        return np.where(self.is_count, counted, mean + score / np.sqrt(strength + TINY))


class Own(NamedTuple):
    law: Law
    value: Floats
    size: Floats
    """The weight of exact rows that would tell as much."""
    centre: Floats
    """The fleet's, or else the own value, and half an event from where counts end."""
    noise: Floats
    unit: Floats
    """The noise for a unit of weight."""
    total: Floats
    """The rows' weight."""


def _prior(fleet: Fleet, witnesses: Floats | float = 1.0) -> Prior:
    """The noise of counts follows the centre at once, or an event would lower its own weight."""
    (event, trials), level = fleet.counts, fleet.level
    law, prior = Law(event > 0, trials > 0.5), Prior(level, fleet.scatter, witnesses)
    centre = law.clamp(level.centre, event / prior.agents / 2)
    noise = np.where(law.is_count, event * law.noise(centre, prior.variance), prior.noise)
    deviation = np.sqrt(prior.variance + noise + TINY)
    skew = np.minimum(per(deviation, law.variance(centre)), 1) * law.is_count
    tail = TAIL_EVENTS * event / deviation + TAIL_DEVIATIONS * skew
    return Prior(level._replace(noise=noise), fleet.scatter, witnesses, tail)


class Weighted(Side[Fleet]):
    name = "weighted"
    topics = Topics(Fleet)

    def __init__(self, setup: Setup, weighing: Weighing) -> None:
        super().__init__(setup)
        self._weighing = weighing

    @property
    def _measure(self) -> Array:
        return self._weighing.measure[self.rows]

    @property
    def _is_weighted(self) -> Bools:
        return self._measure > PLAIN

    def answers(self, own: Summary) -> Bools:
        """Also for a series with no reading yet, among weighted ones."""
        is_told = self.last_heard().level.weight.reshape(own.mean.shape).any(axis=1)
        return np.asarray(self._is_weighted | (is_told & (own.count == 0)))

    def is_idle(self, inbox: Inbox) -> bool:
        """A live run may never get a weighted row."""
        boards = inbox.board(f"{self.name}.topics")[0], self.state.get("heard", 0)
        return not (self._is_weighted.any() or any(map(np.any, boards)))

    def _law(self, fleet: Fleet) -> Law:
        measure, is_own = self.each(self._measure), self.each(self._is_weighted)
        is_count = np.where(is_own, measure != ERROR, fleet.counts.event > 0)
        return Law(is_count, np.where(is_own, measure == TRIALS, fleet.counts.trials > 0.5))

    def _own(self, summary: Summary, fleet: Fleet, prior: Prior) -> Own:
        assert summary.weight is not None
        law, value = self._law(fleet), summary.mean.ravel()
        total = size = self.each(summary.weight * self._is_weighted)
        event = np.where(prior.known, fleet.counts.event / prior.agents, over(1, size))
        centre = law.clamp(np.where(prior.known, prior.centre, value), event / 2)
        variance = unit = law.noise(centre, prior.variance)
        if summary is self._blurred:
            total = self.each(self._weighing.state["released"][self.rows])
            blur = EVENT_BLUR * over(self.each(summary.count), total) * (1 - over(size, total))
            variance = unit + law.is_count * blur
        return Own(law, value, size, centre, np.minimum(per(variance, size), 1e120), unit, total)

    def terms(self, released: Summary, heard: Heard[Fleet]) -> Terms:
        prior = _prior(heard.fleet, heard.audience.witnesses)
        own = self._own(released, heard.fleet, prior)
        level, scatter = prior.terms(own.value, own.noise, own.size > 0)
        event = own.law.is_count * over(level.noise, own.unit)
        return level, Counts(event, own.law.is_share.astype(float)), scatter

    def reach(self, fleet: Fleet) -> Terms:
        level, scatter = _prior(fleet).reach()
        return level, (MAX_WEIGHT**2 * fleet.counts.event, MAX_WEIGHT), scatter

    def frame(self, fleet: Fleet) -> Frame:
        return _prior(fleet).frame()

    def spread(self, own: Summary) -> Floats:
        assert own.weight is not None
        law = self._law(self.last_heard())
        events = EVENT_BLUR * self.each(over(own.count, own.weight))
        return (law.variance(own.mean.ravel()) + law.is_count * events).reshape(own.mean.shape)

    def read(self, own: Summary, heard: Heard[Fleet]) -> Answer:
        prior = _prior(heard.fleet, heard.audience.witnesses)
        law, value, size, centre, noise, *_ = rows = self._own(own, heard.fleet, prior)
        pull = np.where(size > 0, prior.pull(noise), 1)
        pooled = law.clamp(value + pull * (centre - value))
        unusual = (size > 0) & (pooled != pooled.clip(*_own_bounds(rows, MAX_MOVE)))
        estimate = np.where(unusual, law.clamp(value), pooled)
        estimate[(size == 0) & ~prior.known] = np.nan
        # The squared error that the posterior expects to be saved, and that of going alone.
        saved = np.where(size > 0, estimate - value, 0) ** 2
        left = (1 - pull) * over(law.variance(estimate), size) + prior.error(value, noise)
        alone = np.where((size > 0) & prior.known, saved + left, 0)
        self.scores = np.reshape((saved, alone), (2, *own.mean.shape)).sum(axis=2)
        columns = partial(self._columns, rows, prior, estimate, unusual)
        return Answer(estimate.reshape(own.mean.shape), columns)

    def _columns(
        self, own: Own, prior: Prior, estimate: Floats, unusual: Bools
    ) -> Mapping[str, Array]:
        (law, value, size, centre, noise, _, total), level = (
            own,
            self.setup.settings.estimates.level,
        )
        score, share = NormalDist().inv_cdf((1 + level) / 2), 1 - prior.pull(noise, DOUBT)
        unit = law.variance(law.clamp(estimate, TINY))
        variance = np.where(
            size > 0,
            share * per(unit, size + law.is_share * share) + prior.error(value, noise),
            prior.cautious(DOUBT) + prior.of_centre(),
        )
        bounds = _bounds(law, estimate, variance, score)
        is_alone = unusual | (prior.agents < 1.5)
        low, high = np.where(is_alone, _own_bounds(own, score), bounds)
        fleet = (
            law.clamp(prior.centre),
            *_bounds(law, centre, prior.of_centre(), prior.widening(level)),
        )
        figures = {
            "pooled_low": np.where(is_alone & (size == 0), np.nan, np.minimum(low, estimate)),
            "pooled_high": np.where(is_alone & (size == 0), np.nan, np.maximum(high, estimate)),
            "own_share": np.where(unusual, 1, 1 - prior.pull(noise)) * (size > 0),
        }
        names = ("fleet_mean", "fleet_low", "fleet_high", "fleet_spread")
        for name, values in zip(names, (*fleet, np.sqrt(prior.variance)), strict=True):
            figures[name] = np.where(prior.agents < 1.5, np.nan, values)
        shape = (len(self.setup.ids), -1)
        columns: dict[str, Array] = {
            name: values.reshape(shape) for name, values in figures.items()
        }
        for name, measure in (("trials", TRIALS), ("exposure", EXPOSURE)):
            if (has := self._measure == measure).any():
                columns[name] = np.where(has, total.reshape(shape)[:, 0], np.nan)
        return columns | {"unusual": unusual.astype(float).reshape(shape).max(axis=1)}


def _bounds(law: Law, mean: Floats, variance: Floats, score: Floats | float) -> Sequence[Floats]:
    strength = np.maximum(per(law.variance(mean), variance) - law.is_share, TINY)
    return law.bound(mean, strength, -score), law.bound(mean, strength, score)


def _own_bounds(own: Own, score: float) -> tuple[Floats, Floats]:
    """From the agent's rows alone. For counts they are Clopper and Pearson's, or Garwood's."""
    law, value = own.law, own.law.clamp(own.value)
    size = np.where(own.size > 0, own.size, 1)
    strength = size + law.is_share
    low = law.bound(value * size / strength, strength, -score)
    high = law.bound((value * size + law.is_count) / strength, strength, score)
    return np.minimum(low, value), np.maximum(high, value)
