"""What a node keeps across restarts, and its metrics until the coordinator has them."""

import contextlib
import hashlib
import json
import logging
import math
import os
import re
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from colme.node.core.boundary import Actions, Backlog, Event, Saved
from colme.node.core.checkpoint import STATE_FILE, StoredBatch, damaged
from colme.node.core.migration import migrated
from colme.protocol import limits
from colme.protocol.control import Batch
from colme.protocol.errors import ColmeError, InputError
from colme.system.drafting import drafting
from colme.system.locking import InUseError, lock_folder, remedy_for
from colme.system.retention import kept

log = logging.getLogger(__name__)

STATE_FORMAT = 3
"""The earlier ones differ only in how their parts hold samples and arrays."""
SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA user_version = {STATE_FORMAT};
CREATE TABLE parts (name TEXT PRIMARY KEY, data BLOB, crc INTEGER);
CREATE TABLE backlog (id INTEGER PRIMARY KEY AUTOINCREMENT, data BLOB, crc INTEGER);
"""
# With a rollback journal, only EXTRA keeps the last commit through a power cut.
DURABLE = "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON;"
DEFAULT_PARENT = Path("colme-state")
PLAIN_NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)
LOCK_SECONDS = 5.0
REPORT_BYTES = 2 * limits.MIB
REPORT_BATCHES = 2000
MAX_LIVE_BATCHES = 20_000
LEAST_KEPT_BATCHES = 8


class State:
    """Named parts and a queue of batches, in SQLite; in memory when there is no folder."""

    def __init__(self, folder: Path | None, later: Sequence[Path] = ()) -> None:
        """With no folder, it moves to the first free one of `later` once a save needs that."""
        self.folder, self.later = folder, later
        self.is_lasting = bool(folder or later)
        self._resources = contextlib.ExitStack()
        self._backlog_bytes = self._backlog_batches = self._largest_batch = 0
        self._has_dropped = self._has_thinned = False
        try:
            self._db = sqlite3.connect(":memory:")
            self._resources.callback(self._db.close)
            self._db.executescript(SCHEMA)
            if folder:
                self._resources.enter_context(_locked(folder))
                self._open(folder / STATE_FILE)
        except BaseException:
            self.close()
            raise

    @classmethod
    def among(cls, folders: Sequence[Path]) -> "State":
        """That of the first folder that no other node holds. A new one is made only when needed."""
        for place, folder in enumerate(folders[:-1]):
            with contextlib.suppress(InUseError):
                return cls(folder) if _has_state(folder) else cls(None, folders[place:])
        return cls(folders[-1]) if _has_state(folders[-1]) else cls(None, folders[-1:])

    def _move(self) -> None:
        for folder in self.later:
            with contextlib.suppress(InUseError), contextlib.ExitStack() as lock:
                lock.enter_context(_locked(folder))
                if not _has_state(folder):  # Another node's, since this one started.
                    self._resources.enter_context(lock.pop_all())
                    self.folder, self.later = folder, ()
                    self._open(folder / STATE_FILE)
                    log.info("keeping the samples in %s", folder)
                    return
        raise InputError(f"another node has taken {self.later[0]}; pass --state, or --no-state")

    def _open(self, path: Path) -> None:
        if not path.exists():
            # Made under another name, so an empty or partial file always means damage.
            with self._writing(), drafting(path) as draft:
                draft.touch(0o600)  # It holds exact samples, and other accounts are not members.
                with contextlib.closing(sqlite3.connect(draft)) as db:
                    self._db.backup(db)
        self._db.close()
        try:
            self._db = sqlite3.connect(path, timeout=LOCK_SECONDS)
            self._resources.callback(self._db.close)
            self._db.executescript(DURABLE)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > STATE_FORMAT:
                raise InputError(f"{path} is of format {version}, from a newer colme; upgrade")
            if version < 1 or self._db.execute("PRAGMA integrity_check").fetchone() != ("ok",):
                raise damaged(self.folder, "it fails SQLite's checks")
            for table in ("parts", "backlog"):
                for data, crc in self._db.execute(f"SELECT data, crc FROM {table}"):
                    if not isinstance(data, bytes) or zlib.crc32(data) != crc:
                        raise damaged(self.folder, "a checksum is wrong")
            self._backlog_batches, self._backlog_bytes = self._measure_backlog()
            if version < STATE_FORMAT:
                parts = migrated(self.parts(), self.folder)
                # `put` commits both, or neither.
                self._db.execute("BEGIN")
                self._db.execute(f"PRAGMA user_version = {STATE_FORMAT}")
                self.put(parts)
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if remedy := remedy_for(error):
                raise ColmeError(
                    f"cannot open the checkpoint {path}: {error}; {remedy} and start the node again"
                ) from None
            raise damaged(self.folder, str(error)) from None

    def close(self) -> None:
        self._resources.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if not (remedy := remedy_for(error)):
                raise damaged(self.folder, str(error)) from None
            raise ColmeError(
                f"cannot write the checkpoint in {self.folder}: {error}; the last one is intact, "
                f"so {remedy} and start the node again"
            ) from None

    def get(self, name: str) -> bytes | None:
        row = self._db.execute("SELECT data FROM parts WHERE name = ?", (name,)).fetchone()
        return None if row is None else bytes(row[0])

    def parts(self) -> dict[str, bytes]:
        return dict(self._db.execute("SELECT name, data FROM parts"))

    def carry_out(self, actions: Actions) -> list[Event]:
        """The core's actions on what is stored, and the events that answer them."""
        answers: list[Event] = []
        if actions.drop_backlog:
            self.drop_batches(actions.drop_backlog)
        if save := actions.save:
            if save.needs_folder and self.later:
                self._move()
            if save.afresh:
                self._clear()
            self.put(save.parts, save.batches, is_live=save.is_live)
            answers.append(Saved())
        if actions.read_backlog:
            answers.append(Backlog(*self.oldest_batches()))
        return answers

    def put(
        self,
        parts: Mapping[str, bytes | None],
        batches: list[Batch] | None = None,
        *,
        is_live: bool = False,
    ) -> None:
        """All or nothing, and on the disk when this returns."""
        queued = [StoredBatch.pack(batch) for batch in batches or ()]
        with self._writing(), self._db:
            self._db.executemany(
                "INSERT OR REPLACE INTO parts VALUES (?, ?, ?)",
                [(k, data, zlib.crc32(data)) for k, data in parts.items() if data is not None],
            )
            self._db.executemany(
                "DELETE FROM parts WHERE name = ?",
                [(name,) for name, data in parts.items() if data is None],
            )
            self._db.executemany(
                "INSERT INTO backlog (data, crc) VALUES (?, ?)",
                [(data, zlib.crc32(data) if self.is_lasting else 0) for data in queued],
            )
        self._backlog_bytes += sum(map(len, queued))
        self._backlog_batches += len(queued)
        if is_live and batches and self._fullness > 1:
            self._make_room()
        # One batch of a node with very many agents can be most of the usual limit.
        self._largest_batch = max(self._largest_batch, 0, *map(len, queued))
        room = max(limits.MAX_BACKLOG_BYTES, LEAST_KEPT_BATCHES * self._largest_batch)
        while self.folder is None and self._backlog_bytes > room:
            if not self._drop_oldest("; see --state"):
                break

    @property
    def _fullness(self) -> float:
        """Of a live run's backlog."""
        by_size = self._backlog_bytes / limits.MAX_BACKLOG_BYTES
        return max(by_size, self._backlog_batches / MAX_LIVE_BATCHES)

    def _make_room(self) -> None:
        """Down to half, so that it is seldom done."""
        if not self._has_thinned:
            log.warning("thinning old metrics and history for want of a coordinator")
        self._has_thinned = True
        self._thin()
        while self._fullness > 0.5 and self._drop_oldest():
            pass

    def _thin(self) -> None:
        with self._writing(), self._db:
            rows = self._db.execute("SELECT id, data FROM backlog ORDER BY id").fetchall()
            batches = [StoredBatch.unpack(data).as_a(Batch) for _, data in rows]
            for (batch_id, _), batch, rest in zip(rows, batches, _thinned(batches), strict=True):
                if rest is None:
                    self._db.execute("DELETE FROM backlog WHERE id = ?", (batch_id,))
                elif rest is not batch:
                    row = (data := StoredBatch.pack(rest), zlib.crc32(data), batch_id)
                    self._db.execute("UPDATE backlog SET data = ?, crc = ? WHERE id = ?", row)
            self._backlog_batches, self._backlog_bytes = self._measure_backlog()

    def _drop_oldest(self, advice: str = "") -> bool:
        """False if only the newest are left."""
        through, _, more = self.oldest_batches()
        if more:
            if not self._has_dropped:
                log.warning("dropping the oldest metrics for want of a coordinator%s", advice)
            self._has_dropped = True
            self.drop_batches(through)
        return more

    def _measure_backlog(self, through: float = math.inf) -> tuple[int, int]:
        query = "SELECT count(*), total(length(data)) FROM backlog WHERE id <= ?"
        batches, size = self._db.execute(query, (through,)).fetchone()
        return batches, int(size)

    def oldest_batches(self) -> tuple[int, list[Batch], bool]:
        """Enough for one report: the last one's id, the batches, and whether more wait."""
        batches: list[Batch] = []
        through = size = 0
        with contextlib.closing(
            self._db.execute("SELECT id, data FROM backlog ORDER BY id")
        ) as rows:
            for batch_id, data in rows:
                if size > REPORT_BYTES or len(batches) >= REPORT_BATCHES:
                    return through, batches, True
                through, size = batch_id, size + len(data)
                batches.append(StoredBatch.unpack(data).as_a(Batch))
        return through, batches, False

    def drop_batches(self, through: int) -> None:
        with self._writing(), self._db:
            batches, size = self._measure_backlog(through)
            self._db.execute("DELETE FROM backlog WHERE id <= ?", (through,))
        self._backlog_batches -= batches
        self._backlog_bytes -= size

    def _clear(self) -> None:
        with self._writing(), self._db:
            self._db.execute("DELETE FROM parts WHERE name != 'name'")
            self._db.execute("DELETE FROM backlog")
        self._backlog_batches = self._backlog_bytes = 0


