"""Staged faults on the virtual network, for cases that random schedules seldom or never reach."""

import contextlib
import random

import numpy as np
import pytest

import colme
from colme.coordinator.folder import collect_result
from colme.deploy.prepare import prepare
from colme.node.core.boundary import PeerConnected, Received
from colme.protocol.codec import encode
from colme.protocol.peer import Hello, LinkChanges
from colme.settings.experiment import Experiment
from support.virtual_cluster import Cluster
from support.virtual_network import Network, Socket

LEARNING = {"agents": 4, "degree": 3, "means": [0], "rounds": 100}
TIMING = {"interval": 0.25, "peer_timeout": 2.0, "grace": 20.0}
NAMES = ["n0", "n1", "n2", "n3"]


class Stage(Cluster):
    def __init__(self, **settings):
        job = prepare(Experiment(**LEARNING | TIMING | settings))
        super().__init__(job, Network(random.Random(0), 0.01))
        for name in NAMES:
            self.start_node(name, 1, durable=True)

    def wait(self, seconds):
        self.clock.run(self.clock.now + seconds)

    def finish(self):
        self.clock.run(1000, lambda: self.coordinator.run.is_over)
        return collect_result(self.coordinator.run, None)

    def agents(self, name):
        return self.nodes[name].run

    def health(self, name, of):
        return self.nodes[name].run.peers[of]


@pytest.fixture
def stage():
    with contextlib.ExitStack() as stack:
        yield lambda **settings: stack.enter_context(contextlib.closing(Stage(**settings)))


def calm(**settings):
    return colme.simulate(**LEARNING | settings)


def test_a_silent_peer_is_suspect_then_dead_then_alive_again(stage):
    cluster = stage()
    cluster.wait(3)
    cluster.nodes["n3"].paused_until = cluster.clock.now + 5
    seen = []
    for _ in range(80):
        seen.append(cluster.health("n0", of="n3"))
        assert cluster.health("n0", of="n1") == "alive", "a timeout spread"
        cluster.wait(0.1)
    changes = [now for before, now in zip([None, *seen], seen, strict=False) if now != before]
    assert changes == ["alive", "suspect", "dead", "alive"]


def test_nobody_waits_for_a_node_that_said_goodbye(stage):
    cluster = stage(peer_timeout=600)
    cluster.wait(3)
    cluster.nodes["n3"].leave()
    cluster.wait(3)
    assert cluster.health("n0", of="n3") == "left"
    assert cluster.agents("n0").round > 20
    result = cluster.finish()
    assert (result.status, result.summary["left_nodes"]) == ("complete", ["n3"])


def test_a_dead_peers_tables_are_no_longer_used(stage):
    cluster = stage(depth=1)
    cluster.wait(3)
    cluster.nodes["n3"].kill()
    result = cluster.finish()
    own, before = calm().estimates["local_mean"], calm(rounds=99).estimates["local_mean"]
    assert result.estimates["estimate"][0] == pytest.approx(
        (100 * own[0] + 99 * (before[1] + before[2])) / 298
    )
    assert (result.status, result.summary["missing_nodes"]) == ("degraded", ["n3"])


def test_consensus_weights_stay_stochastic_as_a_peer_goes_and_returns(stage):
    cluster = stage(algorithm="c-colme", means=[7], sigma=1e-12)
    estimates = []
    cluster.after_round = lambda node: estimates.append(node.run.estimate)
    cluster.wait(3)
    cluster.nodes["n3"].paused_until = cluster.clock.now + 5
    cluster.finish()
    np.testing.assert_allclose(estimates, 7, atol=1e-10, rtol=0)


def test_the_side_behind_jumps_forward_when_a_partition_heals(stage):
    cluster = stage()
    cluster.wait(3)
    for some, others in ((NAMES[:2], NAMES[2:]), (NAMES[2:], NAMES[:2])):
        cluster.network.block(some, others, 12)
    for name in NAMES[2:]:
        cluster.nodes[name].paused_until = cluster.clock.now + 10
    cluster.wait(11.5)
    assert cluster.agents("n0").round > cluster.agents("n2").round + 25
    cluster.wait(3.5)
    assert abs(cluster.agents("n0").round - cluster.agents("n2").round) <= 1
    np.testing.assert_allclose(cluster.finish().estimates["estimate"], calm().estimates["estimate"])


