"""A plant's sensors behind mosquitto, from their first readings to the loss of the coordinator."""

import asyncio
import contextlib
import csv
import json
import shutil
import sqlite3
import sys
from collections import Counter

import aiohttp
import aiomqtt
import numpy as np
import pytest

from support.broker import PASSWORD, USER, Broker
from support.live import clean_environment, kill, until

pytestmark = pytest.mark.system

MEANS = {"temp": 21, "humidity": 60}
BROKEN = ("boiler-3", "temp")


class Plant:
    def __init__(self, site, broker, session):
        self.site, self.broker, self.session = site, broker, session
        self.sent, self.rng = Counter(), np.random.default_rng(0)
        self.log = site.folder / "coordinator.log"

    async def start_coordinator(self, out, *flags):
        words = ("--live", "--interval=0.1", "--no-drift", "--no-report", f"--out={out}", *flags)
        with self.log.open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "colme", "coordinator", f"--listen={self.site.address}"),
                *words,
                cwd=self.site.folder,
                env=clean_environment(),
                stdout=log,
                stderr=log,
            )

    async def start_gateway(self):
        flags = ("--gateway", "--state", self.site.folder / "state", "--input")
        self.gateway = await self.site.start_process(
            "hall",
            *(*flags, f"{self.broker.url}/plant/{{agent}}/{{metric}}"),
            variables={"COLME_MQTT_PASSWORD": PASSWORD},
        )

    async def measure(self, boilers, times, broken=False):
        login = {"username": USER, "password": PASSWORD}
        async with aiomqtt.Client("127.0.0.1", self.broker.port, **login) as client:
            for series in times * [(f"boiler-{n}", metric) for n in boilers for metric in MEANS]:
                value = -9999 if broken and series == BROKEN else self.rng.normal(MEANS[series[1]])
                await client.publish("plant/{}/{}".format(*series), f"{value:.3f}", qos=1)
                self.sent[series] += 1

    async def get(self, url):
        with contextlib.suppress(aiohttp.ClientError):
            async with self.session.get(url) as response:
                return await response.json()

    async def settled(self):
        """The gateway's estimates, once it has every reading and all its series have links."""

        async def check():
            listed = await self.get(f"{self.gateway.url}/estimates") or []
            found = {(e["agent"], e["metric"]): e for e in listed if e["live_links"]}
            return {series: e["received"] for series, e in found.items()} == self.sent and found

        return await until(check)

    async def known(self):
        async def check():
            status = await self.get(f"{self.site.url}/api/status")
            return status and status["agents"] == len(self.sent)

        await until(check)

    async def gateway_says(self, words):
        await until(lambda: words in self.gateway.log.read_text())


@pytest.fixture
async def plant(site, tmp_path):
    broker = Broker(tmp_path)
    await broker.start()
    async with aiohttp.ClientSession() as session:
        plant = Plant(site, broker, session)
        await plant.start_coordinator("first")
        yield plant
    await kill(plant)
    broker.stop()


async def test_the_whole_story(plant, tmp_path):
    await plant.start_gateway()
    await plant.gateway_says("subscribed to")
    await plant.measure(range(8), 30)
    await plant.settled()
    await plant.known()
    (tmp_path / "restored").mkdir()
    with contextlib.closing(sqlite3.connect(tmp_path / "first/coordinator.db")) as database:
        database.execute("VACUUM INTO ?", [str(tmp_path / "restored/coordinator.db")])

    await plant.measure(range(8), 3, broken=True)
    flagged = {s: e["set_aside"] for s, e in (await plant.settled()).items() if e["set_aside"]}
    assert flagged == {BROKEN: 3}

    plant.process.terminate()
    await plant.process.wait()
    await plant.start_coordinator("first", "--dimensions=2")
    assert await plant.process.wait() == 2
    assert "cannot change --dimensions from 1 to 2" in plant.log.read_text()
    await plant.start_coordinator("first", "--algorithm=b-colme", "--degree=4")
    await plant.gateway_says("--algorithm from mix-colme to b-colme, --degree from 10 to 4")
    assert "changed settings: --algorithm from mix-colme to b-colme" in plant.log.read_text()
    await plant.settled()

    await kill(plant)
    shutil.rmtree(tmp_path / "first")
    await plant.measure(range(8, 11), 30)
    await plant.settled()
    await plant.start_coordinator("second", "--algorithm=b-colme", "--degree=4")
    await plant.gateway_says("following a new coordinator, keeping the samples of 22 series")
    await plant.known()

    await kill(plant)
    await kill(plant.gateway)
    await plant.measure(range(12), 5)
    await plant.start_coordinator("restored")
    await plant.start_gateway()
    await plant.settled()
    await plant.known()
    await plant.session.post(f"{plant.site.url}/api/stop")
    assert [await each.process.wait() for each in (plant, plant.gateway)] == [0, 0]

    with (tmp_path / "restored/estimates.csv").open() as file:
        rows = {(row["agent"], row["metric"]): row for row in csv.DictReader(file)}
    assert {s: int(row["samples"]) + int(row["set_aside"]) for s, row in rows.items()} == plant.sent
    assert all(abs(float(row["estimate"]) - MEANS[s[1]]) < 1 for s, row in rows.items())
    assert "glitches" in rows[BROKEN]["flags"]
    lines = plant.gateway.log.read_text().splitlines()
    written = [json.loads(line) for line in lines if line.startswith("{")]
    assert {(line["agent"], line["metric"]) for line in written} == plant.sent.keys()
    assert "Traceback" not in "".join(lines) + plant.log.read_text()
