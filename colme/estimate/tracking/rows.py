"""All that tracking remembers: of each series, and of the fleet."""

from typing import NamedTuple

import numpy as np

from colme.estimate.tracking.blur import Heard, Voice
from colme.estimate.tracking.faults import Faults
from colme.estimate.tracking.grid import Grid
from colme.estimate.tracking.habits import Shapes
from colme.estimate.tracking.history import History
from colme.estimate.tracking.leads import LEADS, Leads
from colme.estimate.tracking.own import NEVER, OwnPast
from colme.estimate.tracking.regressors import Regressors
from colme.estimate.tracking.signals import SIGNALS, Implied, Loadings, Signals
from colme.estimate.tracking.state import Part
from colme.protocol.arrays import Ints


class Rules(NamedTuple):
    level: float = 0.95
    history: int = 1000
    """How many steps are kept."""
    low: float = -np.inf
    high: float = np.inf
    """With `low`, the range of valid readings."""

    @property
    def range(self) -> tuple[float, float]:
        return self.low, self.high


class Rows(Part):
    """Every array has the series on its first axis."""

    def __init__(self, keys: Ints, grid: Grid, regressors: Regressors, rules: Rules) -> None:
        series = len(keys)
        self.own = OwnPast(series, grid, regressors)
        # Any numbers that differ between series will do, and these need no generator.
        noise = np.sin(np.outer(keys % 100_003 + 1, np.arange(1, SIGNALS + 1) ** 0.5) * 1e3)
        self.loadings = Loadings(0.15 * noise)
        self.voice = Voice(0.15 * noise)
        self.implied = Implied(series, len(grid.seasons))
        self.leads = Leads(series, regressors, rules.level)
        self.faults = Faults(series)
        self.history = History(series, rules.history)
        self.guided = np.full(series, NEVER)
        """The last step with a reading of its own or of a peer."""
        self.now = np.full((series, 3), np.nan)
        """Its level at the last step, and an interval."""


class Fleet(Part):
    """What follows from the sums, with the exact terms of this node in place of those it told."""

    def __init__(self, grid: Grid, regressors: Regressors) -> None:
        self.signals = Signals()
        self.heard = Heard()
        self.shapes = Shapes(1, grid.season_phases, grid.season_steps)
        self.priors = np.tile(regressors.rules[:3], (len(LEADS), 1, 1))
        self.steps = np.zeros(2, np.int64)
        """How many steps there have been, and the number of the last."""
        self.distrust = np.zeros(1)
        """1 after sums that cannot be true, and fading."""
