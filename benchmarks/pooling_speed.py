"""mix-colme's CPU over eb-colme's: `python benchmarks/pooling_speed.py`.

The two take turns, so that a busy machine slows both. Exits with 1 on a miss.
"""

import argparse
import statistics
import sys

from speed import run_colme

TARGET = 1.0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=300, help="default: 300")
    parser.add_argument("--pairs", type=int, default=3, help="default: 3")
    given = parser.parse_args()
    command = f"simulate --agents 10000 --rounds {given.rounds} --algorithm"
    ratios = []
    for _ in range(given.pairs):
        ours = run_colme(f"{command} mix-colme").cpu_seconds
        theirs = run_colme(f"{command} eb-colme").cpu_seconds
        ratios.append(ours / theirs)
        print(f"CPU seconds: mix-colme {ours:.1f}, eb-colme {theirs:.1f}", flush=True)
    ratio = statistics.median(ratios)
    print(f"median ratio {ratio:.2f}  at most {TARGET}: {'MISSED' if ratio > TARGET else 'met'}")
    return int(ratio > TARGET)


if __name__ == "__main__":
    sys.exit(main())
