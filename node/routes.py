"""Which rows of the outbox go to which node."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from colme.node.frames import Column
from colme.node.links import CUT, Links
from colme.protocol.arrays import ID, Array, Floats, Ints, pair_keys, to_column
from colme.protocol.peer import Frame

# Cut links are swept out in bulk, once they are this share of the rows.
SWEEP_SHARE = 0.08


class Route(NamedTuple):
    agents: bytes
    links: bytes
    agent_rows: slice
    link_rows: slice


class Routes:
    """The E links that algorithms see: all that were not cut when this was built."""

    def __init__(
        self, node: int, ids: Ints, links: Links, columns: Sequence[Column], broadcast: set[int]
    ) -> None:
        self._columns = columns
        self._hosted = len(ids)
        self._layout = links.layout
        self.records: Ints = np.flatnonzero(links.state != CUT)
        self.owner: Ints = links.owner[self.records]
        self.peer: Ints = links.peer[self.records]
        self.host: Ints = links.host[self.records]
        self.keys: Ints = links.keys[self.records]
        self.reverse_keys = pair_keys(self.peer, links.agent[self.records])
        self._cells: dict[int, Ints] = {}

        per_link = any(column.per_link for column in columns)
        order = np.argsort(self.host, kind="stable")
        hosts, starts = np.unique(self.host[order], return_index=True)
        self.by_host = dict(zip(hosts.tolist(), np.split(order, starts[1:]), strict=False))
        self._routes: dict[int, Route] = {}
        agent_rows: list[Ints] = [order[:0]]
        link_rows: list[Ints] = [order[:0]]
        agents_so_far = links_so_far = 0
        for host in sorted((set(self.by_host) | broadcast) - {node}):
            rows = self.by_host.get(host, order[:0])
            senders = np.arange(len(ids)) if host in broadcast else np.unique(self.owner[rows])
            rows = rows if per_link else rows[:0]
            self._routes[host] = Route(
                to_column(ids[senders], ID),
                to_column(np.stack((ids[self.owner[rows]], self.peer[rows]), axis=1), ID),
                slice(agents_so_far, agents_so_far := agents_so_far + len(senders)),
                slice(links_so_far, links_so_far := links_so_far + len(rows)),
            )
            agent_rows.append(senders)
            link_rows.append(rows)
        self._agent_rows, self._link_rows = np.concatenate(agent_rows), np.concatenate(link_rows)

    def is_stale(self, links: Links) -> bool:
        if links.layout != self._layout:
            return True
        return bool(np.count_nonzero(links.state != CUT) < len(self.records) * (1 - SWEEP_SHARE))

    def frames(
        self, round_number: int, outbox: Sequence[Array], hosts: set[int]
    ) -> Iterator[tuple[int, Frame]]:
        ordered = [
            (rows.take(self._link_rows if column.per_link else self._agent_rows, axis=0), column)
            for rows, column in zip(outbox, self._columns, strict=True)
        ]
        for host in hosts:
            agents, links, agent_rows, link_rows = self._routes.get(host, NO_ROUTE)
            parts = [
                rows[link_rows if column.per_link else agent_rows].tobytes()
                for rows, column in ordered
            ]
            yield host, Frame(round=round_number, agents=agents, links=links, columns=parts)

    def total(self, values: Floats) -> Floats:
        """Adds in order of peer, one by one, so every placement rounds alike."""
        width = values.shape[1]
        cells = self._cells.get(width)
        if cells is None:
            cells = self._cells[width] = (self.owner[:, None] * width + np.arange(width)).ravel()
        sums = np.bincount(cells, values.reshape(-1), self._hosted * width)
        return sums.reshape(-1, width).astype(np.float64, copy=False)


NO_ROUTE = Route(b"", b"", slice(0), slice(0))
