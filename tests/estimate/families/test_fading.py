"""--half-life, against sums with the weights written out."""

import numpy as np
import pandas as pd
import pytest

import colme

AGENTS, ROWS = 6, 40


@pytest.fixture(scope="module")
def table():
    """Half way, the slope of `value` on `x` turns from 2 to -2, and its level falls by 4."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"agent": np.arange(AGENTS).repeat(ROWS)})
    table["hours"] = random.integers(1, 4, (AGENTS, ROWS)).cumsum(axis=1).ravel()
    table["time"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(table.hours, unit="h")
    table["x"], sign = random.normal(size=len(table)), np.tile(np.repeat([1, -1], 20), AGENTS)
    table["value"] = 2 * sign * (table.x + 1) + random.normal(size=len(table))
    table["trials"] = random.integers(10, 50, len(table))
    table["wins"] = random.binomial(table.trials, 0.5 + 0.3 * sign)
    table["yes"] = 1 * (sign * table.x + random.logistic(0, 0.5, len(table)) > 0)
    return table


def run(table, *columns, **settings):
    return colme.simulate(data=table[["agent", "time", *columns]], **{"settle": 5} | settings)


@pytest.mark.parametrize("half_life", [4, "8h"])
def test_means_rates_and_quantiles_fade(table, half_life):
    hours = table.hours.to_numpy().reshape(AGENTS, ROWS)
    ages = np.arange(ROWS)[::-1] / 4 if half_life == 4 else (hours[:, -1:] - hours) / 8

    def total(column):
        return (0.5**ages * np.reshape(column, (AGENTS, ROWS))).sum(axis=1)

    found = run(table, "value", half_life=half_life, quantiles=0.5).estimates
    assert found["local_mean"] == pytest.approx(total(table.value) / total(0 * table.x + 1))
    assert found["q0.5"].mean() == pytest.approx(-2, abs=0.6)
    rates = {"value_column": "wins", "trials_column": "trials", "half_life": half_life}
    found = run(table, "wins", "trials", **rates).estimates
    assert found["trials"] == pytest.approx(total(table.trials))
    assert found["local_mean"] == pytest.approx(total(table.wins) / total(table.trials))


@pytest.mark.parametrize(("model", "column"), [("linear", "value"), ("logistic", "yes")])
def test_models_fade(table, model, column):
    """Unfaded, the slopes would be near 0. So few rows shrink those of a logistic model."""
    result = run(
        table, "x", column, value_column=column, features="x", model=model, half_life=4, settle=30
    )
    slopes = pd.DataFrame(result.coefficients).query("term == 'x'").estimate
    assert -2.5 < slopes.mean() < (-1.5 if model == "linear" else -0.7)
