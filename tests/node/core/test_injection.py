"""[[faults]] in an experiment: what is refused, and what each kind does."""

import contextlib
import random
import sys
from pathlib import Path

import numpy as np
import pytest

import colme
from colme.coordinator.folder import collect_result
from colme.deploy.prepare import prepare
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment
from colme.settings.loading import load_options
from support.commands import Commands
from support.virtual_cluster import Cluster
from support.virtual_network import Network

EXAMPLE = Path(__file__).parents[3] / "examples" / "faults.toml"
LEARNING = {"agents": 4, "degree": 3, "depth": 1, "means": [0], "rounds": 120}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ('kind = "dely"', "Did you mean 'delay'"),
        ("seconds = 1", "kind"),
        ('kind = "delay"', "seconds is missing"),
        ('kind = "delay"\nseconds = 1\njiter = 1', "line 6: .*Did you mean .*jitter"),
        ('kind = "delay"\nseconds = nan', "line 5: .*seconds"),
        ('kind = "delay"\nseconds = 6\njitter = 4', "outlasts --peer-timeout 10"),
        ('kind = "loss"\nrate = 10', "line 5: .*at most 1"),
        ('kind = "loss"\nrate = 0.1\nrounds = [9, 3]', "first no later than the last"),
        ('kind = "loss"\nrate = 0.1\nrounds = [51, 60]', "starts after the last round, 50"),
        ('kind = "loss"\nrate = 0.1\nnodes = [1]\nshare = 0.5', "not both"),
        ('kind = "partition"', "needs nodes"),
        ('kind = "partition"\nnodes = [0, 1, 2, 3]', "all 4 nodes on one side"),
        ('kind = "crash"\nnodes = [4]', "names node 4, but the nodes are 0 to 3"),
        ('kind = "crash"\nshare = 1e-9', "strikes none of 4 nodes"),
        ('kind = "crash"\nnodes = 0\nrounds = 50', "must come before the last round, 50"),
    ],
)
def test_a_bad_fault_is_refused_before_any_process_starts(tmp_path, fault, message):
    file = tmp_path / "experiment.toml"
    file.write_text(f"agents = 4\nrounds = 50\n[[faults]]\n{fault}\n")
    with pytest.raises(InputError, match=message):
        colme.run(file, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_faults_that_cannot_happen_here_are_refused():
    loss, crash = {"kind": "loss", "rate": 0.5}, {"kind": "crash", "nodes": [0]}
    with pytest.raises(InputError, match="use --nodes 2 or more"):
        colme.run(nodes=1, faults=[loss])
    with pytest.raises(InputError, match="use colme run"):
        colme.simulate(faults=[loss])
    with pytest.raises(InputError, match="would lose a live node's samples"):
        prepare(Experiment(live=True, faults=[crash]))


def test_a_coordinator_alone_refuses_to_promise_restarts(tmp_path):
    words = ["coordinator", str(EXAMPLE), f"--out={tmp_path}"]
    with Commands(tmp_path) as commands:
        output = commands.start(sys.executable, "-m", "colme", *words).finish(2)
    assert "nothing here restarts nodes" in output


def test_a_share_strikes_that_many_nodes_and_the_seed_says_which_and_when():
    seen = set()
    for seed in range(20):
        plan = prepare(load_options(Experiment, EXAMPLE, {"seed": seed})).settings.fault_plan
        crashes = {node: crash.round for node in range(12) if (crash := plan.crash(node, 1))}
        assert len(crashes) == 3 and all(220 <= number <= 260 for number in crashes.values())
        assert not any(plan.crash(node, 2) for node in range(12))
        seen.add(tuple(crashes))
    assert len(seen) == 4


def play(fault, network_seed=0, **settings):
    """The result, the seconds that it took, and how many neighbours node 0 heard in each round."""
    heard = {}

    def note(node):
        if node.name == "0":
            heard[node.run.round] = len(node.run.live_links) - len(node.run.silent_links)

    job = prepare(Experiment(**LEARNING, **settings, faults=[fault]))
    with contextlib.closing(
        Cluster(job, Network(random.Random(network_seed), 1e-4), note)
    ) as cluster:
        for name in "0123":
            cluster.start_node(name, 1, durable=False)
        cluster.clock.run(1000, lambda: cluster.coordinator.run.is_over)
        return collect_result(cluster.coordinator.run, None), cluster.clock.now, heard


def test_delay_takes_time_and_changes_no_result():
    result, seconds, _ = play({"kind": "delay", "seconds": 0.2, "jitter": 0.1, "rounds": [11, 110]})
    assert 100 * 0.2 < seconds < 100 * 0.3 + 2
    np.testing.assert_allclose(result.metrics["mse"], colme.simulate(**LEARNING).metrics["mse"])


def test_loss_drops_that_share_of_frames_with_no_waiting_and_repeats_exactly():
    fault = {"kind": "loss", "rate": 0.3, "rounds": [11, 110]}
    result, seconds, heard = play(fault)
    assert 0.6 < sum(heard[number] for number in range(12, 112)) / 300 < 0.8
    assert {heard[number] for number in (*range(2, 12), *range(112, 121))} == {3}
    assert seconds < 5
    assert result.metrics["live_links"].min() == 6
    assert play(fault, network_seed=1)[2] == heard


def test_loss_spares_links_between_other_nodes():
    _, _, heard = play({"kind": "loss", "rate": 1, "nodes": [3]})
    assert {heard[number] for number in range(2, 121)} == {2}


def test_a_partition_parts_the_sides_for_its_rounds_and_heals():
    fault = {"kind": "partition", "nodes": [0, 1], "rounds": [20, 60]}
    result, _, heard = play(fault, interval=0.25, peer_timeout=2)
    assert {heard[number] for number in (*range(2, 20), *range(80, 121))} == {3}
    assert {heard[number] for number in range(22, 61)} == {1}
    calm = colme.simulate(**LEARNING)
    np.testing.assert_allclose(result.estimates["estimate"], calm.estimates["estimate"])
