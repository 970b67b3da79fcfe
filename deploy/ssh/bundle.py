"""Packs the running colme and the libraries that a node needs, for a host's kind of Python."""

import asyncio
import hashlib
import re
import sys
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging import tags
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from colme.deploy.image import files_under, package_files
from colme.deploy.remote.host import Platform
from colme.protocol.errors import ColmeError

LAUNCHER_ONLY = frozenset(
    {"asyncssh", "cryptography", "matplotlib", "networkx", "xstatic-d3"}
    | {"openpyxl", "pyarrow", "python-calamine", "python-dateutil"}
)
_OLD_MANYLINUX_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}

Files = dict[str, Path]


@dataclass(frozen=True)
class Bundle:
    path: Path
    name: str
    """Differs whenever the content does."""


async def build(
    platform: Platform, scratch: Path, *, invited: bool = False, private: bool = False
) -> Bundle:
    """Copy the libraries installed here if they suit `platform`; else have pip fetch others."""
    wanted = _requirements("colme", platform, "privacy" if private else "")
    unwanted = LAUNCHER_ONLY - {"cryptography"} if invited else LAUNCHER_ONLY
    wanted = [each for each in wanted if canonicalize_name(each.name) not in unwanted]
    installed = _installed(wanted, platform)
    supported = set(_tags(platform))
    if all(library and _can_copy(library, supported) for library in installed.values()):
        files = await asyncio.to_thread(_library_files, filter(None, installed.values()))
    else:
        pins = [f"{name}=={library.version}" for name, library in installed.items() if library]
        await _fetch(wanted, pins, platform, scratch / "fetched")
        files = files_under(scratch / "fetched")
    return await _pack(files | _own_files(scratch), scratch / "bundle.tar.gz")


def _requirements(name: str, platform: Platform, extra: str = "") -> list[Requirement]:
    version = "{}.{}".format(*platform.python)
    environment = {
        "extra": extra,
        "python_version": version,
        "python_full_version": f"{version}.0",
        "platform_machine": platform.machine,
        "platform_system": platform.system,
        "sys_platform": platform.system.lower(),
    }
    listed = [Requirement(line) for line in metadata.requires(name) or ()]
    needed = [each for each in listed if each.marker is None or each.marker.evaluate(environment)]
    return [Requirement(f"{each.name}{each.specifier}") for each in needed]


def _installed(
    wanted: list[Requirement], platform: Platform
) -> dict[str, metadata.Distribution | None]:
    """All that `wanted` leads to; None for what only the host's Python needs."""
    found: dict[str, metadata.Distribution | None] = {}
    pending = list(wanted)
    while pending:
        name = canonicalize_name(pending.pop().name)
        if name not in found:
            found[name] = next(iter(metadata.distributions(name=name)), None)
            pending += _requirements(name, platform) if found[name] else []
    return found


def _platform_tags(platform: Platform) -> list[str]:
    major, minor = [*map(int, re.findall(r"\d+", platform.release)), 0, 0][:2]
    if platform.system == "Darwin":
        return list(tags.mac_platforms((major, minor), platform.machine))
    if platform.system == "Linux" and "musl" in platform.abi:
        return [f"musllinux_1_{version}_{platform.machine}" for version in (2, 1)]
    if platform.system != "Linux" or major != 2:
        raise ColmeError(f"colme cannot be installed on {platform}; hosts need Linux or macOS")
    names = [f"manylinux_2_{version}" for version in range(minor, 4, -1)]
    names += [name for version, name in _OLD_MANYLINUX_NAMES.items() if version <= minor]
    return [f"{name}_{platform.machine}" for name in names]


def _abi(platform: Platform) -> str:
    implementation, _, rest = platform.abi.partition("-")
    if implementation != "cpython":
        raise ColmeError(f"colme cannot be installed on {platform}; hosts need CPython")
    return f"cp{rest.partition('-')[0]}"


def _tags(platform: Platform) -> Iterator[tags.Tag]:
    platforms = _platform_tags(platform)
    yield from tags.cpython_tags(platform.python, [_abi(platform)], platforms)
    yield from tags.compatible_tags(platform.python, "cp{}{}".format(*platform.python), platforms)


def _can_copy(library: metadata.Distribution, supported: set[tags.Tag]) -> bool:
    # What conda, a system's packages or an editable install provide is not self-contained.
    if (library.read_text("INSTALLER") or "").strip() in {"conda", "debian", "rpm"}:
        return False
    if not library.files or '"editable": true' in (library.read_text("direct_url.json") or ""):
        return False
    built_for = re.findall(r"^Tag: (\S+)", library.read_text("WHEEL") or "", re.MULTILINE)
    return any(tags.parse_tag(tag) & supported for tag in built_for)


def _library_files(libraries: Iterable[metadata.Distribution]) -> Files:
    return {
        str(file): path
        for library in libraries
        for file in library.files or ()
        if ".." not in file.parts and (path := Path(file.locate())).is_file()
    }


def _own_files(scratch: Path) -> Files:
    version = metadata.version("colme")
    record = scratch / "METADATA"
    record.write_text(f"Metadata-Version: 2.1\nName: colme\nVersion: {version}\n")
    return package_files() | {f"colme-{version}.dist-info/METADATA": record}


async def _fetch(
    wanted: list[Requirement], pins: list[str], platform: Platform, target: Path
) -> None:
    command = [
        *(sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-input"),
        *("--disable-pip-version-check", "--no-warn-conflicts", "--only-binary=:all:"),
        *(f"--target={target}", f"--abi={_abi(platform)}"),
        "--python-version={}.{}".format(*platform.python),
        *(f"--platform={name}" for name in _platform_tags(platform)),
        *map(str, wanted),
    ]
    # The versions in use here may not exist for an older Python; then any that colme accepts do.
    for versions in (pins, []):
        pip = await asyncio.create_subprocess_exec(
            *command, *versions, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
        )
        try:
            output, _ = await pip.communicate()
        finally:
            if pip.returncode is None:
                pip.kill()
                await pip.wait()
        if pip.returncode == 0:
            return
    reason = output.decode(errors="replace").strip().rpartition("\n")[2]
    raise ColmeError(
        f"the libraries installed here do not suit {platform}, and pip could not fetch others: "
        f"{reason}. Give this machine pip and a package index, or set PIP_FIND_LINKS to a folder "
        "of wheels"
    )


async def _pack(files: Files, path: Path) -> Bundle:
    digest = hashlib.sha256()
    with tarfile.open(path, "w:gz", compresslevel=1, dereference=True) as archive:
        for name, file in sorted(files.items()):
            if not {"__pycache__", "tests"} & set(name.split("/")):
                digest.update(name.encode() + hashlib.sha256(file.read_bytes()).digest())
                archive.add(file, name)
                await asyncio.sleep(0)  # Lets Ctrl-C and the hosts' keepalives through.
    return Bundle(path, f"colme-{metadata.version('colme')}-{digest.hexdigest()[:16]}")
