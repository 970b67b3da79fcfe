"""How eb-colme's agents learn the scale of their data, and agree on the width of a bin."""

from typing import NamedTuple

import numpy as np

from colme.estimate.algorithm import Field, Inbox, Summary
from colme.protocol.arrays import Floats, Ints

BORROWED_SAMPLES = 10
MAX_BORROWED_RATIO = 10
OWN_SHARE = 0.2
BINS_PER_ERROR = 3
# Finer bins would make the circle too small for an agent that has just joined.
MAX_BINS_PER_DEVIATION = 64
MAX_LEVEL = 200
# Agents lean this far towards their neighbours' level, so that a close call goes one way for all.
LEANING = 0.25


class Scale(NamedTuple):
    """What is usual around each agent, by geometric means. Shapes are (K, D)."""

    samples: Floats
    error: Floats
    level: Ints
    """A bin is 2^level wide."""
    message: Floats


def scale_fields(dimensions: int) -> tuple[Field, Field]:
    """A scale is a weight, and that weight times the logarithms of deviation and count."""
    low = [0, -MAX_LEVEL, 0] * dimensions
    high = [1, MAX_LEVEL, MAX_LEVEL] * dimensions
    return (
        Field("scale", 3 * dimensions, low, high),
        Field("level", dimensions, -MAX_LEVEL, MAX_LEVEL, dtype="<i2"),
    )


def steadied_deviation(own: Summary, inbox: Inbox) -> Floats:
    """The sample deviation, with a few samples' worth of the neighbours' variance mixed in."""
    peers = inbox.neighbours()
    measured = (peers.count >= 2)[:, None].astype(np.float64)
    witnesses = inbox.total(measured)
    theirs = inbox.total(measured * peers.deviation**2) / np.maximum(witnesses, 1)
    variance = own.deviation**2
    # A precise stream stays precise among noisy ones, but a run of equal values proves little.
    theirs = np.where(variance > 0, np.minimum(theirs, MAX_BORROWED_RATIO * variance), theirs)
    borrowed = BORROWED_SAMPLES * (witnesses > 0)
    freedom = np.maximum(own.count - 1, 0)[:, None]
    pooled = (freedom * variance + borrowed * theirs) / np.maximum(freedom + borrowed, 1)
    deviation: Floats = np.sqrt(pooled)
    return deviation


def agree_on_scale(count: Floats, deviation: Floats, inbox: Inbox) -> Scale:
    """Mix each agent's own scale into what it hears. One whose deviation is 0 only relays."""
    voting = deviation > 0
    own = np.ones((*deviation.shape, 3))
    own[..., 1] = np.log2(np.where(voting, deviation, 1)).clip(-MAX_LEVEL, MAX_LEVEL)
    own[..., 2] = np.log2(count)
    degree = np.maximum(inbox.degree, 1)[:, None]
    heard = (inbox.received_total("scale") / degree).reshape(own.shape)
    message = (1 - OWN_SHARE) * heard + OWN_SHARE * voting[..., None] * own
    message = message.clip([0, -MAX_LEVEL, 0], [1, MAX_LEVEL, MAX_LEVEL])

    logarithms = (message[..., 1:] / np.maximum(message[..., :1], 1e-12)).clip(
        -MAX_LEVEL, MAX_LEVEL
    )
    log_deviation, log_count = logarithms[..., 0], logarithms[..., 1]
    log_error = log_deviation - log_count / 2
    wish = np.maximum(
        log_error - np.log2(BINS_PER_ERROR), log_deviation - np.log2(MAX_BINS_PER_DEVIATION)
    )
    lean = (inbox.received_total("level") / degree - wish).clip(-LEANING, LEANING)
    level = np.rint(wish + lean).clip(-MAX_LEVEL, MAX_LEVEL).astype(np.int64)
    return Scale(np.exp2(log_count), np.exp2(log_error), level, message)
