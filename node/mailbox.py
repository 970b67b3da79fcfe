"""The inbox that algorithms read: last round's messages from this node and others, by link."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from colme.node.algorithms.base import Field, Summary
from colme.node.directory import Directory
from colme.node.frames import SUMMARY, Column, SummaryLayout, check_shape, check_values
from colme.node.links import LIVE, Links
from colme.node.routes import Routes
from colme.protocol import randomness
from colme.protocol.arrays import Array, Bools, Floats, Ints, find, ids_from, pair_keys, pairs_from
from colme.protocol.peer import Frame

# Past this many values, adding neighbours slot by slot beats gathering them all first.
LARGE_GATHER = 200_000


class Hearing:
    """Which links are heard. It lasts until a link, a quiet flag or a frame's layout changes."""

    def __init__(self, routes: Routes, live: Bools, heard: Bools, hosted: int) -> None:
        self._routes = routes
        self._hosted = hosted
        self.live = live
        self.heard = heard
        self.rows: dict[bool, Ints] = {}

    def count(self, weights: Array) -> Floats:
        return np.bincount(self._routes.owner, weights, self._hosted).astype(np.float64)

    @cached_property
    def degree(self) -> Floats:
        return self.count(self.heard)

    @cached_property
    def slots(self) -> tuple[Ints, list[Ints]]:
        """Agents by falling degree, and for each j the j-th heard link of those that have one."""
        links, degree = np.flatnonzero(self.heard), self.degree.astype(np.int64)
        order = np.argsort(-degree, kind="stable")
        first = (np.cumsum(degree) - degree)[order]
        having = [np.count_nonzero(degree > slot) for slot in range(degree.max())]
        return order, [links[first[:agents] + slot] for slot, agents in enumerate(having)]


