"""A run's results, in memory and as files."""

import contextlib
import csv
import json
import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TextIO

import numpy as np

from colme.estimate.models.fitted import MODELS_FILE, Models
from colme.estimate.tracking.tracks import TRACKS_FILE, Track, joined, packed, steps_ahead, unpacked
from colme.protocol.arrays import Array
from colme.protocol.errors import ColmeError, InputError
from colme.protocol.estimate import COLUMNS
from colme.protocol.tracking import Alert
from colme.results.findings import findings
from colme.results.outcome import Outcome, Table, main_columns
from colme.settings.loading import SUMMARY_FORMAT
from colme.system.drafting import drafting

if TYPE_CHECKING:
    import pandas


SUMMARY_FILE = "summary.json"
REPORT_FILE = "report.html"
TABLES = ("estimates", "metrics", "links")
MODEL_FILES = (MODELS_FILE, "coefficients.csv")
TRACKING_FILES = (TRACKS_FILE, "readings.csv", "alerts.csv")
KINDS: dict[str, type] = {"count": int, "truth": bool, "time": str}
# Of each table; all other columns are floats.
COLUMN_TYPES: dict[str, dict[str, type]] = {
    "estimates": {"agent": str, "samples": int, "live_links": int, "group": int}
    | {"metric": str, "liar": int, "flags": str}
    | {name: KINDS[column.kind] for name, column in COLUMNS.items() if column.kind in KINDS},
    "alerts": dict.fromkeys(Alert.model_fields, str),
    "metrics": {"round": int, "agents": int, "live_links": int, "time": str},
    "links": {"a": str, "b": str, "initial": int, "live": int},
}

NOTEBOOK_ROWS = 10
# Notebooks would take two dollar signs in a user's names for a formula.
NO_FORMULAS = "tex2jax_ignore mathjax_ignore"

# Spreadsheets run a cell that starts like this, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*(?![-+]?\d+(\.\d+)?\Z)[-=+@\t\r]")


