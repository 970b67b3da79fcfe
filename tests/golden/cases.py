"""The runs whose traces are kept. Each names its algorithm, since defaults may change.

To retire a case whose results change on purpose, delete its line here and its file in traces/.
"""

from dataclasses import dataclass

import numpy as np
import pandas

BASE = {"agents": 12, "rounds": 80, "seed": 7, "sigma": 1.0, "delta": 0.1, "means": (0.0, 2.0)}
OWN = {
    "b-colme": {"degree": 4, "depth": 3},
    "c-colme": {"degree": 4},
    "colme": {"degree": 4},
    "s-colme": {"degree": 4},
    "eb-colme": {"degree": 4},
    "local": {},
    "mix-colme": {"degree": 4, "rounds": 32},
}
DRIFT = {"drift": True, "means": (0.0, 20.0), "change_round": 30, "change_share": 0.3}
VARIANTS = {
    "plain": {},
    "joint": {"test": "joint"},
    "rewire": {"rewire": True},
    "drift": DRIFT,
    "sigma": {"estimate_sigma": True, "warmup": 10},
    "vectors": {"means": ((0.0, 0.0), (0.5, 2.5)), "agents": 8},
}
NOT_APPLICABLE = {
    "colme": {"rewire", "drift"},
    "s-colme": {"rewire", "drift"},
    "eb-colme": {"joint", "rewire"},
    "local": {"joint", "rewire"},
}


def settings_of(algorithm, variant="plain", **more):
    return BASE | {"algorithm": algorithm} | OWN[algorithm] | VARIANTS[variant] | more


SIMULATIONS = {
    f"{algorithm}-{variant}": settings_of(algorithm, variant)
    for algorithm in OWN
    for variant in VARIANTS
    if variant not in NOT_APPLICABLE.get(algorithm, ()) and algorithm != "mix-colme"
} | {
    "b-colme-rewire-drift": settings_of("b-colme", "drift", rewire=True),
    "b-colme-student-t": settings_of(
        "b-colme", noise="student-t", width="fourth-moment", means=(0.0, 30.0)
    ),
    "c-colme-alpha-plain": settings_of("c-colme", alpha="plain"),
    "c-colme-alpha-constant": settings_of("c-colme", alpha=0.9),
    "colme-soft": settings_of("colme", weighting="soft"),
    "s-colme-aggressive": settings_of("s-colme", weighting="aggressive"),
}


def table(agents, rows, value, seed=0):
    """A long table whose streams differ in length. `value` gives one row's further columns."""
    random = np.random.default_rng(seed)
    records = [
        {"agent": f"a{agent:02}"} | value(random, agent, row)
        for agent in range(agents)
        for row in range(rows - agent % 4)
    ]
    return pandas.DataFrame(records)


def line(random, agent, row):
    x, kind = random.normal(), int(random.integers(3))
    value = (2 + agent % 2) * x + kind + random.normal(0, 0.5)
    return {"x": x, "kind": "abc"[kind], "value": value}


def outcomes(random, agent, row):
    x = random.normal()
    return {"x": x, "value": float((1 + agent % 2) * x > random.logistic())}


def daily(random, agent, row):
    """Agents start at different hours. While the fleet has seen fewer hours than it has
    coefficients, its prior magnifies rounding, and a trace would pin that."""
    hours = 5 * row + 12 * agent // 5
    value = 10 + agent % 2 + 3 * np.sin(2 * np.pi * hours / 24) + random.normal(0, 0.5)
    return {"time": f"2024-03-{1 + hours // 24:02} {hours % 24:02}:00", "value": value}


def replay(value, rows=12, **more):
    return {"data": table(10, rows, value), "degree": 4, "seed": 7, "settle": 12} | more


def lie(style):
    return [{"kind": "lie", "style": style, "agents": [2]}]


MIX = {"algorithm": "mix-colme"}
PRIVATE = {"privacy": 4, "valid": "-3:5"}
SIMULATIONS |= {
    "mix-colme-plain": settings_of("mix-colme"),
    "model-linear": replay(line, features=["x", "kind"]),
    "model-logistic": replay(outcomes, 16, features=["x"], model="logistic"),
    "model-staggered-cycle": replay(daily, 16, cycle=["24h"], time_column="time", degree=9),
    "model-liars": replay(line, features=["x"], faults=lie("huge")),
    "private-mix-colme": settings_of("mix-colme", **PRIVATE),
    "private-b-colme": settings_of("b-colme", **PRIVATE),
}


@dataclass(frozen=True)
class Schedule:
    """Four nodes of three agents. Each action is (seconds, a method of `Stage`, its arguments)."""

    settings: dict
    actions: tuple


def injected(fault, variant="plain"):
    return variant, {"rounds": 60, "faults": [fault]}, ()


def paced(*actions):
    """Round n runs at 5(n - 1) seconds. Four seconds later all is quiet, and it has been saved."""
    return "plain", {"rounds": 24, "interval": 5.0, "peer_timeout": 20.0, "grace": 30.0}, actions


LOSS = {"kind": "loss", "rate": 0.3, "rounds": (5, 50)}
WEST, EAST = ["node-0", "node-1"], ["node-2", "node-3"]
# The round in which an injected partition bites, or in which any heals, depends on timing.
TROUBLES = {
    "loss": injected(LOSS),
    "loss-rewire": injected(LOSS, "rewire"),
    "loss-drift": injected(LOSS, "drift"),
    "blackout": injected({"kind": "loss", "rate": 1.0, "nodes": [1], "rounds": (6, 30)}),
    "delay": injected({"kind": "delay", "seconds": 0.2, "jitter": 0.3, "nodes": [1]}),
    "partition": paced((24.2, "block", WEST, EAST, 9999), (24.2, "block", EAST, WEST, 9999)),
    "stall": paced((24.2, "pause", "node-1", 8), (44.2, "block", WEST, EAST, 8)),
    "death": paced((24.2, "kill", "node-2")),
    "leaving": paced((24.2, "leave", "node-2")),
    "restart": paced((24.2, "kill", "node-2"), (24.3, "start", "node-2")),
}
TRIED = {
    "b-colme": TROUBLES,
    "c-colme": TROUBLES,
    "eb-colme": ("loss", "loss-drift", "death", "restart"),
    "colme": ("loss", "restart"),
    "s-colme": ("loss",),
    "mix-colme": ("loss", "restart"),
}
SCHEDULES = {
    f"{algorithm}-{name}": Schedule(settings_of(algorithm, variant, **more), actions)
    for algorithm, names in TRIED.items()
    for name, (variant, more, actions) in TROUBLES.items()
    if name in names
}


@dataclass(frozen=True)
class Site:
    """A live run of two gateways with three sensors each, which send one burst of rows."""

    settings: dict
    metrics: tuple = ("",)
    tolerance: float | None = None
    """Of pooled figures, where they depend on the round in which each link was made."""


LIVE = {"live": True, "agents": 6, "degree": 5, "seed": 7}
SITES = {
    "gateways-b-colme": Site(LIVE | {"algorithm": "b-colme", "sigma": 1.0, "robust": False}),
}
