"""What a node is sent, and when it is refused for what it lacks."""

import json
from contextlib import closing

import pytest
from pydantic import BaseModel

import colme
from colme.coordinator.run.run import Run
from colme.coordinator.store.database import Database
from colme.deploy.prepare import prepare
from colme.protocol.control import Register
from colme.protocol.errors import RefusedError
from colme.settings.experiment import Experiment


@colme.register_algorithm("plain-plugin")
class Plain(colme.find_algorithm("local")):
    pass


@colme.register_algorithm("tuned-plugin")
class Tuned(Plain):
    class Options(BaseModel):
        gain: float = 0.5


def sent(algorithms=None, **settings):
    job = prepare(Experiment(agents=4, **settings))
    knows = [job.settings.algorithm] if algorithms is None else algorithms
    node = {"name": "n", "address": "n", "instance": "n", "agents": 4, "algorithms": knows}
    with closing(Database(None)) as database:
        run = Run(job, database, 0.0)
        run.register(Register(**node), 0.0)
    return json.loads(run.orders[0][1].settings)


def test_a_built_in_is_sent_only_what_nodes_read():
    keys = sent(out="secret", means=[3, 4]).keys()
    assert {"epsilon", "test", "noise", "interval"} <= keys
    assert not keys & {"out", "means", "data"}


def test_a_plugin_is_sent_every_key():
    assert sent(algorithm="plain-plugin").keys() == Experiment.model_fields.keys()
    assert sent(algorithm="tuned-plugin")["options"] == {"gain": 0.5}


def test_a_node_that_lacks_the_plugin_is_told_so():
    with pytest.raises(RefusedError, match="--plugin"):
        sent(algorithms=["eb-colme"], algorithm="plain-plugin")
