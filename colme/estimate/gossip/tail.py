"""How far the fleet's tail reaches, from nothing but its agents' variances."""

from typing import Annotated, NamedTuple

import numpy as np

from colme.estimate.algebra import TINY
from colme.estimate.gossip.topics import MAX_UNITS, Number, Share
from colme.estimate.screening.rule import LOUD_END
from colme.protocol.arrays import Bools, Floats

MAX_SCATTER = 5
# Bills and populations scatter by less. A tail with more rests on codes.
BELIEVABLE = 2.0


class Tail(NamedTuple):
    """The deviations of the agents whose samples vary, taken to be log-normal."""

    weight: Share
    size: Annotated[Floats, Number(0, MAX_UNITS, power=1)]
    """Their geometric mean; 0 while it is unknown."""
    scatter: Annotated[Floats, Number(0, MAX_SCATTER)]
    """The mean distance of their logarithms from that."""

    def reach(self) -> "Tail":
        """It is Huber's clipping, so a quarter of the agents must err to drag the tail far."""
        return Tail(np.ones_like(self.size), 2 * self.size, 1.5 * self.scatter + 0.5)

    def terms(self, variance: Floats, voice: Bools) -> "Tail":
        known, reach = self.size > 0, self.reach().scatter
        step = np.log(variance + TINY) / 2 - np.log(self.size + TINY)
        step = np.clip(step, -reach, reach) * known
        size = np.where(known, self.size * (1 + step / reach), np.sqrt(variance))
        return Tail(voice.astype(float), size, np.abs(step))

    def loudest(self) -> Floats:
        loudest: Floats = self.size * np.exp(LOUD_END * np.minimum(self.scatter, MAX_SCATTER))
        return loudest
