import pytest

import colme
from colme.deploy.prepare import prepare
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment


@pytest.fixture(autouse=True)
def one_gibibyte(monkeypatch):
    monkeypatch.setattr("colme.node.io.memory.machine_bytes", lambda: 2**30)
    monkeypatch.delattr("colme.coordinator.experiment.graphs.random_regular")


def test_too_many_agents_are_refused_before_the_graph_is_drawn():
    with pytest.raises(InputError, match=r"500,000 agents needs .* has 1\.0; use fewer --agents"):
        colme.simulate(agents=500_000)


def test_a_coordinator_refuses_a_graph_that_it_cannot_draw():
    with pytest.raises(InputError, match="a graph of 2,000,000 agents"):
        prepare(Experiment(agents=2_000_000))
