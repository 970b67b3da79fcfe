"""One round of a regression: combine the messages, read off the coefficients, add the own rows."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Annotated

import numpy as np
import pydantic

from colme.estimate.algebra import dot, over, times
from colme.estimate.algorithm import Field, Inbox, Step, Summary
from colme.estimate.mix.gossip import audience_of
from colme.estimate.models.combining import MIN_LEAK, Census, blend_census, leak_of
from colme.estimate.models.design import Design
from colme.estimate.models.fitted import standardised
from colme.estimate.models.fitting import (
    EVERYONE,
    FIRST_NOISE,
    LEAST_NOISE,
    NOISE_ROWS,
    Fit,
    Fitting,
)
from colme.estimate.models.message import MAX_AGE, within_bounds
from colme.estimate.models.prior import Fleet, contribution_of, first_prior, prior_of
from colme.estimate.student import student_quantile
from colme.protocol.arrays import Array, Floats
from colme.settings import Settings

# An agent whose rows vary far more than the fleet's works in a scale between the two.
OWN_SCALE = 0.01
MAX_LOUDNESS = 10.0


class Regression(Fitting):
    class Options(pydantic.BaseModel, defer_build=True):
        parts: Annotated[int, pydantic.Field(ge=1, le=16)] = 5
        """How many kinds of agent the prior can tell apart."""

    def fields(self) -> Sequence[Field]:
        return self.message.census, self.message.fleet

    @np.errstate(under="ignore")
    def step(self, round_number: int, own: Summary, inbox: Inbox) -> Step:
        state, message = self.state, self.message
        # An agent that hears nobody goes on with what it last heard.
        self.suspect_links = message.combine(inbox, state["census"], state["fleet"])
        heard = Census.of(state["census"])
        census, share = self._census(heard)
        self._take_scale(heard, census)
        frame = state["centre"], state["scale"]
        noise, fleet = message.unpack(state["fleet"], heard.mean, *frame)
        fleet = self._take_prior(fleet, heard, inbox)
        state["usual_noise"] = self._usual_noise(*noise.T)

        fit = self.refit(EVERYONE)
        fleet = contribution_of(
            fleet, fit.prior, fit.parts, share, state["witnesses"], self.directions, self.vague
        )
        loudest = MAX_LOUDNESS * state["usual_noise"]
        weight = fit.freedom / (fit.freedom + 5) * (heard.known > 0)
        mine = np.column_stack(
            (weight * np.minimum(over(fit.misfit, fit.freedom), loudest), weight)
        )
        noise += share[:, None] * (mine - noise)
        outbox = {
            "census": within_bounds(message.census, census.packed()),
            "fleet": message.pack(noise, fleet, census.mean, *frame),
        }
        x = standardised(self.moments(EVERYONE)[0][:, :-1], *frame)
        x[self.count == 0, 1:] = 0
        estimate = self.mean_of(fit.posterior.coefficients, x)
        estimate[(self.count == 0) & (heard.known == 0)] = np.nan
        self._columns = cache(partial(self._columns_of, fit, x, estimate, frame[1][:, -1].copy()))
        return Step(estimate[:, None], outbox)

    def mean_of(self, coefficients: Floats, x: Floats) -> Floats:
        """The mean that the model gives an agent whose rows have the mean `x`."""
        centre, scale = self.state["centre"][:, -1], self.state["scale"][:, -1]
        mean: Floats = centre + scale * dot(x, coefficients)
        return mean

    def _usual_noise(self, total: Floats, weight: Floats) -> Floats:
        """Few rows fit any noise, so until the fleet has some to spare it is taken as large."""
        trust = weight / (weight + 0.2 / self.state["witnesses"])
        measured = np.maximum(over(total, weight), LEAST_NOISE)
        noise: Floats = measured**trust * FIRST_NOISE ** (1 - trust)
        return noise

    def _census(self, heard: Census) -> tuple[Census, Floats]:
        """What to send, and the share of the agent's own rows in it."""
        count, before = self.count, self.state["counted"]
        self.state["counted"] = count.copy()
        leak = leak_of(heard.age)
        known = (1 - leak) * heard.known + leak * (count > 0)
        share = over(leak * (count > 0), known)
        kept = (np.minimum(before, count) + 1e-9) / (np.maximum(before, count) + 1e-9)
        age = np.minimum(heard.age + (known > 0), MAX_AGE) * kept
        return Census(known, age, *blend_census(heard, *self.moments(EVERYONE), share)), share

    def _take_scale(self, heard: Census, sent: Census) -> None:
        told = heard.known[:, None] > 0
        variance = np.where(heard.variance > 0, OWN_SCALE, 1) * sent.variance
        self.set_scale(
            EVERYONE,
            np.where(told, heard.mean, sent.mean),
            np.maximum(heard.working_variance, variance),
        )

    def _take_prior(self, fleet: Fleet, heard: Census, inbox: Inbox) -> Fleet:
        settings, degree = self.setup.settings, inbox.live_degree
        size = np.maximum(self.setup.sizes, degree + 1)
        if settings.live:
            # Its `agents` is only a guess, but a fleet too small for the degree shows its size.
            size = np.where(degree < settings.degree - 1, degree + 1, size)
        size = np.maximum(size * np.where(heard.known > 0, heard.known, 1), 1)
        witnesses = audience_of(size, degree, np.full(len(size), MIN_LEAK)).witnesses
        self.state["witnesses"] = witnesses = np.maximum(witnesses, 1)
        prior, fleet = prior_of(fleet, witnesses, self.vague)
        if (new := (heard.known == 0) | ~fleet.scatter.any(axis=(1, 2))).any():
            for rows, first in zip(prior, first_prior(1, self.directions, self.vague), strict=True):
                rows[new] = first
            fleet.weights[new] = prior.weights[new]
        self.state.update(prior._asdict())
        return fleet

    def columns(self) -> Mapping[str, Floats]:
        return self._columns()

    def _columns_of(self, fit: Fit, x: Floats, mean: Floats, scale: Floats) -> dict[str, Floats]:
        told = self.state["census"][:, 0] > 0
        columns: dict[str, Array] = {"unusual": 1.0 * (told & (fit.posterior.shares[:, -1] > 0.99))}
        if self.is_logistic:
            return columns
        deviation = np.sqrt(np.maximum(dot(x, times(fit.posterior.covariance(), x)), 0)) * scale
        reach = (
            student_quantile(self.setup.settings.level, fit.freedom + NOISE_ROWS * told) * deviation
        )
        reach[scale == 0] = np.nan
        return columns | {"pooled_low": mean - reach, "pooled_high": mean + reach}

    @classmethod
    def state_bytes(cls, settings: Settings, hosted: int) -> int:
        width = 1 + len(Design(settings).terms)
        return 8 * hosted * width * (6 * width + 32 + cls.is_logistic * 160)
