"""`colme estimates`."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np

from colme.cli.operate import ask_about_run, folder_of, from_run_or_folder
from colme.cli.options import subcommand
from colme.cli.terminal import say, say_table
from colme.coordinator.explain.sentences import digits_for
from colme.coordinator.store.database import reading_results
from colme.coordinator.store.series import MAX_PAGE_ROWS, Page, Query, Row, SeriesTable
from colme.coordinator.store.snapshot import read_snapshot
from colme.protocol.errors import InputError
from colme.protocol.estimate import PRESENT, Value, declared
from colme.results.outcome import Table
from colme.results.result import write_rows

VECTORS = [name for name, field in Row.model_fields.items() if field.annotation == Value]
# Scripts may count on these places. Any other columns follow.
CSV_ORDER = (
    *("agent", "metric", "node", "state", "evicted", "estimate", "pooled_low", "pooled_high"),
    *("samples", "set_aside", "age_seconds", "flags", "local_mean", "low", "high"),
)
UNITS = ((86_400, "d"), (3600, "h"), (60, "min"))


@subcommand("estimates", common="--like --csv --json --coordinator")
@from_run_or_folder
@click.option("--like", default="", metavar="WORDS", help="Only rows with these names or flags.")
@click.option("--json", "as_json", is_flag=True, help="Print a list, with an object a series.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with every column.")
def command(
    folder: Path | None, out: Path | None, like: str, as_json: bool, as_csv: bool, **flags: Any
) -> None:
    """Show each series' level now, estimate, interval, samples, age and flags.

    \b
      colme estimates --like 'boiler stuck'
      colme estimates results/first --csv

    It reads a run's FOLDER, or else asks the coordinator.
    """
    if as_json and as_csv:
        raise InputError("give --json or --csv, not both")
    if folder := folder_of(folder, out, flags):
        with reading_results(folder) as database:
            table = SeriesTable(database, read_snapshot(database), ())
        series, last = _all_pages(lambda query: table.page(query, time.time()), like)
    else:
        series, last = _all_pages(lambda query: _ask(query, flags), like)
    if as_json:
        click.echo(json.dumps([one.model_dump() for one in series], indent=2))
    elif as_csv:
        write_rows(sys.stdout, _columns(series, last.coordinates))
    elif series:
        _print(series, last.brief)
    else:
        say(f"None of the {last.total:,} series is like that." if last.total else "No series yet.")


def _ask(query: Query, flags: dict[str, Any]) -> Page:
    words = {name: str(value) for name, value in query}
    return ask_about_run(Page, flags, "/api/estimates", **words)


def _all_pages(fetch: Callable[[Query], Page], like: str) -> tuple[list[Row], Page]:
    # By name, since a series that appears meanwhile pushes a row on to the next page.
    found: dict[tuple[str, str, str], Row] = {}
    offset: int | None = 0
    while offset is not None:
        page = fetch(Query.model_construct(like=like, offset=offset, limit=MAX_PAGE_ROWS))
        found |= {(one.node, one.agent, one.metric): one for one in page.series}
        offset = page.next_offset
    return list(found.values()), page


def _columns(series: list[Row], coordinates: list[str]) -> Table:
    table: Table = {}
    records = [_record(one) for one in series]
    for name in records[0] if records else _record(None):
        cells: list[Any] = [record.get(name) for record in records]
        if name == "flags":
            table[name] = np.array([*map(" ".join, cells)], object)
        elif name in ("samples", "evicted") or declared(name).kind == "count":
            table[name] = np.array(cells, np.int64)
        elif name in ("agent", "metric", "node", "state") or declared(name).kind != "value":
            table[name] = np.array([cell if cell is not None else "" for cell in cells])
        elif len(coordinates) > 1 and (name in VECTORS or list in map(type, cells)):
            for axis, label in enumerate(coordinates):
                table[f"{name}_{label}"] = np.array([cell and cell[axis] for cell in cells], float)
        else:
            table[name] = np.array(cells, float)
    return table


def _record(one: Row | None) -> dict[str, Any]:
    return dict.fromkeys(CSV_ORDER) | (one.model_dump() if one else {})


def _print(series: list[Row], further: list[str]) -> None:
    rows = [_cells(one, further) for one in series]
    header = [name for name in rows[0] if name == "flags" or any(row[name] for row in rows)]
    say_table(header, [[row[name] for name in header] for row in rows])


def _cells(one: Row, further: list[str]) -> dict[str, str]:
    is_pooled = one.pooled_low is not None
    low, high = (one.pooled_low, one.pooled_high) if is_pooled else (one.low, one.high)
    ends = zip(_numbers(low), _numbers(high), strict=False)
    digits = max((digits_for(*pair) for pair in ends), default=6)

    def shown(value: Value) -> str:
        text = ", ".join(f"{number:.{digits}g}" for number in _numbers(value))
        return f"({text})" if isinstance(value, list) else text or "?"

    interval = f"{shown(low)} to {shown(high)}{'' if is_pooled else ' (alone)'}"
    extra = one.model_extra or {}
    marks = [one.state] * (one.state in ("down", "left")) + ["evicted"] * one.evicted
    cells = {name: "" if extra.get(name) is None else shown(extra[name]) for name in further}
    return {
        "agent": one.agent,
        "metric": one.metric,
        **{name: cells[name] for name in PRESENT if name in cells},
        "estimate": shown(one.estimate),
        "interval": "" if low is None else interval,
        **cells,
        "samples": str(one.samples),
        "age": "" if one.age_seconds is None else _age(one.age_seconds),
        "node": one.node,
        "flags": " ".join([*marks, *one.flags]),
    }


def _numbers(value: Value) -> list[float]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _age(seconds: float) -> str:
    size, unit = next((pair for pair in UNITS if seconds >= 2 * pair[0]), (1, "s"))
    return f"{seconds // size:.0f} {unit}"
