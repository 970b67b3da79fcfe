"""The links in use, and which rows of the outbox go to which node."""

from collections.abc import Sequence

import numpy as np

from colme.node.core.round.link_index import CUT, LinkIndex
from colme.node.core.round.messages.frames import Column
from colme.node.core.round.messages.packing import Packing
from colme.node.core.round.messages.summing import SlotSumming, Summing
from colme.protocol.arrays import Bools, Ints, distinct, find, rows_by_value

# Cut links are swept out in bulk, once they are this share of the rows.
SWEEP_SHARE = 0.08


class Routes:
    """The E links that algorithms see: all that were not cut when this was built."""

    def __init__(
        self, index: LinkIndex, columns: Sequence[Column], broadcast: set[int], *, any_order: bool
    ) -> None:
        """Links stand by agent, unless the algorithm takes `any_order` and another is faster."""
        self.broadcasts = bool(broadcast)
        self.table = table = index.table
        self.ids = ids = table.ids
        self._left_out: Bools = index.state == CUT
        self.records: Ints = np.flatnonzero(~self._left_out)
        """Each link's row in the table."""
        self.owner: Ints = table.owner[self.records]
        self.by_host = rows_by_value(table.host[self.records])
        """In order of key."""
        self.summing = Summing(self.owner, len(ids))
        self._places: Ints | None = None
        """Of each link of the table; -1 if it is left out."""
        if any_order and self.summing.has_long_slots:
            self.summing = SlotSumming(self.owner, len(ids))
            ascending, self.records = self.records, self.records[self.summing.order]
            self.owner = table.owner[self.records]
            self._places = np.full(len(table.keys) + 1, -1)
            self._places[self.records] = np.arange(len(self.records))
            places = self._places[ascending]
            self.by_host = {host: places[rows] for host, rows in self.by_host.items()}
        self.keys: Ints = table.keys[self.records]
        self.peer: Ints = self.keys & 0xFFFFFFFF

        sent = {}
        for host in sorted((set(self.by_host) | broadcast) - {table.node}):
            rows = self.by_host.get(host, self.records[:0])
            senders = np.arange(len(ids)) if host in broadcast else distinct(self.owner[rows])
            sent[host] = senders, rows
        self.frames = Packing(columns, ids, self.keys, sent).frames

    def place_of(self, keys: Ints) -> Ints:
        """Among the E links, or -1."""
        if self._places is None:
            return find(self.keys, keys)
        return self._places[find(self.table.keys, keys)]

    def serves(self, index: LinkIndex) -> bool:
        """Whether it has every link that is not cut, and few that are."""
        if index.table is not self.table:
            return False
        needed = index.state != CUT
        if (needed & self._left_out).any():
            return False
        return bool(np.count_nonzero(needed) >= len(self.records) * (1 - SWEEP_SHARE))
