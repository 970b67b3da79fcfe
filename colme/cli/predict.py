"""`colme predict`."""

import csv
import math
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from colme.cli.options import flags_of, load, start_logging, subcommand
from colme.data.cells import fitting_marks, text_of
from colme.estimate.registry import load_plugins
from colme.prediction import predict_table
from colme.protocol.errors import InputError
from colme.results.result import replacing
from colme.settings.process import LogOptions
from colme.settings.table import TableSettings

_WEIGHTS = ("trials_column", "exposure_column", "error_column")
_ABOUT_SAMPLES = ("data", "value_column", "layout", "keep_repeats", *_WEIGHTS)


@subcommand("predict", common="--data --out")
@click.argument("results", type=click.Path(path_type=Path))
@click.option("--data", required=True, type=click.Path(path_type=Path), help="The rows.")
@click.option("--out", type=click.Path(path_type=Path), help="A CSV file. Default: the screen.")
@click.option("--plugin", multiple=True, help="A file or module with the run's learner.")
@flags_of(TableSettings, LogOptions, without=_ABOUT_SAMPLES)
def command(results: Path, data: Path, out: Path | None, **flags: Any) -> None:
    """Predict each row of a table by its agent's model in the folder RESULTS.

    \b
      colme predict results/sales --data next-week.csv --out predicted.csv

    Columns are named as in the run. An unknown agent gets the fleet's model of its metric.
    """
    start_logging(flags)
    if out and out.resolve() == data.resolve():
        raise InputError(f"--out {out} would replace --data; choose another file")
    load_plugins(flags["plugin"])
    given = load(TableSettings, flags).model_dump(exclude_unset=True)
    table, columns = predict_table(results, data, given)
    # Predictions that the table already has give way to the new ones.
    kept = [
        [_inert(text_of(cell)) for cell in (name, *cells.to_pylist())]
        for name, cells in zip(table.header, table.body.columns, strict=True)
        if name not in columns
    ]
    added = [
        [name, *("" if math.isnan(value) else value for value in values.tolist())]
        for name, values in columns.items()
    ]
    with replacing(out) if out else nullcontext(sys.stdout) as file:
        csv.writer(file, lineterminator="\n").writerows(zip(*kept, *added, strict=True))


def _inert(text: str) -> str:
    """Spreadsheets run a cell that starts like this, unless an apostrophe comes first."""
    is_formula = len(text) > 1 and text[0] in "-=+@" and not fitting_marks(text)
    return f"'{text}" if is_formula else text
