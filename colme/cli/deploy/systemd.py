"""`colme deploy systemd`: the units for a permanent installation."""

from pathlib import Path

import click

from colme.cli.options import start_logging, subcommand
from colme.deploy.nodes import describe
from colme.deploy.prepare import prepare
from colme.deploy.units import check_fleet, write_fleet, write_units
from colme.net.address import DEFAULT_PORT, Address
from colme.protocol.errors import InputError


@subcommand("systemd", common="--advertise --overwrite")
@click.argument("folder", type=click.Path(path_type=Path))
@click.argument("file", required=False, metavar="[FLEET.toml]", type=click.Path(path_type=Path))
@click.option(
    "--advertise",
    metavar="HOST[:PORT]",
    help="Where the fleet's other machines reach this one. Default: all stays on loopback.",
)
@click.option("--overwrite", is_flag=True, help="Replace units that differ from these.")
def command(folder: Path, file: Path | None, advertise: str | None, overwrite: bool) -> None:
    """Write systemd units that run this colme to FOLDER, such as /etc/systemd/system.

    \b
      colme deploy systemd /etc/systemd/system fleet.toml

    Each member of a fleet gets a folder beside its unit, with its settings and its secrets.
    """
    hub = Address.parse(advertise, "--advertise", DEFAULT_PORT) if advertise else None
    if fleet := file and describe(file, {}):
        if not fleet.nodes:
            raise InputError(f"{file} has no [[nodes]]; describe at least one")
        start_logging({})
        prepare(fleet.experiment)
        check_fleet(fleet, hub)
    elif hub:
        raise InputError("--advertise is for a fleet; name its file")
    try:
        for unit in write_units(folder, overwrite=overwrite):
            click.echo(f"Wrote {unit}")
        hosts = write_fleet(folder, fleet, hub) if fleet else {}
    except OSError as error:
        raise InputError(
            f"cannot write to {folder}: {error.strerror}; run as root, or choose another folder"
        ) from None
    for host in dict.fromkeys(hosts.values()):
        units = [unit for unit in hosts if hosts[unit] == host]
        if host:
            click.echo(f"On {host}, write the units too, and copy these there with their modes:")
            click.echo("".join(f"  {folder.absolute() / unit}.d\n" for unit in units), nl=False)
        start = f"systemctl daemon-reload && systemctl enable --now {' '.join(units)}"
        click.echo(f"Then, {f'on {host}' if host else 'here'}: {start}")
