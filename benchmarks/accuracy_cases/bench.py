"""Seeded runs, and the figures that are read off them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

import colme
from colme.estimate.algorithm import Inbox, Step, Summary
from colme.estimate.mix.algorithm import MixColme
from colme.estimate.registry import register_algorithm
from colme.protocol.arrays import Floats

ROUNDS = 2000
PAPER = {"means": [0, 1], "sigma": 2, "degree": 10, "epsilon": 0.1, "delta": 0.1}
FIVE_CLASSES = {"means": [0, 1, 2, 3, 4]}
# mix-colme may have this many times eb-colme's error.
OVER_EB = 1.1


class Row(NamedTuple):
    case: str
    figure: float
    most: float | None = None
    least: float | None = None
    beside: str = ""

    @property
    def missed(self) -> bool:
        too_high = self.most is not None and not self.figure <= self.most
        return too_high or (self.least is not None and not self.figure >= self.least)

    def __str__(self) -> str:
        ends = (("at least", self.least), ("at most", self.most))
        target = ", ".join(f"{words} {end:.4g}" for words, end in ends if end is not None)
        cells = self.case, f"{self.figure:.4g}", target + " MISSED" * self.missed, self.beside
        return f"| {' | '.join(cells)} |"


def against_eb(case: str, ours: float, theirs: float) -> Row:
    return Row(case, ours, OVER_EB * theirs, beside=f"eb-colme {theirs:.4g}")


@dataclass(frozen=True)
class Bench:
    seeds: int
    paper_agents: int
    agents: int
    tables: list[Path]
    """Held to central James-Stein."""
    others: list[Path]
    """Held only to doing no harm."""
    batting: Path | None

    def runs(self, algorithm: str, **settings: Any) -> list[colme.Result]:
        if algorithm == "b-colme":
            settings["depth"] = 5
        Watched.rounds.clear()
        return [
            colme.simulate(algorithm=algorithm, seed=seed, **settings) for seed in range(self.seeds)
        ]

    def paper(self, algorithm: str, **settings: Any) -> list[colme.Result]:
        size = {"agents": self.paper_agents, "rounds": ROUNDS}
        return self.runs(algorithm, **PAPER | size | settings)

    def watched(self, **settings: Any) -> tuple[list[colme.Result], Floats]:
        """Runs of mix-colme, and its estimates, own means and deviations by seed and exchange."""
        results = self.runs("watched-mix-colme", **settings)
        seen = np.reshape(Watched.rounds, (self.seeds, -1, *Watched.rounds[0].shape))
        return results, np.moveaxis(seen, 2, 0)


@register_algorithm("watched-mix-colme")
class Watched(MixColme):
    """Keeps what each round saw, since results hold only the last."""

    rounds: ClassVar[list[Floats]] = []

    def step(self, round_number: int, own: Summary, inbox: Inbox) -> Step:
        step = super().step(round_number, own, inbox)
        self.rounds.append(np.stack((step.estimate, own.mean, own.deviation))[..., 0])
        return step


def coverage(results: list[colme.Result], truth: Floats | None = None) -> float:
    covered = []
    for table in (result.estimates for result in results):
        means = table["true_mean"] if truth is None else truth
        covered.append((table["pooled_low"] <= means) & (means <= table["pooled_high"]))
    return float(np.mean(covered))


def curve(results: list[colme.Result], column: str) -> Floats:
    mean: Floats = np.mean([result.metrics[column] for result in results], axis=0)
    return mean


def error_ratio(results: list[colme.Result]) -> Floats:
    """By round, until every stream has been read whole and going alone is exact."""
    alone = curve(results, "mse_local")
    inexact = alone > 1e-12 * alone[0]
    return curve(results, "mse")[inexact] / alone[inexact]


def settling_round(results: list[colme.Result]) -> float:
    """The round from which at most 1% of estimates are wrong; infinite if there is none."""
    wrong = curve(results, "wrong_estimates")
    last = int(np.flatnonzero(wrong > 0.01)[-1]) + 1
    return last + 1 if last < len(wrong) else np.inf