def default_folders(name: str | None, command: Sequence[object]) -> list[Path]:
    """For a node with no --state. One with no name goes by what its `command` says of it.

    The same command may run several times at once, and each such node takes the next folder.
    """
    if name and PLAIN_NAME.fullmatch(name):
        return [DEFAULT_PARENT / name]
    told = name or " ".join(str(part) for part in command if part)
    digest = hashlib.sha256(json.dumps(name or command).encode()).hexdigest()[:12]
    stem = "@" + "-".join([*re.findall(r"[A-Za-z0-9.]+", told[:60]), digest])
    others = range(2, 2 if name else limits.MAX_LOCAL_NODES + 1)
    return [DEFAULT_PARENT / each for each in (stem, *(f"{stem}-{n}" for n in others))]


def _locked(folder: Path) -> contextlib.AbstractContextManager[None]:
    return lock_folder(folder, "--state", "another node")


def _has_state(folder: Path) -> bool:
    return os.access(folder / STATE_FILE, os.F_OK)  # The working folder may be unreadable.


def _thinned(batches: list[Batch]) -> Iterator[Batch | None]:
    """Events stay whatever their age, since they explain today's links."""
    # What has no time is of colme 0.1, and counts as the oldest.
    times = np.nan_to_num(np.concatenate([b.times_of(b.history_rounds) for b in batches]))
    is_kept = iter(kept(np.maximum.accumulate(times), times.max(initial=0)).tolist())
    for batch in batches:
        rounds = batch.history_rounds
        rows = [row for row in range(len(rounds)) if next(is_kept)]
        if not (rows or batch.events or batch is batches[-1]):
            yield None
        elif len(rows) == len(rounds):
            yield batch
        else:
            size = len(batch.history) // len(rounds)
            history = b"".join(batch.history[row * size : (row + 1) * size] for row in rows)
            rest = [rounds[row] for row in rows]
            yield batch.model_copy(update={"history_rounds": rest, "history": history})


def discard_state(folder: Path) -> None:
    """Remove what an earlier run's node left, and nothing else."""
    for name in (STATE_FILE, f"{STATE_FILE}-journal"):
        (folder / name).unlink(missing_ok=True)
