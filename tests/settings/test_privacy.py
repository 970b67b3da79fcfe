"""What --privacy refuses."""

import pytest

import colme
from colme.deploy.prepare import prepare
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment

PRIVATE = {"privacy": 1, "valid": "0:1"}


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"valid": None}, "--valid LOW:HIGH with both ends"),
        ({"valid": "0:"}, "--valid LOW:HIGH with both ends"),
        ({"valid": "0:1e40"}, "--valid LOW:HIGH with both ends"),
        ({"algorithm": "eb-colme"}, "eb-colme cannot"),
        ({"test": "joint"}, "--test joint"),
        ({"live": True, "features": "area"}, "--privacy covers means.*--features"),
        ({"live": True, "cycle": "24h"}, "--privacy covers means.*--cycle"),
    ],
)
def test_what_cannot_keep_the_promise_is_refused_by_name(settings, named):
    with pytest.raises(InputError, match=named):
        prepare(Experiment(**PRIVATE | settings))


@pytest.mark.parametrize("epsilon", [0, -1, 1e-9, float("inf"), float("nan"), True])
def test_epsilon_is_a_positive_number(epsilon):
    with pytest.raises(InputError, match="privacy"):
        colme.simulate(**PRIVATE | {"privacy": epsilon})
