"""A fleet's first container. It puts each member's kit in that member's own volume, and ends."""

import os
import sys
from pathlib import Path

from colme.deploy.container_entry import IMAGE_USER
from colme.deploy.credentials import Credentials
from colme.deploy.kits import FLEET_FILE, coordinator_kit, node_kit, write_kit
from colme.deploy.nodes import describe
from colme.protocol.errors import InputError

FLEET = Path("/fleet")
VOLUMES = Path("/volumes")
HOME = Path("/var/lib/colme")
"""Where a member mounts its volume."""
KIT = "kit"


def set_up(file: Path, volumes: Path, owner: int) -> None:
    fleet = describe(file, {})
    credentials = Credentials.kept_in(volumes / "coordinator" / KIT)
    kits = {"coordinator": coordinator_kit(fleet, credentials)}
    for node in fleet.nodes:
        if not (volumes / node.name).is_dir():
            raise InputError(f"node {node.name} has no volume at {volumes / node.name}")
        plugins, state = fleet.experiment.plugin, HOME / "state"
        kits[node.name] = node_kit(node, credentials, plugins, live=True, state=state)
    for name, kit in kits.items():
        write_kit(folder := volumes / name / KIT, kit)
        for path in (*folder.iterdir(), folder, folder.parent):
            os.chown(path, owner, owner)


if __name__ == "__main__":
    try:
        set_up(FLEET / FLEET_FILE, VOLUMES, IMAGE_USER)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
