"""A family that gossips beside the run's algorithm, and answers for some series or columns."""

from collections.abc import Sequence
from typing import Any, ClassVar, cast

import numpy as np

from colme.estimate.algorithm import Inbox, Summary
from colme.estimate.family import Family, Heard
from colme.estimate.gossip.topics import F
from colme.protocol.arrays import Array, Bools, Ints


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

    def hear(self, released: Summary, inbox: Inbox) -> Heard[F]:
        self._blurred = released if self.setup.blurs else None
        return super().hear(released, cast(Inbox, _Renamed(inbox, self.name)))


class _Renamed:
    def __init__(self, inbox: Inbox, prefix: str) -> None:
        self._inbox, self._prefix = inbox, prefix

    def board(self, name: str) -> tuple[Array, Ints]:
        return self._inbox.board(f"{self._prefix}.{name}")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inbox, name)
