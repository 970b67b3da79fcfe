import pytest

from support.commands import Commands


@pytest.fixture
def commands(tmp_path):
    with Commands(tmp_path) as commands:
        yield commands
