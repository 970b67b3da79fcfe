"""Confidence widths, and the tests that tell two means apart."""

import math

import numpy as np

from colme.estimate.summary import Summary
from colme.protocol.arrays import Floats, Ints
from colme.settings.experiment import Settings

# Stands in for a count of zero: the width is then past any sample, with no division by zero.
NO_SAMPLES = 1e-100
DOOB_CONSTANT = 11.1
ROUNDING_MARGIN = 1e-9


def sub_gaussian_width(count: Floats, gamma: float) -> Floats:
    """β(n) for σ = 1."""
    n = np.maximum(count, NO_SAMPLES)
    more = n + 1
    width: Floats = np.sqrt(more * (np.log(more) - 2 * math.log(gamma))) / n
    return width


def fourth_moment_width(count: Floats, gamma: float, kurtosis: float) -> Floats:
    """β(n) for σ = 1, when only the fourth moment is bounded."""
    n = np.maximum(count, NO_SAMPLES**2)
    spread = DOOB_CONSTANT * (kurtosis + 3) * (1 + np.log(n) ** 2) / gamma
    width: Floats = np.sqrt(np.sqrt(spread) / n)
    return width


class MeanTest:
    """How far apart two agents' means may lie before they count as different."""

    def __init__(self, settings: Settings, gamma: float, joint_gamma: float) -> None:
        self._settings = settings
        self._sigma = settings.known_sigma
        self._gamma = gamma / settings.dimensions
        self._joint_gamma = joint_gamma / settings.dimensions
        self._provable = 0.0
        if self._sigma and settings.dimensions == 1 and settings.links.width == "sub-gaussian":
            self._provable = 2 * self._sigma * (1 - ROUNDING_MARGIN)

    @classmethod
    def on_graph(cls, settings: Settings, directed_links: int) -> "MeanTest":
        share = settings.method.delta / max(directed_links, 1)
        return cls(settings, share / 4, share)

    @classmethod
    def among_everyone(cls, settings: Settings) -> "MeanTest":
        agents, delta = settings.method.agents, settings.method.delta
        return cls(settings, delta / (4 * agents), delta / (2 * agents * max(agents - 1, 1)))

    def unit_width(self, count: Floats) -> Floats:
        if self._settings.links.width == "fourth-moment":
            return fourth_moment_width(count, self._gamma, self._settings.links.kurtosis)
        return sub_gaussian_width(count, self._gamma)

    def half_width(self, agents: Summary) -> Floats:
        """Shape (rows, D): β of each agent alone; infinite until it can be trusted."""
        needed = 1 if self._sigma else self._settings.links.warmup
        width = self.unit_width(agents.count)[:, None] * agents.deviation
        if agents.weight is not None and agents.weight is not agents.count:
            # The deviation is that for a unit of weight.
            width *= np.sqrt(agents.count / np.where(agents.weight > 0, agents.weight, 1))[:, None]
        return np.where(agents.count[:, None] >= needed, width, np.inf)

    def all_agree(self, rows: Floats) -> bool:
        """A quick proof that no two of these rows of (count, mean, ...) would be told apart."""
        if not self._provable or not len(rows):
            return False
        counts, means, *_ = rows.T.tolist()
        return bool(max(means) - min(means) <= self.safe_gap(min(counts), max(counts)))

    def safe_gap(self, fewest: float, most: float) -> float:
        """No threshold is lower, for any two counts in this range; 0 if that is unproven."""
        if not self._provable:
            return 0.0
        if self._settings.links.test == "joint":
            evidence = math.log1p(fewest) - math.log(self._joint_gamma)
        else:
            evidence = math.log1p(most) - 2 * math.log(self._gamma)
        return self._provable * math.sqrt((most + 1) * evidence) / max(most, NO_SAMPLES)

    def threshold(self, agents: Summary, a: Ints, b: Ints, penalty: Floats | float = 0.0) -> Floats:
        """For rows a and b, which broadcast; the last axis broadcasts over the coordinates.

        `penalty` is ln of how much smaller a pair's share of δ is. The paper's test needs none:
        its intervals hold for each agent, whomever it is compared with.
        """
        unit: Floats
        if self._settings.links.test == "joint":
            n = np.maximum(agents.count, NO_SAMPLES)
            variance, log_more = (n + 1) / n**2, np.log1p(n)
            evidence = log_more.take(a) + log_more.take(b)
            evidence += 2 * (penalty - math.log(self._joint_gamma))
            unit = np.sqrt((variance.take(a) + variance.take(b)) * evidence)
        else:
            width = self.unit_width(agents.count)
            unit = width.take(a) + width.take(b)
        if self._sigma:
            unit *= self._sigma
            return unit[..., None]
        deviation = np.maximum(agents.deviation.take(a, axis=0), agents.deviation.take(b, axis=0))
        warm = agents.count >= self._settings.links.warmup
        both_warm = warm.take(a) & warm.take(b)
        return np.where(both_warm[..., None], unit[..., None] * deviation, np.inf)
