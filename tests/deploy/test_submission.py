"""Submitting and following a job, against stand-ins that act as Slurm's manual pages say."""

import json
import os
import sys

import pytest

from colme.deploy.prepare import prepare
from colme.deploy.slurm.submission import Request, Submission, reserve_folder
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment

SLURM = """
import json, os, sys
program, words = os.path.basename(sys.argv[0]), sys.argv[1:]
variables = {k: v for k, v in os.environ.items() if k.startswith(program.upper())}
json.dump([words, variables], open(sys.argv[0] + ".json", "w"))
if program == "sbatch":
    print("41;north")
elif program == "squeue" and "--clusters=north" in words and "--jobs=41" in words:
    print("CLUSTER: north")
    if not variables:
        print("PENDING Priority")
"""


@pytest.fixture
def last_call(tmp_path, monkeypatch):
    for program in ("sbatch", "squeue", "scancel"):
        (tmp_path / program).write_text(f"#!{sys.executable} -S\n{SLURM}")
        (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for part in ("slurm", "logs"):
        (tmp_path / "out" / part).mkdir(parents=True)
    return lambda program: json.loads((tmp_path / f"{program}.json").read_text())


def test_our_flags_win_over_variables_and_the_users_defaults_stay(last_call, tmp_path, monkeypatch):
    for name in ("PARTITION", "ACCOUNT", "WAIT", "ARRAY_INX"):
        monkeypatch.setenv(f"SBATCH_{name}", "1")
    Submission(tmp_path / "out", Request(partition="main", sbatch=["--comment=a b"]))
    words, variables = last_call("sbatch")
    error = f"--error={tmp_path}/out/logs/coordinator.log"
    assert {"--partition=main", "--comment=a b", "--no-requeue", error} <= set(words[:-1])
    assert set(variables) == {"SBATCH_PARTITION", "SBATCH_ACCOUNT"}


def test_a_queued_job_is_found_on_its_cluster_despite_filters(last_call, tmp_path, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    monkeypatch.setenv("SCANCEL_STATE", "RUNNING")
    submission = Submission(tmp_path / "out", Request())
    with pytest.raises(InputError, match="in use by job 41;north"):
        reserve_folder(prepare(Experiment(agents=2, out=tmp_path / "out", overwrite=True)))
    submission._stop(gently=True)
    assert last_call("scancel") == [["--clusters=north", "41"], {}]
