"""The docker-compose.yml at the root of the repository."""

import json
import secrets

import pytest

from colme.testing.cluster import ClusterError
from colme.testing.containers import docker
from support.clusters import assert_same_as_simulated

pytestmark = [pytest.mark.containers, pytest.mark.timeout(1500), pytest.mark.xdist_group("compose")]


@pytest.mark.parametrize("algorithm", ["b-colme", "c-colme"])
def test_32_containers_agree_with_simulate(shipped, algorithm):
    settings = {"algorithm": algorithm, "agents": 32, "rounds": 300, "seed": 7, "means": "0,3"}
    cluster = shipped(**settings)
    result = cluster.result()

    assert len(cluster.nodes) == result.summary["nodes"] == 32
    assert_same_as_simulated(result, **settings)
    assert result.metrics["wrong_links"][-1] == 0
    assert set(docker("wait", *(node.id for node in cluster.nodes)).split()) == {"0"}
    assert cluster.coordinator.exit_status() == 0


@pytest.fixture
def unbuilt_image():
    image = f"colme-test:{secrets.token_hex(6)}"
    yield image
    docker("rmi", image)


def test_up_builds_the_image_and_every_run_is_the_users_own(unbuilt_image, shipped):
    cluster = shipped(image=unbuilt_image, agents=2, rounds=20)
    first, first_token = cluster.result(), cluster.token
    summary = (first.path / "summary.json").read_bytes()
    docker("wait", *(node.id for node in cluster.nodes))
    cluster.start()
    second = cluster.result()

    assert first.status == second.status == "complete"
    assert first.path != second.path
    assert (first.path / "summary.json").read_bytes() == summary
    assert (second.path / "report.html").is_file()
    assert cluster.token != first_token
    owner = (cluster.folder / "docker-compose.yml").stat().st_uid
    results = cluster.folder / "results"
    assert {path.stat().st_uid for path in (results, *results.rglob("*"))} == {owner}


def test_a_running_cluster_is_unprivileged_healthy_and_keeps_its_token(shipped):
    cluster = shipped(agents=2, rounds=100_000, interval=0.05)
    cluster.wait_for_round(5)
    members = [cluster.coordinator, *cluster.nodes]

    for member in members:
        status = docker("exec", member.id, "cat", "/proc/1/status")
        fields = dict(line.split(":", 1) for line in status.splitlines())
        assert "0" not in fields["Uid"].split()
        assert int(fields["CapPrm"], 16) == 0
        assert cluster.token not in member.logs() + json.dumps(member.inspect())
    cluster.wait_for(
        lambda _: all(m.inspect()["State"]["Health"]["Status"] == "healthy" for m in members),
        "the health checks",
    )
    assert "running" in cluster.compose("exec", "-T", "coordinator", "colme", "status").lower()
    cluster.token = "a guess"
    with pytest.raises(ClusterError, match="401"):
        cluster.status()


def test_a_run_survives_its_coordinator_stops_cleanly_and_makes_way_for_the_next(shipped):
    cluster = shipped(agents=3, rounds=100_000, interval=0.05)
    cluster.wait_for_round(5)
    reached, out = cluster.status()["round"], cluster.out
    cluster.coordinator.kill()
    cluster.coordinator.start()
    cluster.wait_for(lambda now: now["agents"] == 3 and now["round"] > reached + 40, "progress")

    cluster.compose("stop")
    result = cluster.result()
    assert [member.exit_status() for member in (cluster.coordinator, *cluster.nodes)] == [0] * 4
    assert (result.path, result.status) == (out, "stopped")
    assert list(result.metrics["agents"][: reached + 40]) == [3] * (reached + 40)

    cluster.start()
    cluster.wait_for_round(5)
    assert cluster.out != out


def test_the_coordinator_says_when_an_advertised_address_cannot_be_reached(shipped):
    cluster = shipped(agents=2, rounds=100_000, interval=0.05)
    cluster.wait_for_round(1)
    assert "cannot be reached" not in cluster.coordinator.logs()

    cluster.compose("run", "-d", "--no-deps", "-e", "COLME_ADVERTISE=127.0.0.1:7999", "agent")
    warning = "advertises 127.0.0.1:7999, which cannot be reached"
    cluster.wait_for(lambda _: warning in cluster.coordinator.logs(), "the warning")


def test_a_replaced_container_resumes_over_tls_and_its_log_outlasts_down(shipped):
    cluster = shipped(agents=3, rounds=100_000, interval=0.05)
    cluster.wait_for_round(40)
    assert cluster.url.startswith("https://")
    out, old = cluster.out, cluster.nodes[1]
    docker("rm", "--force", old.id)
    reached = cluster.status()["round"]
    cluster.start()
    now = cluster.wait_for(lambda now: now["agents"] == 3 and now["round"] > reached + 40)
    assert old.id not in [node.id for node in cluster.nodes]
    assert [node["name"] for node in now["nodes"]] == ["agent-1", "agent-2", "agent-3"]

    cluster.compose("down", "--volumes")
    logs = cluster.folder / "logs" / out.name
    assert "resuming from round" in (logs / "agent-2.log").read_text()
    assert "resuming" not in (logs / "agent-1.log").read_text()
