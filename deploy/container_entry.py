"""How a coordinator or a node starts under Compose, so that `up` needs no preparation.

The coordinator makes the token and the run's folder, tells the nodes of both through a shared
volume, and gives up root. Then this process becomes `colme`.
"""

import json
import os
import secrets
import shutil
import socket
import sys
import tempfile
import time
from pathlib import Path

IMAGE_USER = 10001

SHARED = Path("/run/colme")
TOKEN_FILE = SHARED / "token"
RESULTS = Path("/results")
PROJECT = Path("/project")
"""Any file of the host's user, mounted so that its owner can be read."""

# These last as long as their container: a restart carries on, and `down` forgets.
HOME = Path("/var/lib/colme")
LAST_RUN = HOME / "run"
STATES = HOME / "state"


def prepare_coordinator() -> dict[str, str]:
    owner = PROJECT.stat()
    if RESULTS.stat().st_uid == 0 and not any(RESULTS.iterdir()):  # Docker has just made it.
        os.chown(RESULTS, owner.st_uid, owner.st_gid)
    # Rootless engines show the host's user as root. The group then keeps the results removable.
    user = owner.st_uid or IMAGE_USER
    os.umask(0o022 if owner.st_uid else 0o002)

    out = _unfinished_run()
    if out is None:
        out = _new_run()
        os.chown(out, user, owner.st_gid)
        _share(TOKEN_FILE, secrets.token_urlsafe(32))
        _share(SHARED / "run", out.name)
        LAST_RUN.write_text(out.name)

    os.setgroups([IMAGE_USER])
    os.setgid(owner.st_gid)
    os.setuid(user)
    return {"COLME_OUT": str(out), "HOME": tempfile.gettempdir()}


def prepare_node() -> dict[str, str]:
    state = STATES / (SHARED / "run").read_text()
    for old in set(STATES.glob("*")) - {state}:
        shutil.rmtree(old)
    # The host name is the container's id, so a node's name also works with `docker logs`.
    return {"COLME_STATE": str(state), "COLME_NAME": socket.gethostname()}


def _unfinished_run() -> Path | None:
    if not LAST_RUN.exists() or not (out := RESULTS / LAST_RUN.read_text()).is_dir():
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


def _share(path: Path, text: str) -> None:
    """Readable by the image's group alone, and never seen half written."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    with os.fdopen(descriptor, "w") as file:
        file.write(text)
        os.fchmod(descriptor, 0o440)
        os.fchown(descriptor, 0, IMAGE_USER)
    Path(draft).replace(path)


def main(arguments: list[str]) -> None:
    try:
        variables = prepare_coordinator() if arguments[:1] == ["coordinator"] else prepare_node()
    except OSError as error:
        sys.exit(f"error: {error}; start this container from colme's docker-compose.yml")
    command = [sys.executable, "-P", "-m", "colme", *arguments]
    os.execve(sys.executable, command, {**os.environ, **variables})


if __name__ == "__main__":
    main(sys.argv[1:])
