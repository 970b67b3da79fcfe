"""An algorithm's own options, from flags, files, keywords and sweeps."""

import math
from typing import Literal

import numpy as np
import pytest
from pydantic import BaseModel, field_validator

import colme
from colme.cli.options import load
from colme.coordinator.experiment.options import fill_options
from colme.deploy.prepare import prepare
from colme.settings.experiment import Experiment
from colme.settings.files import experiment_text
from colme.settings.loading import load_options
from colme.sweep.grid import lay_out, load_sweep


@colme.register_algorithm("dialled")
class Dialled(colme.find_algorithm("local")):
    class Options(BaseModel):
        step_size: float = 0.5
        label: str = ""
        weights: tuple[float, ...] = ()
        order: Literal[1, 2] = 1
        cap: float | None = 9


def options_of(*flags, path=None):
    experiment = load(Experiment, {"algorithm": "dialled", "options": flags}, path)
    return prepare(experiment).settings.options


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("step-size=1e-3", 0.001),
        ("label=1.50", "1.50"),
        ("label=7", "7"),
        ("label=a=b,c", "a=b,c"),
        ("weights=[1, 2]", [1, 2]),
        ("weights=1,2", [1, 2]),
        ("weights=3", [3]),
        ("order=2", 2),
        ("cap=null", None),
    ],
)
def test_a_flag_is_read_as_its_option_needs(flag, value):
    assert options_of(flag)[flag.partition("=")[0].replace("-", "_")] == value


def test_flags_add_to_the_file_and_defaults_are_stored(tmp_path):
    (file := tmp_path / "e.toml").write_text("[options]\nstep_size = 2\norder = 2")
    expected = {"step_size": 3, "label": "", "weights": [], "order": 2, "cap": 9}
    assert options_of("step-size=3", path=file) == expected


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("stepsize=1", "no option 'stepsize'. Did you mean step_size.*label, weights"),
        ("order=3", "order=3 of dialled.*1 or 2.*label, weights"),
        ("order", "KEY=VALUE"),
    ],
)
def test_a_wrong_option_names_itself_and_the_valid_ones(flag, words):
    with pytest.raises(colme.InputError, match=words):
        options_of(flag)


def test_a_built_in_has_none():
    with pytest.raises(colme.InputError, match=r"b-colme has no option 'x'\. It has none"):
        colme.simulate(options={"x": 1})


def test_python_values_survive_a_launchers_file(tmp_path):
    given = {"weights": np.arange(2), "cap": None, "step_size": math.inf}
    experiment = Experiment(algorithm="dialled", options=given)
    (file := tmp_path / "e.toml").write_text(
        experiment_text(prepare(experiment).settings.flat(exclude_none=True))
    )
    options = Dialled.Options(**options_of(path=file))
    assert (options.weights, options.cap, options.step_size) == ((0, 1), None, math.inf)


def test_a_validator_is_not_applied_twice():
    class Percent(BaseModel):
        share: float

        @field_validator("share")
        @classmethod
        def scale(cls, value):
            return value / 100

    assert Percent(**fill_options("x", Percent, {"share": 50})).share == 0.5


def test_a_sweep_varies_options_from_flags_and_files(tmp_path):
    (file := tmp_path / "s.toml").write_text(
        'algorithm = "dialled"\n[options]\ncap = 1\n[vary]\noption.order = [1, 2]'
    )
    points = lay_out(load_sweep(file, {}, ["option.weights=[1,2],[3]"]))
    varied = [(p.varied["option.order"], p.varied["option.weights"]) for p in points]
    assert varied == [("1", "1,2"), ("1", "3"), ("2", "1,2"), ("2", "3")]
    assert len({point.name for point in points}) == 4
    assert points[-1].experiment.options == {"cap": 1, "order": 2, "weights": [3]}
    assert len(lay_out(load_sweep(file, {"options": ("order=2",)}, []))) == 1
    with pytest.raises(colme.InputError, match="--option order fixes"):
        load_sweep(file, {"options": ("order=2",)}, ["option.order=1,2"])


def test_an_algorithm_without_the_option_is_the_baseline_of_a_sweep():
    vary = ["algorithm=local,dialled", "option.order=1,2"]
    points = lay_out(load_sweep(None, {"options": ("cap=2",)}, vary))
    assert [p.experiment.options for p in points] == [{}, *({"cap": 2, "order": n} for n in (1, 2))]
    with pytest.raises(colme.InputError, match="no option 'typo'"):
        lay_out(load_sweep(None, {"options": ("typo=2",)}, vary))


def test_an_option_with_no_value_names_the_flag_as_it_is_typed():
    with pytest.raises(colme.InputError, match=r"^--option must be written as KEY=VALUE"):
        load_options(Experiment, None, {"options": ("keep",)})
