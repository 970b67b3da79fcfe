"""`colme deploy slurm`."""

import logging
from pathlib import Path
from typing import Any

import click
import uvloop

from colme.cli.deploy.remote import credentials_from, security_flags
from colme.cli.options import (
    experiment_argument,
    flags_of,
    given_in,
    load,
    start_logging,
    subcommand,
)
from colme.cli.progress import conclude, progress
from colme.coordinator.folder import LOG_FILE
from colme.deploy.credentials import as_flags
from colme.deploy.nodes import describe
from colme.deploy.prepare import prepare_to_deploy
from colme.deploy.remote.fleet import check_job, nodes_per_host
from colme.deploy.slurm.submission import (
    Request,
    Submission,
    require,
    reserve_folder,
    run_in_allocation,
    write_job,
)
from colme.protocol.errors import InputError
from colme.settings.experiment import Experiment
from colme.settings.process import LogOptions, SecurityOptions
from colme.system.resources import prepare_process

log = logging.getLogger(__name__)


@subcommand("slurm", common="--hosts --cpus --time --partition --dry-run --out")
@experiment_argument
@flags_of(Request)
@click.option("--detach", is_flag=True, help="Submit the job, and do not wait for it.")
@click.option("--dry-run", is_flag=True, help="Write the job's script, and do not submit it.")
@click.option("--here", is_flag=True, help="Submit nothing: run on the allocation that you are in.")
@security_flags
@flags_of(Experiment, LogOptions)
def command(experiment: Path | None, detach: bool, dry_run: bool, here: bool, **flags: Any) -> None:
    """Run an experiment as a Slurm job.

    \b
      colme deploy slurm experiment.toml --hosts 4 --cpus 16 --time 30
      salloc --nodes 4 colme deploy slurm --here --agents 10000

    This colme, the experiment's files and --out must be on a file system that the compute nodes
    share. Ctrl-C stops the run and keeps the results so far.
    """
    logs, request = start_logging(flags), load(Request, flags)
    if here + detach + dry_run > 1:
        raise InputError("choose one of --here, --detach and --dry-run")
    if here and request.model_fields_set:
        flag = min(request.model_fields_set)
        raise InputError(f"--{flag} asks for an allocation, and --here has one; drop either")
    asked = describe(experiment, given_in(Experiment, flags)).experiment
    job, credentials = prepare_to_deploy(asked), credentials_from(flags)
    if here:
        prepare_process()
        with progress(logs) as watch:
            result = uvloop.run(run_in_allocation(job, credentials, watch))
        conclude(result)
        return

    check_job(job)
    nodes_per_host(job.settings, [None], [1])
    if not dry_run:
        require("sbatch")
    folder = reserve_folder(job)
    script = write_job(folder, asked, job, request, _flags_for_job(flags))
    if dry_run:
        click.echo(f"Wrote {script}; submit it with sbatch.")
        return
    submission = Submission(folder, request)
    if detach:
        click.echo(f"Submitted job {submission.id}.\nLog: {folder / LOG_FILE}\nResults: {folder}")
        return
    log.info("submitted job %s; Ctrl-C stops it", submission.id)
    conclude(submission.follow())


def _flags_for_job(flags: dict[str, Any]) -> list[str]:
    given = {
        name: value.absolute() if isinstance(value, Path) else value
        for model in (SecurityOptions, LogOptions)
        for name, value in load(model, flags).model_dump(exclude_unset=True).items()
    }
    return as_flags(given) + ["--no-tls"] * flags["no_tls"]
