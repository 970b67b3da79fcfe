"""What a node is sent, and when it is refused for what it lacks."""

import json
from contextlib import closing

import pytest
from pydantic import BaseModel

import colme
from colme.coordinator.run.run import Run
from colme.coordinator.store.database import Database
from colme.deploy.prepare import prepare
from colme.protocol import settings as wire
from colme.protocol.control import Register
from colme.protocol.errors import RefusedError
from colme.settings import FEATURES, Experiment, Settings


@colme.register_algorithm("plain-plugin")
class Plain(colme.find_algorithm("local")):
    pass


@colme.register_algorithm("tuned-plugin")
class Tuned(Plain):
    class Options(BaseModel):
        gain: float = 0.5


def sent(features=(), algorithms=None, **settings):
    job = prepare(Experiment(agents=4, **settings))
    knows = [job.settings.algorithm] if algorithms is None else algorithms
    node = {"name": "n", "address": "n", "instance": "n", "agents": 4, "algorithms": knows}
    with closing(Database(None)) as database:
        run = Run(job, database, 0.0)
        run.register(Register(**node, features=list(features)), 0.0)
    return json.loads(run.orders[0][1].settings)


def test_a_built_in_is_sent_only_what_nodes_read():
    keys = sent(out="secret", means=[3, 4]).keys()
    assert {"epsilon", "test", "noise", "interval"} <= keys
    assert not keys & {"out", "means", "data", "options"}


def test_a_plugin_is_sent_every_key_that_its_node_knows():
    first = sent(algorithm="plain-plugin", means=[3, 4])
    assert len(first) == 49 and first["means"] == [[3], [4]] and "options" not in first
    assert sent(FEATURES, algorithm="plain-plugin").keys() == Settings.model_fields.keys()


def test_an_option_needs_its_feature_even_at_its_default():
    with pytest.raises(RefusedError, match="feature 'options'"):
        sent(algorithm="tuned-plugin")
    assert sent(FEATURES, algorithm="tuned-plugin")["options"] == {"gain": 0.5}


def test_a_setting_can_say_when_it_is_needed(monkeypatch):
    monkeypatch.setitem(wire.NEEDED_WHEN, "options", lambda settings: settings.rewire)
    assert sent()["rewire"] is False
    with pytest.raises(RefusedError, match="feature 'options'"):
        sent(rewire=True)


@pytest.mark.parametrize(
    ("algorithm", "advice"),
    [("c-colme", "upgrade.*--algorithm eb-colme"), ("plain-plugin", "--plugin")],
)
def test_a_missing_algorithm_gets_the_advice_that_fits(algorithm, advice):
    with pytest.raises(RefusedError, match=advice):
        sent(algorithms=["eb-colme"], algorithm=algorithm)


def test_a_node_ignores_keys_that_it_does_not_know():
    text = json.dumps(sent(epsilon=0.25) | {"from_the_future": 1})
    assert Settings.from_wire(text).epsilon == 0.25


def test_a_node_that_cannot_lie_is_refused_by_an_experiment_with_liars():
    with pytest.raises(RefusedError, match="feature 'lies'"):
        sent(FEATURES, faults=[{"kind": "lie", "style": "huge", "agents": [0]}])
