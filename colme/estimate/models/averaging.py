"""Any model: train it on own rows, and average it with the neighbours whose rows look alike.

The evidence comes from probes, which are models that an agent trains alone, each on all but one
fold of its rows. A neighbour is unlike it if their probes do worse on each other's rows than on
the own rows that they left out. Adding both sides' excess cancels any gap in the probes' skill.
Pooled models are far better than probes, so comparing them then sharpens that first verdict.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Annotated, ClassVar, TypeVar

import numpy as np
import pydantic

from colme.estimate.algebra import logistic
from colme.estimate.algorithm import Field, Inbox, Step, Summary
from colme.estimate.gossip.median import link_groups, median, outvoted
from colme.estimate.models.base import Model
from colme.estimate.models.design import Design
from colme.estimate.models.fitted import FIGURES, MAX_VERDICTS, VERDICT
from colme.estimate.models.learner import MAX_PARAMETER, Flat, Learner
from colme.estimate.registry import register_algorithm
from colme.protocol import limits
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.errors import InputError
from colme.protocol.traits import Traits
from colme.settings.experiment import Settings
from colme.settings.models import REGRESSIONS

FOLDS = 4
STORED_ROWS = 256
# The excess loss, in standard errors, at which a neighbour counts half.
PROBE_LIMIT = 1.0
RIVAL_LIMIT = 2.0
SHARPNESS = 3.0
LEAST_WEIGHT = 0.05
MAX_DISTANCES = 3.0
FALSE_SIZES = 100.0

L = TypeVar("L", bound=type[Learner])


def register_learner(name: str) -> Callable[[L], L]:
    """A class decorator that makes a Learner available as `model=name`."""
    if name in REGRESSIONS:
        raise InputError(f"cannot register {name!r}: that model is built in")
    register = register_algorithm(name)

    def wrap(learner: L) -> L:
        # Of the learner's module, so that `colme.run` hands both to its nodes.
        members = {"learner": learner, "__module__": learner.__module__}
        register(type(f"Averaging{learner.__name__}", (Averaging,), members))
        return learner

    return wrap


def _weight(beyond: Floats) -> Floats:
    weight = logistic(-SHARPNESS * beyond)
    return np.where(weight > LEAST_WEIGHT, weight, 0)


def _error(gaps: Floats, own: Floats) -> Floats:
    """Of the mean gap. A wild model's gaps vary wildly too, which must not excuse it."""
    deviation = np.minimum(gaps.std(axis=-1, ddof=1), 3 * (own.std() + abs(own.mean())) or np.inf)
    error: Floats = deviation / np.sqrt(len(own)) + 1e-30
    return error


def _suspects(inbox: Inbox, models: Array, trained: Bools) -> Ints:
    """The links whose model is out of all proportion to the other neighbours'."""
    sizes = np.linalg.norm(models.astype(np.float64), axis=1)
    found = [np.zeros(0, np.int64)]
    for _, links in link_groups(inbox, len(sizes)):
        usual = median(sizes[links], trained[links])
        found.append(outvoted(links, (sizes[links] > FALSE_SIZES * usual) & (usual > 0)))
    return np.concatenate(found)


