import pytest

from colme.deploy.prepare import prepare
from colme.deploy.remote.fleet import nodes_per_host
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment


def share(agents, nodes, fixed, cores):
    settings = prepare(Experiment(algorithm="local", agents=agents, nodes=nodes)).settings
    return nodes_per_host(settings, fixed, cores)


@pytest.mark.parametrize(
    ("agents", "nodes", "fixed", "cores", "expected"),
    [
        (12, None, [None, None], [2, 4], [4, 8]),
        (1000, None, [None, None], [2, 16], [2, 16]),
        (1000, None, [3, None], [64, 8], [3, 8]),
        (1000, 3, [None, None, None], [1, 1, 64], [1, 1, 1]),
        (1000, 5, [1, None], [8, 8], [1, 4]),
        (32, None, [2, 1], [8, 8], [2, 1]),
        (2, None, [None, None, None], [8, 8, 8], [1, 1, 0]),
        (100, None, [None, None], [128, 128], [50, 50]),
    ],
)
def test_nodes_go_where_the_cores_are(agents, nodes, fixed, cores, expected):
    assert share(agents, nodes, fixed, cores) == expected


@pytest.mark.parametrize(
    ("nodes", "fixed", "message"),
    [
        (None, [6, 6], "12 nodes, and there are only 10 agents"),
        (3, [2, 2], "--nodes is 3, but the list of hosts asks for 4"),
        (5, [2, 2], "--nodes is 5"),
        (11, [None, None], "more than the 10 agents"),
    ],
)
def test_contradictions_are_refused(nodes, fixed, message):
    with pytest.raises(InputError, match=message):
        share(10, nodes, fixed, [4, 4])
