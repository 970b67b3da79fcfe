"""Correcting the guesses in a gap by what has been learnt since."""

import numpy as np

from colme.estimate.algebra import dot
from colme.estimate.tracking.history import FILLED
from colme.estimate.tracking.leads import EXPECTED, FORECAST, between
from colme.estimate.tracking.own import NEVER
from colme.estimate.tracking.rows import Rows, Rules
from colme.estimate.tracking.state import TINY
from colme.protocol.arrays import Bools, Floats, Ints

_DISTANCES = np.arange(1, 25)
_SHARES = between(_DISTANCES.astype(np.float64))


def _variances(rows: Rows, which: Ints, kind: int) -> tuple[Floats, Floats]:
    """Of the error at each lead, and how much of a reading lasts over each of _DISTANCES.

    As in an autoregression, the more a lead explains, the more the series remembers.
    """
    variances = np.maximum.accumulate(rows.leads.error[which, :, kind] ** 2 + TINY, axis=1)
    return variances[:, None], np.sqrt(np.maximum(1 - variances @ _SHARES.T / variances[:, -1:], 0))


def _move(rows: Rows, rules: Rules, which: Ints, steps: Ints, by: Floats) -> None:
    history, own = rows.history, rows.own
    cells = which[:, None], steps % history.length, FILLED
    before = history.guesses[cells]
    after = own.readable(own.scale.bend(before, which) + by, rules.low, rules.high, which)
    history.guesses[cells] = np.where(by != 0, after, before)


def close_gaps(
    rows: Rows, rules: Rules, step: int, since: Floats, ends: Bools, surprise: Floats, kind: int
) -> None:
    """For these series, the gap `since` a step `ends` with a surprise to one `kind` of guess."""
    which = np.flatnonzero(ends & (since < step - 1) & (since > NEVER))
    if not len(which):
        return
    gap, back = step - since[which, None], _DISTANCES[: rows.history.length - 1]
    variances, memory = _variances(rows, which, kind)
    then, now = (dot(between(np.maximum(lead, 1)), variances) for lead in (gap - back, gap))
    gain = memory[:, : len(back)] * then / now * (back < gap)
    _move(rows, rules, which, step - back, gain * surprise[which, None])


def lasting(rows: Rows, distances: Ints) -> Floats:
    """Shape (series, distances): how much of what is known of a step says of a later one."""
    memory = _variances(rows, np.arange(len(rows.now)), FORECAST)[1]
    return memory[:, np.clip(distances, 1, len(_DISTANCES)) - 1]


def fill_in(rows: Rows, rules: Rules, step: int, last: int, which: Ints, values: Floats) -> None:
    """Late readings take their place, and draw the guesses on both sides towards them."""
    history, scale = rows.history, rows.own.scale
    place = step % history.length
    surprise = scale.bend(values, which) - scale.bend(history.guesses[which, place, FILLED], which)
    surprise = np.where(np.isnan(history.values[which, place]), np.nan_to_num(surprise), 0)
    history.values[which, place] = values
    memory = _variances(rows, which, EXPECTED)[1]
    for steps in (step - _DISTANCES, step + _DISTANCES):
        if len(steps := steps[(steps <= last) & (steps > last - history.length)]):
            empty = np.isnan(history.values[which[:, None], steps % history.length])
            gain = memory[:, : len(steps)] * np.logical_and.accumulate(empty, axis=1)
            _move(rows, rules, which, steps, gain * surprise[:, None])
