"""Reading a growing file once, however it is rotated and however often the node restarts."""

import contextlib
import copy
import logging
import os
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from colme.node.io.ingest.lines import Cursor, Line, LineSplitter
from colme.node.io.ingest.rotation import Rotated, rotated_below, rotated_in

log = logging.getLogger(__name__)

MARK_BYTES = 4096


@dataclass
class Position:
    """A place in a file, which finds the file again under another name."""

    cursor: Cursor = field(default_factory=Cursor)
    inode: int = 0
    modified_ns: int = 0
    mark: int = 0
    """The checksum of the bytes just before the cursor."""
    header: str = ""
    unfinished: str = ""
    """The lines before the cursor of a JSON document that has not ended."""
    is_copy: bool = False
    """The file was copied from the followed one, and not renamed."""
    old_folder: str = ""
    """The subfolder that rotated files have been found in."""


class Follower:
    """Its calls wait for the disk, so make them off the event loop."""

    def __init__(self, path: Path, position: Position | None, encoding: str | None = None) -> None:
        self.current = path
        """The file being read, which may be a rotated one."""
        self._path = path
        self._encoding = encoding
        self._position = position or Position()
        self._splitter = LineSplitter(self._position.cursor, self._encoding)
        self._file: int | None = None

    @property
    def position(self) -> Position:
        return copy.deepcopy(self._position)

    @property
    def is_within_line(self) -> bool:
        return bool(self._splitter.pending)

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def read(self, size: int) -> list[Line] | None:
        """None when there is nothing new. OSError may pass if one tries again."""
        if self._file is None:
            self._find_place()
            return []
        if not self._position.cursor.offset and (missed := self._copy_made_unseen()):
            self._start(missed, is_copy=True)
        # Ask first: once the successor is in use, nothing more is written to this file.
        successor = self._successor(os.fstat(self._file))
        position, pending = self._position, self._splitter.pending
        start = max(0, position.cursor.offset - MARK_BYTES)
        marked = position.cursor.offset - start
        data = os.pread(self._file, marked + 2 * len(pending) + size, start)
        if zlib.crc32(data[:marked]) != position.mark:
            self.close()
            return []
        if not data.startswith(pending, marked):
            self._splitter.pending = b""
            return []
        if fresh := data[marked + len(pending) :]:
            lines = self._splitter.feed(fresh)
        elif successor is None:
            return None
        elif position.is_copy and self._goes_on_in(successor, data):
            position.modified_ns = max(position.modified_ns, os.fstat(self._file).st_mtime_ns)
            position.inode, position.is_copy = self._open(successor).st_ino, successor != self._path
            return []
        elif not (lines := self._splitter.finish()):
            self._start(successor, is_copy=position.is_copy)
            return []
        end = position.cursor.offset - start
        position.mark = zlib.crc32(data[max(0, end - MARK_BYTES) : end])
        position.modified_ns = max(position.modified_ns, os.fstat(self._file).st_mtime_ns)
        return lines

    def _open(self, path: Path) -> os.stat_result:
        opened = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self.close()
        self._file, self.current = opened, path
        return os.fstat(opened)

    def _start(self, path: Path, *, is_copy: bool = False) -> None:
        status = self._open(path)
        passed = [age[0] for age, _ in self._rotated()] if path == self._path else []
        self._position = Position(
            inode=status.st_ino,
            modified_ns=max([status.st_mtime_ns, *passed]),
            is_copy=is_copy and path != self._path,
            old_folder=self._position.old_folder,
        )
        self._splitter = LineSplitter(self._position.cursor, self._encoding)

    def _find_place(self) -> None:
        """Open the file that holds what was read so far, or else the oldest one after it."""
        position = self._position
        if not position.inode:
            self._start(self._path)
            return
        self._splitter = LineSplitter(position.cursor, self._encoding)
        self._find_old_folder()
        newer = [path for age, path in self._rotated() if age[0] >= position.modified_ns]
        renamed = [Path(e) for e in os.scandir(self._path.parent) if e.inode() == position.inode]
        renamed += [path for path in newer if path.stat().st_ino == position.inode]
        if position.cursor.offset:
            moved = [path for path in renamed if path != self._path]
            candidates = [*moved, *self._copies(), self._path, *newer]
        else:
            # With nothing read there is no mark, and an unrelated file may have reused the inode.
            candidates = [path for path in renamed if path == self._path or path in newer]
        for path in candidates:
            if self._holds_mark(path):
                was_copied = position.is_copy or path not in renamed
                position.is_copy = was_copied and path != self._path
                position.inode = self._open(path).st_ino
                return
        self._start(next(iter(newer), self._path))
        if position.cursor.offset or not newer:
            log.warning(
                "%s no longer holds the %d lines read so far, and later ones are lost if it was "
                "compressed or moved to an `olddir` outside its folder; reading %s from its start",
                *(self._path, position.cursor.line, self.current),
            )

    def _copies(self) -> list[Path]:
        """The rotated files that were written since the last read."""
        return [path for age, path in self._rotated() if age[0] > self._position.modified_ns]

    def _copy_made_unseen(self) -> Path | None:
        """An empty file can be filled, copied and truncated between two reads."""
        if self.current != self._path:
            return None
        return next((p for p in self._copies() if p.stat().st_ino != self._position.inode), None)

    def _holds_mark(self, path: Path) -> bool:
        offset = self._position.cursor.offset
        start = max(0, offset - MARK_BYTES)
        with contextlib.suppress(FileNotFoundError, IsADirectoryError), path.open("rb") as file:
            file.seek(start)
            return zlib.crc32(file.read(offset - start)) == self._position.mark
        return False

    def _rotated(self) -> list[Rotated]:
        """Oldest first."""
        found = rotated_in(self._path.parent, self._path)
        if self._position.old_folder:
            with contextlib.suppress(FileNotFoundError):
                found += rotated_in(self._path.parent / self._position.old_folder, self._path)
        return sorted(found)

    def _find_old_folder(self) -> None:
        position = self._position
        for age, path in rotated_below(self._path):
            if age[0] >= position.modified_ns and self._holds_mark(path):
                position.old_folder = path.parent.name
                return

    def _goes_on_in(self, successor: Path, last_bytes: bytes) -> bool:
        """Whether the copy that ends with these bytes was made with no truncation after it."""
        position = self._position
        with successor.open("rb") as file:
            file.seek(start := max(0, position.cursor.offset - MARK_BYTES))
            if not last_bytes or file.read(len(last_bytes)) != last_bytes:
                return False
        lines = last_bytes.splitlines()[bool(start or position.header) :]
        if len(lines) > 1 and len(set(lines)) == 1:
            log.warning(
                "%s starts with the one line that its copy %s repeats, and is taken to be new; "
                "with logrotate's `copy`, those %d lines count twice",
                *(successor, self.current, position.cursor.line),
            )
            return False
        log.warning(
            "%s starts with the %d lines of its copy %s, which are not counted again",
            *(successor, position.cursor.line, self.current),
        )
        return True

    def _successor(self, own: os.stat_result) -> Path | None:
        """The file that was written after the open one, if the writer has moved on."""
        try:
            newest = self._path.stat()
        except FileNotFoundError:
            newest = None
        if newest and os.path.samestat(newest, own):
            return None
        if newest and newest.st_size and own.st_nlink and self.current == self._path:
            self._find_old_folder()
        rotated = self._rotated()
        own_age = next(
            (age for age, path in rotated if os.path.samestat(path.stat(), own)),
            (own.st_mtime_ns, 0),
        )
        for age, path in rotated:
            if age > own_age and path.stat().st_size:
                return path
        if newest is None or not newest.st_size:
            return None
        if not own.st_nlink and self._position.cursor.offset and self._holds_mark(self._path):
            # Replaced by a longer copy of itself, as editors and rsync do.
            self._position.inode = self._open(self._path).st_ino
            return None
        return self._path
