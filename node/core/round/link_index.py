"""A node's links at one moment. These values are replaced when links change, never altered."""

from functools import cached_property

import numpy as np

from colme.node.core.round.directory import Directory
from colme.protocol.arrays import Array, Bools, Ints, find, rows_by_value

CUT, LIVE, TRIAL, JOINING = range(4)
"""A JOINING link sends for one round before it is heard, so that both ends start together."""


class LinkTable:
    """The two ends of each link, in order of (own agent, peer)."""

    def __init__(self, node: int, ids: Ints, keys: Ints, directory: Directory) -> None:
        self.node = node
        self.ids = ids
        self.directory = directory
        self.keys = keys
        self.agent: Ints = keys >> 32
        self.peer: Ints = keys & 0xFFFFFFFF
        self.owner: Ints = find(ids, self.agent)
        self.host: Ints = directory.host_of(self.peer)

    @cached_property
    def rows_by_host(self) -> dict[int, Ints]:
        """For the other nodes."""
        return {host: rows for host, rows in rows_by_value(self.host).items() if host != self.node}

    def pairs(self, rows: Ints | Bools) -> Ints:
        return np.stack((self.agent[rows], self.peer[rows]), axis=1)


class LinkIndex:
    """A table, and the state of each of its links."""

    def __init__(self, table: LinkTable, state: Array) -> None:
        self.table = table
        self.state = state

    @cached_property
    def live(self) -> Bools:
        live: Bools = self.state == LIVE
        return live

    @cached_property
    def live_degree(self) -> Ints:
        return np.bincount(self.table.owner[self.live], minlength=len(self.table.ids))
