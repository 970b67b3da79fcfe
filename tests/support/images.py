"""What container tests start from: a base image with Python, and wheels to install in it."""

import atexit
import contextlib
import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "colme-tests"

OFFICIAL_IMAGE = "python:3.11-slim"
DEBIAN_SUITE = "bookworm"
LOCAL_IMAGE = f"colme-test-base:{DEBIAN_SUITE}"

PULL_SECONDS = 300
STEP_SECONDS = 900
OLDEST_GLIBC_MINOR = 17

_DESCRIBE_PLATFORM = (
    "import platform as p; print(p.python_version(), p.machine(), p.libc_ver()[1].split('.')[1])"
)


@functools.cache
def base_image() -> str:
    """A Debian image with python3, venv and pip: the official one, or else one made here.

    Either stays in the engine afterwards, as any pulled image does.
    """
    with _exclusively("base-image"):
        for image in (OFFICIAL_IMAGE, LOCAL_IMAGE):
            if _succeeds("docker", "image", "inspect", image):
                return image
        if _succeeds("docker", "pull", OFFICIAL_IMAGE):
            return OFFICIAL_IMAGE
        _bootstrap_debian()
        return LOCAL_IMAGE


@functools.cache
def wheelhouse() -> Path:
    """A folder with the checkout's wheel and those of its dependencies, fit for base_image().

    It lasts as long as this process.
    """
    folder = Path(tempfile.mkdtemp(prefix="colme-wheels-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    shutil.copytree(_dependency_wheels(), folder, dirs_exist_ok=True)
    _run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder)
    folder.chmod(0o755)
    return folder


def fetch():
    """Download the base image and the wheels ahead of the tests that need them."""
    _dependency_wheels()


def _bootstrap_debian():
    if os.geteuid() != 0 or not shutil.which("debootstrap"):
        raise RuntimeError(
            f"{OFFICIAL_IMAGE} cannot be pulled, and making a base image needs root and "
            f"debootstrap. Install debootstrap, or `docker load` {OFFICIAL_IMAGE}."
        )
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        tree, archive = Path(scratch, "tree"), Path(scratch, "tree.tar")
        packages = "--include=ca-certificates,python3,python3-pip,python3-venv"
        _run("debootstrap", "--variant=minbase", packages, DEBIAN_SUITE, tree)
        unneeded = ["usr/share/doc", "usr/share/locale", "var/cache/apt", "var/lib/apt/lists"]
        excludes = [f"--exclude=./{folder}/*" for folder in unneeded]
        _run("tar", "--create", "--file", archive, "--directory", tree, *excludes, ".")
        path = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        changes = ["--change", path, "--change", "ENV LANG=C.UTF-8", "--change", 'CMD ["python3"]']
        _run("docker", "import", *changes, archive, LOCAL_IMAGE)


def _dependency_wheels():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    arguments = [*_platform_flags(), *project["dependencies"]]
    arguments += project["optional-dependencies"]["privacy"]
    constraints = ROOT / "constraints.txt"
    pins = constraints.read_text() if constraints.exists() else ""
    folder = CACHE / f"wheels-{hashlib.sha256(repr((arguments, pins)).encode()).hexdigest()[:16]}"
    with _exclusively("wheels"):
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            if pins:
                arguments += ["--constraint", constraints]
            _run(sys.executable, "-m", "pip", "download", "--dest", partial, *arguments)
            partial.rename(folder)
    return folder


def _platform_flags():
    """Make pip choose wheels for the base image's Python, which need not be the host's."""
    answer = _run(
        "docker", "run", "--rm", "--network=none", base_image(), "python3", "-c", _DESCRIBE_PLATFORM
    )
    version, machine, glibc_minor = answer.split()
    minors = range(int(glibc_minor), OLDEST_GLIBC_MINOR - 1, -1)
    return [
        "--only-binary=:all:",
        f"--python-version={version.rpartition('.')[0]}",
        *(f"--platform=manylinux_2_{minor}_{machine}" for minor in minors),
        f"--platform=manylinux2014_{machine}",
    ]


@contextlib.contextmanager
def _exclusively(name):
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _succeeds(*command):
    try:
        return subprocess.run(command, capture_output=True, timeout=PULL_SECONDS).returncode == 0
    except subprocess.TimeoutExpired:
        return False


def _run(*command):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=STEP_SECONDS)
    if done.returncode != 0:
        raise RuntimeError(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout
