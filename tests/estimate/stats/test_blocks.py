"""Block figures against their definitions, however the samples arrive."""

import numpy as np
import pytest

from colme.estimate.blocks import Blocks


def one_by_one(streams):
    """`streams` has shape (samples, agents, coordinates)."""
    blocks = Blocks(*streams.shape[1:])
    for values in streams:
        blocks.observe(np.arange(len(values)), values)
    return blocks


@pytest.mark.parametrize(("count", "size"), [(8, 2), (21, 4), (200, 32), (500, 64), (3001, 256)])
def test_figures_match_their_definitions(count, size):
    streams = np.random.default_rng(count).integers(0, 3, (count, 3, 2)) + 1e9
    figures = one_by_one(streams).figures()
    streams -= 1e9
    means = streams[: count // size * size].reshape(-1, size, 3, 2).mean(axis=1)
    ratio = size * means.var(axis=0, ddof=1) / streams.var(axis=0, ddof=1)
    assert figures.freedom.tolist() == [len(means) - 1] * 3
    assert figures.ratio == pytest.approx(ratio, rel=1e-3)
    assert figures.odd_variance == pytest.approx(streams[::2].var(axis=0, ddof=1), abs=1e-5)
    assert figures.even_variance == pytest.approx(streams[1::2].var(axis=0, ddof=1), abs=1e-5)
    assert figures.changes == pytest.approx((np.diff(streams, axis=0) != 0).mean(axis=0))


def test_batches_of_any_length_give_the_same_as_single_samples():
    streams = np.random.default_rng(1).normal(20, 2, (5000, 1, 2)).round()
    blocks = Blocks(2, 2)
    for batch in np.split(streams[:, 0], [1, 1, 2, 5, 12, 13, 700, 2049]):
        blocks.observe_batch(1, batch)
    for name, rows in one_by_one(streams).state.items():
        assert blocks.state[name][1] == pytest.approx(rows[0]), name
        assert not blocks.state[name][0].any()


def test_the_ratio_shows_correlation():
    streams = np.random.default_rng(2).normal(size=(2000, 200, 1))
    assert one_by_one(streams).figures().ratio.mean() == pytest.approx(1, abs=0.1)
    for taken in range(1, len(streams)):
        streams[taken] += 0.5 * streams[taken - 1]
    assert one_by_one(streams).figures().ratio.mean() == pytest.approx(1.5 / 0.5, rel=0.1)


def test_short_constant_and_forgotten_streams_show_nothing():
    blocks = Blocks(3, 1)
    blocks.observe_batch(0, np.arange(7.0)[:, None])
    blocks.observe_batch(1, np.full((100, 1), 0.1))
    blocks.observe_batch(2, np.arange(100.0)[:, None])
    blocks.forget(np.array([False, False, True]))
    figures = blocks.figures()
    assert figures.ratio.ravel().tolist() == [1, 1, 1]
    assert figures.freedom[[0, 2]].tolist() == [0, 0]
    assert figures.changes.ravel().tolist() == [1, 0, 0]
