"""What every launcher is given: descriptions of nodes, from a fleet file, from flags or a count."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations, compress
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, Field, model_validator

from colme.coordinator.folder import DEFAULT_PARENT
from colme.protocol import limits
from colme.protocol.errors import InputError
from colme.protocol.ranges import Epsilon, Ranges
from colme.protocol.values import Whole, flag_for
from colme.settings.experiment import Experiment
from colme.settings.files import load_experiment
from colme.settings.loading import load_options
from colme.settings.process import NodeOptions, StreamOptions

PASSWORD_OPTIONS = {
    "COLME_MQTT_PASSWORD": "mqtt_password_file",
    "COLME_INFLUX_TOKEN": "influx_token_file",
}
CARRIED = (*PASSWORD_OPTIONS.values(), "mqtt_ca", "mqtt_cert", "mqtt_key")
"""Files that are read where the fleet file is, and go with their node."""
LONE_GATEWAY = "gateway"


def _plain_name(text: str) -> str:
    """It also names a folder, a service and a unit."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,49}", text) or text == "coordinator":
        raise ValueError("must be like boiler-7: up to 50 of a-z0-9_.- and not coordinator")
    return text


class Description(StreamOptions):
    """One node. A key means what the flag of `colme node` does, but for the last three."""

    name: Annotated[str, AfterValidator(_plain_name)]
    agents: Annotated[Whole, Field(ge=1, le=limits.MAX_AGENTS)] | None = None
    """With none, it is a gateway."""
    gateway: bool | None = None
    advertise: str | None = None
    dial_only: bool = False
    keep_repeats: bool = False
    privacy: Epsilon | None = None
    valid: Ranges | None = None
    invited: bool = False
    """It gets an invitation of its own, in place of the shared token."""
    host: Annotated[str, Field(min_length=1)] | None = None
    port: Annotated[Whole, Field(ge=1, le=65_535)] | None = None

    @property
    def is_gateway(self) -> bool:
        return self.agents is None if self.gateway is None else self.gateway

    @property
    def output_files(self) -> list[str]:
        return [target for target in self.outputs if is_path(target)]

    def options(self, *, live: bool) -> dict[str, Any]:
        """For `colme node`. A live one would print its estimates, and so fill its log."""
        ours = {"gateway", "invited", "host", "port"}
        given = self.model_dump(mode="json", exclude_defaults=True, exclude=ours)
        return ({"gateway": self.is_gateway, "output": os.devnull} if live else {}) | given

    def passwords(self) -> dict[str, str]:
        """Those of this process's variables that the node logs in with."""
        uses = (
            any("@" in url.split("/")[2] for url in self.brokers),
            any(re.match("influxs?://", url) for url in self.outputs),
        )
        wanted = compress(PASSWORD_OPTIONS, uses)
        return {variable: os.environ[variable] for variable in wanted if os.environ.get(variable)}

    def carried(self) -> dict[str, bytes]:
        """By the option that names the file."""
        contents = {
            PASSWORD_OPTIONS[name]: text.encode() for name, text in self.passwords().items()
        }
        for option in CARRIED:
            if path := getattr(self, option):
                try:
                    contents[option] = path.read_bytes()
                except OSError as error:
                    raise InputError(f"node {self.name}: {path}: {error.strerror}") from None
        return contents

    def check(self, *, here: bool) -> None:
        """Refuse what the node would. Unless it runs `here`, its files cannot be judged."""
        from colme.node.io.ingest.inputs import reader_of
        from colme.node.io.outputs.serving import sinks_of

        streams = self.model_dump(exclude_unset=True, include=set(StreamOptions.model_fields))
        if not here:
            streams["output"] = tuple(url for url in self.outputs if "://" in url)
            streams["input"] = "-" if is_path(self.input) else self.input
        try:
            if self.input == "-" and not here:
                raise InputError("only colme run has a standard input to give; name a file")
            if self.gateway and self.agents:
                raise InputError("a gateway's agents appear with their samples; drop agents")
            if "mqtt_password_file" not in self.carried() and self.brokers:
                streams["mqtt_password_file"] = Path(os.devnull)  # The variable is another node's.
            options = StreamOptions(**{key: value for key, value in streams.items() if value})
            reader_of(options, is_gateway=self.is_gateway)
            sinks_of(options, NodeOptions(gateway=self.is_gateway, agents=self.agents or 1))
        except InputError as error:
            raise InputError(f"node {self.name}: {error}") from None


def is_path(target: str | None) -> bool:
    return target not in (None, "-") and "://" not in str(target)


def numbered(sizes: Iterable[int]) -> list[Description]:
    """The nodes of an experiment, from how many agents each hosts."""
    return [Description(name=f"node-{n}", agents=size) for n, size in enumerate(sizes)]


