"""The families of graphs that --graph can name."""

import math
import random
from collections.abc import Sequence

import numpy as np

from colme.coordinator.experiment import graphs
from colme.coordinator.experiment.graphs import groups_of, in_order
from colme.protocol import limits
from colme.protocol.arrays import Ints
from colme.protocol.errors import InputError
from colme.protocol.series import Series
from colme.settings.experiment import Experiment
from colme.settings.groups import family_of

OF_FIXED_DEGREE = ("grid", "complete")
REWIRED_SHARE = 0.1


def family_degree(family: str, agents: int, asked: int | None, usual: int) -> int:
    """The degree that sizes the graph; where agents differ in theirs, about the mean."""
    most = agents - 1
    if family in OF_FIXED_DEGREE:
        degree = min(4, most) if family == "grid" else most
    elif asked is None:
        degree = min(2 if family == "ring" else usual, most)
    else:
        degree = asked
    if degree > most:
        problem = f"needs over {degree} agents, and there are {agents}; use --degree {most}"
    elif degree < min(2, most):
        problem = f"cannot connect {agents} agents; use --degree {min(2, most)}"
    elif degree % 2 and degree < most and family in ("ring", "small-world", "scale-free"):
        problem = f"needs an even degree; use --degree {degree - 1} or --degree {degree + 1}"
    elif agents * degree > limits.MAX_DIRECTED_LINKS:
        problem = f"is over the limit of {limits.MAX_DIRECTED_LINKS:,} links; lower --agents"
    else:
        return degree
    raise InputError(f"--graph {family} of degree {degree} {problem}")


def draw_family(family: str, agents: int, degree: int, seed: int) -> Ints:
    """Only a geometric graph can come out disconnected."""
    import networkx  # Slow to import, and not every run needs it.

    if agents <= 2 or (degree == agents - 1 and family not in ("grid", "scale-free")):
        return np.stack(np.triu_indices(agents, 1), axis=1)
    if family == "geometric":
        return in_order(_nearest_pairs(agents, degree, seed))
    if family == "grid":
        width = math.isqrt(agents - 1) + 1
        cells = networkx.grid_2d_graph(math.ceil(agents / width), width).edges
        pairs = np.array(list(cells), np.int64) @ np.array([width, 1])
        return in_order(pairs[(pairs < agents).all(axis=1)])
    rng = random.Random(seed)
    if family == "ring":
        graph = networkx.circulant_graph(agents, list(range(1, degree // 2 + 1)))
    elif family == "small-world":
        graph = networkx.connected_watts_strogatz_graph(agents, degree, REWIRED_SHARE, 1000, rng)
    else:
        graph = networkx.barabasi_albert_graph(agents, degree // 2, rng)
    return in_order(np.array(list(graph.edges), np.int64))


def family_notes(family: str, agents: int, edges: Ints) -> list[str]:
    if parts := int(groups_of(agents, edges).max()):
        return [
            f"the {family} graph is disconnected: agents in its {parts + 1} parts cannot hear each "
            "other; raise --degree, or try another --seed"
        ]
    return []


def _nearest_pairs(agents: int, degree: int, seed: int) -> Ints:
    """Points in the unit square, linked within the radius that gives this mean degree.

    Without SciPy, networkx's random_geometric_graph would compare all pairs in Python.
    """
    points = np.random.default_rng(seed).random((agents, 2))
    order = np.argsort(points[:, 0])
    x, y = points[order].T
    # Wide enough even for a point in a corner.
    reach = 2.6 * math.sqrt(degree / (math.pi * (agents - 1)))
    pairs, distances = [], []
    for step in range(1, agents):
        across = x[step:] - x[:-step]
        if across.min() > reach:
            break
        squared = across**2 + (y[step:] - y[:-step]) ** 2
        near = np.flatnonzero(squared <= reach**2)
        pairs.append(np.stack((near, near + step), axis=1))
        distances.append(squared[near])
    nearest = np.argsort(np.concatenate(distances), kind="stable")[: agents * degree // 2]
    edges: Ints = order[np.concatenate(pairs)[nearest]]
    return edges


def graph_of_metrics(series: Sequence[Series], experiment: Experiment, degree: int) -> Ints:
    """A graph for each metric, so that no link joins two. With few agents, its degree is lower."""
    rows_of: dict[str, dict[str, int]] = {}
    for row, (agent, metric) in enumerate(series):
        rows_of.setdefault(metric, {})[agent] = row
    family, parts = family_of(experiment.graph), [graphs.NO_EDGES]
    if experiment.graph and not family:
        agents = list(dict.fromkeys(agent for agent, _ in series))
        _, edges = graphs.read_graph(experiment.graph, agents)
        for rows in rows_of.values():
            ends = np.array([rows.get(agent, -1) for agent in agents])[edges]
            parts.append(ends[(ends >= 0).all(axis=1)])
        return graphs.in_order(np.concatenate(parts))
    for metric, rows in rows_of.items():
        if (size := len(rows)) < 2:
            continue
        try:
            if family:
                own = family_degree(family, size, experiment.degree, degree)
                edges = draw_family(family, size, own, experiment.seed)
            else:
                own = min(degree, size - 1)
                graphs.check_degree(size, own := own - size * own % 2)
                edges = graphs.random_regular(size, own, experiment.seed)
        except InputError as error:
            raise InputError(f"the metric {metric!r}: {error}") from None
        parts.append(np.array(list(rows.values()))[edges])
    return graphs.in_order(np.concatenate(parts))
