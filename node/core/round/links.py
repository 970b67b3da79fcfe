"""The links of a node's agents, and how their two ends come to agree on them.

Each change gives a link a higher version, odd for cut and even for live. The higher version
wins, so announcements may be repeated, lost until the next handshake, or cross on the wire.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from colme.node.core.round.directory import Directory
from colme.node.core.round.events import EventLog
from colme.node.core.round.link_index import CUT, JOINING, LIVE, TRIAL, LinkIndex, LinkTable
from colme.protocol.arrays import Array, Bools, Ints, find, pair_keys
from colme.protocol.records import LINK_CHANGE, records
from colme.protocol.traits import Traits
from colme.settings.experiment import Settings

UNDECIDED = 1
"""The version of an unassigned pair that neither end has admitted or cut."""

TRIAL_EVERY_ROUNDS = 10
# A fault can make an agent give one place away twice; a peer that claims more is refused.
MOST_FOUND_A_PLACE = 2

RECORD = np.dtype(
    [("key", "<i8"), ("version", "<i8"), ("trial", "<i4"), ("state", "i1"), ("assigned", "?")]
)


@dataclass(frozen=True)
class LinkPolicy:
    """What may happen to links in a run."""

    hears_everyone: bool
    cuts: bool
    rewires: bool
    revives: bool
    """An agent that starts afresh gets its cut links back. Rewiring finds it new ones instead."""
    quiet_rule: bool
    """An agent with far fewer samples than its neighbours only listens."""
    waits_on_cut_links: bool
    """A cut link can come back, so in lockstep its two nodes must stay in step."""

    @classmethod
    def of(cls, settings: Settings, traits: Traits, *, lockstep: bool) -> "LinkPolicy":
        cuts = traits.cuts and traits.topology == "graph"
        return cls(
            hears_everyone=traits.topology == "everyone",
            cuts=cuts,
            rewires=settings.links.rewire,
            revives=cuts and not settings.links.rewire,
            quiet_rule=cuts and (settings.links.drift or not lockstep),
            waits_on_cut_links=lockstep and settings.links.drift and not settings.links.rewire,
        )


class Pending(NamedTuple):
    """Changes that a node announced, which apply once `after_round` is over."""

    after_round: int
    host: int
    changes: Array


class Links:
    """One record for each own agent and peer. Others read the `index`."""

    index: LinkIndex

    def __init__(self, node: int, ids: Ints, events: EventLog, settings: Settings) -> None:
        self._node = node
        self._ids = ids
        self._events = events
        self._rewire = settings.links.rewire
        self._most_found = MOST_FOUND_A_PLACE * settings.method.degree
        self._pending: list[Pending] = []
        self._announcements: dict[int, list[Array]] = {}
        self._joining = False
        self.newly_cut: list[Ints] = []
        """Rows of (agent, peer), until the metrics take them."""
        self.records = np.zeros(0, RECORD)

    @property
    def _table(self) -> LinkTable:
        return self.index.table

    @property
    def _state(self) -> Array:
        return self.index.state

    def _replace(self, kept: Array) -> None:
        known = np.flatnonzero(find(self._directory.agents, kept["key"] & 0xFFFFFFFF) >= 0)
        self.records = kept.take(known[np.argsort(kept["key"][known], kind="stable")])
        table = LinkTable(self._node, self._ids, self.records["key"].copy(), self._directory)
        self.index = LinkIndex(table, self.records["state"].copy())

    def assign(self, directory: Directory, pairs: Ints) -> None:
        """Take the coordinator's neighbour lists, keeping what is known of old links."""
        self._directory = directory
        keys = np.sort(pair_keys(pairs[:, 0], pairs[:, 1]))
        added, old = np.zeros(len(keys), RECORD), self.records
        added["key"], added["state"], added["assigned"] = keys, LIVE, True
        if not len(old):
            self._replace(added)
            return
        # A trial that came to nothing is no evidence against a pair that is now assigned.
        only_tried = ~old["assigned"] & (old["version"] == UNDECIDED)
        old = old.compress(~only_tried | (find(keys, old["key"]) < 0))
        still_assigned = find(keys, old["key"]) >= 0
        known = find(old["key"], keys) >= 0
        found = ~old["assigned"] & directory.may_link(old["key"] >> 32, old["key"] & 0xFFFFFFFF)
        kept = old.compress(still_assigned | found)
        kept["assigned"] = find(keys, kept["key"]) >= 0
        self._replace(np.concatenate((kept, added[~known])))

    def restore(self, saved: Array) -> None:
        self._replace(saved)
        self._joining = True

    def succeed(self, former: "Links") -> None:
        """Take on the changes that the node's former links had yet to apply or announce."""
        self._pending, self._announcements = former._pending, former._announcements

    def _set(self, rows: Ints, state: int) -> None:
        if len(rows):
            states = self._state.copy()
            states[rows] = self.records["state"][rows] = state
            self.index = LinkIndex(self._table, states)
            self._joining |= state == JOINING

    def _next_version(self, rows: Ints, round_number: int, *, cut: bool) -> Ints:
        version: Ints = np.maximum(self.records["version"][rows] + 1, 2 * round_number)
        version += version % 2 != cut
        return version

    def _described(self, rows: Ints, versions: Ints, *, as_peer: bool = False) -> Array:
        ends = self._table.agent[rows], self._table.peer[rows]
        sender, receiver = ends[::-1] if as_peer else ends
        return records(LINK_CHANGE, len(rows), sender=sender, receiver=receiver, version=versions)

    def _announce(self, rows: Ints, versions: Ints) -> None:
        hosts = self._table.host[rows]
        for host in set(hosts.tolist()) - {self._node}:
            mine = hosts == host
            self._announcements.setdefault(host, []).append(
                self._described(rows[mine], versions[mine])
            )

    def decide(self, rows: Ints, state: int, round_number: int) -> None:
        """Cut or admit links on this end's own evidence."""
        versions = self._next_version(rows, round_number, cut=state == CUT)
        self.records["version"][rows] = versions
        if state == CUT:
            self._note_cut(rows)
        self._set(rows, state)
        self._announce(rows, versions)

    def _note_cut(self, rows: Ints) -> Ints:
        used: Ints = rows[(self._state[rows] == LIVE) | (self._state[rows] == JOINING)]
        self.newly_cut.append(self._table.pairs(used))
        return used

    def revive(self, agents: Bools, round_number: int) -> None:
        """Undo these agents' cuts at both ends, from the next round on."""
        rows = np.flatnonzero(agents[self._table.owner])
        versions = self._next_version(rows, round_number + 1, cut=False)
        self._announce(rows, versions)
        hosts = self._table.host[rows]
        here = self._described(rows, versions)[hosts == self._node]
        self._pending.append(Pending(round_number, self._node, here))
        # This end applies them as the other will: like an announcement.
        echo = self._described(rows, versions, as_peer=True)
        for host in set(hosts.tolist()):
            self._pending.append(Pending(round_number, host, echo[hosts == host]))

    def _add_undecided(self, kept: Array, keys: Ints) -> None:
        added = np.zeros(len(keys), RECORD)
        added["key"], added["state"], added["version"] = keys, CUT, UNDECIDED
        self._replace(np.concatenate((kept, added[find(kept["key"], keys) < 0])))

    def start_trials(self, pairs: Ints, trial: int) -> None:
        """Try these (agent, peer) pairs, and drop what earlier trials left behind."""
        keys = pair_keys(pairs[:, 0], pairs[:, 1])
        self._add_undecided(self.records[self.records["assigned"] | (self._state != CUT)], keys)
        rows = find(self._table.keys, keys)
        rows = rows[self._state[rows] == CUT]
        self.records["trial"][rows] = trial
        self._set(rows, TRIAL)

    def end_trials(self, rows: Ints | None = None) -> None:
        self._set(np.flatnonzero(self._state == TRIAL) if rows is None else rows, CUT)

    def take_announcements(self) -> Iterator[tuple[int, Array]]:
        """LINK_CHANGE records for each node."""
        while self._announcements:
            host, changes = self._announcements.popitem()
            yield host, np.concatenate(changes)

    def changes_with(self, host: int) -> Array:
        """All that a handshake repeats."""
        rows = np.flatnonzero((self._table.host == host) & (self.records["version"] > 0))
        # The cut of an old trial could strike a later trial of the same pair.
        forgettable = (self._state[rows] == CUT) & ~self.records["assigned"][rows]
        rows = rows[(self._state[rows] != TRIAL) & ~forgettable]
        return self._described(rows, self.records["version"][rows])

    def hear(self, host: int, after_round: int, changes: Array) -> int:
        """Queue a peer's announcement; returns how many of that peer's are queued."""
        self._pending.append(Pending(after_round, host, changes))
        return sum(entry.host == host for entry in self._pending)

    def begin_round(self, round_number: int) -> None:
        if self._joining:
            self._joining = False
            self._set(np.flatnonzero(self._state == JOINING), LIVE)
        if self._pending:
            due = [entry for entry in self._pending if entry.after_round < round_number]
            self._pending = [entry for entry in self._pending if entry.after_round >= round_number]
            for entry in due:
                self._apply(entry.host, entry.changes, round_number)

    def _apply(self, host: int, changes: Array, round_number: int) -> None:
        keys = pair_keys(changes["receiver"].astype(np.int64), changes["sender"].astype(np.int64))
        if self._rewire:
            self._recall(host, keys[changes["version"] % 2 == 0])
        rows = find(self._table.keys, keys)
        known = rows >= 0
        known[known] = self._table.host[rows[known]] == host
        rows, versions = rows[known], changes["version"][known].astype(np.int64)
        newer = versions > self.records["version"][rows]
        if not newer.any():
            return
        np.maximum.at(self.records["version"], rows, versions)
        rows = np.unique(rows[newer])
        versions = self.records["version"][rows]
        cut, live = rows[versions % 2 == 1], rows[versions % 2 == 0]
        self._log("cut-by-peer", self._note_cut(cut), round_number)
        self._set(cut, CUT)
        if self._rewire:
            self._take_admitted(live[self._state[live] != LIVE], round_number)
        else:
            revived = live[self._state[live] == CUT]
            self._log("revived", revived, round_number)
            self._set(revived, JOINING)

    def _recall(self, host: int, keys: Ints) -> None:
        """Make records for the links that a peer holds and this node has forgotten."""
        ours, theirs = keys >> 32, keys & 0xFFFFFFFF
        forgotten = find(self._table.keys, keys) < 0
        forgotten &= (find(self._ids, ours) >= 0) & (self._directory.host_of(theirs) == host)
        forgotten &= self._directory.may_link(ours, theirs)
        if forgotten.any():
            self._add_undecided(self.records, np.unique(keys[forgotten]))

    def _take_admitted(self, rows: Ints, round_number: int) -> None:
        """Either end's admission binds both, also after a restart or the end of the trial."""
        owners = self._table.owner[rows]
        found = self._table.owner[(self._state == LIVE) & ~self.records["assigned"]]
        ahead = np.arange(len(rows)) - np.searchsorted(owners, owners)
        fits = np.bincount(found, minlength=len(self._ids))[owners] + ahead < self._most_found
        taken = rows[fits]
        # A later trial has a wider joint test, so the peer's word counts only where this end has
        # no record of its own, and never for a trial that is yet to come.
        unknown = taken[(self.records["trial"][taken] == 0) & ~self.records["assigned"][taken]]
        claimed_round = np.minimum(self.records["version"][unknown] // 2, round_number)
        self.records["trial"][unknown] = claimed_round // TRIAL_EVERY_ROUNDS
        on_trial = self._state[taken] == TRIAL
        self._log("admitted", taken[on_trial], round_number)
        self._log("claimed", taken[~on_trial], round_number)
        self._set(taken, LIVE)
        self.decide(rows[~fits], CUT, round_number)

    def _log(self, kind: str, rows: Ints, round_number: int) -> None:
        self._events.add(kind, round_number, self._table.agent[rows], self._table.peer[rows])
