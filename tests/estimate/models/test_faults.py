"""Models under [[faults]], on the virtual cluster."""

import contextlib
import random

import pytest

import colme
from colme.coordinator.folder import collect_result
from colme.deploy.prepare import prepare
from colme.settings.experiment import Experiment
from support.models import Line, frame_of, linear_rows
from support.virtual_cluster import Cluster
from support.virtual_network import Network

FAULTS = [
    {"kind": "delay", "seconds": 0.1, "jitter": 0.1},
    {"kind": "loss", "rate": 0.3},
    {"kind": "partition", "nodes": [0], "rounds": [5, 15]},
]


@pytest.mark.parametrize("model", ["linear", "line"])
def test_models_are_learnt_through_delay_loss_and_a_partition(model, tmp_path, monkeypatch):
    monkeypatch.setattr("colme.estimate.registry._registered", {})
    colme.register_learner("line")(Line)
    table = frame_of(linear_rows([[2, -1]] * 6, 30, noise=0.1))
    table.to_csv(tmp_path / "rows.csv", index=False)
    rows = {"data": tmp_path / "rows.csv", "features": ["x0", "x1"], "model": model}
    pace = {"degree": 3, "interval": 0.25, "peer_timeout": 2}
    job = prepare(Experiment(**rows, **pace, faults=FAULTS))
    with contextlib.closing(Cluster(job, Network(random.Random(0), 1e-4))) as cluster:
        for name in "012":
            cluster.start_node(name, 2, durable=False)
        cluster.clock.run(1000, lambda: cluster.coordinator.run.is_over)
        result = collect_result(cluster.coordinator.run, None)
    assert result.estimates["samples"].tolist() == [30] * 6
    found = colme.predict(result, table[::30].assign(x0=1, x1=-1))
    assert found["prediction"] == pytest.approx([3] * 6, abs=0.1)
