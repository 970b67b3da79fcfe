"""Which neighbours are clipped again and again."""

import numpy as np

from colme.protocol import limits
from colme.protocol.arrays import Array, Ints, find

MEMORY_ROUNDS = 16
"""A neighbour is named while it was clipped in over half of about this many rounds."""
FORGOTTEN = 0.01

SUSPECT = np.dtype([("key", "<i8"), ("share", "<f8")])


class Suspicion:
    """Only links that were clipped lately have a record, so an honest run pays nothing."""

    def __init__(self) -> None:
        self.records: Array = np.zeros(0, SUSPECT)

    def note(self, clipped: Ints) -> None:
        """The keys of this round's clipped links."""
        if not len(clipped) and not len(self.records):
            return
        old = self.records[self.records["share"] > FORGOTTEN]
        keys = np.union1d(old["key"], clipped)
        self.records = np.zeros(len(keys), SUSPECT)
        self.records["key"] = keys
        self.records["share"][find(keys, old["key"])] = old["share"] * (1 - 1 / MEMORY_ROUNDS)
        self.records["share"][find(keys, clipped)] += 1 / MEMORY_ROUNDS

    def named(self) -> Ints:
        """Rows of (own agent, neighbour)."""
        keys = self.records["key"][self.records["share"] > 0.5][: limits.MAX_CLIPPED_LINKS]
        return np.stack((keys >> 32, keys & 0xFFFFFFFF), axis=1)
