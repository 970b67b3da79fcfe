"""A node's side of the conversation with the coordinator. Agents never wait for it."""

import math

from colme.node.core.boundary import Backlog, NodeSetup, Socket
from colme.node.core.engine import Engine
from colme.node.core.intake import FILTERED, Intake
from colme.protocol.arrays import to_column
from colme.protocol.control import Report
from colme.protocol.series import SAMPLED_AT, Series
from colme.protocol.tracking import Alert

REPORT_SECONDS = 0.5
ACK_SECONDS = 30.0
SNAPSHOT_SECONDS_PER_AGENT = 4e-4
HEARTBEATS_A_TIMEOUT = 3
PROBE_SECONDS = 60.0
"""Heartbeats get no answer, so only a report shows that the connection still works."""


class Reporter:
    """One connection. Each report follows the acknowledgement of the message before.

    A live node reports only when it has news, and otherwise sends heartbeats.
    """

    def __init__(self, socket: Socket, setup: NodeSetup, now: float) -> None:
        """The registration goes out now."""
        self.socket, self._epoch = socket, setup.epoch
        self.is_registered = False
        self.has_news = True
        """Of a kind that the engine does not show."""
        self.ack_by = now + ACK_SECONDS
        self.sent: Report | None = None
        self.sent_through = 0
        """The last batch of the backlog that the report holds."""
        self.show: list[Series] = []
        """The series whose readings the coordinator asks for."""
        self._shown: tuple[list[Series], int] | None = None
        self._has_more = False
        self._alerts: list[Alert] | None = None
        self._snapshot_at = now if setup.early_snapshots else math.inf
        self._free_at = math.inf
        """No report goes before this."""
        self._reported_at = self._spoke_at = now
        self._told_standing: object = None
        self._told_figures: object = None

    def acknowledged(self, engine: Engine | None, now: float, *, is_ending: bool) -> None:
        pause = min(REPORT_SECONDS, _timeout(engine) / 4)
        self.is_registered, self.ack_by = True, math.inf
        self._free_at = now if is_ending or self._has_more else now + pause

    def hurry(self, now: float) -> None:
        if self._free_at < math.inf:
            self._free_at, self.has_news = now, True

    def due_at(self, engine: Engine | None, intake: Intake, now: float) -> float:
        """When the next report goes, unless news comes before."""
        if now < self._free_at or self.has_news or not (engine and engine.schedule.is_live):
            return self._free_at
        if engine.ending or self._told_standing != self._standing(engine):
            return self._free_at
        probe_at = self._reported_at + PROBE_SECONDS
        is_told = self._told_figures == _figures(engine, intake)
        return probe_at if is_told else min(probe_at, self._snapshot_at)

    def heartbeat_at(self, engine: Engine | None) -> float:
        if self._free_at == math.inf:
            return math.inf
        return self._spoke_at + _timeout(engine) / HEARTBEATS_A_TIMEOUT

    def spoke(self, now: float) -> None:
        self._spoke_at = now

    def _standing(self, engine: Engine) -> object:
        return engine.agents.round, engine.assignment, engine.peers.troubled(), self.show

    def report_on(self, engine: Engine, intake: Intake, backlog: Backlog, now: float) -> Report:
        self.sent_through, self._has_more = backlog.through, backlog.more
        final, figures = engine.ending is not None and not backlog.more, _figures(engine, intake)
        if snapshot := final or (now >= self._snapshot_at and figures != self._told_figures):
            self._snapshot_at = now + SNAPSHOT_SECONDS_PER_AGENT * len(engine.agents.ids)
            self._told_figures = figures
        self._told_standing, self.has_news = self._standing(engine), backlog.more
        report = engine.report(backlog.batches, snapshot=snapshot, final=final)
        report.clock = self._epoch + now if engine.schedule.is_live else None
        if report.snapshot and engine.schedule.is_live:
            report.snapshot.columns[SAMPLED_AT] = to_column(intake.sampled_at[: intake.hosted])
            shown = intake.with_filtered(engine.agents.pipeline.reported_columns(), intake.hosted)
            for name in shown.keys() & FILTERED:
                report.snapshot.columns[name] = to_column(shown[name])
        if report.snapshot and (tracking := engine.tracking).followers:
            tracked = tracking.reported_columns(engine.agents.pipeline.reported_columns())
            report.snapshot.columns |= {name: to_column(cells) for name, cells in tracked.items()}
            if not engine.schedule.is_live:
                report.tracks = tracking.results() if final else b""
            elif (alerts := tracking.reported_alerts()) != self._alerts:
                report.alerts = self._alerts = alerts
        if engine.tracking.may_report and self._shown != (self.show, engine.tracking.changes):
            self._shown = self.show, engine.tracking.changes
            report.tracks = report.tracks or engine.tracking.tracks_of(self.show)
        return self.send(report, now)

    def send(self, report: Report, now: float) -> Report:
        self.sent, self.ack_by, self._free_at = report, now + ACK_SECONDS, math.inf
        self._reported_at = self._spoke_at = now
        return report

    def await_backlog(self) -> None:
        self._free_at = math.inf


def _timeout(engine: Engine | None) -> float:
    return engine.settings.schedule.peer_timeout if engine else math.inf


def _figures(engine: Engine, intake: Intake) -> object:
    """The same for as long as a snapshot would be."""
    changes = engine.agents.round, engine.tracking.changes, intake.changes
    return changes, engine.assignment, engine.network
