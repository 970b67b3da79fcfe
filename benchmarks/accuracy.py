"""Measure what mix-colme, the joint test, rewiring and drift gain, against their targets.

Run as `python benchmarks/accuracy.py [TABLE ...]`, where each table holds real streams. An error
ratio is squared error over that of going alone. Curves are averaged over the seeds before a figure
is read off. Exits with 1 if a target is missed. benchmarks/gain.py measures `gain`.
"""

import argparse
import logging
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from accuracy_cases import changes, families, links, populations, skewed, tables
from accuracy_cases.bench import Bench, Row

import colme

FLIGHTS = Path(__file__).parents[1] / "examples/data/flights.csv"
PARTS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    part.__name__: part
    for part in (
        *(tables.first_rows, tables.graphs, tables.batting, tables.resampled, tables.time_order),
        *(populations.correlated, populations.speed, populations.safety, populations.minority),
        *(links.joint, links.rewiring, changes.drift, changes.detector),
        *(families.held_out, families.simulated, families.quantiles),
        *(skewed.adding_up, skewed.bills),
    )
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tables", nargs="*", type=Path, help="tables in time order; default: the example flights")
    add("--other", action="append", type=Path, help="a table with no target but to do no harm")
    add("--batting", type=Path, help="at_bats_1, hits_1, at_bats_2 and hits_2 for each player")
    add("--small", action="store_true", help="1,000 agents and two seeds")
    add("--seeds", type=int, help="default: 5")
    add("--only", action="append", choices=PARTS, help="one part; may repeat")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    seeds, *agents = (2, 1000, 1000) if options.small else (5, 10_000, 2000)
    files = options.tables or [FLIGHTS], options.other or [], options.batting
    bench = Bench(options.seeds or seeds, *agents, *files)
    print("| case | measured | target | beside |\n|---|---|---|---|")
    missed = False
    for name in options.only or PARTS:
        for row in PARTS[name](bench):
            print(row, flush=True)
            missed |= row.missed
    return int(missed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except colme.ColmeError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
