"""B-ColME: pass tables of (sum, count) along, a row for each hop."""

from collections.abc import Sequence

import numpy as np

from colme.estimate.algorithm import Algorithm, Field, Inbox, Step, Summary, pooled_mean
from colme.estimate.paper.robust import Guard
from colme.protocol import limits
from colme.protocol.arrays import Floats
from colme.protocol.traits import Traits


class BColme(Algorithm):
    traits = Traits(uses=frozenset({"depth"}))
    defends_itself = True

    @property
    def takes_links_in_any_order(self) -> bool:
        """The defence relies on their order, and so may a subclass."""
        return type(self) is BColme and not self.setup.settings.links.robust

    def fields(self) -> Sequence[Field]:
        settings = self.setup.settings
        low: list[float] = []
        high: list[float] = []
        for hop in range(settings.method.depth):
            # Bounds grow with the hop, so that relaying lawful tables gives a lawful table.
            count = limits.MAX_COUNT * float(2 * limits.MAX_AGENTS) ** hop
            total = count * limits.MAX_MEAN
            low += [-total] * settings.dimensions + [0.0]
            high += [total] * settings.dimensions + [count]
        counts = range(settings.dimensions, len(low), settings.dimensions + 1)
        return [Field("table", len(low), low, high, per="link", counts=counts, sums=True)]

    def step(self, round_number: int, own: Summary, inbox: Inbox) -> Step:
        row = own.mean.shape[1] + 1
        received = inbox.received("table")
        if self.setup.settings.links.robust:
            self._defend(round_number, own, inbox, received)
        rows = np.concatenate((own.totals(), inbox.total(received)), axis=1)
        # With agents along the last axis, NumPy adds the hops up ten times faster.
        estimate = pooled_mean(np.add.reduce(rows.T.copy().reshape(-1, row, len(rows))).T)

        # A neighbour gets everyone's rows, one hop further down, less its own. On flat arrays
        # that is one subtraction, once the last row, which is not passed on, is out of the way.
        tables = inbox.spread(rows[:, :-row])
        # With each hop as one item, NumPy clears the last in one pass.
        received.view(f"S{row * received.itemsize}")[:, -1] = b""
        tables.reshape(-1)[row:] -= received.reshape(-1)[:-row]
        return Step(estimate, {"table": tables})

    def _defend(self, round_number: int, own: Summary, inbox: Inbox, tables: Floats) -> None:
        """Clip the tables in place."""
        settings = self.setup.settings
        hops = tables.reshape(len(tables), settings.method.depth, settings.dimensions + 1)
        # An experiment gives an agent one sample a round.
        boasting = np.flatnonzero(
            hops[:, 0, -1] > (np.inf if settings.schedule.live else round_number)
        )
        false = Guard(settings, own, inbox).totals(hops, own.mean, np.ones((len(own.count), 1)))
        self.suspect_links = np.union1d(boasting, false)
