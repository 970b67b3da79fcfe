import gc
import importlib
import logging
import random
import sys

import pytest

from support.commands import Commands
from support.fleet import fleet
from support.live import site

__all__ = ["fleet", "site"]


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What collecting imports stays, and each walk of the collector over it takes 0.1 s."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def reseed(monkeypatch):
    """A live node in the test's own process draws the same blur in every run, and after a call."""
    source = random.Random(0)
    monkeypatch.setattr("colme.estimate.release.blurred.secret_bytes", source.randbytes)
    return lambda: source.seed(0)


@pytest.fixture
def commands(tmp_path):
    with Commands(tmp_path) as commands:
        yield commands


@pytest.fixture
def colme_command(tmp_path):
    """Starts `colme ...` in the test's folder."""
    with Commands(tmp_path) as commands:
        yield lambda *words, **env: commands.start(sys.executable, "-m", "colme", *words, **env)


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


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
