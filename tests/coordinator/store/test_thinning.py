"""A live run's storage stays within its bounds, for a year on a virtual clock."""

import random
from contextlib import closing

import numpy as np

from colme.coordinator.run.run import Run
from colme.coordinator.store.database import DATABASE_FILE, Database
from colme.coordinator.web.dashboard.views import overview_of
from colme.deploy.prepare import prepare
from colme.node.io import state
from colme.protocol.control import Batch, Register, Report
from colme.protocol.records import EVENT, METRIC_ROW, reading, records
from colme.settings.experiment import Experiment
from support.virtual_cluster import Cluster
from support.virtual_network import Network

YEAR = 31_536_000


def report(first, rounds, events=0):
    numbers = range(first, first + rounds)
    batch = Batch(
        first_round=first,
        metrics=records(METRIC_ROW, rounds, agents=1).tobytes(),
        events=records(EVENT, events, round=first).tobytes(),
        history_rounds=list(numbers),
        history=records(reading(1), rounds, count=numbers).tobytes(),
    )
    return Report(round=numbers[-1], batches=[batch])


def started(database, **settings):
    run = Run(prepare(Experiment(agents=1, algorithm="local", **settings)), database, 0)
    node = Register(name="one", agents=1, address="one", instance="one", algorithms=["local"])
    return run, run.register(node, 0)


def test_a_year_of_rounds_leaves_ever_fewer_of_the_older(tmp_path):
    with closing(Database(tmp_path)) as database:
        run, member = started(database, live=True)
        # Only some of the rounds that will be dropped are played.
        for number in range(0, YEAR - 2000, 50_000):
            run.take_report(member, report(max(number - 3, 1), 6, events=100), number)
        for first in range(YEAR - 1999, YEAR, 100):
            run.take_report(member, report(first, 100), first)
        rounds, readings = database.history(0, 0, 1)
        totals, events = database.totals()[:, 0].tolist(), database.events(0)
        drawn = overview_of(run, YEAR).curves["round"]
    assert readings["count"].tolist() == rounds.tolist()
    assert rounds.tolist() == [
        *range(1_000_000, 21_000_001, 1_000_000),
        *range(21_600_000, 30_500_001, 100_000),
        *range(30_550_000, 31_500_001, 50_000),
        *range(YEAR - 1900, YEAR - 1000, 100),
        *range(YEAR - 1000, YEAR + 1),
    ]
    assert totals == [
        *range(50_000, 31_450_000, 50_000),
        *range(31_449_997, 31_450_003),
        *range(31_499_997, 31_500_003),
        *range(YEAR - 1999, YEAR + 1),
    ]
    assert len(events) == 10_000 and events["round"][-1] == 31_499_997
    assert len(drawn) > 20 and drawn[0] < YEAR / 10
    assert (tmp_path / DATABASE_FILE).stat().st_size < 2e6


def test_an_experiment_keeps_every_round():
    with closing(Database(None)) as database:
        run, member = started(database, rounds=3000)
        for first in range(1, 3000, 100):
            run.take_report(member, report(first, 100), first)
        assert len(database.history(0, 0, 1)[0]) == len(database.totals()) == 3000


def test_a_node_outlasts_its_coordinator_with_a_bounded_backlog(monkeypatch):
    monkeypatch.setattr(state, "MAX_LIVE_BATCHES", 200)
    job = prepare(Experiment(live=True, agents=1, algorithm="local"))
    with closing(Cluster(job, Network(random.Random(0), 0.01))) as cluster:
        cluster.start_node("one", 1, durable=True)
        cluster.clock.run(5)
        cluster.nodes["one"].observe(np.array([[21.0]]))
        cluster.coordinator.kill()
        for now in range(100, 901, 100):
            cluster.clock.run(now)
            assert len(cluster.nodes["one"].disk.state.oldest_batches()[1]) <= 200
        cluster.start_coordinator()
        cluster.clock.run(960)
        rounds, readings = cluster.database.history(0, 0, 1)
    assert set(range(100, 800, 100)) | set(range(850, 950)) <= set(rounds.tolist())
    assert 150 not in rounds and readings["estimate"][-1] == 21
