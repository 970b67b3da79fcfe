"""Samples that come before the coordinator has said what the run is."""

import logging
from collections import Counter, defaultdict

import numpy as np

from colme.estimate.samples import Samples
from colme.node.core.checkpoint import pack_checkpoint, unpack_checkpoint
from colme.node.core.shapes import readings
from colme.node.core.waiting import Waiting
from colme.protocol import limits
from colme.protocol.arrays import Floats

log = logging.getLogger(__name__)


class EarlySamples:
    """They wait as they came, and only sums are kept of those that do not fit in the limit.

    A flat list could be a batch or a vector, so it is kept both ways until the run decides.
    """

    def __init__(self, stored: bytes | None = None) -> None:
        self._by_width: defaultdict[int, dict[int, Waiting]] = defaultdict(dict)
        self._fitting: Counter[int] = Counter()
        self._numbers = 0
        self.deliveries = 0
        if stored:
            self._restore(stored)

    def add(self, agent: int, numbers: Floats) -> int:
        """Returns how many samples they are, as far as one can tell yet."""
        ways = readings(numbers)
        if self._numbers + numbers.size * len(ways) > limits.MAX_EARLY_NUMBERS:
            for agents in self._by_width.values():
                for waiting in agents.values():
                    waiting.sum_up()
            self._numbers = 0
        self.deliveries += 1
        for width, rows in ways.items():
            self._waiting(width, agent).add(rows)
            self._fitting[width] += 1
            self._numbers += rows.size
        return len(ways.get(self._likely_width, ways[min(ways)]))

    def _waiting(self, width: int, agent: int) -> Waiting:
        agents = self._by_width[width]
        if agent not in agents:
            agents[agent] = Waiting(width)
        return agents[agent]

    @property
    def _likely_width(self) -> int:
        return min(self._fitting, key=lambda width: (-self._fitting[width], width), default=1)

    def count_and_mean(self, agent: int) -> tuple[int, Floats]:
        """Of every sample, since only the run can say which are set aside."""
        waiting = self._by_width[self._likely_width].get(agent)
        return (waiting.all.count, waiting.all.samples.mean[0]) if waiting else (0, np.zeros(1))

    def hand_over(self, samples: Samples) -> dict[int, int]:
        """Add those that fit the run; returns how many each agent got."""
        width = samples.mean.shape[1]
        if unfit := self.deliveries - self._fitting[width]:
            log.warning(
                "dropped %d of the %d deliveries from before the start: the run's samples have "
                "%d coordinate(s); see the coordinator's --dimensions",
                *(unfit, self.deliveries, width),
            )
        for agent, waiting in self._by_width[width].items():
            waiting.hand_over(samples, agent)
        return {agent: waiting.all.count for agent, waiting in self._by_width[width].items()}

    def pack(self) -> bytes:
        groups = {
            f"{width} {agent}": waiting.save()
            for width, agents in self._by_width.items()
            for agent, waiting in agents.items()
        }
        fitting = np.array(list(self._fitting.items()), np.int64).reshape(-1, 2)
        tally = {"deliveries": np.array(self.deliveries), "fitting": fitting}
        return pack_checkpoint(groups | {"tally": tally})

    def _restore(self, stored: bytes) -> None:
        groups = dict(unpack_checkpoint(stored))
        tally = groups.pop("tally")
        self.deliveries = int(tally["deliveries"])
        self._fitting = Counter(dict(tally["fitting"].tolist()))
        for name, saved in groups.items():
            self._waiting(*map(int, name.split())).restore(saved)
            self._numbers += saved["rows"].size if "rows" in saved else 0
