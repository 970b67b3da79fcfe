"""Measure what one gateway with --state takes in, and what 10,000 series cost it.

Run as `python benchmarks/gateway.py`. The senders and the coordinator share the machine with the
gateway. Exits with 1 if a target is missed.
"""

import asyncio
import contextlib
import itertools
import json
import random
import resource
import socket
import sys
import tempfile
from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path
from time import monotonic
from typing import Any

import aiohttp
import psutil
import uvloop
from processes import started

QUIET = "--log-level=error"
SECONDS = 10
SENDERS = 32
BATCH = 500
METRICS = {"temp": 21.0, "humidity": 60.0}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def cpu_seconds(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))


class Plant:
    """Sensors that take turns, and a count of what the gateway has answered for."""

    def __init__(self, session: aiohttp.ClientSession, folder: Path) -> None:
        self._session, self._port, self._rng = session, free_port(), random.Random(0)
        self.coordinator_address, self._folder = f"127.0.0.1:{free_port()}", folder
        self.answered: Counter[tuple[str, str]] = Counter()
        self.use(2000)

    def use(self, count: int, first: int = 0) -> None:
        series = [(f"sensor-{n}", metric) for n in range(count // 2) for metric in METRICS]
        self._turns = itertools.cycle(series[first:])

    @contextlib.asynccontextmanager
    async def gateway(self) -> AsyncIterator[psutil.Process]:
        """It ends by SIGKILL."""
        place = (f"--coordinator={self.coordinator_address}", f"--listen={self._port}")
        with started(
            "node", "--gateway", f"--state={self._folder}/state", *place, QUIET
        ) as process:
            while process.status() != psutil.STATUS_ZOMBIE:
                with contextlib.suppress(aiohttp.ClientError):
                    await self.get("/estimate?agent=sensor-0&metric=temp")
                    break
                await asyncio.sleep(0.1)
            yield process

    async def get(self, path: str) -> Any:
        async with self._session.get(f"http://127.0.0.1:{self._port}{path}") as response:
            return await response.json()

    async def round(self) -> int:
        return int((await self.get("/estimate?agent=sensor-0&metric=temp"))["round"])

    async def post(self, readings: int) -> None:
        series = list(itertools.islice(self._turns, readings))
        body = [
            {"agent": agent, "metric": metric, "value": self._rng.gauss(METRICS[metric], 1)}
            for agent, metric in series
        ]
        value, query = (body[0].pop("value"), body[0]) if readings == 1 else (body, {})
        await self.send(json.dumps(value), query)
        self.answered.update(series)

    async def send(self, body: str, query: Any = None) -> None:
        url = f"http://127.0.0.1:{self._port}/samples"
        async with self._session.post(url, data=body, params=query) as response:
            response.raise_for_status()
            await response.read()

    async def rate(self, senders: int, readings: int, seconds: float = SECONDS) -> float:
        """Each sender waits for its answer before it sends again."""
        began, before = monotonic(), self.answered.total()

        async def send() -> None:
            with contextlib.suppress(aiohttp.ClientConnectionError):
                while monotonic() < began + seconds:
                    await self.post(readings)

        await asyncio.gather(*(send() for _ in range(senders)))
        return (self.answered.total() - before) / (monotonic() - began)


def show(what: str, figure: float, least: float = 0, most: float = float("inf")) -> bool:
    is_met = least <= figure <= most
    target = f"at least {least:,}" if least else f"at most {most:,}" if most < 1e99 else ""
    print(f"{what:<68}{figure:>10,.2f}  {target}{'' if is_met else ': MISSED'}", flush=True)
    return is_met


async def throughput(plant: Plant, gateway: psutil.Process) -> list[bool]:
    await plant.post(2000)
    await asyncio.sleep(3)
    met = []
    for what, senders, readings, least in (
        (f"single POSTs, {SENDERS} senders", SENDERS, 1, 1000),
        ("single POSTs, one sender", 1, 1, 0),
        (f"readings in batches of {BATCH}", 2, BATCH, 5000),
    ):
        cpu, before = cpu_seconds(gateway), plant.answered.total()
        met.append(
            show(f"2,000 series: {what}, a second", await plant.rate(senders, readings), least)
        )
        show(
            "  the same, a CPU second",
            (plant.answered.total() - before) / (cpu_seconds(gateway) - cpu),
        )
    return met


async def scale(plant: Plant, gateway: psutil.Process, coordinator: psutil.Process) -> list[bool]:
    plant.use(10_000, first=2000)
    began, cpu = monotonic(), cpu_seconds(coordinator)
    for _ in range(8000 // SENDERS):
        await asyncio.gather(*(plant.post(1) for _ in range(SENDERS)))
    share = (cpu_seconds(coordinator) - cpu) / (monotonic() - began)
    show("8,000 more, one by one: the coordinator's share of a core", share)
    plant.use(10_000)
    await asyncio.sleep(3)
    began, cpu, first = monotonic(), cpu_seconds(gateway), await plant.round()
    for second in range(1, 3 * SECONDS + 1):
        await plant.post(1000)
        await asyncio.sleep(began + second - monotonic())
    rounds = await plant.round() - first
    show(
        "10,000 series, 1,000 readings a second: CPU seconds a round",
        (cpu_seconds(gateway) - cpu) / rounds,
    )
    # The first and the last round may each fall just outside.
    return [show("  rounds a second", rounds / (monotonic() - began), 0.95)]


async def measure(folder: Path) -> list[bool]:
    async with aiohttp.ClientSession() as session:
        plant = Plant(session, folder)
        live = ("--live", f"--out={folder}/out", f"--listen={plant.coordinator_address}")
        with started("coordinator", *live, QUIET) as coordinator:
            async with plant.gateway() as gateway:
                met = await throughput(plant, gateway) + await scale(plant, gateway, coordinator)
                asyncio.get_running_loop().call_later(2, gateway.kill)
                await plant.rate(SENDERS, 1)
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
            met.append(show("  the gateway's peak resident MB", peak, most=400))
            async with plant.gateway():
                held = {
                    (e["agent"], e["metric"]): e["received"] for e in await plant.get("/estimates")
                }
    lost = (plant.answered - Counter(held)).total()
    return [*met, show(f"Lost to SIGKILL, of {plant.answered.total():,} answered", lost, most=0)]


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        return 0 if all(uvloop.run(measure(Path(folder)))) else 1


if __name__ == "__main__":
    sys.exit(main())
