import copy

import numpy as np
import pytest

from colme.estimate.scores import Scores


def note(scores, count, mean, estimate):
    scores.note(np.array([count], float), np.array([[mean]], float), np.array([[estimate]], float))


def test_both_guesses_are_scored_on_the_next_sample():
    scores = Scores(1, 1)
    note(scores, 1, 10, 7)
    note(scores, 2, 8, 0)  # The sample was 6.
    assert scores.totals()[:, 0].tolist() == [4**2 - 1**2, 4**2 / 2]


def test_a_batch_is_scored_once_by_its_mean_against_the_newest_guesses():
    scores = Scores(1, 1)
    for count, mean, estimate in ((0, 0, 5), (1, 10, np.nan), (1, 10, 7), (4, 7, 0)):
        note(scores, count, mean, estimate)
    assert scores.totals()[:, 0].tolist() == [4**2 - 1**2, 4**2 * 3 / 4]


def test_an_agent_that_forgot_is_scored_afresh():
    scores = Scores(1, 1)
    note(scores, 1, 65535, 65535)
    note(scores, 2, 32777, 32777)
    scores.forget(np.array([True]))
    note(scores, 3, 20, 20)
    assert not scores.totals().any()


def test_neither_company_nor_a_restart_changes_a_digit():
    random, counts = np.random.default_rng(0), np.arange(1.0, 41)
    means, estimates = random.normal(size=(2, 40, 5000, 1))
    crowd, alone = Scores(5000, 1), Scores(1, 1)
    for count, mean, estimate in zip(counts, means, estimates, strict=True):
        crowd.note(np.full(5000, count), mean, estimate)
        alone.note(np.array([count]), mean[:1], estimate[:1])
        if count == 25:
            saved, alone = copy.deepcopy(alone.save()), Scores(1, 1)
            alone.restore(saved)
    assert crowd.totals()[:, 0].tolist() == alone.totals()[:, 0].tolist() != pytest.approx([0, 0])
