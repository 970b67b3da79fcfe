"""Notice that an agent's mean has changed, from its own samples alone.

Each sample becomes a score: its distance from the earlier samples' centre, in their deviations,
clipped. Cumulative sums of the scores (Page's CUSUM) raise the alarm. See docs/algorithms.md.
"""

import math

import numpy as np

from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.settings.experiment import Settings

CLIP = 3.0
# Clipped as hard as the scores, the variance of 0/1 data with few ones would wither away.
VARIANCE_CLIP = 8.0
# Scores during the warm-up serve only to measure correlation.
SAMPLES_TO_SCORE = 5
WARMUP = 20
MAX_CORRELATION = 0.95
DISCOUNT_PACE = 0.01
BASE_THRESHOLD = 8.0

# One sum for each direction and size of change: a slope suits a change of about 1.4 slopes, in σ.
SLOPES = np.array([-0.35, -0.1, 0.1, 0.35])
# Bennett's bound on ln E exp(slope · score), which holds however skewed the scores are.
ALLOWANCES = (np.expm1(CLIP * np.abs(SLOPES)) - CLIP * np.abs(SLOPES)) / CLIP**2


class DriftDetector:
    """Watches the K agents of a node. It measures the noise itself, even where σ is given."""

    def __init__(self, settings: Settings, hosted: int) -> None:
        shape = (hosted, settings.dimensions)
        sums = (*shape, len(SLOPES))
        self.state: dict[str, Array] = {
            "count": np.zeros((hosted, 1)),
            "centre": np.zeros(shape),
            "variance": np.zeros(shape),
            "last_score": np.zeros(shape),
            "correlation": np.zeros(shape),
            "evidence": np.zeros(sums),
            "discount": np.zeros(sums),
        }

    def observe(self, agents: Ints, samples: Floats) -> Bools:
        """Which of the agents have changed, given one more sample of each."""
        rows = {name: values.take(agents, axis=0) for name, values in self.state.items()}
        score = _score(rows, samples)
        _weigh_evidence(rows, score)
        for name, values in rows.items():
            self.state[name][agents] = values
        # A threshold that grows with the count keeps false alarms rare in runs of any length.
        threshold = BASE_THRESHOLD + np.log(rows["count"] * samples.shape[1])
        changed: Bools = (rows["evidence"] > threshold[..., None]).any(axis=(1, 2))
        return changed

    def first_alarm(self, agent: int, samples: Floats) -> int | None:
        """Observe one agent's samples until one raises the alarm; it must then be forgotten."""
        counts = self.taken(agent) + np.arange(1, len(samples) + 1)
        thresholds = (BASE_THRESHOLD + np.log(counts * samples.shape[1])).tolist()
        alarm = min(
            _follow(self.state, (agent, coordinate), values, thresholds)
            for coordinate, values in enumerate(samples.T.tolist())
        )
        self.state["count"][agent] += len(samples)
        return alarm if alarm < len(samples) else None

    def taken(self, agent: int) -> float:
        return float(self.state["count"][agent, 0])

    def forget(self, agents: Bools) -> None:
        for values in self.state.values():
            values[agents] = 0


def _score(rows: dict[str, Array], samples: Floats) -> Floats:
    """Score the samples, then add them, clipped, to the centre and variance."""
    residual = samples - rows["centre"]
    reach = CLIP * np.sqrt(rows["variance"])
    score: Floats = CLIP * residual / np.maximum(np.maximum(np.abs(residual), reach), 1e-300)
    score *= rows["count"] >= SAMPLES_TO_SCORE
    # With no spread yet there is nothing to clip to, and the next other value sets the scale.
    reach[(rows["count"] < WARMUP) | (reach == 0)] = np.inf
    rows["count"] += 1
    weight = 1 / rows["count"]
    rows["centre"] += weight * residual.clip(-reach, reach)
    square = np.minimum(np.abs(residual), reach * (VARIANCE_CLIP / CLIP)) ** 2
    rows["variance"] = (1 - weight) * (rows["variance"] + weight * square)
    return score


def _weigh_evidence(rows: dict[str, Array], score: Floats) -> None:
    # Correlated samples wander further by chance, so each counts for less. A change looks like
    # correlation too, so a sum that has begun to rise takes up a new discount only slowly.
    correlation = rows["correlation"].clip(0, MAX_CORRELATION)[..., None]
    discount = (1 - correlation) / (1 + correlation) * (rows["count"] > WARMUP)[..., None]
    pace = np.where(rows["evidence"] > 0, DISCOUNT_PACE, 1)
    rows["discount"] += pace * (discount - rows["discount"])
    gain = rows["discount"] * (score[..., None] * SLOPES - ALLOWANCES)
    rows["evidence"] = np.maximum(rows["evidence"] + gain, 0)
    rows["correlation"] += (score * rows["last_score"] - rows["correlation"]) / rows["count"]
    rows["last_score"] = score


def _follow(
    state: dict[str, Array], place: tuple[int, int], values: list[float], thresholds: list[float]
) -> int:
    """`_score` and `_weigh_evidence` along one coordinate's samples, to the last digit.

    Each sample depends on the one before, and plain floats are twenty times quicker at that than
    arrays of one. Returns how many samples came before an alarm.
    """
    names = ("centre", "variance", "last_score", "correlation", "evidence", "discount")
    centre, variance, last, correlation, sums, discounts = (state[n][place].tolist() for n in names)
    count = state["count"][place[0], 0].item()
    kinds = list(zip(range(len(SLOPES)), SLOPES.tolist(), ALLOWANCES.tolist(), strict=True))
    for index, value in enumerate(values):
        residual = value - centre
        size, reach = abs(residual), CLIP * math.sqrt(variance)
        score = CLIP * residual / max(size, reach, 1e-300) if count >= SAMPLES_TO_SCORE else 0.0
        if count >= WARMUP and 0 < reach < size:
            residual = math.copysign(reach, residual)
            size = min(size, reach * (VARIANCE_CLIP / CLIP))
        count += 1
        weight = 1 / count
        centre += weight * residual
        variance = (1 - weight) * (variance + weight * (size * size))

        alike = min(correlation, MAX_CORRELATION) if correlation > 0 else 0.0
        discount = (1 - alike) / (1 + alike) if count > WARMUP else 0.0
        for kind, slope, allowance in kinds:
            discounts[kind] += (DISCOUNT_PACE if sums[kind] else 1) * (discount - discounts[kind])
            evidence = sums[kind] + discounts[kind] * (score * slope - allowance)
            if evidence > thresholds[index]:
                return index
            sums[kind] = evidence if evidence > 0 else 0.0
        correlation += (score * last - correlation) / count
        last = score
    for name, final in zip(
        names, (centre, variance, last, correlation, sums, discounts), strict=True
    ):
        state[name][place] = final
    return len(values)
