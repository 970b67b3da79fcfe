"""Samples that have been taken, and wait to be added together: NumPy's cost is for each call."""

from collections.abc import Mapping

import numpy as np

from colme.estimate.samples import Samples
from colme.protocol.arrays import Floats
from colme.protocol.series import Key

# With fewer series than this, adding each one's batch is quicker than a sample of each at a time.
NARROWEST_WAVE = 4
LONGEST_IN_WAVES = 32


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


def add_batches(samples: Samples, batches: Mapping[int, Floats]) -> None:
    """Each row's samples, oldest first."""
    short = sorted(row for row, values in batches.items() if len(values) <= LONGEST_IN_WAVES)
    if len(short) < NARROWEST_WAVE:
        short = []
    for row in batches.keys() - short:
        samples.add_batch(row, batches[row])
    if not short:
        return
    rows, values = np.array(short), np.concatenate([batches[row] for row in short])
    lengths = np.array([len(batches[row]) for row in short])
    ends = np.cumsum(lengths)
    places = ends - lengths
    while len(rows) >= NARROWEST_WAVE:
        samples.add(values[places], rows)
        more = places + 1 < ends
        rows, places, ends = rows[more], places[more] + 1, ends[more]
    for row, place, end in zip(rows.tolist(), places.tolist(), ends.tolist(), strict=True):
        samples.add_batch(row, values[place:end])