class FleetFile(Experiment):
    nodes: (
        Annotated[Whole, Field(ge=1, le=limits.MAX_LOCAL_NODES)]
        | Annotated[tuple[Description, ...], Field(min_length=1, max_length=limits.MAX_LOCAL_NODES)]
        | None
    ) = None  # type: ignore[assignment]

    @model_validator(mode="before")
    @classmethod
    def _has_tables(cls, values: dict[str, Any]) -> dict[str, Any]:
        if isinstance(values.get("nodes"), dict):
            raise ValueError('Start each node with [[nodes]], and then a line like name = "hall"')
        if stray := values.keys() & {"input", "output"}:
            raise ValueError(f"Move {min(stray)} under the [[nodes]] that it belongs to")
        return values


READING = {*Experiment.model_fields} & {*StreamOptions.model_fields, "keep_repeats"}
"""Settings that say how to read samples. In a fleet they hold for every node."""


class Described(NamedTuple):
    experiment: Experiment
    nodes: Sequence[Description] = ()
    """Empty for an experiment, whose launcher shares its agents out."""
    file: Path | None = None
    """Where the nodes are described."""

    @property
    def invited(self) -> list[str]:
        return [node.name for node in self.nodes if node.invited]

    def lasting(self) -> "Described":
        """With a folder of results that the same fleet finds again, and no other does."""
        if self.experiment.out or not self.nodes:
            return self
        reading = self.nodes[0].model_dump(include={"input", *READING}, exclude_defaults=True)
        origin = (self.file and str(self.file.resolve())) or sorted(reading.items())
        name = f"live-{hashlib.sha256(repr(origin).encode()).hexdigest()[:8]}"
        return self._replace(
            experiment=self.experiment.model_copy(update={"out": DEFAULT_PARENT / name})
        )


def describe(
    path: Path | None, given: Mapping[str, Any], streams: Mapping[str, Any] | None = None
) -> Described:
    """`given` wins over the file. With `streams`, a live run with no nodes gets one gateway."""
    if path and "nodes" in given:
        others = {name: value for name, value in given.items() if name != "nodes"}
        if isinstance(load_experiment(FleetFile, path, others).nodes, tuple):
            raise InputError(f"{path} describes its nodes; drop --nodes")
    file = load_experiment(FleetFile, path, given)
    settings = {name: getattr(file, name) for name in file.model_fields_set}
    if isinstance(file.nodes, tuple):
        nodes, home = file.nodes, (path or Path()).absolute().parent
        if streams:
            raise InputError(f"{flag_for(min(streams))}: {path} describes its nodes; set it there")
        if not settings.get("live", True):
            raise InputError(f"the [[nodes]] of {path} make a live run; drop live = false")
    elif file.live and streams is not None:
        if file.nodes:
            raise InputError("--nodes: a live run's nodes are described in a fleet file")
        nodes = (load_options(Description, None, {"name": LONE_GATEWAY, **streams}),)
        home, path = Path.cwd(), None
    elif streams:
        raise InputError(f"{flag_for(min(streams))} needs --live; --data replays a table")
    else:
        return Described(Experiment.model_construct(**settings))

    common = {name: settings.pop(name) for name in READING & settings.keys()}
    placed = [_placed(node, common, home) for node in nodes]
    for one, other in combinations(placed, 2):
        if clash := _clash(one, other):
            raise InputError(f"{path}: nodes {one.name} and {other.name} {clash}")
    if (width := max(len(node.value_column) for node in placed)) > 1:
        settings.setdefault("dimensions", width)
    settings.pop("nodes", None)
    settings["live"] = True
    return Described(Experiment.model_construct(**settings), placed, path)


def _clash(one: Description, other: Description) -> str | None:
    if one.name == other.name:
        return "have one name; give each its own"
    if one.port and (one.host, one.port) == (other.host, other.port):
        return f"both have port {one.port}; give each its own"
    if one.input == other.input == "-":
        return "cannot both read standard input"
    if not one.input or re.search(r"/\$(share|queue)/", one.input):
        return None  # The broker gives each message to one of those who share a subscription.
    is_same_source = one.input == other.input and (one.host == other.host or not is_path(one.input))
    if is_same_source and all(getattr(one, k) == getattr(other, k) for k in READING):
        return "have one input, so each reading would count twice; give each its own part"
    return None


def _placed(node: Description, common: Mapping[str, Any], home: Path) -> Description:
    """With what the top of the file sets for all, and paths that start from the file."""

    def anchored(target: str) -> str:
        return str(home / target) if is_path(target) and target[0] != "~" else target

    update = {name: value for name, value in common.items() if name not in node.model_fields_set}
    if node.input:
        update["input"] = anchored(node.input)
    if node.output:
        update["output"] = tuple(map(anchored, node.outputs))
    return node.model_copy(update=update)
