"""Measure gossip between gateways: its bytes, how fast news spreads, and what it costs in error.

Run as `python benchmarks/gossip.py [bytes|error|spread ...]`. It drives the nodes' cores with no
sockets and no coordinator, an exchange to a second. Exits with 1 if a target is missed.
"""

import argparse
import logging
import random
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

import colme
from colme.coordinator.experiment.graphs import NO_EDGES
from colme.coordinator.run.reaching import splice
from colme.deploy.prepare import prepare
from colme.node.core.boundary import (
    Event,
    NewSamples,
    NodeSetup,
    PeerConnected,
    Received,
    Saved,
    Tick,
)
from colme.node.core.core import Core
from colme.protocol.arrays import ID, Floats, both_ways, to_column
from colme.protocol.control import Assignment, Network, NodeInfo
from colme.protocol.incoming import Incoming
from colme.protocol.records import DIRECTORY_ENTRY, records
from colme.settings.experiment import Experiment

MOST_BYTES_RATIO = 2.0
MOST_EXCHANGES = 30
MOST_ERROR_RATIO = 1.05
GATEWAYS, CHANGED = 50, 10
LONGEST_SETTLING = 200
# A prior whose centre is so many of its deviations off adds under 1% of its variance to an error.
NEAR = 0.1


def assignments(sizes: Sequence[int]) -> Iterator[Assignment]:
    """As a coordinator makes them. The first series of a gateway stands for it in the graph."""
    settings = prepare(Experiment(live=True, step="off")).settings
    firsts, nodes = np.cumsum([0, *sizes]), range(len(sizes))
    links = both_ways(splice(NO_EDGES, nodes, settings.method.degree, random.Random(0)))
    infos = [NodeInfo(node=n, name=f"g{n}", address=f"g{n}:1", incarnation=1) for n in nodes]
    for node in nodes:
        ids, own = np.arange(firsts[node], firsts[node + 1]), links[links[:, 0] == node]
        known = np.union1d(ids, firsts[own[:, 1]])
        hosts = np.searchsorted(firsts, known, side="right") - 1
        directory = records(DIRECTORY_ENTRY, len(known), agent=known, node=hosts).tobytes()
        yield Assignment(
            run="benchmark",
            node=node,
            incarnation=1,
            settings=settings.to_wire(everything=False),
            directed_links=len(links),
            agents=to_column(ids, ID),
            names=[f"s{number}" for number in ids.tolist()],
            metrics=[""] * len(ids),
            ranks=to_column(ids, ID),
            gateway=True,
            truth=b"",
            truth_after=b"",
            stream_lengths=b"",
            stream_values=b"",
            network=Network(
                round=0, nodes=infos, directory=directory, links=to_column(firsts[own], ID)
            ),
        )