@dataclass(frozen=True, repr=False)
class Result(Outcome):
    """A run's results. Each table maps a column's name to an array, with NaN for the unknown."""

    path: Path | None = None
    """The folder with these results, if they were written."""
    models: Models | None = None
    """What `colme.predict` needs, if the run learnt a model."""
    tracks: Sequence[Track] = ()
    """What `readings` and `forecast` are read from, if a table was tracked through time."""
    alerts: Table = field(default_factory=dict)
    """A row for each alert, as in alerts.csv."""

    @cached_property
    def readings(self) -> Table:
        """A row for each series and step, as in readings.csv."""
        return joined([track.readings() for track in self.tracks])

    def forecast(self, ahead: str | int | None = None) -> Table:
        """A row for each series and step, for a time such as "24h" or a number of steps."""
        if not self.tracks:
            raise InputError(
                "these results have no forecasts. Those need a table with times at regular steps, "
                "or --step; in a live run, ask a node's GET /forecast"
            )
        asked = "" if ahead is None else str(ahead)
        counts = (steps_ahead(asked, track.grid, track.ahead.shape[1]) for track in self.tracks)
        return joined([*map(Track.forecasts, self.tracks, counts)])

    @property
    def coefficients(self) -> Table:
        """A regression's table, with a row for each agent and term. Other runs have none."""
        if self.models is None or "fits" not in self.models.arrays:
            return {}
        return self.models.coefficients(self.summary["settings"]["level"])

    def __repr__(self) -> str:
        algorithm, agents = self.summary["settings"]["algorithm"], len(self.estimates["agent"])
        return (
            f"<Result {self.status}: {algorithm}, {agents} agents, {self.summary['rounds']} rounds>"
        )

    def _repr_html_(self) -> str:
        from colme.results.markup import first_rows, tag  # Only a notebook pays for htpy.

        name = "coefficients" if (columns := self.coefficients) else "estimates"
        columns = columns or main_columns(self)
        rows = len(columns["agent"])
        which = f"The first {NOTEBOOK_ROWS} of {rows:,} rows. " if rows > NOTEBOOK_ROWS else ""
        parts = [tag("div", line) for line in findings(self)]
        note = tag("small", f'{which}to_frame("{name}") gives the whole table.')
        return str(tag("div", *parts, first_rows(columns, NOTEBOOK_ROWS), note, class_=NO_FORMULAS))

    def to_frame(self, table: str = "estimates", **how: Any) -> "pandas.DataFrame":
        """A table as a DataFrame. "forecast" takes `ahead`."""
        names = [*TABLES, *["coefficients"] * bool(self.models), *["alerts"] * bool(self.alerts)]
        names += ["readings", "forecast"] * bool(self.tracks)
        if table not in names:
            raise InputError(f"there is no table {table!r}; choose from {', '.join(names)}")
        try:
            import pandas
        except ImportError:
            raise ColmeError("DataFrames need pandas: pip install pandas") from None
        frame = pandas.DataFrame(
            self.forecast(**how) if table == "forecast" else getattr(self, table)
        )
        for name in {"time", "start", "end"}.intersection(frame):
            frame[name] = pandas.to_datetime(frame[name], format="ISO8601", utc=True)
        return frame

    def write(self, folder: Path) -> None:
        """Write the result files. The summary comes last, so a folder that has one is whole."""
        for name in TABLES:
            write_table(folder / f"{name}.csv", getattr(self, name))
        if self.models:
            self.models.write(folder)
        if coefficients := self.coefficients:
            write_table(folder / "coefficients.csv", coefficients)
        if self.tracks:
            (folder / TRACKS_FILE).write_bytes(packed(self.tracks))
            write_table(folder / "readings.csv", self.readings)
        if self.alerts:
            write_table(folder / "alerts.csv", self.alerts)
        with replacing(folder / SUMMARY_FILE) as file:
            json.dump(self.summary, file, indent=2)
            file.write("\n")

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        """Read the results that a run wrote to this folder."""
        folder = Path(folder)
        path = folder / SUMMARY_FILE
        try:
            summary = json.loads(path.read_text(encoding="utf-8-sig"))
            if summary["format"] > SUMMARY_FORMAT:
                raise InputError(f"{path} is of format {summary['format']}, from a newer colme")
            tables = []
            for name in TABLES:
                tables.append(_read_table(path := folder / f"{name}.csv"))
            alerts = _read_table(path) if (path := folder / "alerts.csv").exists() else {}
            tracks = unpacked(path.read_bytes()) if (path := folder / TRACKS_FILE).exists() else []
        except InputError:
            raise
        except OSError as error:
            advice = "name a run's --out folder, once the run has ended"
            raise InputError(f"{path}: {error.strerror}; {advice}") from None
        except (ValueError, KeyError, TypeError, EOFError, csv.Error, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is damaged, or not as colme wrote it: {error}") from None
        models = Models.load(folder, summary.get("settings", {}))
        return cls(summary, tables[0], tables[1], tables[2], folder, models, tracks, alerts)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """Write a text file so that nobody sees half of it."""
    with drafting(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        yield file


def write_table(path: Path, table: Table) -> None:
    with replacing(path) as file:
        write_rows(file, table)


def write_rows(file: TextIO, table: Table) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(table)
    writer.writerows(zip(*(_cells(name, column) for name, column in table.items()), strict=True))


def _cells(name: str, column: Array) -> list[Any]:
    values: list[Any] = column.tolist()
    if column.dtype.kind in "OU":
        escaped = {text: f"'{text}" for text in set(values) if _FORMULA.match(str(text))}
        return [escaped.get(text, text) for text in values] if escaped else values
    if column.dtype.kind == "b":
        return ["true" if value else "false" for value in values]
    if column.dtype.kind != "f":
        return values
    shown = int if name == "lost_links" and not (column % 1 > 0).any() else float
    return [None if math.isnan(value) else shown(value) for value in values]


def _read_table(path: Path) -> Table:
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    columns = list(zip(*rows, strict=True)) or [()] * len(header)
    table: Table = {}
    for name, cells in zip(header, columns, strict=True):
        if COLUMN_TYPES[path.stem].get(name) is str:
            texts = [c[1:] if c[:1] == "'" and _FORMULA.match(c) else c for c in cells]
            table[name] = np.array(texts, object)
        elif COLUMN_TYPES[path.stem].get(name) is bool:
            table[name] = np.array([cell.lower() == "true" for cell in cells], bool)
        elif name in COLUMN_TYPES[path.stem]:
            table[name] = np.array([int(cell) for cell in cells], np.int64)
        else:
            table[name] = np.array([float(cell or "nan") for cell in cells])
    return table
