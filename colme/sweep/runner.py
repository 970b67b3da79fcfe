"""Running a sweep into its folder, from wherever an earlier attempt got to."""

import contextlib
import hashlib
import json
import logging
import shutil
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from time import monotonic
from typing import Annotated, Any

import numpy as np
import uvloop
from pydantic import BaseModel, Field, ValidationError

from colme.coordinator.experiment.job import FORMER_DEFAULT
from colme.coordinator.folder import DEFAULT_PARENT
from colme.deploy.local import run_locally
from colme.deploy.prepare import prepare
from colme.deploy.simulate import simulate
from colme.deploy.watching import Interruption, Watch
from colme.net.address import Address
from colme.net.security import Security, new_token
from colme.protocol.errors import ColmeError, InputError
from colme.results.outcome import key_figures
from colme.results.result import REPORT_FILE, SUMMARY_FILE, Result, replacing, write_table
from colme.sweep.grid import Point, Sweep, fingerprint_of, lay_out
from colme.system.locking import lock_folder
from colme.system.running import on_signals

log = logging.getLogger(__name__)

MANIFEST_FORMAT = 1
MANIFEST_FILE = "sweep.json"
TABLE_FILE = "sweep.csv"
FIGURE_FILES = ("figure.png", "figure.pdf")
RUNS_FOLDER = "runs"
TABLE_SECONDS = 5.0
DERIVED_FILES = (TABLE_FILE, REPORT_FILE, *FIGURE_FILES)

Row = dict[str, Any]


class Entry(BaseModel):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9-]+$")]
    settings: dict[str, str]
    seed: int


class Manifest(BaseModel):
    format: int
    version: str
    runs: list[Entry]


class SweepInterruptedError(Exception):
    """Ctrl-C or SIGTERM came. The runs that had finished are kept."""


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_FILE
    try:
        stored = json.loads(path.read_text(encoding="utf-8-sig"))
        if stored["format"] > MANIFEST_FORMAT:
            raise InputError(f"{path} is of format {stored['format']}, from a newer colme")
        return Manifest.model_validate(stored)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValidationError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} is damaged; delete it and repeat the sweep's command, which keeps the runs"
        ) from None


def default_folder(points: Sequence[Point]) -> Path:
    """The same for the same command, so that it carries on with no --out."""
    names = " ".join(sorted(point.name for point in points))
    return DEFAULT_PARENT / f"sweep-{hashlib.sha256(names.encode()).hexdigest()[:8]}"


def lay_out_to_resume(sweep: Sweep) -> list[Point]:
    """A sweep that began under the former default algorithm carries on with it."""
    is_named = sweep.algorithm or "algorithm" in sweep.vary
    has_data = sweep.data or "data" in sweep.vary
    folders = [sweep.out] if sweep.out else DEFAULT_PARENT.glob("sweep-*")
    former_runs = (run for f in folders for run in f.glob(f"{RUNS_FOLDER}/{FORMER_DEFAULT}-*"))
    if has_data and not (is_named or sweep.overwrite) and any(former_runs):
        points = lay_out(sweep.model_copy(update={"algorithm": FORMER_DEFAULT}))
        folder = sweep.out or default_folder(points)
        if any((folder / RUNS_FOLDER / point.name).exists() for point in points):
            return points
    return lay_out(sweep)


@contextlib.contextmanager
def claim_sweep(folder: Path, points: Sequence[Point], *, overwrite: bool) -> Iterator[None]:
    """A sweep may take over a folder if it has every run that finished there."""
    with lock_folder(folder, "--out", "another sweep"):
        if (folder / SUMMARY_FILE).exists():
            raise InputError(f"--out {folder} holds a single run; choose another folder")
        names = {point.name for point in points}
        if (folder / MANIFEST_FILE).exists():
            old = read_manifest(folder).runs
            _clear(folder, [e for e in old if overwrite or e.name not in names], overwrite)
        elif not (overwrite or (folder / RUNS_FOLDER).is_dir()):
            for path in filter(Path.exists, (folder / name for name in DERIVED_FILES)):
                raise InputError(
                    f"--out {folder} has a {path.name}; pass --overwrite to replace it"
                )
        entries = [Entry(name=p.name, settings=p.varied, seed=p.experiment.seed) for p in points]
        manifest = Manifest(format=MANIFEST_FORMAT, version=metadata.version("colme"), runs=entries)
        with replacing(folder / MANIFEST_FILE) as file:
            file.write(manifest.model_dump_json(indent=2) + "\n")
        yield


