"""Showing a run: a progress bar on a terminal, log lines elsewhere, and the closing summary."""

import contextlib
import logging
import sys
from collections.abc import Iterator
from time import monotonic

import click

from colme.cli.terminal import say, say_alerts
from colme.coordinator.run.standing import Status
from colme.deploy.watching import Watch
from colme.protocol.errors import ColmeError
from colme.results.findings import findings
from colme.results.result import REPORT_FILE, Result
from colme.settings.process import LogOptions

log = logging.getLogger(__name__)

DEGRADED = 3
BUSY_LINE_SECONDS = 2.0
CALM_LINE_SECONDS = 30.0


@contextlib.contextmanager
def progress(logs: LogOptions) -> Iterator[Watch]:
    if not sys.stderr.isatty() or logs.log_format == "json":
        yield LogLines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
    from rich.table import Column

    words = TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold"))
    columns = (BarColumn(bar_width=16), TimeElapsedColumn(), words)
    console = Console(stderr=True, soft_wrap=True)
    with Progress(*columns, console=console, refresh_per_second=4, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda status: bar.update(
            task, description=status.line(), completed=status.round, total=status.rounds
        )


class LogLines:
    def __init__(self) -> None:
        self._line = self._state = ""
        self._logged_at = 0.0
        self._has_last_round = False

    def __call__(self, status: Status) -> None:
        line, waited = status.line(), monotonic() - self._logged_at
        pause = CALM_LINE_SECONDS if status.live or line == self._line else BUSY_LINE_SECONDS
        if status.round == status.rounds and status.detail in ("", "settling"):
            # The last round is told once, when its figures are final or are long in coming.
            is_due = (
                waited >= CALM_LINE_SECONDS
                if status.state == "running"
                else not self._has_last_round
            )
            self._has_last_round |= is_due
        else:
            self._has_last_round = False  # A sweep has one run after another.
            is_repeat = status.live and line == self._line
            is_due = (waited >= pause and not is_repeat) or (
                status.state != self._state and line != self._line
            )
        if is_due:
            log.info("%s", line)
            self._line, self._state, self._logged_at = line, status.state, monotonic()


def conclude(result: Result) -> None:
    """Print the closing summary, and exit as the run's status asks."""
    if result.status == "failed":
        raise ColmeError(f"the run failed: {result.summary['error']}")
    for line in findings(result):
        say(line)
    rows = zip(*result.alerts.values(), strict=True)
    say_alerts([dict(zip(result.alerts, row, strict=True)) for row in rows])
    if result.path:
        if result.summary["source"] != "synthetic" and not result.summary["settings"]["resample"]:
            click.echo(f"Estimates: {result.path / 'estimates.csv'}")
        for name in ("coefficients", "readings"):
            if (path := result.path / f"{name}.csv").exists():
                click.echo(f"{name.title()}: {path}")
        report = result.path / REPORT_FILE
        click.echo(f"Results: {result.path}" + (f"\nReport: {report}" if report.exists() else ""))
    if result.status == "degraded":
        sys.exit(DEGRADED)
