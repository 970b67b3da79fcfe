"""Rows in, and predictions out, of live nodes on real sockets."""

import json
from datetime import UTC, datetime, timedelta

import aiohttp
import numpy as np
import pytest

import colme
from support.live import until
from support.models import Line

RANDOM = np.random.default_rng(0)
SHOP = {"features": ["x", "sky"], "categories": {"sky": ["dry", "wet"]}}


def records(count):
    return [
        {
            "features": {"x": x, "sky": sky},
            "value": 2 * x + 5 * (sky == "wet") + RANDOM.normal(0, 0.1),
        }
        for x, sky in zip(RANDOM.normal(size=count), ["dry", "wet"] * count, strict=False)
    ]


async def ask(client, question, **query):
    async with aiohttp.request("POST", f"{client.url}/predict", json=question, params=query) as got:
        return got.status, await got.json()


async def predicts(client, question, expected, **query):
    async def is_near():
        answer = (await ask(client, question, **query))[1]
        return answer.get("prediction") == pytest.approx(expected, abs=0.3) and answer

    return await until(is_near)


async def test_rows_by_http_and_from_a_file(site):
    await site.start_coordinator(**SHOP, release="exact")
    (path := site.folder / "rows.csv").write_text("x,sky,value\n1,dry,2\n,wet,5\n2,wet,9\n")
    busy, idle = await site.start_node("busy"), await site.start_node("idle")
    filed = await site.start_node("filed", {"input": str(path)})
    rows = records(40)
    assert await busy.post(rows, key="k") == (200, {"accepted": 40, "samples": 40})
    assert (await busy.post(rows, key="k"))[1]["accepted"] == 0
    await filed.shows(samples=2, set_aside=1)
    await filed.post(records(40))

    question = {"features": {"x": 1, "sky": "wet"}}
    answer = await predicts(idle, question, 7)
    assert answer["prediction_low"] < 7 < answer["prediction_high"]
    assert answer["prediction_local"] is None
    await predicts(busy, question, 7, agent="stranger")
    assert len((await ask(busy, [question, {"features": {"x": None, "sky": "hail"}}]))[1]) == 2
    for body, message in (
        (3, "the feature 'x' is not there"),
        ({"features": {"x": "high", "sky": "dry"}, "value": 1}, "--categories x="),
    ):
        status, refusal = await busy.post(body)
        assert (status, message in refusal["error"]) == (400, True)
    await busy.shows(samples=40)


async def test_a_gateway_learns_a_cycle_by_the_time_given_or_of_arrival(site):
    await site.start_coordinator(cycle="24h")
    hub = await site.start_node("hub", gateway=True)
    start = datetime(2025, 1, 1, tzinfo=UTC)
    rows = [
        {"agent": name, "time": str(start + timedelta(hours=h)), "value": np.sin(h * np.pi / 12)}
        for name in "ab"
        for h in range(48)
    ]
    assert (await hub.post(json.dumps(rows).encode()))[0] == 200
    await predicts(hub, {"agent": "a", "time": "2030-05-05T08:00+02:00"}, 1)
    assert (await hub.post([7, 7.1], agent="c"))[1]["accepted"] == 2
    await predicts(hub, {"agent": "c"}, 7)


async def test_a_run_for_means_does_not_drop_features_unasked(site):
    await site.start_coordinator()
    node = await site.start_node("one")
    for status, answer in (await node.post(records(1)), await ask(node, records(1))):
        assert (status, "this run has no model" in answer["error"]) == (400, True)


async def test_an_embedded_agent_with_a_learner(site, monkeypatch):
    monkeypatch.setattr("colme.estimate.registry._registered", {})
    colme.register_learner("line")(Line)
    await site.start_coordinator(model="line", features=["a", "b"])
    x = RANDOM.normal(size=(30, 2))
    async with colme.Agent(site.url, name="one") as one, colme.Agent(site.url, name="two") as two:
        one.observe(x @ [1, -2], x)
        one.observe(-1, {"a": np.float32(1), "b": 1})
        await until(lambda: two.predict({"a": 1, "b": -1}).prediction == pytest.approx(3, abs=0.1))
        assert one.samples == 31


async def test_an_embedded_gateway_learns_and_predicts(site):
    await site.start_coordinator(**SHOP, release="exact")
    question = {"x": 1, "sky": "wet"}
    async with colme.Gateway(site.url, name="hub") as hub:
        for name in ("a", "b"):
            for record in records(30):
                hub.observe(name, record["value"], features=record["features"])
        hub.observe("c", [2, 7], features=[{"x": 1, "sky": "dry"}, question])
        await hub.next_round()
        assert [hub.estimate(name).samples for name in "abc"] == [30, 30, 2]
        assert hub.predict("a", question).prediction == pytest.approx(7, abs=0.3)
        await until(lambda: hub.predict("new", question).prediction == pytest.approx(7, abs=0.3))
        assert hub.predict("new", question).prediction_local is None
        assert [hub.predict(name, question).unknown_agent for name in ("a", "new")] == [False, True]
        assert len(hub.estimates()) == 3
