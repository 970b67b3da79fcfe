"""The sums of nodes that gossip for their series, with messages handed over by the test."""

import math

import numpy as np
import pytest

from colme.estimate.algorithm import Setup
from colme.estimate.mix.algorithm import MixColme
from colme.estimate.node_pipeline import NodePipeline, Table
from colme.protocol.readings import Readings
from colme.protocol.series import metric_codes
from support.fleet import live_job

SAMPLES = 4


def node(rng, *, degree=10, sigma=None, **metrics):
    """Each metric is (series, their mean). Series and samples both have a deviation of 1."""
    names = [name for name, (count, _) in metrics.items() for _ in range(count)]
    means = rng.normal([metrics[name][1] for name in names], 1)
    settings, rows = (
        live_job(release="exact", degree=degree, sigma=sigma).settings,
        np.arange(len(names)),
    )
    setup = Setup(settings, rows, None, metrics=metric_codes(names), metric_names=names)
    pipeline = NodePipeline(MixColme, setup, None, is_invited=False)
    values = rng.normal(means.repeat(SAMPLES), 1)[:, None]
    pipeline.samples.add(Readings(rows.repeat(SAMPLES), values))
    return pipeline


def gossip(nodes, rounds, peers=None, tables=None, most=None):
    """All hear all, unless `peers` lists whom each hears. `tables` replaces what some say."""
    places, named = range(len(nodes)), []
    peers = peers or [[other for other in places if other != place] for place in places]
    for number in range(1, rounds + 1):
        said = [Table(dict(one.sent), len(peers[place])) for place, one in enumerate(nodes)]
        for place, falsify in (tables or {}).items():
            said[place] = falsify(said[place])
        named = []
        for one, theirs in zip(nodes, peers, strict=True):
            one.take_drifted(number)
            heard = [(said[peer], (most or {}).get(peer, math.inf)) for peer in theirs]
            named.append([theirs[liar] for liar in one.exchange(number, heard)[1]])
    return named


def fleet_mean(one, row=0):
    return one.columns()["fleet_mean"][row, 0]


def mean_of(nodes):
    return np.concatenate([one.samples.mean for one in nodes]).mean()


def altered(kind, change):
    def falsify(table):
        records = np.frombuffer(bytearray().join(table.records.values()), kind)
        change(records)
        return table._replace(records=dict(zip(table.records, map(bytes, records), strict=True)))

    return falsify


@pytest.mark.parametrize(
    ("degree", "peers"), [(10, None), (2, [[1, 3], [0, 2], [1, 3], [0, 2]])], ids=["whole", "ring"]
)
def test_nodes_count_by_their_series(degree, peers):
    rng = np.random.default_rng(0)
    layout = ((600, 0), (60, 1.5), (5, 1.5), (1, 1.5))
    nodes = [node(rng, degree=degree, temp=each) for each in layout]
    assert not any(gossip(nodes, 35, peers))
    # By the node, the mean would be over 1.
    assert [fleet_mean(one) for one in nodes] == pytest.approx([mean_of(nodes)] * 4, abs=0.06)
    spreads = [one.columns()["fleet_spread"][0, 0] for one in nodes]
    assert spreads == pytest.approx([math.sqrt(1 + 1.5**2 * 0.1 * 0.9)] * 4, abs=0.1)


def test_the_fleets_mean_follows_a_change_and_does_not_overshoot():
    rng = np.random.default_rng(0)
    nodes = [node(rng, degree=2, temp=(200, 0)) for _ in range(3)]
    ring, seen = [[1, 3], [0, 2], [1, 3], [0, 2]], []
    gossip(nodes, 30, [[1, 2], [0, 2], [0, 1]])
    before = mean_of(nodes)
    nodes.append(node(rng, degree=2, temp=(200, 2)))
    for _ in range(40):
        gossip(nodes, 1, ring)
        seen.append(np.mean([fleet_mean(one) for one in nodes]))
    shares = (np.array(seen) - before) / (mean_of(nodes) - before)
    assert np.nanmax(shares) < 1.05
    assert shares[-1] > 0.95


def test_a_node_passes_on_a_metric_that_it_lacks_and_adds_nothing_to_it():
    rng = np.random.default_rng(0)
    nodes = [
        node(rng, degree=2, load=(2, 901), temp=(40, 20)),
        node(rng, degree=2, temp=(300, 20)),
        node(rng, degree=2, load=(100, 900)),
    ]
    gossip(nodes, 35, [[1], [0, 2], [1]])
    loads = np.concatenate((nodes[0].samples.mean[:2], nodes[2].samples.mean))
    assert [fleet_mean(nodes[0]), fleet_mean(nodes[2])] == pytest.approx(
        [loads.mean()] * 2, abs=0.1
    )
    assert fleet_mean(nodes[0], 2) == pytest.approx(20, abs=0.2)


@pytest.mark.parametrize("claim", [1, 1e9])
def test_an_invitation_caps_a_nodes_weight_whatever_it_claims(claim):
    def moved(most):
        rng = np.random.default_rng(0)
        nodes = [node(rng, temp=each) for each in ((50, 0), (50, 0), (2000, 2))]

        def inflate(records):
            records["mass"] *= claim

        gossip(nodes, 20, tables={2: altered(nodes[0].record, inflate)}, most={2: most})
        return fleet_mean(nodes[0]) - mean_of(nodes[:2])

    # It has the pull of two series that each say the most that one lawfully can.
    assert abs(moved(most=2)) < 0.4
    if claim == 1:
        assert moved(most=math.inf) > 1.5


@pytest.mark.parametrize("liars", [1, 3])
def test_whatever_nodes_claim_an_estimate_stays_near_the_own_mean(liars):
    rng = np.random.default_rng(0)
    nodes = [node(rng, sigma=1, temp=(20, 20)) for _ in range(4)]

    def scramble(records):
        for field in nodes[0].fields:
            size = (len(records), field.width)
            lies = rng.choice([-1, 0, 1, 1], size) * 10 ** rng.uniform(-30, 60, size)
            records[field.name] = lies.clip(field.low, field.high)

    tables = dict.fromkeys(range(1, 1 + liars), altered(nodes[0].record, scramble))
    for _ in range(12):
        gossip(nodes, 1, tables=tables)
        own = nodes[0].samples.summary()
        error = np.sqrt(np.maximum(own.blocks.ratio, 1) / SAMPLES)
        assert (abs(nodes[0].estimate - own.mean) <= 3.001 * error).all()


def test_a_blatant_liar_is_named_and_moves_nothing():
    rng = np.random.default_rng(0)
    nodes = [node(rng, temp=(20, 20)) for _ in range(5)]

    def shift(records):
        records["frame"][:, 0] += 1000

    named = gossip(nodes, 15, tables={4: altered(nodes[0].record, shift)})
    assert named[:4] == [[4]] * 4
    assert fleet_mean(nodes[0]) == pytest.approx(mean_of(nodes[:4]), abs=0.1)
