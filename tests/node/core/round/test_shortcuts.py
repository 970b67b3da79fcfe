"""What makes large nodes fast must not change what they compute."""

import numpy as np
import pytest

import colme
from colme.deploy.prepare import prepare
from colme.estimate.algorithm import Summary
from colme.estimate.paper.widths import MeanTest
from colme.node.core.round.messages.summing import SlotSumming, Summing
from colme.settings.experiment import Experiment


@pytest.mark.parametrize("test", ["paper", "joint"])
@pytest.mark.parametrize("counts", [(0, 1, 2), (1, 1), (3, 900), (500, 500), (1, 10**6, 10**12)])
def test_no_threshold_is_under_the_safe_gap(test, counts):
    settings = prepare(Experiment(agents=20, sigma=3, test=test)).settings
    mean_test = MeanTest.on_graph(settings, 200)
    count, rows = np.array(counts, float), np.arange(len(counts))
    agents = Summary(count, np.zeros((len(count), 1)), np.full((len(count), 1), 3.0))
    least = mean_test.threshold(agents, rows[:, None], rows).min()
    safe = mean_test.safe_gap(min(counts), max(counts))
    assert 0 < safe <= least
    if len(set(counts)) == 1:
        assert safe == pytest.approx(least)


@pytest.mark.parametrize("width", [1, 4, 10, 130])
def test_sums_by_agent_round_as_adding_one_by_one_does(width):
    rng = np.random.default_rng(width)
    owner = np.repeat(np.arange(3000), rng.integers(0, 11, 3000))
    board = rng.normal(size=(500, width)) * 10.0 ** rng.integers(-8, 8, (500, 1))
    rows = rng.integers(0, len(board), len(owner))
    expected = np.zeros((3000, width))
    for agent, row in zip(owner, rows, strict=True):
        expected[agent] += board[row]
    summing = Summing(owner, 3000)
    assert np.array_equal(summing.total(board, rows), expected)
    assert np.array_equal(summing.total(board[rows]), expected)
    by_slot = SlotSumming(owner, 3000)
    assert np.array_equal(by_slot.total(board, rows[by_slot.order]), expected)


def test_both_orders_of_links_agree_on_owners_and_maxima():
    owner, values = np.array([0, 2, 2, 2, 3, 3]), np.array([[4.0, 1, 7, 2, -1, -3]]).T
    by_agent, by_slot = Summing(owner, 4), SlotSumming(owner, 4)
    assert by_slot.order.tolist() == [1, 4, 0, 2, 5, 3]
    for summing, order in ((by_agent, slice(None)), (by_slot, by_slot.order)):
        assert summing.largest(values[order]).tolist() == [[4], [0], [7], [0]]
        assert summing.spread(np.arange(4)[:, None])[:, 0].tolist() == owner[order].tolist()


@pytest.mark.parametrize("algorithm", ["b-colme", "c-colme"])
@pytest.mark.parametrize("more", [{}, {"rewire": True}, {"drift": True, "change_round": 30}])
def test_the_order_of_links_changes_no_bit(algorithm, more, monkeypatch):
    settings = {"algorithm": algorithm, "agents": 40, "rounds": 70, "sigma": 0.3} | more
    plain = colme.simulate(**settings)
    monkeypatch.setattr("colme.node.core.round.messages.summing.LONG_SLOT", 1)
    by_slot = colme.simulate(**settings)
    assert 0 < plain.links["live"].sum() < len(plain.links["live"])
    for table in ("estimates", "metrics", "links"):
        np.testing.assert_equal(getattr(by_slot, table), getattr(plain, table))
