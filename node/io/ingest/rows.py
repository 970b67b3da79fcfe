"""Live records as the rows of a model."""

import math
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from time import time
from typing import Any

import numpy as np

from colme.data.cells import cell_of, did_you_mean, matches
from colme.data.levels import level_of
from colme.estimate.models.design import Design
from colme.protocol.arrays import Floats
from colme.protocol.limits import MAX_SECONDS
from colme.settings import Settings
from colme.system.textfile import quoted

PREFIX = "features."

Number = Callable[[Any], float]


class RowReader:
    """Raises ValueError for a bad record."""

    def __init__(self, settings: Settings) -> None:
        self.design = Design(settings)
        self.width = settings.sample_width
        self._is_logistic = settings.model == "logistic"

    def row(self, values: list[float], fields: Mapping[str, Any], number: Number) -> list[float]:
        if len(values) > 1:
            raise ValueError(f"a row of a model has one value, not {len(values)}")
        if self._is_logistic and values[0] not in (0, 1):
            raise ValueError(f"--model logistic needs values of 0 or 1, not {values[0]:g}")
        return values + self.cells(fields, number)

    def cells(self, fields: Mapping[str, Any], number: Number) -> list[float]:
        """From flat fields. With a cycle and no `time`, the last is NaN until it is `stamped`."""
        design, names, cells = self.design, list(fields), []
        for name in design.features:
            found = (
                [PREFIX + name]
                if PREFIX + name in fields
                else [names[at] for at in matches(name, names)]
            )
            if len(found) != 1:
                raise ValueError(
                    f"the feature {quoted(name)} is not there."
                    f"{did_you_mean(name, [n.removeprefix(PREFIX) for n in names])} Send a record "
                    'such as {"features": {...}, "value": 1}, with null for what is missing'
                )
            cells.append(self._cell(name, fields[found[0]], number))
        return [*cells, _seconds(fields.get("time"))] if design.periods else cells

    def _cell(self, name: str, item: Any, number: Number) -> float:
        if name in self.design.categories:
            return self.design.code_of(name, level_of(cell_of(item)))
        try:
            return number(item)
        except ValueError as error:
            raise ValueError(
                f"the feature {quoted(name)}: {error}; if it is a category, start the run with "
                f"--categories {name}=A,B,C"
            ) from None

    def stamped(self, rows: Floats) -> Floats:
        """With the time of arrival where a row has no time."""
        if self.design.periods and rows.ndim == 2 and rows.size:
            rows = rows.copy()
            rows[np.isnan(rows[:, -1]), -1] = time()
        return rows


def _seconds(given: Any) -> float:
    if given in (None, ""):
        return math.nan
    try:
        if isinstance(given, str) and not given.replace(".", "").isdecimal():
            given = datetime.fromisoformat(given)
        if isinstance(given, datetime):
            return given.replace(tzinfo=given.tzinfo or UTC).timestamp()
        if abs(seconds := float(given)) < MAX_SECONDS:
            return seconds
    except (ValueError, TypeError, OverflowError):
        pass
    raise ValueError(f"the time {quoted(str(given))} is neither ISO 8601 nor seconds since 1970")
