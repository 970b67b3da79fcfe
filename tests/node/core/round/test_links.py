"""Rewiring and quiet agents, by what they promise."""

from collections import Counter

import numpy as np
import pytest

import colme

FIVE_CLASSES = {"agents": 100, "degree": 6, "means": [0, 2, 4, 6, 8], "sigma": 1, "depth": 2}


def live_pairs(result):
    links = result.links
    return [
        (a, b) for a, b, live in zip(links["a"], links["b"], links["live"], strict=True) if live
    ]


@pytest.mark.parametrize("test", ["paper", "joint"])
@pytest.mark.parametrize("rounds", [30, 31, 32, 35, 121])
def test_rewired_links_are_mutual_and_within_the_degree(rounds, test):
    result = colme.simulate(**FIVE_CLASSES, rewire=True, rounds=rounds, test=test)
    table = result.estimates
    # The table of links lists only those that both ends hold.
    mutual = Counter(agent for pair in live_pairs(result) for agent in pair)
    assert [mutual[agent] for agent in table["agent"]] == table["live_links"].tolist()
    assert not result.links["initial"].all()
    assert table["live_links"].max() <= 6


def test_rewiring_feeds_the_starved_with_right_links_and_stops_at_the_degree():
    starved = colme.simulate(**FIVE_CLASSES, rounds=100)
    assert np.count_nonzero(starved.estimates["live_links"] == 0) > 15
    result = colme.simulate(**FIVE_CLASSES, rewire=True, rounds=900)
    truth = dict(zip(result.estimates["agent"], result.estimates["true_mean"], strict=True))
    assert all(truth[a] == truth[b] for a, b in live_pairs(result))
    assert result.estimates["live_links"].min() > 0
    assert result.estimates["live_links"].max() <= 6
    assert result.metrics["lost_links"][-1] == 0


def test_rewiring_gives_one_result_in_any_placement():
    # So few agents that some trials are between nodes with no link.
    settings = {"agents": 10, "degree": 3, "means": [0, 4, 8], "sigma": 1, "rounds": 150}
    settings |= {"algorithm": "c-colme", "rewire": True}
    simulated, run = colme.simulate(**settings), colme.run(nodes=5, **settings)
    assert not simulated.links["initial"].all()
    assert live_pairs(run) == live_pairs(simulated)
    assert run.estimates["estimate"] == pytest.approx(simulated.estimates["estimate"], abs=1e-9)


@pytest.fixture
def bridged(tmp_path):
    """Two rings of five agents, with means 0 and 2, that meet only at one with a single sample."""
    random = np.random.default_rng(0)
    data = {f"n{agent}": random.normal(2 * (agent // 5), 1, 400) for agent in range(10)}
    edges = [(f"n{agent}", f"n{agent // 5 * 5 + (agent + 1) % 5}") for agent in range(10)]
    edges += [("n0", "quiet"), ("n5", "quiet")]
    graph = tmp_path / "graph.csv"
    graph.write_text("a,b\n" + "".join(f"{a},{b}\n" for a, b in edges))
    return {"data": data | {"quiet": [1.0]}, "graph": graph, "sigma": 1, "depth": 2}


@pytest.mark.parametrize("algorithm", ["b-colme", "c-colme"])
def test_a_quiet_agent_listens_but_bridges_nothing(bridged, algorithm):
    class_means = [np.mean([bridged["data"][f"n{a + b}"] for b in range(5)]) for a in (0, 5)]
    truth = np.repeat(class_means, 5)

    by_the_paper = colme.simulate(algorithm=algorithm, **bridged).estimates
    assert np.abs(by_the_paper["estimate"][:10] - truth).max() > 0.25

    # The rule holds wherever counts differ by design: in live runs, and with drift.
    bridged["data"]["quiet"] = [1.9]
    table = colme.simulate(algorithm=algorithm, drift=True, **bridged).estimates
    assert table["samples"].tolist() == [400] * 10 + [1]
    assert table["estimate"][:10] == pytest.approx(truth, abs=0.02)
    assert table["estimate"][10] == pytest.approx(1, abs=0.1)
    assert table["live_links"][10] == 2
