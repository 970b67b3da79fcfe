"""A self-contained Compose project for an experiment: its settings, inputs and image."""

import hashlib
import re
import shutil
import stat
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, Field

from colme.deploy import container_entry as entry
from colme.deploy.credentials import CLUSTER_NAME, FILE_NAMES, Credentials
from colme.deploy.image import DEFAULT_BASE_IMAGE, write_build_context
from colme.deploy.prepare import local_node_count, share_out
from colme.net.address import DEFAULT_PORT
from colme.net.security import Security
from colme.protocol.errors import InputError
from colme.protocol.values import Options, Whole
from colme.settings.experiment import Experiment, Settings
from colme.settings.files import experiment_text
from colme.settings.groups import family_of

COMPOSE_FILE = "docker-compose.yml"
EXPERIMENT_FILE = "experiment.toml"
PARTS = (COMPOSE_FILE, "experiment", "image", "plugins", "own-tls")
HEADER = "# Written by `colme deploy compose`. Start it with `docker compose up`.\n"
# With z, the engine labels a folder so that SELinux lets containers use it.
NODE_VOLUMES = (f"state:{entry.STATES}", f"./logs:{entry.LOGS}:z")

Service = dict[str, Any]


def _image_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.:/@-]*", text, re.ASCII):
        raise ValueError(f"must name an image, such as {DEFAULT_BASE_IMAGE}")
    return text


ImageName = Annotated[str, AfterValidator(_image_name)]


class ComposeOptions(Options):
    image: ImageName | None = None
    """An image with colme to use, in place of building one of the running version."""
    base_image: ImageName = DEFAULT_BASE_IMAGE
    """The image to build on; it needs python3 with pip and venv."""
    wheels: Path | None = None
    """A folder with the wheels of colme's dependencies, to build with no network."""
    port: Annotated[Whole, Field(ge=0, le=65_535)] = DEFAULT_PORT
    """The coordinator's port on the host's loopback; 0 takes a free one."""
    no_tls: bool = False
    """Leave links unencrypted. A token still guards them."""


def place_agents(settings: Settings) -> list[int]:
    """How many agents each node hosts, where nothing starts a crashed node again."""
    nodes = local_node_count(settings)
    settings.fault_plan.refuse_restarts()
    settings.fault_plan.check_nodes(nodes)
    return share_out(settings.method.agents, nodes)


def write_project(
    folder: Path,
    experiment: Experiment,
    placement: Sequence[int],
    options: ComposeOptions,
    given: Security | None = None,
) -> None:
    """`placement` has each container's number of agents. Results in `folder` are kept."""
    _check(folder, experiment, options)
    own = Credentials.for_run(given, tls=not options.no_tls) if given and given.uses_tls else None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Drafted aside: a failure leaves the old project, and the inputs may come from it.
        with tempfile.TemporaryDirectory(dir=folder, prefix=".draft-") as scratch:
            draft = Path(scratch)
            _write_parts(draft, experiment, placement, options, own)
            for part in PARTS:
                if (folder / part).exists():
                    (folder / part).rename(draft / f"old-{part}")
                if (draft / part).exists():
                    (draft / part).rename(folder / part)
        if not (results := folder / "results").exists():
            results.mkdir()
            results.chmod(results.stat().st_mode | stat.S_IRGRP | stat.S_IXGRP)
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"cannot write the project in {folder}: {reason}; check --out") from None


def _check(folder: Path, experiment: Experiment, options: ComposeOptions) -> None:
    if taken := [folder / part for part in PARTS if (folder / part).exists()]:
        file = folder / COMPOSE_FILE
        if not (file.is_file() and file.read_bytes().startswith(HEADER.encode())):
            raise InputError(f"{taken[0]} exists, and colme did not write it; choose another --out")
        if not experiment.overwrite:
            raise InputError(f"{file} exists; choose another --out, or pass --overwrite")
    if experiment.data and folder.resolve().is_relative_to(experiment.data.resolve()):
        raise InputError(f"--out {folder} is inside --data; choose a folder outside it")
    if options.image and (unused := options.model_fields_set & {"base_image", "wheels"}):
        flag = min(unused).replace("_", "-")
        raise InputError(f"--{flag} is for building an image, but --image names one; drop either")
    for plugin in experiment.plugin:
        if not (plugin.endswith(".py") or options.image):
            raise InputError(
                f"--plugin {plugin}: the image will not have this module; give its .py file, or "
                "an --image that has it"
            )


