import pytest

from support.commands import Commands
from support.machines import Site


@pytest.fixture(scope="session")
def machine_image():
    with Site() as site:
        yield site.image()


@pytest.fixture
def commands(tmp_path):
    with Commands(tmp_path) as commands:
        yield commands
