"""Reusing work on values that never change, in place of tracking what has changed."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
T = TypeVar("T")


def remember_last(build: Callable[[*Arguments], T]) -> Callable[[*Arguments], T]:
    """Gives the same object again for equal arguments. Unlike lru_cache, it hashes no bytes."""
    last: tuple[tuple[*Arguments], T] | None = None

    def remembered(*arguments: *Arguments) -> T:
        nonlocal last
        # The newest arguments are kept, since the next are most likely the very same objects.
        last = arguments, last[1] if last and last[0] == arguments else build(*arguments)
        return last[1]

    return remembered
