"""Measure what liars cost honest agents, and what the defence costs where nobody lies.

Run as `python benchmarks/liars.py [--only CASE]`. An error ratio is the honest agents' squared
error over that of going alone, in the last round and summed over the seeds. Each style is told in
the whole message and in each field by itself, and the worst counts. Exits with 1 if a target is
missed.
"""

import argparse
import logging
import sys
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from accuracy_cases.bench import PAPER, Row

import colme
from colme.estimate.mix.algorithm import MixColme

FLIGHTS = Path(__file__).parents[1] / "examples/data/flights.csv"
TARGET_SHARE = 0.05
FALSE_COUNT = {"style": "false-count"}
SMALL_SHIFTS = (0.1, 0.25, 0.5, 1.0)

Lies = Sequence[dict[str, Any]]


class Case(NamedTuple):
    settings: dict[str, Any]
    seeds: int
    fields: dict[str, bool]
    """Whether each holds a count."""
    most: float

    def error_ratio(self, lies: Lies = (), share: float = 0) -> float:
        faults = [{"kind": "lie", "share": share, **lie} for lie in lies]
        runs = [colme.simulate(faults=faults, seed=s, **self.settings) for s in range(self.seeds)]
        pooled, alone = (sum(r.metrics[name][-1] for r in runs) for name in ("mse", "mse_local"))
        return float(pooled / alone)

    def attacks(self) -> Iterator[tuple[str, dict[str, Lies]]]:
        """Each style, with its variants by name."""
        for style in ("huge", "shifted", "flipped", "false-count", "subtle"):
            fields = [f for f, counts in self.fields.items() if counts or style != "false-count"]
            yield style, {f or "all": [{"style": style, "field": f}] for f in (None, *fields)}
        yield "huge, with a false count", {"all": [{"style": "huge"}, FALSE_COUNT]}
        # A false summary would only get the liar's links cut.
        field = next(name for name in self.fields if name != "summary")
        yield (
            "slightly shifted, with a false count",
            {
                f"{field} by {size}": [
                    {"style": "shifted", "field": field, "size": size},
                    FALSE_COUNT,
                ]
                for size in SMALL_SHIFTS
            },
        )


def cases(table: Path, paper_agents: int) -> dict[str, Case]:
    mix = {"summary": True, "frame": False, "topics": True}
    classes = PAPER | {"algorithm": "mix-colme", "agents": 1000, "rounds": 30}
    flights = {"algorithm": "mix-colme", "data": table, "resample": True, "rounds": 20}
    paper = PAPER | {"agents": paper_agents, "rounds": 1500, "robust": True}
    consensus = {"summary": True, "value": False, "degree": False, "restart": False}
    return {
        "classes": Case(classes, 4, mix, 0.7),
        "flights": Case(flights, 5, mix, 0.7),
        "b-colme": Case(
            paper | {"algorithm": "b-colme", "depth": 5}, 1, {"summary": True, "table": True}, 1.1
        ),
        "c-colme": Case(paper | {"algorithm": "c-colme"}, 1, consensus, 1.1),
    }


def with_no_liars(name: str, case: Case) -> Row:
    defended = case.error_ratio()
    if case.settings.get("robust"):
        plain = case._replace(settings=case.settings | {"robust": False}).error_ratio()
        return Row(f"{name}, no liars", defended, 0.3, beside=f"undefended {plain:.3g}")
    reach = MixColme.reach

    def boundless(family: MixColme, fleet: Any) -> list[list[Any]]:
        return [[1e6 * limit for limit in topic] for topic in reach(family, fleet)]

    with mock.patch.object(MixColme, "reach", boundless):
        plain = case.error_ratio()
    return Row(f"{name}, no liars", defended, 1.05 * plain, beside=f"undefended {plain:.3g}")


def with_liars(name: str, case: Case, share: float) -> Iterator[Row]:
    for style, variants in case.attacks():
        ratios = {variant: case.error_ratio(lies, share) for variant, lies in variants.items()}
        beside = ", ".join(f"{variant} {ratio:.3g}" for variant, ratio in ratios.items())
        most = case.most if share <= TARGET_SHARE else None
        yield Row(f"{name}, {share:.0%} {style}", max(ratios.values()), most, beside=beside)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--table", type=Path, default=FLIGHTS, help="default: the example flights")
    add("--paper-agents", type=int, default=500, help="the paper has 10,000; default: 500")
    add("--share", action="append", type=float, help="of liars; may repeat; default: 0.05 and 0.2")
    add("--only", action="append", choices=cases(FLIGHTS, 1), help="one case; may repeat")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print("| case | measured | target | beside |\n|---|---|---|---|")
    missed = False
    for name, case in cases(options.table, options.paper_agents).items():
        if name not in (options.only or [name]):
            continue
        lying = (with_liars(name, case, share) for share in options.share or (TARGET_SHARE, 0.2))
        for row in chain([with_no_liars(name, case)], *lying):
            print(row, flush=True)
            missed |= row.missed
    return int(missed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except colme.ColmeError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
