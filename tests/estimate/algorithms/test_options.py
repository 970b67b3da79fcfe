"""Every option of the four algorithms, against the plain-Python reference."""

from types import SimpleNamespace

import numpy as np
import pytest

import colme
from colme.estimate.paper import colme as ring_module
from colme.node.core.sources import Synthetic
from colme.settings.experiment import Settings
from support.reference import Rules, in_ring, noisy_streams, on_graph

AGENTS = 12
EDGES = [(a, a + 1) for a in range(AGENTS - 1)] + [(a, a + 3) for a in range(AGENTS - 3)] + [(0, 6)]
SCALARS = [[2.0 * (agent % 3)] for agent in range(AGENTS)]
# Each pair of classes differs in one coordinate or two, and never in all.
VECTORS = [[[0, 0, 5], [2, 0, 5], [0, 2, 5]][agent % 3] for agent in range(AGENTS)]
RING = ("colme", "s-colme")
ALL = ("b-colme", "c-colme", *RING)

# Means, settings, and rounds after which some wrong links are cut and some are not.
CASES = {
    "vectors": (VECTORS, {"sigma": 1}, 20),
    "estimated sigma": (SCALARS, {"warmup": 8}, 18),
    "estimated sigma, vectors": (VECTORS, {"warmup": 8}, 22),
    "joint": (SCALARS, {"sigma": 1, "test": "joint"}, 9),
    "joint, vectors, estimated": (VECTORS, {"test": "joint", "warmup": 5}, 14),
    "fourth moment": (SCALARS, {"sigma": 0.25, "width": "fourth-moment", "kurtosis": 3}, 60),
}


def columns(result, name):
    table = result.estimates
    return np.stack([table[key] for key in table if key.startswith(name)], axis=1)


def assert_same(result, expected):
    estimates, links = expected
    assert result.estimates["live_links"].tolist() == links
    np.testing.assert_allclose(columns(result, "estimate"), estimates, rtol=0, atol=1e-9)


@pytest.fixture
def compare(tmp_path):
    graph = tmp_path / "graph.csv"
    graph.write_text("a,b\n" + "".join(f"n{a},n{b}\n" for a, b in EDGES))

    def compare(algorithm, streams, rounds, **options):
        data = {f"n{agent}": np.array(stream) for agent, stream in enumerate(streams)}
        if algorithm in RING:
            options = {"degree": 3} | options
            expected, links = in_ring(algorithm, streams, rounds, Rules(**options)), {}
        else:
            options |= {"depth": 3} if algorithm == "b-colme" else {}
            expected = on_graph(algorithm, streams, EDGES, rounds, Rules(**options))
            links = {"graph": graph}
        result = colme.simulate(algorithm=algorithm, data=data, rounds=rounds, **options, **links)
        assert_same(result, expected)
        return sum(expected[1])

    return compare


def links_at_first(algorithm):
    return AGENTS * (AGENTS - 1) if algorithm in RING else 2 * len(EDGES)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("algorithm", ALL)
def test_ways_to_cut(compare, algorithm, case):
    means, options, rounds = CASES[case]
    streams = noisy_streams(means, 2 * rounds)
    midway = compare(algorithm, streams, rounds, **options)
    later = compare(algorithm, streams, 2 * rounds, **options)
    assert later < midway < links_at_first(algorithm)


@pytest.mark.parametrize("algorithm", ALL)
def test_nothing_is_cut_before_both_ends_are_warm(compare, algorithm):
    streams = noisy_streams(SCALARS, 30, noise=0.01)
    assert compare(algorithm, streams, 15, warmup=15) == links_at_first(algorithm)
    assert compare(algorithm, streams, 16, warmup=15) < links_at_first(algorithm)


@pytest.mark.parametrize("rounds", [2, 17, 50])
@pytest.mark.parametrize("alpha", ["restart", "plain", 0.9])
def test_consensus_memory(compare, alpha, rounds):
    compare("c-colme", noisy_streams(SCALARS, 50), rounds, sigma=1, alpha=alpha)


@pytest.mark.parametrize("case", ["vectors", "estimated sigma", "joint"])
@pytest.mark.parametrize("weighting", ["soft", "aggressive"])
@pytest.mark.parametrize("algorithm", RING)
def test_weights(compare, algorithm, weighting, case):
    means, options, rounds = CASES[case]
    for last_round in (3, rounds // 2 + 1, rounds):
        compare(algorithm, noisy_streams(means, rounds), last_round, weighting=weighting, **options)


@pytest.mark.parametrize("degree", [1, 5, AGENTS - 1])
@pytest.mark.parametrize("algorithm", RING)
def test_asking_in_blocks_and_with_nobody_left_to_ask(compare, monkeypatch, algorithm, degree):
    monkeypatch.setattr(ring_module, "BLOCK_VALUES", 5 * AGENTS)
    streams = noisy_streams([*SCALARS[:4], [50.0], *SCALARS[5:]], 40)
    compare(algorithm, streams, 40, sigma=1, degree=degree)


@pytest.mark.parametrize("weighting", ["simple", "soft", "aggressive"])
@pytest.mark.parametrize("algorithm", RING)
def test_constant_streams_have_intervals_of_no_length(algorithm, weighting):
    data = {"a": [1.0] * 9, "b": [1.0] * 9, "c": [4.0] * 9}
    result = colme.simulate(algorithm=algorithm, data=data, warmup=2, weighting=weighting)
    assert result.estimates["estimate"].tolist() == [1, 1, 4]
    assert result.estimates["live_links"].tolist() == [1, 1, 0]


def drawn_streams(result):
    settings, truth = Settings(**result.summary["settings"]), columns(result, "true_mean")
    source = Synthetic(settings, np.arange(len(truth)), SimpleNamespace(over=lambda _: truth))
    return np.stack([source.at(t + 1).values for t in range(settings.rounds)], axis=1).tolist()


@pytest.mark.parametrize("algorithm", ALL)
def test_an_oracle_run_starts_with_the_right_links_alone(algorithm):
    settings = {"algorithm": algorithm, "agents": 18, "degree": 4, "means": [0, 0.1, 0.2]}
    result = colme.simulate(**settings, depth=2, rounds=12, oracle=True)
    classes, rules = result.estimates["true_mean"].tolist(), Rules(sigma=2, degree=4)
    if algorithm in RING:
        expected = in_ring(algorithm, drawn_streams(result), 12, rules, classes)
    else:
        links = colme.simulate(**settings, rounds=1).links
        edges = [(int(a[1:]), int(b[1:])) for a, b in zip(links["a"], links["b"], strict=True)]
        right = [(a, b) for a, b in edges if classes[a] == classes[b]]
        assert 0 < len(right) < len(edges)
        expected = on_graph(algorithm, drawn_streams(result), right, 12, rules, 18 * 4)
    assert_same(result, expected)
    assert not result.metrics["wrong_links"].any()


def test_vectors_estimated_sigma_and_weights_travel_between_nodes():
    streams, options = noisy_streams(VECTORS, 25), {"degree": 3, "warmup": 8, "weighting": "soft"}
    data = {f"n{agent}": np.array(stream) for agent, stream in enumerate(streams)}
    result = colme.run(algorithm="colme", data=data, nodes=2, **options)
    assert_same(result, in_ring("colme", streams, 25, Rules(**options)))
