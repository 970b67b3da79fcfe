"""Who is in a run, which agents each node hosts, and how they are linked."""

import logging
import random
from collections.abc import Iterable
from itertools import compress

import numpy as np

from colme.coordinator.experiment.job import Job
from colme.coordinator.run.member import Member
from colme.coordinator.run.mode import Mode
from colme.coordinator.run.placement import place
from colme.coordinator.run.reaching import LISTENS, check_reachable, splice_reachable
from colme.coordinator.store.database import Database, NodeRecord, Placement
from colme.protocol import limits
from colme.protocol.arrays import (
    ID,
    Ints,
    both_ways,
    distinct,
    find,
    pair_keys,
    pairs_from,
    to_column,
)
from colme.protocol.control import Assignment, Network, NodeInfo
from colme.protocol.identity import TOKEN_KEY
from colme.protocol.records import DIRECTORY_ENTRY, records
from colme.protocol.series import PROVISIONAL, Series, metric_codes, ranks_within
from colme.system.wording import natural_order, some_of

log = logging.getLogger(__name__)


class Roster:
    """Changes go to the database, in the caller's transaction."""

    def __init__(self, job: Job, mode: Mode, database: Database, run_id: str, now: float) -> None:
        self._job = job
        self._mode = mode
        self._database, self._facts = database, database.facts
        self._run_id = run_id
        self.members: dict[str, Member] = {}
        """By name. Nodes that left for good are only in the database, so churn costs no memory."""
        self.absent: dict[str, Member] = {}
        """Those that stayed away until they lost their links, and are missed until forgotten."""
        self._metric_codes: dict[str, int] = {}
        for record in database.records():
            self.readmit(member := Member(record, now))
            if record.departed:
                self.unseat(member)
        stored = database.facts.edges
        self.edges = job.edges if stored is None else pairs_from(stored)
        self.evicted = set(database.facts.evicted)
        self.furthest_round: int = max((record.round for record in database.records()), default=0)
        """The furthest round that any node has reported."""
        self._index()

    def readmit(self, member: Member) -> None:
        """With the agents that the database has for it."""
        placement = self._database.placement(member.record.node)
        self._seat(member, placement.agents, placement.series)
        self.members[member.name] = member
        self.absent.pop(member.name, None)

    def unseat(self, member: Member) -> None:
        """It has departed. Relink next."""
        del self.members[member.name]
        if member.record.ending != "left":
            member.health, self.absent[member.name] = "dead", member
        elif member.record.durable:
            member.health, self.absent[member.name] = "left", member

    def forget(self, record: NodeRecord) -> None:
        """Remove all that is known of a node that has departed."""
        self.absent.pop(record.name, None)
        self.evicted -= set(self._database.placement(record.node).agents.tolist())
        self._facts.evicted = sorted(self.evicted)
        self._database.forget_node(record.node)

    def _seat(self, member: Member, agents: Ints, series: list[Series]) -> None:
        member.agents, member.series = agents, series if member.record.gateway else []
        member.metrics = metric_codes((each.metric for each in series), self._metric_codes)

    def _index(self) -> None:
        members = self.members.values()
        self._by_node = {member.record.node: member for member in members}
        agents = np.concatenate([np.zeros(0, np.int64), *(member.agents for member in members)])
        hosts = np.repeat(list(self._by_node), [len(member.agents) for member in members])
        order = np.argsort(agents)
        self._agents, self._hosts = agents[order], hosts[order].astype(np.int64)
        self._metrics = np.concatenate([agents[:0], *(m.metrics for m in members)])[order]
        self._links = both_ways(self.edges)
        self._link_hosts = self._host_of(self._links[:, 0])

    def _host_of(self, agents: Ints) -> Ints:
        places = find(self._agents, agents)
        return np.where(places >= 0, self._hosts[places], -1) if len(self._hosts) else places

    def hosts_of(self, agents: Ints) -> list[Member]:
        nodes = distinct(self._host_of(agents)).tolist()
        return [self._by_node[node] for node in nodes if node >= 0]

    def assign_initial_agents(self) -> None:
        """Share out the first N agents, the same way in whatever order the nodes came."""
        job = self._job
        members = [self.members[name] for name in sorted(self.members, key=natural_order)]
        single = {member.name for member in members if member.record.hosted == 1}
        named = {name: agent for agent, name in enumerate(job.names) if name in single}
        claims = {member: named[member.name] for member in members if member.name in named}
        others = [member for member in members if member not in claims]
        free = np.delete(np.arange(job.settings.method.agents), list(claims.values()))
        edges = self.edges[:0] if claims else self.edges
        shares = place(free, edges, [member.record.hosted for member in others]) if others else []
        share_of = dict(zip(others, shares, strict=True))
        share_of |= {member: np.array([agent]) for member, agent in claims.items()}
        for node, member in enumerate(members):
            member.record.node = node
            self._assign(member, share_of[member])
        self._facts.edges = self._facts.first_edges = to_column(self.edges, ID)
        self._facts.next_node, self._facts.next_agent = len(members), job.settings.method.agents
        self._index()
        if not check_reachable(job, members, self.edges, self._agents, self._hidden_on()):
            self.relink()
            self._facts.first_edges = self._facts.edges

    def _hidden_on(self) -> Ints:
        dial_only = [m.record.node for m in self.members.values() if m.is_dial_only]
        return np.where(np.isin(self._hosts, dial_only), self._hosts, LISTENS)

    def assign_new_agents(self, member: Member) -> None:
        member.record.node = self._facts.next_node
        self._assign(member, self._facts.next_agent + np.arange(member.record.hosted))
        self._facts.next_node += 1
        self._facts.next_agent += member.record.hosted

    def reserve(self, ids: Ints) -> None:
        """A node holds these numbers, which a restored coordinator must not give out again."""
        highest = int(ids[ids < PROVISIONAL].max(initial=-1))
        self._facts.next_agent = max(self._facts.next_agent, highest + 1)

    def add_series(self, member: Member, offered: Iterable[Series]) -> bool:
        """Number those that the gateway lacks; returns whether there were any. Relink next."""
        known = set(member.series)
        new = [series for series in dict.fromkeys(offered) if series not in known]
        # Only one that lost its state can offer too many. It then links the rest by itself.
        if not (new := new[: limits.MAX_SERIES - len(known)]):
            return False
        others = (other for other in self.members.values() if other is not member)
        for other in others:
            if twice := set(new).intersection(other.series):
                log.warning(
                    "%s and %s both host %s, whose samples stay apart",
                    *(other.name, member.name, some_of(sorted(s.label for s in twice))),
                )
        first, member.series = self._facts.next_agent, member.series + new
        self._facts.next_agent += len(new)
        self._assign(member, np.append(member.agents, first + np.arange(len(new))))
        return True

    def drop_series(self, member: Member, ids: Ints) -> None:
        """Take these from a gateway for good. Relink next, and send it an assignment."""
        kept = ~np.isin(member.agents, ids)
        held = zip(member.agents.tolist(), member.series, strict=True)
        member.record.forgotten |= dict(compress(held, ~kept))
        member.series = list(compress(member.series, kept))
        self.evicted -= set(ids.tolist())
        self._assign(member, member.agents[kept])

    def _assign(self, member: Member, agents: Ints) -> None:
        member.agents, member.record.hosted = agents, len(agents)
        self._seat(member, agents, series := self._mode.series(member))
        names, metrics = [s.agent for s in series], [s.metric for s in series]
        self._database.put_placement(Placement(member.record.node, agents, names, metrics))
        self._database.put_record(member.record)

    def relink(self) -> list[Member]:
        """Fit the graph to the members; returns those who must hear of it."""
        self._index()
        before, self._facts.evicted = self.edges, sorted(self.evicted)
        if self._job.traits.topology == "graph":
            self._facts.splices += 1
            rng = random.Random(f"{self._job.settings.method.seed}/{self._facts.splices}")
            linked = ~np.isin(self._agents, list(self.evicted))
            if self._job.settings.by_node:
                # One agent stands for each node, whatever the metrics.
                rows = np.flatnonzero(linked)
                linked[np.delete(rows, np.unique(self._hosts[rows], return_index=True)[1])] = False
            agents = self._agents[linked]
            metrics = self._metrics[linked] * (not self._job.settings.by_node)
            self.edges = splice_reachable(
                before,
                agents,
                metrics,
                self._hidden_on()[linked],
                self._job.settings.method.degree,
                rng,
            )
            self._facts.edges = to_column(self.edges, ID)
            self._index()
        if self._all_know_all:
            return list(self.members.values())
        moved = np.setxor1d(pair_keys(*before.T), pair_keys(*self.edges.T))
        return self.hosts_of(np.concatenate((moved >> 32, moved & 0xFFFFFFFF)))

    @property
    def _all_know_all(self) -> bool:
        return self._job.settings.links.rewire or self._job.traits.topology == "everyone"

    def peers_of(self, member: Member) -> list[Member]:
        """The nodes that know of this one."""
        if self._all_know_all:
            return list(self.members.values())
        return self.hosts_of(self._links[self._link_hosts == member.record.node, 1])

    def network(self, member: Member) -> Network:
        links = self._links.compress(self._link_hosts == member.record.node, axis=0)
        known, metrics = distinct(member.agents, links[:, 1]), b""
        if self._all_know_all:
            known = distinct(known, self._agents)
            if self._metrics.any():
                metrics = to_column(self._metrics[find(self._agents, known)], ID)
        directory = records(
            DIRECTORY_ENTRY,
            len(known),
            agent=known,
            node=self._host_of(known),
            class_before=self._job.classes(known, changed=False),
            class_after=self._job.classes(known, changed=True),
        )
        hosts = self.hosts_of(known)
        hosts += [member] * (member not in hosts)
        own_evicted = self.evicted and self.evicted.intersection(member.agents.tolist())
        has_token = member.record.key == TOKEN_KEY
        return Network(
            holders=self._facts.holders if has_token and any(h.is_invited for h in hosts) else "",
            watchers=list(self._facts.watchers.values()) if has_token else [],
            round=self.furthest_round,
            nodes=[self._info(host) for host in hosts],
            directory=directory.tobytes(),
            links=to_column(links, ID),
            evicted=sorted(self.evicted if self._all_know_all else own_evicted),
            metrics=metrics,
        )

    def _info(self, member: Member) -> NodeInfo:
        most = self._facts.most_agents.get(member.name) if member.is_invited else None
        return member.info().model_copy(update={"most_agents": most})

    def assignment(self, member: Member) -> Assignment:
        job, agents = self._job, member.agents
        is_live = self._mode.nodes_bring_samples
        series = self._mode.series(member) if is_live or self._metrics.any() else []
        lengths = values = times = weights = ranks = sizes = b""
        if is_live or self._metrics.any():
            ranks = to_column(ranks_within(self._metrics)[find(self._agents, agents)], ID)
        if self._metrics.any() and not is_live:
            sizes = to_column(np.bincount(self._metrics)[member.metrics], ID)
        if job.streams:
            starts, ends = job.streams.offsets[agents], job.streams.offsets[agents + 1]
            if not job.settings.stream.resample:
                ends = np.minimum(ends, starts + job.settings.replayed_rows)
            lengths = to_column(ends - starts, ID)
            spans = list(zip(starts, ends, strict=True))
            values = b"".join(to_column(job.streams.between(start, end)) for start, end in spans)
            times, weights = (
                b"" if column is None else b"".join(to_column(column[a:b]) for a, b in spans)
                for column in (job.times, job.weights)
            )
        return Assignment(
            run=self._run_id,
            node=member.record.node,
            incarnation=member.record.incarnation,
            settings=job.settings.to_wire(everything=not job.is_built_in),
            directed_links=job.directed_links,
            agents=to_column(agents, ID),
            names=[each.agent for each in series if is_live],
            truth=to_column(job.truth(agents, changed=False)),
            truth_after=to_column(job.truth(agents, changed=True)),
            stream_lengths=lengths,
            stream_values=values,
            stream_times=times,
            stream_weights=weights,
            plans=[*job.plans],
            network=self.network(member),
            gateway=member.record.gateway,
            metrics=[each.metric for each in (member.series if is_live else series)],
            ranks=ranks,
            sizes=sizes,
            forgotten=sorted(member.record.forgotten),
        )
