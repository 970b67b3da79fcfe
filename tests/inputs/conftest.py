import pytest

from colme.coordinator.inputs.streams import load_streams
from colme.protocol.settings import Experiment


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def load(save):
    """Load streams from a file with this content."""

    def load(content, **settings):
        return load_streams(Experiment(data=save(content), **settings))

    return load
