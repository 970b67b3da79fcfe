import subprocess
import sys

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from colme.net.exposition import figures_of_series
from support.watched import until, watched

ODD_NAME = 'a"} 1 \\n{é'


async def scrape(run, node=None):
    families = text_string_to_metric_families(await run.get("/metrics", node))
    samples = (sample for family in families for sample in family.samples)
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


async def test_the_coordinator_agrees_with_the_results(tmp_path):
    async with watched(tmp_path, agents=6, rounds=30) as run:
        before = await scrape(run)
        assert (before["colme_run_state", "waiting"], before["colme_run_agents",]) == (1, 0)
        await run.add_node("one", 3)
        await run.add_node(ODD_NAME, 3)
        result = await run.result
        after = await scrape(run)
    assert (after["colme_run_state", "waiting"], after["colme_run_state", "complete"]) == (0, 1)
    assert (after["colme_run_round",], after["colme_run_nodes", "finished"]) == (30, 2)
    assert after["colme_run_squared_error",] == result.metrics["mse"][-1]
    assert after["colme_run_gain_saved_ratio",] == result.summary["gain"]["saved"]
    sent = [after["colme_run_node_sent_bytes_total", name] for name in ("one", ODD_NAME)]
    assert sum(sent) == result.summary["bytes"] > 0


async def test_each_live_node_has_its_own_figures(tmp_path):
    async with watched(tmp_path, agents=2, live=True, algorithm="local", interval=0.05) as run:
        fed, idle = await run.add_node(ODD_NAME), await run.add_node("idle")
        await run.feed(fed, [1, 2, 6])

        async def estimate():
            return (await scrape(run, fed)).get(("colme_agent_estimate", ODD_NAME, "1"))

        assert await until(estimate) == 3
        await run.reach(1)
        assert (await scrape(run, fed))["colme_node_received_samples_total",] == 3
        figures = await scrape(run, idle)
        assert (figures["colme_node_samples",], figures["colme_node_coordinator_up",]) == (0, 1)
        assert not any(name == "colme_agent_estimate" for name, *_ in figures)
        assert ("colme_run_squared_error",) not in await scrape(run)


async def test_a_large_node_and_its_coordinator_label_every_series(tmp_path):
    async with watched(tmp_path, agents=300, live=True, algorithm="local", interval=0.05) as run:
        node = await run.add_node("many", 300)
        records = [{"agent": agent, "value": agent} for agent in range(300)]
        assert (await run.request("POST", "/samples", node, json=records)).status == 200

        async def all_given(name, at):
            figures = await scrape(run, at)
            return sorted(v for key, v in figures.items() if key[0] == name) == [*range(300)]

        await until(lambda: all_given("colme_agent_estimate", node))
        await until(lambda: all_given("colme_run_series_level", None))


def test_past_the_limit_flagged_series_come_first_with_a_warning(monkeypatch, caplog):
    monkeypatch.setattr("colme.net.exposition.MAX_LABELLED_SERIES", 2)
    columns = {"shifted": np.array([0, 0, 1.0]), "now": np.array([np.nan, 8, 9])}
    figures = figures_of_series("x", {"agent": "abc"}, np.array([[1.0], [2], [3]]), columns)
    assert {figure.name: figure.values for figure in figures} == {
        "x_estimate": {("c", "1"): 3, ("a", "1"): 1},
        "x_level": {("c", "1"): 9, ("a", "1"): 1},
        "x_expected": {},
        "x_flagged": {("c", "shifted"): 1},
        "x_omitted": 1,
    }
    assert "gives only 2 series" in caplog.text


def test_a_node_starts_without_prometheus_client():
    code = "import sys, colme.cli.node; sys.exit('prometheus_client' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.system
@pytest.mark.parametrize("settings", [{"live": True}, {"rounds": 1_000_000}])
async def test_promtool_finds_no_fault(tmp_path, settings):
    async with watched(tmp_path, agents=2, interval=0.05, **settings) as run:
        node = await run.add_node(ODD_NAME)
        texts = [await run.get("/metrics", at) for at in (run, node)]
        await run.add_node("other")
        if "live" in settings:
            await run.feed(node, [1, 2])
        await run.reach(5)
        texts += [await run.get("/metrics", at) for at in (run, node)]
    for text in texts:
        check = subprocess.run(
            ["promtool", "check", "metrics"], input=text, text=True, capture_output=True
        )
        assert (check.returncode, check.stdout + check.stderr) == (0, "")
