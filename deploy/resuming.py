"""A coordinator that is started again keeps what was chosen for its run."""

import contextlib
import logging
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from colme.coordinator.experiment.job import FORMER_DEFAULT, Job
from colme.coordinator.folder import DEFAULT_PARENT, can_resume
from colme.coordinator.run.changes import chosen_in
from colme.coordinator.store.database import DATABASE_FILE, Database
from colme.deploy.prepare import announce, prepare, prepare_quietly
from colme.protocol.errors import ColmeError, InputError
from colme.protocol.pacing import SINGLE_ROWS
from colme.protocol.values import flag_for
from colme.settings.experiment import GROUP_OF, Experiment
from colme.settings.files import shown

log = logging.getLogger(__name__)


def prepare_to_resume(experiment: Experiment, unset: Collection[str] = ()) -> Job:
    """`unset` names stored settings that return to their defaults, as flags or as keys."""
    dropped = {_setting_named(written, experiment) for written in unset}
    if experiment.overwrite:
        return prepare(experiment)
    if kept := _kept(experiment, dropped):
        words = ", ".join(f"{flag_for(name)} {shown(value)}" for name, value in kept.items())
        keeping = f"the run in {experiment.out} keeps {words}; --unset NAME drops a setting"
        try:
            job = prepare(Experiment(**experiment.model_dump(exclude_unset=True) | kept))
        except InputError as error:
            raise InputError(f"{error}\nNote that {keeping}") from None
        log.info("%s", keeping)
        return job
    for folder, former in _begun_by_a_release(experiment):
        with contextlib.suppress(InputError):  # Then it is another experiment's run.
            if can_resume(job := prepare_quietly(experiment.model_copy(update=former)), folder):
                return announce(job)
    return prepare(experiment)


def _setting_named(written: str, experiment: Experiment) -> str:
    name = written.lstrip("-").replace("-", "_")
    name = "options" if name == "option" else name
    if name not in GROUP_OF:
        raise InputError(f"--unset {written}: there is no such setting; give one such as valid")
    if name in experiment.model_fields_set:
        raise InputError(f"{flag_for(name)} is both given and unset; drop one")
    if not experiment.out:
        raise InputError("--unset changes a stored run; name its folder with --out")
    return name


def _kept(experiment: Experiment, dropped: set[str]) -> dict[str, Any]:
    """What was chosen for a live run in --out, and is left out now."""
    if not (experiment.out and (experiment.out / DATABASE_FILE).is_file()):
        return {}
    with contextlib.closing(Database(experiment.out, read_only=True)) as database:
        stored = database.facts.settings
        chosen = chosen_in(database.facts) if stored.get("live") else {}
    if "algorithm" in dropped or experiment.algorithm not in (None, stored.get("algorithm")):
        chosen.pop("options", None)  # They were another algorithm's.
    given = dropped | experiment.model_fields_set
    kept = {name: value for name, value in chosen.items() if name in GROUP_OF.keys() - given}
    if experiment.options and chosen.get("options"):
        kept["options"] = chosen["options"] | experiment.options
    return kept


def _begun_by_a_release(experiment: Experiment) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Where this command may have begun a replay, with the defaults of that time."""
    if not experiment.data:
        return
    for folder in [experiment.out] if experiment.out else DEFAULT_PARENT.glob("*"):
        try:
            with contextlib.closing(Database(folder, read_only=True)) as database:
                stored, is_running = database.facts.settings, database.facts.state == "running"
        except ColmeError:
            continue  # It holds no run yet, or else claiming it will say what is wrong.
        former: dict[str, Any] = {}
        if stored.get("algorithm") == FORMER_DEFAULT and not experiment.algorithm:
            former["algorithm"] = FORMER_DEFAULT
        is_long = is_running and (stored.get("rounds") or 0) > SINGLE_ROWS
        if is_long and not stored.get("growth") and experiment.growth is None:
            former["growth"] = 0.0
        if former:
            yield folder, former
