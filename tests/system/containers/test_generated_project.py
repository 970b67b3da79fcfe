"""Projects that `colme deploy compose` writes, run for real."""

import contextlib
import json
import shutil
import subprocess
import sys

import pytest

from colme.testing.containers import ContainerCluster, docker, run
from support import conformance
from support.machines import eventually

pytestmark = [pytest.mark.containers, pytest.mark.timeout(1500), pytest.mark.xdist_group("compose")]

PLUGIN = """
from colme.estimate.paper.c_colme import CColme
from colme.estimate.registry import register_algorithm

@register_algorithm("mine")
class Mine(CColme):
    pass
"""


def test_a_moved_project_runs_the_users_data_graph_and_algorithm(colme_image, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    shutil.copy(conformance.FOLDER / "samples.csv", home / "my $amples: é.csv")
    shutil.copy(conformance.FOLDER / "graph.csv", home)
    (home / "my $algorithm.py").write_text(PLUGIN)
    flags = ["--data", "my $amples: é.csv", "--graph=graph.csv", "--plugin", "my $algorithm.py"]
    flags += ["--algorithm=mine", "--sigma=1", "--rounds=120", "--nodes=5", "--no-report"]
    command = [sys.executable, "-m", "colme", "deploy", "compose", f"--image={colme_image}"]
    subprocess.run([*command, *flags], cwd=home, check=True, umask=0o077)
    project = (home / "colme-compose").rename(tmp_path / "moved")
    shutil.rmtree(home)

    with contextlib.closing(ContainerCluster(project, {}, timeout=300)) as cluster:
        cluster.start()
        result = cluster.result()
        assert set(docker("wait", *(node.id for node in cluster.nodes)).split()) == {"0"}

    assert result.summary["nodes"] == 5
    conformance.assert_conforms(result, "c-colme", 120)


def test_a_fleet_reads_its_file_through_an_invited_gateway(colme_image, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/hall.csv").write_text("a,20\na,22\n")
    fleet = '[[nodes]]\nname = "hall"\ninput = "logs/hall.csv"\noutput = "-"\ninvited = true\n'
    (tmp_path / "fleet.toml").write_text(fleet)
    command = [sys.executable, "-m", "colme", "deploy", "compose", f"--image={colme_image}"]
    subprocess.run([*command, "fleet.toml", "--out=project"], cwd=tmp_path, check=True)

    with contextlib.closing(ContainerCluster(tmp_path / "project", {}, timeout=300)) as cluster:
        cluster.compose("up", "--detach")
        mine = f"--filter=label=com.docker.compose.project={cluster.project}"
        hall, coordinator = (
            docker("ps", "--quiet", mine, f"--filter=label=com.docker.compose.service={name}")
            for name in ("node-hall", "coordinator")
        )
        eventually(lambda: '"local_mean":21.0' in docker("logs", hall), "the estimate")
        eventually(lambda: "hall joined" in run("docker", "logs", coordinator).stderr, "the node")
        status = json.loads(docker("exec", coordinator, "colme", "status", "--json"))
        assert [node["name"] for node in status["nodes"]] == ["hall"]
