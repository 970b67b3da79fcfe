"""eb-colme against an inbox that the tests control: odd data, stale messages and hostile ones."""

import numpy as np
import pytest

from colme.estimate.algorithm import Setup, Summary
from colme.estimate.eb.algorithm import EbColme
from colme.protocol.limits import MAX_COUNT, MAX_SAMPLE
from colme.settings.experiment import Settings

AGENTS = 200
HOPS = np.array([1, 5, 17, 41, 77])


class Gossip:
    """Agents on a circulant graph, and the inbox that they read."""

    def __init__(self, dimensions=1):
        settings = Settings(
            algorithm="eb-colme",
            agents=AGENTS,
            degree=10,
            depth=2,
            dimensions=dimensions,
            drift=False,
            interval=0,
        )
        ids = np.arange(AGENTS)
        self.algorithm = EbColme(Setup(settings, ids))
        self.owner = ids.repeat(10)
        self.far = ((ids[:, None] + np.r_[HOPS, -HOPS]) % AGENTS).ravel()
        self.heard = np.zeros(len(self.far), bool)
        self.fields = self.algorithm.fields()
        self.sent = {f.name: np.zeros((AGENTS, f.width), f.dtype) for f in self.fields}
        self.summaries = Summary(np.zeros(AGENTS), *np.zeros((2, AGENTS, dimensions)))

    @property
    def degree(self):
        return self.total(self.heard[:, None])[:, 0]

    def total(self, values):
        return values.reshape(AGENTS, 10, -1).sum(axis=1, dtype=float)

    def received(self, name):
        return self.sent[name][self.far] * self.heard[:, None]

    def received_total(self, name):
        return self.total(self.received(name))

    def neighbours(self):
        columns = self.summaries.count, self.summaries.mean, self.summaries.deviation
        return Summary(*((column[self.far].T * self.heard).T for column in columns))

    def step(self, own, sending=slice(None)):
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            estimate, outbox = self.algorithm.step(1, own, self)
        for field in self.fields:
            rows = outbox[field.name]
            assert rows.dtype == field.dtype
            assert ((rows >= field.low) & (rows <= field.high)).all()
            self.sent[field.name][sending] = rows[sending]
        self.summaries, self.heard = own, np.ones(len(self.far), bool)
        return estimate

    def run(self, samples):
        """Samples by round, agent and coordinate, where NaN is none. Returns the last round."""
        samples = np.atleast_3d(samples).astype(float)
        for taken in range(1, len(samples) + 1):
            own = summarise(samples[:taken])
            estimate = self.step(own)
        return estimate, own.mean


def summarise(samples):
    count = np.isfinite(samples[..., 0]).sum(axis=0).astype(float)
    mean = np.nansum(samples, axis=0) / np.maximum(count, 1)[:, None]
    squares = np.nansum((samples - mean) ** 2, axis=0)
    return Summary(count, mean, np.sqrt(squares / np.maximum(count - 1, 1)[:, None]))


def error_ratio(estimate, alone, truth):
    truth = np.reshape(truth, (len(estimate), -1))
    return ((estimate - truth) ** 2).sum(axis=0) / ((alone - truth) ** 2).sum(axis=0)


@pytest.fixture
def random():
    return np.random.default_rng(7)


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1, 0), (1e9, 0), (1, 1e9), (0.3, -1e9)])
def test_any_scale_gains(random, scale, offset):
    truth = offset + scale * random.normal(0, 0.1, AGENTS)
    assert error_ratio(*Gossip().run(random.normal(truth, scale, (25, AGENTS))), truth) < 0.5


def test_agents_agree_on_the_bins_except_while_they_halve(random):
    samples = random.normal(0, 1000, (100, AGENTS, 1))
    gossip, levels = Gossip(), []
    for taken in range(1, 101):
        gossip.step(summarise(samples[:taken]))
        levels.append(gossip.sent["level"].copy())
    disagreement = np.ptp(levels[5:], axis=1)
    assert disagreement.max() == 1
    assert disagreement.mean() < 0.2
    # A third of the standard error of 100, to the nearest power of two.
    assert (levels[-1] == 5).all()


