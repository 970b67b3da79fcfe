"""What a live reading passes as it comes, ahead of the valid range and the screen for glitches.

These need no run, so a node's answers are right from its first sample. Series are known by their
numbers in the catalogue.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np

from colme.node.core.waiting import Taken, WaitingRoom
from colme.protocol.arrays import Bools, Floats, Ints

# A node's series share the memory of times, and each has a part of it between these bounds.
SHARED_TIMES = 2**17
FEWEST_TIMES, MOST_TIMES = 4, 1000
MAX_DROPPED_NUMBERS = 10_000

T = TypeVar("T")


class Units:
    """A series keeps to the first unit that it names. A reading that names none always passes."""

    def __init__(self, saved: Mapping[str, Any]) -> None:
        self.of: dict[int, str] = saved.get("units", {})
        self.set_aside = Counter[int](saved.get("set_aside", {}))

    def passing(self, series: Ints, units: Sequence[str]) -> Bools:
        first = self.of.setdefault
        pairs = zip(series.tolist(), units, strict=True)
        passes = np.array([not unit or first(number, unit) == unit for number, unit in pairs], bool)
        self.set_aside.update(series[~passes].tolist())
        return passes

    def forget(self, series: int) -> None:
        self.of.pop(series, None)
        del self.set_aside[series]

    def renumber(self, numbers: Sequence[int]) -> None:
        self.of = _renumbered(self.of, numbers)
        self.set_aside = Counter(_renumbered(self.set_aside, numbers))

    def save(self) -> dict[str, Any]:
        return {"units": self.of, "set_aside": self.set_aside}


class Repeats:
    """A reading with the time and the value of one from an earlier message counts once.

    Events may well be alike, so a series keeps all while it has only 0s and 1s, and for good once
    it has shown two values at one time. It then gets back those that were dropped.
    """

    def __init__(self, saved: Mapping[str, Any]) -> None:
        self.dropped = Counter[int](saved.get("dropped", {}))
        self._is_events: dict[int, bool] = saved.get("is_events", {})
        """A series is missing here while it has only 0s and 1s, and none together."""
        self._held = WaitingRoom.restored(saved["held"]) if saved else WaitingRoom()
        self._seen: defaultdict[int, dict[float, float]] = defaultdict(dict)
        """The mark of each series' value, at its latest times."""
        if saved:
            pairs = zip(saved["times"].tolist(), saved["marks"].tolist(), strict=True)
            self._seen |= {series: dict(islice(pairs, n)) for series, n in saved["seen"].items()}

    def sift(self, taken: Taken, has_seconds: Bools, messages: Ints) -> list[Taken]:
        """Any readings that come back, and then those of `taken` that count."""
        places, is_events, all_seen = np.flatnonzero(has_seconds), self._is_events, self._seen
        is_varied = ((taken.values != 0) & (taken.values != 1)).any(axis=1)
        columns = (taken.series, taken.times, _marks(taken), is_varied, messages)
        came_in: dict[tuple[int, float], int] = {}
        repeats, events = [], []
        for place, series, time, mark, varied, message in zip(
            places.tolist(), *(column[places].tolist() for column in columns), strict=True
        ):
            if is_events.setdefault(series, False) if varied else is_events.get(series):
                continue
            if (known := all_seen[series].get(time)) is None:
                all_seen[series][time], came_in[series, time] = mark, message
            elif known != mark:
                is_events[series] = True
                events.append(series)
                del all_seen[series]
            elif series in is_events and came_in.get((series, time)) != message:
                repeats.append(place)
        self._trim(set(taken.series[places].tolist()))
        if repeats:
            self.dropped.update(taken.series[repeats].tolist())
            self._held.add(taken.take(np.array(repeats)))
            taken = taken.take(np.delete(np.arange(len(taken.series)), repeats))
        back = self._held.leave(lambda series: np.isin(series, events)) if events else []
        for part in back:
            self.dropped.subtract(part.series.tolist())
        if self._held.numbers > 2 * MAX_DROPPED_NUMBERS:
            self._held.keep_latest(MAX_DROPPED_NUMBERS)
        return [*back, taken]

    def _trim(self, touched: set[int]) -> None:
        most = min(max(SHARED_TIMES // (len(self._seen) or 1), FEWEST_TIMES), MOST_TIMES)
        for series in touched:
            if len(seen := self._seen.get(series, {})) > most:
                for time in list(islice(seen, len(seen) - most)):
                    del seen[time]

    def forget(self, series: int) -> None:
        """Its times stay, since a reading from before a reset is still no news."""
        del self.dropped[series]
        self._held.leave(lambda held: held == series)

    def renumber(self, numbers: Sequence[int]) -> None:
        self.dropped = Counter(_renumbered(self.dropped, numbers))
        self._is_events = _renumbered(self._is_events, numbers)
        self._seen = defaultdict(dict, _renumbered(self._seen, numbers))
        self._held.renumber(np.array(numbers, np.int64))

    def save(self) -> dict[str, Any]:
        seen = self._seen.values()
        return {
            "dropped": self.dropped,
            "is_events": self._is_events,
            "held": self._held.save(),
            "seen": dict(zip(self._seen, map(len, seen), strict=True)),
            "times": np.fromiter(chain.from_iterable(seen), float),
            "marks": np.fromiter(chain.from_iterable(map(dict.values, seen)), float),
        }


def _marks(taken: Taken) -> Floats:
    """One number for a reading's coordinates and weight, in which no two of them trade off."""
    numbers = np.column_stack((taken.values, np.nan_to_num(taken.weights)))
    marks: Floats = (numbers * np.sqrt(1 + np.pi * np.arange(numbers.shape[1]))).sum(axis=1)
    return marks


def _renumbered(by_series: Mapping[int, T], numbers: Sequence[int]) -> dict[int, T]:
    return {numbers[series]: item for series, item in by_series.items() if numbers[series] >= 0}
