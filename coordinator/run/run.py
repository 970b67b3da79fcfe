"""The course of one run, with no sockets and no clock: who joins, who is missing, when it ends.

The caller reports what happened and what time it is, and delivers `orders`.
"""

import logging
import math
import secrets
import time
from collections.abc import Callable, Iterable

from pydantic_core import to_json

from colme.coordinator.experiment.job import Job
from colme.coordinator.run.changes import apply_changes
from colme.coordinator.run.checks import (
    HIGHEST_HELD,
    Admissions,
    check_abilities,
    check_identity,
    check_report,
    clipped_by,
    furthest_credible,
    keep_to_own,
    revoked,
)
from colme.coordinator.run.member import Member
from colme.coordinator.run.mode import mode_of
from colme.coordinator.run.roster import Roster
from colme.coordinator.store.database import Database, NodeRecord
from colme.coordinator.store.facts import RunState
from colme.coordinator.store.learnt import fleet_gain, read_fleet
from colme.coordinator.store.rows import refitted_report, retimed
from colme.protocol.arrays import Ints, ids_from
from colme.protocol.control import Holdings, Order, Poll, Register, Report, Stop
from colme.protocol.errors import InputError, ProtocolError, RefusedError
from colme.protocol.handshake import Refusal
from colme.protocol.identity import REVOKED_KEY, TOKEN_KEY
from colme.results.gain import Fleet, Gain
from colme.system.wording import some_of

log = logging.getLogger(__name__)

TICK_SECONDS = 0.1
IDLE_SECONDS = 3600.0
STOP_SECONDS = 5.0
"""For nodes to save and report. Docker kills a container ten seconds after it asks it to stop."""
LEAST_PATIENCE_SECONDS = 2.0


