"""The one door through which live samples reach a node's agents."""

import logging
from collections.abc import Mapping

import numpy as np

from colme.node.core.boundary import NodeSetup
from colme.node.core.early import EarlySamples
from colme.node.core.engine import Engine
from colme.node.core.round.agents import Agents
from colme.node.core.series.arrivals import Arrivals, add_batches
from colme.node.core.series.carrying import Move
from colme.node.core.series.catalogue import Catalogue
from colme.node.core.series.journal import Journal
from colme.node.core.shapes import readings, wrong_width
from colme.protocol.arrays import FLOAT, Floats, to_column
from colme.protocol.errors import ColmeError, InputError
from colme.protocol.series import Key

log = logging.getLogger(__name__)

# So many numbers may wait for a round. More are added at once, in new rows if need be.
MAX_WAITING_NUMBERS = 2**20


class Intake:
    """Samples count at once, also before the node is part of a run."""

    counted: Floats
    """How many samples of each agent the last round saw."""

    def __init__(self, setup: NodeSetup, stored: Mapping[str, bytes]) -> None:
        counts = stored.get("received")
        self.received = np.frombuffer(counts, FLOAT).copy() if counts else np.zeros(setup.hosted)
        if (held := len(self.received)) != setup.hosted and not setup.is_gateway:
            raise InputError(f"--state {setup.folder} holds {held} agents; pass --agents {held}")
        # The first release kept no times, so they are unknown for the samples that it took.
        self._sampled_at = np.where(self.received > 0, np.nan, -np.inf)
        if times := stored.get("sampled_at"):
            self._sampled_at = np.frombuffer(times, FLOAT).copy()
        self._arrived_at: dict[Key, float] = {}
        """Of the newest sample that waits."""
        self.early = EarlySamples(stored.get("early"))
        self.in_experiment = False
        self.catalogue = Catalogue()
        self.journal, self.waiting = Journal(stored), Arrivals()
        """What waits has been taken, and is in no row yet."""
        for key, rows, at in self.journal.read(stored):
            self._arrived_at[key] = at
            self.waiting.add(key, rows)
            self.catalogue.admit([key])
        self._setup = setup
        self._agents: Agents | None = None
        self._is_settled = False

    def attach(self, engine: Engine, move: Move | None) -> bool:
        """Returns whether `parts` have changed."""
        agents, is_live = engine.agents, engine.schedule.is_live
        self._agents, self.in_experiment = agents, not is_live
        self.counted = agents.samples.count
        if move:
            self.received = move.carry(self.received)
            self._sampled_at = move.carry(self._sampled_at, fill=-np.inf)
        elif len(self.received) != len(agents.ids):
            self.received = np.zeros(len(agents.ids))
            self._sampled_at = np.full(len(agents.ids), -np.inf)
        if self._setup.is_gateway:
            self.catalogue = Catalogue(engine.assignment.series)
            self.catalogue.admit(self.waiting.batches)
        self._is_settled = False
        if not self.early.deliveries:
            return bool(move or self._setup.is_gateway or self.waiting.batches)
        if is_live and agents.model:
            log.warning("dropped the samples from before the start: a model needs whole rows")
        elif is_live:
            for agent, count in self.early.hand_over(agents.samples).items():
                self.received[agent] += count
        else:
            log.warning("dropped the samples from before the start: this run brings its own")
        self.early = EarlySamples()
        return True

    @property
    def is_crowded(self) -> bool:
        return self.waiting.numbers > MAX_WAITING_NUMBERS

    def take(self, batches: Mapping[Key, Floats], now: float) -> int:
        """All of them or none. Returns how many samples they were."""
        if self.in_experiment:
            raise InputError("this run brings its own samples; start the coordinator with --live")
        batches = {key: numbers for key, numbers in batches.items() if numbers.size}
        at = self._setup.epoch + now
        if self._agents is None:
            if self._setup.is_gateway:
                raise ColmeError("the gateway is still looking for its coordinator; try again")
            early = {key: numbers for key, numbers in batches.items() if isinstance(key, int)}
            taken = sum(self.early.add(row, numbers) for row, numbers in early.items())
            self._sampled_at[list(early)] = at
            return taken
        dimensions = self._agents.settings.sample_width
        shaped = {key: _as_rows(numbers, dimensions) for key, numbers in batches.items()}
        self.catalogue.admit(shaped)
        for key, rows in shaped.items():
            self.waiting.add(key, rows)
            self._arrived_at[key] = at
            if self._setup.folder:
                self.journal.add(key, rows, at)
        self._is_settled = False
        return sum(map(len, shaped.values()))

    def settle(self) -> None:
        """Add what waits to the rows that there are."""
        if self._is_settled or self._agents is None:
            return
        batches = {}
        for key, values in self.waiting.take().items():
            if (row := self.catalogue.row_of(key)) is None:
                self.waiting.add(key, values)
            else:
                batches[row] = values
                self.received[row] += len(values)
                self._sampled_at[row] = self._arrived_at.pop(key)
        add_batches(self._agents, batches)
        self._is_settled = True

    def ages(self, now: float) -> Floats:
        """Seconds since each row's last sample: ∞ before the first, and NaN if unknown."""
        return np.maximum(self._setup.epoch + now - self._sampled_at, 0)

    def parts(self) -> dict[str, bytes | None]:
        """To go with a checkpoint that is made after this."""
        self.settle()
        early = self.early.pack() if self.early.deliveries else b""
        pages = self.journal.start_again(
            (k, self.waiting.of(k), self._arrived_at[k]) for k in self.waiting.batches
        )
        return pages | {
            "early": early,
            "received": to_column(self.received),
            "sampled_at": to_column(self._sampled_at),
        }


def _as_rows(numbers: Floats, dimensions: int) -> Floats:
    rows = readings(numbers).get(dimensions)
    if rows is None:
        raise wrong_width(np.atleast_1d(numbers).shape[-1], dimensions)
    return rows
