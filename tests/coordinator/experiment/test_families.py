"""Graph families, and graphs from Python."""

import json

import networkx as nx
import numpy as np
import pytest

import colme
from colme.deploy.compose import ComposeOptions, write_project
from colme.deploy.prepare import prepare
from colme.results.outcome import graph_name
from colme.settings.experiment import Experiment
from colme.settings.files import load_experiment
from colme.settings.groups import FAMILIES
from colme.sweep.grid import fingerprint_of


def drawn(family, agents, **settings):
    graph = nx.empty_graph(agents)
    edges = prepare(Experiment(graph=family, agents=agents, **settings)).edges.tolist()
    graph.add_edges_from(edges)
    assert graph.number_of_edges() == len(edges) and not nx.number_of_selfloops(graph)
    return graph


def test_fixed_families_have_their_shapes():
    assert nx.is_isomorphic(drawn("ring", 9), nx.cycle_graph(9))
    assert set(drawn("ring", 9, degree=4)[0]) == {1, 2, 7, 8}
    assert nx.is_isomorphic(drawn("grid", 20), nx.grid_2d_graph(4, 5))
    assert drawn("complete", 13).number_of_edges() == 78


@pytest.mark.parametrize(
    ("family", "links"), [("small-world", 300), ("geometric", 300), ("scale-free", 291)]
)
def test_random_families_follow_the_degree_and_the_seed(family, links):
    first, again, other = (drawn(family, 100, degree=6, seed=seed).edges for seed in (1, 1, 2))
    assert len(first) == links and first == again and first != other


@pytest.mark.parametrize("family", FAMILIES)
def test_every_small_size_is_connected(family):
    for agents in (1, 2, 3, 4, 5, 7, 10, 11, 12):
        assert nx.is_connected(drawn(family, agents))


def test_what_cannot_be_had_is_said():
    with pytest.raises(colme.InputError, match=r"ring of degree 3 .* --degree 2 or --degree 4"):
        drawn("ring", 9, degree=3)
    with pytest.raises(colme.InputError, match="over the limit"):
        drawn("complete", 10_000)
    with pytest.raises(colme.InputError, match="families are ring, grid"):
        drawn("smallworld", 9)
    with pytest.raises(colme.InputError, match="no file graphs/ring"):
        colme.simulate(graph="graphs/ring")
    assert "disconnected" in prepare(Experiment(graph="geometric", agents=99, degree=2)).notes[0]
    assert "no effect" in prepare(Experiment(graph="grid", degree=6)).notes[0]


def test_a_file_beside_the_experiment_wins(tmp_path):
    file = tmp_path / "experiment.toml"
    file.write_text('graph = "ring"\nrounds = 2')
    assert graph_name(colme.simulate(file)) == "a ring graph of degree 2"
    (tmp_path / "ring").write_text("a,b\nx,y\nalone,\n")
    result = colme.simulate(file)
    assert graph_name(result) == "the edge list ring"
    assert result.estimates["agent"].tolist() == ["x", "y", "alone"]
    assert result.estimates["live_links"].tolist() == [1, 1, 0]


def test_a_family_links_the_agents_of_a_table():
    result = colme.simulate(data={name: [1.0, 2.0] for name in "wxyz"}, graph="ring")
    links = {a + b for a, b in zip(result.links["a"], result.links["b"], strict=True)}
    assert links == {"wx", "xy", "yz", "wz"}


def test_a_sweep_knows_a_family_under_any_seed():
    def fingerprint(graph, seed):
        return fingerprint_of(prepare(Experiment(graph=graph, seed=seed)))

    assert fingerprint("geometric", 1) == fingerprint("geometric", 2)
    assert fingerprint("geometric", 1) != fingerprint("scale-free", 1)


@pytest.mark.parametrize("graph", ["small-world", nx.path_graph("abc"), nx.empty_graph(2)])
def test_the_summary_and_a_compose_project_repeat_the_graph(graph, tmp_path):
    first = colme.simulate(graph=graph, rounds=5, out=tmp_path / "out", no_report=True)
    again = colme.simulate(tmp_path / "out" / "summary.json")
    assert again.estimates["agent"].tolist() == first.estimates["agent"].tolist()
    assert np.array_equal(again.estimates["estimate"], first.estimates["estimate"])

    asked = Experiment(graph=graph)
    write_project(tmp_path / "project", asked, [1], ComposeOptions(image="colme"))
    written = load_experiment(Experiment, tmp_path / "project/experiment/experiment.toml", {})
    assert prepare(written).fingerprint == prepare(asked).fingerprint


def test_a_networkx_graph_names_the_agents_and_stays_off_the_wire():
    job = prepare(Experiment(graph=nx.Graph([("z", "x")])), {"x": [1.0], "y": [2.0], "z": [3.0]})
    assert (job.names, job.edges.tolist()) == (["x", "y", "z"], [[0, 2]])
    assert "graph" not in json.loads(job.settings.to_wire(everything=True))


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        (nx.DiGraph([(1, 2)]), "undirected"),
        (nx.Graph([(1, 1)]), "linked to itself"),
        (nx.Graph([(1, "1")]), "label of its own"),
        (nx.Graph(), "label of its own"),
    ],
)
def test_a_graph_that_cannot_serve_is_refused(graph, words):
    with pytest.raises(colme.InputError, match=words):
        colme.simulate(graph=graph)
