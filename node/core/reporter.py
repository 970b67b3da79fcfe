"""A node's side of the conversation with the coordinator. Agents never wait for it."""

import math

from colme.node.core.boundary import Backlog, NodeSetup, Socket
from colme.node.core.engine import Engine
from colme.node.core.intake import FILTERED, Intake
from colme.protocol.arrays import to_column
from colme.protocol.control import Report
from colme.protocol.series import SAMPLE_AGE, Series
from colme.protocol.tracking import Alert

REPORT_SECONDS = 0.5
ACK_SECONDS = 30.0
SNAPSHOT_SECONDS_PER_AGENT = 4e-4


class Reporter:
    """One connection. Each report follows the acknowledgement of the message before."""

    def __init__(self, socket: Socket, setup: NodeSetup, now: float) -> None:
        """The registration goes out now."""
        self.socket = socket
        self.is_registered = False
        self.due_at = math.inf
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

    def acknowledged(self, engine: Engine | None, now: float, *, is_ending: bool) -> None:
        pause = (
            min(REPORT_SECONDS, engine.settings.schedule.peer_timeout / 4)
            if engine
            else REPORT_SECONDS
        )
        self.is_registered, self.ack_by = True, math.inf
        self.due_at = now if is_ending or self._has_more else now + pause

    def hurry(self, now: float) -> None:
        if self.due_at < math.inf:
            self.due_at = now

    def report_on(self, engine: Engine, intake: Intake, backlog: Backlog, now: float) -> Report:
        self.sent_through, self._has_more = backlog.through, backlog.more
        final = engine.ending is not None and not backlog.more
        if snapshot := final or now >= self._snapshot_at:
            self._snapshot_at = now + SNAPSHOT_SECONDS_PER_AGENT * len(engine.agents.ids)
        report = engine.report(backlog.batches, snapshot=snapshot, final=final)
        if report.snapshot and engine.schedule.is_live:
            report.snapshot.columns[SAMPLE_AGE] = to_column(intake.ages(now))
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
        self.sent, self.ack_by = report, now + ACK_SECONDS
        return report
