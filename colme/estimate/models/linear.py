"""Linear regression: an agent's sums are all that it needs of its rows."""

import numpy as np

from colme.estimate.algebra import dot, over, times
from colme.estimate.models.fitting import LEAST_NOISE, Fit, Fitting, Rows
from colme.estimate.models.posterior import Evidence
from colme.estimate.models.regression import Regression
from colme.protocol.arrays import Floats, Ints


class LinearFitting(Fitting):
    is_logistic = False
    effect = 1.0

    def expected(self, guesses: Floats) -> Floats:
        return guesses

    def unexplained(self, rows: Ints, variance: Floats) -> Floats:
        state = self.state
        theirs = state["usual_noise"][rows] * (state["census"][rows, 0] > 0)
        noise = np.maximum(state["noise"][rows], theirs)
        found: Floats = noise * state["scale"][rows, -1] ** 2
        return np.where(found > 0, found, variance)

    def fit(self, rows: Rows) -> Fit:
        state, count = self.state, self.count[rows]
        sums = self.in_standard_units(rows, state["sums"][rows], state["origin"][rows])
        xx, xy, yy = sums[:, :-1, :-1], sums[:, :-1, -1], sums[:, -1, -1]
        noise = np.where(state["noise"][rows] > 0, state["noise"][rows], state["usual_noise"][rows])
        # Beyond this ratio of sums to noise, rounding would decide the fit.
        noise = np.maximum(noise, LEAST_NOISE + 1e-12 * np.trace(sums, axis1=1, axis2=2))
        evidence = Evidence(xx / noise[:, None, None], xy / noise[:, None])

        level = over(xy[:, 0], count)
        variance = (np.maximum(yy - count * level**2, 0) + 1) / np.maximum(count, 1)
        variances = self.vague * 0.5 * np.maximum(variance, noise)[:, None]
        variances[:, 0] += self.vague[0] * (1 + level**2)
        prior, parts, posterior = self.posterior(rows, evidence, variances)

        pooled = posterior.coefficients
        misfit = np.maximum(yy + dot(pooled, times(xx, pooled) - 2 * xy), 0)
        freedom = np.maximum(count - posterior.parameters(evidence), 0)
        return Fit(prior, parts, posterior, posterior.alone.coefficients, misfit, freedom)

    def refit(self, rows: Rows) -> Fit:
        fit = super().refit(rows)
        self.state["noise"][rows] = self.noise(rows, fit.misfit, fit.freedom)
        return fit


class Linear(Regression):
    statistic = LinearFitting
