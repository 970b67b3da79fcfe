"""The commands behind tests/formats/*/runs/ and commands.json, as both releases understood them."""

from dataclasses import dataclass, field

from support.stored import write_readings
from support.stored_later import write_tables

NODES = ("north", "south")
WOBBLE = [(step * 7 % 24 - 11.5) / 12 for step in range(24)]


def numbers(level):
    return [level + wobble for wobble in WOBBLE]


def vectors(level):
    return [[level + wobble, -2 * wobble] for wobble in WOBBLE]


def lines(level):
    return [
        {"features": {"x": x}, "value": level + 2 * x + (-1) ** n / 50}
        for n, x in enumerate(WOBBLE)
    ]


def outcomes(level):
    return [
        {"features": {"x": x}, "value": int(x > 0) ^ (n % 8 == 0)} for n, x in enumerate(WOBBLE)
    ]


@dataclass(frozen=True)
class Live:
    """A live run whose coordinator was killed. Each node then took one more sample, and was too."""

    settings: dict
    samples: object = numbers
    since: int = 1
    """The first release that could run it."""
    node: dict = field(default_factory=dict)

    def posted(self, name):
        return self.samples(5 + NODES.index(name) / 4)


PACE = {"live": True, "agents": 2, "interval": 0.05}
LIVE_RUNS = {
    "default": Live(PACE),
    "vectors": Live(PACE | {"algorithm": "c-colme", "dimensions": 2, "rewire": True}, vectors),
    "eb-colme": Live(PACE | {"algorithm": "eb-colme", "valid": "0:9", "level": 0.9}, since=2),
    "private": Live(PACE | {"privacy": 2, "valid": "0:9"}, since=2),
    "promised": Live(PACE, since=2, node={"privacy": 2, "valid": "0:9"}),
    "linear": Live(PACE | {"features": "x"}, lines, since=2),
    "logistic": Live(PACE | {"features": "x", "model": "logistic"}, outcomes, since=2),
}

ROUNDS = 40
SHORT = {"rounds": ROUNDS, "interval": 0.08}
SYNTHETIC = SHORT | {"agents": 4, "means": "0,3", "sigma": 1}
EXPERIMENTS = {
    "replay": (1, SHORT | {"data": "readings.csv"}),
    "ring": (1, SYNTHETIC | {"algorithm": "colme"}),
    "rewiring": (1, SYNTHETIC | {"algorithm": "b-colme", "rewire": True, "drift": True}),
    "noisy": (2, SYNTHETIC | {"algorithm": "mix-colme", "privacy": 5, "valid": "-4:7"}),
    "regression": (2, SHORT | {"data": "rows.csv", "features": "x,sky", "resample": True}),
    "learner": (
        2,
        SHORT | {"data": "rows.csv", "features": "x", "model": "line", "plugin": "lines"},
    ),
}
"""Killed in mid-run. Each comes with the first release that could run it."""

SWEEPS = {
    "sweep-synthetic": "--agents=4 --rounds=3 --vary=algorithm=b-colme,c-colme --out=grid",
    "sweep-table": "--data=readings.csv --rounds=5 --seeds=2 --out=grid",
    "sweep-unnamed": "--data=readings.csv --rounds=5 --seeds=2",
}

SMALL = "--agents=12 --degree=4 --rounds=40 --means=0,3 --sigma=1"
FAMILIES = ("ring", "grid", "complete", "small-world", "geometric", "scale-free")
COMMANDS = [
    (1, "--rounds=5"),
    (1, "--rounds=1 --agents=201 --degree=6 --seed=12345"),
    (1, "--rounds=1 --agents=14 --degree=11 --seed=2"),
    (1, f"{SMALL} --algorithm=c-colme --alpha=0.9 --test=joint --seed=3 --rewire --delta=0.01"),
    (1, f"{SMALL} --algorithm=b-colme --drift --change-round=9 --estimate-sigma --depth=3"),
    (1, f"{SMALL} --oracle"),
    (1, "--algorithm=s-colme --rounds=5 --means=0:0,1:2 --shares=1,3 --weighting=soft"),
    (1, "--algorithm=eb-colme --rounds=5 --mean-distribution=normal:0,1 --noise=uniform"),
    (1, "--algorithm=eb-colme --data=readings.csv --value-column=value --layout=long --resample"),
    (1, "--algorithm=b-colme --data=readings.csv --graph=edges.csv --sigma=1"),
    *((2, f"--rounds=1 --agents=25 --seed=4 --graph={family}") for family in FAMILIES),
    (2, "--data=metrics.csv --metric-column=metric --degree=2 --seed=1 --valid=0: --settle=3"),
    (2, "--data=rows.csv --features=x,sky --degree=2 --settle=3"),
    (2, f"{SMALL} --privacy=2 --valid=-4:7 --robust"),
]
"""For `colme simulate`, each with the first release that could run it."""

LINE = """
import colme
import numpy as np


@colme.register_learner("line")
class Line(colme.Learner):
    def __init__(self, terms, seed):
        self.weights = np.zeros(terms + 1)

    def get_arrays(self):
        return [self.weights]

    def set_arrays(self, arrays):
        (self.weights,) = arrays

    def train(self, x, y):
        self.weights += 0.2 * np.c_[np.ones(len(y)), x].T @ (y - self.predict(x)) / len(y)

    def loss(self, x, y):
        return (y - self.predict(x)) ** 2

    def predict(self, x):
        return self.weights[0] + x @ self.weights[1:]
"""


def write_inputs(folder):
    write_readings(folder)
    write_tables(folder)
    (folder / "edges.csv").write_text("a,b\nc,d\na,b\nc,b\n")
    (folder / "lines.py").write_text(LINE)


def write_growing(folder, values):
    (folder / "growing.csv").write_text("place,value\n" + "".join(f"hall,{v}\n" for v in values))


def flags(settings):
    return [
        f"--{name}" + ("" if value is True else f"={value}") for name, value in settings.items()
    ]
