"""The few signals that move a fleet together, and how each series follows them.

A standardised reading is z = b + w·f + noise of variance ψ. The fleet adds up J = Σ wwᵀ/ψ and
h = Σ w(z - b)/ψ, a Kalman step gives f, and each series learns its own w, b and ψ by online EM.
"""

from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import dot
from colme.estimate.tracking.state import Part, fade, ridge, within
from colme.protocol.arrays import Bools, Floats

SIGNALS = 8
MEMORY = 500
HASTE = 2
"""Early signals are poor, so what was learnt from them fades this much faster than in a mean."""
LEAN = 4
"""How many readings a prior is worth."""
HUBER = 1.5
LEAST_NOISE = 0.005
LARGEST = 10
"""Signals have a deviation near 1, so a sum that implies more than this is not believed."""


def _rate(count: Floats, haste: float = HASTE) -> Floats:
    return np.maximum(haste / (count + haste + 1), 1 / MEMORY)


class Term(NamedTuple):
    """What each series has put into J and h."""

    precision: Floats
    value: Floats


class Signals(Part):
    """The same for all series of a node, since they hear the same sums."""

    def __init__(self) -> None:
        self.mean = np.zeros(SIGNALS)
        self.doubt = np.eye(SIGNALS)
        self.lagged = np.array([np.full(SIGNALS, 0.5), np.ones(SIGNALS)])
        """Fading sums of f times the f before, and of f²."""

    def update(self, information: Floats, evidence: Floats) -> bool:
        """Go on by a step. Returns whether J and h were credible, and leaves them out if not."""
        keep = np.clip(self.lagged[0] / self.lagged[1], 0, 0.99)
        before, spread = self.mean, self.doubt * np.outer(keep, keep) + np.diag(1 - keep**2)
        prior = np.linalg.inv(spread)
        # Rounding aside, no honest J has a negative direction.
        values, vectors = np.linalg.eigh(prior + information)
        doubt = vectors / np.maximum(values, 0.1) @ vectors.T
        mean = doubt @ (prior @ (keep * before) + evidence)
        credible = bool(values[0] > 0.1 and np.abs(mean).max() < LARGEST)
        self.mean, self.doubt = (mean, doubt) if credible else (keep * before, spread)
        if credible and information.any():
            self.lagged *= 1 - 1 / MEMORY
            self.lagged += self.mean * np.array([before, self.mean])
            self.lagged[1] += 1e-6
        return credible

    def without(self, loading: Floats, term: Term) -> Floats:
        """The signals as each series would have them had it said nothing."""
        pull = loading @ self.doubt
        share = np.minimum(term.precision * dot(pull, loading), 0.999)
        surprise = term.precision * (term.value - loading @ self.mean) / (1 - share)
        return within(self.mean - pull * surprise[:, None], LARGEST)


class Loadings(Part):
    def __init__(self, start: Floats) -> None:
        """`start` is a little noise, which lets the signals grow apart."""
        series = len(start)
        self.start = np.column_stack([np.zeros(series), np.full(series, 0.7), start[:, 1:]])
        self.fitted = self.start.copy()
        """b, then w."""
        self.noise = np.full(series, 0.5)
        self.count = np.zeros(series)
        self.gram = np.zeros((series, SIGNALS + 1, SIGNALS + 2))

    @property
    def loading(self) -> Floats:
        return self.fitted[:, 1:]

    @property
    def precision(self) -> Floats:
        precision: Floats = 1 / np.maximum(self.noise, LEAST_NOISE)
        return precision

    def term(self, z: Floats, weight: Floats) -> Term:
        return Term(weight * self.precision, z - self.fitted[:, 0])

    def sums(self, term: Term, signals: int = SIGNALS) -> tuple[Floats, Floats]:
        """J and h, with zeros beyond the first `signals`."""
        loading = self.loading * (np.arange(SIGNALS) < signals)
        weighed = loading.T * term.precision
        return weighed @ loading, weighed @ term.value

    def learn(self, z: Floats, weight: Floats, signals: Signals, due: Bools) -> None:
        self.count += weight
        rate = weight * _rate(self.count)
        x = np.concatenate([[1], signals.mean])
        missed = (z - self.fitted @ x) ** 2 + dot(self.loading @ signals.doubt, self.loading)
        fade(self.noise, missed, rate)
        square = np.zeros(self.gram.shape[1:])
        square[:, :-1] = np.outer(x, x)
        square[1:, 1:-1] += signals.doubt
        self.gram *= (1 - rate)[:, None, None]
        self.gram += weight[:, None, None] * square
        self.gram[:, :, -1] += (weight * z)[:, None] * x
        if due.any():
            self.fitted[due] = ridge(self.gram[due], LEAN, self.start[due])


class Implied(Part):
    """What its peers imply for a series: a regression on their signals and on its own seasons."""

    def __init__(self, series: int, seasons: int) -> None:
        width = 1 + SIGNALS + seasons
        self.fitted = np.zeros((series, width))
        self.gram = np.zeros((series, width, width + 1))
        self.count = np.zeros(series)
        self.error = np.full(series, 0.5)
        """The mean absolute residual, in the series' unit."""
        self.variance = np.ones(series)

    def rest(self, signals: Signals) -> Floats:
        """The variance that the fleet does not share. With the doubt of the signals left in it,
        blur would feed on the blur of peers."""
        loading = self.fitted[:, 1 : 1 + SIGNALS]
        doubt = dot(loading @ signals.doubt, loading)
        rest: Floats = np.maximum(self.variance - doubt, self.variance / 2)
        return rest

    def learn(self, x: Floats, z: Floats, weight: Floats, loadings: Loadings, due: Bools) -> None:
        self.count += weight
        rate = weight * _rate(self.count)
        missed = np.abs(z - dot(x, self.fitted))
        fade(self.error, np.minimum(missed, 6 * self.error + 1e-3), rate)
        # The first residuals are many times too large, and blur goes by this.
        fade(self.variance, missed**2, weight * _rate(self.count, 3 * HASTE))
        weight = weight / np.maximum(missed / (HUBER * self.error + 1e-9), 1)
        self.gram *= (1 - rate)[:, None, None]
        self.gram += np.einsum("ni,nj->nij", x * weight[:, None], np.column_stack([x, z]))
        if due.any():
            prior = np.zeros_like(self.fitted)
            prior[:, : 1 + SIGNALS] = loadings.fitted
            self.fitted[due] = ridge(self.gram[due], LEAN, prior[due])
