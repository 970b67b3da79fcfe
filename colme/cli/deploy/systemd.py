"""`colme deploy systemd`: the units for a permanent installation."""

import sysconfig
from importlib import resources
from pathlib import Path

import click

from colme.cli.options import subcommand
from colme.protocol.errors import InputError

UNITS = ("colme-coordinator.service", "colme-node@.service")
SHIPPED_PATH = "PATH=/opt/colme/bin:/usr/local/bin:/usr/bin:/bin"


@subcommand("systemd", common="--overwrite")
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--overwrite", is_flag=True, help="Replace units that differ from these.")
def command(folder: Path, overwrite: bool) -> None:
    """Write systemd units that run this colme to FOLDER, such as /etc/systemd/system.

    \b
      colme deploy systemd /etc/systemd/system
    """
    path = SHIPPED_PATH.replace("/opt/colme/bin", sysconfig.get_path("scripts"))
    escaped = path.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    shipped = resources.files("colme.deploy") / "systemd"
    units = {
        folder / name: (shipped / name).read_text().replace(SHIPPED_PATH, f'"{escaped}"')
        for name in UNITS
    }
    try:
        for file, text in units.items():
            if file.exists() and file.read_text() != text and not overwrite:
                raise InputError(f"{file} exists and differs; pass --overwrite to replace it")
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in units.items():
            file.write_text(text)
            click.echo(f"Wrote {file}")
    except OSError as error:
        raise InputError(
            f"cannot write to {folder}: {error.strerror}; run as root, or choose another folder"
        ) from None
