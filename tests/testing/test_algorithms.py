"""`check_algorithm` passes what keeps to the rules, and names the rule that the rest break."""

import random
from typing import ClassVar

import numpy as np
import pydantic
import pytest

import colme
from colme.estimate.registry import BUILT_IN
from colme.testing import check_algorithm


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_passes(name):
    check_algorithm(colme.find_algorithm(name))


@pytest.mark.system
@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_passes_with_vectors_and_an_estimated_sigma(name):
    settings = {"means": [[1, 1], [1, 5]], "estimate_sigma": True, "warmup": 5}
    check_algorithm(colme.find_algorithm(name), **settings)


class Peeks(colme.Algorithm):
    def step(self, round_number, own, inbox):
        return colme.Step((own.mean + own.mean.mean(axis=0)) / 2, {})


class PeeksLate(colme.Algorithm):
    def step(self, round_number, own, inbox):
        return colme.Step(np.roll(own.mean, 1, axis=0) if round_number == 20 else own.mean, {})


class PeeksAtCounts(colme.Algorithm):
    def step(self, round_number, own, inbox):
        return colme.Step(own.mean * own.count[:, None] / own.count.max(), {})


class PeeksInAColumn(colme.Algorithm):
    def step(self, round_number, own, inbox):
        self.rank = own.mean[:, 0].argsort()
        return colme.Step(own.mean, {})

    def columns(self):
        return {"rank": self.rank}


class SharesAGlobal(colme.Algorithm):
    """The same for every placement, since all nodes are in one process."""

    means: ClassVar = {}

    def step(self, round_number, own, inbox):
        ids = self.setup.ids.tolist()
        self.means.update(zip(ids, own.mean, strict=True))
        return colme.Step(np.array([self.means[max(agent - 1, 0)] for agent in ids]), {})


class SharesAGlobalARoundLate(colme.Algorithm):
    """As if it had a message from an agent that need not be its neighbour."""

    means: ClassVar = {}

    def step(self, round_number, own, inbox):
        rows = list(zip(self.setup.ids.tolist(), own.mean, strict=True))
        self.means.update({(round_number, agent): mean for agent, mean in rows})
        heard = [self.means.get((round_number - 1, agent + 1), mean) for agent, mean in rows]
        return colme.Step(np.array(heard), {})


class NeedsASecondRow(colme.Algorithm):
    def step(self, round_number, own, inbox):
        return colme.Step(own.mean + 0 * own.mean[1], {})


class RemembersOutsideItsState(colme.Algorithm):
    smooth = 0.0

    def step(self, round_number, own, inbox):
        self.smooth = (self.smooth + own.mean) / 2
        return colme.Step(self.smooth, {})


class KeepsOneStateForAll(colme.Algorithm):
    def initial_state(self):
        return {"rounds": np.zeros(())}

    def step(self, round_number, own, inbox):
        return colme.Step(own.mean, {})


class Draws(colme.Algorithm):
    def step(self, round_number, own, inbox):
        return colme.Step(own.mean + random.random(), {})


@pytest.mark.parametrize(
    ("algorithm", "problem"),
    [
        (Peeks, "reads another agent's row"),
        (PeeksLate, "reads another agent's row.*round 20"),
        (PeeksAtCounts, "reads another agent's row"),
        (PeeksInAColumn, "reads another agent's row.*column rank"),
        (SharesAGlobal, "reads another agent's row"),
        (SharesAGlobalARoundLate, "reads another agent's row.*not sent.*round 2 "),
        (NeedsASecondRow, "fails on 12 node.*IndexError"),
        (RemembersOutsideItsState, "changes with a restart"),
        (KeepsOneStateForAll, "needs a row for each agent"),
        (Draws, "when it is run again"),
    ],
)
def test_a_broken_rule_is_named(algorithm, problem):
    with pytest.raises(AssertionError, match=f"{algorithm.__name__} .*{problem}"):
        check_algorithm(algorithm)


def test_a_name_in_place_of_a_class_is_refused():
    with pytest.raises(colme.InputError, match=r"not 'b-colme'; colme\.find_algorithm"):
        check_algorithm("b-colme")


def test_options_reach_the_algorithm():
    class MayPeek(Peeks):
        class Options(pydantic.BaseModel):
            peek: bool = False

        def step(self, round_number, own, inbox):
            if self.options.peek:
                return super().step(round_number, own, inbox)
            return colme.Step(own.mean, {})

    check_algorithm(MayPeek)
    with pytest.raises(AssertionError, match="another agent's row"):
        check_algorithm(MayPeek, options={"peek": True})
