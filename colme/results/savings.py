"""Measuring the gain from the scores that agents keep."""

import math

import numpy as np

from colme.estimate.student import student_quantile
from colme.protocol.arrays import Floats
from colme.results.gain import Gain

# Above the usual 95%, since the error is itself estimated, from scores with heavy tails.
CONFIDENCE = 0.99
ROUNDING = 1e-9


def gain_of(saved: Floats, alone: Floats) -> Gain:
    """From each agent's squared error, saved and alone.

    Agents' streams are independent, so their scatter around the common ratio gives its error.
    """
    scored = np.isfinite(saved) & np.isfinite(alone) & ((alone > 0) | (saved != 0))
    # Sorted, so that the last digit does not depend on which node hosts whom.
    order = np.flatnonzero(scored)[np.lexsort((saved[scored], alone[scored]))]
    saved, alone = saved[order], alone[order]
    if not (total := alone.sum()) > 0:
        return Gain()
    if np.abs(saved).sum() <= ROUNDING * total:
        return Gain(saved=0, low=0, high=0)
    with np.errstate(all="ignore"):
        share, weight = float(saved.sum() / total), alone / total
        # The jackknife, since one agent may be most of the total.
        error = float(np.sqrt(np.square((saved / total - share * weight) / (1 - weight)).sum()))
    if not math.isfinite(share):
        return Gain()
    if not math.isfinite(error):
        return Gain(saved=min(share, 1))
    freedom = max(1 / np.square(weight).sum() - 1, 1)
    whole = np.floor(freedom) + np.arange(2)
    reach = error * float(np.interp(freedom, whole, student_quantile(CONFIDENCE, whole)))
    # No more than all of the error can be saved, whatever the noise says.
    best = min(share, 1)
    return Gain(saved=best, low=best - reach, high=min(share + reach, 1))
