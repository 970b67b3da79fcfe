"""Records as a run's readings: of its width, and with its model's features."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from colme.data.cells import cell_of, did_you_mean, matches, number_of
from colme.data.levels import level_of
from colme.data.measures import WEIGHTS, is_possible
from colme.estimate.models.design import Design
from colme.node.core.waiting import Taken
from colme.protocol import limits
from colme.protocol.arrays import Floats
from colme.protocol.incoming import Feature, Incoming
from colme.protocol.readings import Readings
from colme.settings.experiment import Settings
from colme.system.textfile import quoted

PREFIX = "features."
UNNAMED_PREFIX = PREFIX + "#"
"""With a place from 0, for a row in the order of --features."""
NO_MODEL = "this run has no model; start the coordinator with --features or --cycle"

Problems = dict[int, str]
"""Why records cannot count, by their places."""
Features = Sequence[Mapping[str, Feature] | None]


class Rows:
    def __init__(self, settings: Settings) -> None:
        self.width = settings.dimensions
        self.design = Design(settings.learning) if settings.learning.has_model else None
        self._is_logistic = settings.learning.model == "logistic"

    def shaped(self, records: Incoming) -> Incoming:
        """A bare list is one sample in a run of vectors."""
        if not (records.is_flat_list and self.width > 1 and records.size):
            return records
        first = records.take(np.zeros(1, np.int64))
        return first._replace(values=records.values.T, is_flat_list=False)

    def problems(self, records: Incoming) -> Problems:
        if (width := records.values.shape[1]) != self.width:
            problem = (
                f"a sample of this run has {self.width} coordinate(s), not {width}; "
                "the coordinator's --dimensions sets that"
            )
            return dict.fromkeys(range(records.size), problem)
        if not self.design:
            return {}
        problems = self.features(records.features or [None] * records.size)[1]
        if self._is_logistic:
            for place, value in enumerate(records.values[:, 0].tolist()):
                if value not in (0, 1):
                    problems[place] = f"--model logistic needs values of 0 or 1, not {value:g}"
        return problems

    def readings(self, taken: Taken) -> tuple[Readings, Problems]:
        """Of samples that have the run's width. A row with a problem gets NaN, and is set aside."""
        weights = None if np.isnan(taken.weights).all() else taken.weights_by_kind
        features, problems = self.features(taken.features.tolist()) if self.design else (None, {})
        return Readings(taken.series, taken.values, taken.times, weights, features), problems

    def features(self, records: Features) -> tuple[Floats, Problems]:
        """NaN where a cell is missing."""
        assert self.design
        wanted, problems = self.design.features, {}
        table = np.full((len(records), len(wanted)), np.nan)
        for place, fields in enumerate(record or {} for record in records):
            try:
                names = _names_of(wanted, tuple(fields))
                table[place] = [*map(self._cell, wanted, map(fields.get, names))]
            except ValueError as error:
                problems[place] = str(error)
        return table, problems

    def _cell(self, name: str, item: Feature) -> float:
        assert self.design
        if levels := self.design.categories.get(name):
            # The level 007 was read as the number 7.
            alike = (level for level in levels if level.isdecimal() and float(level) == item)
            return self.design.code_of(name, next(alike, None) or level_of(cell_of(item)))
        if not isinstance(item, str):
            if item is not None and abs(item) > limits.MAX_SAMPLE:
                raise ValueError(f"the feature {quoted(name)} is beyond ±{limits.MAX_SAMPLE:g}")
            return math.nan if item is None else item
        try:
            return number_of(item, ".")[0]
        except ValueError as error:
            raise ValueError(
                f"the feature {quoted(name)}: {error}; if it is a category, start the run with "
                f"--categories {name}=A,B,C"
            ) from None


def impossible(records: Incoming) -> Problems:
    """Those whose value cannot go with their trials, exposure or error."""
    problems: Problems = {}
    for kind, rule in WEIGHTS.items():
        if (weights := getattr(records, kind)) is not None:
            fits = is_possible(kind, records.values, weights[:, None]).all(axis=1)
            problems |= dict.fromkeys(np.flatnonzero(~fits & ~np.isnan(weights)).tolist(), rule)
    return problems


def weighted_rows(records: Incoming) -> Problems:
    """For a run that would take their values for plain samples."""
    return {
        place: f'"{kind}" needs a run of mix-colme, with no model and no --privacy'
        for kind in WEIGHTS
        if (weights := getattr(records, kind)) is not None
        for place in np.flatnonzero(~np.isnan(weights)).tolist()
    }


def rows_of_a_model(records: Incoming) -> Problems:
    """For a run of means, which would drop their features unasked."""
    fields = enumerate(records.features or ())
    return {at: NO_MODEL for at, names in fields if any(n.startswith(PREFIX) for n in names)}


@lru_cache(256)  # Every record of a stream has much the same names.
def _names_of(wanted: tuple[str, ...], names: tuple[str, ...]) -> list[str]:
    if names and names[0] == f"{UNNAMED_PREFIX}0":
        if len(names) != len(wanted):
            raise ValueError(f"a row needs {len(wanted)} features, in the order of --features")
        return list(names)
    found = []
    for name in wanted:
        places = [names.index(PREFIX + name)] if PREFIX + name in names else matches(name, names)
        if len(places) != 1:
            raise ValueError(
                f"the feature {quoted(name)} is not there."
                f"{did_you_mean(name, [n.removeprefix(PREFIX) for n in names])} Send a record "
                'such as {"features": {...}, "value": 1}, with null for what is missing'
            )
        found.append(names[places[0]])
    return found
