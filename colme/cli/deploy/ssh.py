"""`colme deploy ssh`."""

from pathlib import Path
from typing import Any

import click
import uvloop

from colme.cli.deploy.remote import credentials_from, security_flags
from colme.cli.options import experiment_argument, flags_of, given_in, start_logging, subcommand
from colme.cli.progress import conclude, progress
from colme.deploy.nodes import describe
from colme.deploy.prepare import prepare_to_deploy
from colme.deploy.ssh.hosts import read_hosts
from colme.deploy.ssh.launcher import SshRun
from colme.net.address import Address
from colme.settings.experiment import Experiment
from colme.settings.process import LogOptions
from colme.system.resources import prepare_process


@subcommand("ssh", common="--check --keep-install --data --agents --out")
@click.argument("hosts", metavar="HOSTS.toml", type=click.Path(path_type=Path))
@experiment_argument
@click.option("--check", is_flag=True, help="Check the hosts, and install and run nothing.")
@click.option(
    "--keep-install", is_flag=True, help="Leave colme on the hosts, so the next run starts sooner."
)
@click.option(
    "--advertise",
    metavar="HOST[:PORT]",
    help="Where hosts reach the coordinator. Default: through their SSH connections.",
)
@click.option(
    "--listen",
    metavar="HOST:PORT",
    help="Where the coordinator listens. Default: loopback, or with --advertise every interface.",
)
@security_flags
@flags_of(Experiment, LogOptions)
def command(
    hosts: Path,
    experiment: Path | None,
    check: bool,
    keep_install: bool,
    advertise: str | None,
    listen: str | None,
    **flags: Any,
) -> None:
    """Run an experiment or a fleet on machines that you reach by SSH.

    \b
      colme deploy ssh hosts.toml experiment.toml
      colme deploy ssh hosts.toml --agents 10000 --algorithm c-colme
      colme deploy ssh hosts.toml fleet.toml

    They need Python 3.11 or newer, and neither root nor the internet. Results and logs arrive
    here, and only a fleet's state stays there. HOSTS.toml can be one line:
    `hosts = ["lab1", "ada@lab2"]`
    """
    logs = start_logging(flags)
    advertised = Address.parse(advertise, "--advertise") if advertise else None
    if listen:
        address = Address.parse(listen, "--listen")
    elif advertised:
        address = Address("::" if ":" in advertised.host else "0.0.0.0", advertised.port)
    else:
        address = Address()
    listed, fleet = read_hosts(hosts), describe(experiment, given_in(Experiment, flags)).lasting()
    job = prepare_to_deploy(fleet.experiment)
    run = SshRun(job, listed, credentials_from(flags), address, advertised, fleet.nodes)
    prepare_process()
    if check:
        uvloop.run(run.check())
        click.echo("Every host is ready.")
        return
    with progress(logs) as watch:
        result = uvloop.run(run.run(keep_install=keep_install, watch=watch))
    conclude(result)
