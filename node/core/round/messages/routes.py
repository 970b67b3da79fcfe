"""The links in use, and which rows of the outbox go to which node."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgpack
import numpy as np

from colme.node.core.round.link_index import CUT, LinkIndex
from colme.node.core.round.messages.frames import Column
from colme.node.core.round.messages.summing import SlotSumming, Summing
from colme.protocol.arrays import (
    ID,
    Array,
    Bools,
    Ints,
    distinct,
    find,
    pairs_of,
    rows_by_value,
    to_column,
)

# Cut links are swept out in bulk, once they are this share of the rows.
SWEEP_SHARE = 0.08


class Share(NamedTuple):
    """What one node gets of the outbox."""

    rows: tuple[Ints, Ints]
    """Of a field for each agent, and of one for each link."""
    agents: bytes
    links: bytes


NO_ROWS: Ints = np.zeros(0, np.int64)
NO_SHARE = Share((NO_ROWS, NO_ROWS), b"", b"")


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

        self._per_link = [column.per_link for column in columns]
        self._packer = msgpack.Packer()
        self._shares: dict[int, Share] = {}
        for host in sorted((set(self.by_host) | broadcast) - {table.node}):
            rows = self.by_host.get(host, NO_ROWS)
            senders = np.arange(len(ids)) if host in broadcast else distinct(self.owner[rows])
            rows = rows if any(self._per_link) else NO_ROWS
            pairs = to_column(pairs_of(self.keys[rows]), ID)
            self._shares[host] = Share((senders, rows), to_column(ids[senders], ID), pairs)

    def frames(
        self, round_number: int, outbox: Sequence[Array], hosts: Iterable[int]
    ) -> list[tuple[int, bytes]]:
        """Encoded straight from the arrays: what we made ourselves needs no validation."""
        frames = []
        for host in hosts:
            rows, agents, links = self._shares.get(host, NO_SHARE)
            columns = [
                values.take(rows[per_link], axis=0).data
                for values, per_link in zip(outbox, self._per_link, strict=True)
            ]
            frame = {"type": "frame", "round": round_number, "agents": agents, "links": links}
            frames.append((host, self._packer.pack(frame | {"columns": columns})))
        return frames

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
