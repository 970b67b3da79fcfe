"""Counters and angles, as plain series on their way in and as themselves on their way out."""

import numpy as np

from colme.estimate.families.angles import arc
from colme.estimate.families.kinds import increases
from colme.protocol.arrays import Array, Floats, Ints
from colme.protocol.readings import Readings

TURNS = 3600
"""Added to angles, so that none is near 0, where predictions of a positive series stop."""
ANGLE_MEMORY = 100


def plain(kind: str, rows: Ints, values: Floats, memory: Floats) -> Floats:
    """`memory` has three numbers a series, which start as NaN. What cannot be told is NaN."""
    if kind == "counter":
        return increases(Readings(rows, values[:, None]), memory[:, None])[:, 0]
    if kind != "angle":
        return values
    unwrapped = np.full(len(values), np.nan)
    for place in np.flatnonzero(np.abs(values) <= 360):
        middle, count, _ = np.nan_to_num(memory[rows[place]])
        middle, count = middle if count else values[place] + TURNS, min(count + 1, ANGLE_MEMORY)
        unwrapped[place] = middle + arc(values[place] - middle)
        memory[rows[place], :2] = middle + (unwrapped[place] - middle) / count, count
    return unwrapped


def as_bearings(figures: Array) -> Array:
    """On the last axis are an angle, the ends of its interval, and any further angles.

    The ends stay on either side of it, and so may lie beyond 0 or 360.
    """
    bearings: Array = figures % 360
    bearings[..., 1:3] = figures[..., 1:3] + (bearings - figures)[..., :1]
    return bearings
