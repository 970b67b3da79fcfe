"""Outputs, against the real mosquitto and InfluxDB 1, and a stand-in for InfluxDB 2."""

import asyncio
import contextlib
import json
import subprocess

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from support.broker import Broker
from support.live import crash, free_port, until
from support.watched import ask

pytestmark = pytest.mark.system


@pytest.fixture
async def broker(tmp_path, site):
    broker = Broker(tmp_path)
    await broker.start()
    await site.start_coordinator(algorithm="local")
    yield broker
    broker.stop()


def streams_to(broker, **more):
    output = f"{broker.url}/colme/{{agent}}/{{metric}}"
    return {"output": output, "mqtt_password_file": broker.password_file} | more


async def retained_once(broker, condition):
    async def check():
        return condition(kept := await broker.retained()) and kept

    return await until(check)


def samples_at(topic, count):
    return lambda kept: json.loads(kept.get(topic, "{}")).get("samples") == count


async def test_each_series_is_retained_and_the_will_tells_of_a_crash(site, broker, tmp_path):
    streams = streams_to(broker)
    streams["output"] = (streams["output"], str(tmp_path / "lines"))
    node = await site.start_node("hub", streams, gateway=True)
    await node.post([1, 3], agent="a/b+#", metric="temp")
    await node.post(7, agent="plain")
    kept = await retained_once(broker, samples_at("colme/plain/_", 1))
    assert json.loads(kept.pop("colme/a%2Fb%2B%23/temp"))["estimate"] == 2
    assert kept.keys() == {"colme/plain/_", "colme/nodes/hub/status"}
    assert kept["colme/nodes/hub/status"] == "online"

    await node.post(9, agent="plain")
    before = await retained_once(broker, samples_at("colme/plain/_", 2))
    await node.post(5, agent="a/b+#", metric="temp")
    after = await retained_once(broker, samples_at("colme/a%2Fb%2B%23/temp", 3))
    assert after["colme/plain/_"] == before["colme/plain/_"]

    await crash(node)
    await retained_once(broker, lambda kept: kept["colme/nodes/hub/status"] == "offline")
    assert json.loads((tmp_path / "lines").read_text().splitlines()[-1])["samples"] == 3


async def test_a_broker_that_was_away_gets_all_of_the_newest_state(site, broker, tmp_path, caplog):
    node = await site.start_node("hub", streams_to(broker), agents=2)
    await node.post(1, agent="0")
    await retained_once(broker, samples_at("colme/hub%2F0/_", 1))
    broker.stop()
    (tmp_path / "mosquitto.db").unlink()
    for count in range(1, 4):
        await node.post(count, agent="1")
        await node.shows({"agent": "1"}, estimate=(count + 1) / 2)
    await until(lambda: "cannot write to the MQTT broker" in caplog.text)
    await broker.start()
    await retained_once(broker, samples_at("colme/hub%2F1/_", 3))
    await retained_once(broker, samples_at("colme/hub%2F0/_", 1))


@pytest.mark.parametrize("is_down", [False, True], ids=["running", "down"])
async def test_forgetting_removes_a_series_and_its_discovery(site, broker, tmp_path, is_down):
    options = {"gateway": True, "state": tmp_path / "state"}
    node = await site.start_node("hub", streams_to(broker, home_assistant=True), **options)
    for agent in ("stays", "goes"):
        await node.post(1, agent=agent, metric="temp")
    kept = await retained_once(broker, samples_at("colme/goes/temp", 1))
    configs = [json.loads(text) for topic, text in kept.items() if topic.endswith("/config")]
    own = [config for config in configs if config["device"]["name"] == "goes"]
    assert sorted(c["name"] for c in own) == ["temp expected", "temp level", "temp problem"]
    assert {kept[c["availability_topic"]] for c in own} == {"online"}
    assert {c["state_topic"] for c in own} == {"colme/goes/temp"}
    assert len({config["unique_id"] for config in configs}) == 6

    async def is_listed():
        return "goes" in await ask(site, "estimates")

    await until(is_listed)
    if is_down:
        node.node.leave()
        await node.task
    await ask(site, "forget", "goes")
    if is_down:
        await site.start_node("hub", streams_to(broker, home_assistant=True), **options)
    kept = await retained_once(broker, lambda kept: "goes" not in str(kept))
    assert sum("stays" in text for text in kept.values()) == 4


