"""A million agents over sockets on this machine, beside a tenth as many.

Run as `python benchmarks/million.py`. Exits with 1 if a target is missed.
"""

import argparse
import sys

from speed import Usage, run_colme

ALGORITHMS = ("c-colme", "mix-colme")
ROUNDS = 20
EXPERIMENT = f"run --nodes 2 --rounds {ROUNDS} --degree 10 --means 0,1 --sigma 2"
MOST_GB = 12
MOST_COST = 1.5


def run(algorithm: str, agents: int) -> Usage:
    usage = run_colme(f"{EXPERIMENT} --algorithm {algorithm} --agents {agents}", memory=True)
    summary = usage.summary
    is_whole = summary["status"] == "complete" and not summary["lost_metric_rounds"]
    if not is_whole or summary["messages"] < 2 * (ROUNDS - 1) or "without peer" in usage.logs:
        sys.exit(f"{algorithm} with {agents:,} agents did not run undisturbed:\n{usage.logs}")
    print(
        f"{algorithm:10} {agents:>10,} agents: {usage.cpu_seconds:6.1f} CPU seconds, "
        f"{usage.cpu_seconds / agents / ROUNDS * 1e6:5.2f} µs an agent and round, "
        f"{summary['bytes'] / (ROUNDS - 1) / 1e6:6.1f} MB sent a round, "
        f"peaks of {' + '.join(f'{peak / 1000:.2f}' for peak in usage.peaks)} GB",
        flush=True,
    )
    return usage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algorithm", action="append", help=f"default: {', '.join(ALGORITHMS)}")
    parser.add_argument("--agents", type=int, default=1_000_000)
    given, missed = parser.parse_args(), False
    for algorithm in given.algorithm or ALGORITHMS:
        small, large = run(algorithm, given.agents // 10), run(algorithm, given.agents)
        for label, figure, most in (
            ("GB", sum(large.peaks) / 1000, MOST_GB),
            ("cost over a tenth as many", large.cpu_seconds / small.cpu_seconds / 10, MOST_COST),
        ):
            verdict = "MISSED" if figure > most else "met"
            print(f"{algorithm:10} {label:26} {figure:6.2f}  at most {most}: {verdict}", flush=True)
            missed |= figure > most
    sys.exit(missed)


if __name__ == "__main__":
    main()
