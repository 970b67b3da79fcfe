"""What the coordinator takes from invited nodes, and how it links dial-only ones."""

import contextlib
import itertools

import numpy as np
import pytest

from colme.coordinator.run.run import Run
from colme.coordinator.run.status import status_of
from colme.coordinator.store.database import Database
from colme.coordinator.web.members import Members
from colme.deploy.prepare import prepare
from colme.protocol.arrays import ID, pairs_from, to_column
from colme.protocol.control import Batch, Holdings, Register, Report, SeriesList, Snapshot
from colme.protocol.errors import RefusedError
from colme.protocol.identity import NO_ADDRESS
from colme.protocol.records import EVENT, METRIC_ROW, agent_state
from colme.settings.experiment import Experiment


@pytest.fixture
def start():
    with contextlib.closing(Database(None)) as database:
        yield lambda **given: Run(
            prepare(Experiment(**{"algorithm": "b-colme", "degree": 4} | given)), database, 0.0
        )


def join(run, name, /, key="", **fields):
    """Names that start with `nat` are of dial-only nodes."""
    if key:
        run.admissions.set_key(name, key)
    given = {
        "agents": 1,
        "address": NO_ADDRESS if name.startswith("nat") else "127.0.0.1:1",
        "algorithms": [run.settings.algorithm],
    }
    return run.register(Register(name=name, instance=name, **given | fields), 0.0, key)


def linked_nodes(run):
    names = {agent: m.name for m in run.members.values() for agent in m.agents.tolist()}
    return {frozenset((names[a], names[b])) for a, b in run.roster.edges.tolist()}


def test_an_invited_node_reports_for_its_own_agents_only(start):
    run = start(live=True)
    join(run, "a"), join(run, "b")
    member = join(run, "c", key="c's")
    events = np.zeros(3, EVENT)
    events["agent"], events["kind"] = [2, 0, 2], [0, 0, 99]
    batch = Batch(
        first_round=1,
        metrics=bytes(METRIC_ROW.itemsize),
        events=events.tobytes(),
        history_rounds=[],
        history=b"",
    )
    links = to_column(np.array([[0, 1], [1, 0], [2, 0]]), ID)
    snapshot = Snapshot(round=1, agents=bytes(agent_state(1).itemsize), links=links)
    run.take_report(member, Report(round=2**31 - 1, batches=[batch], snapshot=snapshot), 1.0)
    assert pairs_from(run.database.snapshot(2).links).tolist() == [[2, 0]]
    assert run.database.events(2)[["agent", "kind"]].tolist() == [(2, 0)]
    assert run.roster.furthest_round < 2**31 / 100

    ids = to_column(np.array([2**31 - 2]), ID)
    holdings = Holdings(dimensions=1, ids=ids, series=SeriesList.of([]))
    join(run, "c", key="c's", run=run.id, holdings=holdings)
    assert join(run, "d").agents.tolist() == [3]


def test_a_revoked_node_is_not_heard_and_an_invited_one_is_sent_no_secret(start):
    run = start(live=True)
    run.admissions.set_holders("encrypted")
    run.admissions.set_watcher("grafana", "digest")
    holder, invited = join(run, "a"), join(run, "b", key="b's")
    told = [(n.holders, n.watchers) for n in map(run.roster.network, (holder, invited))]
    assert told == [("encrypted", ["digest"]), ("", [])]
    run.shut_out(invited, 0.0)
    with pytest.raises(RefusedError, match="revoked"):
        run.take_report(invited, Report(), 0.0)


def test_dial_only_nodes_get_listeners_and_keep_them_as_others_join(start):
    run = start(live=True)
    hidden = [join(run, f"nat{number}").name for number in range(6)]
    assert not linked_nodes(run)
    hubs = [join(run, f"hub{number}").name for number in range(4)]
    outward = set(map(frozenset, itertools.product(hidden, hubs)))
    assert linked_nodes(run) == outward | set(map(frozenset, itertools.combinations(hubs, 2)))
    join(run, "hub4"), join(run, "nat-large", agents=50)
    assert outward <= linked_nodes(run)
    assert np.bincount(run.roster.edges.ravel())[-50:].min() == 4
    assert np.bincount(run.roster.edges.ravel()).max() <= 4 + 6 + 5

    join(run, "hub0", address=NO_ADDRESS)
    assert not any(frozenset(("hub0", name)) in linked_nodes(run) for name in hidden)


@pytest.mark.parametrize(
    ("settings", "last", "reason"),
    [
        ({}, "nat2", "no node of this run listens"),
        ({"graph": "complete"}, "z", "must link nat0 to nat1"),
        ({"algorithm": "colme"}, "z", "must link nat0 to nat1"),
    ],
)
def test_an_experiment_that_cannot_be_linked_says_so_and_waits(start, settings, last, reason):
    run = start(agents=3, degree=2, **settings)
    join(run, "nat0"), join(run, "nat1")
    with pytest.raises(RefusedError, match=reason):
        join(run, last)
    run.disconnected(run.members["nat1"])
    join(run, "y"), join(run, "z")
    assert run.state == "running"


def test_a_dead_node_that_is_revoked_is_no_longer_missed(start):
    run = start(live=True, grace=0)
    run.disconnected(join(run, "a", key="a's"))
    for tenth in range(1, 1000):
        run.tick(tenth / 10)
    assert [node.state for node in status_of(run, 100.0).nodes] == ["dead"]
    Members(run, "token").revoke("a")
    assert not status_of(run, 100.0).nodes
