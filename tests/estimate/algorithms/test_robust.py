"""--robust: which algorithms take it, and what it does to b-colme and c-colme."""

import numpy as np
import pytest

import colme
from support.liars import error_ratio, lie


@pytest.mark.parametrize("algorithm", ["colme", "s-colme", "eb-colme"])
def test_an_algorithm_with_no_defence_is_refused_by_name(algorithm):
    with pytest.raises(colme.InputError, match=f"--robust: {algorithm} has no defence"):
        colme.simulate(algorithm=algorithm, robust=True, rounds=2)


@pytest.mark.parametrize("algorithm", ["mix-colme", "local"])
def test_it_changes_nothing_where_the_defence_is_always_on(algorithm):
    plain, robust = (
        colme.simulate(algorithm=algorithm, rounds=10, robust=robust) for robust in (False, True)
    )
    np.testing.assert_array_equal(plain.estimates["estimate"], robust.estimates["estimate"])


def test_a_plugin_of_its_own_is_refused():
    @colme.register_algorithm("trusting")
    class Trusting(colme.Algorithm):
        def step(self, round_number, own, inbox):
            return colme.Step(own.mean, {})

    with pytest.raises(colme.InputError, match="--robust: trusting has no defence"):
        colme.simulate(algorithm="trusting", robust=True, rounds=2)


# The classes part within 40 rounds.
CLASSES = {"agents": 200, "means": [0, 4], "rounds": 80}
FIELDS = {"b-colme": "table", "c-colme": "value"}


@pytest.mark.parametrize("algorithm", FIELDS)
def test_a_subclass_withstands_the_liars_that_ruin_the_papers_algorithm(algorithm):
    class Child(colme.find_algorithm(algorithm)):
        traits = colme.Traits()

    colme.register_algorithm(name := f"child-of-{algorithm}")(Child)
    faults = [lie("shifted", FIELDS[algorithm])]
    plain, robust = (
        error_ratio(colme.simulate(algorithm=name, robust=robust, faults=faults, **CLASSES))
        for robust in (False, True)
    )
    assert robust < 0.3 and plain > 2


@pytest.mark.parametrize("algorithm", FIELDS)
@pytest.mark.parametrize("style", ["huge", "flipped", "subtle"])
def test_no_style_costs_the_gain_where_sigma_and_counts_are_taken_on_trust(algorithm, style):
    faults = [lie(style), lie("false-count")]
    unknown = {"estimate_sigma": True, "warmup": 10, "drift": True}
    result = colme.simulate(algorithm=algorithm, robust=True, faults=faults, **CLASSES | unknown)
    assert error_ratio(result) < 0.7


def test_a_liar_cannot_restart_the_consensus():
    honest, lying = (
        colme.simulate(algorithm="c-colme", robust=True, faults=faults, **CLASSES).estimates
        for faults in ([], [lie("huge", "restart")])
    )
    np.testing.assert_array_equal(honest["estimate"], lying["estimate"])


def test_an_agent_among_liars_keeps_within_two_standard_errors_of_its_own_mean():
    faults = [lie("huge", "table", agents=list(range(1, 11)))]
    table = colme.simulate(agents=11, rounds=25, sigma=2, robust=True, faults=faults).estimates
    assert 0 < table["estimate"][0] - table["local_mean"][0] <= 2 * 2 / 25**0.5
