"""Opening the SQLite file, and what it takes for a commit to survive a power cut."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from colme.coordinator.store.hosts import refuse_if_written_elsewhere, writing_here
from colme.protocol.errors import ColmeError, InputError
from colme.system.locking import remedy_for

CACHE_KIB = 1024
LOCK_SECONDS = 5.0
MAX_IDLE_LOG_BYTES = 16 * 2**20
NEVER_BLANK = (
    ("facts", "value"),
    ("nodes", "record"),
    ("placements", "agents"),
    ("placements", "names"),
)
"""What a run needs to carry on. It is text or distinct numbers, with no long run of zeros."""


@contextlib.contextmanager
def connected(path: Path | None, *, read_only: bool) -> Iterator[sqlite3.Connection]:
    """With no path, in memory."""
    with contextlib.ExitStack() as stack:
        uri = ":memory:"
        if path:
            uri = f"{path.resolve().as_uri()}?mode={'ro' if read_only else 'rwc'}"
            refuse_if_written_elsewhere(path.parent)
            if not read_only:
                stack.enter_context(writing_here(path.parent))
        db = sqlite3.connect(uri, uri=True, timeout=LOCK_SECONDS)
        stack.callback(db.close)
        db.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
        if read_only:
            # All that a reader sees is of one moment, whatever is written meanwhile.
            db.execute("BEGIN")
        if db.execute("PRAGMA user_version").fetchone()[0] and not _is_sound(db, read_only):
            raise sqlite3.DatabaseError("it is damaged")
        yield db


def _is_sound(db: sqlite3.Connection, read_only: bool) -> bool:
    """A run checks every page before it starts. Readers come often, and check only the facts."""
    if db.execute(f"PRAGMA quick_check({'facts' if read_only else 1})").fetchone() != ("ok",):
        return False
    # SQLite cannot tell when the last page of a long value is blank.
    query = "SELECT 1 FROM {} WHERE instr(CAST({} AS BLOB), zeroblob(64))"
    columns = NEVER_BLANK[:1] if read_only else NEVER_BLANK
    return not any(db.execute(query.format(*column)).fetchone() for column in columns)


@contextlib.contextmanager
def logging_ahead(db: sqlite3.Connection) -> Iterator[None]:
    """WAL mode, in which readers never hold the run up. Commits reach the disk by `sync`."""
    db.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON;"
        f"PRAGMA journal_size_limit = {MAX_IDLE_LOG_BYTES};"
    )
    try:
        yield
    finally:
        # Leaves one file, which opens on a read-only disk too.
        with contextlib.suppress(sqlite3.Error):
            db.execute("PRAGMA journal_mode = DELETE")


def sync(db: sqlite3.Connection) -> None:
    """One commit at FULL syncs the log, and so every commit before it."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    db.executescript(
        f"PRAGMA synchronous = FULL; PRAGMA user_version = {version}; PRAGMA synchronous = NORMAL;"
    )


def failure(doing: str, path: Path | None, error: Exception) -> ColmeError:
    if remedy := remedy_for(error):
        return ColmeError(
            f"cannot {doing} {path}: {error}; what it holds is intact, so {remedy} and run the "
            "same command again"
        )
    return InputError(
        f"cannot {doing} {path}: {error}; restore it from a backup, or move it away to start "
        "from nothing. The nodes of a live run then come back with their samples, but need new "
        "invitations"
    )
