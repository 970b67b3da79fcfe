"""With --privacy: each sample is in one block, whose sum is released once, with Laplace noise."""

import math
from statistics import NormalDist

import numpy as np

from colme.estimate.blocks import BlockFigures
from colme.estimate.bounds import ValidRange
from colme.estimate.release import laplace
from colme.estimate.release.base import Release
from colme.estimate.summary import Summary
from colme.protocol.arrays import Bools, Floats, Ints
from colme.protocol.control import Promise
from colme.protocol.readings import Readings
from colme.settings.experiment import Settings

# A sample counts as a whole number of steps, from 0 at the low end of its range to this.
STEPS = 2**24
# The chance that a block of a steady stream is taken for a change.
FALSE_ALARM = 1e-4


class Private(Release):
    """Differential privacy. Samples are clamped, and none is set aside, which the count would show.

    A block is full once it holds more samples than all released ones together. So blocks hold 1, 2,
    4, … samples, or more where many come at once.
    """

    name = "releases"
    clamps = sets_aside = True

    def __init__(self, settings: Settings, promise: Promise, ids: Ints, *, for_prior: bool) -> None:
        self._settings, self._epsilon, self._for_prior = settings, promise.epsilon, for_prior
        assert promise.valid is not None
        hosted, dimensions = shape = len(ids), settings.dimensions
        self.valid = ValidRange(promise.valid)
        self._span: Floats = np.broadcast_to(self.valid.high - self.valid.low, dimensions)
        # One sample moves each coordinate's sum by at most STEPS, and they share ε.
        scale = math.nextafter(STEPS * dimensions / promise.epsilon, math.inf)
        self._blur = (
            laplace.secure_laplace(scale)
            if settings.schedule.live
            else laplace.seeded_laplace(scale, settings.method.seed)
        )
        self._scale, self._ids, self._watches = scale / STEPS, ids, settings.links.drift
        # No samples within a range deviate by more than half of it.
        self.most_deviation: Floats = np.minimum(self._span / 2, settings.told_sigma or np.inf)
        self.least_deviation: Floats = self.most_deviation * bool(settings.told_sigma)
        self.state = {
            "open_count": np.zeros(hosted),
            "open_sum": np.zeros(shape, np.int64),
            "count": np.zeros(hosted),
            "sum": np.zeros(shape),
            "noise": np.zeros(hosted),
            "weight": np.zeros((hosted, 1)),
            "weighted_sum": np.zeros(shape),
            "weighted_errors": np.zeros((hosted, 2)),
        }
        """In units of the range. `noise` is the variance in `sum`. The errors are the variances in
        the weighted sum: from samples with a variance of 1, and from noise."""

    def _steps(self, values: Floats) -> Ints:
        steps: Ints = np.rint((values - self.valid.low) / self._span * STEPS).astype(np.int64)
        return steps

    def apply(self, readings: Readings) -> Readings:
        values = self.valid.clamp(readings.values)
        np.add.at(self.state["open_count"], readings.rows, 1)
        np.add.at(self.state["open_sum"], readings.rows, self._steps(values))
        return readings._replace(values=values)

    def advance(self, round_number: int, drifted: Bools | None) -> Bools | None:
        """The exact samples' alarm stays here, and only released sums raise one for others."""
        state = self.state
        rows = np.flatnonzero(state["open_count"] > state["count"])
        if not len(rows):
            return None
        self._has_news = True
        count = state["open_count"][rows]
        sums = self._blur(state["open_sum"][rows], self._ids[rows], round_number) / STEPS
        changed = np.zeros(len(self._ids), bool)
        if self._watches:
            changed[rows] = self._differ(rows, count, sums)
        state["open_count"][rows] = state["open_sum"][rows] = 0
        state["count"][rows] += count
        state["sum"][rows] += sums
        noise = 2 * self._scale**2
        state["noise"][rows] += noise
        # All blocks get the same noise, so a small one says less for each of its samples.
        weight = (count / (count / 4 + noise))[:, None]
        state["weight"][rows] += weight * count[:, None]
        state["weighted_sum"][rows] += weight * sums
        state["weighted_errors"][rows] += weight**2 * np.column_stack((count, 0 * count + noise))
        # The block may straddle the change, so it goes too.
        self.forget(changed)
        return changed if changed.any() else None

    def _differ(self, rows: Ints, count: Floats, sums: Floats) -> Bools:
        """Whether new blocks differ from the earlier ones, by Bernstein's bound."""
        state = self.state
        before = np.maximum(state["count"][rows], 1)
        variance = (1 / before + 1 / count) / 4
        variance += state["noise"][rows] / before**2 + 2 * (self._scale / count) ** 2
        evidence = math.log(2 * sums.shape[1] / FALSE_ALARM)
        limit = np.sqrt(2 * evidence * variance) + evidence * self._scale / before
        gap = np.abs(sums / count[:, None] - state["sum"][rows] / before[:, None])
        differ: Bools = (gap.max(axis=1) > limit) & (state["count"][rows] > 0)
        return differ

    def summary(self) -> Summary:
        return self._summary_for_prior() if self._for_prior else self.reported()

    def reported(self) -> Summary:
        """For tests of means. The deviation is the most that it can be, noise included."""
        state, count = self.state, self.state["count"][:, None]
        variance = self.most_deviation**2 * count + self._span**2 * state["noise"][:, None]
        return self._summary(state["sum"], variance, count)

    def _summary_for_prior(self) -> Summary:
        """The most precise mean. Where σ is not given, the deviation is that of the noise alone.

        To guess it too high would be to take real differences between agents for chance.
        """
        state = self.state
        sampling, noise = np.hsplit(state["weighted_errors"], 2)
        variance = self.least_deviation**2 * sampling + self._span**2 * noise
        summary = self._summary(state["weighted_sum"], variance, state["weight"])
        # The noise is independent, and no two sums are equal.
        zeros, changes = np.zeros(variance.shape), np.sign(summary.deviation)
        summary.blocks = BlockFigures(zeros + 1, 0 * summary.count, zeros, zeros, changes)
        return summary

    def _summary(self, total: Floats, variance: Floats, weight: Floats) -> Summary:
        """The mean is not clamped, which would bias it."""
        count, divisor = self.state["count"].copy(), np.where(weight > 0, weight, 1)
        mean = np.where(weight > 0, self.valid.low + self._span * total / divisor, 0)
        return Summary(count, mean, np.sqrt(variance * count[:, None]) / divisor, noisy=True)

    def beside(self, exact: Summary) -> Summary:
        exact.range = self.valid if self._settings.estimates.privacy else None
        return exact

    def shown(self, columns: dict[str, Floats]) -> dict[str, Floats]:
        """With ε, which tells the coordinator's readers whose figures are noisy."""
        if self._for_prior:
            # Released sums do not show the samples' own variance, so allow for the most.
            unseen = self.most_deviation - self.least_deviation
            count = np.maximum(self.state["count"], 1)[:, None]
            margin = (
                NormalDist().inv_cdf((1 - self._settings.estimates.level) / 2)
                * unseen
                / np.sqrt(count)
            )
            for name, sign in (("pooled_low", 1), ("pooled_high", -1)):
                if name in columns and columns[name].shape == margin.shape:
                    columns[name] += sign * margin
        return columns | {"privacy": np.full(len(self._ids), self._epsilon)}
