"""Learners: who averages with whom, and what a user's slips come to."""

import numpy as np
import pytest

import colme
from colme.coordinator.explain.agent import explain_results
from support.models import Fleet, Line, features_of, frame_of, linear_rows

OPPOSITE = np.outer([1, -1] * 10, [1, 1, -1, 0.5])
TRAIN, TEST = linear_rows(OPPOSITE, 12), linear_rows(OPPOSITE, 50, seed=1)


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setattr("colme.estimate.registry._registered", {})
    colme.register_learner("line")(Line)


def test_agents_average_with_their_kind_and_say_why(tmp_path):
    settings = {"model": "line", "features": features_of(TRAIN), "settle": 10, "no_report": True}
    colme.simulate(data=frame_of(TRAIN), out=tmp_path, **settings)
    found = colme.predict(tmp_path, test := frame_of(TEST))
    assert np.mean((found["prediction"] - test["value"]) ** 2) < 1.15
    assert np.mean((found["prediction_local"] - test["value"]) ** 2) > 1.3
    assert colme.learner_of(tmp_path, "a1").slopes == pytest.approx(OPPOSITE[1], abs=0.4)
    verdicts = explain_results(tmp_path, "a0").verdicts
    assert len(verdicts) == 10
    trusted = [int(verdict.peer[1:]) for verdict in verdicts if verdict.weight]
    assert trusted
    assert not any(peer % 2 for peer in trusted)


def test_a_false_model_behind_an_honest_probe_costs_little():
    fleet = Fleet("line", 20, features=features_of(TRAIN))
    fleet.tamper = lambda name, rows: rows + 1e20 * (name == "model") * (np.c_[: len(rows)] == 0)
    assert fleet.learn(TRAIN, settle=10).errors(TEST, slice(1, None))[0] < 1.3


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"loss": lambda self, x, y: 0.5}, "loss must give a number for each"),
        ({"train": lambda self, x, y: self.slopes.fill(np.nan)}, "has diverged"),
        ({"get_arrays": lambda self: [np.zeros(2**20 + 1)]}, "1,048,577 parameters"),
    ],
)
def test_a_slip_in_a_learner_is_named(methods, message):
    colme.register_learner("slip")(type("Slip", (Line,), methods))
    with pytest.raises(colme.ColmeError, match=message):
        colme.simulate(data=frame_of(TRAIN[:3]), features=features_of(TRAIN), model="slip")
