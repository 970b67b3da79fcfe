import contextlib
from pathlib import Path

import pytest

from colme.coordinator.run.run import Run
from colme.coordinator.store.database import Database
from colme.deploy.prepare import prepare
from colme.deploy.resuming import prepare_to_resume
from colme.settings import Experiment


@pytest.mark.parametrize(
    ("stored", "asked", "chosen"),
    [
        ("eb-colme", {}, "eb-colme"),
        ("eb-colme", {"out": "results/old"}, "eb-colme"),
        ("b-colme", {"out": "results/old"}, "b-colme"),
        ("b-colme", {}, "mix-colme"),
        ("eb-colme", {"out": "results/new"}, "mix-colme"),
        ("eb-colme", {"out": "results/old", "overwrite": True}, "mix-colme"),
        ("eb-colme", {"interval": 5}, "mix-colme"),
        ("eb-colme", {"algorithm": "c-colme"}, "c-colme"),
    ],
)
def test_a_stored_run_keeps_its_algorithm(stored, asked, chosen, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("results/old").mkdir(parents=True)
    with contextlib.closing(Database(Path("results/old"))) as database:
        Run(prepare(Experiment(live=True, algorithm=stored)), database, 0.0)
    assert prepare_to_resume(Experiment(live=True, **asked)).settings.algorithm == chosen