def _clear(folder: Path, leaving: Sequence[Entry], overwrite: bool) -> None:
    runs = [folder / RUNS_FOLDER / entry.name for entry in leaving]
    finished = [run for run in runs if (run / SUMMARY_FILE).exists()]
    if finished and not overwrite:
        raise InputError(
            f"--out {folder} holds runs that are not in this sweep, such as {finished[0].name}: "
            "the settings, the data or a plugin differ. Choose another folder, or pass "
            "--overwrite to replace them"
        )
    try:
        for run in filter(Path.exists, runs):
            shutil.rmtree(run)
        for name in DERIVED_FILES if runs else ():
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise ColmeError(f"cannot clear {folder}: {error}") from None


def run_sweep(sweep: Sweep, points: Sequence[Point], folder: Path, watch: Watch) -> list[Row]:
    """Run what is missing in a claimed folder. Returns the rows of the table."""
    rows: dict[str, Row] = {}
    # Not every algorithm has every option.
    unset = dict.fromkeys(name for point in points for name in point.varied)
    for point in points:
        if not sweep.overwrite and (result := _finished(point, folder)):
            rows[point.name] = _row(point, result)
            if (version := result.summary["version"]) != metadata.version("colme"):
                log.warning("some runs are by colme %s; --overwrite makes them all anew", version)
    if rows:
        log.info("%d of %d runs are in %s already", len(rows), len(points), folder)

    def write_rows() -> list[Row]:
        ordered = [unset | rows[point.name] for point in points if point.name in rows]
        if ordered:
            columns = {name: np.array([r[name] for r in ordered], object) for name in ordered[0]}
            write_table(folder / TABLE_FILE, columns)
        return ordered

    interruption, written_at = Interruption(), monotonic()
    with on_signals(interruption):
        try:
            for place, point in enumerate(points, 1):
                if point.name in rows:
                    continue
                log.info("run %d of %d: %s", place, len(points), point)
                rows[point.name] = _row(point, _run(point, folder, watch, interruption))
                if monotonic() > written_at + TABLE_SECONDS:
                    write_rows()
                    written_at = monotonic()
        finally:
            table = write_rows()
    return table


def _finished(point: Point, folder: Path) -> Result | None:
    """Losing a node is a result only where the experiment asks for faults."""
    try:
        result = Result.load(folder / RUNS_FOLDER / point.name)
    except InputError:
        return None
    wanted = ("complete", "degraded") if point.strikes_nodes else ("complete",)
    return result if result.status in wanted else None


def _run(point: Point, folder: Path, watch: Watch, interruption: Interruption) -> Result:
    out = folder / RUNS_FOLDER / point.name
    place = {"out": out, "overwrite": True, "no_report": True}
    job = prepare(point.experiment.model_copy(update=place))
    if fingerprint_of(job) != point.fingerprint:
        raise InputError(f"a file that {point} reads has changed since the sweep began")
    if interruption.caught:
        raise SweepInterruptedError
    if point.on_nodes:
        security = Security(new_token())
        result = uvloop.run(
            run_locally(
                job, listen=Address(), security=security, watch=watch, interruption=interruption
            )
        )
    else:
        try:
            result = simulate(job, write=True, watch=watch, interruption=interruption)
        except (ColmeError, OSError, MemoryError):
            raise
        except Exception:
            log.exception("the algorithm of %s raised an error", point)
            result = Result.load(out)
    if result.status == "stopped":
        # Half a run would bend its band, and it is run again from the start anyway.
        shutil.rmtree(out, ignore_errors=True)
        raise SweepInterruptedError
    if result.status == "failed":
        log.error("%s failed: %s", point, result.summary["error"])
    return result


def _row(point: Point, result: Result) -> Row:
    summary = result.summary
    return {
        **point.varied,
        "seed": point.experiment.seed,
        "status": result.status,
        "last_round": summary["rounds"],
        **key_figures(result),
        **{name: summary[name] for name in ("messages", "bytes", "wall_seconds")},
        "folder": f"{RUNS_FOLDER}/{point.name}",
    }
