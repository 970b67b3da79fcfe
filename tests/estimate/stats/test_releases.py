"""Blocks, their noise, and what a summary says of it."""

import numpy as np
import pytest

from colme.estimate.release import laplace
from colme.estimate.release.private import Private
from colme.estimate.samples import Samples
from colme.protocol.control import Promise
from colme.protocol.readings import Readings
from colme.settings.experiment import Settings


def private(hosted=1, epsilon=1e6, valid="0:1", for_prior=False, **given):
    filled = {"algorithm": "local", "agents": hosted, "degree": 0, "depth": 2, "interval": 0}
    settings = Settings(**filled | {"dimensions": 1, "drift": False} | given)
    promise = Promise(epsilon=epsilon, valid=valid)
    releases = Private(settings, promise, np.arange(hosted), for_prior=for_prior)
    return releases, Samples(settings, hosted, for_prior=True, release=releases)


def test_blocks_double_from_one_sample_and_take_in_what_comes_at_once():
    releases, samples = private()
    counts = []
    for round_number, size in enumerate([1] * 8 + [20, 27, 1]):
        samples.add(Readings.of(0, np.ones((size, 1))))
        releases.advance(round_number, None)
        counts.append(releases.summary().count[0])
    assert counts == [1, 1, 3, 3, 3, 3, 7, 7, 28, 28, 28]


def test_samples_are_clamped_and_none_is_set_aside():
    releases, samples = private(valid="-10:1000", for_prior=True)
    samples.add(Readings.of(0, np.array([[1.0], [1.1], [0.9], [1], [1], [1e9], [-1e9], [5]])))
    releases.advance(1, None)
    for summary in (releases.reported(), releases.summary(), samples.summary()):
        assert (summary.count[0], summary.mean[0, 0]) == (8, pytest.approx(125, abs=1e-2))


@pytest.mark.parametrize("for_prior", [False, True])
def test_released_means_are_unbiased_and_as_uncertain_as_they_say(for_prior):
    hosted, rng = 20_000, np.random.default_rng(0)
    releases, samples = private(hosted, 2.0, "0:1,10:30", for_prior, dimensions=2, sigma=0.3)
    for round_number in range(7):
        values = np.array([0.3, 11]) + rng.choice([-0.3, 0.3], (hosted, 2))
        samples.add(Readings(np.arange(hosted), values))
        releases.advance(round_number, None)
    summary = releases.summary()
    variance = summary.deviation[0] ** 2 / 7
    assert (np.abs(summary.mean.mean(axis=0) - [0.3, 11]) < 4 * np.sqrt(variance / hosted)).all()
    assert summary.mean.var(axis=0) == pytest.approx(variance, rel=0.05)
    # Three blocks, and each coordinate has half of ε.
    plain = (7 * 0.09 + 3 * 2 * np.array([1, 20]) ** 2) / 49
    assert (variance < 0.9 * plain).all() if for_prior else variance == pytest.approx(plain)


def test_a_change_shows_in_released_sums_and_a_steady_stream_does_not():
    hosted, rng = 200, np.random.default_rng(0)
    releases, _ = private(hosted, 1.0, drift=True)
    moves, alarms = np.arange(hosted) < 20, np.zeros(hosted, bool)
    for block in range(10):
        rates = np.where(moves & (block == 9), 0.8, 0.3)
        for agent, rate in enumerate(rates):
            releases.apply(Readings.of(agent, rng.binomial(1, rate, (2**block, 1))))
        if (changed := releases.advance(block, None)) is not None:
            alarms |= changed
    assert (alarms == moves).all()
    assert (releases.summary().count == np.where(moves, 0, 1023)).all()


@pytest.mark.parametrize(
    "sampler", [laplace.secure_laplace, lambda s: laplace.seeded_laplace(s, 0)]
)
def test_noise_has_the_odds_of_the_discrete_laplace(sampler):
    """The margin is over six standard errors."""
    draws = sampler(2.0)(np.full((10_000, 2), 100), np.arange(10_000), 1) - 100
    steps, decay = np.arange(-4, 5), np.exp(-1 / 2)
    expected = (1 - decay) / (1 + decay) * decay ** np.abs(steps)
    assert (draws.reshape(-1, 1) == steps).mean(axis=0) == pytest.approx(expected, abs=0.02)


def test_live_noise_does_not_come_from_the_seed():
    def first_release(**settings):
        releases, samples = private(4, 1.0, seed=3, **settings)
        samples.add(Readings(np.arange(4), np.zeros((4, 1))))
        releases.advance(1, None)
        return releases.summary().mean.tolist()

    assert first_release() == first_release()
    assert first_release(live=True) != first_release(live=True)
