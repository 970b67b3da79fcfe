"""Logistic regression: a Newton step a round, on an agent's latest rows and sums of the older."""

from typing import Self

import numpy as np

from colme.estimate.algebra import dot, logistic, over, times
from colme.estimate.models.blurring import Blur
from colme.estimate.models.fitted import standardised
from colme.estimate.models.fitting import EVERYONE, Fit, Fitting, Rows, with_one
from colme.estimate.models.posterior import Evidence, alone_of
from colme.estimate.models.regression import Regression
from colme.protocol.arrays import Array, Floats, Ints

STORED_ROWS = 128
# Newton's method overshoots on rows that it gets badly wrong, unless its steps are bounded.
MAX_LOGIT_STEP = 1.5
MAX_LOGIT = 9.0
BLOCK_AGENTS = 32
MAX_VARIANCE = 0.25


class LogisticFitting(Fitting):
    """A row's likelihood is taken as normal around its logit: one pooled, and one for going alone.

    `store` has a 1 and the terms less `origin`, or zeros for no row. A row that leaves it goes
    into `folded` as that normal, around its last pooled logit. With --half-life, `kept` has the
    stored rows' weights, and `faded` what the count has lost.
    """

    is_logistic = True
    effect = 4.0
    most_at_once = STORED_ROWS // 4

    def initial_state(self) -> dict[str, Array]:
        hosted = len(self.setup.ids)
        return super().initial_state() | {
            "store": np.zeros((hosted, STORED_ROWS, self.width)),
            "outcomes": np.zeros((hosted, STORED_ROWS)),
            "kept": np.ones((hosted, STORED_ROWS)),
            "faded": np.zeros(hosted),
            "logits": np.zeros((hosted, 2, STORED_ROWS)),
            "folded": np.zeros((hosted, self.width + 1, self.width + 1)),
        }

    def expected(self, guesses: Floats) -> Floats:
        return logistic(guesses)

    def mean_of(self, coefficients: Floats, x: Floats) -> Floats:
        """The mean probability over the stored rows."""
        is_row = self.state["store"][..., 0] * self.state["kept"]
        total = dot(logistic(self._logits(EVERYONE, coefficients[:, None])[:, 0]), is_row)
        rows = is_row.sum(axis=1)
        return np.where(rows > 0, over(total, rows), logistic(dot(x, coefficients)))

    def set_scale(self, rows: Rows, centre: Floats, variance: Floats) -> None:
        """Logits need no scale."""
        super().set_scale(rows, centre, variance)
        self.state["centre"][rows, -1], self.state["scale"][rows, -1] = 0, 1

    def unexplained(self, rows: Ints, variance: Floats) -> Floats:
        return np.full(len(rows), MAX_VARIANCE)

    def take_copy(self, exact: Self, rows: Ints, blur: Blur) -> None:
        """The copy keeps no row. All are folded, around their last pooled logits."""
        state, slopes = exact.state, exact.slopes(rows)
        shift, self.state["sums"][rows] = blur(
            state["sums"][rows], 0 * slopes, self.unexplained(rows, slopes)
        )
        self.state["origin"][rows] = state["origin"][rows] + shift
        sums = state["folded"][rows] + _sums(*exact._stored(rows, 0))
        # The squared target is not kept, so it gets what rows that fit as usual would give.
        pull = sums[:, -1, :-1]
        inverse = np.asarray(np.linalg.pinv(sums[:, :-1, :-1], hermitian=True), np.float64)
        sums[:, -1, -1] = dot(pull, times(inverse, pull)) + exact.count[rows]
        mean, folded = blur(sums, slopes, exact.count[rows] / sums[:, 0, 0])
        mean[:, :-1] -= shift[:, :-1]
        ends = with_one(mean)
        self.state["folded"][rows] = folded + folded[:, :1, :1] * ends[:, None] * ends[..., None]

    def drop(self, agents: Ints) -> None:
        super().drop(agents)
        self.state["folded"][agents] = self.state["store"][agents] = 0

    def fade(self, agents: Ints, share: Floats) -> None:
        self.state["faded"][agents] += (1 - share) * self.count[agents]
        self.state["folded"][agents] *= share[:, None, None]
        self.state["kept"][agents] = np.maximum(self.state["kept"][agents] * share[:, None], 1e-30)
        super().fade(agents, share)

    def _stored(self, rows: Rows, which: int) -> tuple[Floats, Floats, Floats, Floats]:
        x, outcomes, kept = (self.state[name][rows] for name in ("store", "outcomes", "kept"))
        return x, outcomes, kept, self.state["logits"][rows, which]

    def _add(self, agents: Ints, cells: Floats, guesses: Floats) -> None:
        state, owners = self.state, agents[:, None]
        added = np.rint(self.count[owners] + state["faded"][owners])
        slots = (added.astype(np.int64) + np.arange(cells.shape[1])) % STORED_ROWS
        super()._add(agents, cells, guesses)
        x, outcomes, kept = (state[name][owners, slots] for name in ("store", "outcomes", "kept"))
        state["folded"][agents] += _sums(x, outcomes, kept, state["logits"][owners, 0, slots])
        state["store"][owners, slots] = with_one((cells - state["origin"][owners])[..., :-1])
        state["outcomes"][owners, slots], state["kept"][owners, slots] = cells[..., -1], 1
        for which, logits in enumerate(guesses):
            state["logits"][owners, which, slots] = logits.clip(-2, 2)

    def _logits(self, rows: Rows, coefficients: Floats) -> Floats:
        """Of the stored rows, by each of an agent's sets of coefficients."""
        state = self.state
        scale = state["scale"][rows]
        first = standardised(state["origin"][rows, :-1], state["centre"][rows], scale)
        slopes = coefficients[..., 1:] * over(1.0, scale[:, None, :-1])
        raw = np.concatenate((dot(coefficients, first[:, None])[..., None], slopes), axis=2)
        logits: Floats = raw @ state["store"][rows].swapaxes(1, 2)
        return logits

    def _evidence(self, rows: Rows, which: int) -> Evidence:
        state = self.state
        stored, sums = self._stored(rows, which), state["folded"][rows].copy()
        for start in range(0, len(sums), BLOCK_AGENTS):
            block = slice(start, start + BLOCK_AGENTS)
            sums[block] += _sums(*(part[block] for part in stored))
        origin = state["origin"][rows] * np.append(np.ones(self.width - 1), 0)
        sums = self.in_standard_units(rows, sums, origin)
        return Evidence(sums[:, :-1, :-1], sums[:, :-1, -1])

    def fit(self, rows: Rows) -> Fit:
        nothing = np.zeros(len(self.count[rows]))
        variances = np.tile(self.vague, (len(nothing), 1))
        variances[:, 0] = self.effect
        local = alone_of(self._evidence(rows, 1), variances).coefficients
        pooled = self.posterior(rows, self._evidence(rows, 0), variances)
        return Fit(*pooled, local, nothing, nothing)

    def refit(self, rows: Rows) -> Fit:
        fit, logits = super().refit(rows), self.state["logits"][rows]
        both = np.stack((fit.posterior.coefficients, fit.local), axis=1)
        steps = self._logits(rows, both).clip(-MAX_LOGIT, MAX_LOGIT) - logits
        self.state["logits"][rows] = logits + steps.clip(-MAX_LOGIT_STEP, MAX_LOGIT_STEP)
        return fit


class Logistic(Regression):
    statistic = LogisticFitting


def _sums(x: Floats, outcomes: Floats, kept: Floats, logits: Floats) -> Floats:
    """Those of the weighted least squares that Newton's method solves, less the squared target."""
    chance, width = logistic(logits), x.shape[2]
    weights = kept * chance * (1 - chance)
    sums = np.zeros((len(x), width + 1, width + 1))
    sums[:, :-1, :-1] = (x * weights[..., None]).swapaxes(1, 2) @ x
    pull = (weights * logits + kept * (outcomes - chance))[:, None] @ x
    sums[:, -1, :-1] = sums[:, :-1, -1] = pull[:, 0]
    return sums
