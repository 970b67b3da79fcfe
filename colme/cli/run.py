"""`colme run`, `colme simulate` and `colme coordinator`: three ways to run one experiment."""

import logging
from pathlib import Path
from typing import Any

import click
import uvloop

from colme.cli.options import (
    experiment_argument,
    flags_of,
    load,
    shared_security,
    start_logging,
    subcommand,
)
from colme.cli.progress import conclude, progress
from colme.deploy import simulate as simulation
from colme.deploy.launch import launch
from colme.deploy.local import run_locally
from colme.deploy.prepare import prepare
from colme.deploy.resuming import prepare_to_resume
from colme.net.address import DEFAULT_PORT, Address
from colme.settings.experiment import Experiment
from colme.settings.process import LogOptions, SecurityOptions
from colme.system.resources import prepare_process

log = logging.getLogger(__name__)


@subcommand(
    "run", common="--data --agent-column --value-column --algorithm --agents --rounds --out"
)
@experiment_argument
@flags_of(Experiment, SecurityOptions, LogOptions)
@click.option(
    "--listen",
    default="127.0.0.1:0",
    metavar="HOST:PORT",
    help="Where the coordinator listens. Default: a free port on loopback.",
)
def command(experiment: Path | None, listen: str, **flags: Any) -> None:
    """Run an experiment on node processes of this machine.

    \b
      colme run --data readings.csv
      colme run --agents 32 --means 0,1

    Flags win over EXPERIMENT.toml. A run's summary.json repeats that run.
    """
    logs = start_logging(flags)
    address, security = Address.parse(listen, "--listen"), shared_security(flags)
    security.check_listening(address)
    job = prepare(load(Experiment, flags, experiment), here=True)
    prepare_process()
    with progress(logs) as watch:
        result = uvloop.run(run_locally(job, listen=address, security=security, watch=watch))
    conclude(result)


@subcommand("simulate", common="--data --algorithm --agents --rounds --seed --out")
@experiment_argument
@flags_of(Experiment, LogOptions)
def simulate(experiment: Path | None, **flags: Any) -> None:
    """Run an experiment in one process, with the same results.

    \b
      colme simulate --data readings.csv
      colme simulate --agents 10000 --algorithm c-colme
    """
    logs = start_logging(flags)
    job = prepare(load(Experiment, flags, experiment), here=True)
    prepare_process()
    with progress(logs) as watch:
        result = simulation.simulate(job, write=True, watch=watch)
    conclude(result)


@subcommand("coordinator", common="--live --listen --agents --algorithm --token-file --out")
@click.argument(
    "experiment",
    required=False,
    metavar="[EXPERIMENT.toml]",
    type=click.Path(path_type=Path),
    envvar="COLME_EXPERIMENT",
)
@click.option(
    "--listen",
    default=f"127.0.0.1:{DEFAULT_PORT}",
    envvar="COLME_LISTEN",
    metavar="HOST:PORT",
    help=f"Where to listen. Default: 127.0.0.1:{DEFAULT_PORT}.",
)
@click.option(
    "--unset",
    multiple=True,
    envvar="COLME_UNSET",
    metavar="NAME",
    help="Return a setting of the live run in --out to its default, such as valid; may repeat.",
)
@flags_of(Experiment, SecurityOptions, LogOptions, variables=True, without={"nodes"})
def coordinator(experiment: Path | None, listen: str, unset: tuple[str, ...], **flags: Any) -> None:
    """Assign neighbours to nodes that you start, and collect results.

    \b
      colme coordinator --agents 8 --out results/first
      colme coordinator --live --agents 50

    Started again with the same command, it carries on with an unfinished run. A live run in --out
    keeps the settings that you leave out. Each flag is also a variable, such as COLME_AGENTS.
    """
    logs = start_logging(flags)
    address = Address.parse(listen, "--listen", DEFAULT_PORT)
    security = shared_security(flags)
    security.check_listening(address)
    job = prepare_to_resume(load(Experiment, flags, experiment), unset)
    if job.settings.launch.nodes:
        log.warning("nodes has no effect here: the coordinator starts none")
    prepare_process()
    with progress(logs) as watch:
        result = uvloop.run(launch(job, None, listen=address, security=security, watch=watch))
    conclude(result)
