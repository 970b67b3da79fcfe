"""What a live fleet costs when idle and when fed, what one gateway can take, and long streams.

Run as `python benchmarks/quiet.py [CASE...] --meters TABLE`. The table has hours in its first
column, and a column for each meter. It needs Linux and `ss`, and exits with 1 on a missed target.
"""

import argparse
import asyncio
import contextlib
import json
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from time import monotonic, process_time

import aiohttp
import numpy as np
import pandas as pd
import psutil
import uvloop
from gateway import BATCH, METRICS, QUIET, Plant, cpu_seconds, free_port, show
from processes import started

import colme

WEEK, FED_HOURS, FEEDING_SECONDS = 168, 12, 5.0
HEADER_BYTES = 52
"""Of IP and TCP, on each segment."""
IDLE_SECONDS = 60


def sent_bytes(processes: Sequence[psutil.Process]) -> int:
    """On the connections that have both ends among them, by the kernel's counts."""
    ours = [c for process in processes for c in process.net_connections("tcp") if c.raddr]
    ends = {(c.laddr.port, c.raddr.port) for c in ours}
    listing = subprocess.run(["ss", "-tinHO"], capture_output=True, text=True, check=True).stdout
    total = 0
    for line in listing.splitlines():
        local, remote = (int(end.rpartition(":")[2]) for end in line.split()[3:5])
        if {(local, remote), (remote, local)} <= ends:
            counts = dict(re.findall(r"\b(bytes_sent|segs_out):(\d+)", line))
            total += int(counts.get("bytes_sent", 0)) + HEADER_BYTES * int(
                counts.get("segs_out", 0)
            )
    return total


def spent(processes: Sequence[psutil.Process]) -> np.ndarray:
    """Bytes sent, bytes written to the disk, and CPU seconds."""
    written = sum(process.io_counters().write_bytes for process in processes)
    return np.array([sent_bytes(processes), written, sum(map(cpu_seconds, processes))])


async def until_calm(processes: Sequence[psutil.Process], patience: float = 60) -> None:
    """Until nothing has been written for five seconds."""
    deadline, before = monotonic() + patience, -1.0
    while before != (before := spent(processes)[1]) and monotonic() < deadline:
        await asyncio.sleep(5)


@contextlib.asynccontextmanager
async def site(gateways: int) -> AsyncIterator[tuple[list[Plant], psutil.Process]]:
    """A coordinator, and the places of its gateways."""
    address = f"127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as folder:
        live = ("--live", f"--out={folder}/out", f"--listen={address}")
        with started("coordinator", *live, QUIET) as coordinator:
            async with aiohttp.ClientSession() as session:
                plants = [Plant(session, Path(folder, str(n))) for n in range(gateways)]
                for plant in plants:
                    plant.coordinator_address = address
                yield plants, coordinator


async def meters(args: argparse.Namespace) -> list[bool]:
    table = pd.read_csv(args.meters, index_col=0).rename_axis(index="time", columns="agent")

    async def feed(hours: pd.DataFrame) -> int:
        for plant, names in zip(plants, np.array_split(table.columns, 2), strict=True):
            records = hours[names].stack().dropna().rename("value").reset_index()
            await plant.send(records.to_json(orient="records"))
        return int(hours.count().sum())

    async with site(2) as (plants, coordinator), contextlib.AsyncExitStack() as stack:
        fleet = [coordinator, *[await stack.enter_async_context(p.gateway()) for p in plants]]
        for day in range(0, WEEK, 24):
            await feed(table[day : day + 24])
        await until_calm(fleet)
        began, before, readings = monotonic(), spent(fleet), 0
        for hour in range(args.hours):
            readings += await feed(table[WEEK + hour : WEEK + hour + 1])
            await asyncio.sleep(began + FEEDING_SECONDS * (hour + 1) - monotonic())
        sent, written, _ = (spent(fleet) - before) / readings
        met = [show(f"{table.shape[1]} meters, fed: bytes sent a reading", sent, most=300)]
        show("  bytes written to the disk a reading", written)
        tracked = [e for plant in plants for e in await plant.get("/estimates") if e.get("now")]
        met.append(show("  meters that are tracked", len(tracked), 0.9 * table.shape[1]))
        await until_calm(fleet)
        began, before = monotonic(), spent(fleet)
        await asyncio.sleep(args.idle)
        sent, written, cpu = (spent(fleet) - before) / (monotonic() - began)
    return [
        *met,
        show("Idle: bytes sent a second", sent, most=200),
        show("  bytes written to the disk a second", written, most=1000),
        show("  CPU, in % of a core", 100 * cpu, most=0.4),
    ]


