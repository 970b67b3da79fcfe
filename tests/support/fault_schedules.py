"""One seed gives an experiment, a placement, and the faults that strike it."""

import random
from collections import defaultdict

import numpy as np

from colme.deploy.prepare import prepare
from colme.settings.experiment import Experiment
from support.virtual_cluster import COORDINATOR, Cluster
from support.virtual_network import Network

INTERVAL = 0.25
PEER_TIMEOUT = 2.0
ROUNDS = 72
FIRST_FAULT_AT = 0.5
CALM_AT = 9.0
STORM_SECONDS = ROUNDS * INTERVAL + 4
SETTLE = 6
GRACE = 8.0
DEADLOCK_AT = 600.0
GAP_IN_SIGMAS = (2.5, 3.0, 5.0)

FAULTS = ("slow", "partition", "one_way", "reset", "crash", "crash", "pause", "join", "leave")
FAULTS += ("coordinator", "isolate", "die")


def draw_experiment(rng, agents):
    """δ is so small that a cut between equal means is a bug, not bad luck."""
    gap, dimensions = rng.choice(GAP_IN_SIGMAS), rng.choice((1, 1, 1, 2))
    algorithm = rng.choice(("b-colme",) * 3 + ("c-colme",) * 3 + ("eb-colme",))
    degrees = [r for r in (2, 3, 4) if r < agents and agents * r % 2 == 0]
    settings = {
        "algorithm": algorithm,
        "agents": agents,
        "degree": rng.choice(degrees),
        "seed": rng.randrange(2**32),
        "sigma": 1.0,
        "delta": 1e-9,
        "interval": INTERVAL,
        "peer_timeout": PEER_TIMEOUT,
        "grace": GRACE,
    }
    if algorithm == "b-colme":
        settings["depth"] = rng.randint(1, 3)
    means = [(10.0,) * dimensions, (10.0,) * (dimensions - 1) + (10.0 + gap,)]
    mode = rng.choice(("plain",) * 4 + ("rewire", "rewire", "drift", "live", "live"))
    if mode == "live":
        return settings | {
            "live": True,
            "dimensions": dimensions,
            "drift": rng.random() < 0.3,
        }, means
    if mode == "rewire" and algorithm != "eb-colme":
        settings["rewire"] = True
    if mode == "drift":
        means[1] = (*means[1][:-1], 30.0)
        settings |= {"drift": True, "change_round": rng.randint(24, 34), "change_share": 0.3}
    return settings | {"rounds": ROUNDS, "means": means}, means


