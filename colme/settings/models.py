"""What agents learn when it is a model and not a mean."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from colme.protocol import limits
from colme.protocol.values import Options, listed

UNITS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800, "mo": 2_629_746, "y": 31_556_952}
REGRESSIONS = {"linear": "mix-linear", "logistic": "mix-logistic"}
"""The algorithm behind each built-in --model."""
BY_NODE = ("mix-colme", *REGRESSIONS.values())
"""The algorithms whose live runs link nodes, and not agents."""


def period_of(cycle: str) -> float:
    """In seconds."""
    parts = re.fullmatch(rf"(\d{{1,12}}(?:\.\d{{1,6}})?) ?({'|'.join(UNITS)})", cycle)
    if not parts or not float(parts[1]):
        raise ValueError(
            f"must be a number and one of {', '.join(UNITS)}, such as 24h, not {cycle[:40]!r}"
        )
    return float(parts[1]) * UNITS[parts[2]]


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"names {repeated[0]!r} twice")
    return names


def _cycles(cycles: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(map(period_of, cycles))) < len(cycles):
        raise ValueError("names one period twice")
    return cycles


def _texts(given: Any) -> Any:
    given = listed(given)
    return [str(part) for part in given] if isinstance(given, list | tuple | range) else given


def _names(given: Any) -> Any:
    """A flag that repeats gives a tuple, and each of its texts may be a list."""
    return _texts(",".join(map(str, given)) if isinstance(given, tuple) and given else given)


def _category_table(given: Any) -> Any:
    if isinstance(given, str | list | tuple):
        pairs = [text.partition("=") for text in ([given] if isinstance(given, str) else given)]
        given = {name.strip(): levels or () for name, _, levels in pairs}
    if not isinstance(given, Mapping):
        return given
    return {name: _texts(levels) for name, levels in given.items()}


_Name = Annotated[str, Field(min_length=1, max_length=limits.MAX_NAME_CHARS)]
_Level = Annotated[str, Field(max_length=limits.MAX_NAME_CHARS)]
_Levels = Annotated[tuple[_Level, ...], AfterValidator(_distinct)]


class ModelSettings(Options):
    """Learning a model in place of a mean."""

    features: Annotated[tuple[_Name, ...], BeforeValidator(_names), AfterValidator(_distinct)] = ()
    """Columns from which each agent learns its value, such as area,floor. One with text in it is
    a category."""
    model: str | None = None
    """linear, logistic, or a learner from a plugin. Default: linear, with --features or
    --cycle."""
    cycle: Annotated[tuple[str, ...], BeforeValidator(_names), AfterValidator(_cycles)] = ()
    """Learn a pattern that repeats, such as 24h or 7d, from --time-column or the time of arrival;
    may repeat."""
    categories: Annotated[dict[_Name, _Levels], BeforeValidator(_category_table)] = Field(
        default_factory=dict
    )
    """A feature's categories, as NAME=A,B,C; may repeat. A live run must be told them. With
    --data, NAME alone makes a column of numbers a category."""

    @property
    def has_model(self) -> bool:
        return bool(self.features or self.cycle)
