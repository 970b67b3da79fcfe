"""A stage of the way that readings take: a filter, a release or a statistic."""

from collections.abc import Callable, Collection, Mapping
from typing import ClassVar

import numpy as np

from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.errors import InputError
from colme.protocol.readings import Readings

Arrays = Mapping[str, Array]
Draw = Callable[..., Floats]
"""Secret normal numbers, of the given shape for each row that is being released."""

BLUR = 1.5
"""The noise in a blurred sum, in variances of one sample. The next sum shows a block again, and
with this much the two together tell no more than one with a noise of 1."""


class Stage:
    """It hands everything on, unless it overrides that. A plain filter needs only `apply`."""

    name: ClassVar[str] = ""
    """Its arrays are saved under this."""
    version: ClassVar[int] = 1
    """Raise it when they change their meaning, and have `restore` convert the older ones."""
    sets_aside = False
    after: "Stage"

    def __init__(self) -> None:
        self.state: dict[str, Array] = {}
        """Arrays with a row for each series."""

    def apply(self, readings: Readings) -> Readings:
        """What goes on, of any number of readings."""
        return readings

    def add(self, readings: Readings) -> None:
        """At most one reading of each series, by ascending row."""
        if len((readings := self.apply(readings)).rows):
            self.after.add(readings)

    def add_series(self, readings: Readings) -> None:
        """One series' readings, oldest first."""
        if len((readings := self.apply(readings)).rows):
            self.after.add_series(readings)

    def readmit(self, readings: Readings, since: float) -> None:
        """One series' readings that were set aside, and count after all. `since` came later."""
        self.after.readmit(readings, since)

    def restart(self, rows: Bools, *, drifted: bool) -> None:
        """What these series kept is void: it was kept in error, or their level has changed."""
        self.after.restart(rows, drifted=drifted)

    def fade(self, rows: Ints, share: Floats) -> None:
        """Keep only this share of what each of these series remembers."""
        self.after.fade(rows, share)

    def set_aside(self, readings: Readings, unfit: Bools) -> Readings:
        """Have these counted, and return the others."""
        if not unfit.any():
            return readings
        self.after.count_aside(readings.rows[unfit], 1)
        return readings.take(~unfit)

    def count_aside(self, rows: Array, count: Array | float) -> None:
        self.after.count_aside(rows, count)

    def release(self, rows: Ints, draw: Draw) -> None:
        """A family's own statistic takes a blurred copy here, and speaks only of that."""

    def forget(self, rows: Bools) -> None:
        """Make these series as new, in this stage alone."""
        for values in self.state.values():
            values[rows] = 0

    def save(self) -> dict[str, Array]:
        return self.state

    def restore(self, saved: Arrays, version: int) -> None:
        """The stages after this one have been restored. With none of its arrays, it is new."""
        restore_arrays(self.state, saved, self.name)


def chosen(rows: Ints | int, hosted: int) -> Bools:
    mask = np.zeros(hosted, bool)
    mask[rows] = True
    return mask


def restore_arrays(
    state: dict[str, Array], saved: Arrays, owner: str, optional: Collection[str] = ()
) -> None:
    """Take the arrays that `state` has too. An optional one is left out if it does not fit."""
    for name in state.keys() & saved.keys():
        found, wanted = saved[name], state[name]
        if (found.shape, found.dtype.kind) == (wanted.shape, wanted.dtype.kind):
            state[name] = found
        elif name not in optional:
            raise misfit(f"{owner}.{name}", found, wanted.shape)


def misfit(name: str, found: Array, wanted: tuple[int, ...]) -> InputError:
    return InputError(
        f"the checkpoint's array {name} has the shape {np.shape(found)} and the type "
        f"{found.dtype}, where this run needs the shape {wanted}; restore the state from a "
        "backup, or move it away to start from nothing"
    )
