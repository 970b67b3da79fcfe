"""`colme invite` and `colme revoke`."""

from typing import Any

import click

from colme.cli.operate import ask, client_flags
from colme.cli.options import subcommand
from colme.cli.terminal import say
from colme.coordinator.web.members import Invited, Revoked


@subcommand("invite", common="--read-only --coordinator --token-file")
@click.argument("name", required=False)
@click.option("--read-only", is_flag=True, help="For Prometheus and the dashboard, not for a node.")
@click.option("--agents", type=click.IntRange(1), help="The most agents that the node may host.")
@client_flags
def invite(name: str | None, read_only: bool, agents: int | None, **flags: Any) -> None:
    """Print a secret that serves as COLME_TOKEN for the node NAME only.

    \b
      colme invite boiler-7 > boiler-7.token
      colme invite prometheus --read-only

    It is shown once, and replaces any earlier secret of that name.
    """
    given = {"name": name, "read_only": read_only, "agents": agents}
    query = {key: str(value) for key, value in given.items() if value}
    invited = ask(Invited, flags, "POST", "/api/invite", **query)
    click.echo(invited.secret)
    if invited.replaced:
        click.echo(f"The earlier secret of {invited.name} no longer works.", err=True)
    if not name:
        click.echo(f"To end it: colme revoke {invited.name}", err=True)


@subcommand("revoke", common="--coordinator --token-file")
@click.argument("name")
@client_flags
def revoke(name: str, **flags: Any) -> None:
    """Shut the node or read-only secret NAME out, until it is invited again.

    \b
      colme revoke boiler-7
    """
    revoked = ask(Revoked, flags, "POST", "/api/revoke", name=name)
    say(f"{name} is shut out.")
    if revoked.holds_token:
        say("It holds the shared token, so it can return under another name until you change that.")
