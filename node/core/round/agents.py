"""The K agents that a node hosts: samples and frames in, estimates and frames out. No I/O."""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from colme.estimate.algorithm import Algorithm, Setup
from colme.estimate.paper.widths import MeanTest
from colme.estimate.pipeline import Pipeline
from colme.estimate.stage import restore_arrays
from colme.estimate.summary import Summary
from colme.node.core.round.cutting import Cutter
from colme.node.core.round.directory import Directory
from colme.node.core.round.events import EventLog
from colme.node.core.round.link_index import CUT, TRIAL, LinkIndex, LinkTable
from colme.node.core.round.links import TRIAL_EVERY_ROUNDS, LinkPolicy, Links
from colme.node.core.round.lying import Liars
from colme.node.core.round.memo import remember_last
from colme.node.core.round.messages.frames import FrameFormat, SummaryLayout
from colme.node.core.round.messages.mail import (
    BoardRows,
    HeardLinks,
    LastRound,
    Mail,
    Outbox,
    RoundInbox,
    Senders,
)
from colme.node.core.round.messages.routes import Routes
from colme.node.core.round.rewiring import Rewirer
from colme.node.core.round.suspicion import Suspicion
from colme.node.core.sources import Source
from colme.protocol.arrays import Array, Bools, Floats, Ints, ids_from, pairs_from
from colme.protocol.control import Assignment, Network, Promise
from colme.protocol.identity import TOKEN_KEY
from colme.protocol.pacing import rows_through
from colme.protocol.peer import Frame
from colme.protocol.readings import Readings
from colme.protocol.series import metric_codes
from colme.settings.experiment import Settings


class LinkedHosts(NamedTuple):
    all: set[int]
    """The nodes that get a frame in each round, and are waited for."""
    on_trial: set[int]
    """Those of them with nothing but trials."""


class Contacts(NamedTuple):
    wanted: set[int]
    """The nodes to keep a connection to."""
    welcome: set[int]
    """The wider set that may connect to us."""


