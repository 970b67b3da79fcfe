"""Checks for an algorithm, and real clusters. Fixtures are in `plugin`; see docs/deploying.md."""

from typing import TYPE_CHECKING, Any

__all__ = ["check_algorithm"]

if TYPE_CHECKING:
    from colme.testing.algorithms import check_algorithm
else:
    # pytest imports this package in every project that has colme installed.
    def __getattr__(name: str) -> Any:
        if name != "check_algorithm":
            raise AttributeError(f"module 'colme.testing' has no attribute {name!r}")
        from colme.testing.algorithms import check_algorithm

        return check_algorithm
