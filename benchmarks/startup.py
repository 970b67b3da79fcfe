"""What starting costs, against its targets: `python benchmarks/startup.py`."""

import argparse
import contextlib
import json
import resource
import statistics
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

from processes import started

MIB = 2**20
LIVE_RUN = "--live --agents 2 --sigma 1 --interval 0.01 --listen 127.0.0.1:0 --no-report"
SETTLING_SECONDS = 3


def cpu_seconds(line: str) -> float:
    """Of the command and all its descendants, since each of them waits for its children."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with started(*line.split()) as process:
        if process.wait():
            sys.exit(f"colme {line} failed")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("the live run does not advance")
        time.sleep(0.1)


@contextlib.contextmanager
def live_coordinator(flags: str = "") -> Iterator[str]:
    with tempfile.TemporaryDirectory() as out:
        announced = Path(out, "coordinator.url")
        line = f"coordinator {LIVE_RUN} {flags} --log-level error --out {out}"
        with started(*line.split()):
            wait_until(lambda: announced.exists() and announced.read_text())
            yield announced.read_text().strip()


def nodes_of(url: str) -> list[dict]:
    with urllib.request.urlopen(f"{url}/api/status") as response:
        return json.load(response)["nodes"]


def run() -> float:
    with tempfile.TemporaryDirectory() as out:
        flags = "--agents 32 --rounds 5 --no-report --log-level error"
        return cpu_seconds(f"run {flags} --out {out}")


def status() -> float:
    with live_coordinator() as url:
        return cpu_seconds(f"status --coordinator {url}")


def resident(flags: str = "", posts: int = 3, size: int = 100) -> float:
    """The larger of two linked nodes that were started by hand, after samples and rounds."""
    with live_coordinator(flags) as url:
        line = f"node --coordinator {url} --log-level error --state"
        with (
            tempfile.TemporaryDirectory() as states,
            started(*line.split(), f"{states}/one") as one,
            started(*line.split(), f"{states}/other") as other,
        ):
            wait_until(lambda: sum(node["round"] > 0 for node in nodes_of(url)) == 2)
            samples = json.dumps([0.1, -0.4, 1.2, 0.3, -0.8] * (size // 5)).encode()
            for node in nodes_of(url) * posts:
                urllib.request.urlopen(f"http://{node['address']}/samples", samples).close()
            time.sleep(SETTLING_SECONDS)
            return max(node.memory_info().rss for node in (one, other)) / MIB


CASES: dict[str, tuple[Callable[[], float], float | None]] = {
    "colme --help, CPU seconds": (lambda: cpu_seconds("--help"), 0.3),
    "colme status, CPU seconds": (status, 0.3),
    "a live one-agent node, MiB": (resident, 66),
    "the same with b-colme": (lambda: resident("--algorithm b-colme"), 66),
    "mix-colme after 30,000 samples, MiB": (lambda: resident(size=10_000), 76.3),  # 80 MB
    "32 nodes and 5 rounds, CPU seconds": (run, None),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="a figure is their median")
    given = parser.parse_args()
    cpu_seconds("run --help")  # Leaves the bytecode cached.
    missed = False
    for label, (case, most) in CASES.items():
        figure = statistics.median(case() for _ in range(given.repeats))
        miss = most is not None and figure > most
        verdict = "" if most is None else f"at most {most}: {'MISSED' if miss else 'met'}"
        print(f"{label:36} {figure:6.2f}  {verdict}", flush=True)
        missed |= miss
    sys.exit(missed)


if __name__ == "__main__":
    main()
