"""Extra columns and subclasses, as a researcher would use them."""

import numpy as np
import pytest

import colme
from colme.estimate.registry import BUILT_IN

RUN = {"agents": 12, "degree": 4, "rounds": 40, "means": [[0, 0], [0, 4]], "sigma": 1}


def simulate_with(columns):
    @colme.register_algorithm("with-columns")
    class WithColumns(colme.find_algorithm("local")):
        def step(self, round_number, own, inbox):
            self.own = own
            return super().step(round_number, own, inbox)

        def columns(self):
            return columns(self.own)

    return colme.simulate(algorithm="with-columns", **RUN).estimates


def test_extra_columns_reach_the_estimates():
    table = simulate_with(lambda own: {"twice": 2 * own.mean, "half": own.count / 2})
    assert table["half"].tolist() == [20] * 12
    assert table["twice_2"].tolist() == (2 * table["local_mean_2"]).tolist()


@pytest.mark.parametrize(
    ("name", "shape", "problem"),
    [
        ("samples", 12, "clashes"),
        ("estimate_1", 12, "clashes"),
        ("=cmd()", 12, "needs a name"),
        ("fine", (12, 3), r"has shape \(12, 3\)"),
    ],
)
def test_a_column_that_cannot_be_written_fails_the_run(name, shape, problem):
    with pytest.raises(ValueError, match=problem):
        simulate_with(lambda own: {name: np.zeros(shape)})


def test_a_summary_that_is_not_sent_cannot_be_read():
    @colme.register_algorithm("asks-anyway")
    class AsksAnyway(colme.Algorithm):
        traits = colme.Traits(cuts=False, sends_summary=False)

        def step(self, round_number, own, inbox):
            return colme.Step(inbox.total(inbox.neighbours().mean), {})

    with pytest.raises(ValueError, match="send no count and mean"):
        colme.simulate(algorithm="asks-anyway", **RUN)


@pytest.mark.parametrize("parent", BUILT_IN)
def test_a_subclass_of_a_built_in_gives_its_results(parent):
    colme.register_algorithm("child")(type("Child", (colme.find_algorithm(parent),), {}))
    child, expected = (colme.simulate(algorithm=name, **RUN) for name in ("child", parent))
    for table in ("estimates", "metrics", "links"):
        np.testing.assert_equal(getattr(child, table), getattr(expected, table))
