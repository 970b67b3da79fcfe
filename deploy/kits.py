"""A member's kit: the files that it needs to start on another machine, secrets included."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from colme.deploy.credentials import Credentials
from colme.deploy.nodes import Described, Description
from colme.settings.experiment import Experiment
from colme.settings.files import experiment_text

NODE_FILE = "node.toml"
FLEET_FILE = "fleet.toml"

Kit = dict[str, bytes]


def node_kit(
    node: Description, credentials: Credentials, plugins: Sequence[str], *, live: bool, **place: Any
) -> Kit:
    """For `colme node node.toml`. `place` has what the launcher chose, such as addresses."""
    own = credentials.invitation_for(node.name) if node.invited else credentials
    names, files = _plugins(plugins)
    carried = node.carried()
    options = {name: str(value) for name, value in place.items()} | node.options(live=live)
    options |= own.options(Path()) | {"plugin": names} | {option: option for option in carried}
    return own.files | files | carried | {NODE_FILE: tomli_w.dumps(options).encode()}


def fleet_files(fleet: Described, *, whole: bool) -> Kit:
    """A fleet file and what it names. Unless `whole`, it says only who is invited."""
    names, files = _plugins(fleet.experiment.plugin)
    nodes = []
    for node in fleet.nodes:
        carried = node.carried() if whole else {}
        table = node.model_dump(mode="json", exclude_defaults=True)
        table |= {option: f"{option}-{node.name}" for option in carried}
        files |= {table[option]: content for option, content in carried.items()}
        nodes.append(table if whole else {"name": node.name, "invited": node.invited})
    settings = chosen_in(fleet.experiment) | {"plugin": names, "nodes": nodes}
    return files | {FLEET_FILE: experiment_text(settings).encode()}


def coordinator_kit(fleet: Described, credentials: Credentials) -> Kit:
    """For `colme coordinator fleet.toml`. It also keeps what later nodes will need."""
    return fleet_files(fleet, whole=False) | credentials.files | credentials.members_files


def chosen_in(experiment: Experiment) -> dict[str, Any]:
    """What the user set, for a coordinator whose launcher places nodes and results."""
    return experiment.model_dump(
        mode="json",
        by_alias=True,
        exclude_unset=True,
        exclude_none=True,
        exclude={"nodes", "out", "overwrite"},
    )


def _plugins(plugins: Sequence[str]) -> tuple[list[str], Kit]:
    names, files = [], {}
    for number, plugin in enumerate(plugins):
        if plugin.endswith(".py"):
            source = Path(plugin)
            plugin = f"plugin-{number}-{re.sub(r'[^A-Za-z0-9_.-]', '_', source.name)}"
            files[plugin] = source.read_bytes()
        names.append(plugin)
    return names, files


def write_kit(folder: Path, kit: Mapping[str, bytes]) -> None:
    """Only the owner can read it. It replaces what is there, and no file is seen half written."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = folder / ".draft"
    for name, content in kit.items():
        draft.touch(mode=0o600)
        draft.write_bytes(content)
        draft.replace(folder / name)
    for path in folder.iterdir():
        if path.name not in kit:
            path.unlink()
