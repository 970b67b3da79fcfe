"""The part of a run's graph that the page draws."""

from collections import deque
from typing import Literal

import numpy as np

from colme.coordinator.documented import Documented
from colme.coordinator.experiment.job import Job
from colme.coordinator.explain.agent import vector
from colme.coordinator.store.snapshot import RunSnapshot, link_keys
from colme.protocol.arrays import Ints, both_ways
from colme.protocol.traits import Topology

MAX_AGENTS = 300
MAX_LINKS = 3000
MAX_GROUPS = 6

LinkState = Literal["live", "wrong", "cut"]


class Graph(Documented):
    """The lists about agents run in parallel, and their means are of the first coordinate."""

    topology: Topology
    cuts: bool
    coordinates: list[str]
    round: int
    """The newest of the reports that this is made from."""
    total_agents: int
    total_groups: int | None
    """Unknown until every node has reported."""
    largest_groups: list[int]
    """Their sizes."""
    names: list[str]
    """All agents, or in a large run those nearest to the first."""
    local_means: list[float | None]
    estimates: list[float | None]
    groups: list[int]
    """0 is the largest of the whole run."""
    links: list[tuple[int, int, LinkState]]
    """Two places in `names`. A wrong link is a live one between two classes."""
    omitted_links: int
    """Links among these agents that are not listed."""


def graph_of(job: Job, snapshot: RunSnapshot) -> Graph:
    rows = _neighbourhood(snapshot)
    sizes = np.bincount(snapshot.groups[snapshot.present], minlength=len(snapshot.ids))
    by_size = np.argsort(-sizes, kind="stable")
    links, omitted = _links(job, snapshot, rows) if job.traits.topology == "graph" else ([], 0)
    all_reported = snapshot.rounds[snapshot.present].all()
    return Graph(
        topology=job.traits.topology,
        cuts=job.traits.cuts,
        coordinates=job.coordinates,
        round=int(snapshot.rounds.max(initial=0)),
        total_agents=int(sizes.sum()),
        total_groups=int(np.count_nonzero(sizes)) if all_reported else None,
        largest_groups=[size for size in sizes[by_size[:MAX_GROUPS]].tolist() if size],
        names=[snapshot.names[row] for row in rows.tolist()],
        local_means=vector(snapshot.local_means[rows, 0]),
        estimates=vector(snapshot.estimates[rows, 0]),
        groups=np.argsort(by_size)[snapshot.groups[rows]].tolist(),
        links=links,
        omitted_links=omitted,
    )


def _neighbourhood(snapshot: RunSnapshot) -> Ints:
    """Breadth first, because agents drawn at random from a large graph share hardly any link."""
    everyone = np.flatnonzero(snapshot.present)
    if len(everyone) <= MAX_AGENTS:
        return everyone
    links = both_ways(snapshot.assigned[snapshot.present[snapshot.assigned].all(axis=1)])
    sources, targets = np.ascontiguousarray(links[np.argsort(links[:, 0], kind="stable")].T)
    starts = iter(everyone.tolist())
    queue: deque[int] = deque()
    chosen: set[int] = set()
    while len(chosen) < MAX_AGENTS:
        row = queue.popleft() if queue else next(starts)
        if row not in chosen:
            chosen.add(row)
            first, end = np.searchsorted(sources, (row, row + 1))
            queue.extend(targets[first:end][:MAX_AGENTS].tolist())
    return np.array(sorted(chosen))


def _links(
    job: Job, snapshot: RunSnapshot, rows: Ints
) -> tuple[list[tuple[int, int, LinkState]], int]:
    place_of = np.full(len(snapshot.ids), -1)
    place_of[rows] = np.arange(len(rows))

    def drawn(pairs: Ints) -> Ints:
        places = place_of[pairs]
        return link_keys(places[(places >= 0).all(axis=1)])

    live_keys = drawn(snapshot.live)
    keys = np.union1d(drawn(snapshot.assigned), live_keys)
    kept = keys[:: len(keys) // (MAX_LINKS + 1) + 1]
    a, b = kept >> 32, kept & 0xFFFFFFFF
    rounds = snapshot.rounds[rows]
    # A link is missing from the reports if it was cut, but also if one end has sent none yet.
    cut = ~np.isin(kept, live_keys) & (rounds[a] > 0) & (rounds[b] > 0) & job.traits.cuts
    changed = bool(rounds.max(initial=0) >= (job.settings.stream.change_round or np.inf))
    classes = job.classes(snapshot.ids[rows], changed=changed)
    states = np.select(
        [cut, (classes[a] != classes[b]) & job.traits.cuts], ["cut", "wrong"], "live"
    )
    return list(zip(a.tolist(), b.tolist(), states.tolist(), strict=True)), len(keys) - len(kept)
