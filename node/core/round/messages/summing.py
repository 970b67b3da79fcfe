"""From links to the agents that own them, and back."""

from functools import cached_property
from itertools import accumulate

import numpy as np

from colme.protocol.arrays import Array, Floats, Ints

# Adding slot by slot pays once rows are this wide, and each slot holds this many values.
WIDE_ROW = 4
FULL_SLOT = 4000
# Blocks of agents keep the running sums in the cache.
BLOCK_VALUES = 16_000
# Laying the links out by slot pays once a slot holds this many.
LONG_SLOT = 1000


class Summing:
    """Every method adds an agent's links in order, one by one, so every placement rounds alike."""

    def __init__(self, owner: Ints, hosted: int) -> None:
        self._owner = owner
        self._hosted = hosted
        self.degree: Ints = np.bincount(owner, minlength=hosted)
        self._links_a_slot = len(owner) // max(1, int(self.degree.max()))
        self._cells: dict[int, Ints] = {}

    def total(self, values: Array, rows: Ints | None = None) -> Floats:
        """`values` has a row for each link, or `rows` says which one is each link's."""
        width = values.shape[1]
        if width >= WIDE_ROW and self._links_a_slot * width >= FULL_SLOT:
            return self._by_slot(values, rows)
        if rows is not None:
            values = values.take(rows, axis=0)
        cells = self._cells.get(width)
        if cells is None:
            cells = self._cells[width] = (self._owner[:, None] * width + np.arange(width)).ravel()
        sums = np.bincount(cells, values.reshape(-1), self._hosted * width)
        return sums.reshape(-1, width).astype(np.float64, copy=False)

    def largest(self, values: Floats) -> Floats:
        most = np.zeros((self._hosted, values.shape[1]))
        for column, given in zip(most.T, values.T, strict=True):
            np.maximum.at(column, self._owner, given)
        return most

    def spread(self, values: Array) -> Array:
        return values.take(self._owner, axis=0)

    @property
    def has_long_slots(self) -> bool:
        return self._links_a_slot >= LONG_SLOT

    @cached_property
    def _slots(self) -> tuple[Ints, list[Ints]]:
        """Each agent's rank by falling degree, and for each j the j-th links in that order."""
        degree = self.degree
        order = np.argsort(-degree, kind="stable")
        first = (np.cumsum(degree) - degree)[order]
        having = [np.count_nonzero(degree > slot) for slot in range(degree.max())]
        return np.argsort(order), [first[:agents] + slot for slot, agents in enumerate(having)]

    def _by_slot(self, values: Array, rows: Ints | None) -> Floats:
        rank, slots = self._slots
        if rows is not None:
            slots = [rows.take(links) for links in slots]
        sums = np.zeros((self._hosted, values.shape[1]))
        block = max(1, BLOCK_VALUES // values.shape[1])
        for start in range(0, self._hosted, block):
            for places in slots:
                part = places[start : start + block]
                sums[start : start + len(part)] += values.take(part, axis=0)
        return sums.take(rank, axis=0)


class SlotSumming(Summing):
    """For links laid out by slot: every agent's first link, then every second one, and so on.

    Agents stand by falling degree, so a slot is a plain slice of both, and needs no look-up.
    """

    def __init__(self, owner: Ints, hosted: int) -> None:
        """`owner` is ascending."""
        super().__init__(owner, hosted)
        self._rank, slots = self._slots
        self._by_degree = np.argsort(self._rank)
        self.order: Ints = np.concatenate(slots)
        """Which of the ascending links stands in each place."""
        ends = accumulate(map(len, slots))
        self._spans = [
            (slice(len(slot)), slice(end - len(slot), end))
            for slot, end in zip(slots, ends, strict=True)
        ]
        del self._slots

    def total(self, values: Array, rows: Ints | None = None) -> Floats:
        return self._fold(np.add, values if rows is None else values.take(rows, axis=0))

    def largest(self, values: Floats) -> Floats:
        return self._fold(np.maximum, values)

    def _fold(self, combine: np.ufunc, values: Array) -> Floats:
        folded = np.zeros((self._hosted, values.shape[1]))
        for agents, links in self._spans:
            so_far = folded[agents]
            combine(so_far, values[links], out=so_far)
        return folded.take(self._rank, axis=0)

    def spread(self, values: Array) -> Array:
        ranked = values.take(self._by_degree, axis=0)
        return np.concatenate([ranked[agents] for agents, _ in self._spans])
