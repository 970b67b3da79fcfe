"""Slurm's programs: submitting a run's job, and following it from the login node."""

import asyncio
import contextlib
import logging
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from colme.coordinator.experiment.job import Job
from colme.coordinator.folder import LOG_FILE, LOG_FOLDER, claim_folder
from colme.deploy.credentials import Credentials
from colme.deploy.remote import supervisor
from colme.deploy.remote.fleet import Fleet, HostPlan, check_job, unless_interrupted
from colme.deploy.remote.host import Host, on_each
from colme.deploy.watching import WATCH_SECONDS, Interruption, Watch
from colme.net.address import Address
from colme.protocol.errors import ColmeError, InputError
from colme.protocol.values import Options, Whole
from colme.results.result import SUMMARY_FILE, Result, replacing
from colme.settings.experiment import Experiment
from colme.settings.files import experiment_text
from colme.system.locking import lock_folder
from colme.system.running import on_signals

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
    anchored = {
        "data": settings.table.data,
        "graph": settings.population.graph,
        "plugin": settings.launch.plugin,
    }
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


ANSWER_SECONDS = 120
# A user's own filters would hide our job, and these two would block sbatch or multiply the job.
IGNORED_VARIABLES = ("SQUEUE_", "SCANCEL_", "SBATCH_WAIT=", "SBATCH_ARRAY_INX=")

log = logging.getLogger(__name__)

ID_FILE = JOB_FOLDER / "job-id"
QUEUE_SECONDS = 5.0  # Clusters frown on those who ask the controller more often.
OUTAGE_SECONDS = 600.0
ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "FORGOTTEN"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}


def require(program: str) -> str:
    if (path := shutil.which(program)) is None:
        raise InputError(f"{program} was not found; run this on a login node of a Slurm cluster")
    return path


