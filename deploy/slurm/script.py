"""The batch script of a run, and the settings that it runs."""

import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from colme.coordinator.experiment.job import Job
from colme.coordinator.folder import LOG_FILE, LOG_FOLDER
from colme.protocol.errors import InputError
from colme.protocol.values import Options, Whole
from colme.results.result import replacing
from colme.settings import Experiment
from colme.settings.files import experiment_text

MAX_HOSTS = 512
WARNING_SECONDS = 5  # Slurm looks every 30 seconds, and adds as much.

JOB_FOLDER = Path("slurm")
SCRIPT_FILE = JOB_FOLDER / "job.sh"
EXPERIMENT_FILE = JOB_FOLDER / "experiment.toml"
OUTPUT_FILE = JOB_FOLDER / "output.txt"


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be one line")
    return text


def _is_flag(text: str) -> str:
    if not re.fullmatch(r"--[a-z][a-z-]*(=.+)?", text) or not text.isprintable():
        raise ValueError("must be one long option of sbatch, as in --sbatch=--mem=8G")
    return text


Line = Annotated[str, Field(min_length=1), AfterValidator(_one_line)]


class Request(Options):
    """What to ask Slurm for."""

    hosts: Annotated[Whole, Field(ge=1, le=MAX_HOSTS)] = 1
    """Machines to ask for, which Slurm calls nodes."""
    cpus: Annotated[Whole, Field(ge=1)] | None = None
    """Cores to ask for on each machine. Default: the cluster's."""
    partition: Line | None = None
    """Slurm's partition."""
    account: Line | None = None
    """The account to charge."""
    time: Line | None = None
    """The time limit, such as 30 (minutes) or 2:00:00. The run stops just before it."""
    sbatch: Annotated[
        tuple[str, ...], AfterValidator(lambda flags: tuple(map(_is_flag, flags)))
    ] = ()
    """Any other option of sbatch, as in --sbatch=--mem=8G; may repeat."""


def write_job(
    folder: Path, experiment: Experiment, job: Job, request: Request, flags: Sequence[str]
) -> Path:
    """`flags` go to the colme in the job."""
    if not str(folder).isprintable() or "\\" in str(folder):
        raise InputError(f"--out {str(folder)!r}: Slurm cannot use that name; choose a plainer one")
    for part in (JOB_FOLDER, LOG_FOLDER):
        (folder / part).mkdir(exist_ok=True)
    settings = job.settings
    anchored = {"data": settings.data, "graph": settings.graph, "plugin": settings.plugin}
    values = experiment.model_copy(update=anchored | {"out": folder}).model_dump(
        mode="json", exclude_unset=True, exclude_none=True
    )
    with replacing(folder / EXPERIMENT_FILE) as file:
        file.write(experiment_text(values))
    with replacing(folder / SCRIPT_FILE) as file:
        file.write(_script(folder, request, flags))
    return folder / SCRIPT_FILE


def sbatch_flags(folder: Path, request: Request) -> list[str]:
    pattern = Path(str(folder).replace("%", "%%"))
    options = {
        "job-name": "colme",
        "nodes": request.hosts,
        "ntasks-per-node": 1,
        "cpus-per-task": request.cpus,
        "partition": request.partition,
        "account": request.account,
        "time": request.time,
        "output": pattern / OUTPUT_FILE,
        "error": pattern / LOG_FILE,
        "open-mode": "append",
        # The coordinator then has time to write the results so far.
        "signal": f"B:TERM@{WARNING_SECONDS}",
    }
    given = [f"--{name}={value}" for name, value in options.items() if value is not None]
    # --no-kill lets the run go on when a machine is lost.
    return [*given, "--no-kill", *request.sbatch, "--no-requeue"]


def _script(folder: Path, request: Request, flags: Sequence[str]) -> str:
    lines = [f"#SBATCH {_quote(flag)}" for flag in sbatch_flags(folder, request)]
    command = [sys.executable, "-P", "-m", "colme", "deploy", "slurm", "--here"]
    command += [str(folder / EXPERIMENT_FILE), *flags]
    return "\n".join(["#!/bin/sh", *lines, f"exec {shlex.join(command)}\n"])


def _quote(flag: str) -> str:
    """sbatch reads quotes and backslashes, but not quite as a shell does."""
    name, equals, value = flag.partition("=")
    if re.fullmatch(r"[\w@%+=:,./-]*", value):
        return flag
    escaped = re.sub(r"([\\\"'#])", r"\\\1", value)
    return f'{name}{equals}"{escaped}"'
