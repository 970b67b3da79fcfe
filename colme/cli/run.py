"""`colme run`, `colme simulate` and `colme coordinator`: three ways to run one experiment."""

import contextlib
import logging
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import uvloop

from colme.cli.options import (
    experiment_argument,
    flags_of,
    given_in,
    load,
    shared_security,
    start_logging,
    subcommand,
)
from colme.cli.progress import LogLines, conclude, progress
from colme.deploy import simulate as simulation
from colme.deploy.launch import launch
from colme.deploy.local import run_locally
from colme.deploy.nodes import READING, describe
from colme.deploy.prepare import prepare
from colme.deploy.resuming import prepare_to_resume
from colme.net.address import DEFAULT_PORT, Address
from colme.settings.experiment import Experiment
from colme.settings.process import LogOptions, SecurityOptions, StreamOptions
from colme.system.resources import prepare_process

log = logging.getLogger(__name__)


@subcommand(
    "run",
    common="--data --agent-column --value-column --algorithm --agents --out --input",
)
@experiment_argument
@flags_of(Experiment, SecurityOptions, LogOptions)
@flags_of(StreamOptions, without=READING)
@click.option(
    "--listen",
    metavar="HOST:PORT",
    help=f"Where the coordinator listens. Default: a free port, or {DEFAULT_PORT} with --live.",
)
def command(experiment: Path | None, listen: str | None, **flags: Any) -> None:
    """Run an experiment or a live fleet on node processes of this machine.

    \b
      colme run --data readings.csv
      colme run --agents 32 --means 0,1
      colme run --live --input 'mqtt://HOST/plant/{agent}/{metric}'
      colme run fleet.toml

    Flags win over EXPERIMENT.toml. A run's summary.json repeats that run. A live run has one
    gateway, unless the file describes its nodes, and the same command carries on with it.
    """
    logs = start_logging(flags)
    streams = {k: v for k, v in given_in(StreamOptions, flags).items() if k not in READING}
    fleet = describe(experiment, given_in(Experiment, flags), streams).lasting()
    address = Address.parse(listen or "127.0.0.1", "--listen", DEFAULT_PORT if fleet.nodes else 0)
    security, nodes = shared_security(flags), fleet.nodes
    security.check_listening(address)
    job = prepare(fleet.experiment, here=True)
    if nodes and not (fleet.file or nodes[0].input):
        # Its samples are posted, so it needs an address that is known.
        nodes = [nodes[0].model_copy(update={"port": address.port and address.port + 1})]
    for node in nodes:
        node.check(here=True)
    prepare_process()
    # A bar would be drawn over the estimates, or over what is typed.
    is_piped = any("-" in (node.input, *node.outputs) for node in nodes)
    with contextlib.nullcontext(LogLines()) if is_piped else progress(logs) as watch:
        running = run_locally(job, listen=address, security=security, watch=watch, nodes=nodes)
        result = uvloop.run(running)
    # Standard output may be the estimates' own.
    with contextlib.redirect_stdout(sys.stderr if is_piped else sys.stdout):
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
    fleet = describe(experiment, given_in(Experiment, flags))
    # A fleet file says all, so what is taken out of it is unset.
    job = prepare(fleet.experiment) if fleet.nodes else prepare_to_resume(fleet.experiment, unset)
    job = replace(job, invited=fleet.invited)
    if job.settings.launch.nodes:
        log.warning("nodes has no effect here: the coordinator starts none")
    prepare_process()
    with progress(logs) as watch:
        result = uvloop.run(launch(job, None, listen=address, security=security, watch=watch))
    conclude(result)
