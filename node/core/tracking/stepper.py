"""Takes one metric through its steps: close one, get the fleet's sums for it, learn."""

import hashlib
import math
from typing import NamedTuple

import numpy as np

from colme.estimate.tracking.signals import SIGNALS
from colme.node.core.tracking.follower import Follower
from colme.protocol.arrays import Floats
from colme.protocol.tracking import Question

CROWD = 2 * SIGNALS
"""So many series hide each other's readings in the sums."""
REMEMBERED_TERMS = 2000


class Discretion(NamedTuple):
    shares: bool
    blurs: bool
    """Where there is no crowd."""
    secret: bytes


class Stepper:
    def __init__(self, follower: Follower, discretion: Discretion) -> None:
        self.follower, self._discretion = follower, discretion
        self.question: Question | None = None
        """What the closed step waits for."""
        self.asked_at = self.alone_until = -math.inf
        self.terms: dict[Question, Floats] = {}
        """A node that is behind, or has lost a total, may ask again."""
        self._readings = np.zeros(0)

    def close(self, now: float, *, has_company: bool) -> None:
        follower = self.follower
        self._readings, self.asked_at = follower.close(), now
        if not has_company:
            # Nothing of this is kept, since it has been hidden from nobody.
            assert follower.tracker is not None
            follower.tracker.terms(follower.next, self._readings, shared=self._discretion.shares)
            follower.learn(None)
        elif self._discretion.blurs:
            count = np.count_nonzero(~np.isnan(self._readings)) * self._discretion.shares
            self._ask(np.array([count, count**2], np.float64), counts=True)
        else:
            self._speak(is_hidden=True)

    def _ask(self, term: Floats, *, counts: bool) -> None:
        follower = self.follower
        assert follower.tracker is not None
        self.question = (follower.metric, follower.tracker.grid.step, follower.next, counts)
        self.terms[self.question] = term
        if len(self.terms) > REMEMBERED_TERMS:
            del self.terms[next(iter(self.terms))]

    def _speak(self, *, is_hidden: bool) -> None:
        follower, discretion = self.follower, self._discretion
        assert follower.tracker is not None
        blur = None
        if not is_hidden:
            # A restart draws the same noise, or two tellings of a step could be averaged.
            seed = hashlib.sha256(discretion.secret + f"{follower.metric}/{follower.next}".encode())
            blur = np.random.default_rng(list(seed.digest())).normal(size=len(self._readings))
        term = follower.tracker.terms(follower.next, self._readings, blur, shared=discretion.shares)
        self._ask(term, counts=False)

    def answered(self, total: Floats | None, neighbours: int) -> None:
        """With None, the step goes on without the fleet."""
        follower, question = self.follower, self.question
        assert question is not None
        if question[3]:
            own = self.terms[question]
            others = total - own if total is not None and total.shape == own.shape else 0 * own
            # No peer has more series than the root of that sum. One neighbour makes no mask.
            outside = others[0] - math.sqrt(max(others[1], 0)) if neighbours > 1 else 0
            self._speak(is_hidden=own[0] + outside >= CROWD)
        else:
            follower.learn(total)
            self.question = None