class Schedule:
    """Plays itself, and keeps what the invariants need."""

    def __init__(self, seed, *, table=False, **overrides):
        self.rng = rng = random.Random(seed)
        self.sizes = [rng.choice((1, 1, 2, 3)) for _ in range(rng.randint(3, 5))]
        self.options, self.means = draw_experiment(rng, sum(self.sizes))
        self.only_delays = rng.random() < 0.12 and not self.options.get("live")
        self.calms_down = self.only_delays or rng.random() < 0.7
        """If not, faults strike from the first moment to the last."""
        hurried = (self.only_delays or not self.calms_down) and rng.random() < 0.5
        if hurried and not self.options.get("live"):
            self.options["interval"] = 0
        self._window = (FIRST_FAULT_AT, CALM_AT) if self.calms_down else (0.0, STORM_SECONDS)
        if not self.only_delays and rng.random() < 0.2:
            loss = {"kind": "loss", "rate": rng.choice((0.1, 0.5)), "rounds": (5, 30)}
            self.options["faults"] = [loss]
        self.options |= overrides
        if overrides.get("algorithm") == "mix-colme":
            self.options.pop("rewire", None)
            self.options.pop("depth", None)
        self.data = self._as_table(seed) if table and not self.options.get("live") else None
        self.job = prepare(Experiment(**self.options), self.data)
        self.settings = self.job.settings
        self.network = Network(rng, rng.choice((0.001, 0.02, 0.2 if self.only_delays else 0.05)))
        self.clock = self.network.clock
        self.cluster = Cluster(self.job, self.network, self._after_round)
        if not self.calms_down and not self.settings.interval:
            self.cluster.round_seconds = INTERVAL / 2
        self.story = []
        self.estimates = []
        """(the furthest round anywhere, a node's estimates) after each of its rounds."""
        self.observed = []
        self.furthest = 0
        self.gone = {}
        """The nodes that are never coming back, and why."""
        self._busy_until = defaultdict(float)
        self._noise = np.random.default_rng(seed)

    def _as_table(self, seed):
        """The same classes as rows of a table, after whose end the agents settle."""
        for name in ("means", "drift", "change_round", "change_share"):
            self.options.pop(name, None)
        self.options["settle"] = SETTLE
        if self.options["interval"] == 0:
            self.options["settle"] *= 4  # Long enough for the last faults to strike in it.
        means = np.array(self.means)[np.arange(sum(self.sizes)) % 2, None]
        return means + np.random.default_rng(seed).normal(size=(len(means), ROUNDS, means.shape[2]))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cluster.close()

    def play(self, faults=None):
        for number, size in enumerate(self.sizes):
            self.cluster.start_node(f"node-{number}", size, durable=self.rng.random() < 0.7)
        if faults is None:
            count = self.rng.randint(1, 7 if self.calms_down else 16)
            faults = ["slow"] * 2 if self.only_delays else self.rng.choices(FAULTS, k=count)
        for kind in faults:
            self.clock.at(
                self.rng.uniform(self._window[0], self._window[1] - 1), self._strike, kind
            )
        if self.settings.live:
            self.clock.run(self._window[1] + ROUNDS * INTERVAL)
        else:
            self.clock.run(DEADLOCK_AT, self._is_over)
        return self

    def _is_over(self):
        return self.cluster.coordinator.run.is_over and not any(
            node.alive for node in self.cluster.nodes.values()
        )

    def _after_round(self, node):
        agents = node.run
        self.furthest = max(self.furthest, agents.round)
        self.estimates.append((self.furthest, agents.estimate))
        if self.settings.live:
            shape = (len(agents.ids), self.settings.dimensions)
            values = np.array(self.means)[agents.ids % 2] + self._noise.normal(size=shape)
            node.observe(values)
            self.observed.append(values)

    def _strike(self, kind):
        now = self.clock.now
        ready = [
            node
            for name, node in self.cluster.nodes.items()
            if node.alive and node.run and name not in self.gone and self._busy_until[name] < now
        ]
        if ready:
            node = self.rng.choice(ready)
            seconds = self.rng.choice((0.3, 1.5, 3.0, 6.0)) * self.rng.random()
            seconds = min(seconds, self._window[1] - now)
            self.story.append(f"{now:.2f} s: {kind}, {node.name}, {seconds:.2f} s")
            getattr(self, f"_{kind}")(node, seconds)

    def _sides(self, node):
        others = [name for name in self.cluster.nodes if name != node.name]
        self.rng.shuffle(others)
        split = self.rng.randrange(len(others))
        return [node.name, *others[:split]], others[split:]

    def _slow(self, node, seconds):
        self.network.slow_down(PEER_TIMEOUT * (0.1 if self.only_delays else 0.6), seconds)

    def _partition(self, node, seconds):
        some, others = self._sides(node)
        self.network.block(some, others, seconds)
        self.network.block(others, some, seconds)

    def _one_way(self, node, seconds):
        self.network.block(*self._sides(node), seconds)

    def _isolate(self, node, seconds):
        others = [COORDINATOR, *(name for name in self.cluster.nodes if name != node.name)]
        self.network.block([node.name], others, seconds)
        self.network.block(others, [node.name], seconds)

    def _reset(self, node, seconds):
        for socket in list(node.sockets):
            if self.rng.random() < 0.7:
                socket.reset()

    def _pause(self, node, seconds):
        node.paused_until = self._busy_until[node.name] = self.clock.now + seconds

    def _crash(self, node, seconds):
        node.kill(silently=self.rng.random() < 0.3)
        if self.rng.random() < 0.2:
            node.durable = False
        durable = self.rng.random() < 0.7 or node.durable
        if node.has_delivered:
            return  # Its part is over, so a new process would rightly be refused.
        self.clock.at(self.clock.now + seconds, self._restart, node, durable)

    def _restart(self, node, durable):
        records = self.cluster.database.records()
        has_delivered = any(r.name == node.name and r.ending == "finished" for r in records)
        # It died before the answer came. With no state, a new process would rightly be refused.
        if not has_delivered or (durable and node.durable):
            self.cluster.start_node(node.name, node.hosted, durable=durable)

    def _can_spare_one(self):
        return len(self.sizes) - len(self.gone) > 2

    def _die(self, node, seconds):
        if self._can_spare_one() and not node.run.ending:
            self.gone[node.name] = "dead"
            node.kill()

    def _leave(self, node, seconds):
        if self._can_spare_one() and not node.run.ending:
            self.gone[node.name] = "left"
            node.leave()

    def _join(self, node, seconds):
        if not self.job.admits_newcomers:
            return
        name, hosted = f"node-{len(self.cluster.nodes)}", self.rng.randint(1, 2)
        self.cluster.start_node(name, hosted, durable=self.rng.random() < 0.5)

    def _coordinator(self, node, seconds):
        if self.cluster.coordinator.alive and not self.cluster.coordinator.run.is_over:
            self.cluster.coordinator.kill()
            self.clock.at(self.clock.now + seconds, self.cluster.start_coordinator)
