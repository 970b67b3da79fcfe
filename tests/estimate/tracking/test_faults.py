import copy

import numpy as np
import pytest

from colme.estimate.tracking.blur import Cover, counts_of
from colme.estimate.tracking.tracker import Tracker
from support.weather import column, tracked, weather

TRUTH = weather(300)
START, END = 200, 250
SHIFTED, STUCK, SILENT = 1, 2, 4


@pytest.fixture(scope="module")
def settled():
    return tracked(TRUTH[:START])


def carried_on(settled, table):
    tracker = copy.deepcopy(settled)
    for step in range(START, len(table)):
        tracker.learn(tracker.terms(step, table[step]))
    return tracker


def test_each_fault_is_one_alert_that_ends_and_harms_nobody(settled):
    table = TRUTH.copy()
    during = np.s_[START:END]
    table[during, 0] *= 1000
    table[during, 1] += 3
    table[during, 2] = table[START, 2]
    table[during, 3] = np.nan
    tracker = carried_on(settled, table)
    flags = column(tracker, "flags")
    for series, (flag, within) in enumerate([(SHIFTED, 3), (SHIFTED, 6), (STUCK, 12), (SILENT, 4)]):
        raised = np.flatnonzero(flags[:, series] & flag)
        assert START <= raised[0] < START + within
        assert END - 1 <= raised[-1] < END + 30
        assert len(raised) == raised[-1] - raised[0] + 1
        assert set(flags[:, series]) == {0, flag}
    assert not flags[:, 4:].any()
    missed = np.abs(column(tracker, "expected") - TRUTH)
    assert missed[START + 24 : END, :4].mean() < 0.8
    assert missed[during, 4:].mean() < 1.15 * missed[150:START, 4:].mean()


@pytest.mark.parametrize("change", [lambda x: x + 6, lambda x: x * 1000])
def test_nobody_is_flagged_when_the_whole_fleet_moves(settled, change):
    table = np.vstack([TRUTH[:START], change(TRUTH[START:END])])
    assert not column(carried_on(settled, table), "flags").any()


def test_nor_when_a_small_fleet_of_blurred_readings_changes_its_unit(settled):
    table, rng = TRUTH[:90, :6].copy(), np.random.default_rng(0)
    table[70:] *= 1000
    tracker = Tracker(settled.grid, np.arange(6))
    for step, row in enumerate(table):
        cover = Cover.of(rng.normal(size=6), counts_of(6, 1), counts_of(6, 1))
        tracker.learn(tracker.terms(step, row, cover))
    assert not column(tracker, "flags").any()


def test_a_long_fault_ends_though_the_fleet_has_moved_on():
    truth = weather(380) + 0.04 * np.maximum(np.arange(380) - START, 0)[:, None]
    tracker, table = tracked(truth[:START]), truth.copy()
    table[START:340, :2] += 4
    tracker = carried_on(tracker, table)
    flags = column(tracker, "flags")[:, :2]
    assert flags[START + 6 : 340].all() and not flags[365:].any()
    assert np.abs(column(tracker, "expected") - truth)[300:340, :2].mean() < 0.6


def test_habits_are_no_faults():
    table = TRUTH[:150, :2].copy()
    night = np.arange(150) % 24 < 12
    table[night, 0], table[night, 1] = 0, np.nan
    assert not column(tracked(table), "flags")[72:].any()


@pytest.mark.parametrize("value", [65535, 25])
def test_a_sensor_that_freezes_far_away_is_only_stuck(settled, value):
    table = TRUTH.copy()
    table[START:END, 0] = value
    flags = column(carried_on(settled, table), "flags")[:, 0]
    assert set(flags) == {0, STUCK}
    assert flags[START + 9 : END].all() and not flags[END:].any()


def test_readings_outside_the_valid_range_are_evidence():
    table = TRUTH[:130].copy()
    table[100:, 0] += 273.15
    assert (column(tracked(table, low=-40, high=60), "flags")[102:, 0] == SHIFTED).all()


def test_an_offset_is_found_under_bursts():
    rng = np.random.default_rng(0)
    table = rng.normal(1, 0.05, (260, 30)) + rng.exponential(8, (260, 30)) * (
        rng.random((260, 30)) < 0.4
    )
    table[START:, :3] += table.std()
    flags = column(tracked(table), "flags")
    assert (flags[START + 48 :, :3] == SHIFTED).all() and not flags[START:, 3:].any()
