"""`colme deploy compose`."""

import shlex
from pathlib import Path
from typing import Any

import click

from colme.cli.options import (
    experiment_argument,
    flags_of,
    load,
    shared_security,
    start_logging,
    subcommand,
)
from colme.deploy.compose import COMPOSE_FILE, ComposeOptions, place_agents, write_project
from colme.deploy.prepare import prepare_to_deploy
from colme.settings.experiment import Experiment
from colme.settings.process import SecurityOptions

DEFAULT_FOLDER = Path("colme-compose")


@subcommand("compose", common="--data --agents --nodes --out")
@experiment_argument
@click.option(
    "--out",
    metavar="PATH",
    help=f"The project's folder; runs put results under it. Default: {DEFAULT_FOLDER}.",
)
@click.option(
    "--overwrite", is_flag=True, default=None, help="Replace a project in --out; keep its results."
)
@flags_of(ComposeOptions, Experiment, without={"out", "overwrite"})
@flags_of(SecurityOptions, variables=True, without={"insecure", "token_file"})
def command(experiment: Path | None, **flags: Any) -> None:
    """Write a Docker Compose project that runs an experiment.

    \b
      colme deploy compose --data readings.csv --out cluster
      cd cluster && docker compose up

    The folder holds all that the run needs, a copy of your data included, so it can move to
    another machine. Each node is a container.
    """
    start_logging(flags)
    options, asked = load(ComposeOptions, flags), load(Experiment, flags, experiment)
    settings = prepare_to_deploy(asked).settings
    placement = place_agents(settings)
    folder = asked.out or DEFAULT_FOLDER
    write_project(folder, asked, placement, options, shared_security(flags))
    click.echo(
        f"Wrote {folder / COMPOSE_FILE}: {settings.method.algorithm}, "
        f"{settings.method.agents:,} agent(s) in {len(placement)} container(s).\n"
        f"Start it with: cd {shlex.quote(str(folder))} && docker compose up\n"
        f"Results will appear under {folder / 'results'}."
    )
