import copy

import numpy as np
import pytest

from colme.protocol.readings import Readings
from support.screened import given, samples_for

CODES = (65535, -999, 1e38)


def readings(count, seed=0, deviation=2):
    return np.random.default_rng(seed).normal(20, deviation, count)


def assert_holds(samples, kept, set_aside):
    assert (samples.count[0], samples.set_aside[0]) == (len(kept), set_aside)
    assert samples.mean[0] == pytest.approx(np.mean(kept, axis=0))
    assert samples.summary().deviation[0] == pytest.approx(np.std(kept, axis=0, ddof=1))


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize("places", [[0], [1], [2], [18], [19], [499], [0, 0], [0] * 9, [99] * 9])
def test_a_glitch_is_set_aside_wherever_it_comes(code, places):
    good = readings(500)
    assert_holds(given(np.insert(good, places, code), drift=True), good, len(places))


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize("deviation", [0, 0.01, 5])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
def test_neither_units_nor_noise_hide_a_glitch(code, deviation, scale):
    good = readings(60, deviation=deviation) * scale
    assert_holds(given(np.insert(good, [0, 40], code * scale)), good, 2)


def test_a_lone_first_sample_counts_until_it_is_contradicted():
    samples, seen = samples_for(), []
    for value in (65535.0, 20.0, 21.0):
        samples.add_wave(Readings.of(0, np.array([[value]])))
        seen.append((samples.count[0], samples.mean[0, 0], samples.set_aside[0]))
    assert seen == [(1, 65535, 0), (2, 32777.5, 0), (2, 20.5, 1)]
    assert samples.moments.take_restarted().all()
    assert samples.moments.take_drifted() is None


def test_glitches_stay_glitches_however_often_they_come():
    random, stream = np.random.default_rng(1), readings(3000)
    bad = random.random(3000) < 0.1
    stream[bad] = random.choice(CODES, bad.sum())
    assert_holds(given(stream, drift=True), stream[~bad], bad.sum())


def test_a_glitch_in_one_coordinate_sets_the_whole_sample_aside():
    good = np.random.default_rng(2).normal([20, 1e6], [1, 1e5], (100, 2))
    assert_holds(given(np.insert(good, [0, 50], [[65535, 1e6], [20, 1e38]], axis=0)), good, 2)


SIZES = {
    "equal": lambda random, shape: np.full(shape, 65535.0),
    "alike": lambda random, shape: random.normal(1000, 1, shape),
    "exponential": lambda random, shape: random.exponential(1000, shape),
    "skewed": lambda random, shape: random.lognormal(5, 2, shape),
}


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("share", [0.01, 0.75])
def test_events_among_zeros_are_kept(sizes, share):
    random, shape = np.random.default_rng(3), (40, 600)
    for stream in SIZES[sizes](random, shape) * (random.random(shape) < share):
        assert given(stream).mean[0, 0] == pytest.approx(stream.mean())


def test_a_second_state_is_kept_once_it_has_shown_that_it_varies():
    random, stream = np.random.default_rng(4), readings(1000, deviation=0.1)
    busy = random.random(1000) < 0.03
    stream[busy] = random.normal(2000, 50, busy.sum())
    assert_holds(given(np.insert(stream, 30, 1e38)), stream, 1)


def test_a_value_counts_after_all_when_later_ones_come_near_it():
    stream = [*readings(50, deviation=0.1), 60, 20, 25]
    assert given(stream[:-1]).set_aside[0] == 1
    assert_holds(given(stream), stream, 0)


def test_values_that_persist_are_a_new_level():
    before, after = readings(100), readings(12, seed=1) + 5000
    assert_holds(given([*before, *after]), [*before, *after], 0)
    watched = given([*before, *after], drift=True)
    assert_holds(watched, after, 0)
    assert watched.moments.take_drifted().all()


@pytest.mark.parametrize("drift", [False, True])
def test_a_sensor_that_fails_for_a_while_loses_nothing(drift):
    good = readings(130)
    assert_holds(given(np.insert(good, 100, [65535] * 300), drift=drift), good, 300)


def test_a_stream_that_never_varied_can_step_to_another_constant():
    assert given([*[1] * 50, *[500] * 20], drift=True).mean[0, 0] == 500


def test_no_screen_counts_every_sample():
    stream = np.insert(readings(50), 25, 65535)
    assert given(stream, no_screen=True).mean[0, 0] == pytest.approx(stream.mean())


def test_an_early_glitch_does_not_dull_the_watch_for_drift():
    stream = np.append(readings(200), readings(100, seed=1) + 5)
    clean, glitched = given(stream, drift=True), given([65535, *stream], drift=True)
    assert 50 < clean.count[0] == glitched.count[0] < 100


