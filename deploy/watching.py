"""What launchers tell whoever watches a run, and how a run is interrupted."""

import logging
import signal
from collections.abc import Callable
from dataclasses import dataclass

from colme.coordinator.run.standing import Status
from colme.results.result import REPORT_FILE, Result

log = logging.getLogger(__name__)

WATCH_SECONDS = 0.25

Watch = Callable[[Status], None]


@dataclass
class Interruption:
    """A signal handler that only takes note, so that the run ends between two steps."""

    caught: signal.Signals | None = None
    wake: Callable[[], object] | None = None

    def __call__(self, caught: signal.Signals) -> None:
        self.caught = caught
        if self.wake:
            self.wake()


def draw_report(result: Result, interruption: Interruption) -> None:
    if (
        result.path is None
        or result.summary["settings"]["no_report"]
        or not result.summary["rounds"]
    ):
        return
    if interruption.caught:
        log.info("to draw the report: colme report %s", result.path)
        return
    from colme.results.report import write_report  # Plotting is slow to import.

    write_report([result], result.path / REPORT_FILE)
