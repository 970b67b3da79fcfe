"""The one waiting room, for samples whose run is not yet known or whose series has no row yet."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from colme.estimate.families.weighing import condensed, weighed
from colme.estimate.screening.table import kept_of
from colme.protocol import limits
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.incoming import Incoming

# Samples of changing widths cannot share arrays, and each part costs as much as this many numbers.
PART_NUMBERS = 16
LARGEST_JOINED = 1024
FEATURES_A_NUMBER = 8
SPARE = -1
"""The `list_sizes` of samples that also wait in another width, and so are no loss."""


class Taken(NamedTuple):
    """Records that the node has answered for. Every column has an entry for each."""

    series: Ints
    """Its number in the catalogue."""
    values: Floats
    times: Floats
    """Its own, or else that of its arrival."""
    weights: Floats
    """Shape (n,): its trials, exposure or error, or NaN."""
    weight_kinds: Array
    """Which of those three it is, from 0."""
    features: Array
    """A mapping by name, or None."""
    list_sizes: Array
    """The length of the bare list that it came in, which a run of vectors takes for one; or 0."""

    @classmethod
    def of(cls, series: Ints, records: Incoming) -> Self:
        size, times = records.size, records.arrivals
        assert times is not None
        if records.times is not None:
            times = np.where(np.isnan(records.times), times, records.times)
        weights, features = np.full(size, np.nan), np.full(size, None)
        kinds = np.zeros(size, np.int8)
        for kind, column in enumerate((records.trials, records.exposure, records.error)):
            if column is not None:
                kinds[np.isnan(weights) & ~np.isnan(column)] = kind
                weights = np.where(np.isnan(weights), column, weights)
        if records.features is not None:
            features[:] = records.features
        list_size = size if records.is_flat_list and size > 1 else 0
        list_sizes = np.full(size, list_size, np.int32)
        return cls(series, records.values, times, weights, kinds, features, list_sizes)

    @property
    def weights_by_kind(self) -> Floats:
        """As `Readings` has them."""
        return np.where(self.weight_kinds[:, None] == range(3), self.weights[:, None], np.nan)

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def numbers(self) -> int:
        cells = sum(map(len, filter(None, self.features.tolist())))
        return self.values.size + cells // FEATURES_A_NUMBER

    def take(self, which: Array | slice) -> "Taken":
        return Taken._make(column[which] for column in self)

    def fitted(self, width: int) -> tuple["Taken", Ints]:
        """The samples of this many coordinates, and the series of those that are lost to it."""
        if self.width == width:
            return self, self.series[:0]
        is_vector = self.list_sizes == width
        vectors = self.take(np.flatnonzero(is_vector)[::width])
        lost = self.series[~is_vector & (self.list_sizes != SPARE)]
        return vectors._replace(values=self.values[is_vector].reshape(-1, width)), lost


class Sums(NamedTuple):
    """What is left of samples that had to make room."""

    total: int
    mean: Floats
    squares: Floats
    ends: Floats
    """The least and the greatest."""

    def plus(self, values: Floats) -> "Sums":
        if not len(values):
            return self
        mean, total = values[0] + (values - values[0]).mean(axis=0), self.total + len(values)
        step, share, both = mean - self.mean, len(values) / total, np.vstack((self.ends, values))
        squares = self.squares + ((values - mean) ** 2).sum(axis=0) + step**2 * self.total * share
        return Sums(total, self.mean + step * share, squares, np.array((both.min(0), both.max(0))))


class Summed(NamedTuple):
    """Only the run can say whether glitches count."""

    whole: Sums
    screened: Sums


class WaitingRoom:
    """Samples wait as they came, oldest first."""

    def __init__(self) -> None:
        self.parts: list[Taken] = []
        self.numbers = 0
        self.sums: dict[tuple[int, int], Summed] = {}
        """By series and width."""
        self.likely_width = 1

    def __bool__(self) -> bool:
        return bool(self.parts or self.sums)

    def add(self, taken: Taken) -> None:
        if not len(taken.series):
            return
        if not taken.list_sizes.all():
            self.likely_width = taken.width
        parts = self.parts
        self.numbers += taken.numbers + PART_NUMBERS
        # Joining parts of like size keeps them few, and copies each sample only a few times.
        while parts and parts[-1].width == taken.width:
            if len(parts[-1].series) > min(2 * len(taken.series), LARGEST_JOINED):
                break
            taken = Taken._make(map(np.concatenate, zip(parts.pop(), taken, strict=True)))
            self.numbers -= PART_NUMBERS
        parts.append(taken)

    def leave(self, is_called: Callable[[Ints], Bools]) -> list[Taken]:
        """Take out the samples of some series."""
        parts, self.parts, self.numbers, leaving = self.parts, [], 0, []
        for part in parts:
            if (called := is_called(part.series)).all():
                leaving.append(part)
            else:
                leaving += [part.take(called)] if called.any() else []
                self.add(part.take(~called))
        return leaving

    def keep_latest(self, numbers: int) -> None:
        """About so many."""
        excess = self.numbers - numbers
        for part in self.leave(lambda series: series >= 0):
            share = max(excess, 0) / (size := part.numbers + PART_NUMBERS)
            self.add(part.take(slice(int(share * len(part.series)), None)))
            excess -= size

    def renumber(self, numbers: Ints) -> None:
        """Each series' new number, or -1 to drop its samples."""
        self.leave(lambda series: numbers[series] < 0)
        self.parts = [part._replace(series=numbers[part.series]) for part in self.parts]
        self.sums = {(int(numbers[n]), width): sums for (n, width), sums in self.sums.items()}

    def sum_up(self) -> None:
        """Free the memory of the samples, at the price of their order, times and features."""
        streams: dict[tuple[int, int], list[Floats]] = {}
        for part in self.leave(lambda series: series >= 0):
            is_plain = np.isnan(part.weights)
            rest, part = part.take(~is_plain), part.take(is_plain)
            first, values, weights = condensed(rest.series, rest.values, rest.weights_by_kind)
            self.add(rest.take(first)._replace(values=values, weights=weights))
            sizes = part.list_sizes[part.list_sizes <= limits.MAX_DIMENSIONS]
            for width in {part.width, *sizes[sizes > 1].tolist()}:
                for series, values in _by_series(part.fitted(width)[0]):
                    streams.setdefault((series, width), []).append(values)
        for (series, width), pieces in streams.items():
            blank = Sums(0, np.zeros(width), np.zeros(width), np.zeros((0, width)))
            whole, screened = self.sums.get((series, width), (blank, blank))
            values = np.concatenate(pieces)
            kept = kept_of(values, restarts=False)
            self.sums[series, width] = Summed(whole.plus(values), screened.plus(kept))

    def counts_and_means(self, size: int, width: int) -> tuple[Floats, Floats]:
        """For each of so many series, with no sample set aside."""
        counts, weights, totals = np.zeros(size), np.zeros(size), np.zeros((size, width))
        for part, _ in (part.fitted(width) for part in self.parts):
            np.add.at(counts, part.series, 1.0)
            values, weight = weighed(part.values, part.weights_by_kind)
            np.add.at(weights, part.series, weight)
            np.add.at(totals, part.series, values * weight[:, None])
        for (series, held), (sums, _) in self.sums.items():
            if held == width:
                counts[series] += sums.total
                weights[series] += sums.total
                totals[series] += sums.total * sums.mean
        return counts, totals / np.where(weights, weights, np.nan)[:, None]

    def save(self) -> dict[str, Any]:
        sums = [(*key, *summed) for key, summed in self.sums.items()]
        return {"parts": [part._asdict() for part in self.parts], "sums": sums}

    @classmethod
    def restored(cls, saved: Mapping[str, Any]) -> Self:
        room = cls()
        for part in saved["parts"]:
            room.add(Taken(**part))
        for series, width, whole, screened in saved["sums"]:
            room.sums[series, width] = Summed(Sums(*whole), Sums(*screened))
            room.likely_width = room.likely_width if room.parts else width
        return room


def _by_series(taken: Taken) -> Iterable[tuple[int, Floats]]:
    order = np.argsort(taken.series, kind="stable")
    series, starts = np.unique(taken.series[order], return_index=True)
    return zip(series.tolist(), np.split(taken.values[order], starts[1:]), strict=False)
