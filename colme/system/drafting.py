"""Writing a file whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from colme.protocol.errors import ColmeError


@contextlib.contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Where to write a file, so that neither a reader nor a power cut finds half of it."""
    draft = path.with_name(f".{path.name}.partial")
    try:
        draft.unlink(missing_ok=True)
        yield draft
        _sync(draft)
        draft.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        raise ColmeError(f"cannot write {path}: {error.strerror}") from None


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_folder(folder: Path) -> None:
    # One may be unreadable, and some file systems cannot sync any.
    with contextlib.suppress(OSError):
        _sync(folder)
