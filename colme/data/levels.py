"""What category a cell names, in files and in live input alike. Nodes import this."""

from collections.abc import Collection

from colme.data.cells import name_of
from colme.estimate.models.design import OTHER

# Fewer than for numbers, since "none" and "unknown" may well be categories.
_EMPTY = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"})


def level_of(cell: str, missing: Collection[str] = ()) -> str:
    level = name_of(cell)
    is_empty = level.lower() in _EMPTY or level.lower() in map(str.lower, missing)
    return OTHER if is_empty else level
