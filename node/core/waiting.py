"""One agent's samples while it is not yet known how the run will screen them."""

import logging
from collections.abc import Mapping

import numpy as np

from colme.estimate.samples import Samples
from colme.estimate.screening.table import kept_of
from colme.estimate.statistic import Moments
from colme.protocol.arrays import Array, Floats
from colme.protocol.readings import Readings

log = logging.getLogger(__name__)

SUMS = ("count", "mean", "squares")
ONLY = np.zeros(1, np.int64)


class Sums:
    """The count, mean, spread and ends of some samples."""

    def __init__(self, width: int) -> None:
        self.samples = Moments(1, width)
        self.ends: Floats = np.zeros((0, width))

    @property
    def count(self) -> int:
        return int(self.samples.count[0])

    def add(self, rows: Floats) -> None:
        if len(rows):
            self.samples.add_series(Readings.of(0, rows))
            both = np.concatenate((self.ends, rows))
            self.ends = np.array((both.min(axis=0), both.max(axis=0)))

    def save(self, prefix: str) -> dict[str, Array]:
        arrays = {name: getattr(self.samples, name) for name in SUMS} | {"ends": self.ends}
        return {prefix + name: array for name, array in arrays.items()}

    def restore(self, saved: Mapping[str, Array], prefix: str) -> None:
        self.samples.restore({name: saved[prefix + name].copy() for name in SUMS}, 1)
        # The first release kept no ends, so its mean stands in for them.
        self.ends = saved.get(prefix + "ends", self.samples.mean)


class Waiting:
    """The newest as they came, and older ones as sums, with and without their glitches."""

    def __init__(self, width: int) -> None:
        self.all = Sums(width)
        self._rows = [np.zeros((0, width))]
        self._old, self._old_screened = Sums(width), Sums(width)

    def add(self, rows: Floats) -> None:
        self.all.add(rows)
        self._rows.append(rows.copy())

    def _newest(self) -> Floats:
        self._rows = [np.concatenate(self._rows)]
        return self._rows[0]

    def sum_up(self) -> None:
        """Free the memory of the rows."""
        rows = self._newest()
        self._old.add(rows)
        self._old_screened.add(kept_of(rows, restarts=False))
        self._rows = [rows[:0].copy()]

    def hand_over(self, samples: Samples, agent: int) -> None:
        choices = [self._old_screened] if samples.screens else [self._old, self._old_screened]
        usable = [
            old for old in choices if not samples.valid or samples.valid.holds(old.ends).all()
        ]
        kept = usable[0].count if usable else 0
        if kept:
            sums = usable[0].samples
            samples.moments.merge(ONLY + agent, kept, sums.mean, sums.squares)
        elif self._old.count:
            log.warning(
                "set aside %d samples from before the start: only their sums were kept, and some "
                "are outside --valid",
                self._old.count,
            )
        samples.moments.count_aside(ONLY + agent, self._old.count - kept)
        samples.add(Readings.of(agent, self._newest()))

    def save(self) -> dict[str, Array]:
        saved = self.all.save("") | {"rows": self._newest()}
        if self._old.count:
            saved |= self._old.save("old.") | self._old_screened.save("screened.")
        return saved

    def restore(self, saved: Mapping[str, Array]) -> None:
        self.all.restore(saved, "")
        if "rows" not in saved:  # The first release kept only sums.
            self._old.restore(saved, "")
            self._old_screened.restore(saved, "")
            return
        self._rows = [saved["rows"]]
        if "old.count" in saved:
            self._old.restore(saved, "old.")
            self._old_screened.restore(saved, "screened.")
