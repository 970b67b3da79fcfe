"""Last round's messages from this node and others, and the inbox that shows them.

Each field has a board of rows: a row of zeros for links that are not heard, this node's rows, and
then each frame's.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from colme.estimate.summary import Summary
from colme.node.core.round.link_index import LinkIndex
from colme.node.core.round.messages.frames import SUMMARY, Column, FrameFormat
from colme.node.core.round.messages.routes import Routes
from colme.protocol.arrays import Array, Bools, Floats, Ints, find, ids_from, pair_keys, pairs_from
from colme.protocol.peer import Envelope, Frame


class FormerRoutes:
    """The agents and links that sent, where the node's rows have changed since."""

    def __init__(self, ids: Ints, keys: Ints) -> None:
        self.ids, self.keys = ids, keys
        self.place_of = partial(find, keys)


class Outbox(NamedTuple):
    """What this node's agents sent: rows for each column, and the links that they were for."""

    columns: Sequence[Array]
    routes: Routes | FormerRoutes | None

    def renumbered(self, formats: Sequence[Column], old: Ints, new: Ints) -> "Outbox":
        """The rows of the agents `old`, under the ascending numbers `new`."""
        if self.routes is None:
            return self
        ids, keys = self.routes.ids, self.routes.keys
        rows = find(ids, old)
        rows, new = rows[rows >= 0], new[rows >= 0]
        numbers = np.full(len(ids) + 1, -1)
        numbers[rows] = new
        # Only links within the node are read from here.
        sender, receiver = numbers[find(ids, keys >> 32)], numbers[find(ids, keys & 0xFFFFFFFF)]
        keys, links = pair_keys(sender, receiver), np.flatnonzero((sender >= 0) & (receiver >= 0))
        links = links[np.argsort(keys[links])]
        columns = zip(self.columns, formats, strict=True)
        kept = [values[links if column.per_link else rows] for values, column in columns]
        return Outbox(kept, FormerRoutes(new, keys[links]))


class Senders:
    """Whose rows the frames hold. Raises BadFrameError if one has the wrong shape."""

    def __init__(
        self, frame_format: FrameFormat, envelopes: Sequence[tuple[int, Envelope]]
    ) -> None:
        for host, envelope in envelopes:
            frame_format.check_shape(host, envelope)
        self.has_link_rows = any(frame_format.per_link.values())
        self._envelopes = envelopes

    def rows(self) -> list[tuple[int, Ints, Ints]]:
        """Each node, its agents, and the keys of its links."""
        return [
            (host, ids_from(envelope.agents), pair_keys(*pairs_from(envelope.links).T))
            for host, envelope in self._envelopes
        ]


class Mail:
    """The boards, from frames of the right shape. Raises BadFrameError for a value out of range."""

    def __init__(self, frame_format: FrameFormat, own: Outbox, frames: Mapping[int, Frame]) -> None:
        self.format = frame_format
        self.boards: dict[str, Array] = {}
        self.agent_bytes: dict[str, bytes] = {}
        """The boards that have a row for each agent, which are small enough to keep."""
        received = [frame.columns for frame in frames.values()]
        for column, ours, *theirs in zip(frame_format.columns, own.columns, *received, strict=True):
            data = column.board(ours, theirs)
            values = np.frombuffer(data, column.dtype)
            if theirs and not column.is_lawful(values[column.width + ours.size :]):
                frame_format.check_values(frames)
            self.boards[column.name] = values.reshape(-1, column.width)
            if not column.per_link:
                self.agent_bytes[column.name] = data

    @property
    def summary_rows(self) -> Floats:
        return self.boards[SUMMARY]

    @property
    def summaries(self) -> Summary:
        assert self.format.summary is not None
        return self.format.summary.unpack(self.boards[SUMMARY])


class BoardRows:
    """Each link's rows on the boards; 0 where nothing came."""

    def __init__(
        self, routes: Routes, sent_on: Routes | FormerRoutes | None, senders: Senders
    ) -> None:
        self.routes = routes
        self.near: Ints = (routes.owner + 1) * (sent_on is not None)
        """Of its own agent."""
        if isinstance(sent_on, FormerRoutes):
            self.near = find(sent_on.ids, routes.ids)[routes.owner] + 1
        self.far: Ints = np.zeros(len(routes.owner), np.int64)
        """Of the agent at its far end."""
        self.link: Ints = np.zeros(len(routes.owner), np.int64)
        """Of what that agent sent on this link."""
        table, directory = routes.table, routes.table.directory
        self.everyone: Ints = np.zeros(len(directory.agents) * routes.broadcasts, np.int64)
        """Of each agent in the run, where all hear all."""
        ours = [] if sent_on is None else [(table.node, sent_on.ids, sent_on.keys)]
        first_agent = first_link = 1
        for host, agents, keys in ours + senders.rows():
            if (mine := routes.by_host.get(host)) is not None:
                found = find(agents, routes.peer[mine])
                if senders.has_link_rows:
                    reverse = pair_keys(routes.peer[mine], routes.keys[mine] >> 32)
                    if sent_on is not None and host == table.node:
                        found_link = sent_on.place_of(reverse)
                    else:
                        found_link = find(keys, reverse)
                    found[found_link < 0] = -1
                    self.link[mine] = found_link + first_link
                self.far[mine] = (found + first_agent) * (found >= 0)
            if routes.broadcasts:
                theirs = np.flatnonzero(directory.hosts == host)
                found = find(agents, directory.agents[theirs])
                self.everyone[theirs] = (found + first_agent) * (found >= 0)
            first_agent += len(agents)
            first_link += len(keys)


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
    """See `Inbox` for what each part means. No read affects another."""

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
