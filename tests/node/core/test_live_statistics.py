"""Live runs on a virtual clock: real cores and a real coordinator, with sensors of any rate."""

import contextlib
import random

import numpy as np
import pytest

from colme.deploy.prepare import prepare
from colme.settings.experiment import Experiment
from support.samples import new_samples
from support.virtual_cluster import Cluster
from support.virtual_network import Network

ALGORITHMS = ["b-colme", "c-colme", "eb-colme"]
NODES, HOSTED = 2, 12
AGENTS = NODES * HOSTED
FIXED = {"live": True, "agents": AGENTS, "drift": False, "step": "off"}


class Sensors:
    """Agent i draws a Poisson number of samples a round, around means[i] with σ = 1."""

    def __init__(self, cluster, means, rates):
        self.means, self.rates = np.array(means, float), np.array(rates, float)
        self._cluster, self._rng = cluster, np.random.default_rng(1)
        cluster.after_round, self._fed = self._feed, {}

    def _feed(self, node):
        agents = node.run
        if self._fed.get(node) == agents.round:
            return  # A tracked step has ended, and no round.
        self._fed[node] = agents.round
        for place, agent in enumerate(agents.ids):
            if count := self._rng.poisson(self.rates[agent]):
                node.submit(new_samples({place: self._rng.normal(self.means[agent], 1, count)}))

    def run(self, rounds):
        self._cluster.clock.run(self._cluster.clock.now + rounds)

    def _column(self, read):
        hosts = [node.run for node in self._cluster.nodes.values()]
        order = np.argsort(np.concatenate([agents.ids for agents in hosts]))
        return np.concatenate([read(agents) for agents in hosts])[order]

    @property
    def error(self):
        return np.abs(self._column(lambda agents: agents.estimate[:, 0]) - self.means)

    @property
    def error_alone(self):
        return np.abs(self._column(lambda agents: agents.local_mean[:, 0]) - self.means)

    @property
    def counts(self):
        return self._column(lambda agents: agents.count)

    @property
    def degrees(self):
        return self._column(lambda agents: agents.live_degree)


@pytest.fixture
def live():
    with contextlib.ExitStack() as stack:

        def start(means, rates, **settings):
            job = prepare(Experiment(**FIXED | settings))
            cluster = Cluster(job, Network(random.Random(0), 0.01))
            stack.callback(cluster.close)
            for node in range(NODES):
                cluster.start_node(f"node-{node}", HOSTED, durable=False)
            return Sensors(cluster, means, rates)

        yield start


def two_classes(gap):
    return np.arange(AGENTS) % 2 * gap


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_pooling_beats_going_alone_at_unequal_rates(live, algorithm):
    sensors = live(two_classes(3), np.geomspace(0.6, 12, AGENTS), algorithm=algorithm)
    sensors.run(250)
    assert sensors.counts.max() > 10 * sensors.counts.min()
    assert sensors.error.max() < 0.1
    assert np.mean(sensors.error**2) < 0.4 * np.mean(sensors.error_alone**2)


@pytest.mark.parametrize("sigma", [1, None], ids=["known", "estimated"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_silent_and_slow_sensors_do_not_bridge_two_classes(live, algorithm, sigma):
    rates = [0, 0.02, 0.04, *[8] * (AGENTS - 3)]
    sensors = live(two_classes(1), rates, algorithm=algorithm, sigma=sigma, depth=3)
    sensors.run(150)
    assert sensors.counts[0] == 0 < sensors.counts[2] < 15
    # Alone, the standard error is 0.03; a bridge would pull the classes ten times as far.
    assert sensors.error[3:].max() < 0.06


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_agent_whose_mean_changes_finds_its_new_kind(live, algorithm):
    sensors = live(two_classes(3), [1] * AGENTS, algorithm=algorithm, drift=None, warmup=20)
    sensors.run(120)
    sensors.means[4] = 3
    sensors.run(180)
    assert sensors.counts[4] < 220 and np.delete(sensors.counts, 4).min() > 240
    assert sensors.degrees[4] > 0
    assert sensors.error.max() < 0.12


def test_rewiring_finds_partners_for_agents_left_alone(live):
    settings = {"algorithm": "b-colme", "sigma": 1, "degree": 3}
    means, rates = np.arange(AGENTS) % 4 * 3, [3] * AGENTS
    fixed, rewired = live(means, rates, **settings), live(means, rates, **settings, rewire=True)
    fixed.run(50)
    rewired.run(300)
    assert np.count_nonzero(fixed.degrees == 0) >= 4
    assert rewired.degrees.min() >= 1 and rewired.degrees.max() <= 3
    assert rewired.error.max() < 0.1
