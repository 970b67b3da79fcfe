"""How to read a user's table."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator

from colme.protocol.values import Encoding, Missing, Options, Texts


def _alone_as_text(names: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
    """One column is stored as plain text, which keeps the fingerprints of stored runs."""
    if not isinstance(names, tuple):
        return names
    if len(names) > 6:
        raise ValueError("must be at most six columns")
    return names if len(names) > 1 else next(iter(names), None)


Columns = Annotated[str | tuple[str, ...] | None, AfterValidator(_alone_as_text)]


def names_in(columns: Columns) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else columns or ()


class TableSettings(Options):
    """Your own data, and how its table is read. Only the coordinator reads these."""

    data: Path | None = None
    """Replay a table or a folder of tables: one sample for each agent in each round."""
    agent_column: Columns = None
    """The column of --data that names the agent; repeat it to join several. Default: agent."""
    metric_column: Columns = None
    """The column of --data that names what is measured. Each metric is pooled by itself."""
    value_column: Texts = ()
    """The column of --data with the samples; repeat it for vector means. Default: value."""
    time_column: Columns = None
    """A column of --data to order the rows by; repeat it for a date and a time. Default: the
    file's order."""
    trials_column: str | None = None
    """The column of --data with the number of trials, among which the value counts successes."""
    exposure_column: str | None = None
    """The column of --data with the exposure, over which the value counts events."""
    error_column: str | None = None
    """The column of --data with the value's standard error."""
    keep_repeats: bool = False
    """Count a sample again that an earlier file in the folder has too."""
    layout: Literal["auto", "long", "wide"] = "auto"
    """long has a row for each sample; wide has a column for each agent."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """The decimal mark in --data."""
    date_order: Literal["auto", "day-first", "month-first", "year-first"] = "auto"
    """How to read dates such as 01/02/2024 in --time-column."""
    sheet: str | None = None
    """The worksheet of a spreadsheet."""
    missing: Missing = ()
    """A word or number that means "no sample" in --data; may repeat."""
    encoding: Encoding | None = None
    """The encoding of --data, such as cp1251 or shift_jis. Default: detected."""

    @property
    def weight_columns(self) -> dict[str, str]:
        """By kind: trials, exposure or error. A table may have one."""
        named = {kind: getattr(self, f"{kind}_column") for kind in ("trials", "exposure", "error")}
        return {kind: name for kind, name in named.items() if name}

    @property
    def time_columns(self) -> tuple[str, ...]:
        return names_in(self.time_column)

    @property
    def agent_columns(self) -> tuple[str, ...]:
        return names_in(self.agent_column)

    @property
    def metric_columns(self) -> tuple[str, ...]:
        return names_in(self.metric_column)
