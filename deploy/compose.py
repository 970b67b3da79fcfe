"""A self-contained Compose project for an experiment or a fleet: its settings, inputs and image."""

import hashlib
import json
import re
import shutil
import stat
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import yaml
from pydantic import AfterValidator, Field

from colme.deploy import container_entry as entry
from colme.deploy import container_setup as setup
from colme.deploy.credentials import CLUSTER_NAME, FILE_NAMES, Credentials
from colme.deploy.image import DEFAULT_BASE_IMAGE, write_build_context
from colme.deploy.kits import FLEET_FILE, NODE_FILE, chosen_in, fleet_files, write_kit
from colme.deploy.nodes import Described, Description, is_path
from colme.deploy.prepare import local_node_count, share_out
from colme.net.address import DEFAULT_PORT, Address
from colme.net.security import Security
from colme.protocol.errors import InputError
from colme.protocol.values import Options, Whole
from colme.settings.experiment import Experiment, Settings
from colme.settings.files import experiment_text
from colme.settings.groups import family_of

COMPOSE_FILE = "docker-compose.yml"
EXPERIMENT_FILE = "experiment.toml"
PARTS = (COMPOSE_FILE, "experiment", "fleet", "image", "plugins", "own-tls")
HEADER = "# Written by `colme deploy compose`. Start it with `docker compose up`.\n"
# With z, the engine labels a folder so that SELinux lets containers use it.
NODE_VOLUMES = (f"state:{entry.STATES}", f"./logs:{entry.LOGS}:z")

HEALTH_CHECK = {
    "test": ["CMD", "python", "-m", "colme.deploy.container_health"],
    "interval": "5s",
    "timeout": "10s",
    "start_period": "10m",
}
DOCKER_HOST = "host.docker.internal"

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
    write = partial(
        _write_parts, experiment=experiment, placement=placement, options=options, own=own
    )
    _replace_parts(folder, write, results=True)


def write_fleet(folder: Path, fleet: Described, options: ComposeOptions, given: Security) -> None:
    """Each member has a volume of its own, with its secrets and its state."""
    _check(folder, fleet.experiment, options)
    if options.no_tls or given.uses_tls:
        raise InputError("a fleet under Compose makes its own certificates; drop the TLS flags")
    for node in fleet.nodes:
        _check_node(node)

    def write(draft: Path) -> None:
        inside = [
            node.model_copy(update={"input": f"/input/{Path(node.input or '').name}"})
            if is_path(node.input)
            else node
            for node in fleet.nodes
        ]
        files = fleet_files(fleet._replace(nodes=inside), whole=True)
        write_kit(draft / "fleet", files)
        private = fleet.experiment.privacy or any(node.privacy for node in fleet.nodes)
        image, build = _image(draft, options, private=bool(private))
        # Compose replaces a container only if its service has changed.
        digest = hashlib.sha256(files[FLEET_FILE]).hexdigest()[:12]
        common = _common(image, built=bool(build)) | {"labels": {"colme.fleet": digest}}
        services = _fleet_services(fleet.nodes, common, build, options.port)
        _write_services(draft, services, [name for name in services if name != "setup"])

    _replace_parts(folder, write, results=False)


def _check_node(node: Description) -> None:
    node.check(here=False)
    if node.output_files:
        raise InputError(
            f"node {node.name}: a container writes only its state; send its output to MQTT, to "
            "InfluxDB, or with - to its log"
        )
    for url in (node.input or "", *node.outputs):
        if "://" in url and Address(host := urlsplit(url).hostname or "").is_loopback:
            raise InputError(
                f"node {node.name}: in a container, {host} is the container itself; write "
                f"{DOCKER_HOST} for the machine that runs it"
            )


