import pytest

from colme import InputError
from colme.deploy.prepare import allow_for_crowding, prepare, prepare_to_deploy
from colme.settings.experiment import Experiment


@pytest.mark.parametrize(
    ("processes_a_core", "asked", "seconds"),
    [(16, {}, 10), (128, {}, 80), (128, {"peer_timeout": 3}, 3), (128, {"peer_timeout": 10}, 10)],
)
def test_crowded_processes_wait_longer_unless_told_otherwise(processes_a_core, asked, seconds):
    job = allow_for_crowding(prepare(Experiment(**asked)), processes_a_core)
    assert job.settings.peer_timeout == seconds


@pytest.mark.parametrize(("agents_a_core", "seconds"), [(50_000, 10), (500_000, 100)])
def test_nodes_with_very_many_agents_wait_longer(agents_a_core, seconds):
    job = allow_for_crowding(prepare(Experiment()), 1, agents_a_core)
    assert job.settings.peer_timeout == seconds


def test_a_private_experiment_says_that_it_protects_nothing_and_is_not_deployed(caplog):
    private = {"privacy": 1, "valid": "-9:9"}
    prepare_to_deploy(Experiment(**private, live=True))
    assert not caplog.text
    prepare(Experiment(**private))
    assert "--privacy protects nothing" in caplog.text
    with pytest.raises(InputError, match=r"protects nothing.*--live"):
        prepare_to_deploy(Experiment(**private))
