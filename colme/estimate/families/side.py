"""A family that gossips beside the run's algorithm, and answers for some series or columns."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from colme.estimate.algorithm import Inbox, Summary
from colme.estimate.family import Family, Heard
from colme.estimate.gossip.topics import F
from colme.protocol.arrays import Bools


class Side(Family[F]):
    name: ClassVar[str]
    """It goes before the names of its fields and of its saved arrays."""
    adds: Sequence[str] = ()
    """The columns that it gives for the series of the run's algorithm."""

    def answers(self, own: Summary) -> Bools:
        """The series whose estimates and other columns are its own."""
        return np.zeros(len(own.count), bool)

    def is_idle(self, inbox: Inbox) -> bool:
        """Whether it has nothing to say or to answer in this round."""
        return False

    @property
    def prefix(self) -> str:
        return f"{self.name}."

    def hear(self, released: Summary, inbox: Inbox) -> Heard[F]:
        self.note(released)
        return super().hear(released, inbox)

    def note(self, released: Summary) -> None:
        """Have it tell this summary from the exact one."""
        self._blurred = released if self.setup.blurs else None
