"""A node's agents in a live run of a family, where the node gossips for them all.

The coordinator links one agent of each node, and such a link stands for the two nodes.
"""

import math
from collections.abc import Mapping

import numpy as np

from colme.estimate.node_pipeline import NodePipeline, Table
from colme.estimate.summary import Summary
from colme.node.core.round.agents import Agents
from colme.protocol.arrays import Ints, pair_keys
from colme.protocol.control import Network
from colme.protocol.errors import ProtocolError
from colme.protocol.peer import Frame, News


class Gateway(Agents):
    pipeline_kind = NodePipeline
    pipeline: NodePipeline
    tables: Mapping[int, Table] = {}
    """What the next round hears, by node."""
    news: Mapping[str, bytes] = {}
    """What the last round had to say."""
    _clipped: Ints = np.zeros(0, np.int64)

    def set_network(self, network: Network) -> None:
        super().set_network(network)
        self._most = {info.node: info.most_agents or math.inf for info in network.nodes}
        self.pipeline.evict(np.isin(self.ids, network.evicted))

    def step(self, round_number: int, frames: Mapping[int, Frame]) -> Summary:
        self.round = round_number
        if (drifted := self.pipeline.take_drifted(round_number)) is not None:
            self._start_afresh("drift", drifted, round_number)
        tables = [(table, self._most[host]) for host, table in self.tables.items()]
        self.news, liars, reported = self.pipeline.exchange(round_number, tables)
        table, hosts = self.links.index.table, [*self.tables]
        self._clipped = table.keys[[table.rows_by_host[hosts[liar]][0] for liar in liars]]
        self.suspicion.note(self._clipped)
        return reported

    @property
    def is_restless(self) -> bool:
        """A false message stands until the next, so it takes rounds to name its sender."""
        if self.pipeline.is_restless or not len(self.suspicion.records):
            return self.pipeline.is_restless
        return not np.array_equal(pair_keys(*self.suspicion.named().T), np.sort(self._clipped))

    def live_degree(self) -> Ints:
        return self.pipeline.live_degree()

    def silent_links(self) -> Ints:
        table = self.links.index.table
        silent = [rows[0] for host, rows in table.rows_by_host.items() if host not in self.tables]
        return table.pairs(np.array(silent, np.int64))

    def records_of(self, news: News) -> dict[str, bytes | None]:
        """None for a metric that is spoken of no more. Raises ProtocolError."""
        size = self.pipeline.record.itemsize
        if len(news.records) != size * len(news.metrics):
            raise ProtocolError(
                f"news of {len(news.metrics)} metrics has {len(news.records)} bytes, where each "
                f"needs {size}"
            )
        records = np.frombuffer(news.records, self.pipeline.record)
        for column in self.format.fields:
            if not column.is_lawful(records[column.name].ravel()):
                raise ProtocolError(f"{column.name!r} holds NaN or a value out of range")
        return {
            name: news.records[row * size : (row + 1) * size] if mass else None
            for row, (name, mass) in enumerate(zip(news.metrics, records["mass"], strict=True))
        }
