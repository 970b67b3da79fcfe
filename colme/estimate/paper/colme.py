"""ColME and s-ColME: each agent asks a few others in turn, and remembers every answer.

Tables have a row for each of the K agents and a last axis for the N agents of the run.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from colme.estimate.algorithm import Algorithm, Inbox, Step, Summary, pooled_mean
from colme.estimate.paper.widths import MeanTest
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.traits import Traits
from colme.settings.experiment import Settings

# Agents are taken in blocks of about this many values, which bounds the temporary arrays.
BLOCK_VALUES = 2**17
MOST_TEMPORARY_ARRAYS = 24
# Whom an agent may pool with, and the two masks with which wrong links are counted.
RUNTIME_MASKS = 3


@dataclass(slots=True)
class Block:
    """Some agents' own samples, and views of their rows of the state."""

    own: Summary
    member: Bools
    last_asked: Ints
    count: Floats
    unit_width: Floats
    """β(count) for σ = 1, kept because its logarithm would be most of a round's work."""
    mean: Floats
    """Shape (rows, D, N)."""
    deviation: Floats | None = None
    """As `mean`; only where σ is estimated."""


def next_in_ring(member: Bools, last_asked: Ints, most: int) -> tuple[Ints, Ints]:
    """(row, agent) for the next `most` members of each row; moves `last_asked` on."""
    agents = member.shape[1]
    cells = np.flatnonzero(member)
    origins = np.arange(len(member) + 1) * agents
    starts = np.searchsorted(cells, origins)
    sizes = np.diff(starts)
    passed = np.searchsorted(cells, origins[:-1] + last_asked, side="right") - starts[:-1]
    asking = np.minimum(sizes, most)
    rows, turns = np.nonzero(np.arange(most) < asking[:, None])
    others = cells[starts[rows] + (passed[rows] + turns) % sizes[rows]] - origins[rows]
    last_asked[asking > 0] = others[np.cumsum(asking)[asking > 0] - 1]
    return rows, others


