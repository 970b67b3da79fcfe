"""How a coordinator or a node starts under Compose, so that `up` needs no preparation.

The coordinator makes the run's secrets and folders, tells the nodes of them through a shared
volume, and gives up root. Then this process becomes `colme`.
"""

import fcntl
import hashlib
import ipaddress
import json
import logging
import os
import re
import runpy
import secrets
import socket
import struct
import sys
import tempfile
import time
from pathlib import Path

from colme.system.logs import copying_log

ANSWER_SECONDS = 30
CLAIM_SECONDS = 15
OWNER_SUFFIX = ".owner"
HEADER = struct.pack("!6H", 1, 0x0100, 1, 0, 0, 0)  # One question, with recursion (RFC 1035).
POINTER_QUESTION = struct.pack("!2H", 12, 1)


def replica_name() -> str:
    """Which node this container is, so that its replacement can be the same one.

    Compose tells a container nothing of its number, but the engine's name server knows it. The C
    library cannot be asked, since it answers from /etc/hosts with the container's id.
    """
    host = socket.gethostname()
    labels = ipaddress.ip_address(socket.gethostbyname(host)).reverse_pointer.encode().split(b".")
    question = b"".join(bytes([len(label)]) + label for label in (*labels, b""))
    server = re.findall(r"(?m)^nameserver\s+(\S+)", Path("/etc/resolv.conf").read_text())[0]
    with socket.socket(type=socket.SOCK_DGRAM) as line:
        line.settimeout(ANSWER_SECONDS)
        line.connect((server, 53))
        line.send(HEADER + question + POINTER_QUESTION)
        return name_in(line.recv(4096)) or host


def name_in(answer: bytes) -> str | None:
    """The end of the label PROJECT-SERVICE-NUMBER. Those of `compose run` have no number."""
    # The record's type and class, six bytes of lifetime and length, and its first label's length.
    record = re.search(b"(?s)%b.+?%b.{6}(.)" % (POINTER_QUESTION, POINTER_QUESTION), answer)
    label = answer[record.end() :][: record[1][0]].decode() if record else ""
    found = re.search(r"[-_](agent(?:-larger)?)[-_](\d+)$", label)
    return f"{found[1]}-{found[2]}" if found else None


def claim_node(states: Path, replica: str, patience: float = CLAIM_SECONDS) -> str:
    """The name of the node that this container ran before, or else took over, or a new one.

    Compose gives a container a new number if a higher one exists. Such a one takes over a node of
    its service that nobody runs, once the others have had time to claim their own.
    """
    states.mkdir(parents=True, exist_ok=True)
    pattern = re.compile(rf"{re.escape(replica.rpartition('-')[0])}-\d+(\+\w+)?")
    claims = sorted(p for p in states.glob(f"*{OWNER_SUFFIX}") if pattern.fullmatch(p.stem))
    for claim in claims:
        if claim.read_text() == replica and _hold(claim, replica):
            return claim.stem
    if any(_hold(claim, None) for claim in claims):
        time.sleep(patience)
        for claim in sorted(claims, key=lambda claim: claim.stem != replica):
            if _hold(claim, replica):
                return claim.stem
    if not _hold(claim := states / f"{replica}{OWNER_SUFFIX}", replica):
        _hold(claim := states / f"{replica}+{socket.gethostname()}{OWNER_SUFFIX}", replica)
    return claim.stem


def _hold(claim: Path, owner: str | None) -> bool:
    """Lock it for as long as this process lives. With no owner, only see whether it is free."""
    descriptor = os.open(claim, os.O_RDWR | os.O_CREAT, 0o644)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return False
    if owner:
        claim.write_text(owner)
    else:
        os.close(descriptor)
    return True


IMAGE_USER = 10001

SHARED = Path("/run/colme")
TOKEN_FILE = SHARED / "token"
RUN_FILE = SHARED / "run"
SETTINGS_FILE = SHARED / "settings"
RESULTS = Path("/results")
LOGS = Path("/logs")
STATES = Path("/state")
EXPERIMENT = Path("/experiment")
OWN_TLS = Path("/tls")
"""The user's certificate, key and authority, if they gave any."""
PROJECT = Path("/project")
"""Any file of the host's user, mounted so that its owner can be read."""


