"""The idempotency keys of the latest requests."""

import hashlib

from colme.node.io.state import State
from colme.protocol.errors import InputError
from colme.system.textfile import quoted

MAX_REMEMBERED_KEYS = 10_000
# Keys are stored in a ring of pages, so that a request rewrites one page and not all of them.
PAGE_KEYS = 100
PAGES = MAX_REMEMBERED_KEYS // PAGE_KEYS + 1
DIGEST_BYTES = 16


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

    def is_repeat(self, agent: str, key: str, content: bytes) -> bool:
        known = self._contents.get(_name(agent, key))
        if known not in (None, _digest(content)):
            raise InputError(
                f"the idempotency key {quoted(key)} was used for other samples; send a new key"
            )
        return known is not None

    def remember(self, agent: str, key: str, content: bytes) -> dict[str, bytes]:
        """Returns the parts of the state that changed."""
        page = self._count // PAGE_KEYS % PAGES
        if self._count % PAGE_KEYS == 0:
            for oldest in _entries(self._pages[page]):
                del self._contents[oldest]
            self._pages[page] = b""
        name = _name(agent, key)
        self._contents[name] = _digest(content)
        self._pages[page] += name + self._contents[name]
        self._count += 1
        return {f"keys/{page}": self._pages[page], "keys": str(self._count).encode()}


def _name(agent: str, key: str) -> bytes:
    return _digest(f"{agent} {key}".encode(errors="backslashreplace"))


def _entries(page: bytes) -> dict[bytes, bytes]:
    digests = [page[at : at + DIGEST_BYTES] for at in range(0, len(page), DIGEST_BYTES)]
    return dict(zip(digests[::2], digests[1::2], strict=True))
