"""A live run's storage stays within its bounds, for a year on a virtual clock."""

import random
import time
from contextlib import closing

import numpy as np

from colme.coordinator.run.run import Run
from colme.coordinator.store.database import DATABASE_FILE, Database
from colme.deploy.prepare import prepare
from colme.node.io import state
from colme.protocol.control import Batch, Register, Report
from colme.protocol.records import EVENT, METRIC_ROW, reading, records
from colme.settings.experiment import Experiment
from support.virtual_cluster import Cluster
from support.virtual_network import Network

YEAR = 31_536_000


def report(first, rounds, events=0, *, is_live=False):
    """By the clock of a live node, each round's number is its second."""
    numbers = range(first, first + rounds)
    batch = Batch(
        first_round=first,
        metrics=records(METRIC_ROW, rounds, agents=1).tobytes(),
        events=records(EVENT, events, round=first).tobytes(),
        history_rounds=list(numbers),
        history=records(reading(1), rounds, count=numbers).tobytes(),
        times=np.array(numbers, "<f8").tobytes() if is_live else b"",
    )
    return Report(round=numbers[-1], batches=[batch], clock=numbers[-1] if is_live else None)


def started(database, clock=time.time, **settings):
    run = Run(prepare(Experiment(agents=1, algorithm="local", **settings)), database, 0, clock)
    node = Register(name="one", agents=1, address="one", instance="one", algorithms=["local"])
    return run, run.register(node, 0)


def test_a_year_leaves_ever_fewer_of_the_older_moments(tmp_path):
    played = np.unique(YEAR - np.geomspace(1, YEAR - 1, 1400).astype(int)).tolist()
    with closing(Database(tmp_path)) as database:
        run, member = started(database, lambda: now, live=True)
        for now in played:
            run.take_report(member, report(now, 1, events=10, is_live=True), now)
        seconds, readings = database.history(0, 0, 1)
        times, events = database.times(0), database.events(0)
    assert readings["count"].tolist() == [times[second] for second in seconds] == seconds.tolist()
    assert len(seconds) < 800 and seconds[-60:].tolist() == played[-60:]
    assert (np.diff(seconds, prepend=0) < (YEAR - seconds) / 10 + 2).all()
    assert 10_000 <= len(events) < 11_000 and events["round"][-1] == played[-1]
    assert (tmp_path / DATABASE_FILE).stat().st_size < 2e6


def test_a_node_with_a_wrong_clock_is_dated_by_the_coordinators():
    with closing(Database(None)) as database:
        run, member = started(database, lambda: YEAR, live=True)
        run.take_report(member, report(100, 3, is_live=True), 0)
        assert database.times(0) == {100: YEAR - 2, 101: YEAR - 1, 102: YEAR}


def test_an_experiment_keeps_every_round():
    with closing(Database(None)) as database:
        run, member = started(database, rounds=3000)
        for first in range(1, 3000, 100):
            run.take_report(member, report(first, 100), first)
        assert len(database.history(0, 0, 1)[0]) == len(database.totals()) == 3000


def test_a_node_outlasts_its_coordinator_with_a_bounded_backlog(monkeypatch):
    monkeypatch.setattr(state, "MAX_LIVE_BATCHES", 300)
    job = prepare(Experiment(live=True, agents=1, algorithm="local"))
    with closing(Cluster(job, Network(random.Random(0), 0.01))) as cluster:
        cluster.start_node("one", 1, durable=True)
        cluster.clock.run(5)
        cluster.coordinator.kill()
        for now in range(6, 906):
            cluster.nodes["one"].observe(np.array([[21.0]]))
            cluster.clock.run(now)
            if now % 100 == 0:
                assert len(cluster.nodes["one"].disk.state.oldest_batches()[1]) <= 300
        cluster.start_coordinator()
        cluster.clock.run(960)
        _, readings = cluster.database.history(0, 0, 1)
    counts = readings["count"]
    assert len(counts) < 600 and counts[-1] == 900 and readings["estimate"][-1] == 21
    assert np.diff(counts, prepend=0).max() < 100
