"""Which readings count. Samples puts these filters in order."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np

from colme.estimate.drift import DriftDetector
from colme.estimate.screening.rule import ValidRange
from colme.estimate.screening.screen import Decision, Held, Restart, Screen
from colme.estimate.stage import Arrays, Stage, restore_arrays
from colme.estimate.statistic import Moments
from colme.estimate.steps import StepDetector
from colme.protocol.arrays import Array, Bools, Ints
from colme.protocol.readings import Readings
from colme.settings import Settings

# A batch is watched in pieces, so that an alarm wastes little work on the samples after it.
PIECE = 1024


def chosen(rows: Ints | int, hosted: int) -> Bools:
    mask = np.zeros(hosted, bool)
    mask[rows] = True
    return mask


class Valid(Stage):
    """Sets aside what lies outside --valid."""

    sets_aside = True

    def __init__(self, valid: ValidRange) -> None:
        super().__init__()
        self._valid = valid

    def apply(self, readings: Readings) -> Readings:
        return self.set_aside(readings, ~self._valid.holds(readings.values))


class Glitches(Stage):
    """Sets aside what the screen takes for a glitch, and takes it back if it proves real."""

    name = "screen"
    sets_aside = True

    def __init__(self, settings: Settings, kept: Moments) -> None:
        super().__init__()
        self._kept, self._hosted = kept, len(kept.count)
        self.screen = Screen(self._hosted, settings.dimensions, restarts=settings.drift)

    def add(self, readings: Readings) -> None:
        plain = self.screen.keep_plain(readings.rows, readings.values)
        if not plain.all():
            for place in np.flatnonzero(~plain):
                self.add_series(readings.take(slice(place, place + 1)))
            readings = readings.take(plain)
        super().add(readings)

    def add_series(self, readings: Readings) -> None:
        row = int(readings.rows[0])
        self._carry_out(row, self.screen.take(row, readings.values))

    def _carry_out(self, row: int, decisions: Iterable[Decision]) -> None:
        for _, alike in groupby(decisions, type):
            kept = []
            for decision in alike:
                if isinstance(decision, Restart):
                    self.after.restart(chosen(row, self._hosted), drifted=decision.changed)
                elif isinstance(decision, Held):
                    copies = np.tile(decision.value, (decision.copies, 1))
                    self.after.readmit(Readings.of(row, copies), decision.since)
                else:
                    kept.append(decision.values)
            if kept:
                super().add_series(Readings.of(row, np.concatenate(kept)))

    def forget(self, rows: Bools) -> None:
        self.screen.forget(rows)

    def save(self) -> dict[str, Array]:
        return self.screen.save()

    def restore(self, saved: Arrays, version: int) -> None:
        if not saved:
            self.screen.presume(self._kept.count, self._kept.mean, self._kept.variance)
            return
        restore_arrays(self.save(), saved, self.name, optional=["held"])
        self.screen.restore(saved)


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
