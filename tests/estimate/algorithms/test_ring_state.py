"""ColME's tables: with silent agents, across restarts, and against the machine's memory."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

import colme
from colme.deploy.prepare import prepare
from colme.estimate.algorithm import Setup, Summary
from colme.estimate.registry import find_algorithm
from colme.node.core.checkpoint import pack_checkpoint, unpack_checkpoint
from colme.node.io import memory
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment
from support.machines import eventually
from support.reference import Rules, in_ring, noisy_streams, summarise

AGENTS = 8
STREAMS = noisy_streams([[10 + 3.0 * (agent % 2)] for agent in range(AGENTS)], 30)
either = pytest.mark.parametrize("algorithm", ["colme", "s-colme"])


def settings_of(**options):
    return prepare(Experiment(**options)).settings


def start(algorithm):
    settings = settings_of(algorithm=algorithm, agents=AGENTS, degree=2, sigma=1)
    return find_algorithm(algorithm)(
        Setup(settings, np.arange(AGENTS), ~np.eye(AGENTS, dtype=bool))
    )


def summaries(rounds, heard=True):
    seen = [summarise(stream, max(rounds, 1)) for stream in STREAMS]
    count, mean = np.array([float(s.count) for s in seen]), np.array([s.mean for s in seen])
    return Summary(count * heard, (mean.T * heard).T, np.ones_like(mean))


def advance(agents, rounds, silent=lambda agent, t: False):
    for t in rounds:
        heard = np.array([t > 1 and not silent(agent, t) for agent in range(AGENTS)])
        inbox = SimpleNamespace(everyone=lambda t=t, heard=heard: (summaries(t - 1, heard), heard))
        estimate = agents.step(t, summaries(t), inbox).estimate
    return estimate


@either
def test_a_silent_agent_is_neither_updated_nor_excluded_for_it(algorithm):
    def silent(agent, t):
        return agent == 1 or (agent in (2, 3) and t > 3)

    agents = start(algorithm)
    estimate = advance(agents, range(1, 31), silent)
    expected, partners = in_ring(algorithm, STREAMS, 30, Rules(sigma=1, degree=2), silent=silent)
    np.testing.assert_allclose(estimate, expected, rtol=0, atol=1e-9)
    assert agents.partners().sum(axis=1).tolist() == partners
    assert agents.partners()[:, 1].sum() == AGENTS - 1
    assert not agents.partners()[0, 5]


@either
def test_a_checkpoint_holds_all_that_matters(algorithm):
    first, second = start(algorithm), start(algorithm)
    advance(first, range(1, 9))
    second.state.update(unpack_checkpoint(pack_checkpoint({"state": first.state}))["state"])
    expected, _ = in_ring(algorithm, STREAMS, 11, Rules(sigma=1, degree=2))
    np.testing.assert_allclose(advance(second, range(9, 12)), expected, rtol=0, atol=1e-9)


@either
def test_forgetting_starts_only_the_chosen_agents_afresh(algorithm):
    agents = start(algorithm)
    advance(agents, range(1, 31))
    agents.forget(np.arange(AGENTS) == 2)
    assert agents.partners().sum(axis=1).tolist() == [3, 3, 7, 3, 3, 3, 3, 3]
    estimate = advance(agents, [31], silent=lambda agent, t: True)
    assert estimate[2] == pytest.approx(summarise(STREAMS[2], 31).mean)


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "s-colme", "agents": 2000},
        {"algorithm": "colme", "agents": 2000, "oracle": True},
        {"algorithm": "colme", "agents": 500, "degree": 499, "test": "joint"},
        {"algorithm": "colme", "agents": 700, "means": "0:0,1:1", "estimate_sigma": True}
        | {"weighting": "aggressive"},
    ],
)
def test_the_memory_estimate_covers_a_run_closely(options):
    estimated = find_algorithm("colme").state_bytes(settings_of(**options), options["agents"])
    tracemalloc.start()
    try:
        colme.simulate(rounds=3, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert estimated / 2 < peak <= estimated


@pytest.mark.parametrize("launch", [colme.simulate, colme.run])
def test_a_run_that_cannot_fit_is_refused(launch):
    with pytest.raises(InputError, match=r"colme with 500,000 agents needs about [\d,.]+ GiB"):
        launch(algorithm="colme", agents=500_000)


def test_a_container_limit_and_checkpoints_count(tmp_path, monkeypatch):
    limit, settings = tmp_path / "memory.max", settings_of(algorithm="colme", agents=4000)
    monkeypatch.setattr("colme.system.resources.CONTAINER_LIMITS", [limit, tmp_path / "missing"])
    limit.write_text("max\n")
    memory.check_memory(settings, 4000)
    limit.write_text(f"{2**28}\n")
    memory.check_memory(settings, 1000)
    with pytest.raises(InputError, match=r"this machine has 0\.2"):
        memory.check_memory(settings, 4000)
    with pytest.raises(InputError, match="1,000 of 4,000 agents needs"):
        memory.check_memory(settings, 1000, checkpoints=True)


def test_a_node_refuses_tables_too_large_for_a_checkpoint(colme_cluster):
    cluster = colme_cluster(algorithm="colme", agents=6400, nodes=1)
    (node,) = cluster.nodes
    eventually(lambda: node.exit_status() is not None, "the node's exit", seconds=150)
    assert node.exit_status() == 2
    assert "--state holds at most 0.9" in node.logs()
