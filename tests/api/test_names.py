import pytest

import colme
from colme.keywords import Keywords
from colme.settings.experiment import Experiment


def test_every_public_name_exists():
    assert all(getattr(colme, name).__name__ == name for name in colme.__all__)


def test_the_typed_keywords_are_the_settings():
    assert Keywords.__optional_keys__ == set(Experiment.model_fields) - {
        "data",
        "live",
        "dimensions",
    }


def test_a_mistyped_keyword_is_named():
    with pytest.raises(colme.InputError, match="Did you mean agents"):
        colme.run(agent=4)
