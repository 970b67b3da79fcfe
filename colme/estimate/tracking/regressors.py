"""What a prediction is made from. All is measured from the last reading, the *origin*."""

import numpy as np

from colme.protocol.arrays import Floats

DAMPING = 0.98
"""How much of a drift lasts from one step to the next."""
VALUE, STEP, UNREST = range(3)
"""The first columns of an origin. The regressors that were known then follow."""
_BEFORE, _QUICK, _CYCLE, _SLOW, _CYCLE_DRIFT, _DRIFT, _QUICK_SEASON, _SHAPES = range(8)


class Regressors:
    """In order: the series' own past, the fleet's past, and the fleet's present."""

    def __init__(self, seasons: int) -> None:
        shapes = seasons + (seasons > 0)
        self._known = _SHAPES + shapes
        self._own = own = self._known + shapes
        self.origin_width = 3 + self._known + 3
        self.implied, self.common = own + 4, own + 5
        """What peers imply, and how wrong their forecasts at this lead have just proved."""
        self.widths = (own, own + 4, own + 6)
        """How many regressors each of the three regressions uses."""

        one = np.eye(own + 6)
        then, now = (one[start : start + seasons].sum(axis=0) for start in (_SHAPES, self._known))
        implied, residual, usual_residual = one[self.implied], one[own + 1], one[own + 2]
        smooth = 0.3 * one[_QUICK] + 0.1 * one[_CYCLE] + 0.3 * one[_DRIFT]
        smooth += 0.7 * now - 0.4 * then - 0.2 * one[_QUICK_SEASON]
        guided = implied + 0.35 * residual + 0.4 * usual_residual
        self.rules: Floats = np.array(
            [
                smooth,
                smooth,
                0.3 * (smooth + 0.7 * one[self.common]) + 0.7 * guided,
                guided,
                np.zeros(own + 6),
                one[_DRIFT],
                one[_CYCLE] + now,
                now - then,
            ]
        )
        """The candidates: where the three regressions start, then rules that never change."""
        self.need_present = self.rules[:, self.implied] != 0

    def at(self, origins: Floats, lead: Floats, shapes: Floats, fleet_shape: Floats) -> Floats:
        """For origins of shape (series, any, origin_width). The fleet's present is left at 0."""
        known, own = self._known, self._own
        x = np.zeros((*lead.shape, own + 6))
        x[..., :known] = origins[..., 3 : 3 + known]
        x[..., _CYCLE_DRIFT : _DRIFT + 1] *= ((1 - DAMPING**lead) / (1 - DAMPING))[..., None]
        x[..., known:own] = shapes[:, None]
        x[..., own : own + 3] = origins[..., 3 + known :]
        x[..., own + 3] = fleet_shape[:, None]
        return x
