"""Which readings count. Samples puts these filters in order."""

from colme.estimate.bounds import ValidRange
from colme.estimate.drift import DriftDetector
from colme.estimate.stage import Stage, chosen
from colme.estimate.steps import StepDetector
from colme.protocol.arrays import Bools
from colme.protocol.readings import Readings

# A batch is watched in pieces, so that an alarm wastes little work on the samples after it.
PIECE = 1024


class Valid(Stage):
    """Sets aside what lies outside --valid."""

    sets_aside = True

    def __init__(self, valid: ValidRange) -> None:
        super().__init__()
        self._valid = valid

    def apply(self, readings: Readings) -> Readings:
        return self.set_aside(readings, ~self._valid.holds(readings.values))


class Drift(Stage):
    """Starts a series afresh once its mean has changed."""

    name = "drift"

    def __init__(self, detector: DriftDetector | StepDetector, hosted: int) -> None:
        self._detector, self._hosted, self.state = detector, hosted, detector.state

    def add(self, readings: Readings) -> None:
        if (alarms := self._detector.observe(readings.rows, readings.values)).any():
            self.restart(chosen(readings.rows[alarms], self._hosted), drifted=True)
        self.after.add(readings)

    def add_series(self, readings: Readings) -> None:
        row, first, watched = int(readings.rows[0]), 0, 0
        while len(piece := readings.values[watched : watched + PIECE]):
            if (alarm := self._detector.first_alarm(row, piece)) is None:
                watched += len(piece)
            else:
                self.restart(chosen(row, self._hosted), drifted=True)
                first = watched + alarm
                watched = first + 1
        self.after.add_series(readings.take(slice(first, None)))

    def readmit(self, readings: Readings, since: float) -> None:
        """Unless a change has ended their time."""
        if since <= self._detector.taken(int(readings.rows[0])):
            self.after.readmit(readings, since)

    def restart(self, rows: Bools, *, drifted: bool) -> None:
        if drifted:
            self._detector.forget(rows)
        else:
            self.forget(rows)
        self.after.restart(rows, drifted=drifted)
