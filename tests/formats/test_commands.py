"""A command means what it meant to each release, and their sweeps carry on."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

import colme
from colme.cli.options import load
from colme.cli.run import simulate
from colme.deploy.prepare import prepare_quietly
from colme.settings.experiment import Experiment
from support.stored_runs import SWEEPS, write_inputs

RELEASES = sorted(Path(__file__).parent.glob("v[0-9]*"))
COMMANDS = [
    pytest.param(stored, id=f"{release.name}-{place}")
    for release in RELEASES
    for place, stored in enumerate(json.loads((release / "commands.json").read_text()))
]


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path)


@pytest.mark.parametrize("stored", COMMANDS)
def test_a_command_keeps_the_fingerprint_by_which_it_finds_its_run(stored):
    flags = simulate.make_context("simulate", shlex.split(stored["line"])).params
    assert prepare_quietly(load(Experiment, flags)).fingerprint == stored["fingerprint"]


@pytest.mark.parametrize("stored", COMMANDS)
def test_a_summary_gives_the_graph_and_the_settings_that_it_had(stored, save):
    result = colme.simulate(save(json.dumps(stored["summary"]), "summary.json"), rounds=1)
    links = zip(*(result.links[name] for name in ("a", "b", "initial")), strict=True)
    assert " ".join(f"{a}-{b}" for a, b, initial in links if initial) == stored["links"]
    assert result.summary.keys() >= stored["summary"].keys()
    then, now = stored["summary"]["settings"], result.summary["settings"]
    assert {name for name in then if now[name] != then[name]} <= {"rounds", "data", "graph"}


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", SWEEPS)
def test_a_sweep_keeps_its_runs_and_adds_the_missing_one(release, name, cli, tmp_path):
    shutil.copytree(release / "runs" / name, tmp_path, dirs_exist_ok=True)
    lost, kept = sorted(tmp_path.glob("**/runs/*"))
    algorithm = colme.Result.load(lost).summary["settings"]["algorithm"]
    summary = (kept / "summary.json").read_bytes()
    shutil.rmtree(lost)
    cli("sweep", *SWEEPS[name].split(), "--no-report")
    assert sorted(tmp_path.glob("**/runs/*")) == [lost, kept]
    assert (kept / "summary.json").read_bytes() == summary
    assert colme.Result.load(lost).summary["settings"]["algorithm"] == algorithm
    assert len((kept.parents[1] / "sweep.csv").read_text().splitlines()) == 1 + 2


def test_a_sweep_says_when_it_keeps_runs_of_another_version(cli, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("importlib.metadata.version", lambda package: "7.0")
    shutil.copytree(RELEASES[0] / "runs/sweep-table", tmp_path, dirs_exist_ok=True)
    cli("sweep", *SWEEPS["sweep-table"].split(), "--no-report")
    said = capsys.readouterr().err
    assert "2 of 2 runs" in said and said.count("some runs are by colme 0.1.0") == 1
