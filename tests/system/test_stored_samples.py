"""Whatever a release stored, every later one opens whole. Each folder here is one release's."""

import json
import shutil
from pathlib import Path
from statistics import fmean

import pytest

import colme
from support.machines import eventually
from support.stored import LIVE, PACED, ROUNDS, STREAMS, Site, write_readings

RELEASES = sorted(Path(__file__).parents[1].glob("formats/v[0-9]*"))
assert RELEASES, "with no samples, every test here would be skipped"
MEANS = [fmean(values) for values in STREAMS.values()]


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def restore(request, tmp_path):
    write_readings(tmp_path)
    with Site(tmp_path) as site:

        def copy(kind):
            shutil.copytree(request.param / kind, tmp_path, dirs_exist_ok=True)
            return site

        yield copy


def assert_whole(result):
    assert result.status == "complete"
    assert result.estimates["agent"].tolist() == list(STREAMS)
    assert result.estimates["samples"].tolist() == [ROUNDS] * 4
    assert result.estimates["local_mean"] == pytest.approx(MEANS, abs=1e-12)
    assert result.estimates["estimate"] == pytest.approx([0, 0, 9, 9], abs=0.05)
    assert result.estimates["live_links"].tolist() == [1] * 4
    assert result.metrics["agents"].tolist() == [4] * ROUNDS
    assert result.links["live"].tolist() == [1, 0, 0, 0, 0, 1]


def test_results_load_and_can_be_reported_and_explained(restore, tmp_path):
    site = restore("results")
    assert_whole(colme.Result.load(tmp_path / "out"))
    report, explain = site.colme("report", "out"), site.colme("explain", "a", "out", "--json")
    assert sorted(event["peer"] for event in json.loads(explain.finish())["events"]) == ["c", "d"]
    report.finish()
    assert "c-colme" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.system
def test_a_killed_experiment_carries_on(restore, tmp_path):
    site = restore("experiment")
    coordinator, *nodes = site.start(*PACED, agents=2)
    assert "carrying on" in coordinator.finish()
    assert all("resuming from round" in node.finish() for node in nodes)
    assert_whole(colme.Result.load(tmp_path / "out"))


def test_a_killed_live_run_has_its_samples_and_their_keys(restore):
    site = restore("live")
    coordinator, *_ = site.start(*LIVE, agents=1)
    coordinator.wait_for("carrying on")
    assert site.post("north", [1, 2], key="first") == {"accepted": 0, "samples": 2}
    assert site.post("south", [5], key="second") == {"accepted": 1, "samples": 3}
    eventually(lambda: site.estimate("north")["estimate"] == 3, "the mean of all five samples")
