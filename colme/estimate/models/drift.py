"""Notice that an agent's model has changed, from its errors on rows that it had not yet seen.

The mean of the errors shows a change of level, and their product with the prediction a change of
slope. With a cycle, errors count only after a whole one, and as means over its 24ths, so that a
sharp daily pattern, which no few waves fit, stays a short ripple however often it is sampled.
"""

import numpy as np

from colme.estimate.drift import DriftDetector
from colme.estimate.models.design import Design
from colme.protocol.arrays import Array, Floats, Ints
from colme.settings.experiment import Settings

BLOCKS = 24
State = dict[str, Array]
_TWO_SIGNALS = Settings(dimensions=2)


class ModelDrift:
    def __init__(self, design: Design) -> None:
        self._periods = design.periods
        self._warmup = 2 * len(design.terms) + 8
        self._detector = DriftDetector(_TWO_SIGNALS, 1)
        self._names = list(self._detector.state)

    def initial_state(self, hosted: int) -> State:
        state = {f"drift.{k}": v for k, v in DriftDetector(_TWO_SIGNALS, hosted).state.items()}
        state |= {f"drift.{name}": np.zeros(hosted) for name in ("rows", "start", "block")}
        return state | {"drift.pending": np.zeros((hosted, 3))}

    def forget(self, state: State, agents: Ints) -> None:
        for name in (*self._names, "rows", "pending"):
            state[f"drift.{name}"][agents] = 0

    def observe(
        self, state: State, agents: Ints, times: Floats, errors: Floats, lift: Floats
    ) -> Ints:
        """Given rows of shape (agents, n), each agent's first that raises the alarm, or -1."""
        self._detector.state = {name: state[f"drift.{name}"] for name in self._names}
        rows, start, pending = (state[f"drift.{name}"] for name in ("rows", "start", "pending"))
        signals = np.stack((errors, errors * np.sign(lift), np.ones_like(errors)), axis=2)
        alarms = np.full(len(agents), -1)
        for at in range(errors.shape[1]):
            rows[agents] += 1
            ready = rows[agents] > self._warmup
            if self._periods:
                now = times[:, at]
                start[agents] = np.where(rows[agents] == 1, now, start[agents])
                ready &= np.abs(now - start[agents]) >= max(self._periods)
                block = now // (min(self._periods) / BLOCKS)
                due = (block != state["drift.block"][agents]) & (pending[agents, 2] > 0)
                state["drift.block"][agents] = block
                means = pending[agents[due], :2] / pending[agents[due], 2:]
                pending[agents[due]] = 0
                pending[agents[ready]] += signals[ready, at]
            else:
                due, means = ready, signals[ready, at, :2]
            if due.any():
                raised = np.flatnonzero(due)[self._detector.observe(agents[due], means)]
                alarms[raised[alarms[raised] < 0]] = at
        return alarms
