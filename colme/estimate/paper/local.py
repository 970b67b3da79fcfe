"""Going alone: the baseline."""

from colme.estimate.algorithm import Algorithm, Inbox, Step, Summary
from colme.protocol.traits import Traits


class Local(Algorithm):
    traits = Traits(topology="none", cuts=False)
    defends_itself = True  # It hears nobody.

    def step(self, round_number: int, own: Summary, inbox: Inbox) -> Step:
        return Step(own.mean_or_nan(), {})
