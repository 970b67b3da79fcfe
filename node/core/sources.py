"""An experiment's samples. Each depends on the seed, the agent and the round, and nothing else."""

import math
from typing import Protocol

import numpy as np

from colme.protocol import randomness
from colme.protocol.arrays import Array, Floats, Ints, from_column, ids_from
from colme.protocol.control import Assignment
from colme.protocol.pacing import rows_through
from colme.protocol.randomness import Purpose
from colme.protocol.readings import Readings
from colme.settings.experiment import Settings

# Small nodes draw many rounds at once, to spread NumPy's cost for each call.
BLOCK_VALUES = 4096


class Truth:
    """The hosted agents' true means. They serve sources and metrics, never an algorithm."""

    def __init__(self, settings: Settings, assignment: Assignment) -> None:
        self._before = from_column(assignment.truth, settings.dimensions)
        self._after = from_column(assignment.truth_after, settings.dimensions)
        self._change_round = settings.stream.change_round

    def over(self, rounds: Ints) -> Floats:
        """Broadcasts to (rounds, K, D)."""
        if self._change_round is None:
            return self._before
        return np.where(rounds[:, None, None] >= self._change_round, self._after, self._before)


class Source(Protocol):
    def at(self, round_number: int) -> Readings:
        """The round's readings, by ascending row."""


class Synthetic:
    def __init__(self, settings: Settings, ids: Ints, truth: Truth) -> None:
        self._settings = settings
        self._truth = truth
        coordinates = np.arange(settings.dimensions)
        self._streams = randomness.hashes(
            settings.method.seed, Purpose.NOISE, ids[:, None], coordinates
        )
        self._everyone = np.arange(len(ids))
        self._first_round = 0
        self._block: Floats = np.empty(0)

    def at(self, round_number: int) -> Readings:
        if not 0 <= round_number - self._first_round < len(self._block):
            rounds = round_number + np.arange(max(1, BLOCK_VALUES // self._streams.size))
            bits = randomness.mix(self._streams, rounds[:, None, None])
            self._first_round, self._block = (
                round_number,
                self._draw(bits, self._truth.over(rounds)),
            )
        return Readings(self._everyone, self._block[round_number - self._first_round])

    def _draw(self, bits: Array, mean: Floats) -> Floats:
        noise, sigma = self._settings.stream.noise, self._settings.method.sigma
        assert sigma is not None
        if noise == "bernoulli":
            return (randomness.uniform(bits) < mean).astype(np.float64)
        if noise == "uniform":
            return mean + sigma * math.sqrt(12) * (randomness.uniform(bits) - 0.5)
        if noise == "student-t":
            # Bailey's polar method, scaled to a variance of one.
            freedom = self._settings.stream.noise_df
            radius, cosine = randomness.polar(bits)
            length = np.sqrt((freedom - 2) * np.expm1(-2 / freedom * np.log(radius)))
            return mean + sigma * length * cosine
        return mean + sigma * randomness.normal(bits)


class Replay:
    def __init__(self, settings: Settings, ids: Ints, table: Readings) -> None:
        """`table` has one agent's readings after another's."""
        self._lengths = lengths = np.bincount(table.rows, minlength=len(ids))
        self._starts = np.cumsum(lengths) - lengths
        self._table = table
        self._resample, self._growth = settings.stream.resample, settings.stream.growth
        self._streams = randomness.hashes(settings.method.seed, Purpose.RESAMPLE, ids)

    def at(self, round_number: int) -> Readings:
        if self._resample:
            draws = randomness.uniform(randomness.mix(self._streams, round_number))
            return self._table.take(self._starts + (draws * self._lengths).astype(np.int64))
        taken, through = (rows_through(n, self._growth) for n in (round_number - 1, round_number))
        starts = self._starts[has_more := self._lengths > taken] + taken
        if through == taken + 1:
            return self._table.take(starts)
        counts = np.minimum(self._lengths[has_more], through) - taken
        before = np.cumsum(counts) - counts
        return self._table.take((starts - before).repeat(counts) + np.arange(counts.sum()))


def source_for(settings: Settings, assignment: Assignment) -> Source:
    ids = ids_from(assignment.agents)
    if assignment.stream_lengths:
        return Replay(settings, ids, table_of(settings, assignment))
    return Synthetic(settings, ids, Truth(settings, assignment))


def table_of(settings: Settings, assignment: Assignment) -> Readings:
    lengths = ids_from(assignment.stream_lengths)
    table = from_column(assignment.stream_values, settings.sample_width)
    readings = readings_of(settings, np.arange(len(lengths)).repeat(lengths), table)
    if assignment.stream_times:
        readings = readings._replace(times=from_column(assignment.stream_times, 1)[:, 0])
    if assignment.stream_weights:
        readings = readings._replace(weights=from_column(assignment.stream_weights, 3))
    return readings


def readings_of(settings: Settings, rows: Ints, table: Floats) -> Readings:
    """From rows of a value, then any features, and then the time of a cycle."""
    first, last = settings.dimensions, settings.dimensions + len(settings.learning.features)
    times = table[:, last] if settings.learning.cycle else None
    features = table[:, first:last] if settings.learning.features else None
    return Readings(rows, table[:, :first], times, features=features)