def test_a_value_from_before_a_change_is_not_added_to_the_new_mean():
    after = readings(200, seed=1, deviation=0.1) + 3
    stream = [*readings(100, deviation=0.1), 150, 20, *after, 30]
    assert given(stream, drift=True).mean[0, 0] == pytest.approx(23, abs=0.1)


@pytest.mark.parametrize("for_prior", [False, True])
def test_drift_watches_all_of_a_long_batch(for_prior):
    stream = np.append(readings(5000, deviation=1), readings(5000, seed=1, deviation=1) + 5)
    samples = given(stream, drift=True, for_prior=for_prior)
    assert 4950 < samples.count[0] < 5000
    assert samples.mean[0, 0] == pytest.approx(25, abs=0.05)


def test_other_algorithms_use_every_sample():
    stream = np.insert(readings(500), 250, 65535)
    samples = given(stream, for_prior=False)
    assert (samples.mean[0, 0], samples.set_aside) == (pytest.approx(stream.mean()), None)


@pytest.mark.parametrize("for_prior", [False, True])
def test_valid_sets_aside_what_is_outside_it(for_prior):
    stream = [[0, 5], [-1, 5], [10, 7], [11, 7], [4, 4.9], [2, 9]]
    samples = given(stream, valid="0:10,5:", for_prior=for_prior)
    assert_holds(samples, [[0, 5], [10, 7], [2, 9]], 3)
    samples.forget(np.array([True]))
    assert samples.set_aside[0] == 0


def troubled_streams(seed, length, dimensions):
    """By round, agent and coordinate: each agent has its own mix of codes, spikes and steps."""
    random, shape = np.random.default_rng(seed), (length, 10, dimensions)
    streams = random.normal(20, 0.2, shape).round(1)
    streams += np.cumsum((random.random(shape) < 0.006) * random.choice([2, 9, 900], shape), axis=0)
    for trouble in (random.choice([*CODES, 0], shape), random.lognormal(5, 2, shape)):
        bad = random.random(shape) < random.choice([0, 0.02, 0.25], (10, 1)) / dimensions
        streams[bad] = trouble[bad]
    return streams


@pytest.mark.parametrize(("drift", "dimensions"), [(False, 1), (True, 1), (True, 2)])
@pytest.mark.parametrize("for_prior", [False, True])
def test_batches_and_restarts_change_nothing(drift, dimensions, for_prior):
    streams = troubled_streams(dimensions + drift, 250, dimensions)
    settings = {"drift": drift, "valid": ":1e30", "for_prior": for_prior}
    singly, batched = (samples_for(10, dimensions, **settings) for _ in range(2))
    for values in streams:
        singly.add(Readings(np.arange(10), values))
    for piece in np.split(streams, [1, 7, 23, 24, 130]):
        for agent in range(10):
            batched.add(Readings.of(agent, piece[:, agent]))
        saved = copy.deepcopy(batched.save())
        batched = samples_for(10, dimensions, **settings)
        batched.restore(saved)
    assert singly.set_aside.sum() > 0
    assert (batched.count == singly.count).all()
    assert (batched.set_aside == singly.set_aside).all()
    assert batched.mean == pytest.approx(singly.mean)
    assert batched.moments.squares == pytest.approx(singly.moments.squares)
    if for_prior:
        assert batched.summary().blocks.ratio == pytest.approx(singly.summary().blocks.ratio)
    watched = [name for name in singly.save() if name.startswith("drift.")]
    assert bool(watched) == drift
    for name in watched:
        assert (batched.save()[name] == singly.save()[name]).all()


@pytest.mark.parametrize("hosted", [1, 6])
def test_weights_give_the_weighted_mean_in_any_order_of_series(hosted):
    random = np.random.default_rng(0)
    rows, values = random.integers(hosted, size=90), random.normal(size=(90, 1))
    weights = random.uniform(1, 9, 90)
    samples = samples_for(hosted, for_prior=False)
    for part in np.split(np.arange(90), [5, 50]):
        samples.add(Readings(rows, values, weights=weights).take(part))
    summary, total = samples.summary(), np.bincount(rows, weights)
    assert (summary.count == np.bincount(rows)).all()
    assert summary.weight == pytest.approx(total)
    assert summary.mean[:, 0] == pytest.approx(np.bincount(rows, weights * values[:, 0]) / total)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mean": np.zeros((2, 3))}, r"moments.mean has the shape \(2, 3\)"),
        ({"drift.marks": np.zeros(5)}, r"drift.marks has the shape \(5,\)"),
        ({"drift.version": np.array(99)}, "version 99, from a newer colme"),
    ],
)
def test_arrays_that_do_not_fit_are_refused_by_name(change, message):
    with pytest.raises(ValueError, match=message):
        samples_for(2, drift=True).restore(samples_for(2, drift=True).save() | change)
