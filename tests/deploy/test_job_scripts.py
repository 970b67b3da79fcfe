"""What `colme deploy slurm` does before it needs Slurm."""

import shlex

import pytest
from click.testing import CliRunner

from colme.cli.deploy import slurm as deploy_slurm
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment
from colme.settings.loading import load_options
from colme.settings.process import LogOptions


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(deploy_slurm, "start_logging", lambda flags: LogOptions())
    variables = {"PATH": "", "SLURM_JOB_NODELIST": None, "COLME_TOKEN": "very-secret"}
    return lambda *flags: CliRunner().invoke(
        deploy_slurm.command, flags, env=variables, catch_exceptions=False
    )


def test_the_script_runs_the_settings_as_they_were_at_submission(slurm, tmp_path):
    (tmp_path / "mine.toml").write_text("agents = 8\nmeans = [[0, 0], [1, 2]]\nrounds = 5\n")
    slurm("mine.toml", "--rounds=9", "--hosts=4", "--time=2:00:00", "--out=a b", "--dry-run")
    *directives, last = (tmp_path / "a b" / "slurm" / "job.sh").read_text().splitlines()
    assert {"#SBATCH --nodes=4", "#SBATCH --time=2:00:00"} <= set(directives)
    *_, here, path = shlex.split(last)
    assert here == "--here"
    frozen = load_options(Experiment, tmp_path / path, {})
    assert frozen == Experiment(agents=8, means="0:0,1:2", rounds=9, out=tmp_path / "a b")
    assert not any("very-secret" in file.read_text() for file in tmp_path.glob("a b/*/*"))


def test_results_stay_until_the_job_starts(slurm, tmp_path):
    (tmp_path / "summary.json").write_text("{}")
    with pytest.raises(InputError, match="--overwrite"):
        slurm("--out=.", "--dry-run")
    slurm("--out=.", "--dry-run", "--overwrite")
    assert (tmp_path / "summary.json").read_text() == "{}"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "sbatch was not found; run this on a login node"),
        (["--here"], "--here needs an allocation"),
        (["--here", "--hosts=2"], "--hosts asks for an allocation"),
        (["--detach", "--dry-run"], "choose one"),
        (["--live"], "colme coordinator --live"),
        (["--partition=a\necho b"], "--partition must be one line"),
        (["--sbatch=mem 8G"], "--sbatch must be one long option"),
        (["--agents=4", "--nodes=5"], "more than the 4 agents"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(slurm, tmp_path, flags, message):
    with pytest.raises(InputError, match=message):
        slurm(*flags)
    assert not list(tmp_path.iterdir())
