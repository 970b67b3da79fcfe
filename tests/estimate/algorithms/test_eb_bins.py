import numpy as np
import pytest

from colme.estimate.eb.bins import BINS, BUMP_VARIANCE, Likelihood, rebinned

CENTRES = np.arange(BINS) + 0.5


def read(prior, position, error):
    likelihood = Likelihood(np.array([position]), np.array([error]))
    move, pull = likelihood.read(np.asarray(prior, np.float32)[None])
    return move[0], pull[0]


@pytest.mark.parametrize("error", [0.05, 1.0, 4.0])
@pytest.mark.parametrize("turns", [0, -3, 10**7])
def test_a_normal_prior_gives_the_textbook_posterior(error, turns):
    prior = np.exp(-((CENTRES - 60) ** 2) / (2 * 3**2)) + 1e-12
    shrinkage = error**2 / (error**2 + 3**2 + BUMP_VARIANCE)
    move, pull = read(prior, 64.2 + turns * BINS, error)
    assert move * error == pytest.approx(-4.2 * shrinkage, rel=0.01, abs=1e-3)
    assert pull == pytest.approx(shrinkage, rel=0.01, abs=1e-3)


def test_the_last_bin_lies_next_to_the_first():
    prior = np.where(CENTRES > BINS - 1, 1, 1e-12)
    move, _ = read(prior, 2.5, 3.0)
    assert move * 3.0 == pytest.approx(-3 * 9 / (9 + BUMP_VARIANCE), rel=0.01)


@pytest.mark.parametrize("error", [0.0, 0.1, 1.0, 10.0, 40.0, 1e6])
def test_a_flat_prior_moves_nothing(error):
    assert read(np.ones(BINS), 17.3, error)[0] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("steps", [-400, -3, -1, 0, 1, 2, 400])
def test_rebinning_keeps_the_total_and_the_place_of_a_value(steps):
    value = 1234.56
    masses = np.zeros((1, BINS), "<u2")
    masses[0, int(value) % BINS] = 60_000
    (result,) = rebinned(masses, np.array([steps]))
    assert result.sum() == 60_000
    assert result[int(value / 2.0**steps) % BINS] == result.max()
    assert np.count_nonzero(result) == min(2 ** abs(steps), BINS)
