"""Repeat the paper's experiment over sockets, and compare it with the authors' simulator.

Run as `python benchmarks/paper.py`. Exits with 1 if a round is further off than allowed.

The authors' figures are from one seed of the C++ simulator of Galante, Neglia and Leonardi,
github.com/Franco-Galante/scalable-decentralized-algorithms-AAAI25.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from colme import Result
from colme.results.outcome import round_from_which

EXPERIMENT = "--means 0,1 --sigma 2 --degree 10 --epsilon 0.1 --delta 0.1 --rounds 2000"
WRONG_SHARES = (0.1, 0.01)


class Case(NamedTuple):
    flags: str
    authors_rounds: tuple[int, int]
    """From which at most 10%, and 1%, of estimates are wrong."""
    authors_seconds: int
    allowed: float


CASES = {
    "b-colme": Case("--agents 10000 --depth 5", (916, 1025), 370, 0.08),
    "c-colme": Case("--agents 10000", (854, 1076), 42, 0.08),
    "colme": Case("--agents 1000", (647, 766), 53, 0.12),
    "s-colme": Case("--agents 1000", (690, 820), 15, 0.12),
}


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(algorithm: str, seed: int) -> tuple[Result, float]:
    """The result, and the CPU seconds of all its processes."""
    flags = f"--algorithm {algorithm} {CASES[algorithm].flags} {EXPERIMENT} --seed {seed}"
    command = [sys.executable, "-P", "-m", "colme", "run", "--nodes=2", *flags.split()]
    before = children_seconds()
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "run"
        quietly = ["--no-report", "--log-level", "warning", "--out", str(out)]
        ended = subprocess.run(command + quietly, stdout=subprocess.DEVNULL)
        if status := ended.returncode:
            sys.exit(f"{algorithm}: colme run ended with status {status}")
        return Result.load(out), children_seconds() - before


def compare(algorithm: str, seed: int) -> bool:
    """Print a row of the table, and say whether it is close enough."""
    case, (result, seconds) = CASES[algorithm], run(algorithm, seed)
    cells, close = [algorithm, f"{len(result.estimates['agent']):,}"], True
    for share, theirs in zip(WRONG_SHARES, case.authors_rounds, strict=True):
        ours = round_from_which(result.metrics["round"], result.metrics["wrong_estimates"] <= share)
        close &= ours is not None and abs(ours / theirs - 1) <= case.allowed
        cells += ["never" if ours is None else f"{ours} ({ours / theirs - 1:+.1%})", str(theirs)]
    cells += [f"{case.allowed:.0%}" + ("" if close else ": MISSED")]
    print("|", " | ".join([*cells, f"{seconds:.1f}", str(case.authors_seconds)]), "|", flush=True)
    return close


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algorithm", action="append", choices=CASES, help="default: all four")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(
        "| algorithm | agents | 10% wrong | authors | 1% wrong | authors | allowed "
        "| CPU seconds | authors |\n" + "|---" * 9 + "|"
    )
    outcomes = [compare(algorithm, options.seed) for algorithm in options.algorithm or CASES]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
