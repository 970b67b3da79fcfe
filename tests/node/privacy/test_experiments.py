"""Experiments with --privacy: noisy messages, and exact results."""

import subprocess
import sys

import numpy as np
import pytest

import colme
from colme.deploy.prepare import prepare
from colme.settings.experiment import Experiment
from colme.testing import check_algorithm

PRIVATE = {"privacy": 1, "valid": "0:1"}
COINS = {"noise": "bernoulli", "means": [0.2, 0.8], "agents": 40, "degree": 6} | PRIVATE


@pytest.mark.parametrize("name", ["mix-colme", "c-colme", "colme"])
def test_results_depend_on_neither_placement_nor_restarts(name):
    settings = {"privacy": 20, "valid": "-2:7", "warmup": 2, "rounds": 10, "agents": 6}
    check_algorithm(colme.find_algorithm(name), **settings)


@pytest.mark.parametrize("name", ["b-colme", "c-colme"])
def test_the_papers_algorithms_part_the_classes_and_lose_no_link(name):
    metrics = colme.simulate(algorithm=name, rounds=600, **COINS).metrics
    assert metrics["wrong_links"][-1] == metrics["lost_links"][-1] == 0
    assert metrics["mse"][-1] < metrics["mse_local"][-1]


def test_results_are_exact_and_clamped():
    data = {"a": [0, 1, 7, 0], "b": [0.5, 0.5, -3, 0.5]}
    found = colme.simulate(data=data, algorithm="local", **PRIVATE).estimates
    for name in ("estimate", "local_mean", "true_mean"):
        assert found[name].tolist() == pytest.approx([0.5, 0.375])
    assert found["samples"].tolist() == [4, 4]


@pytest.mark.parametrize(("valid", "most"), [("0:1", 0.5), ("0:1000", 1.02)])
def test_mix_colme_gains_from_a_noisy_prior_and_is_not_misled_by_a_useless_one(valid, most):
    rng = np.random.default_rng(0)
    rates = rng.beta(6, 14, 300)
    data = {f"a{n:03}": rng.binomial(1, rate, 8) for n, rate in enumerate(rates)}
    found = colme.simulate(data=data, privacy=1, valid=valid, settle=25).estimates
    pooled, alone = (np.square(found[name] - rates).sum() for name in ("estimate", "local_mean"))
    assert pooled / alone < most
    assert np.mean((found["pooled_low"] <= rates) & (rates <= found["pooled_high"])) > 0.9


def test_an_experiment_does_not_load_opendp():
    script = (
        "import colme, sys; colme.simulate(rounds=2, privacy=1, valid='-9:9');"
        "sys.exit('opendp' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(("valid", "warns"), [("0:1", True), ("-5:6", False)])
def test_a_range_that_cuts_into_the_noise_is_pointed_out(valid, warns):
    notes = prepare(Experiment(privacy=1, valid=valid)).notes
    assert any("clamps many samples" in note for note in notes) == warns
