"""What a coordinator that is started again keeps of its stored run."""

import contextlib
import shutil
from pathlib import Path

import pytest

from colme import InputError
from colme.coordinator.folder import claim_folder
from colme.coordinator.run.run import Run
from colme.coordinator.store.database import Database
from colme.deploy.resuming import prepare_to_resume
from colme.settings.experiment import Experiment
from support.stored_runs import LIVE_RUNS

FORMATS = Path(__file__).parents[1] / "formats"
GUARDED = {"live": True, "valid": "0:9", "privacy": 2, "agents": 32, "out": "fleet"}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def start(*unset, **asked):
    """The settings that the coordinator runs with, and its folder."""
    job = prepare_to_resume(Experiment(**asked), unset)
    with claim_folder(job, resume=True) as folder, contextlib.closing(Database(folder)) as database:
        Run(job, database, 0.0)
        with database.transaction():
            database.facts.next_node += 1  # A run that no node ever joined is replaced.
    return job.settings.flat() | {"folder": folder}


def test_a_replay_begins_in_a_new_folder():
    Path("rows.csv").write_text("agent,value\na,1\na,2\nb,3\nb,5\n")
    assert start(data="rows.csv", out="new")["folder"] == Path("new")


def test_what_was_chosen_stays_until_it_is_changed_or_unset(caplog):
    caplog.set_level("INFO", "colme")
    start(**GUARDED, algorithm="b-colme")
    now = start(out="fleet", interval=5)
    assert (now["live"], now["valid"], now["privacy"]) == (True, "0:9", 2)
    assert "--valid 0:9, --privacy 2" in caplog.text
    assert start(out="fleet", privacy=1)["interval"] == 5
    now = start("--privacy", "algorithm", out="fleet")
    assert (now["algorithm"], now["valid"], now["privacy"]) == ("mix-colme", "0:9", None)
    assert start(out="fleet") == now
    assert start(live=True, out="fleet", overwrite=True)["valid"] is None


def test_what_followed_from_other_settings_follows_them_again():
    assert start(live=True, out="fleet", algorithm="b-colme")["depth"] == 2
    assert start(out="fleet", agents=1000)["depth"] == 3


def test_a_kept_setting_that_is_in_the_way_is_named():
    start(**GUARDED)
    with pytest.raises(InputError, match=r"(?s)--privacy needs --valid.*keeps .*--privacy 2"):
        start("valid", out="fleet")


@pytest.mark.parametrize(
    ("name", "asked", "cause"),
    [
        ("vaild", {"out": "fleet"}, "no such setting"),
        ("valid", {"out": "fleet", "valid": "0:1"}, "both given and unset"),
        ("valid", {}, "name its folder with --out"),
    ],
)
def test_a_slip_in_unset_is_refused(name, asked, cause):
    with pytest.raises(InputError, match=cause):
        start(name, live=True, **asked)


def test_with_no_out_only_the_same_command_finds_the_run():
    first = start(live=True, algorithm="b-colme", valid="0:9")
    assert start(live=True, algorithm="b-colme", valid="0:9")["folder"] == first["folder"]
    for other in ({"algorithm": "b-colme"}, {"algorithm": "b-colme", "valid": "0:9", "seed": 1}):
        assert start(live=True, **other)["folder"] != first["folder"]


def test_a_database_that_cannot_be_read_is_not_passed_over_in_silence(caplog):
    first = start(live=True)["folder"]
    (first / "coordinator.db").write_bytes(bytes(4096))
    assert start(live=True)["folder"] != first
    assert f"passing over a stored run: cannot open {first}" in caplog.text


@pytest.mark.parametrize(
    ("stored", "kept"),
    [
        ("v1/runs/default", {"algorithm": "mix-colme", "agents": 2, "interval": 0.05}),
        ("v1/runs/vectors", {"algorithm": "c-colme", "dimensions": 2, "robust": True}),
        ("v2/runs/eb-colme", {"algorithm": "eb-colme", "valid": "0:9", "level": 0.9}),
        ("v2/runs/private", {"privacy": 2, "valid": "0:9"}),
        ("v2/runs/logistic", {"algorithm": "mix-logistic", "features": ["x"]}),
    ],
)
def test_in_an_old_database_what_differs_from_the_old_default_was_chosen(stored, kept):
    shutil.copytree(FORMATS / stored / "out", "fleet")
    assert start(out="fleet").items() >= kept.items()
    shutil.copytree(FORMATS / stored / "out", "results/old")
    for _ in range(2):
        assert start(**LIVE_RUNS[Path(stored).name].settings)["folder"] == Path("results/old")


def test_options_add_up_and_go_with_their_algorithm(save, monkeypatch):
    monkeypatch.setattr("colme.estimate.registry._registered", {})
    save(TUNED, "tuned.py")
    start(live=True, out="fleet", plugin="tuned.py", algorithm="tuned", options={"a": 1})
    assert start(out="fleet", options={"b": 2})["options"] == {"a": 1, "b": 2}
    assert start(out="fleet", algorithm="b-colme")["options"] == {}


TUNED = """
import colme, pydantic

@colme.register_algorithm("tuned")
class Tuned(colme.find_algorithm("local")):
    class Options(pydantic.BaseModel):
        a: int = 0
        b: int = 0
"""
