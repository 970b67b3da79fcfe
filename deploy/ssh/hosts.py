"""The list of machines that `colme deploy ssh` reads."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from colme.protocol import limits
from colme.protocol.errors import InputError
from colme.protocol.values import Options, Whole
from colme.settings.loading import load_options

MAX_HOSTS = 512

# Names reach a ProxyCommand's shell, so they hold nothing that a shell would act on.
_USER = r"\w[\w.@-]*"
_NAME = r"\w[\w.-]*"
_LOGIN = re.compile(
    rf"(?:(?P<user>{_USER})@)?(?:\[(?P<v6>[0-9a-fA-F:.]+)\]|(?P<host>{_NAME}))(?::(?P<port>\d+))?"
)


class Login(NamedTuple):
    """None leaves the choice to the SSH configuration."""

    host: str
    user: str | None = None
    port: int | None = None

    @property
    def command(self) -> str:
        port = f" -p {self.port}" if self.port else ""
        return f"ssh{port} {self.user}@{self.host}" if self.user else f"ssh{port} {self.host}"


def parse_login(text: str) -> Login:
    match = _LOGIN.fullmatch(text.strip())
    if not match or not 0 < int(match["port"] or 22) <= 65535:
        raise ValueError(f"must be like lab1 or ada@lab1.example.org:2222, not {text[:80]!r}")
    port = int(match["port"]) if match["port"] else None
    return Login(match["v6"] or match["host"], match["user"], port)


def _login(text: str) -> str:
    parse_login(text)
    return text.strip()


def _user(text: str) -> str:
    if not re.fullmatch(_USER, text):
        raise ValueError(f"must be a user name, not {text[:80]!r}")
    return text


def _address(text: str) -> str:
    if re.fullmatch(_NAME, text):
        return text
    try:
        return str(ipaddress.ip_address(text.strip("[]")))
    except ValueError:
        raise ValueError("must be a host name or an IP address; its port is peer_port") from None


Port = Annotated[Whole, Field(ge=1, le=65535)]
Text = Annotated[str, Field(min_length=1, max_length=1024, pattern=r"^[^\x00-\x1f]*$")]


class Common(Options):
    """What may be set for one host, or at the top of the file for all."""

    user: Annotated[str, AfterValidator(_user)] | None = None
    """The account to log in as."""
    port: Port | None = None
    """The port of sshd."""
    python: Text | None = None
    """The Python to use. Default: one on the PATH, of this machine's version if there is one."""
    directory: Text = "~/.cache/colme"
    """The folder on the host to work in."""
    state_directory: Text = "~/.local/state/colme"
    """The folder on the host in which each node of a fleet keeps its state, by its name."""
    nodes: Annotated[Whole, Field(ge=1, le=limits.MAX_LOCAL_NODES)] | None = None
    """Node processes on the host. Default: a share of the experiment's, by cores."""
    peer_port: Port | None = None
    """The port of the host's first node; the others follow it. Default: any free ports."""


class Machine(Common):
    host: Annotated[str, AfterValidator(_login)]
    """What you would give to ssh: a name or an alias, or user@name:port."""
    address: Annotated[str, AfterValidator(_address)] | None = None
    """Where the other hosts reach this one. Default: found by trying its addresses."""

    @property
    def login(self) -> Login:
        host, user, port = parse_login(self.host)
        return Login(host, user or self.user, port or self.port)


def _table(entry: Any) -> Any:
    return {"host": entry} if isinstance(entry, str) else entry


class HostList(Common):
    hosts: Annotated[
        tuple[Annotated[Machine, BeforeValidator(_table)], ...],
        Field(min_length=1, max_length=MAX_HOSTS),
    ]
    """Names, or [[hosts]] tables."""
    ssh_config: Path | None = None
    """An SSH configuration to read in place of the usual ones."""


def read_hosts(path: Path) -> HostList:
    """The file's hosts, each with what the top of the file sets for all."""
    listed = load_options(HostList, path, {})
    common = listed.model_dump(include=set(Common.model_fields))
    hosts: dict[Login, Machine] = {}
    for entry in listed.hosts:
        machine = entry.model_copy(update=common | entry.model_dump(exclude_unset=True))
        if machine.login in hosts:
            raise InputError(f"{path} lists {entry.host} twice; list it once, and set its nodes")
        hosts[machine.login] = machine
    return listed.model_copy(update={"hosts": tuple(hosts.values())})
