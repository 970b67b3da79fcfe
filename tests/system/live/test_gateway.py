"""A gateway on real sockets: its routes, its lines of input, and Python's."""

import asyncio
import json

import aiohttp
import pytest

import colme
from colme.net.security import Security
from colme.node.runtime import Node
from colme.protocol import limits
from colme.settings.process import NodeOptions
from support.live import crash, until

ODD = '<b>"ä", =1+1</b>'


async def fetch(url):
    async with aiohttp.ClientSession() as session, session.get(url) as response:
        return await response.text()


async def counts(node):
    listed = json.loads(await fetch(f"{node.url}/estimates"))
    return {(e["agent"], e["metric"]): e["samples"] for e in listed}


async def test_requests_name_series_and_count_whole_or_not_at_all(site, tmp_path):
    await site.start_coordinator()
    hub = await site.start_node("hub", gateway=True, state=tmp_path / "state")
    assert (await hub.post(1))[0] == 400
    assert await hub.post([20, 22], agent=ODD, metric="temp") == (
        200,
        {"accepted": 2, "samples": 2},
    )
    assert (await hub.post(21))[1]["samples"] == 3
    batch = [
        {"agent": ODD, "metric": "humidity", "value": 60},
        {"agent": "b", "metric": "temp", "value": [21, 23]},
        {"agent": 7, "value": 1},
    ]
    assert [(await hub.post(batch, "k"))[1]["accepted"] for _ in range(2)] == [4, 0]
    for bad, cause in (
        ({"agent": "c", "value": "warm"}, "not a number"),
        ({"agent": "c" * 201, "value": 1}, "1 to 200 printable"),
        ({"agent": "c", "metric": "a\x00b", "value": 1}, "cannot name a metric"),
        ({"agent": "c", "value": [[1, 2]]}, "1 coordinate"),
        ({"agent": ODD, "value": 1}, "has 2 metrics"),
    ):
        status, answer = await hub.post([batch[0], bad])
        assert status == 400 and cause in answer["error"]
    assert "no such series" in (await hub.get(agent="c"))["error"]
    await hub.shows({"agent": "b"}, metric="temp", local_mean=22, live_links=1)
    metrics = await fetch(f"{hub.url}/metrics")
    assert 'agent="<b>\\"ä\\", =1+1</b>",coordinate="1",metric="temp"' in metrics
    await hub.post(5, agent="last")
    await crash(hub)
    hub = await site.start_node("hub", gateway=True, state=tmp_path / "state")
    expected = {(ODD, "temp"): 3, (ODD, "humidity"): 1, ("b", "temp"): 2}
    assert await counts(hub) == expected | {("7", None): 1, ("last", None): 1}
    assert (await hub.post(batch, "k"))[1]["accepted"] == 0
    await crash(hub)
    with pytest.raises(colme.InputError, match="is a gateway's; pass --gateway"):
        await Node(NodeOptions(coordinator=site.url, state=tmp_path / "state"), Security()).run()


async def test_it_warns_once_of_kinds_that_reach_one_series(site, caplog):
    await site.start_coordinator()
    hub = await site.start_node("hub", gateway=True)
    apart = [("a", "temp"), ("b", "humidity"), ("a", "temp")]
    await hub.post([{"agent": agent, "type": kind, "value": 1} for agent, kind in apart])
    await hub.post([{"agent": "c", "metric": unit, "unit": unit, "value": 1} for unit in "CF"])
    assert "one series" not in caplog.text
    await hub.post([{"agent": "a", "type": "humidity", "value": 60}] * 2)
    assert caplog.text.count("'temp' and 'humidity' go to one series") == 1
    assert "'type' as --agent-column or --metric-column" in caplog.text
    await hub.shows({"agent": "a"}, samples=2, local_mean=1, set_aside=2)


async def test_another_node_takes_a_list_but_only_one_metric(site):
    await site.start_coordinator()
    node = await site.start_node("n", agents=2)
    await node.post([{"agent": 0, "value": 1}, {"agent": "n/1", "value": [2, 3]}])
    assert (await node.post(1, agent="0", metric="temp"))[0] == 200
    assert "--gateway" in (await node.post(60, agent="0", metric="humidity"))[1]["error"]
    assert await counts(node) == {("n/0", None): 2, ("n/1", None): 2}


@pytest.mark.parametrize(
    ("text", "streams"),
    [
        ("a,temp,20\na,humidity,60\nb temp 21\n22\nc,temp,1\na,temp,22\n", {}),
        (
            "id,what,value\na,temp,20 C\na,humidity,60 %\nb,temp,21 C\n,temp,1\nc,temp,1\n"
            '{"id": "a", "what": "temp", "value": 22}\n',
            {"agent_column": "id", "metric_column": "what"},
        ),
    ],
)
async def test_lines_name_series_up_to_the_limit(site, save, monkeypatch, caplog, text, streams):
    monkeypatch.setattr(limits, "MAX_SERIES", 3)
    await site.start_coordinator()
    hub = await site.start_node("hub", {"input": str(save(text))} | streams, gateway=True)
    await hub.shows({"agent": "a", "metric": "temp"}, samples=2, local_mean=21)
    assert await counts(hub) == {("a", "temp"): 2, ("a", "humidity"): 1, ("b", "temp"): 1}
    assert "no room for 'c/temp'" in caplog.text and hub.node.intake.skipped == 2


async def test_a_gateway_in_python_starts_before_its_coordinator(site):
    async with colme.Gateway(site.url, name="hub") as gateway:
        for number in range(4):
            gateway.observe(f"boiler-{number}", [20, 21 + number], metric="temp")
        gateway.observe("boiler-0", 60, metric="humidity")
        assert gateway.estimate("boiler-3").local_mean == 22
        await gateway.next_round()
        assert [e.live_links for e in gateway.estimates()] == [3, 3, 3, 3, 0]
        with pytest.raises(colme.InputError, match="no series"):
            gateway.estimate("boiler-1", "humidity")
        await site.start_coordinator()
        await until(lambda: site.coordinator.status().agents == 5)
        site.coordinator.stop()
        table = (await site.result).estimates
    assert list(table["metric"]) == ["temp"] * 4 + ["humidity"]
    assert list(table["local_mean"]) == [20.5, 21, 21.5, 22, 60]


async def test_a_node_follows_no_coordinator_that_lacks_its_token(site, caplog):
    await site.start_coordinator(Security(token="right"))
    async with colme.Agent(site.url, name="boiler", token="right") as agent:
        agent.observe([1, 2, 3])
        await site.pause_coordinator()
        await site.start_coordinator(Security(token="wrong"), overwrite=True)
        await until(lambda: "wrong token" in caplog.text and "trying again" in caplog.text)
        assert site.coordinator.status().nodes == []
        await site.pause_coordinator()
        await site.start_coordinator(Security(token="right"), overwrite=True)
        await until(lambda: site.coordinator.status().agents == 1)
        await asyncio.wait_for(agent.next_estimate(), 30)
        assert agent.samples == 3
