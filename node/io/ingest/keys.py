"""The idempotency keys of the latest requests."""

import hashlib
from collections.abc import Sequence

from colme.node.io.state import State
from colme.protocol.errors import InputError
from colme.protocol.incoming import Incoming
from colme.protocol.series import Key
from colme.system.textfile import quoted

MAX_REMEMBERED_KEYS = 10_000
# Keys are stored in a ring of pages, so that a request rewrites one page and not all of them.
PAGE_KEYS = 100
PAGES = MAX_REMEMBERED_KEYS // PAGE_KEYS + 1
DIGEST_BYTES = 16
ANY_CONTENT = bytes(DIGEST_BYTES)
"""That of the keys from an earlier format of the state."""

Owners = Sequence[Key | None]
"""The series of each record."""


def _digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=DIGEST_BYTES).digest()


class Keys:
    """Each agent has its own keys, and all share the limit."""

    def __init__(self, state: State) -> None:
        self._pages = [state.get(f"keys/{page}") or b"" for page in range(PAGES)]
        self._count = int(state.get("keys") or 0)
        self._contents: dict[bytes, bytes] = {}
        for page in self._pages:
            self._contents |= _entries(page)

    def is_repeat(self, key: str, owners: Owners, records: Incoming) -> bool:
        known = self._contents.get(_name(key, owners))
        if known not in (None, ANY_CONTENT, _content(owners, records)):
            raise InputError(
                f"the idempotency key {quoted(key)} was used for other samples; send a new key"
            )
        return known is not None

    def remember(self, key: str, owners: Owners, records: Incoming) -> dict[str, bytes]:
        """Returns the parts of the state that changed."""
        page = self._count // PAGE_KEYS % PAGES
        if self._count % PAGE_KEYS == 0:
            for oldest in _entries(self._pages[page]):
                del self._contents[oldest]
            self._pages[page] = b""
        name = _name(key, owners)
        self._contents[name] = _content(owners, records)
        self._pages[page] += name + self._contents[name]
        self._count += 1
        return {f"keys/{page}": self._pages[page], "keys": str(self._count).encode()}


def _name(key: str, owners: Owners) -> bytes:
    owner = owners[0] if len(set(owners)) == 1 else ""
    return _digest(f"{owner} {key}".encode(errors="backslashreplace"))


def _content(owners: Owners, records: Incoming) -> bytes:
    columns = (records.values, records.times, records.trials, records.exposure, records.error)
    numbers = b"".join(column.tobytes() for column in columns if column is not None)
    return _digest(ascii(owners).encode() + numbers)


def _entries(page: bytes) -> dict[bytes, bytes]:
    digests = [page[at : at + DIGEST_BYTES] for at in range(0, len(page), DIGEST_BYTES)]
    return dict(zip(digests[::2], digests[1::2], strict=True))
