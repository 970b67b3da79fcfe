"""What the runtime needs of an algorithm that learns from rows."""

from abc import abstractmethod
from functools import cached_property

from colme.estimate.algorithm import Algorithm
from colme.estimate.models.design import Design
from colme.protocol.arrays import Array, Bools, Floats, Ints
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
        return Design(self.setup.settings)

    @abstractmethod
    def learn(self, agents: Ints, rows: Floats) -> Bools:
        """One row for each listed agent. Tells which of them drifted, and now has only that."""

    @abstractmethod
    def learn_batch(self, agent: int, rows: Floats) -> int | None:
        """Oldest first. If the agent drifted, tells from which row on it remembers them."""

    @abstractmethod
    def drop(self, agents: Ints) -> None:
        """Forget these agents' rows."""

    def forget(self, agents: Bools) -> None:
        """`drop` has done it, and the rows that came since then count."""

    @abstractmethod
    def predict(self, agents: Ints, rows: Floats) -> dict[str, Floats]:
        """For rows with no value. The agent -1 is a stranger. It must change nothing."""

    @abstractmethod
    def records(self, *, final: bool) -> dict[str, Array]:
        """What the coordinator keeps, as in stored.py. It must change nothing."""
