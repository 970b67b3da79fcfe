"""mix-colme against an inbox that the tests control: odd data, odd fleets and false messages."""

import numpy as np
import pytest

from colme.estimate.gossip.median import median
from colme.estimate.mix.algorithm import MixColme
from colme.estimate.student import student_quantile
from colme.testing import check_algorithm
from support.gossip import Fleet


def celsius(agents, rounds=20):
    random = np.random.default_rng(agents)
    truth = random.normal(20, 0.5, agents)
    return truth, random.normal(truth, 3, (rounds, agents))


def flagged(fleet, name):
    return np.flatnonzero(fleet.column(name)).tolist()


def test_results_depend_on_no_placement_or_restart():
    check_algorithm(MixColme, estimate_sigma=True, means=[[0, 5], [1, 5]])


@pytest.mark.parametrize("links", [1, 2, 3, 7, 10, 16, 21, 40])
def test_medians_are_those_of_numpy(links):
    random = np.random.default_rng(links)
    values, known = random.normal(size=(links, 1500)), random.random((links, 1500)) < 0.6
    assert (median(values) == np.median(values, axis=0)).all()
    expected = np.ma.median(np.ma.array(values, mask=~known), axis=0).filled(0)
    assert median(values, known) == pytest.approx(expected)


def test_quantiles_match_the_printed_table():
    found = student_quantile(0.95, np.array([1, 2, 3, 5, 10, 30, np.inf]))
    assert found == pytest.approx([12.706, 4.303, 3.182, 2.571, 2.228, 2.042, 1.960], rel=0.01)


def test_a_message_is_under_400_bytes_a_coordinate():
    assert sum(rows[0].nbytes for rows in Fleet(2, dimensions=3).sent.values()) < 3 * 400


def test_each_coordinate_is_alone_and_no_scale_or_offset_matters():
    truth, samples = celsius(60)
    scales, offsets = np.array([1, 1e-6, 1e9, 1e-3, 1e-40, 1e48]), np.array([0, 0, 0, 1e9, 0, 0])
    fleet = Fleet(60, dimensions=6).run(samples[..., None] * scales + offsets, settle=20)
    plain = Fleet(60).run(samples, settle=20)
    assert plain.error_ratio(truth) < 0.6
    assert abs((fleet.estimate - offsets) / scales - plain.estimate).max() < 0.01


@pytest.mark.parametrize("agents", [8, 200])
def test_fahrenheit_among_celsius_is_unusual_and_harms_nobody(agents):
    truth, samples = celsius(agents)
    before = Fleet(agents).run(samples, settle=30).error_ratio(truth, slice(1, None))
    samples[:, 0] = 1.8 * samples[:, 0] + 32
    fleet = Fleet(agents).run(samples, settle=30)
    assert flagged(fleet, "unusual") == [0]
    assert fleet.estimate[0] == fleet.own.mean[0]
    assert fleet.column("own_share")[0] == 1
    assert fleet.error_ratio(truth, slice(1, None)) < before + 0.1


def test_a_stuck_sensor_is_flagged_and_has_an_interval():
    _, samples = celsius(50)
    samples[:, 3] = 20.5
    fleet = Fleet(50).run(samples)
    assert flagged(fleet, "stuck") == [3]
    assert fleet.column("pooled_high")[3] - fleet.column("pooled_low")[3] > 0.5


def test_constant_streams_are_exact():
    levels = np.arange(30.0) // 10
    fleet = Fleet(30).run(np.tile(levels, (10, 1)))
    for found in (fleet.estimate, fleet.column("pooled_low"), fleet.column("pooled_high")):
        assert found.ravel().tolist() == levels.tolist()
    assert flagged(fleet, "stuck") == []


def test_rare_events_keep_their_mean():
    samples = 1000.0 * (np.random.default_rng(0).random((150, 200)) < 0.01)
    fleet = Fleet(200).run(samples, settle=20)
    assert fleet.estimate.mean() == pytest.approx(samples.mean(), rel=0.05)
    assert fleet.covered(np.full(200, 10)).mean() > 0.9
    assert flagged(fleet, "stuck") == []


def test_an_agent_with_no_sample_gets_the_prior_and_a_newcomer_leans_on_it():
    truth, samples = celsius(200, rounds=60)
    first = samples[:1].copy()
    samples[:, :20] = first[:, 20:] = np.nan
    fleet = Fleet(200, live=True).run(samples)
    assert fleet.estimate[:20] == pytest.approx(20, abs=0.3)
    assert (fleet.column("pooled_high") - fleet.estimate)[:20] == pytest.approx(0.98, abs=0.3)
    assert not fleet.column("own_share")[:20].any()
    assert fleet.run(first).error_ratio(truth, slice(20)) < 0.15


def test_a_wild_first_sample_leaves_no_trace_once_forgotten():
    truth, samples = celsius(3)
    fleet = Fleet(3).run([[1e38, -1e38, 20]], settle=40)
    fleet.forget(np.ones(3, bool))
    fleet.run(samples, settle=30)
    assert fleet.estimate == pytest.approx(Fleet(3).run(samples, settle=30).estimate, abs=0.1)
    assert fleet.covered(truth).all()


def test_idle_rounds_and_lost_links_change_little():
    truth, samples = celsius(40)
    fleet = Fleet(40, live=True).run(samples, settle=50)
    settled = fleet.estimate
    fleet.exchange(400)
    assert fleet.estimate == pytest.approx(settled, abs=0.05)
    fleet.heard[:] = False
    fleet.exchange()
    assert fleet.error_ratio(truth) < 0.8


def test_a_lone_agent_has_students_interval():
    fleet = Fleet(1).run([[1], [2], [6]])
    assert fleet.estimate.item() == 3
    assert fleet.column("pooled_high").item() == pytest.approx(3 + 4.303 * (7 / 3) ** 0.5, 1e-3)


@pytest.mark.parametrize(("share", "most_error"), [(0.05, 0.9), (1, np.inf)])
def test_whatever_peers_send_the_estimate_stays_near_the_own_mean(share, most_error):
    truth, samples = celsius(200, rounds=40)
    fleet, random = Fleet(200, sigma=3), np.random.default_rng(0)
    liars = int(200 * share)
    for taken, values in enumerate(samples, 1):
        fleet.run([values])
        error = 3 * np.sqrt(np.maximum(fleet.own.blocks.ratio, 1) / taken)
        assert (abs(fleet.estimate - fleet.own.mean) <= 3.001 * error).all()
        assert not np.isinf(fleet.column("pooled_high")).any()
        for field in fleet.fields:
            size = (liars, field.width)
            lies = random.choice([-1, 0, 1, 1], size) * 10 ** random.uniform(-30, 60, size)
            fleet.sent[field.name][:liars] = lies.clip(field.low, field.high)
    assert fleet.error_ratio(truth) < most_error
