import pytest

from colme.data.streams import load_streams
from colme.settings.experiment import Experiment


@pytest.fixture
def load(save):
    """Load streams from a file with this content."""

    def load(content, **settings):
        return load_streams(Experiment(data=save(content), **settings))

    return load
