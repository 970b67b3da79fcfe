import numpy as np
import pytest

import colme
from colme.results.findings import findings
from colme.results.gain import Gain
from colme.results.savings import gain_of


@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": "b-colme", "agents": 60, "rounds": 60},
        {"algorithm": "mix-colme", "agents": 60, "rounds": 12},
    ],
)
def test_the_true_saving_is_within_the_interval_nine_times_in_ten(settings):
    covered, widths = [], []
    for seed in range(10):
        result = colme.simulate(seed=seed, **settings)
        ours, alone = (result.metrics[name][:-1].sum() for name in ("mse", "mse_local"))
        gain = result.summary["gain"]
        covered.append(gain["low"] <= 1 - ours / alone <= gain["high"])
        widths.append(gain["high"] - gain["low"])
    assert sum(covered) >= 9 and np.mean(widths) < 1


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"means": [0]}, "Pooling has saved "),
        ({"means": [0, 9]}, "With the early rounds counted in, the squared error was "),
        ({"means": [0, 3]}, "Pooling is not helping: the squared error was "),
        ({"agents": 1}, "Pooling has made no difference so far: each sample came before "),
    ],
)
def test_the_closing_lines_say_whether_pooling_helps(settings, words):
    assert any(words in line for line in findings(colme.simulate(rounds=30, **settings)))


def test_a_saving_within_the_noise_is_not_called_help():
    gain = gain_of(np.array([3.0, -2, 1, -1]), np.full(4, 5.0))
    assert gain.saved == pytest.approx(0.05) and gain.low < 0 < gain.high
    assert not gain.is_helping


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        ((0.44, -0.24, 1), "Pooling seems to have saved 44% of the squared error, but the data "),
        ((-0.05, -0.5, 0.4), "The data cannot tell whether pooling has helped: the error was bet"),
        ((-0.05, -14, 1), "The data cannot tell whether pooling has helped."),
        ((0.01, -0.02, 0.04), "Pooling makes little difference here: the squared error was betw"),
    ],
)
def test_doubt_is_not_told_as_failure(figures, words):
    assert Gain(**dict(zip(Gain.model_fields, figures, strict=True))).in_words().startswith(words)


def test_with_no_scores_nothing_is_said():
    assert gain_of(np.zeros(0), np.zeros(0)) == gain_of(np.zeros(3), np.zeros(3)) == Gain()
    assert Gain().in_words() is None


def test_one_agent_gives_no_interval():
    assert gain_of(np.array([1.0]), np.array([4.0])) == Gain(saved=0.25)


def test_harm_is_told_as_a_multiple_and_never_as_a_negative_saving():
    words = Gain(saved=-2.79, low=-3.5, high=-2).in_words()
    assert words.endswith("the squared error was 3.79 times that of going alone (3 to 4.5).")


def test_samples_that_came_before_any_pooling_are_no_verdict_on_it():
    assert gain_of(np.zeros(4), np.ones(4)).in_brief() == "pooling has made no difference so far"
