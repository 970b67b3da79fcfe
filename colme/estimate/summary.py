"""All that an algorithm sees of an agent's samples."""

from dataclasses import dataclass, replace

import numpy as np

from colme.estimate.blocks import BlockFigures
from colme.estimate.bounds import ValidRange
from colme.protocol.arrays import Floats, Ints


@dataclass(slots=True)
class Summary:
    """Agents' own samples, a row each. The mean is 0 with no sample."""

    count: Floats
    """Shape (rows,)."""
    mean: Floats
    """Shape (rows, D)."""
    deviation: Floats
    """Shape (rows, D): the known σ, else the sample deviation, which is 0 under two samples."""
    blocks: BlockFigures | None = None
    """What the samples' order shows. Only in the own summary, with the trait `pools_by_prior`."""
    noisy: bool = False
    """Whether this own summary holds the released sums of --privacy. The variance of its mean is
    then deviation² / count, noise included, from the first sample on."""
    weight: Floats | None = None
    """Shape (rows,): what the samples' weights add up to. Only in the own summary."""
    range: ValidRange | None = None
    """In an own summary, where peers tell nothing of how their samples vary: the range in which
    all samples lie."""
    ends: Floats | None = None
    """Shape (2, rows, D): the least and the greatest sample. Only an exact own summary has it."""

    def take(self, rows: Ints) -> "Summary":
        return replace(
            self,
            count=self.count[rows],
            mean=self.mean[rows],
            deviation=self.deviation[rows],
            blocks=self.blocks and BlockFigures(*(figure[rows] for figure in self.blocks)),
            weight=None if self.weight is None else self.weight[rows],
            ends=None if self.ends is None else self.ends[:, rows],
        )

    def totals(self) -> Floats:
        """Shape (rows, D + 1): the sum of the samples, then their count."""
        count = self.count[:, None]
        return np.concatenate((self.mean * count, count), axis=1)

    def mean_or_nan(self) -> Floats:
        return np.where(self.count[:, None] > 0, self.mean, np.nan)
