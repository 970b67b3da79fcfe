"""The pytest plugin. Every pytest run loads it, so the rest is imported only when used."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from colme.testing.factory import ClusterFactory


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("colme")
    group.addoption(
        "--colme-image",
        metavar="IMAGE",
        help="The image for clusters in containers. Default: build one of the installed colme.",
    )
    group.addoption(
        "--colme-timeout",
        metavar="SECONDS",
        type=float,
        default=120.0,
        help="How long a wait on a cluster may take, unless it sets its own limit. Default: 120.",
    )


@pytest.fixture(scope="session")
def colme_image(request: pytest.FixtureRequest) -> Iterator[str]:
    """The image for clusters in containers. Override this fixture to supply your own."""
    if given := request.config.getoption("--colme-image"):
        yield given
        return
    from colme.testing.containers import temporary_image

    with temporary_image() as image:
        yield image


@pytest.fixture
def colme_cluster(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[ClusterFactory]:
    """Start clusters that end with the test: colme_cluster(agents=8, containers=False, ...)."""
    from colme.testing.factory import ClusterFactory

    factory = ClusterFactory(
        tmp_path,
        image=lambda: request.getfixturevalue("colme_image"),
        timeout=request.config.getoption("--colme-timeout"),
    )
    yield factory
    factory.close()
