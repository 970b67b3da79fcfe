"""mix-colme among liars, and the medians that its defence rests on."""

from pathlib import Path

import numpy as np
import pytest

import colme
from colme.estimate.gossip.median import median
from support.liars import error_ratio, lie

FLIGHTS = Path(__file__).parents[3] / "examples/data/flights.csv"


@pytest.mark.parametrize(
    "faults",
    [
        [lie("huge", "topics")],
        [lie("shifted")],
        [lie("huge", "frame")],
        # This founds a wild prior, and its summary vouches for it.
        [lie("huge"), lie("false-count")],
    ],
)
def test_blatant_liars_cost_next_to_nothing(faults):
    settings = {"data": FLIGHTS, "resample": True, "rounds": 20, "settle": 20, "seed": 1}
    silent = error_ratio(colme.simulate(faults=[lie("flipped", "summary")], **settings))
    assert error_ratio(colme.simulate(faults=faults, **settings)) < silent + 0.05 < 0.7


@pytest.mark.parametrize("links", [1, 2, 3, 7, 10, 16, 33])
def test_the_sorting_network_finds_the_median_and_leaves_its_input_alone(links):
    random = np.random.default_rng(links)
    values, known = random.normal(size=(links, 1200)), random.random((links, 1200)) < 0.7
    values.flags.writeable, known[0] = False, True
    np.testing.assert_array_equal(median(values), np.median(values, axis=0))
    expected = np.nanmedian(np.where(known, values, np.nan), axis=0)
    np.testing.assert_array_equal(median(values, known), expected)
