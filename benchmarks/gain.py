"""How often `gain` has the true saving within its interval, and what keeping it costs.

Run as `python benchmarks/gain.py [TABLE ...]`, where each table holds real streams to resample.
Exits with 1 if a case is covered less than nine times in ten.
"""

import argparse
import logging
import sys
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np

import colme
from colme.estimate.scores import Scores

TARGET = 0.9
CASES: dict[str, dict[str, Any]] = {
    "b-colme, harmed by wrong links": {"algorithm": "b-colme", "agents": 200, "rounds": 200},
    "c-colme, one class": {"algorithm": "c-colme", "agents": 50, "means": [0], "rounds": 100},
    "eb-colme, two classes": {"algorithm": "eb-colme", "agents": 200, "rounds": 100},
    "mix-colme, two classes": {"agents": 200, "rounds": 50},
    "mix-colme, 2,000 agents": {"agents": 2000, "rounds": 20},
    "mix-colme, 5 agents": {"agents": 5, "rounds": 50},
    "mix-colme, heavy tails": {"agents": 100, "rounds": 50, "noise": "student-t", "noise_df": 3},
    "mix-colme, nothing to gain": {"agents": 100, "rounds": 50, "mean_distribution": "normal:0,50"},
}


def true_and_measured(**settings: Any) -> tuple[float, dict[str, float]]:
    """No sample follows the last round, so its estimates are not scored."""
    result = colme.simulate(**{"algorithm": "mix-colme"} | settings)
    ours, alone = (result.metrics[name][:-1].sum() for name in ("mse", "mse_local"))
    return 1 - ours / alone, result.summary["gain"]


def share_of_time(**settings: Any) -> float:
    """The CPU time that the scores of a simulation's rounds take, over that of the simulation."""
    began = process_time()
    colme.simulate(**settings)
    whole, agents = process_time() - began, settings["agents"]
    means = list(np.random.default_rng(0).normal(size=(3, agents, 1)))
    counts = [np.full(agents, count + 1.0) for count in range(settings["rounds"])]
    scores, began = Scores(agents, 1), process_time()
    for number, count in enumerate(counts):
        scores.note(count, means[number % 2], means[2])
    scores.totals()
    return (process_time() - began) / whole


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--seeds", type=int, default=40)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    cases = CASES | {
        f"mix-colme, {table.name}": {"data": table, "resample": True, "rounds": 20, "settle": 0}
        for table in arguments.tables
    }
    print("| case | true saving | gain | width of its interval | covered |\n|---|---|---|---|---|")
    worst = 1.0
    for name, settings in cases.items():
        runs = [true_and_measured(seed=seed, **settings) for seed in range(arguments.seeds)]
        rows = [(t, g["saved"], g["high"] - g["low"], g["low"] <= t <= g["high"]) for t, g in runs]
        means = np.mean(rows, axis=0)
        worst = min(worst, means[-1])
        print(f"| {name} | {' | '.join(f'{mean:.2f}' for mean in means)} |", flush=True)
    for agents, rounds in ((10_000, 2000), (1, 20_000)):
        print(f"Scoring {agents:,} agent(s): {share_of_time(agents=agents, rounds=rounds):.1%}")
    return int(worst < TARGET)


if __name__ == "__main__":
    sys.exit(main())
