"""Counters, angles, and a range for each metric."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import colme
from colme.estimate.families.kinds import increases
from colme.protocol.readings import Readings
from colme.results.findings import findings

AGENTS, ROWS, NAN = 12, 30, np.nan


@pytest.mark.parametrize(
    ("totals", "readings"),
    [
        ([500, 510, 522, 7, 18], [10, 12, 7, 11]),
        ([65510, 65522, 65533, 8], [12, 11, 11]),
        ([99975, 99986, 99996, 5], [11, 10, 9]),
        ([2**32 - 2500, 2**32 - 1500, 2**32 - 400, 600], [1000, 1100, 1000]),
        ([500, 510, 0, 531, 540], [10, 0, 21, 9]),
        ([500, 510, 509.5, 520], [10, NAN, 10.5]),
        ([90500, 90510, 3000, 3011], [10, NAN, 11]),
    ],
    ids=["reset", "16 bits", "five digits", "32 bits", "dropout", "jitter", "swapped"],
)
def test_a_counters_increases(totals, readings):
    given = Readings.of(0, np.array(totals, float)[:, None])
    found = increases(given, np.full((1, 1, 3), NAN))[:, 0]
    assert found == pytest.approx([NAN, *readings], nan_ok=True)


@pytest.fixture(scope="module")
def plant():
    random = np.random.default_rng(0)
    truth, used = random.normal(0, 5, (AGENTS, 1)), random.poisson(30, (AGENTS, ROWS))
    streams = {
        "wind": random.normal(truth, 40, (AGENTS, ROWS)) % 360,
        "energy": (65000 + used.cumsum(axis=1)) % 65536,
        "heat": random.normal(-1, 2, (AGENTS, ROWS)),
    }
    rows = [(a, m, v) for m, s in streams.items() for a, values in enumerate(s) for v in values]
    return pd.DataFrame(rows, columns=["agent", "metric", "value"]), streams, truth[:, 0], used


def by_metric(table, **settings):
    result = colme.simulate(data=table, metric_column="metric", settle=20, **settings)
    return dict(list(pd.DataFrame(result.estimates).groupby("metric"))), result


def test_data_that_looks_like_a_kind_is_flagged_with_the_remedy(plant):
    found, result = by_metric(plant[0])
    assert found["energy"]["flags"].str.contains("counter_like").all()
    assert found["wind"]["flags"].str.contains("angle_like").mean() > 0.7
    assert not found["heat"]["flags"].any()
    said = " ".join(findings(result))
    assert "--kind counter" in said and "--kind angle" in said


def test_each_metric_has_its_own_kind_and_range(plant):
    table, streams, truth, used = plant
    kinds, ranges = {"wind": "angle", "energy": "counter"}, ["0:360", "heat=-3:"]
    found, result = by_metric(table, kind=kinds, valid=ranges)
    wind, energy, heat = found["wind"], found["energy"], found["heat"]
    means = stats.circmean(streams["wind"], 360, axis=1)
    for name in ("local_mean", "true_mean"):
        assert wind[name].to_numpy() == pytest.approx(means)
        assert energy[name].to_numpy() == pytest.approx(used[:, 1:].mean(axis=1))
        assert heat[name].to_numpy() == pytest.approx([s[s >= -3].mean() for s in streams["heat"]])
    ours, alone = ((guess - truth + 180) % 360 - 180 for guess in (wind.estimate, means))
    assert (ours**2).sum() < 0.7 * (alone**2).sum()
    assert (abs(ours) < wind.pooled_high - wind.estimate).mean() > 0.8
    assert wind.estimate.between(0, 360).all()
    assert abs((result.summary["fleet"]["wind"]["mean"] + 180) % 360 - 180) < 6
    assert not (wind["flags"].any() or energy["flags"].any())


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"kind": "enrgy=counter"}, "not there.*energy"),
        ({"kind": "total"}, "counter, angle or plain"),
        ({"valid": ["heat=0:1", "heat=0:2"]}, "once for each metric"),
        ({"kind": "counter", "resample": True}, "in order"),
        ({"kind": "counter", "privacy": 1, "valid": "0:1"}, "--privacy covers plain means"),
        ({"half_life": "7d"}, "needs --time-column"),
        ({"half_life": "soon"}, "such as"),
    ],
)
def test_settings_that_do_not_fit_are_refused(plant, settings, words):
    with pytest.raises(colme.InputError, match=words):
        by_metric(plant[0], **settings)
