"""Slurm's programs: submitting a run's job, and following it from the login node."""

import contextlib
import logging
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from colme.coordinator.experiment.job import Job
from colme.coordinator.folder import LOG_FILE, claim_folder
from colme.deploy.slurm.script import JOB_FOLDER, OUTPUT_FILE, SCRIPT_FILE, Request, sbatch_flags
from colme.deploy.watching import WATCH_SECONDS, Interruption
from colme.protocol.errors import ColmeError, InputError
from colme.results.result import SUMMARY_FILE, Result
from colme.system.locking import lock_folder
from colme.system.running import on_signals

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
    out = job.settings.out
    if out and job.settings.overwrite:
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
