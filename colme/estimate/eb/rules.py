"""eb-colme's three ways to read a prior, and how far an agent trusts each.

Stein's formula estimates, without the truth, the share of the squared error that a move saves:
2 · pull − move². Agents average it by gossip, and move only as far as that average justifies.
"""

from typing import NamedTuple

import numpy as np

from colme.estimate.algorithm import Field
from colme.estimate.eb.bins import Likelihood, Masses, Reading
from colme.protocol.arrays import Floats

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
