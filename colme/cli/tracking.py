"""`colme forecast` and `colme alerts`."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from colme.cli.operate import ask_about_run, folder_of, from_run_or_folder
from colme.cli.options import subcommand
from colme.cli.terminal import say, say_table
from colme.coordinator.store.database import reading_results
from colme.coordinator.store.tracked import read_alerts
from colme.estimate.tracking.tracks import alerts_table
from colme.protocol.tracking import Alerts
from colme.results.result import Result, replacing, write_rows


@subcommand("forecast", common="--ahead --out")
@click.argument("results", type=click.Path(path_type=Path))
@click.option("--ahead", metavar="TIME", help="How far, such as 24h or 6mo. Default: 24 steps.")
@click.option("--out", type=click.Path(path_type=Path), help="A CSV file. Default: the screen.")
def forecast(results: Path, ahead: str | None, out: Path | None) -> None:
    """Forecast each series of the run in the folder RESULTS, a row a step.

    \b
      colme forecast results/meters --ahead 24h --out tomorrow.csv
    """
    table = Result.load(results).forecast(ahead)
    with replacing(out) if out else nullcontext(sys.stdout) as file:
        write_rows(file, table)


@subcommand("alerts", common="--open --csv --json --coordinator")
@from_run_or_folder
@click.option("--open", "only_open", is_flag=True, help="Leave out those that have ended.")
@click.option("--json", "as_json", is_flag=True, help="Print a list, with an object an alert.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def alerts(
    folder: Path | None,
    out: Path | None,
    only_open: bool,
    as_json: bool,
    as_csv: bool,
    **flags: Any,
) -> None:
    """Show which series have shifted, stuck or gone silent. Those that still are come first.

    \b
      colme alerts --open
      colme alerts results/meters --csv

    It reads a run's FOLDER, or else asks the coordinator.
    """
    if folder := folder_of(folder, out, flags):
        with reading_results(folder) as database:
            found = read_alerts(database)
    else:
        found = ask_about_run(Alerts, flags, "/api/alerts").root
    found = [alert for alert in found if not (only_open and alert.end)]
    table = alerts_table(found)
    if as_json:
        click.echo(json.dumps([alert.model_dump() for alert in found], indent=2))
    elif as_csv:
        write_rows(sys.stdout, table)
    elif found:
        header = [name for name, column in table.items() if column.any()]
        say_table(header, [*map(list, zip(*(table[name] for name in header), strict=True))])
    else:
        say("No alerts.")
