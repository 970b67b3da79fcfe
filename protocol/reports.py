"""A live node's reports on one connection: deflated, and each snapshot a patch to the last."""

import zlib
from collections.abc import Callable

from colme.protocol import limits
from colme.protocol.codec import encode
from colme.protocol.control import Register, Report, Snapshot, decode_report
from colme.protocol.errors import ProtocolError
from colme.protocol.patches import patch_between, patched

HEARTBEAT = b""
"""All that a node with no news says. It gets no answer."""
PACKED = b"z"
"""No msgpack map begins so."""
MAX_PACKED_BYTES = 256 * limits.MIB
NOTHING = Snapshot(round=0, agents=b"", links=b"")


class ReportStream:
    """Each end of a connection has its own."""

    def __init__(self) -> None:
        self._last = NOTHING

    def pack(self, report: Register | Report) -> bytes:
        if isinstance(report, Register) or report.clock is None:
            return encode(report)
        patch = report.snapshot and _combined(patch_between, self._last, report.snapshot)
        data = encode(report.model_copy(update={"snapshot": patch}))
        if len(data) > MAX_PACKED_BYTES:
            return encode(report)
        self._last = report.snapshot or self._last
        return PACKED + zlib.compress(data, 1)

    def unpack(self, data: bytes) -> Report:
        if not data.startswith(PACKED):
            return decode_report(data)
        try:
            report = decode_report(zlib.decompressobj().decompress(data[1:], MAX_PACKED_BYTES))
        except zlib.error as error:
            raise ProtocolError(f"a report cannot be inflated: {error}") from None
        if report.snapshot:
            self._last = _combined(patched, self._last, report.snapshot)
            report.snapshot = self._last.model_copy(deep=True)
        return report


def _combined(how: Callable[[bytes, bytes], bytes], last: Snapshot, given: Snapshot) -> Snapshot:
    update: dict[str, object] = {}
    for name, value in given:
        former = getattr(last, name)
        if isinstance(value, bytes):
            update[name] = how(former, value)
        elif isinstance(value, dict):
            update[name] = {key: how(former.get(key, b""), each) for key, each in value.items()}
    return given.model_copy(update=update)
