import importlib
import logging

import pytest


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs `colme report` or `colme sweep` in this process, and leaves the process as it was."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("colme.cli.sweep.prepare_process", lambda: None)
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    level = logging.getLogger("colme").level

    def run(name, *words):
        command = importlib.import_module(f"colme.cli.{name}").command
        command.main([str(word) for word in words], standalone_mode=False)

    yield run
    logging.getLogger("colme").setLevel(level)
