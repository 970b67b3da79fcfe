"""Drift: how soon a change is noticed and made good, and how rare false alarms are."""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from accuracy_cases.bench import OVER_EB, ROUNDS, Bench, Row, settling_round
from colme.estimate.drift import DriftDetector
from colme.protocol.arrays import Floats
from colme.settings.experiment import Settings

CHANGE_ROUND = 1000
STEADY_AGENTS = 300
STEADY_STREAMS: dict[str, Callable[[np.random.Generator, int], Floats]] = {
    "Student's t with 2 degrees of freedom": lambda random, size: random.standard_t(2, size),
    "0/1 with 2% ones": lambda random, size: 1.0 * (random.random(size) < 0.02),
    "exponential, but 0 nine times in ten": lambda random, size: (
        random.exponential(1, size) * (random.random(size) < 0.1)
    ),
}


def drift(bench: Bench) -> Iterator[Row]:
    before = bench.runs("local", agents=bench.agents, rounds=1)
    change = {"drift": True, "change_round": CHANGE_ROUND, "change_share": 0.1}
    recoveries = {}
    for algorithm in ("eb-colme", "mix-colme", "b-colme", "c-colme"):
        results = bench.paper(algorithm, agents=bench.agents, **change)
        # An alarm leaves an agent with fewer samples than there were rounds.
        alarmed = [
            end["samples"][end["true_mean"] == start.estimates["true_mean"]] < ROUNDS
            for start, end in zip(before, (result.estimates for result in results), strict=True)
        ]
        recovery = recoveries[algorithm] = settling_round(results) - CHANGE_ROUND
        most = min(1000, OVER_EB * recoveries["eb-colme"]) if algorithm == "mix-colme" else 1000
        yield Row(f"{algorithm}, a tenth change: rounds until 1% wrong again", recovery, most)
        yield Row(f"{algorithm}: % of the others alarmed", 100 * float(np.mean(alarmed)), 1)


def detector(bench: Bench) -> Iterator[Row]:
    random = np.random.default_rng(0)
    for size in (0.5, 1.5, 10):
        steps = (size * (taken >= CHANGE_ROUND) for taken in range(ROUNDS))
        alarms = first_alarms(random.normal(step, 1, bench.agents) for step in steps)
        delay = float(np.median(alarms)) - CHANGE_ROUND
        yield Row(f"a change of {size}σ after 1,000 samples: median samples to notice", delay)
    for name, draw in STEADY_STREAMS.items():
        alarms = first_alarms(draw(random, STEADY_AGENTS) for _ in range(10 * bench.paper_agents))
        case = f"{name}, {10 * bench.paper_agents:,} samples: % ever alarmed"
        yield Row(case, 100 * float(np.isfinite(alarms).mean()), 1)


def first_alarms(rounds: Iterator[Floats]) -> Floats:
    """For each agent, how many samples it had taken at its first alarm; infinite with none."""
    first = next(rounds)
    agents = np.arange(len(first))
    settings = Settings(
        algorithm="local",
        agents=len(first),
        degree=0,
        depth=1,
        dimensions=1,
        drift=True,
        interval=0,
    )
    watcher = DriftDetector(settings, len(first))
    alarms = np.full(len(first), np.inf)
    for taken, samples in enumerate(chain([first], rounds), 1):
        alarms[watcher.observe(agents, samples[:, None]) & np.isinf(alarms)] = taken
    return alarms
