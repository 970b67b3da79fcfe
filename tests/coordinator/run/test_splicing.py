"""Joins and leaves keep the graph simple and near regular, and move few links."""

import random

import networkx as nx
import numpy as np
import pytest

from colme.coordinator.experiment.graphs import NO_EDGES, random_regular
from colme.coordinator.run.reaching import splice


def checked_graph(edges, agents, degree):
    graph = nx.Graph(edges.tolist())
    assert graph.number_of_edges() == len(edges) and not nx.number_of_selfloops(graph)
    assert set(graph) <= agents
    graph.add_nodes_from(agents)
    full = min(degree, len(agents) - 1)
    assert all(full - 1 <= links <= full for _, links in graph.degree), dict(graph.degree)
    assert nx.is_connected(graph)
    return graph


@pytest.mark.parametrize("degree", [2, 3, 4, 10])
@pytest.mark.parametrize("seed", range(3))
def test_churn(degree, seed):
    rng, agents = random.Random(seed), set(range(30))
    edges = random_regular(30, degree, seed)
    graph = nx.Graph(edges.tolist())
    for step in range(1, 200):
        count = rng.choice((1, 1, 1, 4))
        if rng.random() < 0.5 and len(agents) > count + 1:
            agents -= set(rng.sample(sorted(agents), count))
        else:
            agents |= set(range(100 * step, 100 * step + count))
        edges = splice(edges, sorted(agents), degree, rng)
        before, graph = graph, checked_graph(edges, agents, degree)
        moved = [edge for edge in before.subgraph(agents).edges if not graph.has_edge(*edge)]
        assert len(moved) <= count * (degree + 1)


@pytest.mark.parametrize("degree", [2, 3, 10])
def test_growing_from_nothing(degree):
    rng, edges = random.Random(degree), NO_EDGES
    for size in range(1, 40):
        edges = splice(edges, range(size), degree, rng)
        checked_graph(edges, set(range(size)), degree)


def test_no_change_of_agents_moves_no_link():
    edges = random_regular(30, 4, 0)
    assert np.array_equal(splice(edges, range(30), 4, random.Random(0)), edges)
