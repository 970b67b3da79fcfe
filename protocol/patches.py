"""What has changed in an array's bytes. Checkpoints and live reports hold little else.

A patch is the new size, the gaps between the eight-byte words that differ, and the bits that
differ in each. Like bytes stand together, since the leading ones of a number seldom change.
"""

import numpy as np

from colme.protocol.arrays import Array
from colme.protocol.errors import ProtocolError

WORD, GAP = np.dtype("<u8"), np.dtype("<u4")


def patch_between(old: bytes, new: bytes) -> bytes:
    """Empty if they are equal."""
    if old == new:
        return b""
    words, former = _words(new), _words(old)
    shared = min(len(words), len(former))
    changed = np.flatnonzero(words[:shared] != former[:shared])
    places = np.append(changed, np.arange(shared, len(words)))
    bits = np.append(words[changed] ^ former[changed], words[shared:])
    gaps = np.diff(places, prepend=0).astype(GAP)
    return len(new).to_bytes(WORD.itemsize, "little") + _by_byte(gaps) + _by_byte(bits)


def patched(old: bytes, *patches: bytes) -> bytes:
    """A patch can make it grow by no more than the patch's own size."""
    if not any(patches):
        return old
    words, size = _words(old).copy(), len(old)
    for patch in filter(None, patches):
        size, body = int.from_bytes(patch[: WORD.itemsize], "little"), patch[WORD.itemsize :]
        count, ragged = divmod(len(body), GAP.itemsize + WORD.itemsize)
        places = _from_bytes(body[: count * GAP.itemsize], GAP).cumsum(dtype=np.int64)
        length = -(-size // WORD.itemsize)
        if ragged or length > len(words) + count or (count and places[-1] >= length):
            raise ProtocolError("a patch does not fit what came before it")
        if length != len(words):
            words = np.pad(words[:length], (0, max(length - len(words), 0)))
        words[places] ^= _from_bytes(body[count * GAP.itemsize :], WORD)
    return words.view(np.uint8)[:size].tobytes()


def _words(data: bytes) -> Array:
    return np.frombuffer(data + bytes(-len(data) % WORD.itemsize), WORD)


def _by_byte(numbers: Array) -> bytes:
    return numbers.view(np.uint8).reshape(-1, numbers.itemsize).T.tobytes()


def _from_bytes(data: bytes, kind: np.dtype[np.generic]) -> Array:
    return np.frombuffer(data, np.uint8).reshape(kind.itemsize, -1).T.copy().view(kind).ravel()
