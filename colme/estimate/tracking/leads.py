"""Predicting a series some steps after its last reading, with weights learnt for each lead.

At every step a series pretends that it last read 1, 2, 4 ... steps ago, and sees what would have
predicted the present reading. So it is ready for a gap or a forecast of any length, and knows
how wrong it will be. Regressions and simple rules compete, weighed by their recent errors.
"""

import numpy as np

from colme.estimate.algebra import dot
from colme.estimate.tracking.regressors import Regressors
from colme.estimate.tracking.state import TINY, Part, fade, ridge
from colme.protocol.arrays import Bools, Floats

LEADS = np.array([1, 2, 4, 10, 24])
MEMORY = 1000
ERROR_MEMORY = 100
LEAN = 30
"""The precision of the prior on each weight."""
SHARPNESS = 20
"""A candidate's share goes by this power of one over its error."""
HUBER = 1.5
UNREST_RATE, UNREST_POWER = 0.1, 0.6
FORECAST, EXPECTED = 0, 1
"""The places in a pair: without the fleet's present, and with it."""
_LOG_LEADS, _PLACES = np.log(LEADS), np.arange(len(LEADS))


def between(lead: Floats) -> Floats:
    """How much each of LEADS counts for any other lead."""
    place = np.interp(np.log(lead), _LOG_LEADS, _PLACES)
    shares: Floats = np.maximum(1 - np.abs(place[..., None] - _PLACES), 0)
    return shares


class Leads(Part):
    """Arrays have the series first and the leads second."""

    def __init__(self, series: int, regressors: Regressors, level: float) -> None:
        leads, (candidates, width) = len(LEADS), regressors.rules.shape
        self._regressors, self._level = regressors, level
        self.weights = np.tile(regressors.rules, (series, leads, 1, 1))
        self.gram = np.zeros((series, leads, width, width + 1))
        self.waiting = np.zeros((series, leads, leads, width + 1), np.float32)
        """Weighted rows of the last steps. The leads take turns to add theirs to `gram`."""
        self.count = np.zeros((series, leads))
        self.errors = np.zeros((series, leads, candidates))
        self.error = np.zeros((series, leads, 2))
        """The mean absolute error of each blend."""
        self.reach = np.full((series, leads, 2), -np.log(1 - level))
        """How many mean errors an interval reaches to each side."""
        self.unrest = np.ones(series)
        """Recent errors over usual ones."""

    def blend(self, heard: Bools) -> Floats:
        """A pair of weights for each lead, from all the candidates."""
        errors = self.errors + TINY
        sharpness = np.minimum(1 + self.count / 2, SHARPNESS)[..., None]
        scores = sharpness * np.log(errors)
        # A lead with few errors of its own goes by those of the one before.
        unsure = 1 - sharpness / SHARPNESS
        for place in _PLACES[1:] if unsure.any() else ():
            scores[:, place] += unsure[:, place] * scores[:, place - 1]
        shares = np.exp(scores.min(axis=2, keepdims=True) - scores) + TINY
        present = self._regressors.need_present
        allowed = np.ones((len(heard), 1, 2, len(present)))
        allowed[:, 0, FORECAST, present] = 0
        allowed[:, 0, EXPECTED, present] = heard[:, None]
        shares = shares[:, :, None] * allowed
        blended: Floats = shares / shares.sum(axis=3, keepdims=True) @ self.weights
        return blended

    def half_widths(self, lead: Floats, shares: Floats) -> Floats:
        """A pair for each series, where `shares` is `between(lead)`. NaN before any error."""
        count = self.count[..., None]
        # A pretended gap flatters, since the series has learnt from the readings in it. It does
        # so the more, the more the series wanders, which shows in how errors grow with the lead.
        first, later = self.error[:, [0, -2], FORECAST].T + TINY
        wander = np.clip(np.log(later / first) / _LOG_LEADS[-2], 0, 1)
        flattery = (1 + np.outer(wander**2 / 2, _LOG_LEADS))[..., None] * (
            1 + LEADS[:, None] / (count + LEADS[:, None])
        )
        widths = self.error * self.reach * flattery
        for place in _PLACES[1:]:
            wandered = widths[:, place - 1] * np.sqrt(LEADS[place] / LEADS[place - 1])
            widths[:, place] = np.where(count[:, place] > 2, widths[:, place], wandered)
        for place in _PLACES[-2::-1]:
            widths[:, place] = np.where(
                widths[:, place] > 0, widths[:, place], widths[:, place + 1]
            )
        growth = np.log((widths[:, -1] + TINY) / (widths[:, -2] + TINY)) / np.diff(_LOG_LEADS)[-1]
        beyond = np.maximum(lead / LEADS[-1], 1)[:, None] ** np.clip(growth, 0.1, 1)
        width = (shares[:, None] @ widths)[:, 0] * beyond * self.unrest[:, None] ** UNREST_POWER
        return np.where(count.any(axis=1), width, np.nan)

    def learn(
        self, x: Floats, moved: Floats, blend: Floats, valid: Bools, unrest: Floats, turn: int
    ) -> None:
        """`x`, how far the series has `moved`, and `unrest` are as of each lead's origin."""
        self.count += valid
        rate = (valid / np.clip(self.count / 2, 1, ERROR_MEMORY))[..., None]
        missed = np.abs(moved[..., None] - (blend @ x[..., None])[..., 0])
        outside = missed > self.error * self.reach * unrest[..., None] ** UNREST_POWER
        pace = valid * np.maximum(1 / np.sqrt(self.count + 10), 0.05)
        self.reach *= np.exp(pace[..., None] * (outside - (1 - self._level)))
        np.clip(self.reach, 0.1, 30, out=self.reach)
        fade(self.errors, np.abs(moved[..., None] - (self.weights @ x[..., None])[..., 0]), rate)
        fade(self.error, missed, rate)
        usual = self.error[..., EXPECTED] + TINY
        surprise = np.clip(missed[:, 0, EXPECTED] / usual[:, 0], 0.02, 10)
        fade(self.unrest, surprise, np.where(valid[:, 0], UNREST_RATE, 0))
        # Errors at a long lead overlap, so each says less.
        variance = usual * np.maximum(missed.sum(axis=2) / 2, HUBER * usual) * np.sqrt(LEADS)
        row = np.concatenate([x, moved[..., None]], axis=2)
        weight = valid / np.sqrt(variance + 1e-6 * dot(row, row))
        self.waiting[:, :, turn] = row * weight[..., None]

    def fit(self, turn: int, priors: Floats, due: Bools) -> None:
        rows, gram = self.waiting[:, turn].astype(np.float64), self.gram[:, turn]
        self.waiting[:, turn] = 0
        rate = np.maximum(1 / (self.count[:, turn] + 10), 1 / MEMORY)
        gram *= (1 - rate * rows.any(axis=2).sum(axis=1))[:, None, None]
        gram += rows[..., :-1].transpose(0, 2, 1) @ rows
        if due.any():
            gram = gram[due]
            for which, width in enumerate(self._regressors.widths):
                self.weights[due, turn, which, :width] = ridge(gram, LEAN, priors[which, :width])
