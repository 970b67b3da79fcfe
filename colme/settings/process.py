"""Settings of one process, as opposed to those of an experiment."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from colme.net.address import DEFAULT_PORT
from colme.net.security import Security, find_token
from colme.protocol import limits
from colme.protocol.codec import Name
from colme.protocol.ranges import Epsilon, Ranges
from colme.protocol.values import Encoding, Missing, Options, Seconds, Texts, Whole
from colme.settings.table import Columns


class LogOptions(Options):
    """Logs."""

    log_format: Literal["text", "json"] = "text"
    """How log lines are written."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least serious lines to log."""


class ClientOptions(Options):
    """What it takes to talk to a coordinator."""

    token_file: Path | None = None
    """A file with the shared token. Default: the variable COLME_TOKEN."""
    tls_ca: Path | None = None
    """The authority that signed the others' certificates (PEM). Default: the system's."""
    tls_name: str | None = None
    """The name that certificates must carry. Default: the host that is dialled."""
    insecure: bool = False
    """Listen and dial beyond loopback without TLS. With no token, anyone is then served."""

    def security(self) -> Security:
        given = self.model_dump(include={"tls_cert", "tls_key", "tls_ca", "tls_name", "insecure"})
        return Security(token=find_token(self.token_file), **given)


class SecurityOptions(ClientOptions):
    """What it takes to listen safely."""

    tls_cert: Path | None = None
    """This process's certificate (PEM); turns TLS on."""
    tls_key: Path | None = None
    """The certificate's private key (PEM)."""


class CoordinatorUrl(Options):
    coordinator: str = f"127.0.0.1:{DEFAULT_PORT}"
    """The coordinator's URL."""


class NodeOptions(CoordinatorUrl):
    """What a node hosts, and how it is reached."""

    agents: Annotated[Whole, Field(ge=1, le=limits.MAX_AGENTS)] = 1
    """How many agents this node hosts."""
    gateway: bool = False
    """Host any number of named agents and their metrics, each from its first sample."""
    name: Name | None = None
    """A name that is unique in the run. Default: the one in --state, or a new one."""
    listen: str = "127.0.0.1:0"
    """HOST:PORT to accept peers and HTTP requests on; port 0 picks a free one."""
    advertise: str | None = None
    """HOST[:PORT] that peers should dial. Default: --listen, or with 0.0.0.0 the address from
    which the coordinator is reached."""
    dial_only: bool = False
    """Accept no peer's connection, and be given neighbours that do; for a node behind NAT."""
    state: Path | None = None
    """A folder for checkpoints, so that a restart resumes as the same agents. Default: for live
    samples, one under colme-state/."""
    keep_repeats: bool = False
    """Count a live reading again that has the time and the value of an earlier one."""
    privacy: Epsilon | None = None
    """The node's own epsilon of differential privacy in a live run, where that is stricter than
    the run's. Its state keeps it for good."""
    valid: Ranges | None = None
    """With --privacy, LOW:HIGH to clamp samples to. Default: the run's."""
    plugin: Texts = ()
    """A Python file or module that registers algorithms; may repeat."""
    patience: Annotated[Seconds, Field(gt=0)] = 3600.0
    """Seconds to keep trying for the coordinator, before the start and after the last round."""


class StreamOptions(Options):
    """Where a node's samples come from, and where its estimates go."""

    input: Annotated[str, Field(min_length=1)] | None = None
    """Samples for a live run, one a line: a growing file, - for standard input, or
    mqtt://[USER@]HOST[:PORT]/TOPIC. With --gateway, the topic may have the levels {agent} and
    {metric}. POST /samples works with or without it."""
    value_column: Texts = ()
    """The column or JSON field of --input with the samples; repeat it for vectors. Default:
    value, or the whole line."""
    agent_column: Columns = None
    """The one that names the agent; repeat it to join several. Default: agent, if it exists."""
    metric_column: Columns = None
    """With --gateway, the one that names what is measured. Default: metric, if it exists."""
    time_column: Columns = None
    """The one with the reading's time; repeat it for a date and a time. Default: time or
    timestamp, or else the time of arrival."""
    date_order: Literal["auto", "day-first", "month-first", "year-first"] = "auto"
    """How to read dates such as 01/02/2024 in --input."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """The decimal mark in --input."""
    missing: Missing = ()
    """A word or number that means "no sample" in --input or in a post; may repeat."""
    encoding: Encoding | None = None
    """The encoding of --input, such as cp1251. Default: detected from its first bytes."""
    mqtt_password_file: Path | None = None
    """A file with the broker's password. Default: the variable COLME_MQTT_PASSWORD."""
    mqtt_ca: Path | None = None
    """The authority that signed the certificate of an mqtts:// broker (PEM)."""
    mqtt_cert: Path | None = None
    """A client certificate to show an mqtts:// broker (PEM)."""
    mqtt_key: Path | None = None
    """That certificate's private key (PEM). Default: the one in --mqtt-cert."""
    output: str | tuple[str, ...] = ()
    """Where estimates go; may repeat. A file of JSON lines, - for standard output,
    mqtt://[USER@]HOST[:PORT]/TOPIC with the levels {agent} and {metric}, or
    influx://[USER@]HOST[:PORT]/DATABASE. Default: - in a live run."""
    home_assistant: bool = False
    """With an MQTT output, also publish discovery messages for Home Assistant."""
    influx_token_file: Path | None = None
    """A file with InfluxDB's token or password. Default: the variable COLME_INFLUX_TOKEN."""

    @property
    def outputs(self) -> list[str]:
        return [self.output] if isinstance(self.output, str) else list(dict.fromkeys(self.output))

    @property
    def brokers(self) -> list[str]:
        """The MQTT URLs among the input and the outputs."""
        given = (self.input or "", *self.outputs)
        return [url for url in given if url.startswith(("mqtt://", "mqtts://"))]
