import pytest

import colme
from support.conformance import ROUNDS, assert_conforms, settings_for


@pytest.mark.parametrize("algorithm", ["colme", "s-colme"])
@pytest.mark.parametrize("rounds", ROUNDS)
def test_simulation(algorithm, rounds):
    assert_conforms(colme.simulate(**settings_for(algorithm, rounds)), algorithm, rounds)


@pytest.mark.parametrize(
    ("algorithm", "nodes", "rounds"), [("colme", 3, 200), ("s-colme", 12, 120)]
)
def test_processes(algorithm, nodes, rounds):
    result = colme.run(nodes=nodes, **settings_for(algorithm, rounds))
    assert result.summary["nodes"] == nodes
    assert_conforms(result, algorithm, rounds)
