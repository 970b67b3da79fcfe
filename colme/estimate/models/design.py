"""From a user's rows to a model's terms.

A row has a number for each feature, where a category's is the place of its level, and with
--cycle then the time in seconds. NaN is a cell that is missing.
"""

from typing import NamedTuple

import numpy as np

from colme.protocol.arrays import Floats
from colme.protocol.readings import Readings
from colme.settings.models import ModelSettings, period_of

HARMONICS = 4
OTHER = ""
"""The level that takes empty cells, and any text that is not listed."""
INTERCEPT = "intercept"
# A rare level, or the first hour of a cycle, would otherwise get a tiny scale.
LEVEL_VARIANCE = 0.1
WAVE_VARIANCE = 0.5


class Wave(NamedTuple):
    cycle: str
    harmonic: int
    period: float


def spellings(level: str) -> tuple[str, ...]:
    """pandas writes the category 3 as 3.0 once its column has a gap."""
    whole = level.removesuffix(".0")
    return (level, whole, f"{whole}.0") if whole.isdecimal() else (level,)


class Design:
    """The first level of a category has no term, since the intercept stands for it."""

    def __init__(self, settings: ModelSettings) -> None:
        self.features, self.categories = settings.features, settings.categories
        self.periods = [period_of(cycle) for cycle in settings.cycle]
        waves: dict[float, Wave] = {}
        for period, cycle in sorted(zip(self.periods, settings.cycle, strict=True)):
            for harmonic in range(1, HARMONICS + 1):
                length = period / harmonic
                waves.setdefault(round(length, 6), Wave(cycle, harmonic, length))
        self.waves = list(waves.values())
        self.row_width = len(self.features) + bool(self.waves)

        terms: list[tuple[str, int, float]] = []
        for place, name in enumerate(self.features):
            if name not in self.categories:
                terms.append((name, place, np.nan))
            for code, level in list(enumerate(self.categories.get(name, ())))[1:]:
                terms.append((f"{name}={level or '(other)'}", place, code))
        self._places = np.array([place for _, place, _ in terms], np.int64)
        self._codes = np.array([code for _, _, code in terms])
        self.terms = [name for name, _, _ in terms] + [
            f"{shape}{wave.harmonic}({wave.cycle})"
            for wave in self.waves
            for shape in ("sin", "cos")
        ]
        """Without the intercept."""
        self.least_variance: Floats = np.concatenate(
            (LEVEL_VARIANCE * (self._codes > 0), np.full(2 * len(self.waves), WAVE_VARIANCE))
        )

    def code_of(self, feature: str, level: str) -> float:
        levels = self.categories[feature]
        texts = (*spellings(level), OTHER)
        return next((levels.index(text) for text in texts if text in levels), np.nan)

    def rows_of(self, readings: Readings) -> Floats:
        """Each value, and then its row."""
        rows = np.full((len(readings.rows), 1 + self.row_width), np.nan)
        rows[:, :1] = readings.values
        if readings.features is not None:
            rows[:, 1 : 1 + len(self.features)] = readings.features
        if self.waves and readings.times is not None:
            rows[:, -1] = readings.times
        return rows

    def expand(self, rows: Floats) -> Floats:
        """Shape (rows, terms)."""
        cells = rows[:, self._places]
        if self.categories:
            cells = np.where(np.isnan(self._codes) | np.isnan(cells), cells, cells == self._codes)
        if not self.waves:
            return cells
        periods = np.array([wave.period for wave in self.waves])
        angles = rows[:, -1:] % periods * (2 * np.pi / periods)
        pairs = np.stack((np.sin(angles), np.cos(angles)), axis=2)
        return np.concatenate((cells, pairs.reshape(len(rows), 2 * len(periods))), axis=1)
