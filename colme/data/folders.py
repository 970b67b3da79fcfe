"""The tables at a path: a file, or those in a folder or an archive."""

import os
import re
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path, PurePath
from typing import IO

from colme.data.cells import listing, name_of
from colme.data.formats import damage_reported, file_table
from colme.data.table import Table, Wanted, check_size
from colme.protocol.errors import InputError
from colme.settings.table import TableSettings
from colme.system.textfile import open_bytes

SUFFIXES = ".csv .tsv .tab .txt .dat .data .json .jsonl .ndjson .lp .xlsx .xls .ods .parquet"
MAX_ARCHIVED_FILES = 100_000
_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}

Files = dict[PurePath, Path]
"""By their names within a folder or an archive: where they are on the disk."""


def read_table(path: Path, wanted: Wanted, settings: TableSettings) -> Table:
    owner, table = next(tables_at(path, wanted, settings, []))
    if owner is not None:
        raise InputError(f"{path} is a folder, or an archive of several tables. Name one file.")
    return table


def tables_at(
    path: Path, wanted: Wanted, settings: TableSettings, notes: list[str]
) -> Iterator[tuple[str | None, Table]]:
    """One of several files comes with the name that its agent would have."""
    is_folder = os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises if it cannot be read)
    if not (is_folder or _is_archive(path)):
        yield None, file_table(path, str(path), wanted, settings)
        return
    with tempfile.TemporaryDirectory() as scratch:
        with damage_reported(str(path), "a folder" if is_folder else "an archive"):
            files = _listed(path) if is_folder else _unpacked(path, Path(scratch))
        names = _tables_among(files, path, notes)
        top = os.path.commonpath([name.parent for name in names])
        for name in names:
            owner = name_of(str(_unzipped(name).relative_to(top).with_suffix("")))
            table = file_table(files[name], f"{path}/{name}", wanted, settings)
            yield owner if is_folder or len(names) > 1 else None, table


def _is_archive(path: Path) -> bool:
    with open_bytes(path) if os.path.isfile(path) else nullcontext() as file:  # noqa: PTH113
        start = file.read(262) if file else b""
    if start.startswith(b"PK\x03\x04") and zipfile.is_zipfile(path):
        with damage_reported(str(path), "an archive"), zipfile.ZipFile(path) as archive:
            return _WORKBOOK_PARTS.isdisjoint(archive.namelist())
    return start[257:] == b"ustar" and 0 in start


def _listed(folder: Path) -> Files:
    """Subfolders count only where the folder has no tables of its own."""
    entries = list(folder.iterdir())
    if not any(_is_table(entry) and _unzipped(entry).suffix != ".json" for entry in entries):
        below = [entry for entry in folder.rglob("*") if entry.is_file()]
        entries = entries if sum(map(_is_table, entries)) > 1 else below
    return {entry.relative_to(folder): entry for entry in entries}


def _unpacked(path: Path, scratch: Path) -> Files:
    """Members are stored under numbers, so their names cannot lead out of `scratch`."""
    files, total = Files(), 0
    for name, size, member in _members(path):
        check_size(str(path), size=(total := total + size))
        if len(files) == MAX_ARCHIVED_FILES:
            raise InputError(f"{path} is over the limit of {MAX_ARCHIVED_FILES:,} files.")
        copy = files.setdefault(PurePath(name.lstrip("/")), scratch / str(len(files)))
        with copy.open("wb") as file:
            if _is_table(PurePath(name)):
                shutil.copyfileobj(member, file)
    return files


def _members(path: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    if not tarfile.is_tarfile(path):
        with zipfile.ZipFile(path) as book:
            parts = (part for part in book.infolist() if not part.is_dir())
            yield from ((part.filename, part.file_size, book.open(part)) for part in parts)
        return
    with tarfile.open(path) as archive:
        for entry in archive:
            if entry.isfile() and (member := archive.extractfile(entry)):
                yield entry.name, entry.size, member


def _unzipped(path: PurePath) -> PurePath:
    return path.with_suffix("") if path.suffix.lower() in (".gz", ".bz2", ".xz") else path


def _is_table(name: PurePath) -> bool:
    is_about = re.match(r"(?i)(readme|licen[cs]e)\.|metadata[._]|\.|~\$", name.name)
    return _unzipped(name).suffix.lower() in SUFFIXES.split() and not is_about


def _tables_among(files: Files, folder: Path, notes: list[str]) -> list[PurePath]:
    """By name, with sensor2 before sensor10."""
    names = [name for name in files if not re.search(r"(^|/)(\.|~\$|__MACOSX)", str(name))]
    names.sort(key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), str(name)), name))
    tables = [n for n in names if _is_table(n) and files[n].is_file() and files[n].stat().st_size]
    # Beside other tables, a .json file describes them.
    tables = [name for name in tables if _unzipped(name).suffix.lower() != ".json"] or tables
    if not tables:
        raise InputError(f"{folder} holds no tables. Their names end in {SUFFIXES}.")
    if others := sorted(map(str, set(names).difference(tables))):
        notes.append(f"{folder}: skipped what is empty or not a table: {listing(others)}.")
    return tables
