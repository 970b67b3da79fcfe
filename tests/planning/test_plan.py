"""`colme plan` against figures known on paper, and against what runs do."""

import json
import math

import networkx
import numpy as np
import pytest
from click.testing import CliRunner

import colme
from colme.cli.plan import command
from colme.planning import formulas as shape
from colme.planning.plan import make_plan
from colme.protocol.errors import InputError
from colme.results.outcome import round_from_which
from colme.settings.experiment import Experiment


def plan_of(**settings):
    return make_plan(Experiment(**settings))


def invoke(flags):
    return CliRunner().invoke(command, flags.split(), catch_exceptions=False)


def samples_for(width, sigma, gamma):
    n = 1
    while sigma * math.sqrt(2 / n * (1 + 1 / n) * math.log(math.sqrt(n + 1) / gamma)) > width:
        n += 1
    return n


def test_the_papers_experiment():
    plan = json.loads(invoke("--agents 10000 --degree 10 --depth 5 --json").stdout)
    assert plan["format"] == 1
    # ln(10) / 0.5 = 4.6, and ln(100) / ln(4.5) = 3.06.
    assert (plan["recommended_degree"], plan["recommended_depth"]) == (5, 4)
    assert plan["share_alone"] == pytest.approx(0.5**10, rel=0.01)
    assert plan["links"][-1]["bound"] == samples_for(1 / 4, 2, 0.1 / 400_000) + 1
    # The rounds in the authors' simulator.
    assert [m["typical"] for m in plan["links"][:2]] == pytest.approx([772, 936], rel=0.05)
    assert [m["typical"] for m in plan["estimates"]] == pytest.approx([916, 1025], rel=0.1)
    assert plan["estimates_alone"][1]["typical"] == math.ceil((2.5758 * 2 / 0.1) ** 2)


def test_colme_waits_for_one_more_lap():
    plan = plan_of(algorithm="colme", agents=1000, degree=10)
    assert plan.links[-1].bound == samples_for(1 / 4, 2, 0.1 / 4000) + 1 + 100


def test_the_text_gives_the_recommendation_and_warns_of_a_broken_class():
    shown = invoke("--agents 10000 --shares 7,2,1 --gap 0.5")
    assert "Recommended: --degree 24 --depth 6\n" in shown.stdout
    assert "classes of 7000, 2000, 1000\nsmallest gap 0.5" in shown.stdout
    assert not shown.stderr
    assert "fall into pieces" in invoke("--agents 10000 --shares 7,2,1 --degree 10").stderr


@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": "b-colme", "agents": 400},
        {"algorithm": "b-colme", "agents": 400, "degree": 12, "test": "joint"},
        {"algorithm": "b-colme", "agents": 400, "means": "0,1,3", "shares": "5,3,2", "degree": 24},
        {"algorithm": "b-colme", "agents": 400, "means": "0:0,0:4", "degree": 10, "epsilon": 0.04},
        {"algorithm": "c-colme", "agents": 400, "degree": 10},
        {"algorithm": "colme", "agents": 150, "degree": 10},
        {"algorithm": "s-colme", "agents": 150, "degree": 5, "shares": "3,1"},
    ],
    ids=lambda settings: " ".join(map(str, settings.values())),
)
def test_predictions_bound_a_run_and_typical_figures_are_near(settings):
    settings = {"sigma": 1, "epsilon": 0.1} | settings
    plan = plan_of(**settings)
    # Long enough to see a late relapse; a bound beyond the end is still held against the run.
    rounds = max(plan.links[-1].bound, plan.estimates[-1].typical) + 200
    metrics = colme.simulate(
        **settings | {"degree": plan.degree, "depth": plan.depth, "rounds": rounds}
    ).metrics
    for column, milestones in (("wrong_links", plan.links), ("wrong_estimates", plan.estimates)):
        for milestone in milestones:
            seen = round_from_which(metrics["round"], metrics[column] <= milestone.wrong)
            assert (milestone.bound is None) == (
                plan.algorithm == "c-colme" and column == "wrong_estimates"
            )
            assert seen <= (milestone.bound or rounds)
            assert seen / 1.5 <= milestone.typical <= seen * 1.25
    assert metrics["lost_links"][-1] == 0


