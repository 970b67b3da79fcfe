"""Numbers as rows of samples."""

from colme.protocol import limits
from colme.protocol.arrays import Floats
from colme.protocol.errors import InputError


def readings(numbers: Floats) -> dict[int, Floats]:
    """The numbers as rows of samples, for each count of coordinates that they could have."""
    if numbers.ndim == 2:
        return {numbers.shape[1]: numbers}
    as_batch = {1: numbers.reshape(-1, 1)}
    is_vector = 1 < numbers.size <= limits.MAX_DIMENSIONS
    return as_batch | {numbers.size: numbers[None]} if is_vector else as_batch


def wrong_width(width: int, dimensions: int) -> InputError:
    return InputError(
        f"a sample of this run has {dimensions} coordinate(s), not {width}; "
        "the coordinator's --dimensions sets that"
    )
