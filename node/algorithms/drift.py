"""Notice that an agent's mean has changed, from its own samples alone.

Each sample becomes a score: its distance from the earlier samples' centre, in their deviations,
clipped. Cumulative sums of the scores (Page's CUSUM) raise the alarm. See docs/choosing.md.
"""

import numpy as np

from colme.node.algorithms.base import Summary
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.settings import Settings

CLIP = 3.0
WARMUP = 20
MAX_CORRELATION = 0.95
BASE_THRESHOLD = 8.0

# One sum for each direction and size of change: a slope suits a change of about 1.4 slopes, in σ.
SLOPES = np.array([-0.35, -0.1, 0.1, 0.35])
# Bennett's bound on ln E exp(slope · score), which holds however skewed the scores are.
ALLOWANCES = (np.expm1(CLIP * np.abs(SLOPES)) - CLIP * np.abs(SLOPES)) / CLIP**2


class DriftDetector:
    """Watches the K agents of a node. It measures the noise itself, even where σ is given."""

    def __init__(self, settings: Settings, hosted: int) -> None:
        shape = (hosted, settings.dimensions)
        self.state: dict[str, Array] = {
            "centre": np.zeros(shape),
            "variance": np.zeros(shape),
            "last_score": np.zeros(shape),
            "correlation": np.zeros(shape),
            "evidence": np.zeros((*shape, len(SLOPES))),
        }

    def observe(self, agents: Ints, samples: Floats, own: Summary) -> Bools:
        """Which of the agents have changed, given one sample each and their summaries before it."""
        centre, variance = self.state["centre"][agents], self.state["variance"][agents]
        correlation = self.state["correlation"][agents]
        count = own.count[:, None]
        warm = count >= WARMUP

        # With no spread yet there is nothing to clip to, and the next other value sets the scale.
        reach = np.where(warm & (variance > 0), CLIP * np.sqrt(variance), np.inf)
        residual = np.clip(samples - centre, -reach, reach)
        score = np.divide(CLIP * residual, reach) + CLIP * np.sign(residual) * (variance == 0)
        score *= warm

        # Correlated samples wander further by chance, so each counts for less.
        memory = np.clip(correlation, 0, MAX_CORRELATION)
        discounted = score * (1 - memory) / (1 + memory)
        evidence = self.state["evidence"][agents] + discounted[..., None] * SLOPES
        evidence -= ((1 - memory) / (1 + memory))[..., None] * ALLOWANCES
        self.state["evidence"][agents] = np.maximum(evidence, 0)

        weight = 1 / (count + 1)
        product = score * self.state["last_score"][agents]
        self.state["correlation"][agents] = correlation + weight * (product - correlation)
        self.state["last_score"][agents] = score
        self.state["centre"][agents] = centre + weight * residual
        self.state["variance"][agents] = (1 - weight) * (variance + weight * residual**2)

        # A threshold that grows with the count keeps false alarms rare in runs of any length.
        threshold = BASE_THRESHOLD + np.log((own.count + 1) * samples.shape[1])
        changed: Bools = evidence.max(axis=(1, 2)) > threshold
        return changed

    def forget(self, agents: Bools) -> None:
        for values in self.state.values():
            values[agents] = 0
