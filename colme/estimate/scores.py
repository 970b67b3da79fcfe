"""Whether pooling helps, measured with no truth: both guesses are scored on the next samples.

For a new sample y, (y − own mean)² − (y − estimate)² is on average the squared error that the
estimate saves, and (y − own mean)² / (n + 1) the squared error of the own mean of n samples.
"""

from collections.abc import Mapping

import numpy as np

from colme.protocol.arrays import Array, Bools, Floats

# Small nodes score many rounds at once, to spread NumPy's cost for each call.
SCORE_VALUES = 4096


class Scores:
    """Each agent's totals. A round's samples are read off the change in its mean."""

    def __init__(self, hosted: int, dimensions: int) -> None:
        self._totals = np.zeros((2, hosted, dimensions))
        nothing = np.zeros((hosted, dimensions))
        self._rounds: list[tuple[Floats, Floats, Floats]] = [(np.zeros(hosted), nothing, nothing)]
        self._most_rounds = SCORE_VALUES // max(nothing.size, 1) + 1

    def note(self, count: Floats, mean: Floats, estimate: Floats) -> None:
        """The end of a round. The arrays are kept, so they must not change."""
        self._rounds.append((count, mean, estimate))
        if len(self._rounds) > self._most_rounds:
            self._score()

    def _score(self) -> None:
        rounds, self._rounds = self._rounds, self._rounds[-1:]
        if len(rounds) == 2:
            for total, score in zip(self._totals, _scores(*rounds[0], *rounds[1][:2]), strict=True):
                total += score
        elif len(rounds) > 2:
            count, mean, estimate = map(np.array, zip(*rounds, strict=True))
            scores = _scores(count[:-1], mean[:-1], estimate[:-1], count[1:], mean[1:])
            # One round after another, so that the last digit does not depend on the batches.
            for total, score in zip(self._totals, scores, strict=True):
                score[0] += total
                total[:] = score.cumsum(axis=0)[-1]

    def totals(self) -> Floats:
        """Shape (2, K): the squared error saved, and that of going alone."""
        self._score()
        totals: Floats = self._totals.sum(axis=2)
        return totals

    def replace(self, totals: Floats) -> None:
        """With a measure of the last estimates alone, of shape (2, K, D)."""
        self._score()
        self._totals = totals

    def forget(self, agents: Bools) -> None:
        self._score()
        self._totals[:, agents] = 0
        count, mean, estimate = self._rounds[0]
        self._rounds = [(np.where(agents, 0.0, count), mean, estimate)]

    def save(self) -> dict[str, Array]:
        self._score()
        (count, mean, estimate), (saved, alone) = self._rounds[0], self._totals
        return {"saved": saved, "alone": alone, "count": count, "mean": mean, "estimate": estimate}

    def restore(self, saved: Mapping[str, Array]) -> None:
        self._totals = np.array((saved["saved"], saved["alone"]))
        self._rounds = [(saved["count"], saved["mean"], saved["estimate"])]


def _scores(
    count: Floats, mean: Floats, estimate: Floats, next_count: Floats, next_mean: Floats
) -> tuple[Floats, Floats]:
    new = next_count - count
    step, move = next_mean - mean, estimate - mean
    # With one new sample each, as in most rounds of an experiment, there is nothing to mask.
    if new.min() == 1 == new.max() and count.min() > 0 and not np.isnan(move.sum()):
        surprise = step * next_count[..., None]
    else:
        scored = ((new > 0) & (count > 0))[..., None]
        surprise = step * (next_count / np.maximum(new, 1))[..., None] * scored
        move = np.where(scored & np.isfinite(move), move, 0.0)
    step *= surprise
    surprise += surprise
    surprise -= move
    surprise *= move
    return surprise, step
