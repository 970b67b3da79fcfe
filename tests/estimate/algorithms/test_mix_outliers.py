"""mix-colme keeps rare events in the mean, and one agent's glitch out of everybody's prior."""

import numpy as np
import pytest

from colme.estimate.mix.topics import TOPICS
from support.gossip import Fleet

AGENTS = 20
SILENT, FAULTY = 0, 1


def only(agent, value):
    return np.where(np.arange(AGENTS) == agent, value, np.nan)


def readings(rounds):
    samples = np.random.default_rng(0).normal(20, 2, (rounds, AGENTS))
    samples[:, SILENT] = np.nan
    return samples


def prior(fleet):
    return [fleet.column(end)[SILENT].item() for end in ("pooled_low", "pooled_high")]


@pytest.mark.parametrize(("rounds", "agents"), [(100, 300), (400, 100)])
def test_rare_events_of_unequal_size_keep_their_mean(rounds, agents):
    random, shape = np.random.default_rng(0), (rounds, agents)
    samples, fleet = random.exponential(1000, shape) * (random.random(shape) < 0.01), Fleet(agents)
    for values in samples:
        fleet.take(values)
    fleet.exchange(60)
    assert fleet.estimate.mean() == pytest.approx(samples.mean(), rel=0.06)
    assert fleet.covered(np.full(agents, 10)).mean() >= 0.95


@pytest.mark.parametrize("contradicted", [True, False])
@pytest.mark.parametrize("glitch", [65535, -999, 1e38])
def test_a_glitch_as_the_fleets_first_sample_harms_nobody_else(glitch, contradicted):
    samples = readings(20)
    if not contradicted:
        samples[:, FAULTY] = np.nan
    clean = Fleet(AGENTS, live=True).run(samples)
    fleet = Fleet(AGENTS, live=True).run([only(FAULTY, glitch)], settle=3)
    assert fleet.estimate[FAULTY] == glitch
    for taken, values in enumerate(samples, 1):
        if contradicted and taken == 2:
            # This is what screening does, once two samples agree against the first.
            fleet.forget(np.arange(AGENTS) == FAULTY)
            fleet.take(only(FAULTY, samples[0, FAULTY]))
        assert not fleet.run([values]).column("unusual")[2:].any()
    assert fleet.estimate[2:] == pytest.approx(clean.estimate[2:], abs=0.1)
    assert prior(fleet) == pytest.approx(prior(clean), abs=0.1)


def test_a_prior_that_was_put_off_comes_back_while_counts_grow():
    samples, fleet = readings(60), Fleet(AGENTS, live=True)
    fleet.run(samples[:3]).sent["frame"][:, 0] += 2
    fleet.run(samples[3:])
    assert fleet.estimate[SILENT] == pytest.approx(np.nanmean(samples), abs=0.1)


def test_noise_that_was_rounded_to_nothing_is_learnt_again():
    samples = readings(40)
    clean, fleet = Fleet(AGENTS, live=True).run(samples), Fleet(AGENTS, live=True).run(samples[:3])
    TOPICS.unpack(fleet.sent["topics"].T).spread.variance[:] = 0
    assert prior(fleet.run(samples[3:])) == pytest.approx(prior(clean), abs=0.1)
