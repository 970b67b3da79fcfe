"""A slip in a user's algorithm or settings never passes for a result."""

import csv
import logging

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import colme
from colme.cli.main import colme as root_command
from colme.estimate import registry
from colme.results.comparison import gather
from colme.results.findings import findings

SMALL = {"agents": 12, "rounds": 30}


@pytest.fixture
def define(monkeypatch):
    """Register an algorithm named "mine" with this step, for one test."""
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))

    def define(step, fields=()):
        registry._registered.pop("mine", None)
        members = {
            "step": lambda self, number, own, inbox: colme.Step(*step(self, number, own, inbox)),
            "fields": lambda self: fields,
            "initial_state": lambda self: {"y": np.zeros((len(self.setup.ids), 1))},
        }
        colme.register_algorithm("mine")(type("Mine", (colme.Algorithm,), members))

    return define


def test_arrays_changed_in_place_change_no_metric(define):
    def step(self, number, own, inbox):
        self.state["y"][:] = own.mean
        own.mean += 1
        return self.state["y"], {}

    define(step)
    ours, alone = (colme.simulate(algorithm=name, **SMALL).metrics for name in ("mine", "local"))
    assert_array_equal(ours["mse"], alone["mse"])
    assert_array_equal(ours["mse_local"], alone["mse"])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda own, inbox: (own.count, {"y": own.mean}), r"estimate has shape \(12,\)"),
        (lambda own, inbox: (own.mean, {}), r"the fields are \['y'\]"),
        (lambda own, inbox: (own.mean, {"y": own.count}), r"'y' has shape \(12,\)"),
        (lambda own, inbox: (inbox.received("z"), {}), "no field is named 'z'"),
        (lambda own, inbox: (own.mean, {"y": own.count[:, None]}), r"\[3.0\] in round 3, outside"),
    ],
)
def test_a_slip_is_named(define, step, message):
    define(lambda self, number, own, inbox: step(own, inbox), [colme.Field("y", 1, 0, 2)])
    with pytest.raises(ValueError, match=message):
        colme.simulate(algorithm="mine", **SMALL)


def test_estimates_that_turn_to_nan_are_told_of(define):
    define(lambda self, number, own, inbox: (own.mean * (np.nan if number > 4 else 1), {}))
    told = " ".join(findings(colme.simulate(algorithm="mine", **SMALL)))
    assert "From round 5 some estimates were NaN or infinite. At the end 100% were wrong" in told


def test_two_versions_of_an_algorithm_are_two_lines(define, tmp_path):
    results = []
    for name, shift in (("old", 0), ("new", 1)):
        define(lambda self, number, own, inbox, shift=shift: (own.mean + shift, {}))
        results.append(
            colme.simulate(algorithm="mine", out=tmp_path / name, no_report=True, **SMALL)
        )
    assert [series.label for series in gather(results)] == ["mine", "mine (new)"]


def test_a_crash_does_not_stop_a_sweep(define, tmp_path, monkeypatch):
    monkeypatch.setattr("colme.cli.sweep.prepare_process", lambda: None)
    monkeypatch.setattr("colme.cli.options.configure_logging", lambda *options: None)
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    define(lambda self, number, own, inbox: 1 / 0)
    flags = ["--rounds=5", "--vary=algorithm=mine,local", "--no-report", f"--out={tmp_path}"]
    assert CliRunner().invoke(root_command, ["sweep", *flags]).exit_code == 1
    with (tmp_path / "sweep.csv").open() as table:
        assert [row["status"] for row in csv.DictReader(table)] == ["failed", "complete"]


def test_a_class_or_a_change_that_never_comes_is_told_of():
    result = colme.simulate(shares=[0.999, 0.001], change_round=500, **SMALL)
    empty, late = result.summary["warnings"]
    assert "0.001 is too small" in empty
    assert "after the last round, 30" in late
