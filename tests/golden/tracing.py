"""Plays a case and reads its trace, from what users can see.

The release and today's code both run this file, so it imports nothing that has moved since.
"""

import contextlib
import random
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import colme
from colme.node.core.boundary import SaveSamples
from colme.protocol.series import Series
from support.virtual_cluster import Cluster
from support.virtual_network import Network

FOLDER = Path(__file__).parent / "traces"
TOLERANCE = 1e-9
NODES = 4
METRICS_STRIDE = 4
DEADLOCK_AT = 600.0
ANSWERS = ("samples", "local_mean", "estimate", "pooled_low", "pooled_high", "live_links")
FED_SECONDS = 14.0


@dataclass(frozen=True)
class Tracer:
    """Given the parts of one version of colme."""

    make_job: object
    collect_result: object
    open_database: object
    event_kinds: tuple
    past_estimates: object
    """Given a database, a node, an agent's place on it and D, an array of shape (rounds, D)."""
    new_samples: object
    """Given rows by series, an event."""
    estimates: object
    """It is given a view and series."""

    def simulate(self, settings):
        with tempfile.TemporaryDirectory() as folder:
            result = colme.simulate(**settings, out=folder, no_report=True)
            with contextlib.closing(self.open_database(Path(folder), read_only=True)) as database:
                return self._trace(result, database)

    def play(self, schedule, *, seed, latency):
        job = self.make_job(schedule.settings)
        cluster = Cluster(job, Network(random.Random(seed), latency), lambda node: None)
        with contextlib.closing(cluster):
            stage = Stage(cluster, schedule.settings["agents"] // NODES)
            for number in range(NODES):
                stage.start(f"node-{number}")
            for seconds, action, *arguments in schedule.actions:
                cluster.clock.at(seconds, getattr(stage, action), *arguments)
            cluster.clock.run(DEADLOCK_AT, lambda: cluster.coordinator.run.is_over)
            return self._trace(self.collect_result(cluster.coordinator.run, None), cluster.database)

    def feed(self, site, *, seed, latency):
        """What the gateways answer after one burst of rows."""
        cluster = Cluster(self.make_job(site.settings), Network(random.Random(seed), latency))
        draws, trace = np.random.default_rng(0), {}
        sensors = {
            name: [Series(f"{name}{n}", metric) for n in range(3) for metric in site.metrics]
            for name in ("east", "west")
        }
        with contextlib.closing(cluster):
            for name in sensors:
                cluster.start_node(name, 0, durable=True)
                cluster.clock.run(cluster.clock.now + 2)
            for name, series in sensors.items():
                rows = draws.normal(size=(len(series), 8, 1))
                rows[..., 0] += np.arange(len(series))[:, None]
                batches = self.new_samples(dict(zip(series, rows, strict=True)))
                cluster.nodes[name].submit(batches, SaveSamples())
            cluster.clock.run(cluster.clock.now + FED_SECONDS)
            for name, series in sensors.items():
                found = self._answers(cluster.nodes[name].view, series)
                trace |= {f"{name}/{key}": column for key, column in found.items()}
        return trace

    def _answers(self, view, series):
        estimates = [each.model_dump() for each in self.estimates(view, series)]
        return {name: [each[name] for each in estimates] for name in ANSWERS}

    def _trace(self, result, database):
        """Columns by name. What a dead node last reported depends on timing, so it is left out."""
        dimensions = result.summary["settings"]["dimensions"]
        missing = result.summary["missing_nodes"]
        nodes = [record.node for record in database.records() if record.name not in missing]
        trace, events, agents = {"status": [result.status], "missing": missing}, [], []
        for node in nodes:
            for place, agent in enumerate(database.placement(node).names):
                history = self.past_estimates(database, node, place, dimensions)
                trace[f"history/{agent}"] = history.ravel().tolist()
                agents.append(agent)
            events += database.events(node)[["round", "kind", "agent", "peer"]].tolist()
        trace["events"] = sorted(
            f"{number:03} {self.event_kinds[kind]} {agent} {peer}"
            for number, kind, agent, peer in events
        )
        kept = np.isin(result.estimates["agent"], agents)
        trace |= {f"estimates/{n}": column[kept].tolist() for n, column in result.estimates.items()}
        kept = result.metrics["round"] % METRICS_STRIDE == 0
        if missing:
            kept &= result.metrics["round"] > result.metrics["round"][-1] // 2
        trace |= {f"metrics/{n}": column[kept].tolist() for n, column in result.metrics.items()}
        trace |= {f"coefficients/{n}": column.tolist() for n, column in result.coefficients.items()}
        links = zip(*(result.links[name] for name in ("a", "b", "initial", "live")), strict=True)
        trace["links"] = sorted(" ".join(map(str, link)) for link in links)
        return trace


class Stage:
    """What a schedule can do to a cluster."""

    def __init__(self, cluster, hosted):
        self._cluster, self._hosted = cluster, hosted

    def start(self, name):
        self._cluster.start_node(name, self._hosted, durable=True)

    def kill(self, name):
        self._cluster.nodes[name].kill()

    def leave(self, name):
        self._cluster.nodes[name].leave()

    def pause(self, name, seconds):
        self._cluster.nodes[name].paused_until = self._cluster.clock.now + seconds

    def block(self, sources, targets, seconds):
        self._cluster.network.block(sources, targets, seconds)


def assert_same(trace, golden, tolerance=None):
    """Columns that were added since the release are no difference."""
    for name, expected in golden.items():
        atol = tolerance if tolerance and "local_mean" not in name else TOLERANCE
        if expected and isinstance(expected[0], float):
            np.testing.assert_allclose(trace[name], expected, rtol=0, atol=atol, err_msg=name)
        else:
            differing = sorted(set(trace[name]) ^ set(expected))
            assert trace[name] == expected, f"{name} differs in {differing[:10]}"