async def rate(args: argparse.Namespace) -> list[bool]:
    """The series report at random, so they are not tracked."""
    rng = random.Random(0)
    series = [{"agent": f"sensor-{n}", "metric": m} for n in range(1000) for m in METRICS]
    batches = (rng.sample(series, BATCH) for _ in range(args.batches))
    bodies = [
        json.dumps([names | {"value": rng.gauss(METRICS[names["metric"]], 1)} for names in batch])
        for batch in batches
    ]

    async def send(share: list[str]) -> None:
        for body in share:
            await plant.send(body)

    async with site(1) as ((plant,), coordinator), plant.gateway() as gateway:
        await plant.post(len(series))
        await until_calm(fleet := [coordinator, gateway])
        cpu = spent(fleet)[2]
        await asyncio.gather(send(bodies[::2]), send(bodies[1::2]))
        await until_calm(fleet)
        speed = BATCH * len(bodies) / (spent(fleet)[2] - cpu)
    return [show(f"One gateway, batches of {BATCH}: readings a CPU second", speed, 100_000)]


async def footprint(series: int) -> tuple[float, float]:
    """The gateway's peak MB, and the CPU seconds from a new start to its first estimate."""
    async with site(1) as ((plant,), coordinator):
        plant.use(series)
        async with plant.gateway() as gateway:
            for _ in range(15):
                await plant.post(series // 5)
            await until_calm([coordinator, gateway])
            status = Path(f"/proc/{gateway.pid}/status").read_text()
            peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
            show(
                f"One gateway with {series:,} series: resident MB at rest",
                gateway.memory_info().rss / 1e6,
            )
        async with plant.gateway() as gateway:
            seconds = cpu_seconds(gateway)
            assert (await plant.get("/estimate?agent=sensor-0&metric=temp"))["received"] == 3
    return peak, seconds


async def size(args: argparse.Namespace) -> list[bool]:
    peak, seconds = await footprint(args.series)
    met = [
        show("  at its peak", peak, most=600),
        show("  CPU seconds to restart after SIGKILL", seconds, most=10),
    ]
    _, fewer = await footprint(args.series // 5)
    return [*met, show("  the same over that of a fifth as many", seconds / fewer, most=5)]


async def streams(args: argparse.Namespace) -> list[bool]:
    def cost(agents: int, rows: int) -> float:
        rng, names = np.random.default_rng(0), np.repeat(np.arange(agents), rows)
        values = rng.normal(rng.normal(size=agents)[names])
        table, began = pd.DataFrame({"agent": names, "value": values}), process_time()
        colme.simulate(data=table)
        return process_time() - began

    await asyncio.to_thread(cost, 4, 10)  # The imports.
    long = await asyncio.to_thread(cost, 4, 50_000)
    wide = await asyncio.to_thread(cost, 2000, 100)
    return [show("4 agents of 50,000 rows over 2,000 of 100: CPU", long / wide, most=3)]


CASES = {case.__name__: case for case in (meters, rate, size, streams)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--meters", type=Path)
    parser.add_argument("--hours", type=int, default=FED_HOURS)
    parser.add_argument("--idle", type=float, default=IDLE_SECONDS, metavar="SECONDS")
    parser.add_argument("--batches", type=int, default=2000)
    parser.add_argument("--series", type=int, default=100_000)
    args = parser.parse_args()
    names = args.cases or list(CASES)
    if set(names) - CASES.keys() or ("meters" in names and not args.meters):
        parser.error(f"choose among {', '.join(CASES)}; the first needs --meters")
    return 0 if all([all(uvloop.run(CASES[name](args))) for name in names]) else 1  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
