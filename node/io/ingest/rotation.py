"""Where a followed file's rotated forms lie, and in which order they were written."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

# What logrotate and Python's handlers add to a name: a count or a date.
_ROTATED = r"(?:\.(\d{1,6})|[.-]\d{4}-?\d\d-?\d\d[-_\d]*)"

Rotated = tuple[tuple[int, int], Path]
"""A key that grows with the time of writing, and the file."""


def rotated_in(folder: Path, path: Path) -> list[Rotated]:
    """As FILE.EXT.1, or with logrotate's `extension` as FILE.1.EXT."""
    name, stem, suffix = map(re.escape, (path.name, path.stem, path.suffix))
    pattern, found = re.compile(f"{name}{_ROTATED}|{stem}{_ROTATED}{suffix}"), []
    for entry in os.scandir(folder):
        if (match := pattern.fullmatch(entry.name)) and entry.is_file():
            count = int(match[1] or match[2] or 0)
            found.append(((entry.stat().st_mtime_ns, -count), Path(entry)))
    return found


def rotated_below(path: Path) -> Iterator[Rotated]:
    """Those that logrotate's `olddir` may have put in a subfolder."""
    for entry in os.scandir(path.parent):
        with contextlib.suppress(OSError):
            # A folder with a live file of this name has that file's rotations.
            if entry.is_dir() and not Path(entry, path.name).exists():
                yield from rotated_in(Path(entry), path)
