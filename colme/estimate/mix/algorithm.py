"""mix-colme: the family of means, whose prior is a mixture of normals."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import TINY, per
from colme.estimate.algorithm import Inbox, Summary
from colme.estimate.bounds import Bounds, ValidRange
from colme.estimate.family import Answer, Family, Heard
from colme.estimate.gossip.tail import BELIEVABLE
from colme.estimate.gossip.topics import Frame, Terms
from colme.estimate.mix.noise import (
    MAX_LOUDNESS,
    MAX_RATIO_STEP,
    Own,
    fleet_variance,
    noise_of,
    noise_statistics,
    usual_noise,
)
from colme.estimate.mix.outcome import Outcome, furthest_shift, rein_in
from colme.estimate.mix.posterior import Reading, decide, most_surplus, read, view_of
from colme.estimate.mix.prior import (
    MAX_EXCESS,
    MAX_LOUD_TERM,
    MAX_RESIDUAL,
    Place,
    place_of,
    prior_statistics,
    start_prior,
    unconfirmed,
)
from colme.estimate.mix.topics import MAX_EVIDENCE, MAX_TALLY, MAX_WEIGHT, TOPICS, Fleet, Tally
from colme.estimate.mix.unmeasured import read_by_range
from colme.estimate.screening.rule import Surroundings
from colme.protocol.arrays import Array, Floats

# The loudest agents' variance over the fleet's, in normal data, and the most that it may excuse.
USUAL_LOUDNESS = 4.0
MAX_LEEWAY = 40.0


class Judged(NamedTuple):
    """A summary beside the prior."""

    place: Place
    reading: Reading
    outcome: Outcome


def _judge(own: Own, heard: Heard[Fleet]) -> Judged:
    fleet, audience = heard.fleet, heard.audience
    noise = noise_of(own, fleet, audience.witnesses)
    place = place_of(own, noise, fleet, audience.witnesses)
    view = view_of(fleet, noise, place, audience, sigma_known=own.sigma_known)
    reading = read(fleet, noise, place, view)
    decision = decide(reading, fleet, noise, place, view, heard.leak)
    return Judged(place, reading, Outcome(own, fleet, noise, view, decision))


class MixColme(Family[Fleet]):
    topics = TOPICS
    _judged: tuple[Summary, Judged] | None = None

    def hear(self, released: Summary, inbox: Inbox) -> Heard[Fleet]:
        heard = super().hear(released, inbox)
        vouched = start_prior(heard.fleet, released, inbox)
        # A fit that starts from one agent alone is too narrow, and slow to widen.
        heard.may_speak = vouched & ((self.each(inbox.degree) > 0) | (heard.fleet.whole.weight > 0))
        self._judged = None
        rein_in(heard.fleet)
        return heard

    def _own(self, summary: Summary) -> Own:
        told = self.setup.settings.told_sigma is not None
        return Own.of(summary, sigma_known=summary.noisy or told)

    def _judge(self, summary: Summary, heard: Heard[Fleet]) -> Judged:
        """The terms and the answer both need this."""
        if self._judged is None or self._judged[0] is not summary:
            self._judged = summary, _judge(self._own(summary), heard)
        return self._judged[1]

    def terms(self, released: Summary, heard: Heard[Fleet]) -> Terms:
        place, reading, outcome = self._judge(released, heard)
        own, fleet, noise, _, decision = outcome
        tally = Tally(((own.samples > 1) & ~noise.stuck).astype(float), *decision.tally)
        voice = (own.samples > 0) & ~noise.stuck & heard.may_speak
        voice &= ~(decision.unusual & unconfirmed(own, fleet))
        fits = prior_statistics(own, noise, fleet, place, voice, reading.ordinary)
        estimates = outcome.terms(voice, self.each(released.count), fits[0])
        return tally, estimates, *noise_statistics(own, fleet), *fits

    def reach(self, fleet: Fleet) -> Terms:
        usual = usual_noise(fleet)
        whole, parts = (np.maximum(fit.variance, 0) + usual for fit in (fleet.whole, fleet.parts))
        # Among equal values there is no scale yet, and the first to differ must be heard.
        whole[whole <= TINY] = 1
        deviation = MAX_RESIDUAL * np.sqrt(whole)
        most, furthest = most_surplus(fleet), furthest_shift(fleet)
        return [
            (1, MAX_EVIDENCE, MAX_TALLY, MAX_TALLY),
            (1.5 * most, 1.5 * most, furthest, furthest**2, 2, 2),
            (1, MAX_LOUDNESS * fleet.spread.variance, 1),
            fleet.tail.reach(),
            (1, 1, 1, 1),
            (1, MAX_RATIO_STEP * np.maximum(fleet.correlation.ratio, 1)),
            (MAX_WEIGHT, deviation, MAX_LOUD_TERM * MAX_EXCESS * whole, 10, 20, 2 * deviation),
            (MAX_WEIGHT, MAX_RESIDUAL * np.sqrt(parts), MAX_EXCESS * parts),
        ]

    def spread(self, own: Summary) -> Floats:
        return fleet_variance(self.last_heard()).reshape(own.mean.shape)

    def surroundings(self) -> Surroundings:
        fleet = self.last_heard()
        # A rare event is far larger than the deviation that it causes.
        step = per(fleet.tail.loudest(), np.sqrt(fleet.spread.changes))
        step *= (fleet.whole.weight > 0) & (fleet.spread.weight * fleet.spread.changes > 0)
        step *= fleet.tail.scatter < BELIEVABLE
        figures = fleet.whole.centre, np.sqrt(np.maximum(fleet.whole.variance, 0)), step
        return Surroundings(*np.reshape(figures, (3, len(self.setup.ids), -1)))

    def leeway(self, fleet: Fleet) -> Floats:
        """Where few agents make most of the noise, an honest one stands out in many numbers."""
        loudness = per(fleet.tail.loudest() ** 2, fleet_variance(fleet))
        return np.clip(loudness / USUAL_LOUDNESS, 1, MAX_LEEWAY)

    def frame(self, fleet: Fleet) -> Frame:
        variance = np.abs(fleet.whole.variance) + fleet.spread.variance
        return Frame(fleet.whole.centre, np.sqrt(variance))

    def read(self, own: Summary, heard: Heard[Fleet]) -> Answer:
        if own.range is None:
            outcome = self._judge(own, heard).outcome
        else:
            outcome = read_by_range(self._own(own), heard.fleet, heard.audience, own.range)
        ends = own.mean[None] if own.ends is None else own.ends
        bounds = outcome.bounds(ends.reshape(len(ends), -1))
        if valid := ValidRange.of(self.setup.settings):
            size = own.mean.size
            bounds = bounds.within(Bounds(np.resize(valid.low, size), np.resize(valid.high, size)))
        estimate = bounds.clamp(outcome.estimate()).reshape(own.mean.shape)
        return Answer(estimate, partial(self._columns, outcome, bounds))

    def held_out(self, own: Summary) -> Floats | None:
        if own.ends is None or own.range is not None or type(self).read is not MixColme.read:
            return None
        outcome, ends = self._judge(own, self.heard).outcome, own.ends.reshape(2, -1)
        scores = outcome.held_out(ends, lambda rest: _judge(rest, self.heard).outcome)
        return scores.reshape(2, *own.mean.shape)

    def _columns(self, outcome: Outcome, bounds: Bounds) -> Mapping[str, Array]:
        shape, level = (len(self.setup.ids), -1), self.setup.settings.estimates.level
        estimate = bounds.clamp(outcome.estimate())
        half_width = outcome.half_width(level, blurred=self.setup.blurs)
        mean, error, spread = outcome.of_fleet(level)
        figures = {
            "pooled_low": bounds.clamp(estimate - half_width),
            "pooled_high": bounds.clamp(estimate + half_width),
            "own_share": outcome.own_share(),
            "fleet_mean": bounds.clamp(mean),
            "fleet_low": bounds.clamp(mean - error),
            "fleet_high": bounds.clamp(mean + error),
            "fleet_spread": spread,
        }
        if self.setup.settings.estimates.quantiles:
            figures |= {"least": bounds.low, "most": bounds.high}
        columns = {name: rows.reshape(shape) for name, rows in figures.items()}
        for name, raised in outcome.flags().items():
            columns[name] = raised.reshape(shape).max(axis=1).astype(float)
        return columns