def prepare_coordinator() -> dict[str, str]:
    owner = PROJECT.stat()
    for folder in filter(Path.is_dir, (RESULTS, LOGS)):
        if folder.stat().st_uid == 0 and not any(folder.iterdir()):  # Docker has just made it.
            os.chown(folder, owner.st_uid, owner.st_gid)
    # Rootless engines show the host's user as root. The group then keeps the results removable.
    user = owner.st_uid or IMAGE_USER
    os.umask(0o022 if owner.st_uid else 0o002)

    out = _unfinished_run()
    if out is None:
        out = _new_run()
        os.chown(out, user, owner.st_gid)
        _share_secrets()
        _share(SETTINGS_FILE, _settings_digest())
        _share(RUN_FILE, out.name.encode())
    for folder in filter(Path.is_dir, (STATES, LOGS)):
        if not (of_run := folder / out.name).exists():
            of_run.mkdir()
            of_run.chmod(0o775)
            os.chown(of_run, owner.st_uid, IMAGE_USER)

    os.setgroups([IMAGE_USER])
    os.setgid(owner.st_gid)
    os.setuid(user)
    return {"COLME_OUT": str(out), "HOME": tempfile.gettempdir()}


def _share_secrets() -> None:
    _share(TOKEN_FILE, secrets.token_urlsafe(32).encode())
    if OWN_TLS.is_dir():
        for path in OWN_TLS.iterdir():
            _share(SHARED / path.name, path.read_bytes())
    elif os.environ.get("COLME_TLS_CERT"):
        # Imported here, since nodes run this file too.
        from colme.deploy.credentials import Credentials, issue

        for name, content in Credentials.of(issue()).files.items():
            _share(SHARED / name, content)


def _settings_digest() -> bytes:
    variables = sorted(item for item in os.environ.items() if item[0].startswith("COLME_"))
    files = [
        (str(path), hashlib.sha256(path.read_bytes()).digest())
        for path in sorted([*EXPERIMENT.rglob("*"), *OWN_TLS.glob("*")])
        if path.is_file()
    ]
    return hashlib.sha256(repr((sys.argv[1:], variables, files)).encode()).hexdigest().encode()


def _unfinished_run() -> Path | None:
    if not SETTINGS_FILE.exists() or SETTINGS_FILE.read_bytes() != _settings_digest():
        return None
    if not (out := RESULTS / RUN_FILE.read_text()).is_dir():
        return None
    summary = out / "summary.json"
    over = summary.exists() and not json.loads(summary.read_text())["settings"]["live"]
    return None if over else out


def _new_run() -> Path:
    while True:
        out = RESULTS / time.strftime("%Y%m%d-%H%M%S", time.gmtime())
        try:
            out.mkdir()
        except FileExistsError:
            time.sleep(1)
        else:
            return out


def _share(path: Path, content: bytes) -> None:
    """Readable by the image's group alone, and never seen half written."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    with os.fdopen(descriptor, "wb") as file:
        file.write(content)
        os.fchmod(descriptor, 0o440)
        os.fchown(descriptor, 0, IMAGE_USER)
    Path(draft).replace(path)


def _run_node(states: Path, name: str) -> None:
    """In this process, so that its log can be copied to the host."""
    os.environ.update(COLME_STATE=str(states / name), COLME_NAME=name)
    with copying_log("colme", LOGS / states.name / f"{name}.log"):
        try:
            runpy.run_module("colme", run_name="__main__")
        except Exception:
            logging.getLogger("colme").exception("the node crashed")
            sys.exit(1)


def main(arguments: list[str]) -> None:
    try:
        if arguments[:1] == ["coordinator"]:
            command = [sys.executable, "-P", "-m", "colme", *arguments]
            os.execve(sys.executable, command, {**os.environ, **prepare_coordinator()})
        states = STATES / RUN_FILE.read_text()
        name = claim_node(states, replica_name())
    except OSError as error:
        sys.exit(f"error: {error}; start this container from colme's docker-compose.yml")
    _run_node(states, name)


if __name__ == "__main__":
    main(sys.argv[1:])
