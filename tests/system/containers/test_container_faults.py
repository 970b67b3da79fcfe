"""Faults on a real network, between containers of a generated project."""

import pytest
from numpy.testing import assert_allclose

from colme.testing.cluster import ClusterError
from colme.testing.containers import docker
from support.clusters import are_parted, assert_each_sample_counted_once, is_whole, rounds_of

pytestmark = [pytest.mark.containers, pytest.mark.timeout(1500), pytest.mark.xdist_group("compose")]

# Everyone is everyone's neighbour, and no link should ever be cut.
ONE_CLASS = {"means": [5], "delta": 1e-6, "interval": 0.05, "peer_timeout": 2, "no_report": True}


def stop_after(cluster, more_rounds):
    status = cluster.wait_for(is_whole, "every link to be up")
    reached = max(rounds_of(status, cluster.nodes)) + more_rounds
    cluster.wait_for(
        lambda now: is_whole(now) and min(rounds_of(now, cluster.nodes)) >= reached,
        f"every node to reach round {reached}",
    )
    assert cluster.coordinator.stop() == 0
    return cluster.result(), reached


def assert_nothing_was_lost(result, reached):
    agents = result.summary["settings"]["agents"]
    assert result.summary["missing_nodes"] == []
    assert min(result.estimates["samples"]) >= reached
    assert_each_sample_counted_once(result)
    assert list(result.estimates["live_links"]) == [agents - 1] * agents
    assert list(result.metrics["agents"][:reached]) == [agents] * reached


@pytest.mark.parametrize(("algorithm", "extra"), [("b-colme", {"depth": 1}), ("c-colme", {})])
def test_a_partition_heals_with_its_sides_at_different_rounds(colme_cluster, algorithm, extra):
    cluster = colme_cluster(
        containers=True, algorithm=algorithm, agents=5, rounds=100_000, **ONE_CLASS, **extra
    )
    few, many = cluster.nodes[:2], cluster.nodes[2:]
    cluster.wait_for_round(10)

    cluster.partition(few)
    status = cluster.wait_for(lambda now: are_parted(now, few, many), "the sides to part")
    cluster.wait_for_round(max(rounds_of(status, cluster.nodes)) + 10)
    for node in few:
        node.pause()
    cluster.wait_for(
        lambda now: min(rounds_of(now, many)) > max(rounds_of(now, few)) + 100, "a lead"
    )
    cluster.heal()
    for node in few:
        node.resume()
    cluster.wait_for(
        lambda now: is_whole(now) and max(node["lag"] for node in now["nodes"]) < 30,
        "the side behind to catch up",
    )

    result, reached = stop_after(cluster, 60)
    assert_nothing_was_lost(result, reached)
    if algorithm == "b-colme":  # One hop reaches all, so each estimate is the mean of all samples.
        pooled = result.estimates["local_mean"].mean()
        assert_allclose(result.estimates["estimate"], pooled, atol=0.02)


def test_a_rolling_restart_of_every_node(colme_cluster):
    cluster = colme_cluster(containers=True, agents=4, rounds=100_000, **ONE_CLASS)
    cluster.wait_for_round(10)

    for number, node in enumerate(cluster.nodes):
        if number % 2:
            node.kill()
        else:
            assert node.stop() == 0
        others = [other for other in cluster.nodes if other is not node]
        reached = max(rounds_of(cluster.status(), others)) + 10
        cluster.wait_for(lambda now, r=reached, o=others: min(rounds_of(now, o)) > r, "the others")
        node.start()
        cluster.wait_for(
            lambda now, r=reached, n=node: is_whole(now) and rounds_of(now, [n])[0] > r,
            f"{node.name} to rejoin",
        )

    result, reached = stop_after(cluster, 20)
    assert result.summary["nodes"] == 4
    assert_nothing_was_lost(result, reached)


def test_a_container_left_on_the_network_fails_the_test(colme_cluster, colme_image):
    cluster = colme_cluster(containers=True, agents=1, rounds=100_000, **ONE_CLASS)
    name = f"{cluster.project}-forgotten"
    options = [f"--name={name}", f"--network={cluster.network}", "--entrypoint=sleep"]
    docker("run", "--detach", *options, colme_image, "600")
    try:
        with pytest.raises(ClusterError, match=f"left behind in Docker: {name}$"):
            colme_cluster.close()
    finally:
        docker("rm", "--force", name)
