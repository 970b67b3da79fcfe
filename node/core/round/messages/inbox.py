"""The inbox that algorithms read. Reading it changes nothing, so no read affects another."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from colme.estimate.summary import Summary
from colme.node.core.round.link_index import LinkIndex
from colme.node.core.round.messages.frames import SUMMARY
from colme.node.core.round.messages.mail import BoardRows, Mail
from colme.protocol.arrays import Array, Bools, Floats, Ints, find


class HeardLinks:
    """Which of the routed links are live, and which of those have a message to use."""

    def __init__(self, index: LinkIndex, rows: BoardRows, quiet: bytes | None) -> None:
        """`quiet` has a flag for each row of the summaries."""
        self.rows = rows
        self.routes = rows.routes
        self.live: Bools = index.live.take(self.routes.records)
        self.heard: Bools = self.live & (rows.far > 0)
        if quiet is not None:
            self.heard &= np.frombuffer(quiet).take(rows.far) == 0

    def count(self, links: Bools) -> Floats:
        """By agent."""
        return self._count_without(np.flatnonzero(~links))

    def _count_without(self, others: Ints) -> Floats:
        """They are mostly few."""
        degree, owners = self.routes.summing.degree, self.routes.owner.take(others)
        return np.subtract(degree, np.bincount(owners, minlength=len(degree)), dtype=np.float64)

    @cached_property
    def _unheard(self) -> Ints:
        return np.flatnonzero(~self.heard)

    @cached_property
    def degree(self) -> Floats:
        return self._count_without(self._unheard)

    @cached_property
    def agent_rows(self) -> Ints:
        return self._if_heard(self.rows.far)

    @cached_property
    def link_rows(self) -> Ints:
        return self._if_heard(self.rows.link)

    def _if_heard(self, rows: Ints) -> Ints:
        rows = rows.copy()
        rows[self._unheard] = 0
        return rows


class LastRound(NamedTuple):
    """As much of an inbox as the next one is compared with."""

    links: HeardLinks
    expected: Bools
    agent_bytes: dict[str, bytes]


class RoundInbox:
    """See `Inbox` for what each part means."""

    def __init__(
        self, round_number: int, mail: Mail, links: HeardLinks, before: LastRound | None
    ) -> None:
        self._is_first = round_number == 1
        self._mail = mail
        self._links = links
        self._before = before
        self.owner = links.routes.owner
        summing = links.routes.summing
        self.total, self.largest, self.spread = summing.total, summing.largest, summing.spread

    def as_last_round(self) -> LastRound:
        # Nobody is heard in round 1, and that is no change of links.
        expected = self._links.live if self._is_first else self._links.heard
        return LastRound(self._links, expected, self._mail.agent_bytes)

    @property
    def peer(self) -> Ints:
        return self._links.routes.peer.copy()

    @property
    def heard(self) -> Bools:
        return self._links.heard.copy()

    @property
    def degree(self) -> Floats:
        return self._links.degree.copy()

    @property
    def live_degree(self) -> Floats:
        return self._links.count(self._links.live)

    @property
    def disturbed(self) -> Bools:
        before, heard, routes = self._before, self._links.heard, self._links.routes
        disturbed = np.zeros(len(routes.table.ids), bool)
        if self._is_first or (before and before.expected is heard):
            return disturbed
        if before is None:
            changed = routes.keys[heard]
        elif before.links.routes is routes:
            changed = routes.keys.compress(heard != before.expected)
        else:
            earlier = before.links.routes.keys[before.expected]
            changed = np.setxor1d(routes.keys[heard], earlier, assume_unique=True)
        disturbed[find(routes.table.ids, changed >> 32)] = True
        return disturbed

    def is_new(self, name: str) -> bool:
        before = self._before
        if self._is_per_link(name) or before is None or before.links is not self._links:
            return True
        return before.agent_bytes[name] != self._mail.agent_bytes[name]

    def _is_per_link(self, name: str) -> bool:
        per_link = self._mail.format.per_link.get(name)
        if per_link is None:
            raise ValueError(f"no field is named {name!r}; fields() must declare it")
        return per_link

    def _rows(self, name: str) -> Ints:
        return self._links.link_rows if self._is_per_link(name) else self._links.agent_rows

    def received(self, name: str) -> Array:
        rows = self._rows(name)
        return self._mail.boards[name].take(rows, axis=0)

    def board(self, name: str) -> tuple[Array, Ints]:
        rows = self._rows(name).view()
        rows.flags.writeable = False
        return self._mail.boards[name], rows

    def received_total(self, name: str) -> Array:
        rows = self._rows(name)
        return self.total(self._mail.boards[name], rows)

    def neighbours(self) -> Summary:
        return self._summaries(self._links.agent_rows)

    def everyone(self) -> tuple[Summary, Bools]:
        rows = self._links.rows.everyone
        return self._summaries(rows), rows > 0

    def _summaries(self, rows: Ints) -> Summary:
        layout = self._mail.format.summary
        if layout is None:
            raise ValueError("agents send no count and mean, since traits.sends_summary is false")
        return layout.unpack(self._mail.boards[SUMMARY].take(rows, axis=0))
