"""What counts as samples, wherever they come from."""

from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, Field, RootModel

from colme.protocol import limits
from colme.protocol.arrays import Floats
from colme.protocol.errors import InputError

MAX_BATCH_NUMBERS = 100_000
FORMS = "give a number, a list of numbers, or a list of equally long lists"


# Without fail_fast, a long list of the other shape would make an error for each item.
_Numbers = Annotated[list[float], Field(fail_fast=True)]


class Posted(RootModel[float | _Numbers | Annotated[list[_Numbers], Field(fail_fast=True)]]):
    """One sample or a batch. A flat list is a batch with one coordinate, and else one vector."""

    model_config = ConfigDict(strict=True, defer_build=True)


def as_numbers(given: Any) -> Floats:
    """A number, a flat list or a table, with every value fit to be a sample."""
    try:
        array = np.asarray(given)
        if array.dtype.kind not in "biufO" or array.ndim > 2:
            raise ValueError
        numbers: Floats = array.astype(np.float64)
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"these are not samples; {FORMS}") from None
    if numbers.ndim == 2 and not 0 < numbers.shape[1] <= limits.MAX_DIMENSIONS:
        raise InputError(f"a sample has from 1 to {limits.MAX_DIMENSIONS} coordinates")
    fit = np.abs(numbers) <= limits.MAX_SAMPLE
    if not fit.all():
        place = int(np.argmin(fit))
        raise InputError(
            f"number {place + 1} is {numbers.flat[place]:g}; samples must be finite and within "
            f"±{limits.MAX_SAMPLE:g}, so leave missing ones out"
        )
    return numbers
