"""How a coordinator or a node starts under Compose, so that `up` needs no preparation.

The coordinator makes the run's secrets and folders, tells the nodes of them through a shared
volume, and gives up root. Then this process becomes `colme`.
"""

import hashlib
import json
import logging
import os
import runpy
import secrets
import sys
import tempfile
import time
from pathlib import Path

from colme.deploy.container_name import claim_node, replica_name
from colme.system.logs import copying_log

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

# For projects that mount no volume at STATES.
HOME_STATES = Path("/var/lib/colme/state")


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
        states = (STATES if STATES.is_dir() else HOME_STATES) / RUN_FILE.read_text()
        name = claim_node(states, replica_name())
    except OSError as error:
        sys.exit(f"error: {error}; start this container from colme's docker-compose.yml")
    _run_node(states, name)


if __name__ == "__main__":
    main(sys.argv[1:])
