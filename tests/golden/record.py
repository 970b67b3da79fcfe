"""Records the traces from the release, 5a44bdc. It does not run on any later code.

git worktree add ../release 5a44bdc
python -m venv ../release/.venv && ../release/.venv/bin/pip install ../release
PYTHONPATH=../release/tests ../release/.venv/bin/python tests/golden/record.py [CASE ...]
"""

import itertools
import json
import sys

from cases import SCHEDULES, SIMULATIONS, SITES
from tracing import FOLDER, Tracer, assert_same

from colme.coordinator.folder import collect_result
from colme.coordinator.store.database import Database
from colme.deploy.prepare import prepare
from colme.node.core.boundary import NewBatches
from colme.node.core.view import View
from colme.protocol.records import EVENT_KINDS
from colme.protocol.settings import Experiment
from support import virtual_cluster

TIMINGS = list(itertools.product((0.0005, 0.02), (0.2, 1.5, 3.7)))
"""Pairs of the network's latency and the seconds between saves. Each gets its own seed."""
DECIMALS = 11


def make_job(settings):
    return prepare(Experiment(**settings))


def past_estimates(database, node, place, dimensions):
    return database.history(node, place, dimensions)[1]["estimate"]


live = (NewBatches, View.series_estimates)
tracer = Tracer(make_job, collect_result, Database, EVENT_KINDS, past_estimates, *live)


def play(name, seed, latency, save_seconds):
    virtual_cluster.TIMING["save_seconds"] = save_seconds
    if name in SITES:
        return tracer.feed(SITES[name], seed=seed, latency=latency)
    return tracer.play(SCHEDULES[name], seed=seed, latency=latency)


def trace_of(name):
    if name in SIMULATIONS:
        return tracer.simulate(SIMULATIONS[name])
    first, *others = (play(name, seed, *timing) for seed, timing in enumerate(TIMINGS))
    # A trace that hangs on timing would pin more than the algorithms.
    for other in others:
        assert_same(other, first, SITES[name].tolerance if name in SITES else None)
    return first


def line(name, column):
    values = [round(value, DECIMALS) if isinstance(value, float) else value for value in column]
    return f'"{name}":{json.dumps(values, separators=(",", ":"))}'


if __name__ == "__main__":
    for case in sys.argv[1:] or SIMULATIONS | SCHEDULES | SITES:
        lines = ",\n".join(line(*column) for column in trace_of(case).items())
        (FOLDER / f"{case}.json").write_text(f"{{\n{lines}\n}}\n")