def test_coordinates_have_scales_of_their_own(random):
    scales = np.array([1e-6, 1e9])
    samples = random.normal(5 * scales, scales, (20, AGENTS, 2))
    estimate, alone = Gossip(2).run(samples)
    assert (error_ratio(estimate, alone, np.tile(5 * scales, (AGENTS, 1))) < 0.5).all()
    assert (estimate[:, 1:] == Gossip().run(samples[..., 1:])[0]).all()


def test_constant_streams_keep_their_values():
    values = np.arange(AGENTS) * 0.25
    estimate, _ = Gossip().run(np.tile(values, (10, 1)))
    assert (estimate[:, 0] == values).all()


def test_a_start_of_all_zeros_is_not_taken_for_certainty(random):
    samples = random.random((40, AGENTS)) < 0.05
    samples[:5] = 0
    estimate, alone = Gossip().run(samples)
    assert (alone == 0).sum() > 10
    assert (estimate[alone == 0] > 0.005).all()
    assert error_ratio(estimate, alone, np.full(AGENTS, 0.05)) < 0.9


def test_precise_agents_are_not_harmed_by_noisy_ones(random):
    truth = random.normal(0, 0.5, AGENTS)
    deviation = np.where(np.arange(AGENTS) % 2, 0.01, 5)
    estimate, alone = Gossip().run(random.normal(truth, deviation, (30, AGENTS)))
    for kind in (deviation < 1, deviation > 1):
        assert error_ratio(estimate[kind], alone[kind], truth[kind]) < 1.1


def test_counts_whose_variance_grows_with_the_mean_are_not_harmed(random):
    truth = random.lognormal(0, 1.3, AGENTS)
    assert error_ratio(*Gossip().run(random.poisson(truth, (20, AGENTS))), truth) < 1.1


def test_slow_and_late_agents_gain_and_silent_ones_have_no_estimate(random):
    samples = random.normal(3, 1, (80, AGENTS))
    slow, late, silent = slice(0, 40), slice(40, 80), slice(80, 100)
    samples[np.arange(80) % 4 > 0, slow] = samples[:60, late] = samples[:, silent] = np.nan
    estimate, alone = Gossip().run(samples)
    assert np.isnan(estimate[silent]).all()
    for kind in (slow, late, slice(100, None)):
        assert error_ratio(estimate[kind], alone[kind], np.full(len(alone[kind]), 3)) < 0.5


def test_stale_and_lost_messages_still_gain(random):
    samples = random.normal(size=(50, AGENTS, 1))
    gossip = Gossip()
    for taken in range(1, 51):
        gossip.heard &= random.random(len(gossip.heard)) < 0.7
        own = summarise(samples[:taken])
        estimate = gossip.step(own, sending=random.random(AGENTS) < 0.5)
    assert error_ratio(estimate, own.mean, np.zeros(AGENTS)) < 0.5


def test_an_agent_that_hears_nobody_keeps_its_own_mean(random):
    samples = random.normal(size=(20, AGENTS, 1))
    gossip = Gossip()
    gossip.run(samples)
    gossip.heard[:] = False
    own = summarise(samples)
    assert (gossip.step(own) == own.mean).all()


def test_no_lawful_message_moves_an_estimate_past_three_errors(random):
    gossip = Gossip()
    magnitudes = [0, 1e-300, 1e-6, 1, MAX_SAMPLE]
    for _ in range(40):
        for field in gossip.fields:
            shape = (AGENTS, random.choice([1, field.width]))
            place = random.choice([0, 1, 0.5, 1e-200, random.random()], shape)
            rows = np.asarray(field.low) * (1 - place) + np.asarray(field.high) * place
            gossip.sent[field.name][:] = rows
        count = random.choice([1, 2, 50, MAX_COUNT], AGENTS)
        own = Summary(count, *random.choice(magnitudes, (2, AGENTS, 1)))
        largest = np.maximum(own.deviation, gossip.neighbours().deviation.reshape(AGENTS, 10))
        reach = 3 * largest.max(axis=1) / np.sqrt(count)
        assert (np.abs(gossip.step(own) - own.mean)[:, 0] <= reach * 1.001).all()


def test_a_message_stays_under_600_bytes_a_coordinate():
    fields = Gossip().fields
    summary_bytes = 40
    assert summary_bytes + sum(f.width * np.dtype(f.dtype).itemsize for f in fields) < 600
