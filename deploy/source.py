"""The files of the running colme, whether it came from a checkout, a wheel or a git URL."""

from importlib import resources
from pathlib import Path

PACKAGE = "colme"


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
