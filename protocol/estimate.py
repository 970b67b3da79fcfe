"""An agent's estimate as users see it, and the one declaration of its columns.

An algorithm gives its columns as floats by name, and they travel and are stored like that. Every
output takes their types and words from here. A column that is not declared is a `value`.
"""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from colme.protocol.arrays import Array, Floats
from colme.protocol.series import SAMPLED_AT
from colme.protocol.tracking import Alert

Value = float | list[float] | None
Kind = Literal["value", "count", "truth", "time", "flag", "hidden"]
"""A value may have a number for each coordinate. A truth holds, and a flag is raised, where it is
above 0. A time is in seconds since 1970, and is shown in ISO 8601. Hidden ones are in no row."""

# Any time this near to 1970 has a year of four digits.
MAX_SECONDS = 3e10


class Column(NamedTuple):
    kind: Kind
    text: str
    """A flag's says what is amiss, and names any remedy after a semicolon."""
    is_brief: bool = False
    """Whether short tables have room for it, as they have for any that is not declared."""


COLUMNS = {
    "pooled_low": Column("value", "With pooled_high, an interval for the mean, at --level."),
    "pooled_high": Column("value", "The upper end of that interval."),
    "set_aside": Column("count", "How many samples were left out, as glitches or by --valid."),
    "correlated": Column("truth", "Its samples resemble the ones before, so each counts for less."),
    "repeats": Column("count", "How many readings were dropped, as repeats of earlier ones."),
    "own_share": Column("value", "The share of the estimate that is the agent's own mean."),
    "privacy": Column("value", "The epsilon of the releases that these figures come from."),
    "blurred": Column(
        "truth", "These figures come from blurred releases; its node has exact ones."
    ),
    "trials": Column("value", "The agent's trials in all.", is_brief=True),
    "exposure": Column("value", "The agent's exposure in all.", is_brief=True),
    "last_time": Column("time", "When its last reading was taken."),
    "now": Column("value", "Its level at the present step.", is_brief=True),
    "now_low": Column("value", "With now_high, an interval for that level."),
    "now_high": Column("value", "The upper end of that interval."),
    "expected": Column(
        "value", "What its past and the others' present say that it should read.", is_brief=True
    ),
    "unusual": Column("flag", "It is unlike every other agent, so pooling leaves its mean alone."),
    "stuck": Column("flag", "It seems stuck: it repeats one value, unlike its past or its peers."),
    "glitches": Column("flag", "Some of its samples were set aside."),
    "shifted": Column("flag", "Its readings have left what its past and its peers imply."),
    "silent": Column("flag", "Its readings have stopped coming."),
    "unit_changed": Column(
        "flag", "Readings in another unit are left out; to take that unit, use colme reset."
    ),
    "weights_differ": Column(
        "flag",
        "Readings are left out for their trials, exposure or error, or for the lack of them; send "
        "a series one kind, and use colme reset to change it.",
    ),
    "counter_like": Column(
        "flag", "It looks like a running total; to estimate its increases, give --kind counter."
    ),
    "angle_like": Column(
        "flag", "It looks like degrees on a circle, where 359 is next to 1; give --kind angle."
    ),
    "fleet_mean": Column("hidden", "The mean of the true values of its metric's agents."),
    "fleet_low": Column("hidden", "With fleet_high, an interval for that mean."),
    "fleet_high": Column("hidden", "The upper end of that interval."),
    "fleet_spread": Column("hidden", "The standard deviation of those true values."),
    SAMPLED_AT: Column("hidden", "When its last sample came, by the coordinator's clock."),
}
PRESENT = ("now", "expected")
"""Of a series that is tracked through time. Tables put them before its long-run figures."""
UNDECLARED = Column("value", "A figure of the algorithm's own.", is_brief=True)
FLAGS = tuple(name for name, column in COLUMNS.items() if column.kind == "flag")
SCHEMAS: dict[Kind, dict[str, Any]] = {
    "value": {"type": ["number", "array", "null"], "items": {"type": "number"}},
    "count": {"type": "integer"},
    "truth": {"type": "boolean"},
    "time": {"type": ["string", "null"], "format": "date-time"},
}


def declared(name: str) -> Column:
    return COLUMNS.get(name, UNDECLARED)


