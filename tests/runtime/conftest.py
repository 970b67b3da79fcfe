import sys

import pytest

from support.commands import Commands


@pytest.fixture
def colme_command(tmp_path):
    """Starts `colme ...` in the test's folder."""
    with Commands(tmp_path) as commands:
        yield lambda *words, **env: commands.start(sys.executable, "-m", "colme", *words, **env)
