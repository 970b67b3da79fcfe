"""Samples that have been taken, and wait to be added together: NumPy's cost is for each call."""

from collections.abc import Mapping

import numpy as np

from colme.node.core.round.agents import Agents
from colme.node.core.sources import readings_of
from colme.protocol.arrays import Floats
from colme.protocol.series import Key


class Arrivals:
    def __init__(self) -> None:
        self.batches: dict[Key, list[Floats]] = {}
        self.numbers = 0

    def add(self, series: Key, rows: Floats) -> None:
        self.batches.setdefault(series, []).append(rows)
        self.numbers += rows.size

    def of(self, series: Key) -> Floats:
        parts = self.batches[series]
        if len(parts) > 1:
            parts[:] = [np.concatenate(parts)]
        return parts[0]

    def take(self) -> dict[Key, Floats]:
        taken = {series: self.of(series) for series in self.batches}
        self.batches, self.numbers = {}, 0
        return taken


def add_batches(agents: Agents, batches: Mapping[int, Floats]) -> None:
    """Each row's samples, oldest first."""
    if batches:
        rows = np.repeat(list(batches), [len(values) for values in batches.values()])
        agents.add(readings_of(agents.settings, rows, np.concatenate([*batches.values()])))
