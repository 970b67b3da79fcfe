"""The files of the running colme, however it was installed, and an image's build context."""

import base64
import csv
import hashlib
import io
import shutil
import zipfile
from importlib import metadata, resources
from pathlib import Path

from colme.protocol.errors import InputError

PACKAGE = "colme"

DEFAULT_BASE_IMAGE = "python:3.11-slim"
WHEEL_RECORD = b"Wheel-Version: 1.0\nGenerator: colme\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def package_files() -> dict[str, Path]:
    """Each file by its path in site-packages, such as colme/node/__init__.py."""
    return files_under(Path(str(resources.files(PACKAGE))), f"{PACKAGE}/")


def files_under(folder: Path, prefix: str = "") -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):  # Unlike rglob, this follows a checkout's links.
        if path.is_file():
            files[prefix + path.name] = path
        elif path.is_dir() and path.name != "__pycache__":
            files |= files_under(path, f"{prefix}{path.name}/")
    return files


def write_build_context(folder: Path, wheels: Path | None = None) -> str:
    """Returns a digest of the content. With `wheels`, the build needs no network."""
    folder.mkdir(exist_ok=True)
    shutil.copyfile(Path(__file__).with_name("Dockerfile"), folder / "Dockerfile")
    _write_wheel(folder)
    if wheels:
        libraries = [file for file in wheels.glob("*.whl") if not file.name.startswith("colme-")]
        if not libraries:
            raise InputError(f"--wheels: {wheels} holds no wheels; fill it with `pip wheel`")
        (folder / "wheels").mkdir()
        for library in libraries:
            shutil.copyfile(library, folder / "wheels" / library.name)
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        digest.update(path.read_bytes() if path.is_file() else b"")
    return digest.hexdigest()


def _write_wheel(folder: Path) -> None:
    installed = metadata.distribution("colme")
    stem = f"colme-{installed.version}"
    files = {name: path.read_bytes() for name, path in package_files().items()}
    for name in ("METADATA", "entry_points.txt"):
        files[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{stem}.dist-info/WHEEL"] = WHEEL_RECORD

    record_name, record = f"{stem}.dist-info/RECORD", io.StringIO()
    rows = [(name, _checksum(content), len(content)) for name, content in files.items()]
    csv.writer(record).writerows([*rows, (record_name, "", "")])
    files[record_name] = record.getvalue().encode()

    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        for name, content in files.items():
            # A bare ZipInfo has a fixed date, so equal code gives an equal wheel.
            wheel.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def _checksum(content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest())
    return f"sha256={digest.decode().rstrip('=')}"
