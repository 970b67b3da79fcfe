"""`colme deploy compose` and the parts of its image, as processes and with no Docker."""

import subprocess
import sys
import tomllib

import yaml

from colme.deploy.compose import ComposeOptions, write_project
from colme.deploy.container_health import is_healthy
from colme.settings.experiment import Experiment
from support.images import ROOT


def test_the_command_shares_out_agents_and_keeps_only_what_was_set(tmp_path):
    (tmp_path / "e.toml").write_text('agents = 11\nnodes = 3\nmeans = "0:1,2:3"\nrounds = 5\n')
    command = [sys.executable, "-m", "colme", "deploy", "compose", "e.toml", "--rounds=9"]
    subprocess.run(command, cwd=tmp_path, check=True)
    project = tmp_path / "colme-compose"

    _, *agents = yaml.safe_load((project / "docker-compose.yml").read_text())["services"].values()
    assert [(each["command"][1], each["deploy"]["replicas"]) for each in agents] == [
        ("--agents=3", 1),
        ("--agents=4", 2),
    ]
    settings = tomllib.loads((project / "experiment/experiment.toml").read_text())
    assert settings == {"agents": 11, "means": [[0, 1], [2, 3]], "rounds": 9}

    again = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert again.returncode == 2
    assert "--overwrite" in again.stderr


def test_the_image_gets_an_installable_copy_of_the_running_version(tmp_path):
    write_project(tmp_path, Experiment(), [1], ComposeOptions())
    [wheel] = (tmp_path / "image").glob("*.whl")
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-compile"]
    subprocess.run([*pip, f"--target={site}", wheel], check=True)

    assert (site / "bin/colme").is_file()
    assert (site / "colme/deploy/compose.py").read_text() == (
        ROOT / "deploy/compose.py"
    ).read_text()
    assert (tmp_path / "image/Dockerfile").read_text() == (ROOT / "Dockerfile").read_text()


def test_the_health_check_follows_the_process(colme_cluster):
    cluster = colme_cluster(agents=1, rounds=100_000, interval=0.1)
    cluster.wait_for_round(1)
    address = cluster.url.removeprefix("http://")
    assert is_healthy(address, tls=False)
    cluster.coordinator.kill()
    assert not is_healthy(address, tls=False)


def test_a_certificate_that_cannot_be_used_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("COLME_TLS_CERT", "cert.pem")
    command = [sys.executable, "-m", "colme", "deploy", "compose"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "cannot use --tls-cert cert.pem" in done.stderr
