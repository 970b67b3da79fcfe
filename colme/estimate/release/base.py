"""A release: a stage that sees each reading, and speaks only when a block of them is full."""

from abc import ABC, abstractmethod

from colme.estimate.stage import Stage
from colme.estimate.summary import Summary
from colme.protocol.arrays import Bools, Floats


class Release(Stage, ABC):
    clamps = False
    """Whether it bounds the readings itself, in place of the filters."""
    _has_news = False

    @abstractmethod
    def advance(self, round_number: int, drifted: Bools | None) -> Bools | None:
        """Release the blocks that are full. Returns whom peers see start afresh, if anyone."""

    @abstractmethod
    def summary(self) -> Summary:
        """For the algorithm and the peers."""

    def reported(self) -> Summary:
        """For the coordinator."""
        return self.summary()

    def shown(self, columns: dict[str, Floats]) -> dict[str, Floats]:
        """For the coordinator, from the columns that follow from `summary`."""
        return columns

    def beside(self, exact: Summary) -> Summary:
        """The agents' exact samples, to be read beside a prior that was learnt from releases."""
        return exact

    def take_news(self) -> bool:
        """Whether a block was released since the last call."""
        has_news, self._has_news = self._has_news, False
        return has_news
