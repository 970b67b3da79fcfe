"""What the coordinator makes of an algorithm follows from its class, and not from its name."""

import pytest

import colme
from colme.coordinator.explain.agent import explain_results
from colme.planning.plan import make_plan
from colme.settings.experiment import Experiment


def subclass(parent, name, **attributes):
    colme.register_algorithm(name)(type("Child", (colme.find_algorithm(parent),), attributes))
    return name


@pytest.mark.parametrize("parent", ["b-colme", "eb-colme"])
def test_a_subclass_is_explained_as_its_parent(parent, tmp_path):
    def sentences(name):
        colme.simulate(algorithm=name, rounds=3, out=tmp_path / name, no_report=True)
        summary = explain_results(tmp_path / name, "a00").summary
        return [sentence.replace(name, "it") for sentence in summary]

    assert sentences(subclass(parent, f"my-{parent}")) == sentences(parent)


def test_a_subclass_is_planned_as_its_parent():
    child = make_plan(Experiment(algorithm=subclass("c-colme", "my-consensus")))
    assert child.estimates == make_plan(Experiment(algorithm="c-colme")).estimates
    assert any("my-consensus is a subclass" in warning for warning in child.warnings)


@pytest.mark.parametrize(
    ("traits", "words"),
    [({}, "cutting links needs"), ({"cuts": False, "topology": "everyone"}, "'everyone' needs")],
)
def test_what_needs_the_summary_is_refused_without_it(traits, words):
    name = subclass("local", "silent", traits=colme.Traits(sends_summary=False, **traits))
    with pytest.raises(colme.InputError, match=words):
        colme.simulate(algorithm=name)
