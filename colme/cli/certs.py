"""`colme certs`: credentials for a cluster that is started by hand."""

import shlex
from pathlib import Path

import click

from colme.cli.options import subcommand
from colme.deploy.credentials import DEFAULT_DAYS, MAX_DAYS, Credentials, issue_with_members


@subcommand("certs", common="--host --members")
@click.argument("folder", type=click.Path(path_type=Path))
@click.option(
    "--host",
    "hosts",
    multiple=True,
    metavar="NAME",
    help="A name or address by which browsers and curl will reach the cluster; may repeat.",
)
@click.option(
    "--days",
    type=click.IntRange(1, MAX_DAYS),
    default=DEFAULT_DAYS,
    show_default=True,
    help="How long the certificate is valid.",
)
@click.option(
    "--members",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Also write a folder for invited nodes: no token, and a certificate of their own.",
)
def command(folder: Path, hosts: tuple[str, ...], days: int, members: Path | None) -> None:
    """Write a new token, authority, certificate and key to FOLDER.

    \b
      colme certs credentials --host hub.example.org

    Copy the folder to every machine of the cluster.
    """
    ours, theirs = issue_with_members(hosts, days)
    credentials = Credentials.of(ours)
    credentials.write(folder)
    if members:
        Credentials.of(theirs).write(members, with_token=False)
    click.echo("# Set these for the coordinator, every node, colme status and colme stop.")
    for option, value in credentials.options(folder.absolute()).items():
        click.echo(f"export COLME_{option.upper()}={shlex.quote(str(value))}")
