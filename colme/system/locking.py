"""A folder on the disk: one process to each, and what to say when storing in it fails."""

import contextlib
import errno
import fcntl
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from colme.protocol.errors import InputError
from colme.system.drafting import sync_folder

LOCKED = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
UNWRITABLE = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM, sqlite3.SQLITE_CANTOPEN)


class InUseError(InputError):
    """Another process holds the folder."""


@contextlib.contextmanager
def lock_folder(folder: Path, flag: str, rival: str) -> Iterator[None]:
    """Make the folder and hold it. The system lets go however the process ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise InputError(
            f"{flag} {folder}: {error.strerror}; name a folder you can write"
        ) from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InUseError(f"{flag} {folder} is in use by {rival}; choose another") from None
        except OSError:
            pass  # Some network file systems cannot lock a folder.
        if not os.access(folder, os.W_OK):
            raise InputError(f"{flag} {folder} is read-only; name a folder you can write")
        for parent in folder.resolve().parents:  # Any of them may be new.
            sync_folder(parent)
        yield
    finally:
        os.close(descriptor)


def remedy_for(error: Exception) -> str | None:
    """None if the fault lies in the file's contents, and not in its surroundings."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in LOCKED:
        return "close the other program that has it open"
    if code == sqlite3.SQLITE_FULL or getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT):
        return "free some space"
    if code in UNWRITABLE:
        return "check the permissions of the file and its folder"
    if code == sqlite3.SQLITE_IOERR or isinstance(error, OSError):
        # A quota, and a full disk under a WAL's index, come as plain I/O errors.
        return "free some space or check the disk"
    return None
