"""The regressions against the models that made their rows."""

import numpy as np
import pytest

from colme.estimate.models.fitted import coefficients_of
from colme.estimate.models.posterior import Evidence, Prior, alone_of, parts_of
from support.models import Fleet, as_outcomes, features_of, linear_rows

RANDOM = np.random.default_rng(5)
THREE_KINDS = RANDOM.normal(0, 0.7, (3, 6))[np.arange(60) % 3]
ALIKE = np.tile([1.0, -0.5, 0.3], (30, 1))


def fleet_for(rows, model="linear", **settings):
    return Fleet(f"mix-{model}", len(rows), features=features_of(rows), **settings)


def coefficients(fleet):
    fits = fleet.model.records(final=True)["fits"]
    return coefficients_of(fits, 0.95, is_logistic=fleet.model.statistic.is_logistic)


def test_kinds_are_found_from_as_few_rows_as_coefficients():
    train, test = linear_rows(THREE_KINDS, 7), linear_rows(THREE_KINDS, 100, seed=1)
    fleet = fleet_for(train).learn(train, settle=40)
    pooled, alone = fleet.errors(test)
    assert pooled < 1.4 < 2.5 < alone  # Knowing the three kinds gives 1.07.
    found = fleet.predict(test)
    inside = (found["prediction_low"] < test[..., 0]) & (test[..., 0] < found["prediction_high"])
    assert 0.92 < inside.mean() < 0.98


def test_intervals_hold_the_true_coefficients_in_any_units():
    slopes = np.random.default_rng(0).normal([1, -1], 0.5, (40, 2))
    rows = linear_rows(slopes, 12) * [1e4, 1e-6, 1e3] + [7e6, 0, 1e9]
    found, truth = coefficients(fleet_for(rows).learn(rows)), slopes * [1e10, 10]
    inside = (found["pooled_low"][:, 1:] < truth) & (truth < found["pooled_high"][:, 1:])
    assert 0.88 < inside.mean() < 1


def test_many_rows_give_least_squares():
    rows = linear_rows(THREE_KINDS[:4], 3000, noise=0.1) + 5
    fleet = fleet_for(rows)
    for agent, own in enumerate(rows):
        fleet.model.learn_batch(agent, own)
    found = coefficients(fleet.exchange(20))
    exact = [np.linalg.lstsq(np.c_[np.ones(3000), r[:, 1:]], r[:, 0])[0] for r in rows]
    assert found["estimate"] == pytest.approx(np.array(exact), abs=0.02)
    assert found["local"] == pytest.approx(np.array(exact), abs=0.02)


def test_constant_and_collinear_features_do_no_harm():
    def widened(rows):
        return np.dstack((rows, np.full(rows.shape[:2], 0.1), 2 * rows[..., 1]))

    train, test = widened(linear_rows(ALIKE, 4)), widened(linear_rows(ALIKE, 50, seed=1))
    fleet = fleet_for(train).learn(train)
    assert fleet.errors(test)[0] < 1.2
    assert not coefficients(fleet)["estimate"][:, 4].any()


def test_a_feature_that_few_have_seen_keeps_its_scale():
    train, test = linear_rows(ALIKE, 8), linear_rows(ALIKE, 50, seed=1)
    train, test = np.dstack((train, np.zeros((30, 8)))), np.dstack((test, np.ones((30, 50))))
    train[0, 2, -1] = 1
    assert fleet_for(train).learn(train, settle=60).errors(test)[0] < 2


def test_an_agent_like_nobody_is_left_alone_and_harms_nobody():
    train, test = linear_rows(ALIKE, 25), linear_rows(ALIKE, 50, seed=1)
    for rows in (train, test):
        rows[0, :, 0] = 1000 - 50 * rows[0, :, 0]
    fleet = fleet_for(train).learn(train)
    assert fleet.errors(test, 0)[0] < 1.5 * 50**2
    assert fleet.errors(test, slice(1, None))[0] < 1.1
    assert np.flatnonzero(fleet.model.columns()["unusual"]).tolist() == [0]


def test_agents_with_no_rows_get_the_fleets_model_however_late_the_rows_come():
    train, test = linear_rows(ALIKE, 30), linear_rows(ALIKE, 50, seed=1)
    fleet = fleet_for(train).exchange(5)
    assert np.isnan(fleet.predict(test)["prediction"]).all()
    for agent in range(10):
        fleet.model.learn_batch(agent, train[agent])
    pooled, alone = fleet.exchange(20).errors(test, slice(10, None))
    assert pooled < 1.15
    assert np.isnan(alone)


