"""A run's tables of estimates, links and metrics, as they stand in its database."""

import numpy as np

from colme.coordinator.database import Database
from colme.coordinator.graphs import groups_of
from colme.coordinator.job import Job
from colme.coordinator.result import Table
from colme.protocol.arrays import Floats, Ints, find, from_column, pair_keys, pairs_from
from colme.protocol.control import METRICS


def metrics_table(job: Job, totals: Floats) -> Table:
    """What cannot be known is NaN: errors without the truth, and wrong links without classes."""
    sums = dict(zip(("round", *METRICS), totals.T, strict=True))
    agents = sums["agents"]
    scored = agents * (np.nan if job.settings.live else 1)
    judged = 1 if job.population else np.nan
    return {
        "round": sums["round"].astype(np.int64),
        "agents": agents.astype(np.int64),
        "wrong_estimates": sums["wrong"] / scored,
        "wrong_estimates_local": sums["wrong_local"] / scored,
        "mse": sums["squared_error"] / scored,
        "mse_local": sums["squared_error_local"] / scored,
        "wrong_links": judged * sums["wrong_links"] / np.maximum(sums["first_wrong_links"], 1),
        # Each end counts a link.
        "lost_links": judged * np.ceil(sums["lost_links"] / 2),
        "live_links": np.ceil(sums["live_links"] / 2).astype(np.int64),
    }


def agent_tables(job: Job, database: Database) -> tuple[Table, Table]:
    """Each agent's last known estimate, and the links that were there at first or are now."""
    settings = job.settings
    width = 2 + 3 * settings.dimensions
    ids, names = [np.zeros(0, np.int64)], []
    rows, links = [np.zeros((0, width))], [np.zeros((0, 2), np.int64)]
    truths = [np.zeros((0, settings.dimensions))]
    linked = set(database.linked_nodes())
    for placement in database.placements():
        ids.append(placement.agents)
        names += placement.names
        snapshot = database.snapshot(placement.node)
        if snapshot:
            rows.append(from_column(snapshot.agents, width))
            if placement.node in linked or not linked:
                links.append(pairs_from(snapshot.links))
        else:
            rows.append(np.full((len(placement.agents), width), np.nan))
        changed = bool(snapshot and snapshot.round >= (settings.change_round or np.inf))
        truths.append(job.truth(placement.agents, changed=changed))

    order = np.argsort(np.concatenate(ids))
    agents, named = np.concatenate(ids)[order], np.array(names, object)[order]
    table = np.concatenate(rows)[order]
    local, estimate, half_width = np.split(table[:, 2:], 3, axis=1)
    on_graph = job.traits.topology == "graph"
    live = _agreed(agents, np.concatenate(links), mutual=on_graph)
    live_pairs = np.stack((live >> 32, live & 0xFFFFFFFF), axis=1)
    degrees = np.nan_to_num(table[:, 1]).astype(np.int64)
    if on_graph and len(linked) < len(database.records()):
        # The others still list their links to a node that is gone.
        degrees = np.bincount(live_pairs.ravel(), minlength=len(agents))

    def columns(name: str, values: Floats) -> Table:
        if settings.dimensions == 1:
            return {name: values[:, 0]}
        return {f"{name}_{label}": values[:, axis] for axis, label in enumerate(job.coordinates)}

    estimates = {
        "agent": named,
        "samples": np.nan_to_num(table[:, 0]).astype(np.int64),
        **columns("local_mean", local),
        **columns("estimate", estimate),
        **columns("low", local - half_width),
        **columns("high", local + half_width),
        "live_links": degrees,
        **columns("true_mean", np.concatenate(truths)[order]),
        "group": groups_of(len(agents), live_pairs),
    }
    first_edges = pairs_from(database.fact("first_edges", database.fact("edges", b"")))
    first = _agreed(agents, first_edges, mutual=False)
    either = np.union1d(first, live)
    return estimates, {
        "a": named[either >> 32],
        "b": named[either & 0xFFFFFFFF],
        "initial": (find(first, either) >= 0).astype(np.int64),
        "live": (find(live, either) >= 0).astype(np.int64),
    }


def _agreed(agents: Ints, pairs: Ints, *, mutual: bool) -> Ints:
    """Sorted keys of the distinct links, by place in `agents`; if mutual, both ends list them."""
    a, b = find(agents, pairs[:, 0]), find(agents, pairs[:, 1])
    keys = pair_keys(np.minimum(a, b), np.maximum(a, b))[(a >= 0) & (b >= 0)]
    distinct, ends = np.unique(keys, return_counts=True)
    return distinct[ends > mutual]
