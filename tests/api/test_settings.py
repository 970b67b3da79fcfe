"""With each algorithm, a setting does something, is said to do nothing, or is refused."""

import pytest

import colme
from colme.deploy.prepare import prepare
from colme.settings.experiment import Experiment

ON_A_GRAPH = ["b-colme", "c-colme", "eb-colme"]
IN_A_RING = ["colme", "s-colme"]
ALGORITHMS = [*ON_A_GRAPH, *IN_A_RING, "local"]
CUTTING_LINKS = ["b-colme", "c-colme"]


@pytest.mark.parametrize(
    ("feature", "allowed", "reason"),
    [
        ({"live": True}, [*ON_A_GRAPH, "local"], "needs a fixed ring"),
        ({"drift": True}, [*ON_A_GRAPH, "local"], "has no links"),
        ({"rewire": True}, CUTTING_LINKS, "has no links|cuts no link"),
    ],
)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_what_an_algorithm_cannot_do_is_refused(algorithm, feature, allowed, reason):
    experiment = Experiment(algorithm=algorithm, **feature)
    if algorithm in allowed:
        assert feature.items() <= prepare(experiment).settings.flat().items()
    else:
        with pytest.raises(colme.InputError, match=reason):
            prepare(experiment)


BASE = {"agents": 14, "rounds": 70, "means": [0, 2.5], "sigma": 1}
POOLING = [*ON_A_GRAPH, *IN_A_RING]
# A setting's value, the algorithms whose results it changes, and what else it needs for that.
EFFECTS = {
    "degree": (4, ALGORITHMS, {}),
    "depth": (3, ["b-colme"], {}),
    "seed": (1, ALGORITHMS, {}),
    "epsilon": (0.3, ALGORITHMS, {}),
    "delta": (0.001, ALGORITHMS, {}),
    "estimate_sigma": (True, ALGORITHMS, {}),
    "shares": ([1, 3], ALGORITHMS, {}),
    "spread": (0.1, ALGORITHMS, {}),
    "noise": ("uniform", ALGORITHMS, {}),
    "noise_df": (8, ALGORITHMS, {"noise": "student-t"}),
    "change_round": (30, ALGORITHMS, {}),
    "change_share": (0.5, ALGORITHMS, {"change_round": 30}),
    "oracle": (True, POOLING, {}),
    "test": ("joint", [*CUTTING_LINKS, *IN_A_RING], {}),
    "width": ("fourth-moment", ALGORITHMS, {}),
    "kurtosis": (4, ALGORITHMS, {"width": "fourth-moment"}),
    "warmup": (5, ALGORITHMS, {"estimate_sigma": True}),
    "alpha": ("plain", ["c-colme"], {}),
    "weighting": ("soft", IN_A_RING, {}),
    "nodes": (2, [], {}),
    "peer_timeout": (3, [], {}),
    "grace": (3, [], {}),
    "start_timeout": (3, [], {}),
}


def flag(name):
    return f"--{name.replace('_', '-')}"


def numbers_of(algorithm, settings):
    """As bytes, so that NaN equals NaN."""
    result = colme.simulate(algorithm=algorithm, **BASE, **settings)
    columns = result.estimates | {f"metrics/{n}": column for n, column in result.metrics.items()}
    return {name: column.tobytes() for name, column in columns.items() if column.dtype != object}


@pytest.mark.parametrize("name", EFFECTS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_setting_changes_the_results_or_is_pointed_out(algorithm, name, caplog):
    value, affected, needs = EFFECTS[name]
    before = numbers_of(algorithm, needs)
    caplog.clear()
    changed = numbers_of(algorithm, needs | {name: value}) != before
    pointed_out = f"{flag(name)} has no effect" in caplog.text
    assert (changed, pointed_out) == (algorithm in affected, algorithm not in affected)


@pytest.mark.parametrize("name", [name for name, (*_, needs) in EFFECTS.items() if needs])
def test_a_setting_without_what_it_needs_is_pointed_out(name, caplog):
    assert numbers_of("b-colme", {name: EFFECTS[name][0]}) == numbers_of("b-colme", {})
    assert f"{flag(name)} has no effect" in caplog.text


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("agent_column", "who", "needs --data"),
        ("value_column", "what", "needs --data"),
        ("time_column", "when", "needs --data"),
        ("layout", "wide", "needs --data"),
        ("decimal", "comma", "needs --data"),
        ("date_order", "day-first", "needs --data"),
        ("sheet", "first", "needs --data"),
        ("resample", True, "needs --data"),
        ("mean_distribution", "normal:0,1", "has none"),
        ("dimensions", 2, "is 2, but the samples have 1"),
    ],
)
def test_a_setting_that_contradicts_the_others_is_refused(name, value, reason):
    with pytest.raises(colme.InputError, match=f"{flag(name)} {reason}"):
        colme.simulate(**BASE, **{name: value})


@pytest.mark.parametrize("algorithm", CUTTING_LINKS)
def test_rewiring_leaves_more_links(algorithm):
    plain, rewired = (
        colme.simulate(algorithm=algorithm, **BASE, degree=4, rewire=rewire).links["live"].sum()
        for rewire in (False, True)
    )
    assert rewired > plain
