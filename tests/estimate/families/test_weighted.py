"""Rates and studies, against central fits and exact intervals."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import colme
from support.liars import lie

# Colditz and others 1994, as in HSAUR: the ill and all, among the vaccinated and among the rest.
BCG = np.array([
    [4, 6, 3, 62, 33, 180, 8, 505, 29, 17, 186, 5, 27],
    [123, 306, 231, 13598, 5069, 1541, 2545, 88391, 7499, 1716, 50634, 2498, 16913],
    [11, 29, 11, 248, 47, 372, 10, 499, 45, 65, 141, 3, 29],
    [139, 303, 220, 12867, 5808, 1451, 629, 88391, 7277, 1665, 27338, 2341, 17854],
])  # fmt: skip


def run(kind, values, weights, agents=None, **settings):
    agents = range(len(values)) if agents is None else agents
    table = pd.DataFrame({"agent": agents, "value": values, "weight": weights})
    return colme.simulate(data=table, **{f"{kind}_column": "weight"}, **settings)


def covered(found, truth):
    return np.mean((found["pooled_low"] <= truth) & (truth <= found["pooled_high"]))


def test_studies_get_what_reml_gives():
    ill, treated, other_ill, others = BCG
    values = np.log(ill / treated / (other_ill / others))
    result = run("error", values, np.sqrt(1 / ill - 1 / treated + 1 / other_ill - 1 / others))
    reml = [-0.800, -1.252, -0.987, -1.398]
    assert result.estimates["estimate"][:4] == pytest.approx(reml, abs=0.03)
    fleet = result.summary["fleet"]
    assert (fleet["mean"], fleet["spread"] ** 2) == pytest.approx((-0.7145, 0.3132), abs=0.01)
    assert (fleet["high"] - fleet["low"]) / 2 == pytest.approx(2.179 * 0.1798, rel=0.05)


@pytest.mark.parametrize(
    ("kind", "a", "b", "release"),
    [("trials", 2, 86, "exact"), ("trials", 200, 1, "exact"), ("exposure", 0.5, 20, "blurred")],
)
def test_rates_are_nearly_as_good_as_with_the_true_prior(kind, a, b, release):
    random = np.random.default_rng(0)
    sizes = random.integers(2, 300, 400)
    truth = random.beta(a, b, 400) if kind == "trials" else random.gamma(a, 1 / b, 400)
    counts = random.binomial(sizes, truth) if kind == "trials" else random.poisson(sizes * truth)
    found = run(kind, counts, sizes, release=release).estimates
    bayes = (counts + a) / (sizes + b + a * (kind == "trials"))
    assert np.sum((found["estimate"] - truth) ** 2) < 1.1 * np.sum((bayes - truth) ** 2)
    assert found["estimate"] @ sizes == pytest.approx(counts.sum(), rel=0.02)
    assert 0.92 < covered(found, truth) < 0.98
    assert found["pooled_low"].min() >= 0
    assert kind == "exposure" or found["pooled_high"].max() <= 1
    assert found[kind].tolist() == sizes.tolist()


def test_events_that_most_agents_never_see_add_up():
    random = np.random.default_rng(0)
    sizes = random.uniform(1e-7, 1e-6, 400)
    counts = random.poisson(sizes * 1e5)
    estimates = run("exposure", counts, sizes).estimates["estimate"]
    assert estimates @ sizes == pytest.approx(counts.sum(), rel=0.1)


def test_five_agents_pool_and_their_rows_add_up():
    counts, sizes = [1, 2, 0, 30, 28, 33, 9000], [1, 2, 1, 100, 100, 100, 30000]
    found = run("trials", counts, sizes, list("aaabcde"), valid="0:1").estimates
    assert found["local_mean"][0] == found["true_mean"][0] == pytest.approx(3 / 4)
    assert 0.3 < found["estimate"][0] < 0.4


@pytest.mark.parametrize(("count", "size"), [(0, 10), (3, 10), (10, 10), (40, 5000)])
def test_a_lone_agent_gets_the_exact_interval(count, size):
    found = run("trials", [count], [size]).estimates
    exact = stats.binomtest(count, size).proportion_ci()
    bounds = found["pooled_low"][0], found["pooled_high"][0]
    assert bounds == pytest.approx(tuple(exact), abs=(exact.high - exact.low) / 100)


def test_an_outlier_and_an_exact_value_are_left_alone_and_spoil_nobody():
    random = np.random.default_rng(0)
    truth, errors = np.r_[1e4, random.normal(0, 1, 200)], np.r_[1, 0, np.ones(199)]
    found = run("error", values := random.normal(truth, errors), errors).estimates
    assert found["estimate"][:2] == pytest.approx(values[:2])
    assert found["flags"][0] == "unusual"
    assert np.sum((found["estimate"] - truth) ** 2) < 0.65 * np.sum((values - truth) ** 2)


def test_it_withstands_liars_and_tells_its_gain():
    random = np.random.default_rng(0)
    truth = random.beta(4, 24, 200)
    result = run("trials", random.binomial(28, truth), 28, faults=[lie("huge")])
    found, honest = result.estimates, ~result.estimates["liar"].astype(bool)
    ours, alone = (np.sum((found[c] - truth)[honest] ** 2) for c in ("estimate", "local_mean"))
    assert ours < 0.65 * alone
    assert result.summary["gain"]["saved"] == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"algorithm": "b-colme"}, "b-colme cannot work with --trials-column"),
        ({"privacy": 1, "valid": "0:1"}, "--privacy covers plain means"),
        ({"quantiles": 0.5}, "--quantiles is for single samples"),
    ],
)
def test_what_cannot_go_with_it_is_refused(settings, words):
    with pytest.raises(colme.InputError, match=words):
        run("trials", [1, 2], [3, 4], **settings)
