"""Faults that strike a live fleet which has fallen quiet, or has only just had news."""

import functools
import math
import random
from collections import defaultdict

import numpy as np

from colme.node.core.boundary import SaveSamples
from support.fault_schedules import GRACE, INTERVAL, PEER_TIMEOUT, Schedule
from support.fleet import live_job
from support.samples import new_samples
from support.virtual_cluster import Cluster
from support.virtual_network import Network

FAULTS = ("slow", "partition", "one_way", "reset", "reset", "crash", "crash", "pause")
FAULTS += ("coordinator", "isolate")
# All hear all, or they make a ring.
LAYOUTS = (((12, 3, 1), 4), ((9, 1, 4, 2), 2))
SAMPLES = 4
QUIET_SECONDS = 2 * PEER_TIMEOUT
STORM_SECONDS = 7.0
LONGEST_SECONDS = 60.0


class QuietSchedule(Schedule):
    """No node or sample is lost for good, so the answer must be that of `calm_answer`."""

    def __init__(self, seed, case=None):
        self.rng = rng = random.Random(seed)
        self.case = case or (rng.choice(LAYOUTS), rng.random() < 0.5)
        (self.sizes, degree), self._has_news = self.case
        self.options = {"degree": degree, "release": "exact", "step": "off", "grace": GRACE}
        self.options |= {"interval": INTERVAL, "peer_timeout": PEER_TIMEOUT}
        self.network = Network(rng, rng.choice((0.001, 0.02, 0.05)))
        self.clock = self.network.clock
        self.cluster = Cluster(live_job(**self.options), self.network, self._after_round)
        self.story, self.gone, self.only_delays = [], {}, False
        self._busy_until, self._noise = defaultdict(float), np.random.default_rng(0)
        self._ran_at = 0.0

    def play(self, faults=None):
        for number, size in enumerate(self.sizes):
            self.cluster.start_node(f"node-{number}", size, durable=True)
            self.clock.run(self.clock.now + 0.2)
        for number in range(len(self.sizes)):
            self._feed(number, mean=number / 2)
        self._fall_quiet()
        if self._has_news:
            self._feed(0, mean=2)
        self._window = start, end = self.clock.now, self.clock.now + STORM_SECONDS
        if faults is None:
            faults = self.rng.choices(FAULTS, k=self.rng.randint(1, 5))
        for kind in faults:
            self.clock.at(start + (end - 1 - start) * self.rng.random() ** 2, self._strike, kind)
        self.clock.run(end)
        self._fall_quiet()
        return self

    def _feed(self, number, mean):
        samples = self._noise.normal(mean, 1, (self.sizes[number], SAMPLES))
        node = self.cluster.nodes[f"node-{number}"]
        node.submit(new_samples(dict(enumerate(samples))), SaveSamples())

    def _fall_quiet(self):
        def is_quiet():
            is_linked = all(set(n.run.peers.values()) == {"alive"} for n in nodes.values())
            return is_linked and self.clock.now >= self._ran_at + QUIET_SECONDS

        nodes, self._ran_at = self.cluster.nodes, self.clock.now
        deadline = self.clock.now + LONGEST_SECONDS
        self.clock.run(self.clock.now + QUIET_SECONDS)
        while not is_quiet():
            assert self.clock.now < deadline, "the fleet does not fall quiet"
            self.clock.run(self.clock.now + 1)

    def _after_round(self, node):
        self._ran_at = self.clock.now

    def _crash(self, node, seconds):
        node.kill(silently=self.rng.random() < 0.3)
        restart = functools.partial(self.cluster.start_node, node.name, node.hosted, durable=True)
        self.clock.at(self.clock.now + seconds, restart)

    def answer(self):
        """Rows of each series' count, own mean, estimate, and what it holds the fleet's mean is."""
        runs = [node.run for node in self.cluster.nodes.values()]
        figures = ((r.count, r.local_mean, r.estimate, r.columns["fleet_mean"]) for r in runs)
        return np.vstack([np.column_stack(columns) for columns in figures])


@functools.cache
def calm_answer(case):
    with QuietSchedule(0, case) as schedule:
        return schedule.play(()).answer()


def check_quiet(schedule):
    answer, calm = schedule.answer(), calm_answer(schedule.case)
    np.testing.assert_allclose(answer[:, :2], calm[:, :2], err_msg="a sample is lost")
    # Gossip comes to rest within about a fifth of a standard error.
    error = 1 / math.sqrt(SAMPLES)
    np.testing.assert_allclose(answer[:, 2], calm[:, 2], atol=0.2 * error, err_msg="estimates")
    error = calm[:, 1].std() / math.sqrt(len(calm))
    np.testing.assert_allclose(answer[:, 3], calm[:, 3], atol=0.4 * error, err_msg="fleet's mean")
    assert not any(len(node.run.silent_links) for node in schedule.cluster.nodes.values())