@pytest.fixture
async def influx(tmp_path):
    """Gives its address, and a function that asks it."""
    address = f"127.0.0.1:{free_port()}"
    (tmp_path / "influx.conf").write_text(
        f'reporting-enabled = false\nbind-address = "127.0.0.1:{free_port()}"\n'
        f'[meta]\ndir = "{tmp_path}/meta"\n[monitor]\nstore-enabled = false\n'
        f'[data]\ndir = "{tmp_path}/data"\nwal-dir = "{tmp_path}/wal"\n'
        f'[http]\nbind-address = "{address}"\nauth-enabled = true\n'
    )

    async def query(text):
        asked = {"q": text, "db": "plant", "u": "me", "p": "secret"}
        with contextlib.suppress(aiohttp.ClientConnectionError):
            async with aiohttp.request("POST", f"http://{address}/query", params=asked) as response:
                return (await response.json())["results"][0]

    words = ["influxd", "-config", tmp_path / "influx.conf"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            await until(lambda: query("CREATE USER me WITH PASSWORD 'secret' WITH ALL PRIVILEGES"))
            yield address, query
        finally:
            process.kill()


async def test_influxdb_1(site, influx, caplog, monkeypatch):
    address, query = influx
    monkeypatch.setenv("COLME_INFLUX_TOKEN", "secret")
    await site.start_coordinator(algorithm="local")
    node = await site.start_node("hub", {"output": f"influx://me@{address}/plant"}, gateway=True)
    names = {"agent": 'é, "a"=b\\', "metric": "air temp"}

    async def points():
        for found in (await query("SELECT * FROM colme")).get("series", ()):
            return [dict(zip(found["columns"], row, strict=True)) for row in found["values"]]
        return []

    async def has(samples):
        return samples in [point["samples"] for point in await points()]

    await node.post(1, time="2024-03-01T10:00:00+01:00", **names)
    await until(lambda: "database not found" in caplog.text)
    await query("CREATE DATABASE plant")
    await until(lambda: has(1))
    await node.post(4, time="2024-03-01T10:00:00.5Z", **names)
    await until(lambda: has(2))
    assert [(p["time"], p["agent"], p["metric"], p["local_mean"]) for p in await points()] == [
        ("2024-03-01T09:00:00Z", 'é, "a"=b%5C', "air temp", 1),
        ("2024-03-01T10:00:00.5Z", 'é, "a"=b%5C', "air temp", 2.5),
    ]


async def test_a_stalled_influxdb_2_holds_nothing_up(site, tmp_path):
    requests, is_back = [], asyncio.Event()

    async def write(request):
        requests.append(
            (dict(request.query), request.headers["Authorization"], await request.text())
        )
        await is_back.wait()
        return web.Response(status=204)

    app = web.Application()
    app.router.add_post("/api/v2/write", write)
    (tmp_path / "token").write_text("secret\n")
    await site.start_coordinator(algorithm="local")
    async with TestServer(app) as server:
        output = f"influx://127.0.0.1:{server.port}/plant?org=our%20firm"
        node = await site.start_node(
            "b", {"output": output, "influx_token_file": tmp_path / "token"}
        )
        for count in range(1, 6):
            await node.post(count)
            await node.shows(estimate=(count + 1) / 2)
            await until(lambda: requests)
        is_back.set()
        await until(lambda: "samples=5i" in requests[-1][-1])
        await crash(node)
    assert len(requests) == 2
    assert requests[0][:2] == ({"org": "our firm", "bucket": "plant"}, "Token secret")
