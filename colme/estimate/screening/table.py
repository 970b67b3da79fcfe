"""The means of whole streams, without the samples that their agents would set aside."""

import numpy as np

from colme.estimate.screening.rule import RANGES, ValidRange, contradicted, extent_of
from colme.estimate.screening.screen import OPENING, Held, Kept, Screen
from colme.protocol.arrays import Bools, Floats, Ints


def kept_means(
    values: Floats, offsets: Ints, valid: ValidRange | None, *, glitches: bool, restarts: bool
) -> Floats:
    """Stream i is values[offsets[i]:offsets[i + 1]]. One with nothing left has the mean NaN."""
    if valid:
        allowed = valid.holds(values)
        values, offsets = values[allowed], np.append(0, np.cumsum(allowed))[offsets]
    streams = np.split(values, offsets[1:-1])
    if glitches and len(values):
        for agent in np.flatnonzero(_may_have_glitches(values, offsets)):
            streams[agent] = kept_of(streams[agent], restarts=restarts)
    nothing = np.full(values.shape[1], np.nan)
    return np.array([s[0] + (s - s[0]).mean(axis=0) if len(s) else nothing for s in streams])


def kept_of(stream: Floats, *, restarts: bool) -> Floats:
    """The samples that count at the stream's end, those of earlier levels included."""
    parts = [stream[:0]]
    # Only the opening just before it can be kept in error, and that is one decision.
    for decision in Screen(1, stream.shape[1], restarts=restarts).take(0, stream):
        if isinstance(decision, Kept):
            parts.append(decision.values)
        elif isinstance(decision, Held):
            parts.append(np.tile(decision.value, (decision.copies, 1)))
        elif not decision.changed:
            parts.pop()
    return np.concatenate(parts)


def _may_have_glitches(values: Floats, offsets: Ints) -> Bools:
    """Most streams agree at first and then stay near, which all can be checked for at once."""
    suspect = np.zeros(len(offsets) - 1, bool)
    filled = np.flatnonzero(np.diff(offsets))
    starts, ends = offsets[filled], offsets[filled + 1]
    places = starts[:, None] + np.arange(min(OPENING, (ends - starts).max() + 1))
    present = (places < ends[:, None])[..., None]
    opening = np.where(present, values.take(places, axis=0, mode="clip"), np.nan)
    low, high, _, _ = extent_of(opening)
    beyond = np.maximum(
        np.maximum.reduceat(values, starts) - high, low - np.minimum.reduceat(values, starts)
    )
    strays = (beyond > RANGES * (high - low)).any(axis=1)
    suspect[filled] = strays | contradicted(opening).any(axis=1)
    return suspect
