"""The watch for drift that mix-colme uses, on streams that are not independent."""

import numpy as np
import pytest

from colme.estimate.steps import StepDetector
from colme.protocol.readings import Readings
from support.screened import given, samples_for

TIMES = np.arange(900)[:, None]
SHAPE = (len(TIMES), 40)


def first_alarms(streams):
    detector = StepDetector(streams.shape[1], 1)
    alarms = [detector.first_alarm(i, stream[:, None]) for i, stream in enumerate(1.0 * streams.T)]
    return np.array([np.inf if alarm is None else alarm for alarm in alarms])


def waves(random, period):
    return 3 * np.sin(2 * np.pi * (TIMES / period + random.random(SHAPE[1])))


def correlated(random):
    samples = random.normal(size=SHAPE)
    for index in range(1, len(samples)):
        samples[index] += 0.8 * samples[index - 1]
    return samples


STEADY = {
    "normal": lambda random: random.normal(size=SHAPE),
    "heavy tails": lambda random: random.standard_t(2, SHAPE),
    "rare events": lambda random: random.random(SHAPE) < np.geomspace(1e-3, 0.5, SHAPE[1]),
    "constant": lambda random: np.ones(SHAPE) * random.lognormal(0, 20, SHAPE[1]),
    "correlated": correlated,
    "hourly boiler": lambda random: 30 * (waves(random, 24) > 2) + random.exponential(1, SHAPE),
    "a day of 96": lambda random: waves(random, 96) + random.normal(size=SHAPE),
    "a day of 288": lambda random: waves(random, 288) + random.normal(size=SHAPE),
}


@pytest.mark.parametrize("kind", STEADY)
def test_steady_and_cyclic_streams_keep_their_samples(kind):
    assert np.isfinite(first_alarms(STEADY[kind](np.random.default_rng(0)))).sum() <= 1


@pytest.mark.parametrize(
    ("kind", "size", "within"),
    [
        ("normal", 0.5, 200),
        ("normal", -1.5, 37),
        ("constant", 1e-3, 20),
        ("correlated", 30, 60),
        ("hourly boiler", 60, 100),
        ("a day of 96", 20, 100),
    ],
)
def test_a_step_is_noticed_in_any_of_them(kind, size, within):
    streams = STEADY[kind](np.random.default_rng(1)) + size * (TIMES >= 500)
    assert 0 < np.median(first_alarms(streams) - 500) <= within


def test_a_step_in_a_wave_gives_the_new_level():
    times = np.arange(480)
    samples = given(5 + 3 * np.sin(times / 3.82) + 20 * (times >= 240), drift=True)
    assert samples.mean[0, 0] == pytest.approx(25, abs=0.2)
    assert samples.count[0] > 210


def test_office_hours_cost_at_most_the_first_day():
    quarters = np.arange(96 * 10)
    load = 5 * (quarters % 96 >= 56) + np.random.default_rng(2).normal(1, 0.2, len(quarters))
    assert given(load, drift=True).count[0] >= 96 * 9


def test_one_changed_coordinate_is_enough():
    stream = np.random.default_rng(3).normal(size=(300, 4))
    stream[200:, 2] += 4
    samples = samples_for(1, 4, drift=True)
    samples.add(Readings.of(0, stream))
    assert 70 < samples.count[0] < 100