class Agents:
    """With a `source` they run in lockstep on its samples; without one, samples are pushed."""

    pipeline_kind: ClassVar[type[Pipeline]] = Pipeline

    def __init__(
        self,
        kind: type[Algorithm],
        settings: Settings,
        assignment: Assignment,
        source: Source | None,
        promise: Promise | None = None,
    ) -> None:
        self.settings = settings
        self.ids = ids_from(assignment.agents)
        self.round = 0
        """The last round completed."""
        self.policy = policy = LinkPolicy.of(settings, kind.traits, lockstep=source is not None)
        self._node = assignment.node
        self._source = source
        self._last_sample_round = settings.method.rounds or 0
        hosted = len(self.ids)

        candidates = self._candidates(assignment.network) if policy.hears_everyone else None
        ranks, sizes = ids_from(assignment.ranks), ids_from(assignment.sizes)
        setup = Setup(
            settings,
            self.ids,
            candidates,
            ranks,
            sizes,
            metric_codes(assignment.metrics),
            metric_names=assignment.metrics,
            has_users_samples=source is None or bool(assignment.stream_lengths),
            is_weighted=bool(assignment.stream_weights),
        )
        keys = (info.key for info in assignment.network.nodes if info.node == self._node)
        is_invited = next(keys, "") != TOKEN_KEY
        self.pipeline = self.pipeline_kind(kind, setup, promise, is_invited=is_invited)
        self.algorithm, self.samples = self.pipeline.algorithm, self.pipeline.samples
        self.model = self.pipeline.model
        summary = SummaryLayout(settings, quiet_rule=policy.quiet_rule)
        self.format = FrameFormat(
            summary if kind.traits.sends_summary else None, self.pipeline.fields
        )
        self._summary = summary
        self._liars = None
        if settings.fault_plan.lies:
            self._liars = Liars(settings, self.ids, self.format.summary, self.pipeline.fields)
        self.suspicion = Suspicion()
        self.test = (
            MeanTest.among_everyone(settings)
            if policy.hears_everyone
            else MeanTest.on_graph(settings, assignment.directed_links)
        )

        self.events = EventLog()
        self.links = Links(self._node, self.ids, self.events, settings)
        self.last_round: LastRound | None = None
        self._quiet: Bools = np.zeros(hosted, bool)
        self._outbox = Outbox([np.zeros((0, c.width), c.dtype) for c in self.format.columns], None)
        self._cutter = Cutter(settings, self.test, self.links, self.events)
        self._rewirer = None
        if policy.rewires:
            self._rewirer = Rewirer(settings, self.ids, self.links, self._cutter)

        # Links and the shapes of frames seldom change, and most of a round's work hangs on them.
        self._senders = remember_last(partial(Senders, self.format))
        self._routes = remember_last(self._routes_for)
        self._rows = remember_last(BoardRows)
        self._heard = remember_last(HeardLinks)
        self._linked = remember_last(self._linked_hosts)
        self._contacts = remember_last(self._contacts_for)
        self.set_network(assignment.network)

    def _candidates(self, network: Network) -> Bools:
        directory = Directory(network)
        others: Bools = self.ids[:, None] != directory.agents
        others &= directory.metric_of(self.ids)[:, None] == directory.metrics
        if self.settings.links.oracle:
            classes = directory.class_of(directory.agents, changed=False)
            others &= classes[self.ids, None] == classes
        return others

    def set_network(self, network: Network) -> None:
        directory = Directory(network)
        self._broadcast = set(directory.hosts.tolist()) if self.policy.hears_everyone else set()
        self.links.assign(directory, pairs_from(network.links))
        if self._rewirer:
            self._rewirer.set_network(directory)
        self.linked = self._linked(self.links.index)

    def add(self, readings: Readings) -> None:
        """Any number of live readings, oldest first."""
        self.samples.add(readings)

    @property
    def estimate(self) -> Floats:
        return self.pipeline.estimate

    def columns(self) -> dict[str, Floats]:
        return self.pipeline.columns()

    def step(self, round_number: int, frames: Mapping[int, Frame]) -> Summary:
        """Run one round on the peers' frames of the round before, and return what to report.

        Raises BadFrameError before any agent has changed.
        """
        links, layout = self.links, self._summary
        senders = self._senders([(host, frame.envelope) for host, frame in frames.items()])
        mail = Mail(self.format, self._outbox, frames)
        if self._source is not None and round_number <= self._last_sample_round:
            is_wave = rows_through(round_number, self.settings.stream.growth) == round_number
            add = self.samples.add_wave if is_wave else self.samples.add
            add(self._source.at(round_number))

        links.begin_round(round_number)
        if self._rewirer:
            self._rewirer.begin_round(round_number)
        rows = self._rows(self._routes(links.index), self._outbox.routes, senders)
        if self.policy.cuts:
            self._cutter.cut(round_number, mail, rows)
        if self._rewirer and layout.degree:
            self._rewirer.decide(round_number, mail, rows, layout.degree)
        quiet = mail.summary_rows[:, layout.quiet].tobytes() if layout.quiet else None
        heard = self._heard(links.index, rows, quiet)
        self.round = round_number
        if (drifted := self.pipeline.take_drifted(round_number)) is not None:
            self._start_afresh("drift", drifted, round_number)

        own = self.pipeline.released()
        inbox = RoundInbox(round_number, mail, heard, self.last_round)
        fields, reported = self.pipeline.step(round_number, own, inbox)
        self.last_round = inbox.as_last_round()
        sent = [np.ascontiguousarray(fields[c.name], c.dtype) for c in self.format.fields]
        if self.format.summary:
            sent.insert(0, self._summary_rows(own, mail, heard))
        if self._liars:
            sent = self._liars.falsify(round_number, sent, own, inbox)
        if (clipped := self.algorithm.suspect_links) is not None:
            self.suspicion.note(rows.routes.keys[clipped])
        self._outbox = Outbox(sent, rows.routes)
        self.linked = self._linked(links.index)
        return reported

    def _summary_rows(self, own: Summary, mail: Mail, heard: HeardLinks) -> Floats:
        extras: list[Array] = []
        if self._summary.quiet:
            self._quiet = self._cutter.quiet(own, mail.summaries, heard, self._quiet)
            extras.append(self._quiet)
        if self._summary.degree:
            extras.append(self.links.index.live_degree)
        return self._summary.pack(own, *extras)

    def _routes_for(self, index: LinkIndex) -> Routes:
        routes = self._outbox.routes
        if isinstance(routes, Routes) and routes.serves(index):
            return routes
        any_order = self.algorithm.takes_links_in_any_order
        return Routes(index, self.format.columns, self._broadcast, any_order=any_order)

    def frames(self) -> list[tuple[int, bytes]]:
        """What the last round sends to each node, encoded."""
        columns, routes = self._outbox
        if not isinstance(routes, Routes):
            return []
        return routes.frames(self.round, columns, self.linked.all)

    @property
    def shown_round(self) -> int:
        """The last round completed, for users: the exchanges of --settle belong to the last."""
        return min(self.round, self.settings.method.rounds or self.round)

    def live_degree(self) -> Ints:
        if self.policy.hears_everyone:
            degree: Ints = self.algorithm.partners().sum(axis=1)
            return degree
        return self.links.index.live_degree

    def silent_links(self) -> Ints:
        if self.last_round is None:
            return self.links.index.table.pairs(self.links.index.live)
        links = self.last_round.links
        return links.routes.table.pairs(links.routes.records[links.live & (links.rows.far == 0)])

    def reset(self, agents: Bools) -> None:
        """Forget these agents' samples, and have their neighbours test them afresh."""
        self.pipeline.forget(agents)
        # It falls between two rounds, and figures of the one before may be out already.
        self._start_afresh("reset", agents, self.round + 1)

    def _start_afresh(self, cause: str, agents: Bools, round_number: int) -> None:
        self.events.add(cause, round_number, self.ids[agents], self.ids[agents])
        self.revive_links(agents)

    def revive_links(self, agents: Bools) -> None:
        if self.policy.revives:
            self.links.revive(agents, self.round)

    def _linked_hosts(self, index: LinkIndex) -> LinkedHosts:
        states = {host: index.state.take(rows) for host, rows in index.table.rows_by_host.items()}
        always = self.policy.waits_on_cut_links
        linked = {host for host, state in states.items() if always or (state != CUT).any()}
        on_trial = {h for h in linked if self._rewirer and np.isin(states[h], (CUT, TRIAL)).all()}
        return LinkedHosts(linked | self._broadcast - {self._node}, on_trial)

    def contacts(self) -> Contacts:
        """The same object for as long as they cannot have changed."""
        trial = self.round // TRIAL_EVERY_ROUNDS if self._rewirer else 0
        return self._contacts(self.links.index.table, trial)

    def _contacts_for(self, table: LinkTable, trial: int) -> Contacts:
        wanted = welcome = {*table.rows_by_host, *self._broadcast}
        if self._rewirer:
            wanted = wanted | self._rewirer.hosts(trial, nearby=False)
            welcome = wanted | self._rewirer.hosts(trial, nearby=True)
        return Contacts(wanted - {self._node}, welcome - {self._node})

    def succeed(self, former: "Agents", old_ids: Ints, new_ids: Ints) -> None:
        """Take on what is under way, so that neighbours on this node miss no round."""
        self._outbox = former._outbox.renumbered(self.format.columns, old_ids, new_ids)
        self.links.succeed(former.links)
        self.events.extend(former.events)
        self.suspicion = former.suspicion

    def save(self) -> dict[str, dict[str, Array]]:
        own = {"round": np.array(self.round), "estimate": self.estimate, "quiet": self._quiet}
        own |= {"links": self.links.records, "suspects": self.suspicion.records}
        return {"agents": own} | self.pipeline.save()

    def restore(self, saved: Mapping[str, dict[str, Array]]) -> None:
        own = saved["agents"]
        rows: dict[str, Array] = {"estimate": self.estimate, "quiet": self._quiet}
        restore_arrays(rows, own, "agents")
        self.round, self._quiet = int(own["round"]), rows["quiet"]
        self.links.restore(own["links"])
        self.suspicion.records = own.get("suspects", self.suspicion.records)
        self.pipeline.restore(saved, rows["estimate"])
        self.linked = self._linked(self.links.index)
