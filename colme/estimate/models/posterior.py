"""An agent's coefficients by Bayes' rule, from its sums and the fleet's prior. In standard units.

With precision Λ = XᵀX/σ² and pull η = Xᵀy/σ², a part with centre m and spread Σ moves by Σr,
where r = (I + ΛΣ)⁻¹(η − Λm) is the residual and Q = (I + ΛΣ)⁻¹Λ the information.
"""

from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import dot, product_trace, times
from colme.protocol.arrays import Floats

UNUSUAL = 0.002
"""The prior chance that an agent is like nobody, and is best left alone."""


class Prior(NamedTuple):
    """A mixture of normals that share one spread."""

    weights: Floats
    centres: Floats
    spread: Floats
    centre_error: Floats
    """The covariance of the error of a centre, if its part had all the weight."""


class Evidence(NamedTuple):
    """An agent's rows as a normal likelihood."""

    precision: Floats
    pull: Floats


class Alone(NamedTuple):
    coefficients: Floats
    covariance: Floats
    fit: Floats
    """Twice the log of the marginal likelihood, less a constant."""


class Parts(NamedTuple):
    information: Floats
    residuals: Floats
    moves: Floats
    damping: Floats
    fits: Floats


def alone_of(evidence: Evidence, variances: Floats) -> Alone:
    """Ridge regression, with these prior variances of the coefficients."""
    root = np.sqrt(variances)
    outer = root[:, :, None] * root[:, None, :]
    system = evidence.precision * outer + np.eye(root.shape[1])
    covariance = np.linalg.inv(system) * outer
    coefficients = times(covariance, evidence.pull)
    fit = dot(coefficients, evidence.pull) - np.linalg.slogdet(system)[1]
    return Alone(coefficients, covariance, fit)


def parts_of(evidence: Evidence, prior: Prior) -> Parts:
    precision, pull = evidence.precision, evidence.pull[:, None]
    system = precision @ prior.spread + np.eye(precision.shape[1])
    damping: Floats = np.asarray(np.linalg.inv(system), np.float64)
    gradients = pull - prior.centres @ precision
    residuals = gradients @ damping.swapaxes(1, 2)
    moves = residuals @ prior.spread
    fits = dot(prior.centres, pull + gradients) + dot(gradients, moves)
    fits -= np.linalg.slogdet(system)[1][:, None]
    return Parts(damping @ precision, residuals, moves, damping, fits)


def shares_of(log_odds: Floats) -> Floats:
    odds = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
    shares: Floats = odds / odds.sum(axis=1, keepdims=True)
    return shares


class Posterior:
    """Over the parts, and then the chance that the agent is unusual."""

    def __init__(self, prior: Prior, parts: Parts, alone: Alone, unusual: Floats) -> None:
        """`unusual` is the prior chance of that."""
        self._prior, self._parts, self.alone = prior, parts, alone
        weights = np.column_stack((prior.weights * (1 - unusual[:, None]), unusual))
        fits = np.column_stack((parts.fits, alone.fit))
        self.shares = shares_of(np.where(weights > 0, np.log(weights + 1e-300) + fits / 2, -np.inf))
        self._means = np.concatenate((prior.centres + parts.moves, alone.coefficients[:, None]), 1)
        self.coefficients: Floats = (self.shares[:, None] @ self._means)[:, 0]

    def covariance(self) -> Floats:
        prior, damping = self._prior, self._parts.damping
        usual, unusual = self.shares[:, :-1], self.shares[:, -1, None, None]
        error_weight = (usual / np.maximum(prior.weights, 0.05) * usual).sum(axis=1)[:, None, None]
        gaps = self._means - self.coefficients[:, None]
        covariance: Floats = (
            (1 - unusual) * prior.spread @ damping
            + error_weight * damping.swapaxes(1, 2) @ prior.centre_error @ damping
            + unusual * self.alone.covariance
            + (gaps * self.shares[..., None]).swapaxes(1, 2) @ gaps
        )
        return covariance

    def parameters(self, evidence: Evidence) -> Floats:
        """How many degrees of freedom the fit has used."""
        usual = product_trace(self._prior.spread, self._parts.information)
        alone = product_trace(self.alone.covariance, evidence.precision)
        return usual + self.shares[:, -1] * (alone - usual)
