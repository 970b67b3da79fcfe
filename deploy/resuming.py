"""A coordinator that is started again keeps its run's algorithm, whatever the default is by now."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from colme.coordinator.experiment.job import FORMER_DEFAULT, Job, algorithm_of
from colme.coordinator.folder import DEFAULT_PARENT, can_resume
from colme.coordinator.store.database import DATABASE_FILE, Database
from colme.deploy.prepare import announce, prepare, prepare_quietly
from colme.protocol.errors import InputError
from colme.settings import Experiment


def prepare_to_resume(experiment: Experiment) -> Job:
    if experiment.algorithm or experiment.overwrite:
        return prepare(experiment)
    default = algorithm_of(experiment, replay=experiment.data is not None)
    jobs: dict[str, Job] = {}
    for folder, stored in _stored_algorithms(experiment, default):
        with contextlib.suppress(InputError):  # Then it is another experiment's run.
            if stored not in jobs:
                jobs[stored] = prepare_quietly(experiment.model_copy(update={"algorithm": stored}))
            if can_resume(jobs[stored], folder):
                return announce(jobs[stored])
    return announce(jobs.get(default) or prepare_quietly(experiment))


def _stored_algorithms(experiment: Experiment, default: str) -> Iterator[tuple[Path, str]]:
    """With no --out, only a run that this very command could have started counts."""
    defaults = {default, FORMER_DEFAULT} if experiment.live or experiment.data else {default}
    folders = [experiment.out] if experiment.out else sorted(DEFAULT_PARENT.glob("*"), reverse=True)
    for folder in folders:
        if not (folder / DATABASE_FILE).is_file():
            continue
        try:
            with contextlib.closing(Database(folder, read_only=True)) as database:
                stored = database.facts.settings.get("algorithm")
        except InputError:
            continue
        if stored and (experiment.out or stored in defaults):
            yield folder, stored
