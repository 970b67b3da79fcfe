"""Agents' sums of rows, and their fits under the prior that they last heard."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from colme.estimate.algebra import dot, over, upper
from colme.estimate.algorithm import Setup
from colme.estimate.bounds import Bounds, Pile, piled_up
from colme.estimate.models.blurring import Blur
from colme.estimate.models.design import Design
from colme.estimate.models.drift import ModelDrift
from colme.estimate.models.fitted import fit_record, predictions_of, standardised, usual_bounds
from colme.estimate.models.message import Message, Scale, blend_scale
from colme.estimate.models.posterior import (
    UNUSUAL,
    Evidence,
    Parts,
    Posterior,
    Prior,
    alone_of,
    parts_of,
)
from colme.estimate.models.prior import Fleet, first_prior, prior_of
from colme.protocol import randomness
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.randomness import Purpose
from colme.protocol.ranges import for_metrics, parse_ranges

Rows = Ints | slice
EVERYONE = slice(None)
# Below this share of the mean, a deviation is rounding.
RESOLUTION = 1e-14
# Between rounds an agent fits again whenever its rows have grown by this share.
GROWTH = 0.25
NOISE_ROWS = 8.0
"""The fleet's noise counts for this many of an agent's own rows."""
# With so many rows a coefficient, a wrong guess is the model's shape and not chance.
TRIED = 4
FIRST_NOISE = 0.5
LEAST_NOISE = 1e-10
# An agent whose rows vary far more than the fleet's works in a scale between the two.
OWN_SCALE = 0.01


class Fit(NamedTuple):
    prior: Prior
    parts: Parts
    posterior: Posterior
    local: Floats
    misfit: Floats
    freedom: Floats


class Fitting(ABC):
    """A regression's statistic, with its fit.

    `sums` are those of v·vᵀ, where v is 1 and then the terms and the value, less `origin`.
    """

    is_logistic: ClassVar[bool]
    effect: ClassVar[float]
    """The variance, in standard units, that all terms together are expected to explain."""
    most_at_once: ClassVar[int] = 4096

    def __init__(self, setup: Setup, parts: int, *, watches: bool = False) -> None:
        self.setup, self.design, self._parts = setup, Design(setup.settings.learning), parts
        self.width = 1 + len(self.design.terms)
        self.message = Message(self.width, parts)
        self._drift = ModelDrift(self.design) if watches else None
        self.state = self.initial_state()

    @cached_property
    def vague(self) -> Floats:
        """The coefficients' variances when nothing is known."""
        each = self.effect / max(self.width - 1, 1)
        return np.array([10 * self.effect] + [each] * (self.width - 1))

    @cached_property
    def directions(self) -> Floats:
        keys = np.arange(self._parts)[:, None], np.arange(self.width)
        drawn = randomness.normal(
            randomness.hashes(self.setup.settings.method.seed, Purpose.MEAN, *keys)
        )
        centred: Floats = drawn - drawn.mean(axis=0)
        return centred

    def initial_state(self) -> dict[str, Array]:
        """`census`, `fleet` and `beyond` are the message that was last heard.

        `ends` are the least and the greatest value. `under` has the number and the sum of the
        values that the model had put under 0.
        """
        hosted, width = len(self.setup.ids), self.width
        shapes: dict[str, tuple[int, ...]] = {
            "census": (self.message.census.width,),
            "fleet": (self.message.fleet.width,),
            "sums": (width + 1, width + 1),
            **dict.fromkeys(("scores", "beyond", "under"), (2,)),
            **dict.fromkeys(("origin", "centre", "scale", "pooled", "local"), (width,)),
            **dict.fromkeys(("counted", "fitted", "witnesses", "noise"), ()),
        }
        state = {name: np.zeros((hosted, *shape)) for name, shape in shapes.items()}
        state["ends"] = np.full((hosted, 2), np.nan)
        state["usual_noise"] = np.full(hosted, FIRST_NOISE)
        state |= first_prior(hosted, self.directions, self.vague)._asdict()
        return state | (self._drift.initial_state(hosted) if self._drift else {})

    @property
    def count(self) -> Floats:
        return self.state["sums"][:, 0, 0]

    def drop(self, agents: Ints) -> None:
        """What they heard of the fleet still holds."""
        for name in ("sums", "fitted", "noise", "under"):
            self.state[name][agents] = 0
        self.state["ends"][agents] = np.nan
        if self._drift:
            self._drift.forget(self.state, agents)

    def fade(self, agents: Ints, share: Floats) -> None:
        self.state["sums"][agents] *= share[:, None, None]
        self.state["fitted"][agents] *= share

    def learn(self, agents: Ints, rows: Floats) -> Bools:
        return self._take(agents, rows[:, None]) >= 0

    def learn_batch(self, agent: int, rows: Floats) -> int | None:
        agents, done, since = np.array([agent]), 0, None
        while done < len(rows):
            fitted = self.state["fitted"][agent]
            room = int(np.clip(fitted * (1 + GROWTH) - self.count[agent], 1, self.most_at_once))
            (alarm,) = self._take(agents, rows[None, done : done + room])
            since = since if alarm < 0 else done + int(alarm)
            done += room
            if self.count[agent] + 1 > self.state["fitted"][agent] * (1 + GROWTH) or room > 16:
                if not self.state["census"][agent, 0]:
                    self.set_scale(agents, *self.moments(agents))
                self.refit(agents)
        return since

    def _take(self, agents: Ints, rows: Floats) -> Ints:
        """Score rows of shape (agents, n, width), and add them. Gives each one's alarm, or -1."""
        state, values = self.state, rows[..., 0]
        terms = self.design.expand(rows.reshape(-1, rows.shape[2])[:, 1:])
        terms = terms.reshape(*values.shape, self.width - 1)
        centre, scale = state["centre"][agents, None], state["scale"][agents, None]
        x = standardised(terms, centre, scale)
        guesses = np.stack([dot(x, state[name][agents, None]) for name in ("pooled", "local")])
        guesses = guesses * scale[..., -1] + centre[..., -1]
        residuals = values - self.expected(guesses)
        # With fewer rows than this, going alone is no rival worth scoring.
        pooled, alone = np.square(residuals).sum(axis=2) * (state["fitted"][agents] > 1)
        state["scores"][agents] += np.column_stack((alone - pooled, alone))
        alarms = np.full(len(agents), -1)
        if self._drift:
            usual = self.moments(agents)[0][:, -1:]
            lift = values - residuals[1] - usual
            alarms = self._drift.observe(state, agents, rows[..., -1], residuals[1], lift)
        cells = np.concatenate((terms, values[..., None]), axis=2)
        if (calm := alarms < 0).any():
            self._add(agents[calm], cells[calm], guesses[:, calm])
        for place in np.flatnonzero(~calm):
            one, since = slice(place, place + 1), slice(alarms[place], None)
            self.drop(agents[one])
            self._add(agents[one], cells[one, since], guesses[:, one, since])
        return alarms

    def _add(self, agents: Ints, cells: Floats, guesses: Floats) -> None:
        values, (least, greatest) = cells[..., -1], self.state["ends"][agents].T
        ends = np.fmin(least, values.min(axis=1)), np.fmax(greatest, values.max(axis=1))
        self.state["ends"][agents] = np.column_stack(ends)
        under = (guesses[0] < 0) & (self.state["fitted"][agents, None] > TRIED * self.width)
        self.state["under"][agents] += np.stack((under, under * values), axis=2).sum(axis=1)
        new = self.count[agents] == 0
        self.state["origin"][agents[new]] = cells[new, 0]
        vectors = with_one(cells - self.state["origin"][agents, None])
        self.state["sums"][agents] += vectors.swapaxes(1, 2) @ vectors

    def moments(self, rows: Rows) -> tuple[Floats, Floats]:
        """The means and variances of the agents' own terms and values."""
        sums = self.state["sums"][rows]
        count = np.maximum(sums[:, :1, 0], 1)
        shift = sums[:, 0, 1:] / count
        variance = np.diagonal(sums, axis1=1, axis2=2)[:, 1:] / count - shift**2
        return self.state["origin"][rows] + shift, np.maximum(variance, 0)

    def set_scale(self, rows: Rows, centre: Floats, variance: Floats) -> None:
        scale = np.sqrt(np.maximum(variance, np.append(self.design.least_variance, 0)))
        self.state["centre"][rows] = centre
        self.state["scale"][rows] = scale * (scale > RESOLUTION * np.abs(centre))

    def follow(self, heard: Scale, share: Floats) -> tuple[Scale, Floats, Fleet]:
        """Take up the scale and prior that were last heard, where own rows have this share.

        Returns that scale with the own rows in it, and the fleet's noise and means in own units.
        """
        state, told = self.state, heard.known[:, None] > 0
        blend = Scale(*heard[:2], *blend_scale(heard, *self.moments(EVERYONE), share))
        variance = np.where(heard.variance > 0, OWN_SCALE, 1) * blend.variance
        centre = np.where(told, heard.mean, blend.mean)
        self.set_scale(EVERYONE, centre, np.maximum(heard.working_variance, variance))
        frame = state["centre"], state["scale"]
        noise, fleet = self.message.unpack(state["fleet"], heard.mean, *frame)
        prior, fleet = prior_of(fleet, state["witnesses"], self.vague)
        if (new := ~told[:, 0] | ~fleet.scatter.any(axis=(1, 2))).any():
            for rows, first in zip(prior, first_prior(1, self.directions, self.vague), strict=True):
                rows[new] = first
            fleet.weights[new] = prior.weights[new]
        state.update(prior._asdict())
        # Few rows fit any noise, so until the fleet has some to spare it is taken as large.
        total, weight = noise.T
        trust = weight / (weight + 0.2 / state["witnesses"])
        measured = np.maximum(over(total, weight), LEAST_NOISE)
        state["usual_noise"] = measured**trust * FIRST_NOISE ** (1 - trust)
        return blend, noise, fleet

    def mean_of(self, coefficients: Floats, x: Floats) -> Floats:
        """The mean that the model gives an agent whose rows have the mean `x`."""
        centre, scale = self.state["centre"][:, -1], self.state["scale"][:, -1]
        mean: Floats = centre + scale * dot(x, coefficients)
        return mean

    def in_standard_units(self, rows: Rows, sums: Floats, origin: Floats) -> Floats:
        per_unit = over(1.0, self.state["scale"][rows])
        shift = np.zeros(sums.shape[:2])
        shift[:, 1:] = (origin - self.state["centre"][rows]) * per_unit
        stretch = with_one(per_unit)
        half = sums * stretch[:, :, None] + shift[:, :, None] * sums[:, :1]
        whole: Floats = half * stretch[:, None] + shift[:, None] * half[:, :, :1]
        return whole

    def take_copy(self, exact: Self, rows: Ints, blur: Blur) -> None:
        """Have these agents' rows be those of `exact`, blurred."""
        sums, (_, variance) = exact.state["sums"][rows], exact.moments(rows)
        shift, sums = blur(sums, exact.slopes(rows), exact.unexplained(rows, variance[:, -1]))
        self.state["origin"][rows] = exact.state["origin"][rows] + shift
        self.state["sums"][rows] = sums

    def slopes(self, rows: Ints) -> Floats:
        """In the user's units, as last fitted."""
        scale = self.state["scale"][rows]
        slopes: Floats = self.state["pooled"][rows, 1:] * over(scale[:, -1:], scale[:, :-1])
        return slopes

    @abstractmethod
    def unexplained(self, rows: Ints, variance: Floats) -> Floats:
        """The variance of a value around its model, given that around its mean."""

    @abstractmethod
    def expected(self, guesses: Floats) -> Floats:
        """The value that a sum of terms predicts."""

    @abstractmethod
    def fit(self, rows: Rows) -> Fit: ...

    def prior(self, rows: Rows) -> Prior:
        return Prior(*(self.state[name][rows] for name in Prior._fields))

    def posterior(
        self, rows: Rows, evidence: Evidence, variances: Floats
    ) -> tuple[Prior, Parts, Posterior]:
        prior = self.prior(rows)
        parts = parts_of(evidence, prior)
        unusual = np.where(self.state["census"][rows, 0] > 0, UNUSUAL, 1.0)
        unusual *= self.count[rows] > 0
        return prior, parts, Posterior(prior, parts, alone_of(evidence, variances), unusual)

    def refit(self, rows: Rows) -> Fit:
        fit, state = self.fit(rows), self.state
        state["pooled"][rows], state["local"][rows] = fit.posterior.coefficients, fit.local
        state["fitted"][rows] = self.count[rows]
        return fit

    def noise(self, rows: Rows, misfit: Floats, freedom: Floats) -> Floats:
        leaning = NOISE_ROWS * np.where(self.state["census"][rows, 0] > 0, 1, 0.1)
        noise: Floats = (leaning * self.state["usual_noise"][rows] + misfit) / (leaning + freedom)
        return np.maximum(noise, LEAST_NOISE)

    def fits(self, rows: Rows) -> Array:
        """As `fit_record`s, with every row so far."""
        fit, state = self.fit(rows), self.state
        told = state["census"][rows, 0] > 0
        # Rows need a scale, which comes from the fleet or with the first fit.
        has_rows = (self.count[rows] > 0) & (told | (state["fitted"][rows] > 0))
        table = np.zeros(len(has_rows), fit_record(self.width))
        table["centre"], table["scale"] = state["centre"][rows], state["scale"][rows]
        table["pooled"] = np.where((has_rows | told)[:, None], fit.posterior.coefficients, np.nan)
        table["local"] = np.where(has_rows[:, None], fit.local, np.nan)
        table["covariance"] = upper(fit.posterior.covariance())
        table["noise"] = self.noise(rows, fit.misfit, fit.freedom)
        table["freedom"] = fit.freedom + NOISE_ROWS * told
        table["witnesses"] = state["witnesses"][rows].round(6) * told
        table["agent"] = self.setup.ids[rows]
        return table

    @cached_property
    def _valid(self) -> Bounds:
        valid = self.setup.settings.estimates.valid
        entries = valid if isinstance(valid, tuple) else [valid or ":"]
        texts = for_metrics(entries, self.setup.metric_names or [""] * len(self.count))
        return Bounds(*np.reshape([parse_ranges(text or ":") for text in texts], (-1, 2)).T)

    def piles(self) -> tuple[Pile, Pile]:
        """The own values, and the fleet's."""
        (mean, variance), heard = self.moments(EVERYONE), Scale.of(self.state["census"])
        fleet = Pile(heard.known, heard.mean[:, -1], heard.variance[:, -1])
        return Pile(self.count, mean[:, -1], variance[:, -1]), fleet

    def bounds(self) -> Floats:
        """Shape (K, 3): the least prediction, and the two bounds.

        A line dips under a limit that the values cannot cross. There, expect what was seen there.
        """
        (own, fleet), state = self.piles(), self.state
        ends = np.where(np.isnan(state["ends"].T), own.mean, state["ends"].T)
        bounds = piled_up(own, ends, fleet, state["beyond"].T)
        bounds = bounds.within(self._valid)
        seen = np.where(bounds.low == 0, state["under"][:, 1] / (state["under"][:, 0] + 1), -np.inf)
        return np.column_stack((bounds.clamp(seen), *bounds))

    def stranger(self, row: int) -> Array:
        """The fleet's model of this row's metric, as the agent that has heard most knows it."""
        state, alike = self.state, np.flatnonzero(self.setup.metrics == self.setup.metrics[row])
        best = alike[np.argmax((state["witnesses"].round(6) * (state["census"][:, 0] > 0))[alike])]
        if not state["census"][best, 0] and self.count[alike].any():
            table = self.fits(alike[[np.argmax(self.count[alike] > 0)]])
        else:
            newcomer = type(self)(replace(self.setup, ids=self.setup.ids[[best]]), self._parts)
            for name in ("census", "centre", "scale", "usual_noise", "witnesses", *Prior._fields):
                newcomer.state[name][0] = state[name][best]
            table = newcomer.fits(EVERYONE)
        table["local"] = np.nan
        return table

    def predict(self, agents: Ints, rows: Floats) -> dict[str, Floats]:
        asked, whose = np.unique(agents, return_inverse=True)
        fits = [self.stranger(-1 - code) for code in asked[asked < 0]]
        fits += [self.fits(asked[asked >= 0])] if (asked >= 0).any() else []
        bounds, metrics = self.bounds(), self.setup.metrics
        theirs = [usual_bounds(bounds[metrics == metrics[-1 - code]]) for code in asked[asked < 0]]
        return predictions_of(
            np.concatenate(fits),
            np.vstack((*theirs, bounds[asked[asked >= 0]])),
            whose,
            self.design.expand(rows),
            self.setup.settings.estimates.level,
            is_logistic=self.is_logistic,
        )

    def records(self) -> dict[str, Array]:
        _, firsts = np.unique(self.setup.metrics, return_index=True)
        fleet = np.concatenate([*map(self.stranger, firsts)])
        return {"fits": self.fits(EVERYONE), "fleet": fleet, "bounds": self.bounds()}


def with_one(cells: Floats) -> Floats:
    return np.concatenate((np.ones((*cells.shape[:-1], 1)), cells), axis=-1)
