"""Notice a step in a series' mean, and take no cycle or wandering for one.

Running sums are kept at evenly spaced marks, so the samples can be split in two at any mark. The
best split is a step if its two means differ, and the stream does not wander that far by itself.
"""

import numpy as np

from colme.estimate.algebra import TINY, added
from colme.protocol.arrays import Array, Bools, Floats, Ints

MARKS = np.arange(1, 33)
EVERY = 4
# Together they outlast a day of hourly samples.
LEAST_BEFORE, LEAST_AFTER = 16, 12
# Until then, a small step cannot be told from the start of a day of five-minute samples.
YOUNG = 150
# The chance of a false alarm at the nth sample is about e⁻⁹/n.
RARITY = 9.0
# A step moves the running sum this many times further than it otherwise strays. A ramp has 10.
ABRUPT = 27.0


class StepDetector:
    def __init__(self, hosted: int, dimensions: int) -> None:
        self.state: dict[str, Array] = {
            "taken": np.zeros(hosted, np.int64),
            "patience": np.zeros(hosted, np.int64),
            "first": np.zeros((hosted, dimensions)),
            "last": np.zeros((hosted, dimensions)),
            # Of the samples less the first, of their squares, and of their squared jumps.
            "sums": np.zeros((hosted, 3, dimensions)),
            "marks": np.zeros((hosted, len(MARKS), 3, dimensions)),
        }

    def taken(self, agent: int) -> float:
        return float(self.state["taken"][agent])

    def observe(self, agents: Ints, samples: Floats) -> Bools:
        """Which of the agents have changed, given one more sample of each."""
        return self._first_alarms(agents, samples[:, None]) < 1

    def first_alarm(self, agent: int, samples: Floats) -> int | None:
        """Observe one agent's samples until one raises the alarm."""
        alarm = int(self._first_alarms(np.array([agent]), samples[None])[0])
        return alarm if alarm < len(samples) else None

    def forget(self, agents: Bools) -> None:
        """A level that did not last may be half a cycle, so the next change must outlast it."""
        taken = self.state["taken"][agents]
        for values in self.state.values():
            values[agents] = 0
        self.state["patience"][agents] = taken * (taken < YOUNG) * (taken >= LEAST_BEFORE) * 5 // 4

    def _first_alarms(self, agents: Ints, samples: Floats) -> Ints:
        """For samples of shape (agents, n, D), the place of each one's first alarm, or n."""
        state, length = self.state, samples.shape[1]
        before = state["taken"][agents]
        new = np.flatnonzero(before == 0)
        state["first"][agents[new]] = state["last"][agents[new]] = samples[new, 0]
        offsets = samples - state["first"][agents, None]
        jumps = np.diff(samples, axis=1, prepend=state["last"][agents, None])
        terms = np.stack((offsets, offsets**2, jumps**2), axis=2)
        terms[:, 0] += state["sums"][agents]
        sums, counts = terms.cumsum(axis=1), before[:, None] + np.arange(1, length + 1)
        state["taken"][agents], state["last"][agents] = counts[:, -1], samples[:, -1]
        state["sums"][agents] = sums[:, -1]
        alarms = np.full(len(agents), length)
        who, at = np.nonzero(counts % EVERY == 0)
        if not len(who):
            return alarms
        count, start = counts[who, at, None], before[who, None]
        splits = np.minimum(_spacing(count) * MARKS, count)
        old = np.minimum(splits // _spacing(start - start % EVERY), len(MARKS)) - 1
        marks = state["marks"][agents[who, None], old]
        fresh, place = np.nonzero(splits > start)
        marks[fresh, place] = sums[who[fresh], splits[fresh, place] - start[fresh, 0] - 1]
        latest = at >= length - EVERY
        state["marks"][agents[who[latest]]] = marks[latest]
        lasting = count - splits >= np.maximum(state["patience"][agents[who], None], LEAST_AFTER)
        raised = _has_step(marks, splits, lasting & (splits >= LEAST_BEFORE))
        np.minimum.at(alarms, who[raised], at[raised])
        state["taken"][agents] = before + np.minimum(alarms + 1, length)
        return alarms


def _spacing(count: Ints) -> Ints:
    """It doubles whenever the marks are used up."""
    spacing: Ints = EVERY << np.frexp(np.maximum(count - 1, 0) // (EVERY * len(MARKS)))[1]
    return spacing


def _has_step(marks: Floats, splits: Ints, allowed: Bools) -> Bools:
    """The last mark of each row stands at its newest sample."""
    total, squares, jumps = marks.transpose(2, 1, 0, 3).copy()
    before = splits.T[..., None].astype(float)
    count, after = before[-1], np.maximum(before[-1] - before, 1)
    early = np.maximum(squares - total**2 / before, 0)
    late = np.maximum(squares[-1] - squares - (total[-1] - total) ** 2 / after, 0)
    # With Welch's variance too, one wild sample or a few rare events make no step.
    variance = np.maximum(early + late, early * after / before + late * before / after) / count
    bridge = total - before / count * total[-1]
    score = bridge**2 * (count * allowed.T[..., None] / (before * after)) / (variance + TINY)
    score /= 2 * (RARITY + np.log(count * marks.shape[3]))
    rows, axes = np.nonzero(score.max(axis=0) > 1)

    # The step lies between the marks on either side of the best.
    best, each = score[:, rows, axes].argmax(axis=0), np.arange(len(rows))
    bridge, before, after = bridge[:, rows, axes], before[:, rows, 0], after[:, rows, 0]
    low, high = (np.maximum(best - 1, 0), each), (best + 1, each)
    earlier = (bridge - bridge[low] * before / before[low]) * (before < before[low])
    later = (bridge - bridge[high] * after / after[high]) * (before > before[high])
    strays = added((earlier + later) ** 2) / (before < before[-1]).sum(axis=0)
    abrupt = bridge[best, each] ** 2 > ABRUPT**2 * strays
    # Or the earlier samples look independent, by von Neumann's test and by Kolmogorov's.
    noise, scatter = jumps[low[0], rows, axes] / 2, early[low[0], rows, axes]
    alike = np.maximum(scatter - noise, 0) / (scatter + TINY)
    calm = (alike**2 * before[low] < 3**2) & ((earlier**2).max(axis=0) <= 1.5**2 * noise)
    lasting = (score[:, rows, axes] * (after >= 2 * LEAST_AFTER)).max(axis=0)
    calm &= (before[low] >= YOUNG) & (lasting * (1 - alike) > 1 + alike)
    return np.bincount(rows[abrupt | calm], minlength=len(marks)) > 0
