"""How much noise keeps the totals from showing the part of a reading that the fleet does not share.

A peer that takes its own terms off the totals is left with a weighted sum of the others' readings
for each signal. They explain a share of each one's rest that is its leverage, wᵀJ⁻¹w/ψ, and the
leverages add up to the number of signals. Noise of β times the rest's variance divides that share
by 1 + β.
"""

import math
from typing import NamedTuple

import numpy as np

from colme.estimate.algebra import dot
from colme.estimate.tracking.signals import SIGNALS, Loadings, Signals
from colme.estimate.tracking.state import Part
from colme.estimate.tracking.sums import Sums
from colme.protocol.arrays import Bools, Floats

CROWD = 2 * SIGNALS
"""From so many series outside any one peer, it explains under a tenth of a reading's rest."""
SHOWN = 0.09
"""The share that the signals and the shape may show in a crowd. The other sums show a little."""
THRONG = 100
"""So many series can tell all signals with no noise on average: (SIGNALS + 1) / SHOWN."""
MARGIN = 1.5
"""On a leverage. Each ψ holds some of what the signals miss, so J overstates what hides a rest."""
FIRST = 3
"""A crowd short of a throng tells so many signals. More would cost more noise than they give."""
FEW = 2
"""β where there is no crowd. Even a lone term then shows only a third."""
COUNTS = 5


def counts_of(series: int, neighbours: int) -> Floats:
    """A node's part of the public counts, for so many series with a reading.

    They are the series, their square, those that were added up before, those under a mask, and
    whether it has any.
    """
    return np.array([series, series**2, 0, series * (neighbours > 1), series > 0], np.float64)


def counts_after(voices: float) -> Floats:
    """The same once the step is over, for a peer that is behind."""
    return np.array([0, 0, voices, 0, 0], np.float64)


def were_added_up(counts: Floats) -> float:
    return float(counts[2])


def _largest(counts: Floats) -> float:
    """None of the nodes that these counts add up has more series, by Samuelson's inequality."""
    series, squares, _, _, nodes = counts.tolist()
    nodes = max(nodes, 1)
    spread = math.sqrt(max(nodes * squares - series**2, 0) * (nodes - 1))
    return float(min((series + spread) / nodes, series))


class Cover(NamedTuple):
    """Among how many series those of a node hide at one step, from the peer that has the most."""

    draws: Floats
    """A secret standard normal for each series."""
    least: float
    most: float
    """With `least`, bounds on the series outside that peer, the node's own among them."""
    chorus: float
    """At least so many of them have a chorus as large, and so tell all that this node does."""
    others: float
    """The series of all other nodes."""
    outside: float
    """At least so many of `others` are not that peer's."""

    @property
    def signals(self) -> int:
        """How many are told."""
        return FIRST if self.most >= CROWD and self.chorus < THRONG else SIGNALS

    @classmethod
    def of(cls, draws: Floats, own: Floats, total: Floats) -> "Cover":
        series, is_masked = float(own[0]), bool(own[3])
        theirs = np.maximum(total - own, 0)
        others, squares, _, masked, _ = theirs.tolist()
        if not (is_masked and others):
            return cls(draws, series, series, series, others, 0)
        outside = others - _largest(theirs)
        most = series + max(others - squares / others, outside)
        chorus = series + masked - _largest(own + theirs)
        return cls(draws, series + outside, most, max(chorus, series), others, outside)


class Voice(Part):
    """The loadings of what a node tells. J would give away any that were learnt without blur."""

    def __init__(self, start: Floats) -> None:
        self.loadings = Loadings(start)
        self.has_begun = np.zeros(len(start), bool)

    def begin(self, exact: Loadings) -> None:
        """A series starts from what it has learnt before it first tells anything under blur."""
        if len(new := np.flatnonzero(~self.has_begun)):
            self.loadings.copy_rows(new, exact.save(), new)
            self.has_begun[new] = True


class Heard(Part):
    """What follows from the totals as all peers have them, with this node's terms blurred."""

    def __init__(self) -> None:
        self.signals = Signals()
        self.information, self.voices = np.zeros((SIGNALS, SIGNALS)), np.zeros(1)
        """Of the other nodes, at the last step."""

    def update(self, total: Sums, own: Sums) -> bool:
        """Returns whether the totals were credible."""
        credible = self.signals.update(total.information, total.evidence)
        self.information = (total.information - own.information) * credible
        self.voices[0] = total.voices - own.voices
        return credible

    def blur(self, cover: Cover, loadings: Loadings, speaks: Bools) -> Floats:
        """β for each series. The counts set a floor, which no false or stale J can lower."""
        if cover.most < CROWD:
            return np.full(len(speaks), float(FEW))
        told = cover.signals
        weighed = loadings.loading[:, :told] * np.sqrt(loadings.precision * speaks)[:, None]
        share = cover.outside / max(cover.others, self.voices[0], 1)
        information = weighed.T @ weighed + share * self.information[:told, :told]
        leverage = dot(weighed @ np.linalg.pinv(information, hermitian=True), weighed)
        series = max(cover.least, CROWD)
        # The shape is one more sum, in which all count alike.
        shown = np.clip(MARGIN * leverage, told / series, 1) + 1 / series
        blur: Floats = np.maximum(shown / SHOWN - 1, 0)
        return blur
