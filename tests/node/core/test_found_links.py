"""Links that rewiring found, when their two ends come to differ about them."""

import random
from collections import Counter

import numpy as np
import pytest

import colme
from colme.coordinator.folder import collect_result
from colme.deploy.prepare import prepare
from colme.node.core.boundary import PeerConnected, Received
from colme.protocol.arrays import pairs_from
from colme.protocol.codec import encode
from colme.protocol.errors import RefusedError
from colme.protocol.records import EVENT_KINDS
from colme.settings.experiment import Experiment
from support.fault_invariants import check
from support.fault_schedules import Schedule
from support.lone_node import assignments, core_with, hello_of
from support.virtual_cluster import Cluster
from support.virtual_network import Network

DEGREE = 3
STARVED = {"degree": DEGREE, "means": [0, 5], "sigma": 1, "delta": 1e-9, "rewire": True}
TIMING = {"rounds": 1000, "interval": 0.25, "peer_timeout": 2.0}


@pytest.fixture
def start():
    clusters = []

    def started(nodes, hosted, **settings):
        job = prepare(Experiment(agents=nodes * hosted, **STARVED | TIMING | settings))
        clusters.append(cluster := Cluster(job, Network(random.Random(0), 0.01)))
        for number in range(nodes):
            cluster.start_node(f"n{number:02}", hosted, durable=False)
        return cluster

    yield started
    for cluster in clusters:
        cluster.close()


def held_by(node):
    return set(map(tuple, node.run.live_links.tolist()))


def found_by(node):
    return held_by(node) - set(map(tuple, pairs_from(node.run.assignment.network.links).tolist()))


@pytest.mark.parametrize("apart_seconds", [0, 4], ids=["at once", "after a partition"])
def test_a_node_restarted_without_state_gets_its_found_links_back(start, apart_seconds):
    cluster = start(nodes=16, hosted=1)
    cluster.clock.run(16)
    victim = max(cluster.nodes.values(), key=lambda node: len(found_by(node)))
    found = found_by(victim)
    assert len(found) >= 2
    # Long enough for the trials that found them to be out of mind.
    cluster.clock.run(26)
    victim.kill()
    peers = np.array([peer for _, peer in found])
    partners = [name for name, node in cluster.nodes.items() if node.run.ids[0] in peers]
    cluster.network.block([victim.name], partners, apart_seconds)
    cluster.network.block(partners, [victim.name], apart_seconds)
    if not apart_seconds:
        # It must not catch up, and so repeat its trials, before its partners have called.
        others = [name for name in cluster.nodes if name not in (victim.name, *partners)]
        cluster.network.block(others, [victim.name], 1)
    cluster.start_node(victim.name, 1, durable=False)
    cluster.clock.run(36)

    assert found <= held_by(cluster.nodes[victim.name])
    links = set().union(*map(held_by, cluster.nodes.values()))
    assert links == {(b, a) for a, b in links}
    # Parted from its partners, it may give their places away before they claim them.
    most = DEGREE + len(found) * bool(apart_seconds)
    assert max(Counter(a for a, _ in links).values()) <= most
    assert not any(member.troubled_peers for member in cluster.coordinator.run.members.values())
    assert not any(node.run.lost_links for node in cluster.nodes.values())
    events = cluster.database.events(victim.run.assignment.node)
    claimed_by = events["peer"][events["kind"] == EVENT_KINDS.index("claimed")]
    assert set(claimed_by.tolist()) == set(peers.tolist())


def test_a_delayed_end_makes_the_same_cut_as_one_that_has_moved_on(start):
    # Agents 1 and 7 cut the link that they found in round 169, and its record goes in round 170.
    learning = {"means": [0, 0.7, 5], "test": "joint", "delta": 0.5, "seed": 54, "rounds": 178}
    delay = {"kind": "delay", "nodes": [7], "seconds": 1.6, "rounds": [168, 168]}
    cluster = start(nodes=8, hosted=1, interval=0.05, faults=[delay], **learning)
    cluster.clock.run(100, lambda: cluster.coordinator.run.is_over)

    delayed = collect_result(cluster.coordinator.run, None).metrics
    calm = colme.simulate(agents=8, **STARVED | learning).metrics
    for name in ("mse", "wrong_links"):
        np.testing.assert_allclose(delayed[name], calm[name], rtol=1e-12, err_msg=name)


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(575, id="admitted after the other end gave the trial up"),
        pytest.param(1138, id="admitted just before a crash"),
        pytest.param(2680, id="admitted again while catching up"),
        pytest.param(2756, id="assigned after a trial that came to nothing"),
    ],
)
def test_no_right_link_is_lost(seed):
    with Schedule(seed) as schedule:
        assert schedule.settings.rewire
        check(schedule.play())


@pytest.mark.parametrize("caller", [0, 2], ids=["itself", "not on the roster"])
def test_rewiring_opens_a_node_to_the_others_of_its_run_only(caller):
    ours, theirs = assignments(rewire=True)
    hello = encode(hello_of(theirs).model_copy(update={"node": caller}))
    actions = core_with(ours).handle([PeerConnected("peer", "host:1"), Received("peer", hello)], 0)
    assert isinstance(actions.refuse["peer"], RefusedError)
    assert "no neighbour" in str(actions.refuse["peer"])
