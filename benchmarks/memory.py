"""Measure that resident memory stays flat over 100,000 rounds with churn.

Run as `python benchmarks/memory.py`. A live run ticks as fast as it can on two nodes, one with
--state and one without. Guests join and leave all the while: each second one says goodbye, and the
others vanish. Exits with 1 if a process grows after its first fifth.
"""

import argparse
import asyncio
import contextlib
import itertools
import logging
import random
import sys
import tempfile
from pathlib import Path

import aiohttp
import psutil
from processes import started

import colme

AGENTS_A_NODE = 4
GUESTS_AT_ONCE = 2
ROUNDS_A_VISIT = 500
MARKS = 5
ALLOWED_GROWTH_MIB = 2.0
MIB = 2**20
LIVE_RUN = ("--live", "--algorithm=b-colme", "--agents=10", "--degree=4", "--sigma=1")
TIMING = ("--interval=0.001", "--peer-timeout=2", "--grace=0", "--no-report")
QUIET = "--log-level=error"


async def visit(url: str, number: int, over: asyncio.Event) -> None:
    async with colme.Agent(url, name=f"guest-{number}") as agent:
        for _ in range(200):
            agent.observe(random.gauss(number % 3, 1))
        await over.wait()
        if number % 2:
            vanish(agent)


def vanish(agent: colme.Agent) -> None:
    """End it with no goodbye, which the public API has no reason to offer."""
    assert agent._task is not None
    agent._task.cancel()


async def feed(session: aiohttp.ClientSession, address: str) -> None:
    for agent in range(AGENTS_A_NODE):
        samples = [random.gauss(agent % 2, 1) for _ in range(10)]
        await session.post(f"http://{address}/samples?agent={agent}", json=samples)


async def churn(url: str, processes: dict[str, psutil.Process], rounds: int) -> list[list[float]]:
    """Resident MiB of each process, after each fifth of the rounds."""
    marks: list[list[float]] = []
    guests: list[tuple[asyncio.Task[None], asyncio.Event]] = []
    numbers, next_visit = itertools.count(), 0
    print(f"{'round':>8} {'guests':>7}", *(f"{name:>12}" for name in processes))
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        while len(marks) < MARKS:
            await asyncio.sleep(0.25)
            async with session.get(f"{url}/api/status") as response:
                nodes = [n for n in (await response.json())["nodes"] if n["name"] in processes]
            if len(nodes) < len(processes) - 1:
                continue
            reached = min(node["round"] for node in nodes)
            if reached >= next_visit:
                next_visit, number, over = (
                    next_visit + ROUNDS_A_VISIT,
                    next(numbers),
                    asyncio.Event(),
                )
                guests.append((asyncio.create_task(visit(url, number, over)), over))
                await asyncio.gather(*(feed(session, node["address"]) for node in nodes))
            if len(guests) > GUESTS_AT_ONCE:
                await send_away(*guests.pop(0))
            if reached >= rounds * (len(marks) + 1) / MARKS:
                marks.append([process.memory_info().rss / MIB for process in processes.values()])
                print(f"{reached:8} {number + 1:7}", *(f"{size:12.1f}" for size in marks[-1]))
        for guest in guests:
            await send_away(*guest)
    return marks


async def send_away(guest: asyncio.Task[None], over: asyncio.Event) -> None:
    over.set()
    await asyncio.wait([guest])
    if not guest.cancelled():
        guest.result()


async def measure(folder: Path, rounds: int) -> dict[str, float]:
    with contextlib.ExitStack() as stack:
        place = ("--listen=127.0.0.1:0", f"--out={folder}")
        coordinator = stack.enter_context(started("coordinator", *LIVE_RUN, *TIMING, *place, QUIET))
        async with asyncio.timeout(120):
            while not (folder / "coordinator.url").exists():
                await asyncio.sleep(0.1)
        url = (folder / "coordinator.url").read_text().strip()
        processes = {"coordinator": coordinator}
        for name, flags in (
            ("durable", [f"--state={folder / 'state'}"]),
            ("stateless", ["--no-state"]),
        ):
            node = ("node", f"--coordinator={url}", f"--name={name}", f"--agents={AGENTS_A_NODE}")
            processes[name] = stack.enter_context(started(*node, *flags, QUIET))
        first, *later = await churn(url, processes, rounds)
    return {name: max(mark[at] for mark in later) - first[at] for at, name in enumerate(processes)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100_000)
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        growth = asyncio.run(measure(Path(folder), parser.parse_args().rounds))
    for name, size in growth.items():
        print(f"{name} grew by {size:.1f} MiB; the limit is {ALLOWED_GROWTH_MIB:g}")
    return int(max(growth.values()) > ALLOWED_GROWTH_MIB)


if __name__ == "__main__":
    sys.exit(main())