def _fleet_services(
    nodes: Sequence[Description], common: Service, build: Service, port: int
) -> dict[str, Service]:
    kit = setup.HOME / setup.KIT
    secrets = {f"COLME_{option.upper()}": str(kit / name) for option, name in FILE_NAMES.items()}

    def member(volume: str, coordinator_host: str, *command: str) -> Service:
        return common | {
            "command": list(command),
            "init": True,
            "restart": "unless-stopped",
            "environment": _environment(
                coordinator_host, secrets | {"COLME_TLS_NAME": CLUSTER_NAME}
            ),
            "volumes": [f"{volume}:{setup.HOME}"],
            "healthcheck": HEALTH_CHECK | {"interval": "30s"},  # Nothing waits for it.
            "depends_on": {"setup": {"condition": "service_completed_successfully"}},
        }

    results = f"--out={setup.HOME / 'results'}"
    coordinator = member("coordinator", "127.0.0.1", "coordinator", str(kit / FLEET_FILE), results)
    services = {"coordinator": coordinator | {"ports": [_published(port)]}}
    mounts = [f"./fleet:{setup.FLEET}:ro,z", f"coordinator:{setup.VOLUMES / 'coordinator'}"]
    for node in nodes:
        name = f"node-{node.name}"
        service = services[name] = member(name, "coordinator", "node", str(kit / NODE_FILE))
        service["ports"] = [f"127.0.0.1:{node.port or ''}:{DEFAULT_PORT}"]
        if any(DOCKER_HOST in url for url in (node.input or "", *node.outputs)):
            service["extra_hosts"] = [f"{DOCKER_HOST}:host-gateway"]
        if node.input and is_path(node.input):
            # The whole folder, since a file that is rotated is another file.
            source = str(Path(node.input).expanduser().parent).replace("$", "$$")
            service["volumes"].append(
                {"type": "bind", "source": source, "target": "/input", "read_only": True}
            )
        mounts.append(f"{name}:{setup.VOLUMES / node.name}")
    first = {
        "entrypoint": ["python", "-m", "colme.deploy.container_setup"],
        "user": "0",
        "cap_add": ["CHOWN", "DAC_OVERRIDE"],
        "network_mode": "none",
        "volumes": mounts,
    }
    return {"setup": common | build | first} | services


def _replace_parts(folder: Path, write: Callable[[Path], None], *, results: bool) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Drafted aside: a failure leaves the old project, and the inputs may come from it.
        with tempfile.TemporaryDirectory(dir=folder, prefix=".draft-") as scratch:
            draft = Path(scratch)
            write(draft)
            for part in PARTS:
                if (folder / part).exists():
                    (folder / part).rename(draft / f"old-{part}")
                if (draft / part).exists():
                    (draft / part).rename(folder / part)
        if results and not (out := folder / "results").exists():
            out.mkdir()
            out.chmod(out.stat().st_mode | stat.S_IRGRP | stat.S_IXGRP)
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

    image, build = _image(folder, options, private=bool(experiment.live and experiment.privacy))
    tls = {} if options.no_tls else _tls_variables(own)

    def service(specific: Service, coordinator_host: str) -> Service:
        whole = _common(image, built=bool(build)) | specific
        whole["entrypoint"] = ["python", "-m", "colme.deploy.container_entry"]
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
    _write_services(folder, services, ["shared", "state"])


def _image(folder: Path, options: ComposeOptions, *, private: bool) -> tuple[str, Service]:
    """Its name, and how one service builds it."""
    if options.image:
        return options.image, {}
    arguments = {"BASE_IMAGE": options.base_image, "EXTRAS": "privacy" if private else ""}
    content = write_build_context(folder / "image", options.wheels)
    # Named after its content, so that Compose never takes an older build for it.
    image = f"colme:{hashlib.sha256(f'{content}{arguments}'.encode()).hexdigest()[:12]}"
    return image, {"build": {"context": "image", "args": arguments}}


def _write_services(folder: Path, services: dict[str, Service], volumes: Sequence[str]) -> None:
    document = {"services": services, "volumes": {name: {} for name in volumes}}
    # By way of JSON, or YAML would write what services share as numbered aliases.
    text = yaml.safe_dump(json.loads(json.dumps(document)), sort_keys=False)
    (folder / COMPOSE_FILE).write_text(HEADER + text)


def write_experiment(path: Path, experiment: Experiment) -> None:
    path.write_text(experiment_text(chosen_in(experiment)), encoding="utf-8")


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


def _published(port: int) -> str:
    return f"127.0.0.1:${{COLME_PORT:-{port}}}:{DEFAULT_PORT}"


def _coordinator(port: int) -> Service:
    return {
        "command": ["coordinator", f"/experiment/{EXPERIMENT_FILE}"],
        "user": "0",
        "cap_add": ["CHOWN", "DAC_OVERRIDE", "SETGID", "SETUID"],
        "ports": [_published(port)],
        "volumes": [
            f"shared:{entry.SHARED}",
            *NODE_VOLUMES,
            f"./results:{entry.RESULTS}:z",
            f"./{COMPOSE_FILE}:{entry.PROJECT}:ro,z",
            f"./experiment:{entry.EXPERIMENT}:ro,z",
        ],
        "healthcheck": HEALTH_CHECK,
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
