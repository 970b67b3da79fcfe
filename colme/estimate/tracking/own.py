"""What a series knows of its own past, and the regressors that follow from it."""

import numpy as np

from colme.estimate.tracking.grid import Grid
from colme.estimate.tracking.habits import Levels, Shapes
from colme.estimate.tracking.leads import LEADS
from colme.estimate.tracking.regressors import STEP, UNREST, VALUE, Regressors
from colme.estimate.tracking.scale import Scale
from colme.estimate.tracking.state import ALL, Part, fade
from colme.protocol.arrays import Bools, Floats, Ints

RESIDUAL_RATE = 0.05
NEVER = -1e15
LARGEST_READING = 1e30


class OwnPast(Part):
    def __init__(self, series: int, grid: Grid, regressors: Regressors) -> None:
        self.scale = Scale(series)
        self.shapes = Shapes(series, grid.season_phases, grid.season_steps)
        self.levels = Levels(series, min(grid.season_steps, default=1))
        self.origin = np.zeros((series, regressors.origin_width))
        """All that was known at the last reading."""
        self.origin[:, STEP], self.origin[:, UNREST] = NEVER, 1
        self.recent = np.repeat(self.origin[:, None], LEADS[-1], axis=1)
        """The origin as it was at each of the last steps, in a ring."""

    @property
    def started(self) -> Bools:
        return self.levels.count > 0

    @property
    def known(self) -> Bools:
        """Whether there is a scale on which to compare it with others."""
        return (self.scale.count >= 3) & (self.scale.variance > 0)

    def readable(self, bent: Floats, low: float, high: float, rows: Ints | slice = ALL) -> Floats:
        """As readings, which keep to the valid range, and to 0 or more if they always have."""
        lows = np.maximum(np.where(self.scale.least[rows] >= 0, 0, -LARGEST_READING), low)
        readings = np.maximum(self.scale.unbend(bent, rows), lows[:, None])
        readings = np.minimum(readings, min(high, LARGEST_READING))
        return np.where(self.started[rows, None], readings, np.nan)

    def origins(self, step: int) -> Floats:
        """As of each lead ago, and then the present one."""
        earlier = self.recent[:, (step - LEADS) % LEADS[-1]]
        return np.concatenate([earlier, self.origin[:, None]], axis=1)

    def follow(self, step: int, readings: Floats, which: Bools) -> None:
        """Start predictions from these readings, and learn nothing from them."""
        self.origin[which, VALUE], self.origin[which, STEP] = readings[which], step
        self.origin[which, -2:] = 0

    def learn(
        self,
        step: int,
        phases: Ints,
        readings: Floats,
        which: Bools,
        sound: Bools,
        seasons: tuple[Floats, Floats],
        residual: Floats,
        unrest: Floats,
    ) -> None:
        """Levels follow `which` readings, and the scale and shapes learn from `sound` ones.

        `seasons` has its own shapes and the fleet's, and `residual` is against its peers.
        """
        origin, levels, weight = self.origin, self.levels, which.astype(np.float64)
        before = np.where(self.started, origin[:, VALUE], readings)
        bent = self.scale.bend(np.column_stack([readings, before]))
        steps = np.where(self.started & which, step - origin[:, STEP], 1)
        season = seasons[0][:, : len(phases)].sum(axis=1)
        levels.learn(bent[:, 0] - bent[:, 1], steps, season, weight)
        weight = weight * sound
        self.shapes.learn(phases, -levels.apart[:, 2], weight)
        self.scale.learn(readings, before, weight)
        usual_residual = origin[:, -1].copy()
        fade(usual_residual, residual, RESIDUAL_RATE)
        known = (levels.apart, levels.drift, levels.season, *seasons, residual, usual_residual)
        new = np.column_stack([readings, np.full(len(origin), step), unrest, *known])
        origin[which] = new[which]

    def close(self, step: int) -> None:
        self.recent[:, step % LEADS[-1]] = self.origin
