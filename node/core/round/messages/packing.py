"""An outbox as frames, straight from its arrays: what we made ourselves needs no validation."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from operator import itemgetter

import numpy as np

from colme.node.core.round.messages.frames import Column
from colme.protocol.arrays import ID, Array, Ints, pairs_of, to_column
from colme.protocol.envelope import COPIED_BYTES, Bytes, Envelope, head_of

NO_ROWS: Ints = np.zeros(0, np.int64)


class Lots:
    """Lists of rows, laid end to end. Frames that hold the same rows share one lot."""

    def __init__(self, wanted: Sequence[Ints], rows: int) -> None:
        lots = {each.tobytes(): each for each in wanted}
        numbers = dict(zip(lots, count()))
        self.of_frame = [numbers[each.tobytes()] for each in wanted]
        self._lengths = [*map(len, lots.values())]
        order = np.concatenate([*lots.values()])
        self.order = None if np.array_equal(order, np.arange(rows)) else order
        """None for all rows as they stand."""

    def spans(self, row_bytes: int) -> list[slice]:
        ends = np.cumsum([0, *self._lengths]) * row_bytes
        return [*map(slice, ends[:-1].tolist(), ends[1:].tolist())]


class Packing:
    """Each frame joins some of one list of pieces: all gaps, the head, and each column's lots."""

    def __init__(
        self,
        columns: Sequence[Column],
        ids: Ints,
        keys: Ints,
        sent: Mapping[int, tuple[Ints, Ints]],
    ) -> None:
        """`sent` has for each node the rows of `ids`, and of the links' `keys`, that it gets."""
        # The last frame is for any other node.
        agent_rows, link_rows = zip(*sent.values(), (NO_ROWS, NO_ROWS), strict=True)
        if not any(column.per_link for column in columns):
            link_rows = (NO_ROWS,) * len(link_rows)
        kinds = Lots(agent_rows, len(ids)), Lots(link_rows, len(keys))
        lots = [kinds[column.per_link] for column in columns]
        self._cuts = [(k.order, k.spans(c.row_bytes)) for k, c in zip(lots, columns, strict=True)]
        self._gaps: list[Bytes] = []
        for agents, links in zip(agent_rows, link_rows, strict=True):
            sizes = tuple(len(links if c.per_link else agents) * c.row_bytes for c in columns)
            pairs = to_column(pairs_of(keys[links]), ID)
            self._gaps += Envelope(to_column(ids[agents], ID), pairs, sizes).gaps()

        head, gaps, picks = len(self._gaps), count(), []
        for frame in range(len(agent_rows)):
            places, first = [head], head + 1
            for kind, (_, spans) in zip(lots, self._cuts, strict=True):
                places += next(gaps), first + kind.of_frame[frame]
                first += len(spans)
            picks.append(itemgetter(*places) if columns else itemgetter(head, next(gaps)))
        self._picks, self._pick_nothing = dict(zip(sent, picks, strict=False)), picks[-1]

    def frames(
        self, round_number: int, outbox: Sequence[Array], hosts: Iterable[int]
    ) -> list[tuple[int, bytes]]:
        pieces = [*self._gaps, head_of(round_number)]
        for rows, (order, spans) in zip(outbox, self._cuts, strict=True):
            sent = rows if order is None else rows.take(order, axis=0)
            data = sent.tobytes() if sent.nbytes < COPIED_BYTES else sent.data.cast("B")
            pieces += [data[span] for span in spans]
        pick, nothing = self._picks.get, self._pick_nothing
        return [(host, b"".join(pick(host, nothing)(pieces))) for host in hosts]
