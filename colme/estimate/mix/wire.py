"""A message's bytes: an origin and a unit in double precision, and the topics in single.

Measured from that origin and in that unit, the topics lose nothing that matters on any scale.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from colme.estimate.algorithm import Field
from colme.estimate.mix.median import median
from colme.estimate.mix.topics import (
    MAX_EVIDENCE,
    MAX_TALLY,
    MAX_WEIGHT,
    WEIGHTS,
    WIDTH,
    Fleet,
    over,
    pack,
    unpack,
)
from colme.protocol import limits
from colme.protocol.arrays import Array, Floats

WIRE_TYPE = "<f4"
MAX_AGE = 30
MAX_RATIO = 10_000
MAX_LOG_COUNT = 35
MAX_UNIT = 2 * limits.MAX_MEAN
# These leave room in single precision to change a message to its receiver's unit.
MAX_UNITS = 2.0**30
MAX_UNIT_RATIO = 2.0**20

_SHARE, _WEIGHT = (0, 1), (0, MAX_WEIGHT)
_CENTRE, _VARIANCE = (-MAX_UNITS, MAX_UNITS), (-(MAX_UNITS**2), MAX_UNITS**2)
_TALLY = (-MAX_EVIDENCE, MAX_EVIDENCE), (-MAX_TALLY, MAX_TALLY), (0, MAX_TALLY)
_BOUNDS = (
    (_SHARE, (0, MAX_AGE), (0, 2 * limits.MAX_AGENTS), _SHARE, *_TALLY),
    (_SHARE, _SHARE, _SHARE),
    (_SHARE, _SHARE, (-1, 1), _SHARE),
    (_SHARE, (0, MAX_RATIO)),
    (_WEIGHT, (0, 0), (-1, 1), (0, MAX_LOG_COUNT), (0, MAX_LOG_COUNT**2), _CENTRE),
    (_WEIGHT, _CENTRE, _VARIANCE),
)
LOW, HIGH = (pack([[pair[end] for pair in topic] for topic in _BOUNDS], 1) for end in (0, 1))

FLOOR = np.where((LOW == 0) & (HIGH > 0), 0, -np.inf)
"""What no mean of messages lies below, in any frame."""


class Frame(NamedTuple):
    origin: Floats
    unit: Floats
    """0 where the sender knows of no spread at all."""


def fields(dimensions: int) -> tuple[Field, Field]:
    low, high = (np.tile(bound[:, 0], dimensions).tolist() for bound in (LOW, HIGH))
    weights = (WIDTH * np.arange(dimensions)[:, None] + WEIGHTS).ravel()
    frame_low, frame_high = [-limits.MAX_MEAN, 0], [limits.MAX_MEAN, MAX_UNIT]
    return (
        Field("frame", 2 * dimensions, frame_low * dimensions, frame_high * dimensions),
        Field("topics", len(low), low, high, dtype=WIRE_TYPE, counts=weights.tolist()),
    )


def encode(numbers: Floats, agents: int) -> Mapping[str, Array]:
    """The outbox for (WIDTH, rows), which is overwritten."""
    fleet = unpack(numbers)
    origin = fleet.whole.centre.clip(-limits.MAX_MEAN, limits.MAX_MEAN)
    unit = np.sqrt(np.abs(fleet.whole.variance) + fleet.spread.variance).clip(0, MAX_UNIT)
    unit *= unit > 1e-70
    for centres in (fleet.whole.centre, fleet.parts.centre):
        centres -= origin
    rescale(fleet, 1 / np.maximum(unit, 1e-70), 0)
    topics = np.ascontiguousarray(np.clip(numbers, LOW, HIGH, out=numbers).T, WIRE_TYPE)
    frame = np.column_stack((origin, unit))
    return {"frame": frame.reshape(agents, -1), "topics": topics.reshape(agents, -1)}


def to_common_frame(messages: Array, origins: Floats, units: Floats) -> Frame:
    """Put (WIDTH, links, rows) into each row's median frame, in place."""
    fleet = unpack(messages)
    frame = Frame(median(origins, fleet.whole.weight > 0), median(units, units > 0))
    factor = np.minimum(over(units, frame.unit), MAX_UNIT_RATIO)
    shift = over(origins - frame.origin, frame.unit).clip(-MAX_UNITS, MAX_UNITS)
    rescale(fleet, factor.astype(WIRE_TYPE), shift.astype(WIRE_TYPE))
    return frame


def rescale(fleet: Fleet, factor: Array, shift: Array | float) -> None:
    """As if every sample were multiplied by `factor`, and then had `shift` added."""
    for lengths in (fleet.whole.centre, fleet.parts.centre, fleet.whole.covariance):
        lengths *= factor
    for centres in (fleet.whole.centre, fleet.parts.centre):
        centres += shift
    square = factor * factor
    for variances in (fleet.spread.variance, fleet.whole.variance, fleet.parts.variance):
        variances *= square
