"""Users' files as bytes and as text."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from colme.protocol import limits
from colme.protocol.errors import InputError

MAX_TEXT_CHARS = 16 * limits.MIB
MAX_SHOWN_CHARS = 60
# With more to choose from, a few accents in a short file are taken for another script.
ENCODINGS = ("utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
PACKINGS: Sequence[tuple[bytes, Callable[[BinaryIO], object]]] = (
    (rb"\x1f\x8b", gzip.open),
    (rb"BZh[1-9]1AY", bz2.open),
    (rb"\xfd7zXZ", lzma.open),
)


def quoted(text: object) -> str:
    """A user's text, short and printable enough for a message."""
    whole = str(text)
    return repr(whole if len(whole) <= MAX_SHOWN_CHARS else whole[:MAX_SHOWN_CHARS] + "...")


def encoding_of(sample: bytes) -> str | None:
    """None for what is not text."""
    # Even for ASCII, chardet loads 30 MB of language models, which a node has no room for.
    # charset_normalizer is small, but takes UTF-8 such as "21.5 °C" for UTF-16.
    if sample.isascii() and 0 not in sample:
        return "utf-8"
    import chardet

    return chardet.detect(sample, include_encodings=ENCODINGS)["encoding"]


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """Open a file or a pipe, packed or not. Failures, while reading too, become InputError."""
    if "\0" in str(path):
        raise InputError(f"{quoted(path)} is not a valid path.")
    try:
        with path.open("rb") as file:
            start = file.peek(10)
            unpack = next((unpack for mark, unpack in PACKINGS if re.match(mark, start)), None)
            yield cast(BinaryIO, unpack(file)) if unpack else file
    except (FileNotFoundError, NotADirectoryError):
        where = "" if path.is_absolute() else f" (from {Path.cwd()})"
        raise InputError(f"{path}: no such file{where}. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Name a file in it.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError):
        raise InputError(f"{path} is a damaged or incomplete archive. Copy it again.") from None
    except UnicodeError:
        raise InputError(f"{path} is damaged or is not text. Save it again as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None


def as_text(file: BinaryIO, encoding: str | None) -> io.TextIOWrapper:
    """Every line ending becomes a newline, and a byte that does not fit becomes U+FFFD."""
    if encoding is None:
        raise UnicodeError
    return io.TextIOWrapper(file, encoding, "replace")


def read_text(path: Path) -> str:
    """The whole of a small text file."""
    with open_bytes(path) as file:
        data = file.read(MAX_TEXT_CHARS + 1)
        if len(data) > MAX_TEXT_CHARS:
            raise InputError(f"{path} is over the limit of {MAX_TEXT_CHARS:,} bytes.")
        return as_text(io.BytesIO(data), encoding_of(data)).read()