class Run:
    def __init__(
        self, job: Job, database: Database, now: float, clock: Callable[[], float] = time.time
    ) -> None:
        """The wall `clock` only dates what is stored."""
        self.job, self._clock = job, clock
        self.settings = job.settings
        self.database = database
        self.silence_seconds = max(self.settings.schedule.peer_timeout, LEAST_PATIENCE_SECONDS)
        """A node that says nothing for this long is dead."""
        self.mode = mode_of(job)
        facts = database.facts
        self.resumed = bool(facts.id)
        needs_links = apply_changes(job, facts)
        self.id = facts.id or secrets.token_hex(8)
        self.roster = Roster(job, self.mode, database, self.id, now)
        self.members = self.roster.members
        self.admissions, self._first_round = Admissions(facts), self.roster.furthest_round
        waiting = self.mode.waits_for_agents and not self.members
        self.state: RunState = "waiting" if waiting else "running"
        self.error: str | None = None
        self.orders: list[tuple[Member, Order]] = []
        self._earlier_seconds = facts.wall_seconds
        self._began_at = self._ticked_at = now
        self._deadline = now + self.settings.launch.start_timeout if waiting else math.inf
        self._stopping = False
        self._noted = (0.0, 0.0)
        self._learnt: tuple[Gain, Fleet | dict[str, Fleet] | None] | None = None
        for member in self.members.values():
            self.mode.resume(member)
        with database.transaction():
            facts.id, facts.state, facts.fingerprint = self.id, self.state, job.fingerprint
            facts.settings, facts.chosen = self.settings.flat(), job.chosen
            facts.topology, facts.cuts = job.traits.topology, job.traits.cuts
            facts.based_on, facts.coordinates = job.based_on, job.coordinates
            facts.units = job.streams.units if job.streams else {}
            if needs_links:
                self.roster.relink()

    @property
    def is_over(self) -> bool:
        return self.state not in ("waiting", "running")

    def learnt(self) -> tuple[Gain, Fleet | dict[str, Fleet] | None]:
        if self._learnt is None:
            self._learnt = fleet_gain(self.database), read_fleet(self.database)
        return self._learnt

    def wall_seconds(self, now: float) -> float:
        return self._earlier_seconds + now - self._began_at

    def register(self, message: Register, now: float, key: str = TOKEN_KEY) -> Member:
        """Take a node in, or back. The caller has made sure that no live one has its name."""
        member = self.members.get(message.name)
        known = member.record if member else self.database.record_named(message.name)
        if self.is_over:
            is_same = known and (known.instance, known.key) == (message.instance, key)
            if member and member.has_results and is_same:
                return member  # Its last report is stored, and only the answer was lost.
            raise RefusedError(f"the run has ended as {self.state}")
        self.admissions.check(message, key)
        if message.run != self.id:
            message = message.model_copy(update={"incarnation": 0})  # It counts within a run.
        check_identity(self.id, self.mode, message, known if self.state == "running" else None)
        check_abilities(self.job, self.mode, message)
        with self.database.transaction():
            if self.state == "waiting":
                return self._register_before_start(message, key, now)
            if message.holdings and message.run == self.id:
                held = ids_from(message.holdings.ids)
                self.roster.reserve(held if key == TOKEN_KEY else held[held < HIGHEST_HELD])
            if known is None:
                member = self._register_newcomer(message, key, now)
            else:
                member = self._register_again(message, key, member or Member(known, now), now)
            if message.gateway and message.holdings:
                self._take_holdings(member, message.holdings)
            has_agents = message.run and not message.holdings
            first = self.roster.network(member) if has_agents else self.roster.assignment(member)
        self.orders.append((member, first))
        if self._stopping:
            self.orders.append((member, Stop()))
        return member

    def _new_member(self, message: Register, key: str, now: float) -> Member:
        given = message.model_dump(exclude={"incarnation", "holdings"}) | {"key": key}
        record = NodeRecord(node=0, hosted=0 if message.gateway else message.agents, **given)
        member = self.members[message.name] = Member(record, now, connected=True, health="alive")
        return member

    def _register_before_start(self, message: Register, key: str, now: float) -> Member:
        others = (member for member in self.members.values() if member.name != message.name)
        room = self.settings.method.agents - sum(member.record.hosted for member in others)
        if message.agents > room:
            raise RefusedError(f"the run has room for {room} more agents; pass --agents {room}")
        member = self._new_member(message, key, now)
        if message.agents == room:
            try:
                self.roster.assign_initial_agents()
            except RefusedError:
                del self.members[member.name]
                raise
            try:
                self.settings.fault_plan.check_nodes(len(self.members))
            except InputError as problem:
                log.warning("%s", problem)
            self.state, self._deadline = "running", math.inf
            self.database.facts.state = self.state
            for starter in self.members.values():
                starter.heard_at = now
                self.orders.append((starter, self.roster.assignment(starter)))
        return member

    def _register_newcomer(self, message: Register, key: str, now: float) -> Member:
        if not self.job.admits_newcomers:
            raise RefusedError(
                f"all {self.settings.method.agents} agents of this run have nodes; to replace one, "
                f"pass its --name ({some_of(self.members)})"
            )
        member = self._new_member(message, key, now)
        self.roster.assign_new_agents(member)
        hosted = "as a gateway" if message.gateway else f"with {message.agents} agent(s)"
        log.info("node %s joined %s", member.name, hosted)
        self.tell(self.roster.relink(), but=member)
        return member

    def _register_again(self, message: Register, key: str, member: Member, now: float) -> Member:
        record = member.record
        changed = record.instance != message.instance or record.address != message.address
        was_dial_only, changed, record.key = member.is_dial_only, changed or record.key != key, key
        if record.instance != message.instance:
            if message.run is None:
                self.mode.replace(record)
            record.incarnation = message.incarnation or record.incarnation + 1
            record.ending = None
        if changed or member.health == "dead":
            log.info("node %s is back", member.name)
        record.instance, record.address = message.instance, message.address
        record.durable = message.durable
        member.connected, member.health, member.heard_at = True, "alive", now
        member.abandoned = False
        if record.departed:
            record.departed = False
            self.roster.readmit(member)
            self.tell(self.roster.relink(), but=member)
        elif member.is_dial_only != was_dial_only and self.job.admits_newcomers:
            self.tell({*self.roster.relink(), *self.roster.peers_of(member)}, but=member)
        elif changed:
            self.tell(self.roster.peers_of(member), but=member)
        self.database.put_record(record)
        return member

    def _take_holdings(self, member: Member, holdings: Holdings) -> None:
        record = member.record
        held = dict(zip(ids_from(holdings.ids).tolist(), holdings.series.series, strict=False))
        record.forgotten = {n: s for n, s in record.forgotten.items() if held.get(n) == s}
        self.database.put_record(record)
        if self.roster.add_series(
            member, (s for n, s in held.items() if n not in record.forgotten)
        ):
            self.tell(self.roster.relink(), but=member)

    def _reassign(self, member: Member) -> None:
        """A gateway's series have changed."""
        self.tell(self.roster.relink(), but=member)
        if member.connected:
            self.orders.append((member, self.roster.assignment(member)))

    def drop_series(self, member: Member, ids: Ints) -> None:
        """Have a gateway forget these series and their samples, now or when it is back."""
        with self.database.transaction():
            self.roster.drop_series(member, ids)
            self._reassign(member)
        self._learnt = None

    def drop_node(self, record: NodeRecord) -> None:
        """Forget a node that is not running, with its history."""
        with self.database.transaction():
            if member := self.members.get(record.name):
                self.depart(member)
            self.roster.forget(record)
        self._learnt = None

    def tell(self, members: Iterable[Member], but: Member | None = None) -> None:
        for member in members:
            if member is not but and member.connected and member.record.ending is None:
                self.orders.append((member, self.roster.network(member)))

    def poll(self, member: Member) -> None:
        """Ask for a report, which a node with no news would not send."""
        if member.connected:
            self.orders.append((member, Poll()))

    def tell_everyone(self) -> None:
        if self.state == "running":
            self.tell(self.members.values())

    def shut_out(self, member: Member, now: float) -> None:
        """Its peers close their links to it, whatever it does. In the caller's transaction."""
        record = member.record
        self.orders.append((member, Refusal(reason=str(revoked(member.name)))))
        record.key, record.durable, record.ending = REVOKED_KEY, False, record.ending or "left"
        member.connected, member.health, member.heard_at = False, "left", now
        if self.state == "waiting":
            del self.members[member.name]
        elif record.departed:
            del self.roster.absent[member.name]
            self.database.put_record(record)
        elif self.job.admits_newcomers and not member.has_results:
            self.depart(member)
        else:
            self.database.put_record(record)
            self.tell(self.roster.peers_of(member))

    def hear(self, member: Member, now: float) -> None:
        """A heartbeat, or a report."""
        if member.record.key == REVOKED_KEY:
            raise revoked(member.name)
        if self.state == "running" and self.members.get(member.name) is not member:
            # Forgotten while it was frozen, with its connection open.
            raise ProtocolError(f"node {member.name} is no longer in the run")
        if member.health == "dead":
            log.info("node %s is back", member.name)
        member.heard_at = member.last_report_at = now
        member.health = "alive"

    def take_report(self, member: Member, report: Report, now: float) -> None:
        """Stored when this returns, so it may be acknowledged."""
        self.hear(member, now)
        if self.state != "running":
            return
        record, time = member.record, self._clock()
        if record.gateway:
            if report.new_series:
                with self.database.transaction():
                    if self.roster.add_series(member, report.new_series.series):
                        self._reassign(member)
            report = refitted_report(report, member.agents, member.series)
        check_report(self.settings, record.hosted, report)
        retimed(report, time)
        if member.is_invited:
            keep_to_own(report, member.agents)
            most = furthest_credible(
                self._first_round, now - self._began_at, self.settings.schedule.interval
            )
            report.round = int(min(report.round, self.settings.method.rounds or most))
        for peer in report.unreachable.keys() - member.unreachable.keys():
            if peer in self.members and self.members[peer].health == "alive":
                log.warning("%s lost peer %s: %s", member.name, peer, report.unreachable[peer])
        member.troubled_peers, member.unreachable = report.troubled_peers, report.unreachable
        member.waiting_for, member.skipped_lines = report.waiting_for, report.skipped_lines
        member.tracked = report.tracked
        if report.tracks and not (self.job.plans or member.is_invited):
            member.tracks = report.tracks
        if report.round:
            record.messages, record.sent_bytes = report.messages, report.sent_bytes
        is_as_stored = report.round == record.round and report.durable <= record.durable
        has_figures = report.batches or report.snapshot or report.alerts is not None
        if report.clock and is_as_stored and not (has_figures or report.ending or record.ending):
            return  # The count of bytes alone is not worth a write to the disk.
        with self.database.transaction():
            for batch in report.batches:
                self.mode.take_batch(self.database, record, batch, time)
            if report.snapshot:
                self.database.put_snapshot(record.node, report.snapshot, report.clock and time)
                record.clipped = clipped_by(member.agents, report.snapshot)
                self._learnt = None
            if report.tracks and self.job.plans:
                self.database.put_tracked(record.node, "tracks", report.tracks)
            if report.alerts is not None:
                self.database.put_tracked(record.node, "alerts", to_json(report.alerts))
            record.round = report.round or record.round
            record.ending = report.ending
            record.durable |= report.durable
            self.roster.furthest_round = max(self.roster.furthest_round, report.round)
            self.database.put_record(record)
            self.database.facts.wall_seconds = self.wall_seconds(now)
            if report.ending == "left":
                log.info("node %s left at round %d", member.name, record.round)
                member.health = "left"
                if self.job.admits_newcomers and not record.durable:
                    self.depart(member)
        if report.ending:
            self._end_if_over(now)

    def depart(self, member: Member) -> None:
        member.record.departed = True
        self.database.put_record(member.record)
        self.roster.unseat(member)
        self.tell(self.roster.relink())

    def disconnected(self, member: Member) -> None:
        member.connected = False
        if self.state == "waiting":
            if self.members.get(member.name) is member:
                del self.members[member.name]
        elif member.is_working:
            member.health = "suspect"

    def abandon(self, name: str, cause: str, now: float) -> None:
        """A launcher knows that this node's process has ended for good."""
        member = self.members.get(name)
        if self.state == "waiting":
            self._finish("failed", now, f"node {name} ended before the start: {cause}")
        elif member and not member.has_results and not self.is_over:
            member.abandoned = True
            if member.record.ending is None:
                log.warning("node %s ended: %s", name, cause)
                member.health, self.error = "dead", f"node {name} ended: {cause}"
                member.loss = cause

    def stop(self, now: float) -> None:
        """Ask the nodes for their results so far, and end soon with or without them."""
        if not self._stopping and not self.is_over:
            self._stopping, self._deadline = True, now + STOP_SECONDS
            self.orders += [(m, Stop()) for m in self.members.values() if m.connected]

    def pause(self, now: float) -> None:
        """End here while the nodes go on, for a coordinator that will be back."""
        if not self.is_over:
            self._finish("stopped", now)

    def fail(self, error: str, now: float) -> None:
        self._finish("failed", now, error)

    def sleep(self, now: float) -> float:
        """For how long no `tick` is needed, unless something happens. The caller may then rest."""
        members = self.members.values()
        is_calm = all(member.connected and member.health == "alive" for member in members)
        if self.mode.has_last_round or self._stopping or not is_calm:
            return 0.0
        heard_at = min((member.heard_at for member in members), default=now + IDLE_SECONDS)
        self._ticked_at = max(now, heard_at + self.silence_seconds / 2)
        return self._ticked_at - now

    def tick(self, now: float) -> None:
        if self.is_over:
            return
        # Time in which the coordinator did not run is no evidence against the nodes.
        starved = max(0.0, now - self._ticked_at - 5 * TICK_SECONDS)
        self._ticked_at = now
        if self.state == "running":
            for member in list(self.members.values()):
                member.heard_at = min(now, member.heard_at + starved)
                self._check_silence(member, now - member.heard_at)
            self._note_moment()
        self._end_if_over(now)

    def _note_moment(self, *, is_last: bool = False) -> None:
        """Live nodes run rounds as they need them, so the fleet's totals go by time."""
        if self.mode.has_last_round:
            return
        working = [m.record.counted for m in self.members.values() if m.is_working]
        counted = sum(agents for agents, _ in working), sum(links for _, links in working)
        if self._stopping:
            counted = self._noted  # The fleet is shown as it was, and not as it winds down.
        if counted != self._noted or (is_last and counted[0]):
            self._noted = counted
            with self.database.transaction():
                self.database.put_moment(self._clock(), self.roster.furthest_round, *counted)

    def _check_silence(self, member: Member, silence: float) -> None:
        timeout = self.silence_seconds
        if member.is_working and silence > timeout:
            log.warning("node %s is dead: silent for %.0f s", member.name, silence)
            member.health, member.loss = "dead", "it fell silent; see its log"
        elif member.is_working and silence > timeout / 2:
            member.health = "suspect"
        elif not member.connected and silence > timeout + self.mode.absence_seconds:
            log.info("node %s stays away, so its neighbours get new ones", member.name)
            with self.database.transaction():
                self.depart(member)

    def missing(self) -> list[Member]:
        """The nodes that owe results, and did not say goodbye."""
        return [member for member in self.members.values() if member.record.ending is None]

    def _end_if_over(self, now: float) -> None:
        members = self.members.values()
        if self._stopping:
            if now > self._deadline or not any(m.connected and m.is_working for m in members):
                self._finish("stopped", now)
        elif self.state == "waiting":
            if now > self._deadline:
                self._finish("failed", now, f"gave up {self.waiting_for()}; see --start-timeout")
        elif not self.mode.has_last_round or any(member.is_working for member in members):
            self._deadline = math.inf
        elif (awaited := self.expected_back()) and self._deadline == math.inf:
            self._deadline = now + self.settings.launch.grace
            log.info("waiting %g s for %s", self.settings.launch.grace, some_of(awaited))
        elif not awaited or now > self._deadline:
            self._conclude(now)

    def expected_back(self) -> list[str]:
        return [
            member.name
            for member in self.members.values()
            if not (member.has_results or member.abandoned)
            and (member.record.ending is None or member.record.durable)
        ]

    def _conclude(self, now: float) -> None:
        if any(member.has_results for member in self.members.values()):
            self._finish("degraded" if self.missing() else "complete", now)
        elif self.missing():
            self._finish("failed", now, f"every node is dead; {self.error or 'see their logs'}")
        else:
            self._finish("stopped", now)

    def waiting_for(self) -> str:
        here = sum(member.record.hosted for member in self.members.values())
        connected = f" (connected: {some_of(self.members)})" if here else ""
        wanted = self.settings.method.agents
        return f"waiting for {wanted - here} of {wanted} agents{connected}"

    def _finish(self, state: RunState, now: float, error: str | None = None) -> None:
        self._note_moment(is_last=True)
        self.state, self.error = state, error
        with self.database.transaction():
            self.database.facts.state = state
            self.database.facts.wall_seconds = self.wall_seconds(now)
