"""The columns of a frame: their shapes, and the values that a peer may put in them."""

from collections.abc import Mapping, Sequence

import numpy as np

from colme.estimate.algorithm import Field, Summary
from colme.protocol import limits
from colme.protocol.arrays import ID, Array, Floats
from colme.protocol.errors import ProtocolError
from colme.protocol.peer import Envelope, Frame
from colme.settings.experiment import Settings

SUMMARY = "summary"
BOUND_VALUES = 1024


class BadFrameError(ProtocolError):
    def __init__(self, host: int, reason: str) -> None:
        super().__init__(reason)
        self.host = host


class SummaryLayout:
    """Count and mean; then the deviation, a quiet flag and the degree, where a run needs them."""

    def __init__(self, settings: Settings, *, quiet_rule: bool) -> None:
        dimensions = settings.dimensions
        self._sigma = settings.known_sigma
        self._mean = slice(1, 1 + dimensions)
        self._deviation = slice(1 + dimensions, 1 + 2 * dimensions)
        self._constant: Floats = np.empty((0, dimensions))
        low = [0.0] + [-limits.MAX_MEAN] * dimensions
        high = [limits.MAX_COUNT] + [limits.MAX_MEAN] * dimensions
        if self._sigma is None:
            high += [2 * limits.MAX_MEAN] * dimensions
        self.quiet = len(high) if quiet_rule else None
        high += [1.0] * quiet_rule
        self.degree = len(high) if settings.links.rewire else None
        high += [limits.MAX_AGENTS] * settings.links.rewire
        low += [0.0] * (len(high) - len(low))
        self.field = Field(SUMMARY, len(high), low, high, counts=[0])

    def pack(self, own: Summary, *extras: Array) -> Floats:
        columns = [own.count[:, None], own.mean]
        if self._sigma is None:
            columns.append(own.deviation)
        return np.concatenate(columns + [extra[:, None] for extra in extras], axis=1)

    def unpack(self, rows: Floats) -> Summary:
        if self._sigma is None:
            return Summary(rows[:, 0], rows[:, self._mean], rows[:, self._deviation])
        if len(self._constant) < len(rows):
            self._constant = np.full(rows[:, self._mean].shape, self._sigma)
        return Summary(rows[:, 0], rows[:, self._mean], self._constant[: len(rows)])


class Column:
    """One field of all the frames of a round, checked together: NumPy's cost is for each call."""

    def __init__(self, field: Field) -> None:
        self.name = field.name
        self.width = field.width
        self.per_link = field.per == "link"
        self.dtype = np.dtype(field.dtype)
        self.row_bytes = field.width * self.dtype.itemsize
        self._blank_row = bytes(self.row_bytes)
        rows = max(1, BOUND_VALUES // field.width)
        self._low, self._high = (
            np.tile(np.broadcast_to(bound, field.width), rows).astype(np.float64)
            for bound in (field.low, field.high)
        )
        self._has_one_range = all((bound == bound[0]).all() for bound in (self._low, self._high))

    def board(self, own: Array, received: Sequence[bytes]) -> bytes:
        """A row of zeros for links not heard, then our rows and the peers'."""
        return b"".join((self._blank_row, own.data, *received))

    def is_lawful(self, values: Array) -> bool:
        """Of whole rows, laid flat. NaN fails every comparison."""
        size, block = len(values), len(self._low)
        if size > block and self._has_one_range:
            return bool(self._low[0] <= values.min() and values.max() <= self._high[0])
        if size > block:
            folded = values[: size - size % block].reshape(-1, block)
            parts = folded.min(axis=0), folded.max(axis=0), values[folded.size :]
            return all(map(self.is_lawful, parts))
        above, below = values >= self._low[:size], values <= self._high[:size]
        return 0 not in above.tobytes() + below.tobytes()


class FrameFormat:
    """The summary, unless the algorithm sends none, and then the algorithm's fields."""

    def __init__(self, summary: SummaryLayout | None, fields: Sequence[Field]) -> None:
        self.summary = summary
        self.fields = [Column(field) for field in fields]
        self.columns = [Column(summary.field), *self.fields] if summary else self.fields
        self.per_link = {column.name: column.per_link for column in self.columns}

    def check(self, host: int, frame: Frame) -> None:
        self.check_shape(host, frame.envelope)
        self.check_values({host: frame})

    def check_shape(self, host: int, envelope: Envelope) -> None:
        ids, pairs, sizes = envelope.agents, envelope.links, list(envelope.sizes)
        agents, odd_agents = divmod(len(ids), ID.itemsize)
        links, odd_links = divmod(len(pairs), 2 * ID.itemsize)
        expected = [c.row_bytes * (links if c.per_link else agents) for c in self.columns]
        if odd_agents or odd_links or expected != sizes:
            raise BadFrameError(
                host,
                f"a frame has the wrong shape: columns of {sizes} bytes, where {agents} agents "
                f"and {links} links need {expected}",
            )

    def check_values(self, frames: Mapping[int, Frame]) -> None:
        for host, frame in frames.items():
            for column, data in zip(self.columns, frame.columns, strict=True):
                if not column.is_lawful(np.frombuffer(data, column.dtype)):
                    raise BadFrameError(
                        host,
                        f"column {column.name!r} of round {frame.round} holds NaN, a negative "
                        "count or a value out of range",
                    )
