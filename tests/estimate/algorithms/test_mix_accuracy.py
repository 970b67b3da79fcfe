"""Small seeded versions of mix-colme's rows in benchmarks/accuracy.py."""

from pathlib import Path

import numpy as np
import pytest

import colme
from support.gossip import Fleet

FLIGHTS = Path(__file__).parents[3] / "examples/data/flights.csv"


def simulate(**settings):
    return colme.simulate(algorithm="mix-colme", **settings)


@pytest.mark.parametrize("rows", [2, 5, 20])
def test_skewed_streams_do_as_well_as_central_james_stein(rows):
    errors, covered = np.zeros(3), []
    for seed in range(3):
        random = np.random.default_rng(seed)
        truth = random.normal(4.4, 0.4, 150)
        samples = random.negative_binomial(4, 4 / (4 + truth), (rows, 150))
        table = simulate(data={f"a{i}": row for i, row in enumerate(samples.T)}).estimates
        means = samples.mean(axis=0)
        pull = min(1, samples.var(axis=0, ddof=1).mean() / rows / means.var(ddof=1))
        central = means + pull * (means.mean() - means)
        errors += ((np.array([table["estimate"], central, means]) - truth) ** 2).sum(axis=1)
        covered.append((table["pooled_low"] <= truth) & (truth <= table["pooled_high"]))
    assert errors[0] / errors[2] <= errors[1] / errors[2] + 0.05
    assert 0.9 <= np.mean(covered) <= (0.99 if rows >= 20 else 1)


def test_the_graph_hardly_moves_an_estimate():
    runs = [simulate(data=FLIGHTS, rounds=12, seed=seed).estimates for seed in range(4)]
    deviation = np.std([run["estimate"] for run in runs], axis=0, ddof=1)
    assert (deviation < (runs[0]["pooled_high"] - runs[0]["estimate"]) / 5).all()


def test_intervals_allow_for_correlation():
    random = np.random.default_rng(0)
    truth, noise = random.normal(0, 0.3, 200), random.normal(size=(500, 200))
    for taken in range(1, 500):
        noise[taken] = 0.9 * noise[taken - 1] + 0.19**0.5 * noise[taken]
    fleet = Fleet(200)
    for values in truth + noise:
        fleet.take(values)
    fleet.exchange(50)
    assert fleet.covered(truth).mean() >= 0.88
    assert fleet.column("correlated").mean() > 0.9


def test_agents_with_few_samples_are_pulled_towards_their_like():
    random = np.random.default_rng(0)
    counts = np.exp(random.uniform(np.log(11), np.log(300), 500)).astype(int)
    truth = 0.05 + 0.04 * np.log(counts)
    fleet = Fleet(500)
    for taken in range(300):
        fleet.take(np.where(taken < counts, random.random(500) < truth, np.nan))
    fleet.exchange(50)
    few = counts < 30
    assert fleet.estimate[few].mean() == pytest.approx(truth[few].mean(), abs=0.025)
    assert fleet.error_ratio(truth) < 0.15


@pytest.mark.system
def test_the_papers_experiment_is_solved_by_round_150():
    metrics = simulate(agents=10_000, rounds=155).metrics
    assert metrics["wrong_estimates"][149:].max() <= 0.01
    assert metrics["wrong_estimates_local"][-1] > 0.3


@pytest.mark.parametrize(
    ("population", "last"),
    [
        ({"means": [0, 1, 2, 3, 4], "rounds": 250}, 0.1),
        ({"mean_distribution": "normal:0,0.3"}, 0.77),
        ({"mean_distribution": "uniform:0,10"}, 1.05),
        ({"mean_distribution": "uniform:0,1000", "agents": 32, "estimate_sigma": True}, 1.05),
    ],
    ids=str,
)
def test_pooling_is_never_much_worse_than_going_alone(population, last):
    metrics = simulate(**{"agents": 800, "rounds": 100} | population).metrics
    ratio = metrics["mse"] / metrics["mse_local"]
    assert ratio.max() <= 1.05
    assert ratio[-1] <= last


def test_a_minority_is_harmed_at_most_twofold():
    random = np.random.default_rng(0)
    truth, fleet = 1.0 * (np.arange(4000) < 200), Fleet(4000, sigma=2)
    for values in random.normal(truth, 2, (36, 4000)):
        assert fleet.run([values]).error_ratio(truth, slice(200)) <= 2