class Mailbox:
    """Each field has a board of rows, and each link knows its row; row 0 is zeros."""

    def __init__(
        self, node: int, ids: Ints, links: Links, layout: SummaryLayout, fields: Sequence[Field]
    ) -> None:
        self._node = node
        self._ids = ids
        self._links = links
        self._layout = layout
        self.columns = [Column(field) for field in (layout.field, *fields)]
        self._per_link = {column.name: column.per_link for column in self.columns}
        self.outbox: list[Array] = [np.zeros((0, c.width), c.dtype) for c in self.columns]
        self._outbox_keys: Ints | None = None
        self._frame_layout: list[object] = []
        self._resolved = False
        self._hearing_key: object = None
        self._fingerprints: Floats = np.zeros(len(ids))
        self._fingerprinted: Hearing | None = None
        self._undisturbed = np.zeros(len(ids), bool)

    def set_network(self, directory: Directory, broadcast: set[int]) -> None:
        self._directory = directory
        self._broadcast = broadcast
        self._reroute()

    def _reroute(self) -> None:
        self.routes = Routes(self._node, self._ids, self._links, self.columns, self._broadcast)
        self.owner = self.routes.owner
        self.total = self.routes.total
        self._routed_revision = self._links.revision
        self._marks: Floats | None = None
        self._resolved = False

    def check(self, host: int, frame: Frame) -> None:
        check_shape(host, frame, self.columns)
        check_values({host: frame}, self.columns)

    def open(self, frames: Mapping[int, Frame]) -> None:
        """Lay out the boards. Raises BadFrameError before any agent has changed."""
        layout: list[object] = list(frames)
        received: list[bytes] = []
        for frame in frames.values():
            layout += frame.agents, frame.links, len(received)
            received += frame.columns
        layout += map(len, received)
        if layout != self._frame_layout:
            for host, frame in frames.items():
                check_shape(host, frame, self.columns)
            self._frame_layout, self._resolved = layout, False
        self._frames = frames
        self._boards: dict[str, Array] = {}
        for place, column in enumerate(self.columns):
            board, lawful = column.board(self.outbox[place], received[place :: len(self.columns)])
            if not lawful:
                check_values(frames, self.columns)
            self._boards[column.name] = board
        self.summary_rows: Floats = self._boards[SUMMARY]
        self.summaries = self._layout.unpack(self.summary_rows)

    def route(self) -> None:
        """Find each link's rows, once the round's announced changes are applied."""
        if self._links.revision != self._routed_revision:
            self._routed_revision = self._links.revision
            if self.routes.is_stale(self._links):
                self._reroute()
        if not self._resolved:
            self._resolve()

    def _resolve(self) -> None:
        routes = self.routes
        self.far_row: Ints = np.zeros(len(routes.owner), np.int64)
        """For each link, the board row of the agent at its far end."""
        self._link_row: Ints = np.zeros(len(routes.owner), np.int64)
        self._everyone_row: Ints = np.zeros(len(self._directory.agents), np.int64)
        has_outbox = self._outbox_keys is not None
        self.near_row: Ints = (routes.owner + 1) * has_outbox
        senders = [] if self._outbox_keys is None else [(self._node, self._ids, self._outbox_keys)]
        for host, frame in self._frames.items():
            senders.append((host, ids_from(frame.agents), pair_keys(*pairs_from(frame.links).T)))
        per_link = any(self._per_link.values())
        first_agent = first_link = 1
        for host, agents, keys in senders:
            if (mine := routes.by_host.get(host)) is not None:
                found = find(agents, routes.peer[mine])
                if per_link:
                    found_link = find(keys, routes.reverse_keys[mine])
                    found[found_link < 0] = -1
                    self._link_row[mine] = found_link + first_link
                self.far_row[mine] = (found + first_agent) * (found >= 0)
            if self._broadcast:
                theirs = np.flatnonzero(self._directory.hosts == host)
                found = find(agents, self._directory.agents[theirs])
                self._everyone_row[theirs] = (found + first_agent) * (found >= 0)
            first_agent += len(agents)
            first_link += len(keys)
        self._resolved = True
        self._hearing_key = None

    def listen(self, round_number: int) -> None:
        """Settle which links are heard, once the round's cuts are made."""
        self._round_number = round_number
        self._disturbed: Bools | None = None
        quiet = None if self._layout.quiet is None else self.summary_rows[:, self._layout.quiet]
        key = (self._links.revision, None if quiet is None else quiet.tobytes())
        if key != self._hearing_key:
            self._hearing_key = key
            live = self._links.state.take(self.routes.records) == LIVE
            self.heard: Bools = live & (self.far_row > 0)
            if quiet is not None:
                self.heard &= quiet.take(self.far_row) == 0
            self.hearing = Hearing(self.routes, live, self.heard, len(self._ids))

    def post(self, outbox: Mapping[str, Array], summary: Floats) -> None:
        self.outbox = [summary] + [
            np.ascontiguousarray(outbox[column.name], column.dtype) for column in self.columns[1:]
        ]
        if self._outbox_keys is not self.routes.keys:
            self._outbox_keys, self._resolved = self.routes.keys, False

    @property
    def degree(self) -> Floats:
        return self.hearing.degree

    @property
    def live_degree(self) -> Floats:
        return self.hearing.count(self.hearing.live)

    @property
    def disturbed(self) -> Bools:
        """Compares a fingerprint of the peers heard, since links move between rows."""
        if self._disturbed is None:
            self._disturbed = self._undisturbed
            if self._fingerprinted is not self.hearing:
                if self._marks is None:
                    hashes = randomness.mix(self.routes.peer.astype(np.uint64), 0)
                    self._marks = (hashes >> np.uint64(32)).astype(np.float64)
                # Nobody is heard in round 1, and that is no change of links.
                first = self._round_number == 1
                now = self.hearing.count(self._marks * (self.hearing.live if first else self.heard))
                self._disturbed = (now != self._fingerprints) & (not first)
                self._fingerprints = now
                self._fingerprinted = None if first else self.hearing
        return self._disturbed

    def _rows(self, name: str) -> Ints:
        per_link = self._per_link.get(name)
        if per_link is None:
            raise ValueError(f"no field is named {name!r}; fields() must declare it")
        rows = self.hearing.rows.get(per_link)
        if rows is None:
            rows = (self._link_row if per_link else self.far_row) * self.heard
            self.hearing.rows[per_link] = rows
        return rows

    def received(self, name: str) -> Array:
        rows = self._rows(name)
        return self._boards[name].take(rows, axis=0)

    def received_total(self, name: str) -> Array:
        rows, board = self._rows(name), self._boards[name]
        if len(rows) * board.shape[1] < LARGE_GATHER:
            return self.total(self.received(name))
        order, slots = self.hearing.slots
        sums = np.zeros((len(order), board.shape[1]))
        # Blocks of agents keep the running sums in the cache.
        block = max(1, LARGE_GATHER // 8 // board.shape[1])
        for start in range(0, len(order), block):
            for links in slots:
                part = rows.take(links[start : start + block])
                sums[start : start + len(part)] += board.take(part, axis=0)
        return sums.take(np.argsort(order), axis=0)

    def neighbours(self) -> Summary:
        return self._layout.unpack(self.received(SUMMARY))

    def everyone(self) -> tuple[Summary, Bools]:
        rows = self.summary_rows.take(self._everyone_row, axis=0)
        return self._layout.unpack(rows), self._everyone_row > 0
