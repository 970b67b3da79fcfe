"""A new family needs no edit elsewhere. This one fits a single normal prior by moments."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import colme
from colme.estimate.family import Answer, Family
from colme.estimate.gossip.topics import Census, Centre, Frame, Share, Topics, Variance
from colme.testing import check_algorithm
from support.liars import error_ratio, lie


class Normal(NamedTuple):
    weight: Share
    centre: Centre
    scatter: Variance
    """Of the agents' own means."""
    noise: Variance


class Fleet(NamedTuple):
    census: Census
    normal: Normal


@colme.register_algorithm("james-stein")
class JamesStein(Family):
    topics = Topics(Fleet)

    def _mean_and_noise(self, summary):
        count = self.each(np.maximum(summary.count, 1))
        return summary.mean.ravel(), summary.deviation.ravel() ** 2 / count

    def terms(self, released, heard):
        (mean, noise), fleet = self._mean_and_noise(released), heard.fleet.normal
        scatter = np.where(fleet.weight > 0, (mean - fleet.centre) ** 2, noise)
        return [Normal(self.each(released.count > 1), mean, scatter, noise)]

    def reach(self, fleet):
        total = fleet.normal.scatter + fleet.normal.noise
        return [(1, 4 * np.sqrt(total), 10 * total, 10 * total)]

    def frame(self, fleet):
        return Frame(fleet.normal.centre, np.sqrt(fleet.normal.scatter + fleet.normal.noise))

    def read(self, own, heard):
        (mean, noise), fleet = self._mean_and_noise(own), heard.fleet.normal
        spread = np.maximum(fleet.scatter - fleet.noise, fleet.scatter / 10)
        pull = (fleet.weight > 0) * noise / (noise + spread + 1e-100)
        estimate = (mean + pull * (fleet.centre - mean)).reshape(own.mean.shape)
        margin = (NormalDist().inv_cdf(0.975) * np.sqrt((1 - pull) * noise)).reshape(own.mean.shape)
        return Answer(
            estimate, lambda: {"pooled_low": estimate - margin, "pooled_high": estimate + margin}
        )


@pytest.fixture(scope="module")
def table():
    """Means differ by 1, and 20 samples leave an error of 1. So Bayes' rule halves the error."""
    random = np.random.default_rng(0)
    rows = [
        (f"a{agent}", metric, value)
        for metric, centre in (("near", 0), ("far", 1000))
        for agent in range(100)
        for value in centre + random.normal() + 20**0.5 * random.normal(size=200)
    ]
    return pd.DataFrame(rows, columns=["agent", "metric", "value"])


def run(data, **settings):
    return colme.simulate(data=data, algorithm="james-stein", rounds=20, settle=20, **settings)


def test_it_pools_each_metric_by_itself(table):
    result = run(table, metric_column="metric")
    found = result.estimates
    first = table.groupby(["metric", "agent"]).head(20).groupby(["metric", "agent"]).value
    means, noise = first.mean(), first.var() / 20
    spread = means.groupby("metric").transform("var") - noise.groupby("metric").transform("mean")
    central = means + noise / (noise + spread) * (means.groupby("metric").transform("mean") - means)
    truth = table.groupby(["metric", "agent"]).value.mean()
    error = np.mean((found["estimate"] - found["true_mean"]) ** 2)
    assert error < 1.1 * np.mean((central - truth) ** 2) < np.mean((means - truth) ** 2)
    held = (found["pooled_low"] < found["true_mean"]) & (found["true_mean"] < found["pooled_high"])
    assert held.mean() > 0.85


def test_it_withstands_liars(table):
    near = table[table.metric == "near"].drop(columns="metric")
    assert error_ratio(run(near, faults=[lie("huge")])) < 0.8


def test_it_depends_on_no_placement_or_restart():
    check_algorithm(JamesStein, estimate_sigma=True, means=[[0, 5], [1, 5]])


def test_under_privacy_it_speaks_of_releases_and_reads_with_exact_samples(table, monkeypatch):
    near, spoken = table[table.metric == "near"].drop(columns="metric"), []
    terms = JamesStein.terms

    def overheard(family, released, heard):
        spoken.append(released)
        return terms(family, released, heard)

    monkeypatch.setattr(JamesStein, "terms", overheard)
    result = run(near, privacy=8, valid="-15:15")
    assert error_ratio(result) < 0.8
    assert {released.count[0] for released in spoken} == {1, 3, 7, 15}
    assert all(released.noisy for released in spoken)
    assert (result.estimates["samples"] == 20).all()
