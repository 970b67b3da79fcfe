"""What an algorithm sees in a round does not depend on what it read before."""

import numpy as np
import pytest

import colme

RUN = {"agents": 12, "degree": 4, "rounds": 60, "means": [0, 1.7], "sigma": 1}


def readings(every):
    """What an algorithm saw that looks only in every so many rounds."""
    seen = {}

    @colme.register_algorithm("reader")
    class Reader(colme.Algorithm):
        def fields(self):
            return [colme.Field("tens", 1, 0, 100)]

        def step(self, round_number, own, inbox):
            if round_number % every == 0:
                seen[round_number] = (inbox.disturbed.tolist(), inbox.is_new("tens"))
                # A second look, after scribbling on what the first gave.
                inbox.degree[:], inbox.heard[:], inbox.disturbed[:] = -1, False, True
                assert seen[round_number] == (inbox.disturbed.tolist(), inbox.is_new("tens"))
                seen[round_number] += (inbox.degree.tolist(),)
            return colme.Step(own.mean, {"tens": own.count[:, None] // 10})

    colme.simulate(algorithm="reader", **RUN)
    return seen


@pytest.mark.parametrize("every", [2, 7])
def test_reading_only_in_some_rounds_shows_the_same(every):
    always, sometimes = readings(1), readings(every)
    assert sometimes == {number: always[number] for number in sometimes}


def test_changes_are_since_the_round_before():
    seen = readings(1)
    cut_rounds = set()
    for number in range(3, 61):
        disturbed, is_new, degree = seen[number]
        assert disturbed == (np.array(degree) != seen[number - 1][2]).tolist()
        assert is_new or not (any(disturbed) or number % 10 == 1)
        cut_rounds |= {number} if any(disturbed) else set()
    assert len(cut_rounds) > 3
    assert not seen[5][1], "nothing changed, so work on the field could have been reused"
