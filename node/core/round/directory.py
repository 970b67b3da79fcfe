"""Which node hosts each agent that this one knows of."""

import numpy as np

from colme.protocol.arrays import Array, Bools, Ints, find, ids_from
from colme.protocol.control import Network
from colme.protocol.records import DIRECTORY_ENTRY, records_from

NOWHERE = -1


class Directory:
    def __init__(self, network: Network) -> None:
        self._entries = records_from(network.directory, DIRECTORY_ENTRY)
        self.agents: Ints = self._entries["agent"].astype(np.int64)
        self.hosts: Ints = self._entries["node"].astype(np.int64)
        self._evicted = np.array(network.evicted, np.int64)
        self.metrics: Ints = ids_from(network.metrics) if network.metrics else 0 * self.agents
        """Codes, which are all 0 unless nodes choose partners themselves."""

    def may_link(self, first: Ints, second: Ints) -> Bools:
        alike: Bools = self.metric_of(first) == self.metric_of(second)
        return alike & ~(np.isin(first, self._evicted) | np.isin(second, self._evicted))

    def metric_of(self, agents: Ints) -> Ints:
        """-1 for an unknown agent."""
        codes: Ints = np.append(self.metrics, -1)[find(self.agents, agents)]
        return codes

    def host_of(self, agents: Ints) -> Ints:
        places = find(self.agents, agents)
        return np.where(places >= 0, self.hosts[places], NOWHERE)

    def class_of(self, agents: Ints, *, changed: bool) -> Array:
        """The truth, for metrics and oracle runs."""
        classes = self._entries["class_after" if changed else "class_before"]
        return classes[find(self.agents, agents)]
