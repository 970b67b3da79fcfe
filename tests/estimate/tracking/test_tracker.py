import copy

import numpy as np
import pytest

from colme.estimate.tracking.grid import HOUR, MONTH, Grid
from colme.estimate.tracking.tracker import Tracker
from support.weather import NOISE, column, tracked, weather

TRUTH = weather()
GAP = np.s_[180:200, :4]


def error(guess, truth=TRUTH, where=np.s_[100:]):
    return np.abs(guess - truth)[where].mean()


@pytest.fixture(scope="module")
def with_gap():
    table = TRUTH.copy()
    table[GAP] = table[150:154] = np.nan
    return table, tracked(table)


def test_peers_fill_a_gap_nearly_to_the_noise(with_gap):
    _, tracker = with_gap
    assert error(column(tracker, "expected"), where=GAP) < 1.3 * NOISE
    inside = (column(tracker, "expected_low") < TRUTH) & (column(tracker, "expected_high") > TRUTH)
    assert 0.92 < inside[100:].mean() < 0.98


def test_a_forecast_in_a_gap_starts_from_what_peers_have_said():
    table = TRUTH[:150].copy()
    table[120:, :4] = np.nan
    table[140:] += 6
    forecast = tracked(table).forecast(np.array([150]))[:, 0, 0]
    missed = np.abs(forecast - TRUTH[150] - 6)
    assert missed[:4].mean() < missed[4:].mean() + 1.5


def test_hindsight_helps_in_an_outage_of_the_whole_fleet(with_gap):
    filled, expected = (column(with_gap[1], name) for name in ("filled", "expected"))
    assert error(filled, where=np.s_[150:154]) < 0.8 * error(expected, where=np.s_[150:154])
    assert np.array_equal(filled[:150], TRUTH[:150])


def test_nothing_sees_the_future_or_the_reading_itself(with_gap):
    table, tracker = with_gap
    changed = table[:125].copy()
    changed[120, 0] += 1
    changed[121:] += 5
    other = tracked(changed)
    np.testing.assert_array_equal(
        column(other, "forecast")[:121], column(tracker, "forecast")[:121]
    )
    theirs, ours = column(other, "expected"), column(tracker, "expected")
    np.testing.assert_array_equal(theirs[:120], ours[:120])
    assert theirs[120, 0] == pytest.approx(ours[120, 0], abs=1e-5)
    assert theirs[120, 1] != ours[120, 1]


def test_two_nodes_give_what_one_does(with_gap):
    table, whole = with_gap
    shares = np.split(np.arange(20), [7])
    nodes = [Tracker(whole.grid, share) for share in shares]
    for step, row in enumerate(table[:80]):
        total = sum(node.terms(step, row[share]) for node, share in zip(nodes, shares, strict=True))
        for node in nodes:
            node.learn(total)
    parts = np.hstack([column(node, "expected") for node in nodes])
    np.testing.assert_allclose(parts, column(whole, "expected")[:80], atol=1e-3)


def test_one_series_alone_forecasts_a_trend_with_a_season():
    months = np.arange(132)
    truth = 100 + 2 * months + 20 * np.sin(2 * np.pi * months / 12)
    table = truth + np.random.default_rng(1).normal(0, 1, len(months))
    forecast = tracked(table[:120, None], Grid.of(MONTH)).forecast(months[120:])[0]
    # Last year's readings are 24 off.
    assert np.abs(forecast[:, 0] - truth[120:]).mean() < 8
    assert (forecast[:, 1] < forecast[:, 0]).all()


def test_a_newcomer_borrows_the_cycle_of_the_fleet():
    rng = np.random.default_rng(2)
    truth = 10 + 3 * np.sin(2 * np.pi * np.arange(144) / 24)[:, None] + rng.normal(0, 0.1, (144, 9))
    table = truth[:130].copy()
    table[:116, 0] = np.nan
    forecast = tracked(table).forecast(np.arange(130, 140))[0, :, 0]
    assert np.corrcoef(forecast, truth[130:140, 0])[0, 1] > 0.8


def test_predictions_keep_to_the_range_and_above_zero():
    tracker = tracked(np.clip(TRUTH[:80] - 9, 0, 4), high=4)
    assert np.nanmin(column(tracker, "expected_low")) == 0
    assert np.nanmax(column(tracker, "expected_high")) == 4


@pytest.fixture(scope="module")
def errors_alone():
    tracker = Tracker(Grid.of(HOUR), np.arange(20))
    for step, row in enumerate(TRUTH):
        tracker.terms(step, row, shared=False)
        tracker.learn(None)
    return np.abs(column(tracker, "expected") - TRUTH)[100:].mean(axis=0)


@pytest.mark.parametrize("lie", ["wild", "credible", "sudden"])
def test_false_sums_cost_nobody_a_tenth_more_than_having_none(errors_alone, lie):
    rng = np.random.default_rng(3)

    def hear(step, total):
        noise = rng.normal(size=len(total)) * (np.arange(len(total)) > 0)
        if lie == "wild":
            return total + noise * 10.0 ** rng.integers(0, 5)
        # J stays true, and the signals stay within their usual range.
        noise[:37] = 0
        return total * (1 + 2 * noise * (lie == "credible" or step > 150))

    errors = np.abs(column(tracked(TRUTH, hear=hear), "expected") - TRUTH)[100:].mean(axis=0)
    assert (errors < 1.1 * errors_alone).all(), errors / errors_alone


def test_a_late_reading_takes_its_place_and_corrects_its_neighbours(with_gap):
    tracker = copy.deepcopy(with_gap[1])
    before, late = column(tracker, "filled"), np.full(20, np.nan)
    late[0] = before[190, 0] + 1
    tracker.late(190, late)
    after = column(tracker, "filled")
    assert after[190, 0] == late[0]
    assert (after[180:200, 0] >= before[180:200, 0]).all()
    np.testing.assert_array_equal(after[:, 1:], before[:, 1:])


def test_saved_arrays_are_all_that_it_remembers(with_gap):
    tracker = copy.deepcopy(with_gap[1])
    twin = Tracker(Grid.of(HOUR), np.arange(20))
    twin.rows.restore(tracker.rows.save())
    twin.fleet.restore(tracker.fleet.save())
    assert {len(array) for array in twin.rows.save().values()} == {20}
    for one in (tracker, twin):
        one.learn(one.terms(240, TRUTH[0]))
    np.testing.assert_array_equal(twin.forecast(np.array([250])), tracker.forecast(np.array([250])))


def test_odd_series_disturb_nothing():
    table = TRUTH[:90, :8].copy()
    table[:, 0], table[:, 1], table[:, 2] = 0, 7, np.nan
    table[:, 3] *= 1e-20
    table[:, 4] *= 1e20
    table[60, 5], table[::2, 6] = 1e49, np.nan
    expected = column(tracked(table), "expected")
    assert np.isfinite(np.delete(expected[3:], 2, axis=1)).all()
    np.testing.assert_allclose(expected[-1, :2], [0, 7], atol=1e-6)
    assert error(expected[:, 7], TRUTH[:90, 7], np.s_[50:]) < 1