class RingAlgorithm(Algorithm):
    """All that the two share: they differ only in whom they test."""

    traits = Traits(topology="everyone", uses=frozenset({"weighting"}))

    def __post_init__(self) -> None:
        assert self.setup.candidates is not None
        self._candidates = self.setup.candidates
        self._settings = self.setup.settings
        self._test = MeanTest.among_everyone(self._settings)
        self._block_rows = _block_rows(self._settings)
        super().__post_init__()

    def initial_state(self) -> dict[str, Array]:
        return self._initial_rows(slice(None))

    def _initial_rows(self, rows: slice) -> dict[str, Array]:
        member = self._candidates[rows].copy()
        shape = (len(member), self._settings.dimensions, self._settings.method.agents)
        state = {
            "member": member,
            "last_asked": self.setup.ids[rows].copy(),
            "count": np.zeros(member.shape),
            "unit_width": np.full(member.shape, self._test.unit_width(np.zeros(1))),
            "mean": np.zeros(shape),
        }
        return state if self._settings.known_sigma else state | {"deviation": np.zeros(shape)}

    def forget(self, agents: Bools) -> None:
        # A row at a time, since a second copy of the state may not fit.
        for row in np.flatnonzero(agents).tolist():
            for name, initial in self._initial_rows(slice(row, row + 1)).items():
                self.state[name][row] = initial[0]

    def partners(self) -> Bools:
        return self.state["member"]

    @classmethod
    def state_bytes(cls, settings: Settings, hosted: int) -> int:
        floats = 2 + settings.dimensions * (1 if settings.known_sigma else 2)
        tables = hosted * settings.method.agents * (8 * floats + 1 + RUNTIME_MASKS)
        block = min(hosted, _block_rows(settings)) * settings.method.agents * settings.dimensions
        return tables + MOST_TEMPORARY_ARRAYS * 8 * block

    def step(self, round_number: int, own: Summary, inbox: Inbox) -> Step:
        sent, heard = inbox.everyone()
        sent_width = self._test.unit_width(sent.count)
        most = self._settings.method.degree if round_number > 1 else 0
        totals = own.totals()
        for start in range(0, len(totals), self._block_rows):
            part = slice(start, start + self._block_rows)
            block = Block(
                Summary(own.count[part], own.mean[part], own.deviation[part]),
                **{name: table[part] for name, table in self.state.items()},
            )
            rows, others = next_in_ring(block.member, block.last_asked, most)
            rows, others = rows[answered := heard[others]], others[answered]
            cells = rows * self._settings.method.agents + others
            block.count.put(cells, sent.count[others])
            block.unit_width.put(cells, sent_width[others])
            block.mean[rows, :, others] = sent.mean.take(others, axis=0)
            if block.deviation is not None:
                block.deviation[rows, :, others] = sent.deviation[others]

            weight = self._select(block, self._candidates[part], rows, others)
            if self._settings.links.weighting != "simple":
                weight = weight * self._overlap(block)
            totals[part, :-1] += np.vecdot(block.mean, weight[:, None])
            totals[part, -1] += np.einsum("kn->k", weight)  # Twice as fast as sum.
        return Step(pooled_mean(totals), {})

    @abstractmethod
    def _select(self, block: Block, candidates: Bools, rows: Ints, others: Ints) -> Floats:
        """Update the classes, given who just answered. Returns counts that are 0 outside them."""

    def _alike(self, block: Block, rows: Ints, others: Ints) -> Bools:
        own, told = block.own, block.deviation
        mean = block.mean[rows, :, others]
        deviation = own.deviation.take(rows, axis=0) if told is None else told[rows, :, others]
        both = Summary(
            np.concatenate((own.count, block.count[rows, others])),
            np.concatenate((own.mean, mean)),
            np.concatenate((own.deviation, deviation)),
        )
        threshold = self._test.threshold(both, rows, len(own.count) + np.arange(len(rows)))
        alike: Bools = np.all(np.abs(own.mean.take(rows, axis=0) - mean) <= threshold, axis=1)
        return alike

    def _overlap(self, block: Block) -> Floats:
        """Intersection over union of the two intervals, in the coordinate where it is least."""
        own = block.own
        deviation = own.deviation[..., None]
        if block.deviation is not None:
            deviation = np.maximum(deviation, block.deviation)
        ours = self._test.unit_width(own.count)[:, None, None] * deviation
        theirs = block.unit_width[:, None] * deviation
        reach, narrower = ours + theirs, np.minimum(ours, theirs)
        shared = np.minimum(reach - np.abs(block.mean - own.mean[..., None]), 2 * narrower)
        enough = shared >= (narrower if self._settings.links.weighting == "aggressive" else 0)
        union = 2 * reach - shared
        # Two constant streams with one value have intervals of no length, which coincide.
        ratio = np.divide(shared, union, out=np.ones_like(union), where=union > 0)
        overlap: Floats = (ratio * enough).min(axis=1)
        if block.deviation is not None:
            overlap[np.minimum(block.count, own.count[:, None]) < self._settings.links.warmup] = 1.0
        return overlap


class Colme(RingAlgorithm):
    """Tests everyone again in every round, so an agent may come back."""

    def _select(self, block: Block, candidates: Bools, rows: Ints, others: Ints) -> Floats:
        sigma = self._settings.known_sigma
        if sigma and self._settings.links.test == "paper":
            # The same test as below, from the widths that were kept.
            threshold = block.unit_width + self._test.unit_width(block.own.count)[:, None]
            threshold *= sigma
            gap = block.mean - block.own.mean[..., None]
            alike = (np.abs(gap, out=gap) <= threshold[:, None]).all(axis=1)
            np.logical_and(alike, candidates, out=block.member)
        else:
            block.member[candidates] = self._alike(block, *np.nonzero(candidates))
        return block.count * block.member


class SimpleColme(RingAlgorithm):
    """Tests only those who just answered, and excludes for good."""

    def _select(self, block: Block, candidates: Bools, rows: Ints, others: Ints) -> Floats:
        differs = ~self._alike(block, rows, others)
        excluded = rows[differs], others[differs]
        block.member[excluded] = False
        block.count[excluded] = 0.0
        return block.count


def _block_rows(settings: Settings) -> int:
    return max(1, BLOCK_VALUES // (settings.method.agents * settings.dimensions))
