"""Starting clusters for one test, and ending them all after it."""

import contextlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from colme.deploy.compose import (
    EXPERIMENT_FILE,
    ComposeOptions,
    place_agents,
    write_experiment,
    write_project,
)
from colme.deploy.prepare import prepare
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment
from colme.settings.files import load_experiment
from colme.testing.cluster import Cluster
from colme.testing.containers import ContainerCluster
from colme.testing.processes import ProcessCluster


class ClusterFactory:
    def __init__(self, folder: Path, image: Callable[[], str], timeout: float) -> None:
        self._folder = folder
        self._image = image
        self._timeout = timeout
        self._clusters = contextlib.ExitStack()

    def __call__(
        self, experiment: str | Path | None = None, /, *, containers: bool = False, **settings: Any
    ) -> Cluster:
        """Start the experiment in a file, in keywords, or in both; keywords win."""
        file = Path(experiment) if experiment else None
        asked = load_experiment(Experiment, file, settings, flags=False)
        if "out" in settings:
            raise InputError("out cannot be chosen in a test; the results are in cluster.out")
        filled = prepare(asked).settings
        placement = place_agents(filled)
        folder = Path(tempfile.mkdtemp(prefix="cluster-", dir=self._folder))
        cluster: Cluster
        if containers:
            write_project(folder, asked, placement, ComposeOptions(image=self._image()))
            cluster = ContainerCluster(folder, {}, self._timeout)
        else:
            absolute = {
                key: getattr(filled, key)
                for key in asked.model_fields_set & {"data", "graph", "plugin"}
            }
            write_experiment(folder / EXPERIMENT_FILE, asked.model_copy(update=absolute))
            cluster = ProcessCluster(
                folder / EXPERIMENT_FILE, placement, filled.launch.plugin, self._timeout
            )
        self._clusters.callback(cluster.close)
        cluster.start()
        return cluster

    def close(self) -> None:
        self._clusters.close()
