"""Takes one metric through its steps: close one, get the fleet's sums for it, learn."""

import hashlib
import math
from typing import NamedTuple

import numpy as np

from colme.estimate.tracking.blur import CROWD, Cover, counts_after, counts_of, were_added_up
from colme.node.core.tracking.follower import Follower
from colme.protocol.arrays import Floats
from colme.protocol.tracking import Question

REMEMBERED_TERMS = 2000


class Discretion(NamedTuple):
    shares: bool
    blurs: bool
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

    def close(self, now: float, neighbours: int) -> None:
        follower = self.follower
        readings, self.asked_at = follower.close(), now
        if not neighbours:
            # Nothing of this is kept, since it has been hidden from nobody.
            follower.terms(None, shared=self._discretion.shares)
            follower.learn(None)
        elif self._discretion.blurs:
            count = np.count_nonzero(~np.isnan(readings)) * self._discretion.shares
            self._ask(counts_of(int(count), neighbours), counts=True)
        else:
            self._speak(None)

    def _ask(self, term: Floats, *, counts: bool) -> None:
        follower = self.follower
        self.question = (follower.metric, follower.grid.step, follower.next, counts)
        self.terms[self.question] = term
        while len(self.terms) > REMEMBERED_TERMS:
            del self.terms[next(iter(self.terms))]

    def _draws(self) -> Floats:
        """A restart draws the same noise, or two tellings of a step could be averaged."""
        follower, secret = self.follower, self._discretion.secret
        seed = hashlib.sha256(secret + f"{follower.metric}/{follower.next}".encode())
        return np.random.default_rng(list(seed.digest())).normal(size=len(follower.closed))

    def _speak(self, cover: Cover | None, *, kept: bool = False) -> None:
        term = self.follower.terms(cover, shared=self._discretion.shares)
        self._kept = term if kept else 0
        self._ask(term - self._kept, counts=False)

    def answered(self, total: Floats | None) -> None:
        """With None, the step goes on without the fleet."""
        question = self.question
        assert question is not None
        own = self.terms[question]
        if question[3]:
            counts = total if total is not None and total.shape == own.shape else own
            cover = Cover.of(self._draws(), own, counts)
            # A total with this term, less the one that peers have had without it, would show it.
            is_kept = cover.least < CROWD <= were_added_up(counts)
            self._speak(None if is_kept else cover, kept=is_kept)
            return
        if total is not None and total.shape == own.shape:
            total = total + self._kept
        self.follower.learn(total)
        self.question = None
        if (counted := self.terms.get((*question[:3], True))) is not None:
            counted[:] = counts_after(own[0])
