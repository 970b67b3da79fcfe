"""Each kind of run that a release could leave unfinished carries on, with all its samples."""

import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from colme.coordinator.service import Coordinator
from colme.deploy.resuming import prepare_to_resume
from colme.net.security import Security
from colme.node.core.boundary import Awaited
from colme.settings.experiment import Experiment
from support.live import until
from support.stored_runs import (
    EXPERIMENTS,
    LIVE_RUNS,
    NODES,
    PACE,
    ROUNDS,
    numbers,
    write_growing,
    write_inputs,
)

pytestmark = pytest.mark.system

FORMATS = Path(__file__).parents[1] / "formats"


def stored(*names):
    folders = [folder for name in names for folder in sorted(FORMATS.glob(f"v*/runs/{name}"))]
    assert {folder.name for folder in folders} == set(names)
    return pytest.mark.parametrize("kept", folders, ids=lambda f: f"{f.parts[-3]}-{f.name}")


@pytest.fixture(autouse=True)
def restored(kept, tmp_path, monkeypatch):
    shutil.copytree(kept, tmp_path, dirs_exist_ok=True)
    write_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("colme.estimate.registry._registered", {})
    yield
    sys.modules.pop("lines", None)


def serving(site, settings):
    """As the command that began the run would."""
    job = prepare_to_resume(Experiment(**settings, out=site.folder / "out", no_report=True))
    return Coordinator.serving(job, site.address, Security(), standalone=True)


def values_of(samples):
    return [sample["value"] if isinstance(sample, dict) else sample for sample in samples]


@stored(*LIVE_RUNS)
async def test_a_live_run_carries_on(kept, site):
    run, said = LIVE_RUNS[kept.name], json.loads((kept / "out/said.json").read_text())
    async with serving(site, run.settings) as coordinator:
        assert coordinator.run.resumed
        nodes = {name: await site.start_node(name, state=site.folder / name) for name in NODES}
        for name, node in nodes.items():
            posted = run.posted(name)
            assert (await node.post(posted[-1:], key="last"))[1]["accepted"] == 0
            last = said[name]["round"] + 8
            await until(lambda node=node, last=last: is_past(node, last))
            now = await node.shows(samples=len(posted), live_links=said[name]["live_links"])
            assert now["local_mean"] == pytest.approx(np.mean(values_of(posted), axis=0).tolist())
            assert now["estimate"] == pytest.approx(said[name]["estimate"], abs=0.2)
            if "features" in run.settings:
                found = await node.predict({"features": {"x": 0.9}})
                truth = 0.9 if "model" in run.settings else now["local_mean"] + 1.8
                assert found["prediction"] == pytest.approx(truth, abs=0.15)
        if "privacy" in run.settings | run.node:
            # The promise is in the state alone, and samples are still clamped to its range.
            await nodes["north"].post(1000)
            clamped = np.mean([*run.posted("north"), 9])
            await nodes["north"].shows(local_mean=pytest.approx(clamped))


async def is_past(node, round_number):
    """A quiet node runs no round unless it is asked to."""
    node.node.intake.driver.submit(Awaited())
    return (await node.get())["round"] > round_number


@stored("early")
async def test_samples_from_before_any_coordinator_count(site):
    await site.start_coordinator(agents=1)
    node = await site.start_node("north", state=site.folder / "north")
    assert (await node.post(numbers(5), key="first"))[1]["accepted"] == 0
    await node.post([5])
    await node.shows(samples=25, local_mean=pytest.approx(5))


@stored("followed")
async def test_a_growing_file_is_read_on_from_where_the_node_was(site):
    write_growing(site.folder, [*numbers(5), 5.5])
    async with serving(site, PACE):
        node = await site.start_node("north", {"input": "growing.csv"}, state=site.folder / "north")
        await node.shows(received=25, local_mean=pytest.approx(5.02))


@stored(*EXPERIMENTS)
async def test_an_experiment_ends_as_if_it_had_not_been_killed(kept, site, caplog):
    caplog.set_level("INFO", "colme")
    async with serving(site, EXPERIMENTS[kept.name][1]) as coordinator:
        assert coordinator.run.resumed
        for name in NODES:
            await site.start_node(name, state=site.folder / name, agents=2)
        result = await coordinator.finish()
    assert sum("resuming from round" in message for message in caplog.messages) == 2
    assert (result.status, result.summary["rounds"]) == ("complete", ROUNDS)
    calm = list(csv.DictReader((kept / "calm/estimates.csv").read_text().splitlines()))
    for name, tolerance in (("samples", 0), ("local_mean", 1e-9), ("estimate", 0.2)):
        expected = [float(row[name]) for row in calm]
        assert result.estimates[name] == pytest.approx(expected, abs=tolerance), name
