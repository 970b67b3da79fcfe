"""`stuck` in a run with no steps."""

import numpy as np

import colme
from colme.estimate.repeats import Repeats
from colme.estimate.stage import Stage
from colme.protocol.readings import Readings


class End(Stage):
    def add(self, readings):
        pass

    add_series = add


def watching(table, *, in_batches=False):
    repeats, (steps, series) = Repeats(table.shape[1], 1), table.shape
    repeats.after = End()
    if in_batches:
        for row, first in np.ndindex(series, steps // 10):
            values = table[10 * first : 10 * first + 10, row, None]
            repeats.add_series(Readings(np.full(10, row), values))
    else:
        for values in table:
            repeats.add(Readings(np.arange(series), values[:, None]))
    return repeats


def test_a_series_that_freezes_near_its_mean_or_far_away_is_stuck():
    data = np.random.default_rng(0).normal(20, 1, (12, 60)).round(1)
    data[0, 48:], data[1, 48:], data[2, 35:50] = 20, 65535, 20
    flags = colme.simulate(data=data, settle=0, no_report=True).estimates["flags"]
    assert [row for row, words in enumerate(flags) if "stuck" in words] == [0, 1]


def test_chance_and_habit_are_not_stuck():
    rng = np.random.default_rng(1)
    events = 1.0 * (rng.random((600, 1000)) < rng.uniform(0.01, 0.5, 1000))
    assert watching(events).stuck.sum() <= 1
    by_day = rng.random((600, 5)) * (np.arange(600) % 24 < 8)[:, None]
    assert not watching(by_day).stuck.any()


def test_batches_give_what_single_readings_do():
    table = np.random.default_rng(2).integers(0, 2, (100, 8)) * 1.0
    table[70:, 0] = 0
    np.testing.assert_equal(watching(table, in_batches=True).state, watching(table).state)
