"""A live node between coordinators: what a gateway decides for itself, and what any brings."""

from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

from colme.protocol import randomness
from colme.protocol.arrays import ID, Ints, both_ways, find, ids_from, pair_keys, to_column
from colme.protocol.control import Assignment, Holdings, Network, NodeInfo, SeriesList
from colme.protocol.records import DIRECTORY_ENTRY, records
from colme.protocol.series import PROVISIONAL, Series, metric_codes, ranks_within, series_of
from colme.settings.experiment import Settings
from colme.settings.files import changes_between, in_words

NO_RUN = "none"
"""The run of a gateway that has never reached a coordinator."""

# A live run's defaults, but for drift: only the coordinator may allow samples to be forgotten.
ALONE = {"algorithm": "mix-colme", "agents": 32, "degree": 10, "depth": 2, "drift": False}


def assignment_alone(name: str, dimensions: int) -> Assignment:
    settings = Settings(**ALONE, live=True, interval=1.0, dimensions=dimensions)
    itself = NodeInfo(node=0, name=name, address=name, incarnation=1)
    return Assignment(
        run=NO_RUN,
        node=0,
        incarnation=1,
        settings=settings.to_wire(everything=False),
        directed_links=settings.method.agents * settings.method.degree,
        agents=b"",
        names=[],
        truth=b"",
        truth_after=b"",
        stream_lengths=b"",
        stream_values=b"",
        network=Network(round=0, nodes=[itself], directory=b"", links=b""),
        gateway=True,
    )


def extended(assignment: Assignment, new: Sequence[Series]) -> Assignment:
    """With further rows, under provisional numbers."""
    if not new:
        return assignment
    ids, series = ids_from(assignment.agents), [*assignment.series, *new]
    added = PROVISIONAL + np.count_nonzero(ids >= PROVISIONAL) + np.arange(len(new))
    metrics = [each.metric for each in series]
    ranks = ranks_within(metric_codes(metrics))[len(ids) :]
    update = {
        "agents": assignment.agents + to_column(added, ID),
        "names": [each.agent for each in series],
        "metrics": metrics,
        "ranks": assignment.ranks + to_column(ranks, ID),
    }
    return assignment.model_copy(update=update)


def merged(before: Assignment, given: Assignment, pending: Iterable[Series]) -> Assignment:
    """The given rows, and then those that the node has and the coordinator has not heard of."""
    is_kept = ~np.isin(ids_from(before.agents), given.forgotten)
    held, known = [*compress(before.series, is_kept), *pending], set(given.series)
    return extended(given, [series for series in dict.fromkeys(held) if series not in known])


def unnumbered(assignment: Assignment) -> list[Series]:
    first = int(np.searchsorted(ids_from(assignment.agents), PROVISIONAL))
    return series_of(assignment.names[first:], assignment.metrics[first:])


def completed(assignment: Assignment, network: Network, degree: int) -> Network:
    """The coordinator's network, with the provisional rows and their links added."""
    ids = ids_from(assignment.agents)
    new = ids[ids >= PROVISIONAL]
    if not len(new):
        return network
    allowed = find(np.array(sorted(network.evicted), np.int64), ids) < 0
    links = _links(ids[allowed], metric_codes(assignment.metrics)[allowed], degree)
    entries = records(DIRECTORY_ENTRY, len(new), agent=new, node=assignment.node)
    update = {
        "directory": network.directory + entries.tobytes(),
        "links": network.links + to_column(both_ways(links), ID),
        "metrics": network.metrics and network.metrics + bytes(len(new) * ID.itemsize),
    }
    return network.model_copy(update=update)


def _links(ids: Ints, codes: Ints, degree: int) -> Ints:
    """Each new row picks earlier ones of its metric, so later rows move no link."""
    order = np.argsort(codes, kind="stable")
    ids, ranks = ids[order], ranks_within(codes)[order]
    rows = np.flatnonzero((ids >= PROVISIONAL) & (ranks > 0))[:, None]
    picks, earlier = np.arange((degree + 1) // 2), ranks[rows]
    drawn = randomness.hashes(0, randomness.Purpose.MATCHING, earlier, picks) >> np.uint64(1)
    steps_back = 1 + np.where(earlier > len(picks), drawn.astype(np.int64), picks) % earlier
    keys = np.unique(pair_keys(ids[rows], ids[rows - steps_back]))
    return np.stack((keys >> 32, keys & 0xFFFFFFFF), axis=1)


def holdings_of(
    assignment: Assignment | None, has_pending: bool, is_gateway: bool
) -> Holdings | None:
    """None for a node of an experiment, which belongs to its run."""
    if (is_gateway or has_pending) and not assignment:
        return Holdings(dimensions=None, ids=b"", series=SeriesList.of([]))
    if not (assignment and (settings := Settings.from_wire(assignment.settings)).schedule.live):
        return None
    return Holdings(
        dimensions=settings.dimensions if assignment.agents or has_pending else None,
        model=settings.model_digest,
        ids=assignment.agents,
        series=SeriesList.of(assignment.series if assignment.gateway else []),
    )


def adoption_in_words(before: Assignment, after: Assignment) -> str:
    kept = f"keeping the samples of {len(before.names):,} series"
    if before.run == NO_RUN:
        return f"reached the coordinator, {kept}" if before.names else "reached the coordinator"
    if before.run == after.run:
        return f"following a restored coordinator, {kept}"
    changes = changes_between(
        Settings.from_wire(before.settings), Settings.from_wire(after.settings)
    )
    if changes:
        return f"adopting the coordinator's new settings, {kept}: {in_words(changes)}"
    return f"following a new coordinator, {kept}"
