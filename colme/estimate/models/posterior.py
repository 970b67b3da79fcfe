"""An agent's coefficients by Bayes' rule, from its sums and the fleet's prior. In standard units.

With precision Λ = XᵀX/σ² and pull η = Xᵀy/σ², a part with centre m and spread Σ moves by Σr,
where r = (I + ΛΣ)⁻¹(η − Λm) is the residual and Q = (I + ΛΣ)⁻¹Λ the information.
"""

from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import dot, product_trace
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


def _solved(system: Floats, sides: Floats) -> tuple[Floats, Floats]:
    """The inverse, and the solutions for sides of shape (agents, sets, width).

    With few rows and little noise the system is nearly singular, and multiplying by its inverse
    would lose what the rows say.
    """
    width = system.shape[1]
    identity = np.broadcast_to(np.eye(width), system.shape)
    wanted = np.concatenate((identity, sides.swapaxes(1, 2)), axis=2)
    both: Floats = np.asarray(np.linalg.solve(system, wanted), np.float64)
    return both[..., :width], both[..., width:].swapaxes(1, 2)


def _likelihood(evidence: Evidence, coefficients: Floats) -> Floats:
    """Twice its log, less a constant, for coefficients of shape (agents, sets, width).

    A fit is this at the posterior's mean, less the prior's penalty. Shorter forms of that sum
    exist, but this one is level there, so rounding in the mean cannot decide between two fits.
    """
    return dot(coefficients, 2 * evidence.pull[:, None] - coefficients @ evidence.precision)


def alone_of(evidence: Evidence, variances: Floats) -> Alone:
    """Ridge regression, with these prior variances of the coefficients."""
    root = np.sqrt(variances)
    outer = root[:, :, None] * root[:, None, :]
    system = evidence.precision * outer + np.eye(root.shape[1])
    inverse, solution = _solved(system, (evidence.pull * root)[:, None])
    covariance, coefficients = inverse * outer, solution[:, 0] * root
    fit = _likelihood(evidence, coefficients[:, None])[:, 0] - np.linalg.slogdet(system)[1]
    fit -= dot(coefficients, coefficients / variances)
    return Alone(coefficients, covariance, fit)


def parts_of(evidence: Evidence, prior: Prior) -> Parts:
    precision, pull = evidence.precision, evidence.pull[:, None]
    system = precision @ prior.spread + np.eye(precision.shape[1])
    damping, residuals = _solved(system, pull - prior.centres @ precision)
    moves = residuals @ prior.spread
    fits = _likelihood(evidence, prior.centres + moves) - dot(residuals, moves)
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
