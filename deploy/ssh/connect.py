"""Opens SSH connections as `ssh` would, and says in plain words why one failed."""

import asyncio
import os
import pwd
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, cast

import asyncssh

from colme.deploy.ssh.hosts import Login, parse_login
from colme.protocol.errors import ColmeError, InputError

ANSWER_SECONDS = 60

# asyncssh takes a proxy's standard error for data, and its closing for the end of the connection.
_QUIETLY = '"$0" -c "$1" 2>/dev/null; exit'
_AS_THEY_ARE = {
    *("addressfamily", "bindaddress", "certificatefile", "ciphers", "compression"),
    *("connecttimeout", "gssapiauthentication", "gssapidelegatecredentials", "hostkeyalias"),
    *("identitiesonly", "identityfile", "kexalgorithms", "macs", "pkcs11provider", "port"),
    *("proxyjump", "serveralivecountmax", "serveraliveinterval", "user"),
}

CONNECT_SECONDS = 20
KEEPALIVE_SECONDS = 10
MAX_JUMPS = 8
MAX_HANDSHAKES = 8  # sshd starts to drop connections at ten that have not logged in.

_USER_KNOWN_HOSTS = ("~/.ssh/known_hosts", "~/.ssh/known_hosts2")
_SYSTEM_KNOWN_HOSTS = ("/etc/ssh/ssh_known_hosts",)

Route = tuple[Login, ...]
Connection = asyncssh.SSHClientConnection


def resolve(ssh: str, login: Login, config: Path | None) -> str:
    """What `ssh -G` makes of this login, since asyncssh reads only part of a configuration."""
    # ssh looks in the account's home, whatever HOME says; the rest of colme goes by HOME.
    if config is None and _account_home() != Path.home():
        own = Path.home() / ".ssh/config"
        config = own if own.is_file() else None
    flags = {"-F": config, "-l": login.user, "-p": login.port}
    words = [str(word) for flag, value in flags.items() if value for word in (flag, value)]
    try:
        done = subprocess.run(
            [ssh, "-G", "-T", *words, "--", login.host],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=ANSWER_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"`ssh -G {login.host}` gave no answer; check its Match exec") from None
    if done.returncode != 0:
        problem = "; ".join(done.stderr.strip().splitlines())
        raise InputError(f"cannot use the SSH configuration: {problem}")
    pairs = [line.partition(" ")[::2] for line in done.stdout.splitlines()]
    return "".join(f"{line}\n" for line in _translate(pairs, login))


def _translate(pairs: list[tuple[str, str]], login: Login) -> Iterator[str]:
    last = dict(pairs)
    unknown_to_asyncssh = {"%k": last.get("hostkeyalias", login.host), "%j": last.get("proxyjump")}
    for name, written in pairs:
        value = re.sub(r"%.", lambda m: unknown_to_asyncssh.get(m[0], m[0]) or "", written)
        if name == "hostname":
            yield f"hostname {shlex.quote(written.replace('%', '%%'))}"
        elif name == "proxycommand":
            shell = os.environ.get("SHELL") or "/bin/sh"
            yield f"proxycommand {shlex.join(['/bin/sh', '-c', _QUIETLY, shell, f'exec {value}'])}"
        elif name == "identityagent":
            if variable := re.fullmatch(r"\$(\w+)|(SSH_AUTH_SOCK)", value):
                value = os.environ.get(variable[1] or variable[2]) or "none"
            yield f"identityagent {shlex.quote(str(Path(value).expanduser()))}"
        elif name in ("userknownhostsfile", "globalknownhostsfile"):
            yield f"{name} {shlex.join(_known_hosts(written)) or 'none'}"
        elif name in _AS_THEY_ARE and value != "none":
            yield f"{name} {shlex.quote(value)}"


def _known_hosts(listed: str) -> Iterator[str]:
    """ssh prints these with no quotes, so a space may also be part of a name."""
    for name in re.split(r" (?=[/~])", listed):
        yield name
        if Path(name).is_relative_to(_account_home() / ".ssh"):
            yield str(Path.home() / Path(name).relative_to(_account_home()))


def _account_home() -> Path:
    return Path(pwd.getpwuid(os.getuid()).pw_dir)


