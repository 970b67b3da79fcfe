"""The default of live runs: peers hear a blurred copy of a statistic, renewed as it grows by half.

Two copies differ by a block of at least two samples and by noise, so a block of b samples explains
at most 1/(b + 1) of any one's variance. It needs no range, and has no formal guarantee.
"""

import os
from collections.abc import Callable, Sequence
from itertools import count as counter

import numpy as np

from colme.estimate.algorithm import Setup
from colme.estimate.blocks import BlockFigures
from colme.estimate.release.base import Release
from colme.estimate.stage import BLUR, Draw, Stage
from colme.estimate.summary import Summary
from colme.protocol import limits, randomness
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.readings import Readings

SMALLEST_BLOCK = 2
GROWTH = 0.5
LISTENING_ROUNDS = 3
_ORDER = tuple(f"order.{name}" for name in BlockFigures._fields)


def secret_bytes(size: int) -> bytes:
    return os.urandom(size)


class Blurred(Release):
    name = "blurred"

    def __init__(
        self,
        setup: Setup,
        spread: Callable[[Summary], Floats],
        others: Sequence[Stage],
        exact: Callable[[], Summary],
    ) -> None:
        """`spread` gives the least variance of the noise. `others` are the family's own stages."""
        self._setup, self._spread, self._others, self._exact = setup, spread, others, exact
        hosted, shape = len(setup.ids), (len(setup.ids), setup.settings.dimensions)
        self.state = {
            **{name: np.zeros(hosted) for name in ("owed", "count", "weight", "heaviest")},
            **{name: np.zeros(shape) for name in ("mean", "variance", *_ORDER)},
            **{name: np.zeros(hosted) for name in ("listened", "order.freedom")},
            **{name: np.zeros(hosted, bool) for name in ("is_held", "has_drifted")},
        }
        """`owed` readings are still to come before the next release."""
        self._summary: Summary | None = None

    def apply(self, readings: Readings) -> Readings:
        np.subtract.at(self.state["owed"], readings.rows, 1)
        if readings.weights is not None:
            np.maximum.at(self.state["heaviest"], readings.rows, readings.weights)
        return readings

    def advance(self, round_number: int, drifted: Bools | None) -> Bools | None:
        state = self.state
        if drifted is not None:
            state["owed"][drifted], state["has_drifted"][drifted] = 0, True
            state["is_held"][drifted] = False
        is_new = (state["listened"] < LISTENING_ROUNDS) & (round_number > 1)
        state["listened"][:] = np.where(is_new, state["listened"] + 1, LISTENING_ROUNDS)
        is_full = state["owed"] <= 0
        if not (is_full | state["is_held"]).any():
            return None
        exact = self._exact()
        # A weighted row may be all that its agent ever has, so the first is a block by itself.
        is_full &= exact.count >= np.where(state["heaviest"] > 0, 1, SMALLEST_BLOCK)
        if not (is_full | state["is_held"]).any():
            return None
        # A constant stream has no scale to hide in, so it is held until it hears the fleet's. To go
        # with its own first change would tell which sample that was.
        least = self._spread(exact)
        is_full |= state["is_held"] & (least > 0).any(axis=1) & (exact.count > 0)
        # A newcomer's first samples may lie close together, so it first listens for that scale.
        is_full &= ~is_new | (least > 0).any(axis=1)
        spread = np.maximum(exact.deviation**2, least)
        varies = spread > 0
        state["is_held"][is_full] = ~varies[is_full].any(axis=1)
        state["owed"][is_full] = np.maximum(np.floor(GROWTH * exact.count[is_full]), SMALLEST_BLOCK)
        if not len(rows := np.flatnonzero(is_full & ~state["is_held"])):
            return None
        # A constant coordinate must not hold up the others, so it borrows a scale.
        borrowed = np.maximum(exact.mean**2, spread.max(axis=1, keepdims=True)) / 100
        draw = self._draws(rows, round_number)
        self._copy(rows, exact, np.where(varies, spread, borrowed)[rows], draw)
        # The other stages may measure their copies against this one.
        self._has_news, self._summary = True, None
        for stage in self._others:
            stage.release(rows, draw)
        afresh: Bools = state["has_drifted"] & is_full & ~state["is_held"]
        state["has_drifted"][afresh] = False
        return afresh if afresh.any() else None

    def _copy(self, rows: Ints, exact: Summary, spread: Floats, draw: Draw) -> None:
        """Each figure is named here, so that none that is added later can slip out exactly."""
        assert exact.weight is not None
        state, width = self.state, spread.shape[1]
        count, weight = exact.count[rows, None], exact.weight[rows, None]
        # The noise is that of the heaviest reading, whatever the unit of weight.
        blur = BLUR * np.where(state["heaviest"] > 0, state["heaviest"], 1)[rows, None]

        def jitter() -> Floats:
            return np.exp(draw(width) / np.sqrt(count) - 0.5 / count)

        def blurred(variance: Floats, samples: Floats) -> Floats:
            """With one more sample, of the noise."""
            noisy: Floats = (samples - 1) * variance[rows] * jitter() + spread * draw(width) ** 2
            return noisy / samples

        mean = exact.mean[rows] + np.sqrt(blur * spread) * draw(width) / weight
        state["mean"][rows] = mean.clip(-limits.MAX_MEAN, limits.MAX_MEAN)
        state["variance"][rows] = blurred(exact.deviation**2, count).clip(0, limits.MAX_MEAN**2)
        state["count"][rows] = count[:, 0]
        state["weight"][rows] = (weight**2 / (weight + blur))[:, 0]
        if order := exact.blocks:
            half, steps = np.maximum(count / 2, 1), np.maximum(count - 1, 1)
            halves = np.array([blurred(v, half) for v in (order.odd_variance, order.even_variance)])
            # Which half holds a rare event would narrow down its place.
            odd, even = np.where(draw(width) > 0, halves, halves[::-1])
            changes = (order.changes[rows] + draw(width) / steps).clip(0.1 / count, 1)
            ratio = order.ratio[rows] * jitter()
            figures = BlockFigures(ratio, order.freedom[rows], odd, even, changes)
            for name, values in zip(_ORDER, figures, strict=True):
                state[name][rows] = values

    def _draws(self, rows: Ints, round_number: int) -> Draw:
        settings, calls = self._setup.settings, counter()

        def draw(*shape: int) -> Floats:
            size = int(np.prod(shape))
            if settings.schedule.live:
                bits = np.frombuffer(secret_bytes(8 * size * len(rows)), np.uint64)
            else:
                # An experiment must repeat, so it hides nothing from whoever knows its seed.
                keys = self._setup.ids[rows, None], np.arange(size), round_number, next(calls)
                bits = randomness.hashes(settings.method.seed, randomness.Purpose.PRIVACY, *keys)
            return randomness.normal(bits).reshape(len(rows), *shape)

        return draw

    def summary(self) -> Summary:
        """Its `weight` is that of the exact samples which would tell as much."""
        if self._summary is None:
            state: dict[str, Array] = {name: rows.copy() for name, rows in self.state.items()}
            order = BlockFigures(*(state[name] for name in _ORDER))
            order.ratio[state["count"] == 0] = 1
            sigma = self._setup.settings.told_sigma
            deviation = np.sqrt(state["variance"]) if sigma is None else 0 * state["mean"] + sigma
            self._summary = Summary(
                state["count"], state["mean"], deviation, order, weight=state["weight"]
            )
        return self._summary

    def shown(self, columns: dict[str, Floats]) -> dict[str, Floats]:
        return columns | {"blurred": np.ones(len(self._setup.ids))}

    def forget(self, rows: Bools) -> None:
        super().forget(rows)
        self._summary = None