def test_the_share_left_alone():
    settings = {"agents": 5000, "degree": 4, "means": "0,1,2", "shares": "6,3,1"}
    links = colme.simulate(**settings, oracle=True, rounds=1).estimates["live_links"]
    assert plan_of(**settings).share_alone == pytest.approx(np.mean(links == 0), abs=0.015)


@pytest.mark.parametrize(
    ("agents", "degree", "expected"), [(4000, 3, 4), (4000, 4, 2), (600, 8, 1)]
)
def test_the_depth_to_which_neighbourhoods_are_trees(agents, degree, expected):
    graph = networkx.random_regular_graph(degree, agents, seed=1)

    def share_of_trees(depth):
        full = 1 + sum(degree * (degree - 1) ** hop for hop in range(depth))
        reach = networkx.single_source_shortest_path_length
        return np.mean([len(reach(graph, agent, depth)) == full for agent in graph])

    shares = [share_of_trees(depth) for depth in (expected, expected + 1)]
    assert shares[0] >= 0.9 > shares[1]
    assert plan_of(agents=agents, degree=degree).tree_depth == expected
    assert shape.tree_share(agents, degree, expected + 1) == pytest.approx(shares[1], abs=0.04)


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({"algorithm": "b-colme", "agents": 4, "nodes": 4, "degree": 3, "depth": 3}, 0.01),
        ({"algorithm": "c-colme", "agents": 200, "nodes": 2, "degree": 3}, 0.04),
        ({"algorithm": "colme", "agents": 40, "nodes": 2, "estimate_sigma": True}, 0.01),
    ],
)
def test_bytes_agree_with_what_nodes_send(settings, tolerance):
    rounds = 400
    sent = colme.run(**settings, means="0:0", rounds=rounds).summary["bytes"]
    # Nothing is sent after the last round.
    planned = plan_of(**settings, means="0:0").bytes_a_round * (rounds - 1)
    assert planned == pytest.approx(sent, rel=tolerance)


@pytest.mark.parametrize("agents", [1, 2, 3, 7, 33])
@pytest.mark.parametrize("shares", ["1", "2,1"])
def test_what_is_recommended_can_be_run(agents, shares):
    means = "0" if agents == 1 or shares == "1" else "0,1"
    settings = {"agents": agents, "means": means, "shares": "1" if means == "0" else shares}
    plan = plan_of(**settings)
    result = colme.simulate(**settings, degree=plan.degree, depth=plan.depth, rounds=2)
    assert np.unique(result.estimates["true_mean"], return_counts=True)[1].tolist() == (
        plan.class_sizes
    )


@pytest.mark.filterwarnings("error")
def test_a_gap_too_small_for_any_run():
    plan = json.loads(invoke("--agents 100 --gap 1e-320 --json").stdout)
    assert plan["links"][-1] == {"wrong": 0, "typical": None, "bound": None}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--gap 0", "--gap must be above 0"),
        ("--delta 5e-324", "--delta"),
        ("--gap 1 --means 0,2", "drop --gap"),
        ("--means 0,2 --shares 1,1,1", "--shares has 3 values"),
        ("--agents 10 --shares 99,1", "a class has no agent"),
        ("--agents 11 --degree 3", "use --degree 2 or --degree 4"),
        ("--algorithm colme --degree 0", "--degree 0"),
        ("--algorithm eb-colme", "one of b-colme"),
        ("--nodes 33", "use --nodes 32"),
        ("--shares " + ",".join("1" * 101), "at most 100 classes"),
    ],
    ids=lambda text: text[:24],
)
def test_refusals(flags, message):
    with pytest.raises(InputError, match=message):
        invoke(flags)


def test_an_experiment_file_is_planned_and_flags_win(tmp_path):
    path = tmp_path / "experiment.toml"
    path.write_text("agents = 500\nmeans = [0, 3, 3.5]\nsigma = 1\nrounds = 10\n")
    plan = json.loads(invoke(f"{path} --sigma 4 --json").stdout)
    assert (plan["agents"], plan["gap"], plan["sigma"]) == (500, 0.5, 4)
    path.write_text("rewire = true\n")
    with pytest.raises(InputError, match="not --rewire"):
        invoke(str(path))
