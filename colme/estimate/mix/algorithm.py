"""mix-colme: the family of means, whose prior is a mixture of normals."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import TINY
from colme.estimate.algorithm import Inbox, Summary
from colme.estimate.family import Answer, Family, Heard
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
from colme.estimate.mix.outcome import Outcome
from colme.estimate.mix.posterior import Reading, decide, read
from colme.estimate.mix.prior import MAX_EXCESS, MAX_RESIDUAL, Place, place_of, prior_statistics
from colme.estimate.mix.start import start_prior, unconfirmed
from colme.estimate.mix.topics import MAX_EVIDENCE, MAX_TALLY, MAX_WEIGHT, TOPICS, Fleet, Tally
from colme.estimate.mix.unmeasured import read_by_range
from colme.estimate.mix.view import view_of
from colme.protocol.arrays import Array, Floats


class Judged(NamedTuple):
    """A summary beside the prior."""

    summary: Summary
    place: Place
    reading: Reading
    outcome: Outcome


class MixColme(Family[Fleet]):
    topics = TOPICS
    _judged: Judged | None = None

    def hear(self, released: Summary, inbox: Inbox) -> Heard[Fleet]:
        heard = super().hear(released, inbox)
        vouched = start_prior(heard.fleet, released, inbox)
        # A fit that starts from one agent alone is too narrow, and slow to widen.
        self._may_speak = vouched & ((self.each(inbox.degree) > 0) | (heard.fleet.whole.weight > 0))
        self._judged = None
        return heard

    def _own(self, summary: Summary) -> Own:
        told = self.setup.settings.told_sigma is not None
        return Own.of(summary, sigma_known=summary.noisy or told)

    def _judge(self, summary: Summary, heard: Heard[Fleet]) -> Judged:
        """The terms and the answer both need this."""
        if self._judged is None or self._judged.summary is not summary:
            own, fleet, audience = self._own(summary), heard.fleet, heard.audience
            noise = noise_of(own, fleet, audience.witnesses)
            place = place_of(own, noise, fleet, audience.witnesses)
            view = view_of(fleet, noise, place, audience, sigma_known=own.sigma_known)
            reading = read(fleet, noise, place, view)
            decision = decide(reading, fleet, noise, place, view, heard.leak)
            outcome = Outcome(own, fleet, noise, view, decision)
            self._judged = Judged(summary, place, reading, outcome)
        return self._judged

    def terms(self, released: Summary, heard: Heard[Fleet]) -> Terms:
        _, place, reading, (own, fleet, noise, _, decision) = self._judge(released, heard)
        tally = Tally(((own.samples > 1) & ~noise.stuck).astype(float), *decision.tally)
        voice = (own.samples > 0) & ~noise.stuck & self._may_speak
        voice &= ~(decision.unusual & unconfirmed(own, fleet))
        fits = prior_statistics(own, noise, fleet, place, voice, reading.ordinary)
        return tally, *noise_statistics(own, fleet), *fits

    def reach(self, fleet: Fleet) -> Terms:
        usual = usual_noise(fleet)
        whole, parts = (np.maximum(fit.variance, 0) + usual for fit in (fleet.whole, fleet.parts))
        # Among equal values there is no scale yet, and the first to differ must be heard.
        whole[whole <= TINY] = 1
        deviation = MAX_RESIDUAL * np.sqrt(whole)
        return [
            (1, MAX_EVIDENCE, MAX_TALLY, MAX_TALLY),
            (1, MAX_LOUDNESS * fleet.spread.variance, 1),
            (1, 1, 1, 1),
            (1, MAX_RATIO_STEP * np.maximum(fleet.correlation.ratio, 1)),
            (MAX_WEIGHT, deviation, MAX_EXCESS * whole, 10, 20, 2 * deviation),
            (MAX_WEIGHT, MAX_RESIDUAL * np.sqrt(parts), MAX_EXCESS * parts),
        ]

    def spread(self, own: Summary) -> Floats:
        return fleet_variance(self.last_heard()).reshape(own.mean.shape)

    def frame(self, fleet: Fleet) -> Frame:
        variance = np.abs(fleet.whole.variance) + fleet.spread.variance
        return Frame(fleet.whole.centre, np.sqrt(variance))

    def read(self, own: Summary, heard: Heard[Fleet]) -> Answer:
        if own.range is None:
            outcome = self._judge(own, heard).outcome
        else:
            outcome = read_by_range(self._own(own), heard.fleet, heard.audience, own.range)
        return Answer(outcome.estimate().reshape(own.mean.shape), partial(self._columns, outcome))

    def _columns(self, outcome: Outcome) -> Mapping[str, Array]:
        shape = (len(self.setup.ids), -1)
        estimate, half_width = outcome.estimate(), outcome.half_width(self.setup.settings.level)
        columns = {
            "pooled_low": (estimate - half_width).reshape(shape),
            "pooled_high": (estimate + half_width).reshape(shape),
            "own_share": outcome.own_share().reshape(shape),
        }
        for name, raised in outcome.flags().items():
            columns[name] = raised.reshape(shape).max(axis=1).astype(float)
        return columns