class Connector:
    """Holds a run's connections. Hosts behind one jump host share the connection to it."""

    def __init__(self, config: Path | None) -> None:
        if config is not None and not config.expanduser().is_file():
            raise InputError(f"the SSH configuration {config} does not exist; correct ssh_config")
        self._config = config and config.expanduser()
        self._scratch = ExitStack()
        self._resolved: dict[Login, Path] = {}
        self._routes: dict[Route, asyncio.Task[Connection]] = {}
        self._handshakes = asyncio.Semaphore(MAX_HANDSHAKES)

    async def connect(self, login: Login) -> Connection:
        return await self._follow(self._route(login))

    async def close(self) -> None:
        for task in self._routes.values():
            task.cancel()
        outcomes = await asyncio.gather(*self._routes.values(), return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, Connection):
                outcome.close()
        self._scratch.close()

    def _files(self, login: Login) -> list[Path]:
        """The configuration for asyncssh to read."""
        if (ssh := shutil.which("ssh")) is None:
            usual = [Path("~/.ssh/config").expanduser(), Path("/etc/ssh/ssh_config")]
            return [self._config] if self._config else _readable(usual)
        if login not in self._resolved:
            folder = self._scratch.enter_context(tempfile.TemporaryDirectory(prefix="colme-"))
            Path(folder, "config").write_text(resolve(ssh, login, self._config))
            self._resolved[login] = Path(folder, "config")
        return [self._resolved[login]]

    def _route(self, login: Login, depth: int = 0) -> Route:
        """The jump hosts on the way to `login`, and then itself."""
        jumps = cast(str | None, self._settings(login).get("ProxyJump"))
        if not jumps:
            return (login,)
        if depth == MAX_JUMPS:
            raise ColmeError(
                f"ProxyJump leads in a circle through {login.host}; correct the SSH configuration"
            )
        try:
            first, *rest = [parse_login(jump.removeprefix("ssh://")) for jump in jumps.split(",")]
        except ValueError as error:
            raise ColmeError(f"ProxyJump in the SSH configuration {error}") from None
        return (*self._route(first, depth + 1), *rest, login)

    async def _follow(self, route: Route) -> Connection:
        if route not in self._routes:
            self._routes[route] = asyncio.create_task(self._open(route))
        return await asyncio.shield(self._routes[route])

    async def _open(self, route: Route) -> Connection:
        login, tunnel = route[-1], None
        if len(route) > 1:
            try:
                tunnel = await self._follow(route[:-1])
            except ColmeError as error:
                raise ColmeError(f"its jump host {route[-2].host}: {error}") from None
        settings = self._settings(login)
        seconds = cast(int, settings.get("ConnectTimeout") or CONNECT_SECONDS)
        try:
            async with self._handshakes:
                return await asyncssh.connect(
                    login.host,
                    login.port or (),
                    username=login.user or (),
                    config=self._files(login),
                    tunnel=tunnel,
                    connect_timeout=seconds,
                    keepalive_interval=settings.get("ServerAliveInterval") or KEEPALIVE_SECONDS,
                    agent_forwarding=False,
                    request_pty=False,
                    **_credentials(settings),
                )
        except (OSError, ValueError, asyncssh.Error) as error:
            raise ColmeError(_explain(error, login, seconds)) from None

    def _settings(self, login: Login) -> "asyncssh.config.SSHConfig":
        files = self._files(login)
        try:
            return asyncssh.SSHClientConnectionOptions(
                config=files,
                host=login.host,
                port=login.port or (),
                username=login.user or (),
                client_keys=None,
                client_certs=[],
                agent_identities=None,
            ).config
        except (OSError, ValueError) as error:
            raise InputError(f"cannot use the SSH configuration: {error}") from None


def _credentials(settings: "asyncssh.config.SSHConfig") -> dict[str, Any]:
    """ssh passes over listed files that are missing, where asyncssh would give up."""

    def listed(option: str, default: Sequence[str] = ()) -> list[Path]:
        names = cast(Sequence[str], settings.get(option, default))
        return _readable([Path(name).expanduser() for name in names])

    known = asyncssh.SSHKnownHosts()
    files = listed("UserKnownHostsFile", _USER_KNOWN_HOSTS)
    for path in files + listed("GlobalKnownHostsFile", _SYSTEM_KNOWN_HOSTS):
        for line in path.read_text(errors="replace").splitlines():
            with suppress(ValueError):
                known.load(line)
    credentials: dict[str, Any] = {"known_hosts": known}
    if settings.get("IdentityFile"):
        # A public key among them picks one of the agent's keys, and is not one to load.
        identities = listed("IdentityFile")
        keys = [path for path in identities if b"PRIVATE KEY" in path.read_bytes()]
        only = identities if settings.get("IdentitiesOnly") else None
        credentials |= {"client_keys": keys, "agent_identities": only, "ignore_encrypted": True}
    return credentials


def _readable(paths: list[Path]) -> list[Path]:
    return [path for path in paths if path.is_file() and os.access(path, os.R_OK)]


def _explain(error: Exception, login: Login, seconds: int) -> str:
    match error:
        case asyncssh.HostKeyNotVerifiable() | asyncssh.KeyExchangeFailed() if "host key" in (
            error.reason.lower()
        ):
            return (
                "its host key is not in known_hosts, or has changed; "
                f"run `{login.command}` once and check the fingerprint"
            )
        case asyncssh.PermissionDenied():
            return (
                "permission denied; check the user name, and load your key with ssh-add, "
                "since colme asks for no password"
            )
        case asyncssh.ChannelOpenError():
            return f"its jump host cannot reach it: {error.reason}"
        case TimeoutError():
            return f"no answer within {seconds} seconds"
        case socket.gaierror():
            return f"its name cannot be resolved: {error.strerror}"
        case OSError(errno=int(number)):
            return f"cannot connect: {os.strerror(number)}"
    return f"cannot connect: {error}"
