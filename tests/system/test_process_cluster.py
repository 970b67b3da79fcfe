"""The pytest plugin, with clusters of processes."""

import subprocess
import sys

import pytest

from colme import InputError
from colme.testing.cluster import ClusterError
from support.clusters import are_parted, assert_same_as_simulated, is_whole, rounds_of

ENDLESS = {"means": [0], "delta": 1e-6, "rounds": 100_000, "interval": 0.05, "no_report": True}


def test_a_run_from_a_file_and_keywords_gives_the_simulated_results(colme_cluster, tmp_path):
    (tmp_path / "experiment.toml").write_text("agents = 7\nrounds = 999\nno_report = true\n")
    cluster = colme_cluster(tmp_path / "experiment.toml", rounds=30, nodes=2)
    assert_same_as_simulated(cluster.result(), agents=7, rounds=30)

    cluster.wait_for_round(30)
    with pytest.raises(ClusterError, match="exited with 0 during the wait for round 31"):
        cluster.wait_for_round(31)


@pytest.mark.system
def test_nodes_can_be_parted_cut_off_paused_and_killed(colme_cluster):
    cluster = colme_cluster(agents=3, peer_timeout=1, **ENDLESS)
    one, *others = cluster.nodes
    cluster.wait_for_round(2)

    def state_of_one(status):
        return status["nodes"][0]["state"]

    cluster.partition([one])
    status = cluster.wait_for(lambda now: are_parted(now, [one], others))
    parted_at = rounds_of(status, [one])[0]
    cluster.wait_for(lambda now: rounds_of(now, [one])[0] > parted_at)

    faults = [(lambda: cluster.cut_off(one), cluster.heal), (one.pause, one.resume)]
    for cause, mend in [*faults, (one.kill, one.start)]:
        cause()
        cluster.wait_for(lambda now: state_of_one(now) != "alive")
        assert one.exit_status() == (137 if cause == one.kill else None)
        mend()
        cluster.wait_for(is_whole)

    assert cluster.coordinator.stop() == 0
    assert list(cluster.result().estimates["live_links"]) == [2, 2, 2]


def test_waits_have_deadlines_and_a_leaked_process_is_a_failure(colme_cluster):
    cluster = colme_cluster(agents=1, **ENDLESS)
    cluster.wait_for_round(1)
    with pytest.raises(ClusterError, match=r"(?s)waited 0.2 s for round 99999.*node-0: alive"):
        cluster.wait_for_round(99_999, timeout=0.2)
    with pytest.raises(ClusterError, match=r"waited 0\.2 s for the end"):
        cluster.result(timeout=0.2)

    reading = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    with (
        subprocess.Popen(reading, stdin=subprocess.PIPE, env=cluster.environment) as forgotten,
        subprocess.Popen(reading, stdin=subprocess.PIPE) as unrelated,
    ):
        with pytest.raises(ClusterError, match=f"left running.*{forgotten.pid}"):
            colme_cluster.close()
        assert forgotten.wait() == -9
        assert unrelated.poll() is None
    assert None not in [member.exit_status() for member in (cluster.coordinator, *cluster.nodes)]


def test_a_mistyped_setting_starts_nothing(colme_cluster, tmp_path):
    with pytest.raises(InputError, match="Did you mean agents"):
        colme_cluster(agent=3)
    assert list(tmp_path.iterdir()) == []


def test_the_plugin_costs_other_projects_no_imports():
    code = "import pytest, sys; old = {*sys.modules}; import colme.testing.plugin; "
    code += "print(*sorted({*sys.modules} - old))"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert loaded == ["colme", "colme.testing", "colme.testing.plugin"]
