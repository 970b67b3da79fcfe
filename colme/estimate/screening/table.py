"""The means of whole streams, without the samples that their agents would set aside."""

from statistics import NormalDist

import numpy as np

from colme.estimate.bounds import ValidRange
from colme.estimate.screening.rule import (
    LOUD_END,
    RANGES,
    Surroundings,
    contradicted,
    extent_of,
)
from colme.estimate.screening.screen import OPENING, Screen
from colme.estimate.stage import Stage
from colme.estimate.statistic import Moments
from colme.protocol.arrays import Bools, Floats, Ints
from colme.protocol.readings import Readings

# The tail grows with each value that it takes in, and soon stops.
PASSES = 3


def kept_means(
    values: Floats, offsets: Ints, valid: ValidRange | None, *, glitches: bool, restarts: bool
) -> Floats:
    """Stream i is values[offsets[i]:offsets[i + 1]]. One with nothing left has the mean NaN."""
    if valid:
        allowed = valid.holds(values)
        values, offsets = values[allowed], np.append(0, np.cumsum(allowed))[offsets]
    streams = np.split(values, offsets[1:-1])
    if glitches and len(values):
        streams = _screened(streams, restarts=restarts)
    nothing = np.full(values.shape[1], np.nan)
    return np.array([s[0] + (s - s[0]).mean(axis=0) if len(s) else nothing for s in streams])


def _screened(streams: list[Floats], *, restarts: bool) -> list[Floats]:
    """One fleet's streams. What its agents would gossip of its tail is worked out directly."""
    kept, fleet = list(streams), _unknown(streams[0])
    for _ in range(PASSES):
        suspect = _may_have_glitches(streams, fleet)
        if not suspect.any() and fleet.step.any():
            return streams
        kept = [
            kept_of(stream, fleet, restarts=restarts) if is_suspect else stream
            for stream, is_suspect in zip(streams, suspect, strict=True)
        ]
        fleet = _surroundings(kept) if len(streams) > 1 else fleet
    return kept


def _unknown(stream: Floats) -> Surroundings:
    return Surroundings(*np.zeros((3, stream.shape[1])))


def _surroundings(streams: list[Floats]) -> Surroundings:
    fleet = _unknown(streams[0])
    if not (streams := [stream for stream in streams if len(stream)]):
        return fleet
    counts, values = np.array([[len(stream)] for stream in streams]), np.concatenate(streams)
    starts = counts.cumsum() - counts[:, 0]
    offsets = values - values[starts].repeat(counts[:, 0], axis=0)
    shifts = np.add.reduceat(offsets, starts) / counts
    squares = np.add.reduceat(offsets**2, starts) - counts * shifts**2
    jumps = np.diff(values, axis=0, prepend=values[:1]) != 0
    changes, steps = np.add.reduceat(1.0 * jumps, starts) - jumps[starts], counts[:, 0] - 1
    for axis, means in enumerate((values[starts] + shifts).T):
        fleet.centre[axis] = np.median(means)
        fleet.spread[axis] = _deviation(means)
        if (varies := squares[:, axis] > 0).any():
            sizes = np.log(squares[varies, axis] / steps[varies]) / 2
            loudest = np.exp(np.median(sizes) + LOUD_END * np.sqrt(2 / np.pi) * _deviation(sizes))
            fleet.step[axis] = loudest / np.sqrt(np.mean(changes[varies, axis] / steps[varies]))
    return fleet


def _deviation(values: Floats) -> float:
    return float(np.median(np.abs(values - np.median(values)))) / NormalDist().inv_cdf(0.75)


class _Collected(Stage):
    def __init__(self, stream: Floats) -> None:
        self.parts, self._settled = [stream[:0]], 1

    def add_series(self, readings: Readings) -> None:
        self.parts.append(readings.values)

    def readmit(self, readings: Readings, since: float) -> None:
        self.add_series(readings)

    def restart(self, rows: Bools, *, drifted: bool) -> None:
        self._settled = len(self.parts) if drifted else self._settled
        del self.parts[self._settled :]


def kept_of(stream: Floats, fleet: Surroundings | None = None, *, restarts: bool) -> Floats:
    """The samples that count at the stream's end, those of earlier levels included."""
    screen = Screen(Moments(1, stream.shape[1]), restarts=restarts)
    screen.after = collected = _Collected(stream)
    screen.review(Surroundings(*(part[None] for part in fleet or _unknown(stream))))
    screen.add_series(Readings.of(0, stream))
    return np.concatenate(collected.parts)


def _may_have_glitches(streams: list[Floats], fleet: Surroundings) -> Bools:
    """Most streams agree at first and then stay near, which all can be checked for at once."""
    lengths, values = np.array([len(stream) for stream in streams]), np.concatenate(streams)
    suspect, filled = np.zeros(len(streams), bool), np.flatnonzero(lengths)
    ends = lengths.cumsum()[filled]
    starts = ends - lengths[filled]
    places = starts[:, None] + np.arange(min(OPENING, lengths.max() + 1))
    present = (places < ends[:, None])[..., None]
    opening = np.where(present, values.take(places, axis=0, mode="clip"), np.nan)
    low, high, _, _ = extent_of(opening)
    beyond = np.maximum(
        np.maximum.reduceat(values, starts) - high, low - np.minimum.reduceat(values, starts)
    )
    strays = (beyond > RANGES * np.maximum(high - low, fleet.step)).any(axis=1)
    suspect[filled] = strays | contradicted(opening, fleet).any(axis=1)
    return suspect
