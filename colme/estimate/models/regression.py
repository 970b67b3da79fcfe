"""The family of regressions: hear the prior, read off the coefficients, and add the own rows."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
import pydantic

from colme.estimate.algebra import dot, over, times
from colme.estimate.algorithm import Field, Inbox, Summary
from colme.estimate.bounds import Bounds, crossing
from colme.estimate.family import Answer, Gossiping
from colme.estimate.gossip.kernel import aged, audience_of
from colme.estimate.models.base import Model
from colme.estimate.models.blurring import Blur
from colme.estimate.models.design import Design
from colme.estimate.models.fitted import standardised
from colme.estimate.models.fitting import EVERYONE, NOISE_ROWS, Fit, Fitting
from colme.estimate.models.message import MAX_AGE, PACE, Message, Scale, within_bounds
from colme.estimate.models.prior import Fleet, contribution_of
from colme.estimate.screening.rule import LOUD_END, Surroundings
from colme.estimate.stage import Draw, Stage
from colme.estimate.student import student_quantile
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.settings.experiment import Settings

MAX_LOUDNESS = 10.0


class Fitted(NamedTuple):
    """Agents' rows beside what they heard."""

    scale: Scale
    share: Floats
    """Of the own rows in a message."""
    noise: Floats
    fleet: Fleet
    fit: Fit


class ReleasedRows(Stage):
    """Keeps the blurred copy of the agents' rows."""

    name = "released_rows"

    def __init__(self, exact: Fitting, copy: Fitting) -> None:
        self._exact, self._copy, self.state = exact, copy, copy.state

    def release(self, rows: Ints, draw: Draw) -> None:
        exact = self._exact
        if (unheard := rows[exact.state["census"][rows, 0] == 0]).size:
            exact.set_scale(unheard, *exact.moments(unheard))
        exact.refit(rows)
        mean, variance = exact.moments(rows)
        spread = np.maximum(variance, exact.state["scale"][rows] ** 2)
        # A feature that neither it nor the fleet has seen vary borrows a scale from its size.
        spread = np.where(spread > 0, spread, mean**2 / 100)[:, :-1]
        self._copy.take_copy(exact, rows, Blur(exact.count[rows], spread, draw))

    def forget(self, rows: Bools) -> None:
        self._copy.drop(np.flatnonzero(rows))


