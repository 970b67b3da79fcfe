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
COUNTS = 3
"""Series that have a reading, their squares by node, and those that were added up before."""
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
        self._kept: Floats | float = 0
        """The node's own term, where it has told none of it."""

    def close(self, now: float, *, has_company: bool) -> None:
        follower = self.follower
        readings, self.asked_at = follower.close(), now
        if not has_company:
            # Nothing of this is kept, since it has been hidden from nobody.
            follower.terms(None, shared=self._discretion.shares)
            follower.learn(None)
        elif self._discretion.blurs:
            count = np.count_nonzero(~np.isnan(readings)) * self._discretion.shares
            self._ask(np.array([count, count**2, 0], np.float64), counts=True)
        else:
            self._speak(blurred=False)

    def _ask(self, term: Floats, *, counts: bool) -> None:
        follower = self.follower
        self.question = (follower.metric, follower.grid.step, follower.next, counts)
        self.terms[self.question] = term
        while len(self.terms) > REMEMBERED_TERMS:
            del self.terms[next(iter(self.terms))]

    def _speak(self, *, blurred: bool, kept: bool = False) -> None:
        follower, discretion = self.follower, self._discretion
        blur = None
        if blurred:
            # A restart draws the same noise, or two tellings of a step could be averaged.
            seed = hashlib.sha256(discretion.secret + f"{follower.metric}/{follower.next}".encode())
            blur = np.random.default_rng(list(seed.digest())).normal(size=len(follower.closed))
        term = follower.terms(blur, shared=discretion.shares)
        self._kept = term if kept else 0
        self._ask(term - self._kept, counts=False)

    def answered(self, total: Floats | None, neighbours: int) -> None:
        """With None, the step goes on without the fleet."""
        question = self.question
        assert question is not None
        own = self.terms[question]
        if question[3]:
            fits = total is not None and total.shape == own.shape
            others, squares, earlier = total - own if total is not None and fits else 0 * own
            # No peer has more series than the root of that sum. One neighbour makes no mask.
            outside = others - math.sqrt(max(squares, 0)) if neighbours > 1 else 0
            is_exposed = own[0] + outside < CROWD
            # A total with this term, less the one that peers have had without it, would show it.
            is_kept = is_exposed and earlier >= CROWD
            self._speak(blurred=is_exposed and not is_kept, kept=is_kept)
            return
        if total is not None and total.shape == own.shape:
            total = total + self._kept
        self.follower.learn(total)
        self.question = None
        if (counted := self.terms.get((*question[:3], True))) is not None:
            counted[:] = 0, 0, own[0]
