"""The exchanges after a table's last round."""

import contextlib
import random

import numpy as np
import pytest

import colme
from colme.coordinator.folder import collect_result
from colme.deploy.prepare import prepare
from colme.settings.experiment import Experiment
from support.virtual_cluster import Cluster
from support.virtual_network import Network

RANDOM = np.random.default_rng(0)
TABLE = {f"s{n}": RANDOM.normal(20 + n % 3, 2, 5 - n % 2) for n in range(12)}
TABLE["s0"][1] = 65535
SETTINGS = {"degree": 4, "settle": 12}


@pytest.fixture(scope="module")
def calm():
    return colme.simulate(data=TABLE, **SETTINGS)


def test_they_change_the_estimates_and_the_last_row_and_add_none(calm):
    abrupt = colme.simulate(data=TABLE, **SETTINGS | {"settle": 0})
    assert calm.summary["rounds"] == 5 and calm.metrics["round"].tolist() == [1, 2, 3, 4, 5]
    assert (calm.metrics["mse"] == abrupt.metrics["mse"]).tolist() == [True] * 4 + [False]
    assert (calm.estimates["samples"] == abrupt.estimates["samples"]).all()
    errors = calm.estimates["estimate"] - calm.estimates["true_mean"]
    assert calm.metrics["mse"][-1] == pytest.approx(np.mean(errors**2))


def test_a_resampled_table_gives_no_sample_in_them():
    result = colme.simulate(data={"a": [1, 2], "b": [2, 4]}, resample=True, rounds=3)
    assert result.summary["settings"]["settle"] > 0
    assert result.estimates["samples"].tolist() == [3, 3]


@pytest.mark.parametrize(
    ("settings", "why"),
    [({"algorithm": "mix-colme"}, "without --data"), ({"algorithm": "eb-colme"}, "with eb-colme")],
)
def test_other_runs_have_none(settings, why):
    job = prepare(Experiment(settle=5, **settings))
    assert (job.settings.settle, job.notes) == (None, [f"--settle has no effect {why}"])


def on_three_nodes(trouble=None):
    """`trouble` strikes one node in its fourth further exchange."""
    job = prepare(Experiment(**SETTINGS, peer_timeout=5, grace=5), TABLE)
    cluster, steps = Cluster(job, Network(random.Random(0), 0.01)), []

    def after_round(node):
        steps.append(node.name)
        if trouble and node.name == "n1" and steps.count("n1") == 5 + 4:
            cluster.clock.at(cluster.clock.now, trouble, cluster, node)

    cluster.after_round = after_round
    with contextlib.closing(cluster):
        for number in range(3):
            cluster.start_node(f"n{number}", 4, durable=True)
        cluster.clock.run(100, lambda: cluster.coordinator.run.is_over)
        return collect_result(cluster.coordinator.run, None)


def test_placement_changes_no_digit(calm):
    placed = on_three_nodes()
    for name, column in calm.estimates.items():
        np.testing.assert_array_equal(placed.estimates[name], column, err_msg=name)
    assert placed.metrics["mse"] == pytest.approx(calm.metrics["mse"])
    assert placed.summary["gain"] == calm.summary["gain"]


@pytest.mark.parametrize("how", ["kill", "leave"])
def test_a_node_that_restarts_in_them_is_counted_once(calm, how):
    def restart(cluster, node):
        getattr(node, how)()
        cluster.clock.at(cluster.clock.now + 3, lambda: cluster.start_node("n1", 4, durable=True))

    result = on_three_nodes(restart)
    assert (result.status, result.metrics["agents"].tolist()) == ("complete", [12] * 5)
    assert result.metrics["mse_local"] == pytest.approx(calm.metrics["mse_local"])
    errors = result.estimates["estimate"] - result.estimates["true_mean"]
    assert result.metrics["mse"][-1] == pytest.approx(np.mean(errors**2))
    reach = calm.estimates["pooled_high"] - calm.estimates["estimate"]
    assert (abs(result.estimates["estimate"] - calm.estimates["estimate"]) < reach / 2).all()


def test_a_run_that_is_stopped_in_them_has_its_last_row():
    result = on_three_nodes(lambda cluster, _: cluster.coordinator.run.stop(cluster.clock.now))
    assert (result.summary["rounds"], result.metrics["agents"].tolist()) == (5, [12] * 5)
