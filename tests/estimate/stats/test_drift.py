import numpy as np
import pytest

from colme.estimate.drift import DriftDetector
from colme.settings.experiment import Settings


def detector_for(agents, dimensions=1):
    settings = Settings(
        algorithm="local",
        agents=agents,
        degree=0,
        depth=1,
        dimensions=dimensions,
        drift=True,
        interval=0,
    )
    return DriftDetector(settings, agents)


def first_alarms(samples, detector=None):
    """For samples by round and agent, each agent's first alarming round, or infinity."""
    samples = np.atleast_3d(samples).astype(float)
    detector = detector or detector_for(*samples.shape[1:])
    everyone = np.arange(samples.shape[1])
    alarms = np.array([detector.observe(everyone, values) for values in samples])
    return np.where(alarms.any(axis=0), alarms.argmax(axis=0), np.inf)


def stepping(noise, at, size):
    noise[at:] += size
    return noise


def correlated(random, shape):
    samples = random.normal(size=shape)
    for index in range(1, len(samples)):
        samples[index] += 0.8 * samples[index - 1]
    return samples


STEADY = {
    "normal": lambda random, shape: random.normal(size=shape),
    "heavy tails": lambda random, shape: random.standard_t(2, shape),
    "skewed": lambda random, shape: random.lognormal(0, 1.5, shape),
    "one outlier": lambda random, shape: random.normal(size=shape) + 1e9 * np.eye(*shape),
    "zeros and ones": lambda random, shape: random.random(shape) < np.geomspace(1e-3, 0.5, 300),
    "correlated": correlated,
}


@pytest.mark.parametrize("kind", STEADY)
def test_steady_streams_rarely_alarm(kind):
    alarms = first_alarms(STEADY[kind](np.random.default_rng(1), (1500, 300)))
    assert np.isfinite(alarms).mean() < 0.01


def test_a_constant_stream_never_alarms():
    assert np.isinf(first_alarms(np.tile([0, 0.1, -1e9, 1e50], (500, 1)))).all()


@pytest.mark.parametrize("size", [0.5, -0.5])
def test_half_a_deviation_is_noticed(size):
    noise = np.random.default_rng(2).normal(size=(1800, 200))
    delays = first_alarms(stepping(noise, 1000, size)) - 1000
    assert delays.min() > 0
    assert np.median(delays) < 250
    assert np.isfinite(delays).mean() > 0.98


@pytest.mark.parametrize("at", [20, 100, 1000])
@pytest.mark.parametrize("size", [1e-9, 1, -1e9])
def test_a_constant_stream_that_steps_alarms(at, size):
    (alarm,) = first_alarms(stepping(np.full((at + 40, 1), 3.0), at, size))
    assert at < alarm < at + 40


def test_one_changed_coordinate_is_enough():
    samples = np.random.default_rng(3).normal(size=(300, 20, 4))
    samples[200:, :10, 2] += 3
    alarms = first_alarms(samples)
    assert ((alarms[:10] > 200) & (alarms[:10] < 260)).all()
    assert np.isinf(alarms[10:]).all()


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e9, 0), (1, 1e9)])
def test_units_do_not_matter(scale, offset):
    samples = stepping(np.random.default_rng(4).normal(size=(400, 20)), 200, 2)
    expected = first_alarms(samples)
    assert np.isfinite(expected).all()
    assert (first_alarms(samples * scale + offset) == expected).all()


def test_agents_are_watched_apart():
    samples = stepping(np.random.default_rng(5).normal(size=(200, 3)), 100, 5)
    detector = detector_for(3)
    alone = [detector.observe(np.array([1]), row[None, 1:2])[0] for row in samples]
    assert alone.index(True) == first_alarms(samples)[1]
    assert not any(values[[0, 2]].any() for values in detector.state.values())


def test_an_agent_that_forgot_is_like_a_new_one():
    samples = stepping(np.random.default_rng(6).normal(size=(200, 5)), 100, 5)
    detector = detector_for(5)
    expected = first_alarms(samples, detector)
    detector.forget(np.ones(5, bool))
    assert np.isfinite(expected).all()
    assert (first_alarms(samples, detector) == expected).all()
