"""The latest release, installed from the project's own history beside today's code."""

import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.live import clean_environment
from support.stored import Site

ROOT = Path(__file__).parents[2]
COMMIT = "5a44bdc2e5e671fda5f4884518ed30d6badadb75"
NODES = ("north", "south")


@dataclass(frozen=True)
class Version:
    python: Path
    source: Path
    variables: dict

    def run(self, *words, cwd):
        """What `python WORDS` printed."""
        done = subprocess.run(
            [self.python, "-P", *map(str, words)],
            cwd=cwd,
            env=clean_environment(**self.variables),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


TODAY = Version(Path(sys.executable), ROOT, {})


def install_release(folder):
    """Its dependencies come from this environment, so the dev extra must keep them all."""
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.fail(
            f"the release {COMMIT} is not in this clone; fetch the history with "
            f"`git fetch --unshallow` ({archive.stderr.decode().strip()})",
            pytrace=False,
        )
    release = Version(folder / "env/bin/python", folder / "source", {"PYTHONPATH": ""})
    release.source.mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=release.source, check=True)
    venv.create(folder / "env")
    packages = next((folder / "env").glob("lib/python*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    install = "-m pip install --no-index --no-deps --no-build-isolation --ignore-installed"
    release.run(*install.split(), release.source, cwd=folder)
    assert str(packages) in release.run("-c", "import colme; print(colme.__file__)", cwd=folder)
    return release


class MixedSite(Site):
    """A site whose members may each be of another version."""

    def python(self, version, *words, **variables):
        variables |= version.variables | {"COLME_COORDINATOR": self.url}
        return super(Site, self).start(version.python, "-P", *words, **variables)

    def colme(self, version, *words):
        return self.python(version, "-m", "colme", *words)

    def coordinator(self, version, *settings):
        words = (*settings, "--out=out", "--no-report", self._listen("coordinator"))
        coordinator = self.colme(version, "coordinator", *words)
        coordinator.wait_for(self.url)
        return coordinator

    def node(self, version, name, *flags):
        words = (f"--name={name}", f"--state={name}", self._listen(name), *flags)
        return self.colme(version, "node", *words)

    def routes(self, name):
        paths = self._ask(name, "/openapi.json")["paths"]
        return {(method, path) for path, methods in paths.items() for method in methods}

    def _listen(self, name):
        return f"--listen=127.0.0.1:{self.ports[name]}"
