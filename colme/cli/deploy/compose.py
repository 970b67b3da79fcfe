"""`colme deploy compose`."""

import shlex
from pathlib import Path
from typing import Any

import click

from colme.cli.options import (
    experiment_argument,
    flags_of,
    given_in,
    load,
    shared_security,
    start_logging,
    subcommand,
)
from colme.deploy.compose import (
    COMPOSE_FILE,
    ComposeOptions,
    place_agents,
    write_fleet,
    write_project,
)
from colme.deploy.nodes import describe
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
    """Write a Docker Compose project that runs an experiment or a fleet.

    \b
      colme deploy compose --data readings.csv --out cluster
      colme deploy compose fleet.toml --out cluster
      cd cluster && docker compose up

    The folder holds all that the run needs, a copy of your data included, so it can move to
    another machine. Each node is a container.
    """
    start_logging(flags)
    options, fleet = load(ComposeOptions, flags), describe(experiment, given_in(Experiment, flags))
    asked, security = fleet.experiment, shared_security(flags)
    settings, folder = prepare_to_deploy(asked).settings, asked.out or DEFAULT_FOLDER
    if fleet.nodes:
        write_fleet(folder, fleet, options, security)
        content = f"a fleet of {len(fleet.nodes)} node(s)"
        after = "The dashboard's token: docker compose exec coordinator cat kit/token"
    else:
        write_project(folder, asked, placement := place_agents(settings), options, security)
        content = f"{settings.method.agents:,} agent(s) in {len(placement)} container(s)"
        after = f"Results will appear under {folder / 'results'}."
    click.echo(
        f"Wrote {folder / COMPOSE_FILE}: {settings.method.algorithm}, {content}.\n"
        f"Start it with: cd {shlex.quote(str(folder))} && docker compose up\n{after}"
    )
