"""The folder of a run: choosing it, protecting what is in it, and filling it at the end."""

import contextlib
import itertools
import logging
from collections.abc import Iterator
from datetime import datetime
from importlib import metadata
from pathlib import Path

import numpy as np
from pydantic_core import to_jsonable_python

from colme.coordinator.experiment.job import Job
from colme.coordinator.run.changes import changes_to, is_same_command
from colme.coordinator.run.member import Member
from colme.coordinator.run.run import Run
from colme.coordinator.store.database import DATABASE_FILE, Database
from colme.coordinator.store.learnt import fleet_gain, metric_gains, read_fleet, read_models
from colme.coordinator.store.tables import agent_tables, live_metrics, metrics_table
from colme.coordinator.store.tracked import read_alerts, read_tracks
from colme.estimate.tracking.tracks import alerts_table
from colme.protocol.errors import InputError
from colme.results.result import (
    MODEL_FILES,
    REPORT_FILE,
    SUMMARY_FILE,
    TABLES,
    TRACKING_FILES,
    Result,
)
from colme.settings.loading import SUMMARY_FORMAT
from colme.system.locking import lock_folder
from colme.system.wording import some_of

log = logging.getLogger(__name__)

DEFAULT_PARENT = Path("results")
LOG_FOLDER = "logs"
LOG_FILE = Path(LOG_FOLDER, "coordinator.log")
URL_FILE = "coordinator.url"
RESULT_FILES = (SUMMARY_FILE, REPORT_FILE, *(f"{name}.csv" for name in TABLES), *MODEL_FILES)
RESULT_FILES += TRACKING_FILES
DATABASE_FILES = (DATABASE_FILE, f"{DATABASE_FILE}-wal", f"{DATABASE_FILE}-shm")


@contextlib.contextmanager
def claim_folder(job: Job, *, resume: bool) -> Iterator[Path]:
    """Hold --out or a new folder. With `resume`, an unfinished run of this job may be in it."""
    settings = job.settings
    folder = (
        settings.launch.out
        or (resume and _unfinished_folder(job))
        or _new_folder(settings.method.algorithm)
    )
    with lock_folder(folder, "--out", "another run"):
        if settings.launch.overwrite or _never_started(folder):
            for name in (*RESULT_FILES, *DATABASE_FILES):
                (folder / name).unlink(missing_ok=True)
        taken = any((folder / name).exists() for name in (*RESULT_FILES, DATABASE_FILE))
        if taken and not (resume and can_resume(job, folder)):
            raise InputError(
                f"--out {folder} holds the results of another run; choose another folder, or "
                "pass --overwrite to replace them"
            )
        yield folder


def _never_started(folder: Path) -> bool:
    if not (folder / DATABASE_FILE).exists():
        return False
    with contextlib.closing(Database(folder, read_only=True)) as database:
        facts = database.facts
        return not (facts.next_node or facts.invitations or facts.watchers)


def can_resume(job: Job, folder: Path) -> bool:
    if not (folder / DATABASE_FILE).exists():
        return False
    with contextlib.closing(Database(folder, read_only=True)) as database:
        fingerprint, state = database.facts.fingerprint, database.facts.state
        if job.settings.schedule.live and database.facts.settings.get("live"):
            if not job.settings.launch.out:
                return is_same_command(job, database.facts)
            changes_to(job, database.facts)
            return True
    finished = state != "running" and (folder / SUMMARY_FILE).exists()
    return fingerprint == job.fingerprint and not finished


def _unfinished_folder(job: Job) -> Path | None:
    """So that the same command carries on, even with no --out."""
    for path in sorted(DEFAULT_PARENT.glob(f"*/{DATABASE_FILE}"), reverse=True):
        with contextlib.suppress(InputError), lock_folder(path.parent, "--out", "another run"):
            try:
                if can_resume(job, path.parent):
                    return path.parent
            except InputError as error:
                log.warning("passing over a stored run: %s", error)
    return None


def _new_folder(algorithm: str) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{algorithm}"
    for attempt in itertools.count(1):
        folder = DEFAULT_PARENT / (stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except OSError as error:
            if folder.exists():
                continue
            raise InputError(f"cannot make {folder}: {error.strerror}; pass --out DIR") from None
        break
    return folder


def _loss(run: Run, member: Member) -> dict[str, object]:
    agents = some_of(run.database.placement(member.record.node).names)
    return {"agents": agents, "round": member.record.round, "cause": member.loss}


def collect_result(run: Run, folder: Path | None) -> Result:
    """The results of a run that is over, written to its folder if it has one."""
    records = run.database.records()
    missing = [record.name for record in records if record.ending is None]
    summary = {
        "format": SUMMARY_FORMAT,
        "version": metadata.version("colme"),
        "status": run.state,
        "error": run.error,
        # A repeat must not land on these results.
        "settings": run.settings.flat() | {"out": None, "overwrite": False},
        "rounds": max((record.round for record in records), default=0),
        "messages": sum(record.messages for record in records),
        "bytes": sum(record.sent_bytes for record in records),
        "wall_seconds": round(run.database.facts.wall_seconds, 3),
        "gain": fleet_gain(run.database).model_dump(),
        "fleet": to_jsonable_python(read_fleet(run.database)),
        "metric_gains": {m: gain.model_dump() for m, gain in metric_gains(run.database).items()},
        "nodes": len(records),
        "missing_nodes": missing,
        "losses": {m.name: _loss(run, m) for m in run.missing() if m.health == "dead"},
        "left_nodes": [record.name for record in records if record.ending == "left"],
        "replaced_nodes": [record.name for record in records if record.replaced],
        "lost_metric_rounds": {
            r.name: r.lost_metric_rounds for r in records if r.lost_metric_rounds
        },
        "source": run.mode.source,
        "most_rows": int(np.diff(run.job.streams.offsets).max()) if run.job.streams else None,
        "topology": run.job.traits.topology,
        "coordinates": run.job.coordinates,
        "warnings": run.job.notes,
    }
    estimates, links = agent_tables(run.job, run.database)
    if run.settings.schedule.live:
        metrics = live_metrics(run.job, run.database)
    else:
        metrics = metrics_table(run.job, run.database.totals())
    models = read_models(run.settings, run.database)
    tracks, alerts = read_tracks(run.database), {}
    if "now" in estimates:
        alerts = alerts_table(read_alerts(run.database))
    if tracks:
        summary["steps"] = {track.metric: track.grid.in_words() for track in tracks}
    result = Result(summary, estimates, metrics, links, folder, models, tracks, alerts)
    if folder:
        result.write(folder)
    return result
