"""`colme sweep`: an experiment over a grid of settings and seeds."""

import logging
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import click

from colme.cli.options import experiment_argument, flags_of, start_logging, subcommand
from colme.cli.progress import DEGRADED, progress
from colme.cli.report import draw, plot_names
from colme.protocol.errors import ColmeError
from colme.results.result import REPORT_FILE
from colme.settings.process import LogOptions
from colme.sweep.grid import Sweep, load_sweep
from colme.sweep.runner import (
    FIGURE_FILES,
    TABLE_FILE,
    SweepInterruptedError,
    claim_sweep,
    default_folder,
    lay_out_to_resume,
    run_sweep,
)
from colme.system.resources import prepare_process
from colme.system.wording import counted

log = logging.getLogger(__name__)


@subcommand("sweep", common="--vary --seeds --agents --rounds --out")
@experiment_argument
@click.option(
    "--vary",
    multiple=True,
    metavar="NAME=A,B",
    help="A setting and the values to try; may repeat. Semicolons separate values that hold "
    "commas: 'means=0,1;0,2'.",
)
@flags_of(Sweep, LogOptions, without={"vary", "live"})
def command(experiment: Path | None, vary: tuple[str, ...], **flags: Any) -> None:
    """Run an experiment over a grid of settings and seeds.

    \b
      colme sweep --agents 200 --vary algorithm=b-colme,c-colme --seeds 5
      colme sweep --agents 200 --vary degree=4,10 --nodes 2 --out results/degree

    Every combination is checked before the first one runs. After Ctrl-C or a crash, the same
    command carries on. EXPERIMENT.toml may hold the values in a [vary] table.
    """
    logs = start_logging(flags)
    for handler in logging.getLogger().handlers:
        handler.addFilter(_EachWarningOnce())
    given = {
        name: value
        for name, value in flags.items()
        if name in Sweep.model_fields and value not in (None, ())
    }
    sweep = load_sweep(experiment, given, vary)
    plots = plot_names(sweep.plots) if sweep.plots else []
    points = lay_out_to_resume(sweep)
    folder = sweep.out or default_folder(points)
    prepare_process()
    with claim_sweep(folder, points, overwrite=sweep.overwrite):
        try:
            with progress(logs) as watch:
                rows = run_sweep(sweep, points, folder, watch)
        except SweepInterruptedError:
            again = "the same command" + (" without --overwrite" if sweep.overwrite else "")
            log.warning("interrupted; %s carries on in %s", again, folder)
            raise click.Abort from None
        statuses = Counter(row["status"] for row in rows)
        tally = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
        click.echo(f"Sweep of {counted(len(rows), 'run')}: {tally}.\nTable: {folder / TABLE_FILE}")
        drawn = [folder / row["folder"] for row in rows if row["last_round"]]
        if drawn and not sweep.no_report:
            draw(drawn, [folder / name for name in (REPORT_FILE, *FIGURE_FILES)], plots)
    if statuses["failed"]:
        raise ColmeError(f"{counted(statuses['failed'], 'run')} failed; the same command retries")
    if statuses["degraded"]:
        sys.exit(DEGRADED)


class _EachWarningOnce(logging.Filter):
    """The runs of a sweep have most of their warnings in common."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        new = record.getMessage() not in self._said
        self._said.add(record.getMessage())
        return new
