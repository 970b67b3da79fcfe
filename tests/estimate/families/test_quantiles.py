"""Quantiles of the next sample, judged on the distributions that the samples came from."""

import numpy as np
import pytest
from scipy import stats

import colme
from colme.estimate.families.quantiles import POINTS, Sketch, quantiles_of
from colme.estimate.statistic import Moments
from colme.protocol.readings import Readings


@pytest.mark.parametrize("release", ["exact", "blurred"])
def test_few_samples_lean_on_the_fleets_shape(release):
    random = np.random.default_rng(0)
    truth = stats.expon(random.normal(100, 3, (300, 1)), random.lognormal(0, 0.5, (300, 1)))
    # A blurred release is made at the 13th sample, so that peers hear of all.
    samples = truth.rvs((300, 13), random_state=random)
    found = colme.simulate(
        data=samples, quantiles=[0.95, 0.5], release=release, settle=30
    ).estimates
    for share in (0.5, 0.95):
        beyond = truth.sf(found[f"q{share}"][:, None])
        assert beyond.mean() == pytest.approx(1 - share, abs=0.02 if share > 0.5 else 0.05)
    rest = truth.rvs((300, 1000), random_state=random)
    guesses = found["q0.95"], np.quantile(samples, 0.95, axis=1), np.quantile(samples, [0.95])
    misses = (rest - guess[:, None] for guess in guesses)
    ours, *others = (np.maximum(0.95 * miss, -0.05 * miss).mean() for miss in misses)
    assert ours < min(others)


def test_blurring_does_not_bias_the_tail_of_a_few_samples():
    samples = np.random.default_rng(0).normal(10, 3, (200, 5))
    found = colme.simulate(data=samples, quantiles=0.95, release="blurred", settle=30).estimates
    assert found["q0.95"].mean() == pytest.approx(stats.norm(10, 3).ppf(0.95), abs=1.2)


def test_each_coordinate_has_its_own_and_bills_are_never_negative():
    random = np.random.default_rng(0)
    bills = random.lognormal(0, 1.5, (40, 8)) * random.lognormal(0, 1, (40, 1))
    samples = np.dstack((bills, random.normal(1e6, 1, (40, 8))))
    result = colme.simulate(data=samples, quantiles=0.05, settle=20)
    low, level = (result.estimates[f"q0.05_value_{place}"] for place in (1, 2))
    assert low.min() >= 0
    assert level == pytest.approx(1e6 - 1.645, abs=0.5)


@pytest.mark.parametrize("batch", [1, 5000])
def test_a_sketch_is_bounded_and_holds_the_tails_at_any_offset(batch):
    values = 1e9 + np.random.default_rng(0).lognormal(0, 1, (5000, 1))
    sketch, shares = Sketch(1, 1, None), np.array([0.01, 0.5, 0.95, 0.99])
    sketch.after = Moments(1, 1)
    for start in range(0, len(values), batch):
        sketch.add_series(Readings.of(0, values[start : start + batch]))
    assert sketch.points(slice(None))[0].size <= POINTS
    below = (values <= quantiles_of(*sketch.points(slice(None)), shares)).mean(axis=0)
    assert below == pytest.approx(shares, abs=0.004)
