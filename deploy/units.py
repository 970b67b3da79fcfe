"""systemd units that run this colme, and a drop-in folder for each member of a fleet."""

import sysconfig
from importlib import resources
from pathlib import Path

from colme.deploy.credentials import Credentials
from colme.deploy.kits import FLEET_FILE, NODE_FILE, Kit, coordinator_kit, node_kit, write_kit
from colme.deploy.nodes import Described
from colme.net.address import DEFAULT_PORT, Address
from colme.protocol.errors import InputError

COORDINATOR = "colme-coordinator.service"
UNITS = (COORDINATOR, "colme-node@.service")
SHIPPED_PATH = "PATH=/opt/colme/bin:/usr/local/bin:/usr/bin:/bin"
DROP_IN = "fleet.conf"


def write_units(folder: Path, *, overwrite: bool) -> list[Path]:
    path = SHIPPED_PATH.replace("/opt/colme/bin", sysconfig.get_path("scripts"))
    escaped = path.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    shipped = resources.files("colme.deploy") / "systemd"
    units = {
        folder / name: (shipped / name).read_text().replace(SHIPPED_PATH, f'"{escaped}"')
        for name in UNITS
    }
    for file, text in units.items():
        if file.exists() and file.read_text() != text and not overwrite:
            raise InputError(f"{file} exists and differs; pass --overwrite to replace it")
    folder.mkdir(parents=True, exist_ok=True)
    for file, text in units.items():
        file.write_text(text)
    return list(units)


def check_fleet(fleet: Described, advertise: Address | None) -> None:
    for node in fleet.nodes:
        node.check(here=False)
        if node.host and not advertise:
            raise InputError(
                f"node {node.name} runs on {node.host}; pass --advertise with the address at "
                "which it reaches this machine"
            )
        if node.output_files:
            raise InputError(
                f"node {node.name}: a unit writes only its state; send its output to MQTT, to "
                "InfluxDB, or with - to the journal"
            )


def write_fleet(folder: Path, fleet: Described, advertise: Address | None) -> dict[str, str | None]:
    """Returns each unit's host. The credentials of an earlier call stay."""
    hub = advertise or Address(port=DEFAULT_PORT)
    everywhere = "::" if ":" in hub.host else "0.0.0.0"
    interface = hub.host if hub.is_loopback else everywhere
    credentials = Credentials.kept_in(folder / f"{COORDINATOR}.d" / "kit", [hub.host])
    listen = f"Environment=COLME_LISTEN={hub._replace(host=interface)}"
    kit = coordinator_kit(fleet, credentials)
    _write_drop_in(folder, COORDINATOR, kit, f"coordinator %d/{FLEET_FILE}", listen)
    hosts: dict[str, str | None] = {COORDINATOR: None}
    for node in fleet.nodes:
        unit, address = f"colme-node@{node.name}.service", Address(interface, node.port or 0)
        place = {"coordinator": f"https://{hub}", "listen": address}
        kit = node_kit(node, credentials, fleet.experiment.plugin, live=True, **place)
        # The unit's variables would win over the file.
        lines = "EnvironmentFile=\nUnsetEnvironment=COLME_LISTEN"
        _write_drop_in(folder, unit, kit, f"node %d/{NODE_FILE}", lines)
        hosts[unit] = node.host
    return hosts


def _write_drop_in(folder: Path, unit: str, kit: Kit, command: str, more: str) -> None:
    home = folder.absolute() / f"{unit}.d"
    write_kit(home / "kit", kit)
    source = str(home / "kit").replace("%", "%%")
    lines = [
        "# Written by `colme deploy systemd`, which replaces it.",
        "[Service]",
        "ExecStart=",
        f"ExecStart=/usr/bin/env colme {command}",
        more,
        "LoadCredential=",
        *(f"LoadCredential={name}:{source}/{name}" for name in kit),
    ]
    (home / DROP_IN).write_text("\n".join(lines) + "\n")
