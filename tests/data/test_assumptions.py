import numpy as np
import pytest

import colme
from colme.data.assumptions import warnings_for
from colme.data.streams import streams_from
from colme.settings.experiment import Experiment

SHAPE = (20, 300)


@pytest.fixture
def random():
    return np.random.default_rng(3)


def warn(data, sigma=None, **keywords):
    return warnings_for(streams_from(data, Experiment()), sigma, **keywords)


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (2, 25), SHAPE])
def test_gaussian_streams_with_far_apart_means_are_quiet(random, shape):
    for _ in range(30):
        assert warn(random.normal(size=shape) + 1e9 * np.arange(shape[0])[:, None], 1.0) == []


def test_other_ordinary_noise_is_quiet(random):
    assert warn(random.random(SHAPE) < 0.02) == []
    assert warn(random.exponential(size=SHAPE)) == []
    assert warn(np.full(SHAPE, 0.1), 1e-9) == []


@pytest.mark.parametrize("length", [30, 300])
def test_correlation_in_time(random, length):
    walks = random.normal(size=(20, length)).cumsum(axis=1)
    (warning,) = warn(walks)
    assert "correlated in time" in warning
    assert warn(walks, resampled=True) == []


def test_heavy_tails_name_their_coordinate(random):
    (warning,) = warn(np.dstack([random.normal(size=SHAPE), random.standard_t(2, SHAPE)]))
    assert "'value_2' have very heavy tails" in warning


def test_a_sigma_far_below_the_measured_one(random):
    (warning,) = warn(random.normal(0, 5, SHAPE), 1.0)
    assert "far above --sigma 1" in warning
    assert warn(random.normal(0, 5, SHAPE), 50.0) == []


def test_a_short_stream(random):
    data = {"brief": [0.0], **dict(enumerate(random.normal(size=SHAPE)))}
    (warning,) = warn(data)
    assert "1 agent: 'brief'" in warning
    assert warn(data, resampled=True) == []


def test_an_algorithm_that_cuts_nothing_is_not_warned_of_cuts(random, caplog):
    data = {"brief": [0.0], **dict(enumerate(random.standard_t(2, SHAPE)))}
    colme.simulate(data=data, sigma=0.1, rounds=2)
    told = " ".join(caplog.messages)
    assert "heavy tails" in told and "far above --sigma" in told
    assert "link" not in told.lower() and "--width" not in told


@pytest.mark.parametrize(
    ("spike", "settings", "warned"),
    [
        (30, {}, False),  # It moves the mean by 0.1, and the standard error is 0.058.
        (39, {}, True),
        (39, {"valid": "-5:5"}, False),
        (9000, {}, False),  # It is set aside as a glitch.
        (9000, {"algorithm": "local"}, True),
    ],
)
def test_with_no_cuts_heavy_tails_are_told_only_where_a_sample_sways_a_mean(
    spike, settings, warned
):
    data = {"calm": [1, -1] * 150, "spiky": [*[1, -1] * 149, 0, spike]}
    told = str(colme.simulate(data=data, rounds=1, **settings).summary["warnings"])
    assert ("heavy tails" in told) == warned
    assert (
        f"a single {spike} moves the mean of 'spiky' from 0 to {spike / 300:g}" in told
    ) == warned
