"""What blurred releases cost: the error over going alone, and the coverage, beside exact ones.

python benchmarks/releases.py [TABLE.csv ...]
"""

import logging
import sys
from pathlib import Path

import numpy as np

import colme

FLIGHTS = Path(__file__).parents[1] / "examples/data/flights.csv"
SEEDS = range(5)
# By the number of samples: how much higher the error may be than with exact releases.
ALLOWED = {5: 0.08, 20: 0.04}
LEAST_COVERED = 0.92


def measure(table: Path, rounds: int, release: str) -> tuple[float, float]:
    pooled = alone = 0.0
    covered = []
    for seed in SEEDS:
        found = colme.simulate(
            data=table, resample=True, rounds=rounds, seed=seed, release=release
        ).estimates
        truth = found["true_mean"]
        pooled += np.mean((found["estimate"] - truth) ** 2)
        alone += np.mean((found["local_mean"] - truth) ** 2)
        covered.append((found["pooled_low"] <= truth) & (truth <= found["pooled_high"]))
    return pooled / alone, float(np.mean(covered))


def main() -> int:
    logging.disable(logging.WARNING)
    missed = 0
    for table in map(Path, sys.argv[1:] or [FLIGHTS]):
        for rounds, allowed in ALLOWED.items():
            exact, _ = measure(table, rounds, "exact")
            blurred, covered = measure(table, rounds, "blurred")
            is_met = blurred <= exact + allowed and covered >= LEAST_COVERED
            missed += not is_met
            print(
                f"{table.stem}, {rounds} samples: exact {exact:.3f}, blurred {blurred:.3f}, "
                f"covered {covered:.3f} {'' if is_met else 'MISSED'}"
            )
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