LIES = {
    "huge": lambda rows: rows + 1e30,
    "shifted": lambda rows: rows + 3,
    "flipped": lambda rows: -rows,
    "zeros": lambda rows: 0 * rows,
}


@pytest.mark.parametrize("field", ["census", "fleet"])
@pytest.mark.parametrize("lie", LIES)
def test_false_messages_cost_little(field, lie):
    train, test = linear_rows(ALIKE, 5), linear_rows(ALIKE, 50, seed=1)
    fleet = fleet_for(train)
    fleet.tamper = lambda name, rows: (
        np.vstack((LIES[lie](rows[:2]), rows[2:])) if name == field else rows
    )
    assert fleet.learn(train).errors(test, slice(2, None))[0] < 1.25  # Alone it is about 1.8.


def test_logistic_regression_pools_where_agents_are_alike():
    train = as_outcomes(linear_rows(2 * ALIKE, 12, noise=0))
    logits = linear_rows(2 * ALIKE, 100, noise=0, seed=1)
    logits[..., 0] = 1 / (1 + np.exp(-logits[..., 0]))
    pooled, alone = fleet_for(train, "logistic").learn(train).errors(logits)
    assert pooled < 0.005 < 0.02 < alone


def test_logistic_regression_remembers_rows_beyond_its_store():
    rows = as_outcomes(linear_rows(ALIKE[:1], 5000, noise=0))
    fleet = fleet_for(rows, "logistic")
    fleet.model.learn_batch(0, rows[0])
    found = coefficients(fleet.exchange(3))
    assert found["estimate"][0] == pytest.approx([0, 1, -0.5, 0.3], abs=0.1)
    assert (found["pooled_high"] - found["pooled_low"]).max() < 0.2


def test_separated_classes_give_finite_and_confident_probabilities():
    train, test = (linear_rows(ALIKE[:12], n, noise=0, seed=n) for n in (20, 100))
    for rows in (train, test):
        rows[..., 0] = rows[..., 0] > 0
    fleet = fleet_for(train, "logistic").learn(train, settle=60)
    assert fleet.errors(test)[0] < 0.04
    assert np.abs(coefficients(fleet)["estimate"]).max() < 100


@pytest.mark.parametrize("change", ["level", "slope", None])
def test_drift_is_a_change_of_the_model_and_not_of_the_features(change):
    rows = linear_rows([[2.0]], 900)[0]
    later = rows[600:]
    later[:] += {"level": [2, 0], "slope": 0, None: [6, 3]}[change]
    later[:, 0] *= -1 if change == "slope" else 1
    since = Fleet("mix-linear", 1, features=["x"], drift=True).model.learn_batch(0, rows)
    assert since is None if change is None else 600 <= since < 660


@pytest.mark.parametrize("minutes", [60, 5])
def test_a_sharp_daily_pattern_is_no_drift_but_a_lasting_step_is(minutes):
    times = 1.7e9 + np.arange(0, 12 * 86_400, 60 * minutes)
    noise = np.random.default_rng(0).normal(0, 0.1, len(times))
    rows = np.c_[5.0 * (times % 86_400 < 30_000) + noise, times]
    model = Fleet("mix-linear", 1, cycle="24h", drift=True).model
    assert model.learn_batch(0, rows) is None
    assert model.learn_batch(0, np.add(rows[: len(rows) // 3], [4, 12 * 86_400])) is not None


@pytest.mark.parametrize("noise", [1e-10, 1e-12])
def test_rounding_does_not_decide_whether_one_exact_row_is_unusual(noise):
    """One row is one normal number, whose density under each prior needs no matrix."""
    random, size = np.random.default_rng(0), 200
    x = np.column_stack((np.ones(size), random.normal(size=size)))
    y, centre = x[:, 1], np.array([0.0, 0.8])
    evidence = Evidence(x[:, :, None] * x[:, None] / noise, x * y[:, None] / noise)
    spread = np.tile(0.1 * np.eye(2), (size, 1, 1))
    prior = Prior(np.ones((size, 1)), np.tile(centre, (size, 1, 1)), spread, 0 * spread)
    odds = parts_of(evidence, prior).fits[:, 0] - alone_of(evidence, np.full((size, 2), 5.0)).fit

    def twice_log_density(gap, variance):
        return -(gap**2) / variance - np.log(variance)

    length = (x**2).sum(axis=1)
    expected = twice_log_density(y - x @ centre, 0.1 * length) - twice_log_density(y, 5 * length)
    assert odds == pytest.approx(expected, abs=0.1)