class Fleet:
    """A socket is the number of the node at its other end."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.now, self.sent_bytes, self.is_quiet = 0.0, 0, False
        self._firsts = np.cumsum([0, *sizes])
        setups = (NodeSetup(0, "1", f"g{n}", is_gateway=True) for n in range(len(sizes)))
        self._cores = [Core(setup, {}, self.now) for setup in setups]
        self._wake_at = [0.0] * len(sizes)
        self._mail: deque[tuple[int, Event]] = deque(enumerate(assignments(sizes)))
        self._deliver()

    def _deliver(self) -> None:
        while self._mail:
            node, event = self._mail.popleft()
            actions = self._cores[node].handle([event], self.now)
            self._wake_at[node] = actions.wake_at
            self.is_quiet &= not actions.publish
            if actions.save:
                self._mail.appendleft((node, Saved()))
            for peer, _ in actions.dial:
                self._mail.append((peer, PeerConnected(node, f"g{peer}:1")))
                self._mail.append((node, PeerConnected(peer, f"g{node}:1", peer)))
            for socket, data in actions.send:
                assert isinstance(socket, int) and data is not None, "a link was closed"
                self.sent_bytes += len(data)
                self._mail.append((socket, Received(node, data)))

    def exchange(self) -> None:
        """All run their round before any message arrives. A save takes up a tick of its own."""
        self.is_quiet = True
        for _ in range(3):
            due = (node for node, wake_at in enumerate(self._wake_at) if wake_at <= self.now)
            self._mail.extend((node, Tick()) for node in due)
            self._deliver()
        self.now += 1

    def settle(self) -> int:
        """Returns how many exchanges it took to fall quiet."""
        for done in range(LONGEST_SETTLING):
            self.exchange()
            if self.is_quiet:
                return done
        sys.exit(f"the fleet is not quiet after {LONGEST_SETTLING} exchanges")

    def feed(self, samples: Floats, nodes: range | None = None) -> None:
        """Shape (series of the whole fleet, samples)."""
        for node in nodes or range(len(self._cores)):
            series = self._cores[node].view.catalogue.series
            values = samples[self._firsts[node] : self._firsts[node + 1]].T.reshape(-1, 1)
            self._mail.append((node, NewSamples(Incoming(series * samples.shape[1], values))))
            self._deliver()

    def estimates(self) -> Floats:
        return np.concatenate([c.view.run.estimate[:, 0] for c in self._cores if c.view.run])

    def fleet_means(self) -> Floats:
        runs = (core.view.run for core in self._cores)
        return np.array([run.columns["fleet_mean"][0, 0] for run in runs if run])


def verdict(text: str, is_met: bool) -> bool:
    print(text + ("" if is_met else "  MISSED"), flush=True)
    return is_met


def measure_bytes(_: int) -> bool:
    """Each series has a reading every five seconds for a minute, and then the two fall quiet."""
    sent = {}
    for size in (100, 10_000):
        fleet, rng = Fleet([size] * 2), np.random.default_rng(0)
        truth = rng.normal(0, 1, (2 * size, 1))
        for second in range(60):
            if second % 5 == 0:
                fleet.feed(rng.normal(truth, 2))
            fleet.exchange()
        fleet.settle()
        sent[size] = fleet.sent_bytes
    ratio = sent[10_000] / sent[100]
    text = f"two gateways: {sent[100]:,} bytes with 100 series each, {sent[10_000]:,} with 10,000"
    return verdict(f"{text}, a ratio of {ratio:.2f}", ratio <= MOST_BYTES_RATIO)


def measure_spread(series: int) -> bool:
    """The series of ten gateways come in, two deviations above the rest of the fleet."""
    size, rng, began = series // GATEWAYS, np.random.default_rng(0), time.process_time()
    fleet, known = Fleet([size] * GATEWAYS), (GATEWAYS - CHANGED) * size
    truth = rng.normal(2.0 * (np.arange(size * GATEWAYS) >= known), 1)
    samples = rng.normal(truth[:, None], 1, (len(truth), 3))
    fleet.feed(samples, range(GATEWAYS - CHANGED))
    for _ in range(MOST_EXCHANGES):
        fleet.exchange()
    fleet.feed(samples, range(GATEWAYS - CHANGED, GATEWAYS))
    misses = []
    for _ in range(MOST_EXCHANGES):
        fleet.exchange()
        misses.append(np.abs(fleet.fleet_means() - samples.mean()).max())
    change = samples.mean() - samples[:known].mean()
    far = np.flatnonzero(np.array([change, *misses]) > NEAR * truth.std())[-1]
    when = f"after {far + 1}" if far < MOST_EXCHANGES else f"in none of {MOST_EXCHANGES}"
    return verdict(
        f"{GATEWAYS} gateways with {len(truth):,} series: all are within {NEAR:g} deviations of "
        f"the fleet's mean {when} exchanges; after {MOST_EXCHANGES}, the furthest lacks "
        f"{misses[-1] / change:.0%} of the change ({time.process_time() - began:.0f} CPU seconds)",
        far < MOST_EXCHANGES,
    )


def measure_error(_: int) -> bool:
    """Of 2,000 series with 10 samples each, which arrive one a second."""
    layouts = {"5 gateways": [1500, 400, 90, 9, 1], "16 gateways": [1000, 300, *[50] * 14]}
    rng, is_met = np.random.default_rng(0), True
    populations = {
        "normal": rng.normal(0, 1, 2000),
        "two classes": 2.0 * rng.integers(2, size=2000),
        "skewed": rng.gamma(2, 1, 2000),
    }
    for population, truth in populations.items():
        samples = rng.normal(truth[:, None], 3, (len(truth), 10))
        simulated = colme.simulate(data=samples, release="blurred").estimates["estimate"]
        for layout, sizes in layouts.items():
            fleet = Fleet(sizes)
            for column in samples.T:
                fleet.feed(column[:, None])
                fleet.exchange()
            exchanges = fleet.settle()
            ratio = np.mean((fleet.estimates() - truth) ** 2) / np.mean((simulated - truth) ** 2)
            is_met &= verdict(
                f"{population}, {layout}: {ratio:.3f} of the squared error of simulate, "
                f"quiet {exchanges} exchanges after the last sample",
                ratio <= MOST_ERROR_RATIO,
            )
    return is_met


def main() -> int:
    cases = {"bytes": measure_bytes, "error": measure_error, "spread": measure_spread}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(cases))
    parser.add_argument("--series", type=int, default=1_000_000, help="in all, for spread")
    chosen = parser.parse_args()
    logging.disable(logging.WARNING)
    verdicts = [cases[name](chosen.series) for name in chosen.cases or cases]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
