"""The rounds that links and estimates take to come right."""

import bisect
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from colme.estimate.algorithm import Summary
from colme.estimate.paper.widths import MeanTest
from colme.protocol import limits
from colme.protocol.arrays import Floats, Ints
from colme.settings import Settings


def first_count(holds: Callable[[int], bool]) -> float:
    """The smallest number of samples from which something holds; infinite past the longest run."""
    count = 1 + bisect.bisect_left(range(1, limits.MAX_ROUNDS + 1), True, key=holds)
    return count if count <= limits.MAX_ROUNDS else math.inf


def normal_tail(z: Floats) -> Floats:
    return np.array([math.erfc(value / math.sqrt(2)) / 2 for value in z.tolist()])


def class_gaps(means: Floats, sizes: Ints) -> tuple[Floats, Floats]:
    """The distinct gaps between classes, and how many pairs of agents lie each gap apart."""
    pairs: dict[float, float] = {}
    for a, b in itertools.combinations(range(len(means)), 2):
        gap = float(np.abs(means[a] - means[b]).max())
        pairs[gap] = pairs.get(gap, 0) + float(sizes[a] * sizes[b])
    return np.array(list(pairs)), np.array(list(pairs.values()))


@dataclass(frozen=True)
class Timing:
    """Each method returns a number of samples for each agent."""

    settings: Settings
    sigma: float
    test: MeanTest
    gaps: Floats
    pairs: Floats

    def _threshold(self, count: int) -> float:
        agent = Summary(np.array([float(count)]), np.zeros((1, 1)), np.full((1, 1), self.sigma))
        row = np.zeros(1, np.int64)
        return float(self.test.threshold(agent, row, row)[0, 0])

    def links_bound(self) -> float:
        """Measured gaps are within one threshold of true ones, so at half the gap it cuts."""
        if not len(self.gaps):
            return 0
        return first_count(lambda count: self._threshold(count) <= self.gaps.min() / 2)

    def links_typical(self, left: float | Floats, over: float = 0.0) -> float:
        """Until wrong links with a gap `over` this are down to a share `left` of those at first."""
        weights = self.pairs / max(self.pairs.sum(), 1) * (self.gaps > over) / left
        if not weights.any():
            return 0

        def few_enough(count: int) -> bool:
            margin = (self.gaps - self._threshold(count)) / (self.sigma * math.sqrt(2 / count))
            return bool(np.dot(weights, normal_tail(margin)) <= 1)

        return first_count(few_enough)

    def noise_bound(self, pools: Floats, wrong: float) -> float:
        """Half of the share that may be wrong is left to chance in the graph."""
        pool = float(np.quantile(pools, wrong / 2, method="lower"))
        width = self.settings.epsilon / self.sigma
        return first_count(lambda count: self.test.unit_width(np.array([count * pool]))[0] <= width)

    def noise_typical(self, pools: Floats, wrong: float) -> float:
        """Until noise leaves at most this share wrong, among agents that pool rightly."""
        distinct, agents = np.unique(pools, return_counts=True)

        def few_enough(count: int) -> bool:
            z = self.settings.epsilon * np.sqrt(distinct * count) / self.sigma
            chance = 1 - (1 - 2 * normal_tail(z)) ** self.settings.dimensions
            return bool(np.average(chance, weights=agents) <= wrong)

        return first_count(few_enough)