class Regression(Model, Gossiping[Scale]):
    statistic: ClassVar[type[Fitting]]

    class Options(pydantic.BaseModel, defer_build=True):
        parts: Annotated[int, pydantic.Field(ge=1, le=16)] = 5
        """How many kinds of agent the prior can tell apart."""

    def __post_init__(self) -> None:
        setup, parts = self.setup, self.options.parts
        self._own = self.statistic(setup, parts, watches=setup.settings.links.drift)
        self._told = self.statistic(setup, parts) if setup.blurs else self._own
        self.state = self._own.state

    def filters(self) -> Sequence[Stage]:
        copy = [ReleasedRows(self._own, self._told)] * self.setup.blurs
        return [*super().filters(), *copy]

    def spread(self, own: Summary) -> Floats:
        return Scale.of(self.state["census"]).working_variance[:, -1:]

    def surroundings(self) -> Surroundings:
        """Were deviations log-normal, their variances' two means would tell how they scatter."""
        heard = Scale.of(self.state["census"])
        variance, least = heard.working_variance[:, -1:], heard.least[:, -1:]
        scatter = np.sqrt(np.log(np.maximum(over(variance, least), 1)) / np.pi)
        step = np.sqrt(least) * np.exp(LOUD_END * scatter)
        return Surroundings(heard.mean[:, -1:].copy(), np.sqrt(variance), step)

    @property
    def message(self) -> Message:
        return self._own.message

    def initial_state(self) -> dict[str, Array]:
        return self._own.initial_state()

    def fields(self) -> Sequence[Field]:
        return self._own.message.census, self._own.message.fleet, Field("beyond", 2, 0, 1)

    def learn(self, agents: Ints, rows: Floats) -> Bools:
        return self._own.learn(agents, rows)

    def learn_batch(self, agent: int, rows: Floats) -> int | None:
        return self._own.learn_batch(agent, rows)

    def drop(self, agents: Ints) -> None:
        self._own.drop(agents)

    def fade(self, agents: Ints, share: Floats) -> None:
        self._own.fade(agents, share)

    def predict(self, agents: Ints, rows: Floats) -> dict[str, Floats]:
        return self._own.predict(agents, rows)

    def records(self, *, final: bool, released: bool = False) -> dict[str, Array]:
        return (self._told if released else self._own).records()

    def hear(self, released: Summary, inbox: Inbox) -> Scale:
        """An agent that hears nobody goes on with what it last heard."""
        state, settings, degree = self.state, self.setup.settings, inbox.live_degree
        self.suspect_links = self._own.message.combine(inbox, state["census"], state["fleet"])
        hears = inbox.degree > 0
        beyond = inbox.total(inbox.received("beyond"))
        state["beyond"][hears] = beyond[hears] / inbox.degree[hears, None]
        size = np.maximum(self.setup.sizes, degree + 1)
        if settings.schedule.live:
            # Its `agents` is only a guess, but a fleet too small for the degree shows its size.
            size = np.where(degree < settings.method.degree - 1, degree + 1, size)
        known = Scale.of(state["census"]).known
        size = np.maximum(size * np.where(known > 0, known, 1), 1)
        witnesses = audience_of(size, degree, np.full(len(size), PACE.least)).witnesses
        return self.follow(released, witnesses)

    def follow(self, released: Summary, witnesses: Floats) -> Scale:
        """Fit the released rows under the messages that the state now holds."""
        state, heard = self.state, Scale.of(self.state["census"])
        state["witnesses"] = np.maximum(witnesses, 1)
        shared = ("census", "fleet", "beyond", "witnesses")
        self._told.state.update({name: state[name] for name in shared})
        self._released, self._fitted = released, _fitted(self._told, heard)
        return heard

    def speak(self, released: Summary, heard: Scale) -> Mapping[str, Array]:
        rows, (scale, share, noise, fleet, fit) = self._told, self._fitted
        state, message = rows.state, rows.message
        age = np.minimum(heard.age + (scale.known > 0), MAX_AGE)
        scale = scale._replace(age=aged(age, state["counted"], rows.count))
        state["counted"] = rows.count.copy()
        fleet = contribution_of(
            fleet, fit.prior, fit.parts, share, state["witnesses"], rows.directions, rows.vague
        )
        loudness = np.minimum(over(fit.misfit, fit.freedom), MAX_LOUDNESS * state["usual_noise"])
        weight = fit.freedom / (fit.freedom + 5) * (heard.known > 0)
        noise = noise + share[:, None] * (np.column_stack((weight * loudness, weight)) - noise)
        own, theirs = rows.piles()
        worth = own.size if released.weight is None else released.weight
        beyond = crossing(own, worth, theirs).T * (heard.known[:, None] > 0)
        return {
            "beyond": (state["beyond"] + share[:, None] * (beyond - state["beyond"])).clip(0, 1),
            "census": within_bounds(message.census, scale.packed()),
            "fleet": message.pack(noise, fleet, scale.mean, state["centre"], state["scale"]),
        }

    def read(self, own: Summary, heard: Scale) -> Answer:
        rows, fit = self._told, self._fitted.fit
        if self.setup.blurs and own is not self._released:
            rows, fit = self._own, _fitted(self._own, heard).fit
        centre, scale = rows.state["centre"], rows.state["scale"]
        x = standardised(rows.moments(EVERYONE)[0][:, :-1], centre, scale)
        x[rows.count == 0, 1:] = 0
        estimate = rows.mean_of(fit.posterior.coefficients, x)
        estimate[(rows.count == 0) & (heard.known == 0)] = np.nan
        bounds = Bounds(*rows.bounds().T[1:])
        estimate = bounds.clamp(estimate)
        columns = partial(self._columns, fit, x, estimate, scale[:, -1].copy(), bounds)
        return Answer(estimate[:, None], cache(columns))

    def _columns(
        self, fit: Fit, x: Floats, mean: Floats, scale: Floats, bounds: Bounds
    ) -> dict[str, Floats]:
        told = self.state["census"][:, 0] > 0
        columns: dict[str, Array] = {"unusual": 1.0 * (told & (fit.posterior.shares[:, -1] > 0.99))}
        if self.statistic.is_logistic:
            return columns
        deviation = np.sqrt(np.maximum(dot(x, times(fit.posterior.covariance(), x)), 0)) * scale
        quantile = student_quantile(
            self.setup.settings.estimates.level, fit.freedom + NOISE_ROWS * told
        )
        reach = np.where(scale == 0, np.nan, quantile * deviation)
        low, high = bounds.clamp(np.stack((mean - reach, mean + reach)))
        return columns | {"pooled_low": low, "pooled_high": high}

    @classmethod
    def state_bytes(cls, settings: Settings, hosted: int) -> int:
        width = 1 + len(Design(settings.learning).terms)
        return 8 * hosted * width * (6 * width + 32 + cls.statistic.is_logistic * 160)


def _fitted(rows: Fitting, heard: Scale) -> Fitted:
    leak = PACE.leak_of(heard.age)
    known = (1 - leak) * heard.known + leak * (rows.count > 0)
    share = over(leak * (rows.count > 0), known)
    scale, noise, fleet = rows.follow(heard, share)
    return Fitted(scale._replace(known=known), share, noise, fleet, rows.refit(EVERYONE))
