"""Whole lines from bytes that arrive in pieces."""

import codecs
import re
from dataclasses import dataclass

from colme.protocol import limits
from colme.system.textfile import encoding_of

MAX_LINE_BYTES = limits.MAX_REQUEST_BYTES
_LINE_END = re.compile(r"\r\n?|\n")

Line = tuple[int, str | None]
"""Its number and its text; None for one that is too long."""


@dataclass
class Cursor:
    """All that it takes to go on reading after the last whole line."""

    offset: int = 0
    line: int = 0
    encoding: str | None = None
    after_return: bool = False
    in_long_line: bool = False


class LineSplitter:
    def __init__(self, cursor: Cursor, encoding: str | None = None) -> None:
        self.cursor = cursor
        self._named_encoding = encoding
        self.pending = b""
        """The bytes after the cursor: a line that has not ended yet."""

    def feed(self, data: bytes) -> list[Line]:
        cursor = self.cursor
        self.pending += data
        # In a wide encoding, a line's end may have begun in the last piece.
        latest = self.pending[-len(data) - 3 :]
        if not re.search(rb"[\r\n]", latest) and len(self.pending) <= MAX_LINE_BYTES:
            return []
        cursor.encoding = cursor.encoding or self._encoding()
        unit = len("\n".encode(cursor.encoding))
        if unit == 1:
            # A writer whose file was truncated under it leaves a hole of zeros.
            self._consume(len(self.pending) - len(self.pending.lstrip(b"\0")))
        end = max(_end_of_last(self.pending, mark.encode(cursor.encoding)) for mark in "\r\n")
        lines = self._split(self._decode(self._consume(end))) if end else []
        if len(self.pending) > MAX_LINE_BYTES:
            self._consume(len(self.pending) // unit * unit)
            cursor.in_long_line, cursor.after_return = True, False
        return lines

    def finish(self) -> list[Line]:
        """The input has ended, so its last line needs no ending."""
        if not self.pending and not self.cursor.in_long_line:
            return []
        self.cursor.encoding = self.cursor.encoding or self._encoding()
        return self._split(self._decode(self._consume(len(self.pending))) + "\n")

    def _consume(self, size: int) -> bytes:
        taken, self.pending = self.pending[:size], self.pending[size:]
        self.cursor.offset += size
        return taken

    def _decode(self, data: bytes) -> str:
        return data.decode(self.cursor.encoding or "utf-8", "replace")

    def _encoding(self) -> str:
        """With its byte order spelled out, since reading may resume after the mark."""
        start = self.pending.lstrip(b"\0") if self.pending.startswith(bytes(4)) else self.pending
        unended = re.sub(rb"(?m)^\0|\0(?=\r|$)", b"", start)  # A C program may send its NULs.
        start = start if 0 in unended else unended
        start = start[: len(start) // 4 * 4] if 0 in start else start  # Whole characters only.
        name = codecs.lookup(self._named_encoding or encoding_of(start) or "utf-8").name
        if name in ("utf-16", "utf-32"):
            return f"{name}-be" if start.lstrip(b"\0").startswith(b"\xfe") else f"{name}-le"
        return name.removesuffix("-sig")

    def _split(self, text: str) -> list[Line]:
        cursor = self.cursor
        rest = text.removeprefix("\n") if cursor.after_return else text
        cursor.after_return = text.endswith("\r")
        texts: list[str | None] = [
            line.strip("\ufeff\0") if len(line) <= MAX_LINE_BYTES else None
            for line in _LINE_END.split(rest)[:-1]
        ]
        if texts and cursor.in_long_line:
            texts[0], cursor.in_long_line = None, False
        first, cursor.line = cursor.line + 1, cursor.line + len(texts)
        return list(enumerate(texts, first))


def _end_of_last(data: bytes, mark: bytes) -> int:
    """0 if there is none. In a wide encoding, a match across two characters is none."""
    at = data.rfind(mark)
    while at > 0 and at % len(mark):
        at = data.rfind(mark, 0, at + len(mark) - 1)
    return at + len(mark) if at >= 0 else 0
