"""The samples since the last checkpoint, which are far cheaper to save than another one."""

from collections.abc import Iterable, Iterator, Mapping

import msgpack

from colme.protocol.arrays import Floats, from_column, to_column
from colme.protocol.series import Key, Series

PREFIX = "journal/"

Entry = tuple[Key, Floats, float]
"""Whose samples, which, and when they came by the wall clock."""


class Journal:
    """Its pages are parts of the node's state. A checkpoint deletes them."""

    def __init__(self, stored: Mapping[str, bytes]) -> None:
        self._pages = sum(name.startswith(PREFIX) for name in stored)
        self._unsaved: list[Entry] = []

    def read(self, stored: Mapping[str, bytes]) -> Iterator[Entry]:
        for page in range(self._pages):
            for key, width, values, at in msgpack.unpackb(stored[f"{PREFIX}{page}"]):
                yield key if isinstance(key, int) else Series(*key), from_column(values, width), at

    def add(self, series: Key, rows: Floats, at: float) -> None:
        self._unsaved.append((series, rows, at))

    def next_page(self) -> dict[str, bytes]:
        entries, self._unsaved = self._unsaved, []
        if not entries:
            return {}
        page = [(series, rows.shape[1], to_column(rows), at) for series, rows, at in entries]
        self._pages += 1
        return {f"{PREFIX}{self._pages - 1}": msgpack.packb(page)}

    def start_again(self, left_out: Iterable[Entry]) -> dict[str, bytes | None]:
        """For a checkpoint that holds all samples but these."""
        deleted: dict[str, bytes | None] = {f"{PREFIX}{n}": None for n in range(self._pages)}
        self._pages, self._unsaved = 0, list(left_out)
        return deleted | self.next_page()
