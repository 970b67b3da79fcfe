"""Which moments of a live run's past are kept: all recent ones, and ever fewer of the older."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

RECENT_SECONDS = 64.0
KEPT_A_DOUBLING = 32


def kept(times: ArrayLike, now: float) -> NDArray[np.bool_]:
    """The last moment of each span, where spans double in length as their age does.

    What is kept grows as the logarithm of the age. Times must be in order.
    """
    moments = np.asarray(times, float)
    ages = now - moments
    spans = 2 ** np.floor(np.log2(np.maximum(ages, RECENT_SECONDS) / KEPT_A_DOUBLING))
    is_last = moments // spans != np.append(moments[1:], now + spans[-1:]) // spans
    is_kept: NDArray[np.bool_] = is_last | (ages < RECENT_SECONDS)
    return is_kept
