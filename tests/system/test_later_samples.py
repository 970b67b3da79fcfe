"""The stored formats that came after the first release keep opening, too."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

import colme
from colme.node.core.boundary import Awaited
from colme.protocol.errors import InputError
from support.live import until
from support.members import club
from support.models import Line
from support.reports import Page
from support.stored_later import AGENTS, FLEETS, LEVELS, join_hub

__all__ = ["club"]

RELEASES = [p for p in sorted(Path(__file__).parents[1].glob("formats/v[0-9]*")) if p.name != "v1"]
assert RELEASES, "with no samples, every test here would be skipped"
MEANS = {f"{a}/{m}": LEVELS[m] + n / 100 for n, a in enumerate(AGENTS) for m in LEVELS}


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def restore(request, tmp_path):
    return lambda kind: shutil.copytree(request.param / kind, tmp_path, dirs_exist_ok=True)


def test_results_with_metrics_and_intervals(restore, cli):
    table = colme.Result.load(restore("intervals") / "out").estimates
    truth = np.array([MEANS[name] for name in table["agent"] + "/" + table["metric"]])
    assert len(truth) == 8 and table["local_mean"] == pytest.approx(truth)
    assert ((table["pooled_low"] < truth) & (truth < table["pooled_high"])).all()
    cli("report", "out")
    assert {"heat", "wet"} <= set(Page(Path("out/report.html")).text.splitlines())


def test_results_with_models(restore, cli, capsys, save):
    result = colme.Result.load(restore("models") / "out")
    assert result.coefficients["term"].tolist()[1:3] == ["x", "sky=rain"]
    assert result.coefficients["estimate"] == pytest.approx([3, 2, 4] * 4, abs=0.02)
    cli("predict", "out", "--data", save("agent,x,sky\na,1,rain\nstranger,0,dry\n"))
    lines = capsys.readouterr().out.splitlines()[1:]
    assert [float(line.split(",")[3]) for line in lines] == pytest.approx([9, 3], abs=0.05)


def test_results_with_a_learner(restore, monkeypatch):
    monkeypatch.setattr("colme.estimate.registry._registered", {})
    colme.register_learner("line")(Line)
    learner = colme.learner_of(restore("learner") / "out", "a2")
    assert learner.slopes == pytest.approx([2, -1], abs=0.05)


def test_a_sweep(restore, cli):
    restore("sweep")
    cli("report", "out")
    text = Page(Path("out/report.html")).text
    assert "b-colme, depth 1" in text and "b-colme, depth 2" in text


async def reopen(club, kind, **changes):
    await club.open(**FLEETS[kind] | changes)
    assert club.coordinator.run.resumed
    return await join_hub(club, (club.folder / "kept/hub.token").read_text())


async def test_a_gateway_with_its_journal_and_the_invitations(restore, club):
    with contextlib.closing(sqlite3.connect(restore("fleet") / "hub/checkpoint.db")) as state:
        assert state.execute("SELECT 1 FROM parts WHERE name LIKE 'journal/%'").fetchall()
    hub = await reopen(club, "fleet")
    assert (await hub.post(22, key="last", agent="a", metric="heat"))[1]["accepted"] == 0
    # Sixteen samples around 5, and the 22 in the journal.
    await hub.shows({"agent": "a", "metric": "heat"}, samples=17, local_mean=pytest.approx(6))
    wet = await hub.shows({"agent": "d", "metric": "wet"}, samples=16)
    assert wet["pooled_low"] < 15.03 < wet["pooled_high"]
    watcher = (club.folder / "kept/watcher.token").read_text()
    assert len((await club.ask("GET", "/api/estimates", watcher))["series"]) == 8
    with pytest.raises(InputError, match="revoked"):
        await club.join("gone", secret=club.holder.token)


async def test_a_private_gateway_releases_nothing_twice_and_keeps_its_promise(restore, club):
    released = json.loads((restore("private") / "kept/released.json").read_text())
    assert all(released[name] != pytest.approx(mean) for name, mean in MEANS.items())
    hub = await reopen(club, "private", privacy=None)
    start = club.coordinator.status().round

    def has_gone_on():
        hub.node.intake.driver.submit(Awaited())  # A quiet node runs no round unasked.
        return club.coordinator.status().round > start + 100

    await until(has_gone_on)
    series = (await club.ask("GET", "/api/estimates"))["series"]
    assert {f"{row['agent']}/{row['metric']}": row["local_mean"] for row in series} == released


async def test_a_gateway_with_regressions(restore, club):
    restore("learning")
    hub = await reopen(club, "learning")
    await hub.shows({"agent": "c"}, samples=16)

    async def has_refitted():
        answer = await hub.predict({"features": {"x": 1, "sky": "rain"}}, agent="c")
        return answer["prediction"] == pytest.approx(9, abs=0.05)

    await until(has_refitted)
