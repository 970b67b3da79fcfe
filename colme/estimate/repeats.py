"""Whether a series repeats itself as it never used to. This needs no times and no peers."""

import numpy as np

from colme.estimate.stage import Stage
from colme.protocol.arrays import Bools
from colme.protocol.readings import Readings

LEAST_RUN = 8
TIMES_THE_HABIT, LEAST_RUNS = 4, 32
"""Among so many runs of chance lengths, about one in a thousand is so long."""


class Repeats(Stage):
    """A run is of equal readings. The second longest is the habit, since once is none."""

    name = "repeats"

    def __init__(self, hosted: int, dimensions: int) -> None:
        self.state = {"last": np.zeros((hosted, dimensions))} | {
            name: np.zeros(hosted, np.float32) for name in ("run", "runs", "longest", "habit")
        }

    @property
    def stuck(self) -> Bools:
        state = self.state
        too_long = state["run"] > np.maximum(TIMES_THE_HABIT * state["habit"], LEAST_RUN)
        stuck: Bools = too_long & (state["runs"] >= LEAST_RUNS)
        return stuck

    def add(self, readings: Readings) -> None:
        state, rows = self.state, readings.rows
        run, longest = state["run"][rows], state["longest"][rows]
        ended = run * (readings.values != state["last"][rows]).any(axis=1)
        state["habit"][rows] = np.maximum(state["habit"][rows], np.minimum(ended, longest))
        state["longest"][rows] = np.maximum(longest, ended)
        state["runs"][rows] += ended > 0
        state["run"][rows], state["last"][rows] = run - ended + 1, readings.values
        self.after.add(readings)

    def add_series(self, readings: Readings) -> None:
        state, row, values = self.state, readings.rows[0], readings.values
        before = np.vstack([state["last"][row], values[:-1]])
        starts = np.flatnonzero((values != before).any(axis=1))
        lengths = np.diff(starts, prepend=-state["run"][row], append=len(values))
        known = [state["habit"][row], state["longest"][row]]
        state["habit"][row], state["longest"][row] = np.sort(np.append(known, lengths[:-1]))[-2:]
        state["runs"][row] += np.count_nonzero(lengths[:-1])
        state["run"][row], state["last"][row] = lengths[-1], values[-1]
        self.after.add_series(readings)