def _describe(schema: dict[str, Any]) -> None:
    schema["properties"]["flags"]["items"]["enum"] = list(FLAGS)
    for name, column in COLUMNS.items():
        if column.kind in SCHEMAS:
            schema["properties"][name] = SCHEMAS[column.kind] | {"description": column.text}


class Figures(BaseModel):
    """The columns that every row has. Whatever else its algorithm gives follows as further keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="allow",
        use_attribute_docstrings=True,
        defer_build=True,
        json_schema_extra=_describe,
    )

    pooled_low: Value = None
    pooled_high: Value = None
    set_aside: int = 0
    flags: list[str] = Field(default_factory=list)
    """What is amiss with it."""
    correlated: bool = False


def shown_columns(given: Mapping[str, Floats], rows: int, dimensions: int) -> dict[str, Array]:
    """In their types, those of `Figures` first. Values have two axes, and `flags` holds words."""
    unknown = np.full((rows, dimensions), np.nan)
    wide = {
        name: values if values.ndim > 1 else values[:, None]
        for name, values in (dict.fromkeys(Figures.model_fields, unknown) | dict(given)).items()
    }
    shown: dict[str, Array] = {}
    for name, values in wide.items():
        match declared(name).kind:
            case "value":
                is_common = name in Figures.model_fields
                shown[name] = np.broadcast_to(values, unknown.shape) if is_common else values
            case "count":
                shown[name] = np.nan_to_num(values[:, 0], posinf=0, neginf=0).astype(np.int64)
            case "truth":
                shown[name] = np.any(values > 0, axis=1)
            case "time":
                shown[name] = np.array([*map(time_text, values[:, 0].tolist())], object)
    flags = shown["flags"] = np.full(rows, "", object)
    for flag in filter(wide.__contains__, FLAGS):
        raised = (wide[flag] > 0).any(axis=1)
        flags[raised] = [f"{words} {flag}".lstrip() for words in flags[raised]]
    return shown


def cells_of(shown: Mapping[str, Array], row: int) -> dict[str, Any]:
    """A row of `shown_columns` as JSON has it."""
    cells = {name: cell_of(column[row]) for name, column in shown.items()}
    return cells | {"flags": shown["flags"][row].split()}


def rows_of(shown: Mapping[str, Array]) -> list[dict[str, Any]]:
    """`cells_of` for every row, at far less cost."""
    columns = {name: _cells_in(column) for name, column in shown.items()}
    columns["flags"] = [words.split() for words in shown["flags"]]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _cells_in(column: Array) -> list[Any]:
    if column.dtype.hasobject:
        return [cell or None for cell in column]
    cells: list[Any] = (column[:, 0] if column.shape[1:] == (1,) else column).tolist()
    for row in np.flatnonzero(~np.isfinite(column).all(axis=1)) if column.ndim > 1 else ():
        cells[row] = None
    return cells


def cell_of(cell: Array | str) -> Any:
    if isinstance(cell, str):
        return cell or None
    if not cell.ndim:
        return cell.item()
    numbers = cell.tolist()
    if not all(map(math.isfinite, numbers)):
        return None
    return numbers if len(numbers) > 1 else numbers[0]


def time_text(seconds: float) -> str:
    """Empty if unknown."""
    if not abs(seconds) < MAX_SECONDS:
        return ""
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


class _Own(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)

    agent: str
    estimate: Value
    """The latest round's. The agent's own mean if that round came before its first sample."""
    samples: int
    """How many of its own samples the agent remembers. Drift and a reset start this again."""
    received: int
    """How many it was ever given."""
    local_mean: Value
    low: Value = None
    """With `high`, bounds on the mean from the agent's own samples."""
    high: Value = None
    live_links: int = 0
    round: int = 0


class Estimate(Figures, _Own):
    """Values are numbers with one coordinate, lists with more, and null where unknown."""

    metric: str | None = None
    """Null unless a gateway was told one."""
    unit: str | None = None
    """Null unless one of its readings has named one."""
    alerts: list[Alert] = Field(default_factory=list)
    """Those that last."""


class Prediction(BaseModel):
    """For one row. A logistic model gives probabilities. What is unknown is null."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, defer_build=True)

    prediction: float | None
    prediction_low: float | None
    """With `prediction_high`, an interval for a new value, at the run's level."""
    prediction_high: float | None
    prediction_local: float | None
    """By the agent's own rows alone."""
    unknown_agent: bool = False
    """The node does not have this series, and so has answered by the fleet's model."""
