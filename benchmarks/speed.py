"""CPU, memory and traffic against their targets: `python benchmarks/speed.py [CASE...]`."""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

PAPER = "--degree 10 --depth 5 --means 0,1 --sigma 2 --epsilon 0.1 --delta 0.1"
MEGABYTE = 1e6

Row = tuple[str, float, float | None]
"""What was measured, the figure, and the most that it may be."""


@dataclass
class Usage:
    cpu_seconds: float
    peaks: list[float]
    """Each process's largest resident size in MB, the launcher first."""
    summary: dict
    logs: str


def peak_of(process: psutil.Process) -> float:
    """In MB. Linux keeps the highest resident size, which a sample could miss."""
    with contextlib.suppress(OSError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        if found := re.search(r"VmHWM:\s*(\d+) kB", status):
            return int(found[1]) * 1024 / MEGABYTE
    return process.memory_info().rss / MEGABYTE


def measure(command: list[str], *, memory: bool = False) -> tuple[float, list[float], str]:
    """CPU counts the command and all its children."""
    peaks: dict[int, float] = {}
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
        while not (ended := os.wait4(process.pid, os.WNOHANG if memory else 0))[0]:
            with contextlib.suppress(psutil.Error):
                launcher = psutil.Process(process.pid)
                for member in (launcher, *launcher.children(recursive=True)):
                    # Until it has called exec, a child shows its parent's memory.
                    if member is launcher or "node" in member.cmdline():
                        peaks[member.pid] = max(peak_of(member), peaks.get(member.pid, 0))
            time.sleep(0.1)
        process.returncode = os.waitstatus_to_exitcode(ended[1])
        output.seek(0)
        text = output.read()
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{text}")
    return ended[2].ru_utime + ended[2].ru_stime, list(peaks.values()), text


def run_colme(arguments: str, *, memory: bool = False) -> Usage:
    with tempfile.TemporaryDirectory() as out:
        command = [
            sys.executable,
            "-P",
            "-m",
            "colme",
            *arguments.split(),
            "--no-report",
            "--out",
            out,
        ]
        cpu_seconds, peaks, logs = measure(command, memory=memory)
        logs += "".join(path.read_text() for path in Path(out).glob("logs/*"))
        return Usage(cpu_seconds, peaks, json.loads(Path(out, "summary.json").read_text()), logs)


def paper() -> Iterator[Row]:
    for algorithm, target in (("b-colme", 37), ("c-colme", 12)):
        settings = f"--algorithm {algorithm} --agents 10000 --rounds 2000 {PAPER}"
        pairs = [
            (
                run_colme(f"run --nodes 2 {settings}").cpu_seconds,
                run_colme(f"simulate {settings}").cpu_seconds,
            )
            for _ in range(3)
        ]
        networked, simulated = map(statistics.median, zip(*pairs, strict=True))
        yield f"{algorithm} on two nodes, CPU seconds", networked, target
        yield f"{algorithm} in simulate, CPU seconds", simulated, None
        yield f"{algorithm}, ratio", statistics.median(a / b for a, b in pairs), 1.6


def messages(pairs: int = 5) -> Iterator[Row]:
    """A long run less a short one, which takes start-up out of both sides."""
    short, long = 100, 3100
    sent = 16 * 10 * (long - short)

    def ours(rounds: int) -> float:
        usage = run_colme(f"run --agents 16 --degree 10 --depth 5 --means 0 --rounds {rounds}")
        assert usage.summary["messages"] >= 160 * (rounds - 1), "a link was cut"
        return usage.cpu_seconds

    def bare(rounds: int, computes: int = 0) -> float:
        script = str(Path(__file__).with_name("bare_exchange.py"))
        return measure([sys.executable, script, "16", "10", str(rounds), str(computes)])[0]

    runs = (ours, bare, partial(bare, computes=1))
    costs = [[(run(long) - run(short)) / sent * 1e6 for run in runs] for _ in range(pairs)]
    yield "colme, µs a message", statistics.median(a for a, _, _ in costs), None
    yield "bare exchange, µs a message", statistics.median(b for _, b, _ in costs), None
    yield "with the arithmetic alone, ratio", statistics.median(c / b for _, b, c in costs), None
    yield "message cost, ratio", statistics.median(a / b for a, b, _ in costs), None


def scale() -> Iterator[Row]:
    for algorithm in ("b-colme", "c-colme"):
        settings = f"run --algorithm {algorithm} --nodes 4 --rounds 200 {PAPER}"
        small, large = (
            run_colme(f"{settings} --agents {n}", memory=True) for n in (10_000, 100_000)
        )
        yield f"{algorithm}, 100,000 agents, CPU seconds", large.cpu_seconds, None
        yield f"{algorithm}, 100,000 agents, MB", sum(large.peaks), None
        yield f"{algorithm}, CPU over 10,000 agents", large.cpu_seconds / small.cpu_seconds, 13
        yield f"{algorithm}, memory over 10,000 agents", sum(large.peaks) / sum(small.peaks), 13


def crowd() -> Iterator[Row]:
    usage = run_colme("run --agents 256 --nodes 256 --rounds 200")
    yield "256 processes, wall seconds", usage.summary["wall_seconds"], None
    yield "256 processes, timeouts", sum(map(usage.logs.count, ("without peer", "is dead"))), 0


def footprint() -> Iterator[Row]:
    for algorithm in ("b-colme", "eb-colme"):
        usage = run_colme(f"run --agents 12 --rounds 1000 --algorithm {algorithm}", memory=True)
        yield f"a one-agent {algorithm} node, MB", max(usage.peaks[1:]), 80


def traffic() -> Iterator[Row]:
    """With a process for each agent, so that every link crosses the wire."""
    for algorithm in ("b-colme", "c-colme"):
        sizes = []
        for agents in (12, 48):
            settings = f"--algorithm {algorithm} --agents {agents} --degree 10 --depth 5 --means 0"
            sizes.append(run_colme(f"run {settings} --rounds 101").summary["bytes"] / agents / 100)
        yield f"{algorithm}, bytes an agent sends a round", sizes[1], None
        yield f"{algorithm}, the same at 48 agents over 12", sizes[1] / sizes[0], 1.01


CASES: dict[str, Callable[[], Iterator[Row]]] = {
    case.__name__: case for case in (paper, messages, scale, crowd, footprint, traffic)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    given = parser.parse_args()
    if unknown := set(given.cases) - set(CASES):
        parser.error(f"no case {', '.join(unknown)}; choose from {', '.join(CASES)}")
    missed = False
    for name in given.cases or CASES:
        for label, figure, most in CASES[name]():
            miss = most is not None and figure > most
            verdict = "" if most is None else f"at most {most}: {'MISSED' if miss else 'met'}"
            print(f"{label:48} {figure:10.2f}  {verdict}", flush=True)
            missed |= miss
    sys.exit(missed)


if __name__ == "__main__":
    main()
