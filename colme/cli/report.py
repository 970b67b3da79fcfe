"""`colme report`: draw one run again, or lay several over each other."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from colme.cli.options import start_logging, subcommand
from colme.cli.terminal import say
from colme.protocol.errors import InputError
from colme.results.comparison import gather
from colme.results.outcome import FINAL_METRICS
from colme.results.report.export import Size
from colme.results.result import REPORT_FILE, SUMMARY_FILE, Result
from colme.sweep.runner import MANIFEST_FILE, RUNS_FOLDER, read_manifest
from colme.system.wording import counted

if TYPE_CHECKING:
    from colme.results.report import Look

log = logging.getLogger(__name__)

COMPARISON_FILE = Path("comparison.html")
PAGE = ".html"
PICTURES = (".png", ".pdf", ".svg")
LEAST_POINTS, MOST_POINTS = 4, 48
NEEDED_COLUMNS = {
    "estimates": ("agent", "samples", "live_links", "group"),
    "metrics": ("round", "agents", *FINAL_METRICS),
    "links": ("a", "b", "initial", "live"),
}
NEEDED_KEYS = {
    "status": str,
    "source": str,
    "settings": dict,
    "missing_nodes": list,
    **dict.fromkeys(("rounds", "nodes", "messages", "bytes"), int),
    "wall_seconds": float,
}
NEEDED_SETTINGS = {"algorithm": str, "agents": int, "seed": int, "epsilon": float, "resample": bool}


@subcommand("report", common="--out --plots --label --size --font-size")
@click.argument("folders", nargs=-1, required=True, metavar="DIR...", type=Path)
@click.option(
    "--out",
    "outs",
    multiple=True,
    metavar="FILE",
    type=Path,
    help="A .html, .png, .pdf or .svg file to write; may repeat. Default: DIR/report.html, or "
    f"{COMPARISON_FILE} for several folders.",
)
@click.option(
    "--plots",
    multiple=True,
    metavar="LIST",
    help="The plots in a picture, of wrong-estimates, squared-error, wrong-links, live-links, "
    "intervals and funnel. Default: all curves that have something to show.",
)
@click.option(
    "--series",
    multiple=True,
    metavar="NAME",
    help="A series to draw through time in a picture, as AGENT or AGENT/METRIC; may repeat.",
)
@click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="TEXT",
    help="A line's name in the legend; give one for each line, in order. Default: its settings.",
)
@click.option("--alone-label", metavar="TEXT", help="What a picture calls going alone.")
@click.option("--x-label", metavar="TEXT", help="What a picture calls the rounds.")
@click.option(
    "--y-label",
    "y_labels",
    multiple=True,
    metavar="TEXT",
    help="The name of a plot's vertical axis; give one for each plot, in order.",
)
@click.option(
    "--size",
    metavar="SIZE",
    help="A picture's size in print: column, page, a width such as 8.5cm, or 3.3x2.4in.",
)
@click.option(
    "--font-size",
    type=float,
    metavar="POINTS",
    help="The size of a picture's text in print. Default: 8 with --size.",
)
def command(
    folders: tuple[Path, ...],
    outs: tuple[Path, ...],
    plots: tuple[str, ...],
    series: tuple[str, ...],
    labels: tuple[str, ...],
    alone_label: str | None,
    x_label: str | None,
    y_labels: tuple[str, ...],
    size: str | None,
    font_size: float | None,
) -> None:
    """Draw a run again, compare runs and sweeps, or make a figure for a paper.

    \b
      colme report results/first
      colme report results/b results/c --label Ours --label Theirs --size column --out both.pdf

    Runs that differ only in their seed become one line with a band.
    """
    start_logging({})
    folders = tuple(f.parent if f.name in (SUMMARY_FILE, MANIFEST_FILE) else f for f in folders)
    outs = outs or (folders[0] / REPORT_FILE if len(folders) == 1 else COMPARISON_FILE,)
    runs = [run for folder in folders for run in runs_in(folder)]
    for out in outs:
        if out.suffix.lower() not in (PAGE, *PICTURES):
            raise InputError(f"--out {out}: name a file that ends in .html, .png, .pdf or .svg")
        if not out.parent.is_dir():
            raise InputError(f"--out {out}: there is no folder {out.parent}; make it first")
    looks = {
        "--plots": plots,
        "--series": series,
        "--alone-label": alone_label,
        "--x-label": x_label,
        "--y-label": y_labels,
        "--size": size,
        "--font-size": font_size,
    }
    for flag, value in looks.items():
        if value not in (None, ()) and all(out.suffix.lower() == PAGE for out in outs):
            raise InputError(f"{flag} is for a picture; add --out figure.png, .pdf or .svg")
    if font_size is not None and not LEAST_POINTS <= font_size <= MOST_POINTS:
        raise InputError(f"--font-size {font_size:g}: give {LEAST_POINTS} to {MOST_POINTS} points")
    if not all(label.strip() for label in (*labels, alone_label) if label is not None):
        raise InputError("a label is empty; give --label and --alone-label some text")
    from colme.results.report import Look  # Plotting is slow to import.

    inches = None if size is None else Size.parse(size)
    look = Look(inches, font_size, alone_label, x_label, y_labels, series)
    draw(runs, outs, plot_names(plots), labels, look)


def plot_names(lists: Iterable[str]) -> list[str]:
    from colme.results.report.export import PLOT_NAMES

    names = [name.strip().replace("_", "-") for listed in lists for name in listed.split(",")]
    for name in names:
        if name not in PLOT_NAMES:
            raise InputError(f"--plots: there is no {name!r}; choose from {', '.join(PLOT_NAMES)}")
    return list(dict.fromkeys(names))


def runs_in(folder: Path) -> list[Path]:
    """A run's folder, or those of a sweep's runs that have results."""
    if (folder / SUMMARY_FILE).is_file():
        return [folder]
    if (folder / MANIFEST_FILE).is_file():
        planned = [folder / RUNS_FOLDER / entry.name for entry in read_manifest(folder).runs]
        runs = [run for run in planned if (run / SUMMARY_FILE).is_file()]
        if not runs:
            raise InputError(f"no run of the sweep in {folder} has finished; repeat its command")
        if len(runs) < len(planned):
            log.warning("%s has only %d of its %d runs so far", folder, len(runs), len(planned))
        return runs
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; name the --out folder of a run or a sweep")
    if any(any(folder.glob(f"*/{name}")) for name in (SUMMARY_FILE, MANIFEST_FILE)):
        raise InputError(f"{folder} holds runs but is none; to compare them all, name {folder}/*/")
    raise InputError(f"{folder} has no {SUMMARY_FILE}; name the folder of a run that has ended")


def draw(
    runs: Sequence[Path],
    outs: Sequence[Path],
    plots: Sequence[str],
    labels: Sequence[str] = (),
    look: "Look | None" = None,
) -> None:
    from colme.results.report import write_figure, write_report

    distinct = list({run.resolve(): run for run in runs}.values())
    results = [_load(run, whole=len(distinct) == 1) for run in distinct]
    if labels:
        # Labels go by position, so show where each went.
        for old, new in zip(gather(results), gather(results, labels), strict=True):
            say(f"{new.label}: {old.label} ({counted(len(old.runs), 'run')})")
    for out in outs:
        if out.suffix.lower() == PAGE:
            write_report(results, out, labels)
            click.echo(f"Report: {out}")
        else:
            write_figure(results, out, plots, labels, look)
            click.echo(f"Figure: {out}")


def _load(folder: Path, *, whole: bool) -> Result:
    result = Result.load(folder)
    for table, columns in NEEDED_COLUMNS.items():
        if lost := [name for name in columns if name not in getattr(result, table)]:
            raise InputError(f"{folder / table}.csv has no column {lost[0]}; restore the file")
    for name in ("estimate", "true_mean"):
        if not result.coordinate_columns(name):
            raise InputError(f"{folder / 'estimates.csv'} has no column {name}; restore the file")
    summary = result.summary
    for needed, found in ((NEEDED_KEYS, summary), (NEEDED_SETTINGS, summary.get("settings"))):
        for key, kind in needed.items():
            if not isinstance((found or {}).get(key), (int, float) if kind is float else kind):
                raise InputError(f"{folder / SUMMARY_FILE} has no valid {key}; restore the file")
    # A comparison needs only the metrics, and the rest of many large runs would fill the memory.
    return result if whole else replace(result, estimates={}, links={})
