"""A node with no sockets, disk or clock. Real nodes and simulations all drive this alone."""

import logging
import math
from collections.abc import Iterable, Mapping

from colme.estimate.registry import algorithm_names
from colme.node.core.boundary import (
    Actions,
    Awaited,
    Backlog,
    Closed,
    CoordinatorConnected,
    CoordinatorLost,
    DialFailed,
    Event,
    Leave,
    NewSamples,
    NodeSetup,
    Note,
    PeerConnected,
    Received,
    Saved,
    SaveSamples,
    Stage,
    Tick,
)
from colme.node.core.engine import Engine
from colme.node.core.intake import Intake
from colme.node.core.reporter import Reporter
from colme.node.core.saver import Saver
from colme.node.core.series.carrying import Move
from colme.node.core.series.provisional import (
    adoption_in_words,
    assignment_alone,
    holdings_of,
    merged,
)
from colme.node.core.view import View
from colme.protocol.control import (
    Ack,
    Assignment,
    Ending,
    Network,
    Poll,
    Register,
    Report,
    Reset,
    Stop,
)
from colme.protocol.errors import ColmeError, RefusedError
from colme.protocol.reports import HEARTBEAT

log = logging.getLogger(__name__)

EVERY_BATCH = 2**62


class Core:
    """Call `handle` with what has happened and carry out what it returns. `view` only shows."""

    def __init__(self, setup: NodeSetup, stored: Mapping[str, bytes], now: float) -> None:
        self._setup = setup
        self._saver = Saver(setup, stored)
        self._intake = Intake(setup, self._saver.name, self._saver.stored)
        self.name = self._saver.name
        self.view = View(self._intake, None)
        self._engine: Engine | None = None
        self._reporter: Reporter | None = None
        self._actions = Actions(drop_backlog=EVERY_BATCH * self._saver.is_stricter)
        self._stage = Stage()
        self._ending: Ending | None = None
        self._has_ended = False
        self._done_at = self._crash_round = math.inf

    def handle(self, events: Iterable[Event], now: float) -> Actions:
        for event in events:
            engine = self._engine
            if type(event) is Received and engine:
                if connection := engine.peers.connections.get(event.socket):
                    engine.peers.received(connection, event.data, now)
                    continue
            elif type(event) is Tick:
                self._tick(now)
                continue
            self._dispatch(event, now)
        return self._take_actions(now)

    def _dispatch(self, event: Event, now: float) -> None:
        engine, reporter, saver = self._engine, self._reporter, self._saver
        if engine and isinstance(event, NewSamples | Awaited | Assignment | Network | Reset):
            engine.schedule.stir()
        match event:
            case NewSamples():
                self._take(event, now)
            case Note(parts):
                saver.note(parts)
            case SaveSamples():
                saver.save_samples()
            case Saved():
                saver.saved(now)
            case Backlog() if engine and reporter:
                self._actions.report = reporter.report_on(engine, self._intake, event, now)
            case Ack() if reporter:
                reporter.show = event.show.series if event.show else []
                self._acknowledged(reporter, now)
            case Poll() if reporter:
                reporter.has_news = True
            case PeerConnected() | DialFailed() | Received() | Closed() if engine:
                engine.handshakes.handle(event, now, self._actions)
            case PeerConnected(socket):
                refusal = RefusedError("this node has not been given its agents yet")
                self._actions.refuse[socket] = refusal
            case CoordinatorConnected(socket, address):
                self._reporter = Reporter(socket, self._setup, now)
                self._actions.report = self._registration(address)
            case CoordinatorLost():
                self._reporter = None
                if saver.remembered:
                    self._start(saver.resume(now), now)
                elif self._setup.is_gateway and not engine:
                    if (held := saver.pledge.held) and not held.valid:
                        return  # It can take no sample until its run has given the range.
                    if not held:  # The noise of --privacy must not be drawn twice.
                        self._intake.rehearse()
                    alone = assignment_alone(self.name, self._setup.dimensions)
                    self._start(Engine(alone, saver.pledge, now), now)
                self._reach(settled=True)
            case Assignment() if not engine or engine.schedule.is_live:
                self._assigned(event, now)
            case Network() if engine or saver.remembered:
                self._follow(event, now)
            case Reset() if engine:
                self._seat_all(engine, now)
                engine.agents.reset(is_meant := engine.agents.ids == event.agent)
                series, rows = engine.assignment.series, is_meant.nonzero()[0]
                engine.tracking.seat(engine.assignment, frozenset(series[row] for row in rows))
                self._intake.forget(rows)  # Last, since the alerts that end here name the unit.
                saver.save_now()
            case Stop():
                self._part("stopped", now)
            case Leave():
                self._part("left", now)

    def _reach(self, **stages: bool) -> None:
        self._stage = self._stage._replace(**stages)

    def _take(self, event: NewSamples, now: float) -> None:
        if self._stage.parting:
            raise ColmeError(f"{self.name} has left the run, and takes no more samples")
        intake, saver, actions = self._intake, self._saver, self._actions
        if intake.is_crowded:
            self._make_room(now)
        accepted, actions.refused = intake.take(event, now, is_private=bool(saver.pledge.current))
        actions.accepted += accepted
        saver.note(saver.pledge.bind())

    def _make_room(self, now: float) -> None:
        if not self._engine:
            self._intake.room.sum_up()
        elif not self._intake.is_rehearsing:
            self._seat_all(self._engine, now)
        elif not self._reporter:  # Or else it has just said that it is part of no run.
            self._intake.end_rehearsal()

    def _seat_all(self, engine: Engine, now: float) -> None:
        """Give each series its row, and each row its samples."""
        intake = self._intake
        if engine.offer or intake.pending:
            intake.settle()
            intake.attach(engine, move := engine.regroup(intake.pending, now))
            # The journal holds new series by name, so only a forgotten one cannot wait.
            if move.forgotten:
                self._saver.save_now()
        intake.settle()

    @property
    def _assignment(self) -> Assignment | None:
        """A gateway that only rehearses is part of no run."""
        if self._intake.is_rehearsing:
            return None
        return self._engine.assignment if self._engine else self._saver.remembered

    def _registration(self, address: str) -> Register:
        engine, setup, assignment = self._engine, self._setup, self._assignment
        return Register(
            name=self.name,
            agents=max(setup.hosted, 1),
            address=address,
            instance=setup.instance,
            run=assignment.run if assignment else None,
            incarnation=engine.peers.incarnation if engine and assignment else 0,
            durable=self._saver.is_durable,
            algorithms=algorithm_names(),
            has_input=setup.has_input,
            gateway=setup.is_gateway,
            holdings=holdings_of(assignment, bool(self._intake.room), setup.is_gateway),
            promise=self._saver.pledge.held,
            rereads=setup.rereads,
        )

    def _assigned(self, given: Assignment, now: float) -> None:
        engine, saver, before = self._engine, self._saver, self._assignment
        if before is None:
            self._start(Engine(given, saver.pledge, now), now)
        elif (before.run, before.node) != (given.run, given.node):
            self._adopt(before, given, now)
        else:
            if engine is None:
                self._start(engine := saver.resume(now), now)
            if engine.offer or given.agents != before.agents:
                engine.offer = given
            else:
                self._follow(given.network, now)

    def _adopt(self, before: Assignment, given: Assignment, now: float) -> None:
        """Go over to another run, or to another place in this one, with all samples."""
        engine, actions = self._engine, self._actions
        self._intake.settle()
        saved = engine.checkpoint() if engine else self._saver.checkpoint()
        saved = {**saved, "tracking": engine.tracking.save()} if engine else saved
        after = merged(before, given, self._intake.catalogue.series[len(before.names) :])
        move = Move(before, after)
        successor = Engine(after, self._saver.pledge, now, saved, move)
        if engine:
            closing = [(socket, None) for socket in engine.handshakes.sockets()]
            actions.send = [*actions.send, *engine.peers.output, *closing]
        log.info("%s", adoption_in_words(before, after))
        # What is left of the metrics speaks of agents by their former numbers.
        actions.drop_backlog = EVERY_BATCH
        self._start(successor, now, move)

    def _follow(self, network: Network, now: float) -> None:
        engine = self._engine or self._saver.resume(now)
        engine.set_network(network, now)
        if not self._engine:
            self._start(engine, now)
        elif not self._setup.is_gateway:
            self._saver.save_now()

    def _start(self, engine: Engine, now: float, move: Move | None = None) -> None:
        self._engine, self.view, self._has_ended = engine, View(self._intake, engine), False
        self._saver.forget_stored()
        self._saver.save_now()
        self._intake.attach(engine, move)
        if self._saver.pledge.current:
            self._intake.repeats.dropped.clear()  # Their number tells of exact values.
        if self.view.received and (parts := self._saver.pledge.bind()):
            self._saver.note(parts)
        crash = engine.settings.fault_plan.crash(engine.assignment.node, engine.peers.incarnation)
        self._crash_round = crash.round if crash else math.inf
        if self._ending:
            engine.end(self._ending, now)
        self._reach(settled=True, started=True)

    def _part(self, ending: Ending, now: float) -> None:
        self._ending = self._ending or ending
        if self._engine:
            self._seat_all(self._engine, now)
            self._engine.end(ending, now)
        if self._reporter:
            self._reporter.hurry(now)
        has_company = self._engine or (self._reporter and self._reporter.is_registered)
        patience = self._setup.parting_seconds if has_company else 0.0
        self._done_at = min(self._done_at, now + patience)
        self._saver.save_now()
        self._reach(parting=True)

    def _acknowledged(self, reporter: Reporter, now: float) -> None:
        engine, report = self._engine, reporter.sent
        if not engine:
            # A live run assigns agents at once; only an experiment waits for the others.
            self._intake.in_experiment = True
            self._reach(settled=True)
        if report and report.batches:
            self._actions.drop_backlog = reporter.sent_through
        if not (report and report.ending):
            reporter.acknowledged(engine, now, is_ending=self._has_ended or self._stage.parting)
            return
        # A live run can be started again, and then its agents' samples still count.
        if engine and not engine.schedule.is_live and report.ending != "left":
            self._saver.save_now(over=b"yes")
        patience = 2 * engine.settings.schedule.peer_timeout if engine else 0.0
        self._done_at = min(self._done_at, now + patience)
        self._hang_up(reporter)
        self._reach(delivered=True)

    def _hang_up(self, reporter: Reporter) -> None:
        self._reporter, self._actions.send = None, [*self._actions.send, (reporter.socket, None)]

    def _tick(self, now: float) -> None:
        engine, reporter, saver = self._engine, self._reporter, self._saver
        if reporter and now >= reporter.ack_by:
            self._hang_up(reporter)
        saver.save_if_due(now)
        # No round runs along with a save, so that the save's cost can be told.
        if not engine or saver.is_wanted:
            return
        if engine.schedule.is_live and now >= engine.schedule.wake_at and not engine.ending:
            self._seat_all(engine, now)
        if not engine.ending and engine.tracking.advance(self._setup.epoch + now):
            self._actions.publish = True
        if engine.advance(now):
            self._intake.counted = engine.agents.samples.count
            self._actions.publish = True
            release = engine.agents.pipeline.release
            if release and release.take_news() and engine.schedule.is_live:
                # Saving comes before sending, so no restart draws a block's noise again.
                saver.save_now()
            self._actions.crash = engine.agents.round >= self._crash_round

    def _take_actions(self, now: float) -> Actions:
        actions, self._actions = self._actions, Actions()
        engine, reporter, saver = self._engine, self._reporter, self._saver
        wake_at = self._done_at
        if engine:
            if engine.ending and not self._has_ended:
                self._has_ended = saver.is_wanted = True
                if reporter:
                    reporter.hurry(now)
            peers = engine.peers
            if peers.output:
                actions.send, peers.output = [*actions.send, *peers.output], []
            if peers.dials:
                actions.dial, peers.dials = peers.dials, []
            # An injected delay starts when a message arrives.
            if not (engine.settings.schedule.faults or engine.tracking.is_waiting):
                actions.wake_after = peers.awaited_sockets()
            steps_at = math.inf if engine.ending else engine.tracking.wake_at - self._setup.epoch
            wake_at = min(wake_at, engine.wake_at, steps_at)
        if saver.is_wanted or saver.is_page_wanted:
            actions.save = saver.take(engine, self._intake)
        wake_at = min(wake_at, saver.due_at(engine, self._intake, now))
        if reporter:
            wake_at = min(wake_at, self._report(reporter, actions, now))
        if now >= self._done_at or (self._stage.delivered and engine and engine.is_done):
            self._reach(done=True)
        if isinstance(actions.report, Report):
            actions.report.durable = saver.is_durable
        actions.stage, actions.wake_at = self._stage, wake_at
        return actions

    def _report(self, reporter: Reporter, actions: Actions, now: float) -> float:
        """Speak to the coordinator, if that is due. Returns when it next may be."""
        engine = self._engine
        reporter.has_news |= bool(actions.save and actions.save.batches)
        if now >= (due_at := reporter.due_at(engine, self._intake, now)):
            reporter.await_backlog()
            due_at, actions.read_backlog = math.inf, engine is not None
            if not engine:
                actions.report = reporter.send(Report(ending=self._ending), now)
        elif now >= reporter.heartbeat_at(engine):
            actions.send = [*actions.send, (reporter.socket, HEARTBEAT)]
            reporter.spoke(now)
        return min(due_at, reporter.heartbeat_at(engine), reporter.ack_by)