def _write_parts(
    folder: Path,
    experiment: Experiment,
    placement: Sequence[int],
    options: ComposeOptions,
    own: Credentials | None,
) -> None:
    plugins = [_copy_plugin(folder, n, plugin) for n, plugin in enumerate(experiment.plugin)]
    inputs = folder / "experiment"
    inputs.mkdir()
    copies: dict[str, Any] = {"plugin": tuple(plugins)} if plugins else {}
    for key in ("data", "graph"):
        source = getattr(experiment, key)
        if key == "graph" and (family := family_of(source)):
            copies[key] = Path(family)
        elif isinstance(source, Path):
            copies[key] = _copy(source, inputs / key).relative_to(inputs)
    write_experiment(inputs / EXPERIMENT_FILE, experiment.model_copy(update=copies))
    # The coordinator runs in the owner's group, and no agent sees these files.
    for path in (inputs, *inputs.rglob("*")):
        path.chmod(0o750 if path.is_dir() else 0o640)

    if options.image:
        image, build = options.image, {}
    else:
        extras = "privacy" if experiment.live and experiment.privacy else ""
        arguments = {"BASE_IMAGE": options.base_image, "EXTRAS": extras}
        content = write_build_context(folder / "image", options.wheels)
        # Named after its content, so that Compose never takes an older build for it.
        image = f"colme:{hashlib.sha256(f'{content}{arguments}'.encode()).hexdigest()[:12]}"
        build = {"build": {"context": "image", "args": arguments}}

    tls = {} if options.no_tls else _tls_variables(own)

    def service(specific: Service, coordinator_host: str) -> Service:
        whole = _common(image, built=bool(build)) | specific
        whole["environment"] = _environment(coordinator_host, tls)
        if (folder / "plugins").exists():
            whole["volumes"].append("./plugins:/plugins:ro,z")
        return whole

    services = {"coordinator": service(build | _coordinator(options.port), "127.0.0.1")}
    if own:
        own.write(folder / "own-tls", with_token=False)
        services["coordinator"]["volumes"].append(f"./own-tls:{entry.OWN_TLS}:ro,z")
    groups = sorted(Counter(placement).items())
    for name, (agents, replicas) in zip(("agent", "agent-larger"), groups, strict=False):
        specific = _agents(agents, replicas, plugins, live=experiment.live)
        services[name] = service(specific, "coordinator")
    document = {"services": services, "volumes": {"shared": {}, "state": {}}}
    (folder / COMPOSE_FILE).write_text(HEADER + yaml.safe_dump(document, sort_keys=False))


def write_experiment(path: Path, experiment: Experiment) -> None:
    """What the user set, as a file for a coordinator whose launcher places nodes and results."""
    settings = experiment.model_dump(
        mode="json",
        by_alias=True,
        exclude_unset=True,
        exclude_none=True,
        exclude={"nodes", "out", "overwrite"},
    )
    path.write_text(experiment_text(settings), encoding="utf-8")


def _copy(source: Path, parent: Path) -> Path:
    """The name stays, since it tells the format."""
    parent.mkdir()
    copy = parent / (source.name if source.is_file() else "files")
    if source.is_dir():
        shutil.copytree(source, copy, copy_function=shutil.copyfile)
    else:
        shutil.copyfile(source, copy)
    return copy


def _copy_plugin(folder: Path, number: int, plugin: str) -> str:
    """Returns what to call it inside a container."""
    if not plugin.endswith(".py"):
        return plugin
    copy = folder / "plugins" / f"{number}-{re.sub(r'[^A-Za-z0-9_.-]', '_', Path(plugin).name)}"
    copy.parent.mkdir(exist_ok=True)
    shutil.copyfile(plugin, copy)
    copy.parent.chmod(0o755)
    copy.chmod(0o644)
    return f"/plugins/{copy.name}"


def _common(image: str, *, built: bool) -> Service:
    return {
        "image": image,
        **({"pull_policy": "never"} if built else {}),
        "entrypoint": ["python", "-m", "colme.deploy.container_entry"],
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges:true"],
        "stop_grace_period": "30s",
    }


def _tls_variables(own: Credentials | None) -> dict[str, str]:
    files = own.pems if own else ("tls_ca", "tls_cert", "tls_key")
    paths = {f"COLME_{option.upper()}": str(entry.SHARED / FILE_NAMES[option]) for option in files}
    return paths | {"COLME_TLS_NAME": (own and own.tls_name) or CLUSTER_NAME}


def _environment(coordinator_host: str, tls: dict[str, str]) -> dict[str, str]:
    return {
        "COLME_LISTEN": f"0.0.0.0:{DEFAULT_PORT}",
        "COLME_COORDINATOR": f"{'https' if tls else 'http'}://{coordinator_host}:{DEFAULT_PORT}",
        "COLME_TOKEN_FILE": str(entry.TOKEN_FILE),
        **(tls or {"COLME_INSECURE": "true"}),
    }


def _coordinator(port: int) -> Service:
    return {
        "command": ["coordinator", f"/experiment/{EXPERIMENT_FILE}"],
        "user": "0",
        "cap_add": ["CHOWN", "DAC_OVERRIDE", "SETGID", "SETUID"],
        "ports": [f"127.0.0.1:${{COLME_PORT:-{port}}}:{DEFAULT_PORT}"],
        "volumes": [
            f"shared:{entry.SHARED}",
            *NODE_VOLUMES,
            f"./results:{entry.RESULTS}:z",
            f"./{COMPOSE_FILE}:{entry.PROJECT}:ro,z",
            f"./experiment:{entry.EXPERIMENT}:ro,z",
        ],
        "healthcheck": {
            "test": ["CMD", "python", "-m", "colme.deploy.container_health"],
            "interval": "5s",
            "timeout": "10s",
            "start_period": "10m",
        },
    }


def _agents(agents: int, replicas: int, plugins: Sequence[str], *, live: bool) -> Service:
    return {
        "command": ["node", f"--agents={agents}", *(f"--plugin={plugin}" for plugin in plugins)],
        "init": True,
        # Live agents take their samples by POST /samples.
        **({"ports": [f"127.0.0.1::{DEFAULT_PORT}"]} if live else {}),
        "volumes": [f"shared:{entry.SHARED}:ro", *NODE_VOLUMES],
        "depends_on": {"coordinator": {"condition": "service_healthy"}},
        "deploy": {"replicas": replicas},
    }
