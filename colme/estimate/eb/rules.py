"""eb-colme's three ways to read a prior, and how far an agent trusts each.

Stein's formula estimates, without the truth, the share of the squared error that a move saves:
2 · pull − move². Agents average it by gossip, and move only as far as that average justifies.
"""

from typing import NamedTuple

import numpy as np

from colme.estimate.algorithm import Field, Inbox, Summary
from colme.estimate.eb.bins import Likelihood, Masses, Reading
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


MAX_MOVE = 3.0
# Agents count by their squared error, as they do in the total, but none by more than this.
MAX_WEIGHT = 10.0
MAX_TALLY = 1000.0
SHARP_FLOOR = 4e-5
# A class too small to show in the tally is pulled no further than this towards a large one.
SHARP_REACH = 0.87
FEW_SAMPLES = 4

# Each is a ramp: 0 up to the first value, and 1 from the second.
WORTH_MOVING = (0.02, 0.3)
CONCENTRATED = (0.62, 0.72)
EXACT_CLASSES = (0.81, 0.91)
SAMPLES_TO_SHARPEN = (60.0, 120.0)


class Moves(NamedTuple):
    """Moves from the sample mean, in standard errors."""

    plain: Floats
    cautious: Floats
    """By the prior's square root, which gives small classes more than their share."""
    sharp: Floats
    """By the prior's fourth power, which undoes the blur that EM is slow to remove."""


def tally_field(dimensions: int) -> Field:
    """A tally is a weight, and that weight times the savings of the plain and sharp moves."""
    low = [0, -MAX_TALLY, -MAX_TALLY] * dimensions
    return Field("tally", 3 * dimensions, low, MAX_TALLY)


def read_prior(
    prior: Masses, likelihood: Likelihood, witnesses: Floats, weight: Floats
) -> tuple[Moves, Floats]:
    """Each rule's move and the agent's own tally, for a prior made by so many agents."""
    peaks = prior * (1 / prior.max(axis=1, keepdims=True))
    peaks *= peaks
    peaks *= peaks
    peaks += SHARP_FLOOR
    plain, cautious, sharp = (
        _capped(likelihood.read(masses)) for masses in (prior, np.sqrt(prior), peaks)
    )
    # Where few agents lie near, the prior is partly this agent's own echo, which saves nothing.
    echo = likelihood.grip / np.maximum(witnesses * likelihood.mass(prior), 1)
    plain_saving = 2 * (plain.pull - echo) - plain.move**2
    sharp_saving = 2 * sharp.pull - sharp.move**2
    weight = likelihood.fit * np.minimum(weight, MAX_WEIGHT)
    tally = np.column_stack([weight, weight * plain_saving, weight * sharp_saving])
    return Moves(plain.move, cautious.move, sharp.move), tally.clip(-MAX_TALLY, MAX_TALLY)


def blend(moves: Moves, tally: Floats, count: Floats) -> Floats:
    """The move to make, given the neighbours' mean tally and the agent's own count."""
    plain_saving, sharp_saving = (tally[:, 1:] / np.maximum(tally[:, :1], 1e-12)).T
    # Only a concentrated prior pulls hard enough to harm a small class.
    caution = _ramp(plain_saving, CONCENTRATED)
    usual = moves.plain + caution * (moves.cautious - moves.plain)
    usual *= _ramp(plain_saving, WORTH_MOVING)
    sharpness = caution * _ramp(sharp_saving, EXACT_CLASSES) * _ramp(count, SAMPLES_TO_SHARPEN)
    move = usual + sharpness * (SHARP_REACH * moves.sharp - usual)
    # The mean of a few samples may be far from normal, which all of the above assumes.
    damped: Floats = move / (1 + (FEW_SAMPLES / count) ** 2)
    return damped


def _capped(reading: Reading) -> Reading:
    free = np.abs(reading.move) < MAX_MOVE
    return Reading(reading.move.clip(-MAX_MOVE, MAX_MOVE), reading.pull * free)


def _ramp(values: Floats, ends: tuple[float, float]) -> Floats:
    return ((values - ends[0]) / (ends[1] - ends[0])).clip(0, 1)
