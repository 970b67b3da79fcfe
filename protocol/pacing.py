"""How many rows of a stream a replay has taken by each round."""

from bisect import bisect_left
from functools import cache

from colme.protocol import limits

SINGLE_ROWS = 2000
"""So many rounds take one row each, whatever the growth."""
DEFAULT_GROWTH = 0.01


@cache
def _counts(growth: float) -> list[int]:
    """From round SINGLE_ROWS on. Whole numbers, so that every machine has the same."""
    counts = [SINGLE_ROWS]
    while counts[-1] < limits.MAX_COUNT:
        counts.append(counts[-1] + int(counts[-1] * growth))
    return counts


def rows_through(round_number: int, growth: float | None) -> int:
    if not growth or round_number <= SINGLE_ROWS:
        return round_number
    counts = _counts(growth)
    return counts[min(round_number - SINGLE_ROWS, len(counts) - 1)]


def rounds_for(rows: int, growth: float | None) -> int:
    if not growth or rows <= SINGLE_ROWS:
        return rows
    return SINGLE_ROWS + bisect_left(_counts(growth), rows)
