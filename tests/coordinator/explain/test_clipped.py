"""Neighbours that are clipped again and again are named, and honest ones are not."""

import numpy as np
import pytest

import colme
from colme.coordinator.explain.agent import explain_results
from colme.deploy.prepare import prepare
from colme.deploy.simulate import simulate
from colme.settings.experiment import Experiment
from support.liars import liars_of, lie, named_in
from support.models import features_of, frame_of, linear_rows

RANDOM = np.random.default_rng(0)
SENSORS = RANDOM.normal(20, 1, (40, 1)) + RANDOM.normal(0, 3, (40, 40))
SENSORS[:4] = 32 + 1.8 * SENSORS[0], 100 * SENSORS[1] - 1980, [20.5] * 40, SENSORS[3] + 1e6


@pytest.mark.parametrize(
    ("algorithm", "field"), [("mix-colme", None), ("b-colme", "table"), ("c-colme", "value")]
)
def test_a_liar_is_named_and_odd_sensors_are_not(tmp_path, algorithm, field):
    streams = {f"s{number}": stream for number, stream in enumerate(SENSORS)}
    faults = [lie("huge", field, agents=[9])]
    settings = {"algorithm": algorithm, "robust": True, "no_report": True, "out": tmp_path}
    assert named_in(colme.simulate(data=streams, faults=faults, **settings)) == {9}


def test_a_models_liars_are_named(tmp_path):
    rows = linear_rows(RANDOM.normal(1, 0.2, (40, 2)), 6)
    table = {"data": frame_of(rows), "features": features_of(rows), "settle": 15}
    result = colme.simulate(faults=[lie("shifted")], no_report=True, out=tmp_path, **table)
    assert named_in(result) == liars_of(result)


def test_the_status_and_explain_name_a_liar_until_it_mends_its_ways(tmp_path):
    def run(last, out):
        faults = [lie("shifted", "table", agents=[3], rounds=[1, last])]
        settings = {"agents": 6, "means": [0], "rounds": 40, "robust": True, "no_report": True}
        seen = []
        job = prepare(Experiment(faults=faults, out=out, **settings))
        simulate(job, write=True, watch=seen.append)
        return seen[-1], explain_results(out, "a0"), explain_results(out, "a3")

    status, honest, liar = run(40, tmp_path / "always")
    assert [(each.agent, each.by) for each in status.clipped] == [("a3", 5)]
    assert "clipping a3" in status.line()
    assert (honest.clips, honest.clipped_by) == (["a3"], [])
    assert (liar.clips, liar.clipped_by) == ([], ["a0", "a1", "a2", "a4", "a5"])
    assert "it clips the messages of a3" in " ".join(honest.summary)
    assert "clipped again and again by a0, a1" in " ".join(liar.summary)

    status, honest, liar = run(25, tmp_path / "at first")
    assert not (status.clipped or honest.clips or liar.clipped_by)