def test_a_newcomer_does_not_hold_its_neighbours_to_its_pace(stage):
    cluster = stage(rounds=400)
    cluster.wait(20)
    cluster.coordinator.kill()
    cluster.wait(20)
    cluster.nodes["n3"].kill()
    cluster.start_coordinator()
    cluster.start_node("n4", 1, durable=False)
    before = cluster.agents("n0").round
    cluster.wait(10)
    assert min(cluster.agents(name).round for name in ("n0", "n4")) > before + 15


def test_a_cut_whose_announcement_is_lost_still_reaches_the_other_end(stage):
    cluster = stage()
    cluster.wait(3)
    # Only n0 hears of the cut, and what a node merely hears it does not announce.
    cut = encode(LinkChanges(round=0, links=np.array([1, 0, 25], "<u4").tobytes()))
    [socket] = [s for s in cluster.nodes["n1"].sockets if s.far.owner is cluster.nodes["n0"]]
    socket.send(cut)
    cluster.wait(6)
    assert cluster.agents("n1").live_links.tolist() == [[1, 2], [1, 3]]


def test_a_node_returns_at_a_new_address_while_the_coordinator_is_down(stage):
    cluster = stage()
    cluster.wait(3)
    cluster.coordinator.kill()
    cluster.nodes["n3"].kill()
    cluster.wait(5)
    cluster.start_node("n3", 1, durable=True)
    cluster.wait(2)
    assert cluster.health("n0", of="n3") == "alive"
    cluster.start_coordinator()
    np.testing.assert_allclose(cluster.finish().estimates["estimate"], calm().estimates["estimate"])


def test_a_node_that_lost_its_state_after_unrecorded_restarts_is_taken_back(stage):
    cluster = stage()
    cluster.wait(3)
    cluster.coordinator.kill()
    for _ in range(3):
        cluster.nodes["n3"].kill()
        cluster.start_node("n3", 1, durable=True)
        cluster.wait(1)
    cluster.nodes["n3"].kill()
    cluster.start_coordinator()
    cluster.start_node("n3", 1, durable=False)
    np.testing.assert_allclose(cluster.finish().estimates["estimate"], calm().estimates["estimate"])


def test_a_replaced_process_that_wakes_up_is_refused(stage):
    cluster = stage()
    cluster.wait(3)
    old = cluster.nodes.pop("n3")
    old.paused_until = cluster.clock.now + 6
    cluster.wait(3)
    cluster.start_node("n3", 1, durable=False)
    result = cluster.finish()
    old.disk.state.close()
    assert old.refusal == "a newer process has taken the name n3"
    np.testing.assert_allclose(result.estimates["estimate"], calm().estimates["estimate"])
    assert set(result.metrics["agents"]) == {4}


def test_a_finished_node_that_starts_afresh_cannot_spoil_its_results(stage):
    cluster = stage(rounds=20, grace=100)
    cluster.wait(1)
    cluster.nodes["n3"].kill()
    cluster.wait(15)
    delivered = cluster.agents("n0").estimate[0, 0]
    cluster.start_node("n0", 1, durable=False)
    assert cluster.finish().estimates["estimate"][0] == delivered
    assert "already delivered its results" in cluster.nodes["n0"].refusal


def test_connections_that_open_and_bring_nothing_do_not_prolong_a_wait(stage):
    cluster = stage()
    cluster.wait(3)
    cluster.nodes["n3"].kill()
    run, before = cluster.agents("n0"), cluster.agents("n0").round
    hello = Hello(run=run.assignment.run, node=3, incarnation=1, round=before, address="n3:0")
    for _ in range(10):
        socket = Socket(cluster.nodes["n0"])
        cluster.nodes["n0"].submit(PeerConnected(socket, "n0:0"), Received(socket, encode(hello)))
        assert cluster.health("n0", of="n3") == "alive"
        cluster.wait(0.9)
    assert cluster.agents("n0").round > before + 3


def test_redials_back_off_and_do_not_keep_step(stage):
    cluster = stage(rounds=400)
    cluster.wait(3)
    dials, dial = {name: [] for name in NAMES}, cluster.network.dial

    def noting(process, address):
        dials[process.machine].append(cluster.clock.now)
        return dial(process, address)

    cluster.network.dial = noting
    cluster.nodes["n3"].kill()
    cluster.wait(30)
    for name in NAMES[:3]:
        pauses = np.diff(dials[name])
        assert pauses[0] < 0.5 and 1 <= pauses[6:].min() < pauses[6:].max() - 0.3 < 2.2
    assert len({round(dials[name][10], 1) for name in NAMES[:3]}) > 1
