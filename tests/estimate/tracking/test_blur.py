import numpy as np
import pytest

from colme.estimate.tracking.blur import FEW, THRONG, Cover, Heard, counts_of
from colme.estimate.tracking.signals import SIGNALS, Loadings
from colme.estimate.tracking.sums import Sums
from support.weather import blurred, column, explained, tracked, weather


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.system)


def shares_explained(sizes, steps):
    """The curious peer is one more node, with one series."""
    table, common = (weather(steps, sum(sizes) + 1, noise=noise) for noise in (0.3, 0))
    _, told = blurred(table, [*sizes, 1])
    return explained(table[:, :-1], common[:, :-1], told[:, :-1].sum(axis=1))


def cover_of(sizes, neighbours=None):
    """Of the first node."""
    links = neighbours or [len(sizes) - 1] * len(sizes)
    counts = [counts_of(*node) for node in zip(sizes, links, strict=True)]
    return Cover.of(np.zeros(sizes[0]), counts[0], sum(counts))


def loadings_of(series):
    return Loadings(np.random.default_rng(0).normal(size=(series, SIGNALS)))


@pytest.mark.parametrize("series", [16, 24, 32, 48, 64, slow(100), slow(128)])
def test_in_a_crowd_a_curious_peer_explains_under_a_tenth_of_the_rest(series):
    assert shares_explained([series], 300).mean() < 0.1


@pytest.mark.system
@pytest.mark.parametrize("sizes", [[16], [24], [32], [48], [64], [100], [8] * 3, [12] + [2] * 8])
def test_nor_of_the_series_that_shows_most(sizes):
    assert shares_explained(sizes, 2000).max() < 0.1


@pytest.mark.system
def test_nor_where_each_series_has_a_node():
    assert shares_explained([1] * 16, 300).mean() < 0.1


def test_three_gateways_lose_under_a_tenth_to_blur():
    truth = weather(240, 48)
    table = truth.copy()
    table[180:220, ::6] = np.nan
    live = np.hstack([column(node, "expected") for node in blurred(table, [16] * 3)[0]])
    ours, exact = (
        np.abs(guess - truth)[np.isnan(table)].mean()
        for guess in (live, column(tracked(table), "expected"))
    )
    assert ours < 1.1 * exact


@pytest.mark.parametrize("sizes", [[1] * 17, [8, 8, 8], [1, 40, 3], [30, 2, 2, 9], [5, 0, 0]])
def test_the_counts_bound_the_series_outside_the_largest_peer(sizes):
    cover = cover_of(sizes)
    assert cover.least <= sum(sizes) - max(sizes[1:]) <= cover.most


def test_a_node_with_one_neighbour_hides_among_its_own_series_and_joins_no_chorus():
    assert cover_of([3, 50, 50], [1, 2, 1]).most == 3
    assert cover_of([3] + [1] * 200, [200] + [1] * 200).chorus == 3


def test_no_node_tells_alone_what_only_a_throng_hides():
    large, small = cover_of([10] + [1] * 95), cover_of([1, 10] + [1] * 94)
    assert large.least > THRONG > large.chorus == small.chorus
    _, told = blurred(weather(30, 48), [16] * 3)
    sums = Sums.unpacked(np.abs(told).sum(axis=(0, 1)))
    assert not sums.errors.any() and not sums.weights.any()


def test_blur_fades_with_the_crowd_but_for_a_series_that_stands_out():
    def blur(series, loadings=None):
        loadings = loadings or loadings_of(series)
        return Heard().blur(cover_of([series, 1]), loadings, np.ones(series, bool))

    assert (blur(15) == FEW).all()
    assert blur(16).min() > blur(32).min() > blur(40).min() > 0
    assert not blur(1000).any()
    precise = loadings_of(1000)
    precise.noise[0] = 0.005
    assert np.flatnonzero(blur(1000, precise)).tolist() == [0]


@pytest.mark.parametrize("lie", [1e9, -1e9, 0])
def test_false_information_cannot_lower_blur_under_what_the_counts_ask(lie):
    heard = Heard()
    heard.information = lie * np.eye(SIGNALS)
    assert (heard.blur(cover_of([8, 8, 8]), loadings_of(8), np.ones(8, bool)) > 1.7).all()
