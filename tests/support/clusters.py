"""Questions that tests ask of a running cluster and its results."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import colme


def rounds_of(status, members):
    rounds = {node["name"]: node["round"] for node in status["nodes"]}
    return [rounds[member.name] for member in members]


def given_up_by(status, member):
    """The names of the peers that `member` takes for dead."""
    peers = next(node["peers"] for node in status["nodes"] if node["name"] == member.name)
    return {name for name, health in peers.items() if health == "dead"}


def are_parted(status, side, other_side):
    """Whether each side takes the other for dead, and nobody else."""
    return all(
        given_up_by(status, member) == {stranger.name for stranger in strangers}
        for members, strangers in ((side, other_side), (other_side, side))
        for member in members
    )


def is_whole(status):
    return all(node["state"] == "alive" and not node["peers"] for node in status["nodes"])


def assert_same_as_simulated(result, **settings):
    expected = colme.simulate(**settings)
    assert result.status == "complete"
    assert_array_equal(result.estimates["agent"], expected.estimates["agent"])
    for column in ("samples", "local_mean", "estimate", "live_links"):
        assert_allclose(result.estimates[column], expected.estimates[column], rtol=0, atol=1e-9)
    for column in ("agents", "mse", "wrong_links"):
        assert_allclose(result.metrics[column], expected.metrics[column], rtol=0, atol=1e-9)


def assert_each_sample_counted_once(result):
    """Against undisturbed runs to the same rounds, which differ if the run was stopped."""
    settings = result.summary["settings"]
    streams = {name: settings[name] for name in ("agents", "means", "seed", "sigma")}
    counts = result.estimates["samples"]
    for rounds in np.unique(counts):
        alone = colme.simulate(algorithm="local", rounds=int(rounds), **streams).estimates
        same = counts == rounds
        for column in (name for name in alone if name.startswith("local_mean")):
            assert_allclose(result.estimates[column][same], alone[column][same], rtol=0, atol=1e-9)
