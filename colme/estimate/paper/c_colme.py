"""C-ColME: consensus with the neighbours, pulled towards the agent's own mean."""

from collections.abc import Sequence

import numpy as np

from colme.estimate.algorithm import Algorithm, Field, Inbox, Step, Summary, pooled_mean
from colme.estimate.paper.robust import Guard
from colme.protocol import limits
from colme.protocol.arrays import Array, Bools, Floats
from colme.protocol.traits import Traits

# With --robust. A lie that is remembered for ever adds up, however small it is in each round.
LONGEST_MEMORY = 0.95


class CColme(Algorithm):
    traits = Traits(uses=frozenset({"alpha"}))
    defends_itself = True

    # Once links settle, so do these, and they are most of a round's work.
    _weights: Floats | None = None
    _told: Floats
    _stepped = -1

    @property
    def _weighted(self) -> bool:
        """Where counts differ by design, agents mix (sum, count) and divide."""
        return self.setup.settings.schedule.live or self.setup.settings.links.drift

    @property
    def takes_links_in_any_order(self) -> bool:
        """The defence relies on their order, and so may a subclass."""
        return type(self) is CColme and not self.setup.settings.links.robust

    def fields(self) -> Sequence[Field]:
        dimensions = self.setup.settings.dimensions
        largest = limits.MAX_MEAN * (limits.MAX_COUNT if self._weighted else 1)
        low = [-largest] * dimensions + [0.0] * self._weighted
        high = [largest] * dimensions + [limits.MAX_COUNT] * self._weighted
        counts = [dimensions] * self._weighted
        return [
            Field("value", len(low), low, high, counts=counts, sums=self._weighted),
            Field("degree", 1, 0, limits.MAX_AGENTS),
            Field("restart", 1, 0, limits.MAX_ROUNDS),
        ]

    def initial_state(self) -> dict[str, Array]:
        hosted = len(self.setup.ids)
        state = {part.name: np.zeros((hosted, part.width)) for part in self.fields()}
        return state | {"started": np.zeros((hosted, 1), bool)}

    def step(self, round_number: int, own: Summary, inbox: Inbox) -> Step:
        state = self.state
        if round_number != self._stepped + 1:
            self._weights = None
        self._stepped, is_first = round_number, self._weights is None
        target = own.totals() if self._weighted else own.mean
        previous = state["value"]
        if not state["started"].all():
            previous = np.where(state["started"], previous, target)
            state["started"][:] = True

        heard = inbox.degree[:, None]
        restart = self._restart(round_number, inbox, is_first)
        alpha = self._alpha(round_number, restart) * (heard > 0)
        pull = inbox.received("value")
        if self.setup.settings.links.robust:
            self._defend(own, inbox, pull, previous, 1 - alpha)
        pull -= inbox.spread(previous)
        pull *= self._link_weights(inbox)
        mixed = previous + inbox.total(pull)

        value = (1 - alpha) * target + alpha * mixed
        if self._weighted:
            np.maximum(value[:, -1], 0.0, out=value[:, -1])
        degree = inbox.live_degree[:, None] if round_number == 1 else heard
        outbox = {"value": value, "degree": degree, "restart": restart}
        state.update({name: rows.copy() for name, rows in outbox.items()})
        return Step(pooled_mean(value) if self._weighted else value, outbox)

    def _defend(
        self, own: Summary, inbox: Inbox, told: Floats, previous: Floats, leak: Floats
    ) -> None:
        """Clip the values in `told`, in place."""
        guard, rows = Guard(self.setup.settings, own, inbox), told[:, None]
        if self._weighted:
            usual = np.nan_to_num(pooled_mean(previous))
            self.suspect_links = guard.totals(rows, usual, leak)
        else:
            counts = np.maximum(own.count, 1).take(inbox.owner)[:, None]
            self.suspect_links = guard.suspects(rows, counts)
            guard.clip(rows, counts, previous, leak)

    def _link_weights(self, inbox: Inbox) -> Floats:
        if inbox.is_new("degree") or self._weights is None:
            # A link that returns can leave an agent with more links than it told of. Counting
            # them keeps its weights from adding up to over 1.
            own = np.maximum(self.state["degree"], inbox.degree[:, None])
            # 1 / (1 + the larger degree), with a division for each agent and not for each link.
            degrees, rows = inbox.board("degree")
            weights = inbox.spread(1 / (1 + own))
            np.minimum(weights, (1 / (1 + degrees)).take(rows, axis=0), out=weights)
            weights[np.flatnonzero(~inbox.heard)] = 0.0
            self._weights = weights
        return self._weights

    def _restart(self, round_number: int, inbox: Inbox, is_first: bool) -> Floats:
        """The round c of the latest change of links that each agent has heard of."""
        if self.setup.settings.links.robust:
            # One liar could restart everybody in every round, and a short memory needs no restart.
            self._told = self.state["restart"]
        elif is_first or inbox.is_new("restart"):
            self._told = inbox.largest(inbox.received("restart"))
        latest: Floats = np.maximum(self.state["restart"], self._told)
        latest[inbox.disturbed] = round_number - 1
        return np.minimum(latest, round_number - 1)

    def forget(self, agents: Bools) -> None:
        super().forget(agents)
        self._weights = None

    def _alpha(self, round_number: int, restart: Floats) -> Floats | float:
        alpha = self.setup.settings.links.alpha
        if not isinstance(alpha, str):
            return alpha
        age = round_number - restart if alpha == "restart" else round_number
        share = age / (age + 1)
        return np.minimum(share, LONGEST_MEMORY) if self.setup.settings.links.robust else share
