import contextlib
import os
import shutil

import pytest

from colme.testing.containers import ContainerCluster, temporary_image
from support.images import ROOT, base_image, wheelhouse

ORDINARY_USER = 4321


def copy_checkout(folder):
    """What a clone offers Docker, with wheels in place of a package index."""
    for name in ("Dockerfile", ".dockerignore", "docker-compose.yml", ".env"):
        shutil.copy(ROOT / name, folder)
    shutil.copytree(ROOT / "examples/fleet", folder / "examples/fleet")  # Compose looks for it.
    shutil.copytree(wheelhouse(), folder / "wheels")


@pytest.fixture(scope="session")
def colme_image(request, tmp_path_factory):
    if given := request.config.getoption("--colme-image"):
        yield given
        return
    context = tmp_path_factory.mktemp("context")
    copy_checkout(context)
    # As docker-compose.yml builds it, so the test of that finds the layers in the cache.
    with temporary_image(context, base_image(), extras="") as image:
        yield image


@pytest.fixture
def shipped(colme_image, tmp_path):
    """Bring up the repository's docker-compose.yml, in a folder that root does not own."""
    copy_checkout(tmp_path)
    if os.geteuid() == 0:
        os.chown(tmp_path / "docker-compose.yml", ORDINARY_USER, ORDINARY_USER)

    def up(**settings):
        settings = {"image": colme_image, "base_image": base_image(), **settings}
        variables = {f"COLME_{name.upper()}": str(value) for name, value in settings.items()}
        cluster = ContainerCluster(tmp_path, variables, timeout=300)
        clusters.callback(cluster.close)
        cluster.start()
        return cluster

    with contextlib.ExitStack() as clusters:
        yield up
