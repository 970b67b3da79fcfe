"""Nodes that gossip for their series, on real cores and a real coordinator with a virtual clock."""

import numpy as np
import pytest

from colme.coordinator.explain.agent import explain
from colme.coordinator.run.operating import evict, reset
from colme.coordinator.store.snapshot import read_snapshot
from colme.node.core.boundary import Received
from colme.protocol.codec import encode
from colme.protocol.peer import News
from colme.protocol.series import Series
from support.wiretap import wiretap

__all__ = ["wiretap"]


def sensors(prefix, count, mean, metric=""):
    return {Series(f"{prefix}{n}", metric): mean for n in range(count)}


def shown(site, node, name, metric=""):
    return site.estimates(node)[Series(name, metric)]


def fleet_mean(site, node):
    """As its last series has it."""
    return site.nodes[node].run.columns["fleet_mean"][-1, 0]


def activity(site):
    return {name: (node.run.round, node.run.traffic) for name, node in site.nodes.items()}


@pytest.fixture
def pair(fleet):
    """Two gateways that have fallen quiet."""
    site = fleet(step="off", release="exact", peer_timeout=4)
    for name, count, mean in (("east", 12, 20), ("west", 3, 21)):
        site.start(name)
        site.send(name, sensors(name, count, mean), 4)
    site.wait(60)
    return site


def test_a_quiet_fleet_runs_no_round_and_a_newcomer_gets_its_prior_in_two_seconds(pair):
    before = activity(pair)
    pair.wait(100)
    assert activity(pair) == before
    assert pair.nodes["east"].run.peers == {"west": "alive"}
    pair.start_node("late", 1, durable=False)
    pair.wait(2)
    assert pair.estimates("late")[0].estimate == pytest.approx(20.2, abs=0.3)


def test_a_silent_death_is_noticed_within_the_timeout_and_its_series_leave_the_prior(pair):
    assert fleet_mean(pair, "west") < 20.5
    pair.nodes["east"].kill(silently=True)
    pair.wait(4.5)
    assert pair.nodes["west"].run.peers == {"east": "dead"}
    pair.wait(30)
    left = [each.local_mean for each in pair.estimates("west").values()]
    assert fleet_mean(pair, "west") == pytest.approx(np.mean(left), abs=0.1)
    assert shown(pair, "west", "west0").live_links == 2


def test_explain_names_the_nodes_and_an_evicted_series_is_alone_until_it_is_reset(pair):
    def explained(name):
        return explain(pair.database, read_snapshot(pair.database), name)

    told = explained("west2")
    assert (told.live_links, told.group_size) == (3, 15)
    assert len({partner.agent for partner in told.partners} - {"west2"}) == 14
    assert any("14 other agents" in line and "gossips with east." in line for line in told.summary)
    # This is the series that stands for its node in the coordinator's graph.
    evict(pair.coordinator.run, "west0")
    pair.wait(8)
    alone, fellow = (shown(pair, "west", name) for name in ("west0", "west1"))
    assert (alone.live_links, alone.estimate) == (0, pytest.approx(alone.local_mean))
    assert (fellow.live_links, explained("west1").group_size) == (2, 14)
    assert fleet_mean(pair, "west") < 20.5
    reset(pair.coordinator.run, "west0")
    pair.wait(5)
    assert (shown(pair, "west", "west0").live_links, explained("west0").group_size) == (3, 15)


def test_a_node_has_at_most_degree_peers_however_many_series_it_hosts(fleet):
    site = fleet(degree=2, step="off")
    for name in "abcd":
        site.start(name)
        site.send(name, sensors(name, 30, 0, "temp") | sensors(name, 30, 0, "load"))
    site.wait(3)
    assert [len(node.run.peers) for node in site.nodes.values()] == [2] * 4


@pytest.mark.parametrize(
    ("records", "cause"),
    [(lambda size: bytes(size - 1), "bytes"), (lambda size: b"\xff" * size, "NaN")],
)
def test_malformed_news_closes_the_link(wiretap, caplog, records, cause):
    tap = wiretap()
    news = News(degree=1, metrics=[""], records=records(tap.record.itemsize))
    tap.submit(Received(tap.socket, encode(news)))
    assert tap.core.view.run.peers == {"n0": "dead"}
    assert cause in caplog.text
