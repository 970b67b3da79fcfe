"""A series' own past in a few numbers: recent levels, a drift, and its shape over each season."""

from collections.abc import Sequence

import numpy as np

from colme.estimate.tracking.state import Part, fade
from colme.protocol.arrays import Floats, Ints

CYCLES = 12
"""A season's shape is a mean over about this many cycles."""
QUICK_CYCLES = 2
DRIFT_STEPS = 36


class Shapes(Part):
    """By phase, how far a series lies from its level. Each season adds to the ones before it."""

    def __init__(self, series: int, phases: Sequence[int], steps: Sequence[float]) -> None:
        """Each season has so many phases, and lasts so many steps."""
        self._starts = np.cumsum([0, *phases])[:-1]
        self._visits = np.divide(steps, phases)
        self.shape = np.zeros((series, sum(phases)))
        self.visits = np.zeros((series, sum(phases)), np.float32)
        self.quick = np.zeros((series, sum(phases[:1])))
        """The first season again, with a short memory."""

    def at(self, phases: Ints, borrowed: Floats | None = None) -> Floats:
        """A column a season, then the quick one. A phase never seen takes what is `borrowed`."""
        places = self._starts + phases
        shape, quick = self.shape[:, places], self.quick[:, phases[:1]]
        if borrowed is not None:
            shape = np.where(self.visits[:, places] > 0, shape, borrowed)
        return np.concatenate([shape, quick], axis=1)

    def learn(self, phases: Ints, off: Floats, weight: Floats) -> None:
        for season, place in enumerate(self._starts + phases):
            visits, shape = self.visits[:, place], self.shape[:, place]
            visits += weight
            memory = np.minimum(np.maximum(visits, 1) + season, CYCLES * self._visits[season])
            fade(shape, off, weight / memory)
            off = off - shape
            if season == 0:
                memory = np.minimum(memory, QUICK_CYCLES * self._visits[0])
                fade(self.quick[:, place], off, weight / memory)


class Levels(Part):
    """Fading means, kept as distances from the last reading so that the scale may change."""

    def __init__(self, series: int, cycle: float) -> None:
        self._rates = np.array([1, 0.4, 1 / max(cycle, 8), 1 / max(8 * cycle, 100)])
        self.count = np.zeros(series)
        self.apart = np.zeros((series, 4))
        """The reading before, and a quick, a cycle's and a slow mean."""
        self.drift = np.zeros((series, 2))
        """How much the mean of a cycle moves in a step, and how much the readings do."""
        self.season = np.zeros(series)
        """The quick mean of the seasons' shapes."""

    def learn(self, move: Floats, steps: Floats, season: Floats, seen: Floats) -> None:
        """The reading is `move` above the last, which was `steps` ago."""
        rates = 1 - (1 - self._rates) ** steps[:, None]
        rates = np.maximum(rates, 1 / np.maximum(self.count, 1)[:, None])
        apart = self.apart * (1 - rates) - move[:, None]
        moved = np.column_stack([-rates[:, 2] * self.apart[:, 2], move])
        rate = seen * np.maximum(np.minimum(steps / DRIFT_STEPS, 1), 1 / np.maximum(self.count, 1))
        fade(self.drift, moved / steps[:, None], rate[:, None])
        fade(self.apart, apart, seen[:, None])
        fade(self.season, season, seen * rates[:, 1])
        self.count += seen
