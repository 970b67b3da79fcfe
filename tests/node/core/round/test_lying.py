"""An experiment's lies: what neighbours hear, what is refused, and whose error is told."""

from typing import ClassVar

import numpy as np
import pytest

import colme
from colme.results.findings import findings
from support.liars import liars_of, lie


@colme.register_algorithm("listener")
class Listener(colme.Algorithm):
    """Agent n sends the number n + 1, and two samples that add up to 10."""

    traits = colme.Traits(cuts=False)
    heard: ClassVar[list] = []

    def fields(self):
        return [
            colme.Field("number", 1, -1e6, 1e6),
            colme.Field("total", 2, [-1e9, 0], 1e9, per="link", counts=[1], sums=True),
        ]

    def step(self, round_number, own, inbox):
        link = np.flatnonzero(inbox.peer == 0)[0]
        told = *inbox.received("number")[link], *inbox.received("total")[link]
        self.heard.append([*told, inbox.neighbours().count[link]])
        totals = np.tile([10.0, 2.0], (len(inbox.owner), 1))
        return colme.Step(own.mean, {"number": self.setup.ids[:, None] + 1.0, "total": totals})


def heard_from_agent_0(*faults):
    """By round from the second: its number, its sum, that sum's count, and its summary's count."""
    Listener.heard.clear()
    colme.simulate(algorithm="listener", agents=3, rounds=4, sigma=2, faults=faults)
    return Listener.heard[1:]


@pytest.mark.parametrize(
    ("style", "keys", "heard"),
    [
        ("huge", {}, [1e6, 1e9, 2, 3]),
        ("flipped", {}, [-1, -10, 2, 3]),
        ("shifted", {}, [1 + 6, 10 + 2 * 6, 2, 3]),
        ("shifted", {"field": "number", "size": -1}, [1 - 2, 10, 2, 3]),
        ("false-count", {}, [1, 10_000, 2000, 3000]),
        ("false-count", {"field": "total", "places": [1], "size": 4}, [1, 10, 8, 3]),
        # The others send 2 and 3, which have a mean of 2.5 and a deviation of 0.5.
        ("subtle", {}, [3.5, 10, 2, 3]),
    ],
)
def test_each_style_changes_what_it_says(style, keys, heard):
    assert heard_from_agent_0(lie(style, agents=[0], **keys))[-1] == heard


def test_a_lie_keeps_to_its_rounds():
    heard = heard_from_agent_0(lie("flipped", agents=[0], rounds=[2, 2]))
    assert [row[0] for row in heard] == [1, -1, 1]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lie("hug"), "Did you mean 'huge'"),
        ({"kind": "lie", "style": "huge"}, "needs either agents"),
        (lie("huge", agents=[20]), "names agent 20, but the agents are 0 to 19"),
        (lie("huge", share=1e-9), "strikes none of 20 agents"),
        (lie("huge", share=1.0), "no honest agent"),
        (lie("huge", "table"), "c-colme sends summary, value, degree, restart"),
        (lie("huge", "value", places=[1]), "names place 1, but value has 1"),
        (lie("huge", places=[0]), "give that field too"),
        (lie("huge", size=2), "has no size"),
        (lie("false-count", "value"), "strikes no count"),
        (lie("huge", "summary", places=[0]), "strikes only counts"),
    ],
)
def test_a_lie_that_would_do_nothing_is_refused(fault, message):
    with pytest.raises(colme.InputError, match=message):
        colme.simulate(algorithm="c-colme", agents=20, rounds=5, faults=[fault])


def test_the_errors_are_those_of_the_honest_agents():
    faults = [lie("shifted", "table", share=0.25), lie("false-count", share=0.25)]
    result = colme.simulate(agents=20, rounds=10, faults=faults)
    table = result.estimates
    assert len(liars_of(result)) == 5
    for metric, column in (("mse", "estimate"), ("mse_local", "local_mean")):
        errors = (table[column] - table["true_mean"])[table["liar"] == 0]
        assert result.metrics[metric][-1] == pytest.approx(np.mean(errors**2))
    assert "5 agents lied, so the errors are those of the 15 honest agents." in findings(result)


def test_liars_between_processes_give_the_bits_of_a_simulation():
    faults = [lie("subtle", agents=[1, 7]), lie("shifted", agents=[11])]
    settings = {"algorithm": "mix-colme", "agents": 12, "rounds": 15, "faults": faults}
    here, there = colme.simulate(**settings), colme.run(nodes=2, no_report=True, **settings)
    np.testing.assert_array_equal(here.estimates["estimate"], there.estimates["estimate"])
    np.testing.assert_allclose(here.metrics["mse"], there.metrics["mse"])