class Averaging(Model):
    traits = Traits(cuts=False, sends_summary=False, settle=50, takes_rows=True)
    learner: ClassVar[type[Learner]]

    class Options(pydantic.BaseModel, defer_build=True):
        rows: Annotated[int, pydantic.Field(ge=FOLDS, le=10**6)] = STORED_ROWS
        """How many of its latest rows an agent keeps to train on."""

    @classmethod
    def flat_of(cls, settings: Settings) -> Flat:
        return Flat(cls.learner, len(Design(settings.learning).terms), settings.method.seed)

    @cached_property
    def flat(self) -> Flat:
        return self.flat_of(self.setup.settings)

    @cached_property
    def _room(self) -> int:
        return int(min(self.options.rows, self.setup.settings.method.rounds or self.options.rows))

    def initial_state(self) -> dict[str, Array]:
        hosted, first = len(self.setup.ids), self.flat.first
        return {
            **{name: np.tile(first, (hosted, 1)) for name in ("pooled", "trained", "alone")},
            "probes": np.tile(first, (hosted, FOLDS, 1)),
            "store": np.zeros((hosted, self._room, 1 + len(self.design.terms))),
            "left_out_loss": np.full((hosted, self._room), np.nan),
            "count": np.zeros(hosted, np.int64),
            "turns": np.zeros(hosted, np.int64),
            "scores": np.zeros((hosted, 2)),
            "verdicts": np.full((hosted, MAX_VERDICTS, len(FIGURES)), np.nan),
        }

    def fields(self) -> Sequence[Field]:
        size, most = self.flat.size, 4 * MAX_PARAMETER
        return (
            Field("sender", 2, 0, [limits.MAX_COUNT, self._room], counts=[1]),
            Field("model", size, -MAX_PARAMETER, MAX_PARAMETER, dtype="<f4"),
            Field("probe", size, -MAX_PARAMETER, MAX_PARAMETER, dtype="<f4"),
            Field("excess", 2, [-most, 0], most, per="link"),
        )

    def learn(self, agents: Ints, rows: Floats) -> Bools:
        for agent, row in zip(agents.tolist(), rows, strict=True):
            self.learn_batch(agent, row[None])
        return np.zeros(len(agents), bool)

    def learn_batch(self, agent: int, rows: Floats) -> None:
        state = self.state
        rows = np.column_stack((rows[:, 0], self.design.expand(rows[:, 1:])))
        if len(rows) and state["turns"][agent]:
            pooled, alone = (
                self.flat.losses(state[k][agent], rows).sum() for k in ("pooled", "alone")
            )
            state["scores"][agent] += alone - pooled, alone
        slots = (state["count"][agent] + np.arange(len(rows)))[-self._room :] % self._room
        state["store"][agent, slots] = rows[-self._room :]
        state["left_out_loss"][agent, slots] = np.nan
        state["count"][agent] += len(rows)

    def drop(self, agents: Ints) -> None:
        for name in ("pooled", "trained", "alone", "probes"):
            self.state[name][agents] = self.flat.first
        self.state["count"][agents] = self.state["turns"][agents] = 0
        self.state["left_out_loss"][agents] = np.nan

    def step(self, round_number: int, own: Summary, inbox: Inbox) -> Step:
        state, flat, hosted = self.state, self.flat, len(self.setup.ids)
        senders, models, probes, told = map(inbox.received, ("sender", "model", "probe", "excess"))
        heard, peers = np.flatnonzero(inbox.heard), inbox.peer
        self.suspect_links = _suspects(inbox, models, senders[:, 1] > 0)
        starts = np.searchsorted(inbox.owner[heard], np.arange(hosted + 1))
        held = np.minimum(state["count"], self._room)
        excess, sent = np.zeros(told.shape), np.empty_like(state["pooled"])
        for agent in range(hosted):
            rows, links = (
                state["store"][agent, : held[agent]],
                heard[starts[agent] : starts[agent + 1]],
            )
            verdicts = np.full(len(links), np.nan, VERDICT)
            verdicts["peer"], verdicts["weight"] = peers[links], senders[links, 1] > 0
            for at, link in enumerate(links):
                if senders[link, 1]:
                    excess[link] = self._score_probe(
                        agent, rows, probes[link], told[link], verdicts[at]
                    )
            self._compare(agent, rows, models, links, verdicts)
            self._average(agent, models[links], verdicts["weight"] * senders[links, 1], len(rows))
            state["verdicts"][agent] = np.nan
            shown = verdicts[:MAX_VERDICTS]
            state["verdicts"][agent, : len(shown)] = shown.view(np.float64).reshape(
                -1, len(FIGURES)
            )
            state["trained"][agent] = flat.trained(state["pooled"][agent], rows)
            state["alone"][agent] = flat.trained(state["alone"][agent], rows)
            sent[agent] = self._next_probe(agent, rows)
        outbox = {
            "sender": np.column_stack((self.setup.ids, held)),
            "model": state["trained"].copy(),
            "probe": sent,
            "excess": excess,
        }
        return Step(own.mean_or_nan(), outbox)

    def _score_probe(
        self, agent: int, rows: Floats, probe: Array, told: Floats, verdict: np.void
    ) -> tuple[float, float]:
        """Fill in the verdict. Gives the probe's excess loss here and its error, or zeros."""
        own = self.state["left_out_loss"][agent, : len(rows)]
        if (scored := np.isfinite(own)).sum() < FOLDS:
            return 0, 0
        own, theirs = own[scored], self.flat.losses(probe, rows[scored])
        excess = float((theirs - own).mean())
        error = float(_error(theirs - own, own))
        verdict["own_loss"], verdict["peer_loss"] = own.mean(), theirs.mean()
        both, both_error = excess, error
        if told[1]:
            # What a neighbour claims can outweigh only so much of what was seen here.
            both = (excess + max(told[0], -abs(own.mean()))) / 2
            both_error = np.hypot(error, min(told[1], 3 * error)) / 2
        verdict["excess"], verdict["error"] = both, both_error
        verdict["weight"] = _weight(np.array(both / both_error - PROBE_LIMIT))
        return excess, error

    def _compare(
        self, agent: int, rows: Floats, models: Array, links: Ints, verdicts: Array
    ) -> None:
        """Weigh down neighbours whose pooled models do clearly worse here than the best rival."""
        own = self.state["left_out_loss"][agent, : len(rows)]
        trusted = np.flatnonzero(verdicts["weight"])
        if (scored := np.isfinite(own)).sum() < FOLDS or not len(trusted):
            return
        own, rows = own[scored], rows[scored]
        losses = np.array([self.flat.losses(models[link], rows) for link in links[trusted]])
        gaps = losses - min((own, *losses), key=np.mean)
        verdicts["model_loss"][trusted] = losses.mean(axis=1)
        verdicts["weight"][trusted] *= _weight(gaps.mean(axis=1) / _error(gaps, own) - RIVAL_LIMIT)

    def _average(self, agent: int, models: Array, weights: Floats, rows: int) -> None:
        """By rows and weight. A model that lies far from the rest is drawn in first."""
        own = self.state["trained"][agent]
        if not weights.any():
            self.state["pooled"][agent] = own
            return
        offsets, weights = models[weights > 0] - own.astype(np.float64), weights[weights > 0]
        distances = np.linalg.norm(offsets, axis=1)
        usual = np.sort(distances)[(len(distances) - 1) // 2]
        if rows and len(distances) < 3:
            # So few have no majority, but what training alone has moved is a measure too.
            usual = min(usual, np.linalg.norm(self.state["alone"][agent] - self.flat.first))
        pulls = np.minimum(MAX_DISTANCES * usual / np.maximum(distances, 1e-30), 1)
        self.state["pooled"][agent] = own + pulls * weights / (rows + weights.sum()) @ offsets

    def _next_probe(self, agent: int, rows: Floats) -> Array:
        state = self.state
        fold = state["turns"][agent] % FOLDS
        state["turns"][agent] += len(rows) > 0
        left_out = np.flatnonzero(np.arange(len(rows)) % FOLDS == fold)
        probe = self.flat.trained(state["probes"][agent, fold], np.delete(rows, left_out, axis=0))
        state["probes"][agent, fold] = probe
        if len(left_out):
            state["left_out_loss"][agent, left_out] = self.flat.losses(probe, rows[left_out])
        return probe

    def _parameters(self) -> Array:
        return np.stack((self.state["pooled"], self.state["alone"]), axis=1)

    def predict(self, agents: Ints, rows: Floats) -> dict[str, Floats]:
        terms = self.design.expand(rows)
        return self.flat.predictions(self._parameters(), agents, terms, self.setup.metrics)

    def records(self, *, final: bool, released: bool = False) -> dict[str, Array]:
        verdicts = {"verdicts": self.state["verdicts"]}
        return verdicts | {"parameters": self._parameters()} if final else verdicts

    @classmethod
    def state_bytes(cls, settings: Settings, hosted: int) -> int:
        rows = min(
            cls.Options.model_validate(settings.method.options).rows,
            settings.method.rounds or 10**6,
        )
        store = 8 * rows * (1 + len(Design(settings.learning).terms))
        return hosted * (4 * cls.flat_of(settings).size * (3 + FOLDS) + store)
