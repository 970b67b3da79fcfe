"""Small seeded versions of benchmarks/accuracy.py, through the whole simulation."""

import numpy as np
import pytest

import colme


def error_ratio(**settings):
    metrics = colme.simulate(algorithm="eb-colme", **settings).metrics
    return metrics["mse"] / metrics["mse_local"]


def test_eb_colme_solves_the_papers_experiment_by_round_250():
    metrics = colme.simulate(algorithm="eb-colme", agents=1000, rounds=300).metrics
    assert metrics["wrong_estimates"][249:].max() <= 0.01
    assert metrics["wrong_estimates_local"][-1] > 0.3
    assert (metrics["mse"] <= 1.1 * metrics["mse_local"]).all()
    assert metrics["live_links"][-1] == metrics["live_links"][0]


@pytest.mark.parametrize(
    "population",
    [
        {"means": [0, 1, 2, 3, 4]},
        {"means": [0, 1], "shares": [0.99, 0.01]},
        {"mean_distribution": "normal:0,0.3"},
        {"mean_distribution": "uniform:0,10"},
        {"mean_distribution": "uniform:0,3", "noise": "student-t", "estimate_sigma": True},
        {"mean_distribution": "uniform:0,1000", "agents": 32},
        {"mean_distribution": "uniform:0,1000", "agents": 32, "degree": 2},
    ],
    ids=str,
)
def test_eb_colme_is_never_much_worse_than_going_alone(population):
    assert error_ratio(**{"agents": 300, "rounds": 200} | population).max() <= 1.1


@pytest.mark.parametrize("gap", [0.5, 1.0])
def test_a_minority_is_harmed_at_most_twofold(gap):
    # The harm is greatest when the gap is about two and a half standard errors.
    rounds = round((2.5 * 2 / gap) ** 2)
    classes = {"means": [0, gap], "shares": [0.95, 0.05]}
    table = colme.simulate(algorithm="eb-colme", agents=3000, rounds=rounds, **classes).estimates
    minority = table["true_mean"] == gap
    pooled, alone = (np.mean((table[c][minority] - gap) ** 2) for c in ("estimate", "local_mean"))
    assert pooled <= 2 * alone


def test_skewed_tables_halve_their_error_at_20_samples(tmp_path):
    random = np.random.default_rng(0)
    scores = random.negative_binomial(4, 4 / (4 + random.normal(4.4, 0.4, 300)), (200, 300))
    path = tmp_path / "scores.csv"
    rows = (f"team {team},{score}\n" for game in scores for team, score in enumerate(game))
    path.write_text("agent,value\n" + "".join(rows))
    ratio = error_ratio(data=path, resample=True, rounds=200)
    assert ratio[19] <= 0.5
    assert ratio.max() <= 1.1


@pytest.mark.parametrize("algorithm", ["b-colme", "c-colme"])
def test_the_joint_test_solves_the_papers_experiment_by_round_700(algorithm):
    metrics = colme.simulate(algorithm=algorithm, agents=1000, rounds=800, test="joint").metrics
    assert metrics["wrong_estimates"][699:].max() <= 0.01
    assert metrics["lost_links"][-1] == 0


def test_rewiring_leaves_nobody_alone():
    settings = {"agents": 400, "means": [0, 1, 2, 3, 4], "rounds": 2000}
    assert np.mean(colme.simulate(**settings).estimates["live_links"] == 0) > 0.05
    result = colme.simulate(rewire=True, **settings)
    assert np.mean(result.estimates["live_links"] == 0) <= 0.005
    assert result.metrics["wrong_estimates"][-1] <= 0.002


@pytest.mark.parametrize("algorithm", ["eb-colme", "b-colme", "c-colme"])
def test_changed_agents_find_their_new_kind(algorithm):
    settings = {"algorithm": algorithm, "agents": 200}
    before = colme.simulate(rounds=1, **settings).estimates["true_mean"]
    result = colme.simulate(rounds=2000, drift=True, change_round=1000, **settings)
    changed = result.estimates["true_mean"] != before
    assert changed.sum() == 20
    assert result.metrics["wrong_estimates"][1000] >= 0.1
    assert result.metrics["wrong_estimates"][-1] <= 0.01
    assert np.mean(result.estimates["samples"][~changed] < 2000) < 0.01


def test_eb_colme_gives_the_same_estimates_on_any_number_of_nodes():
    settings = {
        "algorithm": "eb-colme",
        "agents": 61,
        "means": [[0, 5], [1, 5]],
        "estimate_sigma": True,
        "rounds": 150,
    }
    together, apart = colme.simulate(**settings), colme.run(nodes=3, **settings)
    assert together.metrics["mse"][-1] < 0.6 * together.metrics["mse_local"][-1]
    columns = [name for name in together.estimates if name.startswith("estimate")]
    assert len(columns) == 2
    for name in columns:
        np.testing.assert_allclose(apart.estimates[name], together.estimates[name], 0, 1e-9)