def ask(program: str, *arguments: str) -> str:
    """What the program printed. Its own session keeps Ctrl-C from cutting it short."""
    kept = {k: v for k, v in os.environ.items() if not f"{k}=".startswith(IGNORED_VARIABLES)}
    try:
        done = subprocess.run(
            [require(program), *arguments],
            env=kept,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=ANSWER_SECONDS,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise ColmeError(f"{program} gave no answer within {ANSWER_SECONDS} seconds") from None
    if done.returncode != 0:
        raise ColmeError("; ".join(done.stderr.strip().splitlines()) or f"{program} failed")
    return done.stdout.strip()


class Standing(NamedTuple):
    state: str
    reason: str = "None"


def reserve_folder(job: Job) -> Path:
    """The run's folder. Results to overwrite stay in it until the job starts."""
    out = job.settings.launch.out
    if out and job.settings.launch.overwrite:
        with lock_folder(out, "--out", "another run"):
            folder = out
    else:
        with claim_folder(job, resume=False) as folder:
            pass
    if (folder / ID_FILE).exists():
        earlier = (folder / ID_FILE).read_text().strip()
        if _standing(earlier).state not in ENDED:
            raise InputError(f"--out {folder} is in use by job {earlier}; choose another")
    return folder.absolute()


def _located(job_id: str) -> tuple[str, list[str]]:
    """The number of NUMBER[;CLUSTER], and the flags that lead to its cluster."""
    number, _, cluster = job_id.partition(";")
    return number, [f"--clusters={cluster}"] if cluster else []


def _standing(job_id: str) -> Standing:
    number, where = _located(job_id)
    flags = ("--noheader", "--states=all", "--format=%T %r", f"--jobs={number}")
    try:
        lines = ask("squeue", *where, *flags).splitlines()
    except ColmeError as error:
        if "Invalid job id" not in str(error):
            raise
        lines = []
    line = next((line for line in lines if not line.startswith("CLUSTER:")), "FORGOTTEN")
    return Standing(*line.split(maxsplit=1))


class Submission:
    def __init__(self, folder: Path, request: Request) -> None:
        """Submit the script in `folder`."""
        self._folder = folder
        self._earlier_results = self._results_stamp()
        self._relayed = 0
        for name in (LOG_FILE, OUTPUT_FILE):
            (folder / name).write_text("")
        try:
            # SBATCH_ variables win over a script's lines, but not over the command line.
            flags = sbatch_flags(folder, request)
            answer = ask("sbatch", "--parsable", *flags, str(folder / SCRIPT_FILE))
        except ColmeError as error:
            if isinstance(error, InputError) or "Unable to contact" in str(error):
                raise
            raise InputError(
                f"Slurm refused {folder / SCRIPT_FILE}: {error}. Check --hosts, --cpus, "
                "--partition, --account, --time and --sbatch"
            ) from None
        self.id = answer.splitlines()[-1].strip()
        (folder / ID_FILE).write_text(f"{self.id}\n")

    def follow(self) -> Result:
        """Show the job's log until it ends. Ctrl-C stops the run, and a second cancels the job."""
        interruption, stops = Interruption(), 0
        standing, asked_at, answered_at = Standing("SUBMITTED"), 0.0, time.monotonic()
        with on_signals(interruption):
            while standing.state not in ENDED:
                time.sleep(WATCH_SECONDS)
                if interruption.caught:
                    interruption.caught, stops = None, stops + 1
                    self._stop(gently=stops == 1)
                self._relay_log()
                ending = stops or self._has_results()
                if time.monotonic() - asked_at < (2 * WATCH_SECONDS if ending else QUEUE_SECONDS):
                    continue
                asked_at, before = time.monotonic(), standing
                try:
                    standing, answered_at = _standing(self.id), asked_at
                except ColmeError as error:
                    if asked_at - answered_at > OUTAGE_SECONDS:
                        raise ColmeError(f"lost sight of job {self.id}: {error}") from None
                if standing != before and standing.state == "PENDING" and standing.reason != "None":
                    log.info("job %s waits in the queue: %s", self.id, standing.reason)
        self._relay_log()
        return self._result(standing)

    def _stop(self, *, gently: bool) -> None:
        number, where = _located(self.id)
        with contextlib.suppress(ColmeError):  # It may have just ended.
            if gently and _standing(self.id).state == "RUNNING":
                log.info("stopping job %s", self.id)
                ask("scancel", *where, "--batch", "--signal=TERM", number)
            else:
                ask("scancel", *where, number)

    def _relay_log(self) -> None:
        # Opened anew each time, since that is when NFS shows what another machine wrote.
        with contextlib.suppress(OSError), (self._folder / LOG_FILE).open("rb") as file:
            file.seek(self._relayed)
            lines, newline, _ = file.read().rpartition(b"\n")
            self._relayed += len(lines + newline)
            sys.stderr.write((lines + newline).decode(errors="replace"))

    def _results_stamp(self) -> int | None:
        # Listing the folder makes NFS forget that the file was missing.
        with contextlib.suppress(OSError):
            if (summary := self._folder / SUMMARY_FILE) in self._folder.iterdir():
                return summary.stat().st_mtime_ns
        return None

    def _has_results(self) -> bool:
        return self._results_stamp() not in (None, self._earlier_results)

    def _result(self, standing: Standing) -> Result:
        if self._has_results():
            return Result.load(self._folder)
        ending = f"job {self.id} ended as {standing.state} with no results"
        if self._relayed:
            raise ColmeError(f"{ending}; see {self._folder / LOG_FILE}")
        if standing.state == "CANCELLED":
            raise ColmeError(f"job {self.id} was cancelled before the run began")
        raise ColmeError(f"{ending} and no log; put --out on a file system that all nodes share")


EXIT_SECONDS = 0.5


async def run_in_allocation(job: Job, credentials: Credentials, watch: Watch | None) -> Result:
    check_job(job)
    if not (listed := os.environ.get("SLURM_JOB_NODELIST")):
        raise InputError("--here needs an allocation; use it under salloc or sbatch, or drop it")
    names = ask("scontrol", "show", "hostnames", listed).split()
    fleet = Fleet(job, credentials)
    steps: list[asyncio.subprocess.Process] = []

    async def visit(name: str) -> HostPlan:
        steps.append(step := await _start_supervisor(name))
        assert step.stdin and step.stdout
        host = Host(name, step.stdin, step.stdout)

        async def way_back(port: int) -> Address:
            return Address(host.facts.launcher or socket.gethostname(), port)

        return await fleet.add(HostPlan(host, way_back))

    async def check() -> None:
        log.info("checking %d host(s)", len(names))
        await fleet.check(await on_each("cannot be used", [(n, visit(n)) for n in names]))

    try:
        await unless_interrupted(check())
        return await fleet.run(Address("0.0.0.0"), watch)
    finally:
        await fleet.leave()
        await asyncio.gather(*map(_end, steps))


async def _start_supervisor(name: str) -> asyncio.subprocess.Process:
    """A step for each machine, so that losing one does not end the others."""
    return await asyncio.create_subprocess_exec(
        *(require("srun"), f"--nodelist={name}", "--nodes=1", "--ntasks=1", "--whole", "--overlap"),
        *("--job-name=colme", "--export=ALL", "--mpi=none", "--quiet"),
        *(sys.executable, "-I", supervisor.__file__),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,
    )


async def _end(step: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(step.wait(), EXIT_SECONDS)
    with contextlib.suppress(ProcessLookupError):
        step.kill()
    await step.wait()
