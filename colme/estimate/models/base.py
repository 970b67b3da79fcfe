"""What the runtime needs of an algorithm that learns from rows."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from colme.estimate.algorithm import Algorithm
from colme.estimate.models.design import Design
from colme.estimate.stage import Stage, chosen
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.readings import Readings
from colme.protocol.traits import Traits


class Model(Algorithm):
    """A row is a value and then a row of `Design`. No row may get into a message.

    `state["scores"]` has, for each agent, the loss that pooling saved and that of going alone.
    """

    traits = Traits(
        cuts=False, sends_summary=False, uses=frozenset({"level"}), settle=50, takes_rows=True
    )
    defends_itself = True

    @cached_property
    def design(self) -> Design:
        return Design(self.setup.settings.learning)

    def filters(self) -> Sequence[Stage]:
        return (Learning(self),)

    @abstractmethod
    def learn(self, agents: Ints, rows: Floats) -> Bools:
        """One row for each listed agent. Tells which of them drifted, and now has only that."""

    @abstractmethod
    def learn_batch(self, agent: int, rows: Floats) -> int | None:
        """Oldest first. If the agent drifted, tells from which row on it remembers them."""

    @abstractmethod
    def drop(self, agents: Ints) -> None:
        """Forget these agents' rows."""

    def fade(self, agents: Ints, share: Floats) -> None:
        """Keep only this share of their rows."""
        raise NotImplementedError

    def forget(self, agents: Bools) -> None:
        """`drop` has done it, and the rows that came since then count."""

    @abstractmethod
    def predict(self, agents: Ints, rows: Floats) -> dict[str, Floats]:
        """For rows with no value; it must change nothing. −1 − k is a stranger with k's metric."""

    @abstractmethod
    def records(self, *, final: bool, released: bool = False) -> dict[str, Array]:
        """What the coordinator keeps, as in fitted.py. It must change nothing."""


class Learning(Stage):
    """The model takes whole rows and watches for drift. Their values go on, for their mean."""

    sets_aside = True

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model, self._hosted = model, len(model.setup.ids)

    def _whole(self, readings: Readings) -> tuple[Readings, Floats]:
        rows = self._model.design.rows_of(readings)
        whole = np.asarray(np.isfinite(rows).all(axis=1))
        return self.set_aside(readings, ~whole), rows[whole]

    def add(self, readings: Readings) -> None:
        readings, rows = self._whole(readings)
        if len(rows):
            if (drifted := self._model.learn(readings.rows, rows)).any():
                self.after.restart(chosen(readings.rows[drifted], self._hosted), drifted=True)
            self.after.add(readings)

    def add_series(self, readings: Readings) -> None:
        readings, rows = self._whole(readings)
        if len(rows):
            agent = int(readings.rows[0])
            if (since := self._model.learn_batch(agent, rows)) is not None:
                self.after.restart(chosen(agent, self._hosted), drifted=True)
            self.after.add_series(readings.take(slice(since, None)))

    def fade(self, rows: Ints, share: Floats) -> None:
        self._model.fade(rows, share)
        super().fade(rows, share)

    def readmit(self, readings: Readings, since: float) -> None:
        self.add_series(readings)

    def restart(self, rows: Bools, *, drifted: bool) -> None:
        self.forget(rows)
        self.after.restart(rows, drifted=drifted)

    def forget(self, rows: Bools) -> None:
        self._model.drop(np.flatnonzero(rows))
        self._model.state["scores"][rows] = 0
