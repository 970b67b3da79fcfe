"""Experiments from Python."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import uvloop

from colme.coordinator.job import Job
from colme.coordinator.result import Result
from colme.deploy import simulate as simulation
from colme.deploy.local import run_locally
from colme.deploy.prepare import prepare
from colme.protocol.address import Address
from colme.protocol.loading import load_options
from colme.protocol.security import Security, new_token
from colme.protocol.settings import Experiment


def _job(experiment: Path | str | None, data: object, settings: dict[str, Any]) -> Job:
    if isinstance(data, str | os.PathLike):
        settings, data = settings | {"data": Path(data)}, None
    path = None if experiment is None else Path(experiment)
    return prepare(load_options(Experiment, path, settings, flags=False), data)


def simulate(
    experiment: Path | str | None = None, *, data: object = None, **settings: Any
) -> Result:
    """Run an experiment in this process. Nothing is written unless `out` is given."""
    job = _job(experiment, data, settings)
    return simulation.simulate(job, write=job.settings.out is not None)


def run(experiment: Path | str | None = None, *, data: object = None, **settings: Any) -> Result:
    """Run an experiment on node processes. Nothing is kept unless `out` is given."""
    job = _job(experiment, data, settings)
    keep = job.settings.out is not None
    with tempfile.TemporaryDirectory(prefix="colme-") as scratch:
        if not keep:
            update = {"out": Path(scratch), "no_report": True}
            job = replace(job, settings=job.settings.model_copy(update=update))
        result = uvloop.run(run_locally(job, listen=Address(), security=Security(new_token())))
    return result if keep else replace(result, path=None)
