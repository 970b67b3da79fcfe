"""Some runs as one picture, for a paper or a slide."""

import logging
import math
import re
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from colme.protocol.errors import InputError
from colme.results.comparison import Series, gather
from colme.results.findings import REPLAY_CAVEAT
from colme.results.outcome import in_file_order
from colme.results.report.curves import ALONE, PLOTS, Chart, charts_of
from colme.results.report.intervals import FUNNEL, INTERVALS, Funnel, Intervals
from colme.results.report.style import GREY, for_print, missing_glyphs, printable, render, styled
from colme.results.report.tracks import Picture, picture_of
from colme.results.result import Result, replacing

log = logging.getLogger(__name__)

PLOT_NAMES = (*PLOTS, INTERVALS, FUNNEL)
PLOT_INCHES = (5.2, 3.7)
PRINT_FONT_SIZE = 8.0
PRINT_DOTS_PER_INCH = 300
POINTS_PER_INCH = 72
# In ems, which grow with the font: a plot with its labels, and the least room for its curves.
NARROWEST_PLOT, TALLEST_PLOT, LEAST_CURVES = 20, 20, 4
ASPECT = 1.5
CHARACTERS_PER_EM = 1.6

Panel = Chart | Intervals | Funnel | Picture
# One column and both columns of the usual two-column paper.
NAMED_WIDTHS = {"column": "3.3in", "page": "7in"}
# The point is TeX's, so that what \the\columnwidth prints can be pasted.
UNITS_PER_INCH = {"in": 1, "cm": 2.54, "mm": 25.4, "pt": 72.27}
LEAST_INCHES, MOST_INCHES = 1, 40

_LENGTH = rf"(\d*\.?\d+)({'|'.join(UNITS_PER_INCH)})?"
_SIZE = re.compile(rf"{_LENGTH}(?:[x×]{_LENGTH})?")


@dataclass(frozen=True)
class Size:
    """In inches. With no height, the figure is as tall as its plots need."""

    width: float
    height: float | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        written = "".join(text.lower().split())
        if not (match := _SIZE.fullmatch(NAMED_WIDTHS.get(written, written))):
            raise InputError(
                f"--size {text}: write column, page, a width such as 8.5cm, or a width and a "
                f"height such as 3.3x2.4in; the units are {', '.join(UNITS_PER_INCH)}"
            )
        width, width_unit, height, height_unit = match.groups()
        inches = [
            float(length) / UNITS_PER_INCH[unit or height_unit or width_unit or "in"]
            for length, unit in ((width, width_unit), (height, height_unit))
            if length
        ]
        if not all(LEAST_INCHES <= side <= MOST_INCHES for side in inches):
            raise InputError(
                f"--size {text}: each side must be {LEAST_INCHES} to {MOST_INCHES} inches; "
                "for another unit, write it, as in 85x60mm"
            )
        return cls(*inches)


@dataclass(frozen=True)
class Look:
    """With a size or a font size, a figure is for print: it has no titles, and no footnote."""

    size: Size | None = None
    font_size: float | None = None
    alone_label: str | None = None
    x_label: str | None = None
    y_labels: Sequence[str] = ()
    series: Sequence[str] = ()
    """Those to draw through time."""

    @property
    def is_for_print(self) -> bool:
        return bool(self.size or self.font_size)


def write_figure(
    results: Sequence[Result],
    path: Path,
    plots: Sequence[str] = (),
    labels: Sequence[str] = (),
    look: Look | None = None,
) -> None:
    """The suffix of `path` names the format. With no `plots`, all curves that show anything."""
    look, kind = look or Look(), path.suffix[1:].lower()
    panels = _panels(gather(results, labels), plots, look, path)
    unfair = any(map(in_file_order, results)) and any(
        isinstance(panel, Chart) and panel.plot.alone for panel in panels
    )
    style = for_print(look.font_size or PRINT_FONT_SIZE) if look.is_for_print else {}
    with styled(style):
        figure = _figure(panels, look, REPLAY_CAVEAT if unfair and not look.is_for_print else "")
        if kind != "svg" and (missing := missing_glyphs(figure)):
            log.warning("the font of %s has no %s; write an .svg file instead", path, missing)
        picture = render(figure, kind, PRINT_DOTS_PER_INCH if look.is_for_print else None)
    with replacing(path) as file:
        file.buffer.write(picture)
    if unfair and look.is_for_print:
        log.warning("%s needs this in its caption: %s", path, REPLAY_CAVEAT)


def _panels(
    everyone: Sequence[Series], plots: Sequence[str], look: Look, path: Path
) -> list[Panel]:
    alone, marked = look.alone_label or ALONE, look.is_for_print
    is_one_run = len(everyone) == len(everyone[0].runs) == 1
    if look.series and not is_one_run:
        raise InputError("--series shows a series of one run; name one run's folder")
    panels: list[Panel] = [picture_of(everyone[0].runs[0], label) for label in look.series]
    if not (plots or panels):
        panels += charts_of(everyone, (), alone, marked=marked)
    for name in plots:
        if name in PLOTS:
            panels += charts_of(everyone, [name], alone, marked=marked)
        elif not is_one_run:
            raise InputError(f"--plots {name} shows the agents of one run; name one run's folder")
        elif panel := (Funnel if name == FUNNEL else Intervals).of(everyone[0].runs[0]):
            panels.append(panel)
        elif name == FUNNEL:
            raise InputError("--plots funnel is for runs with --trials-column or --exposure-column")
        else:
            raise InputError("--plots intervals: this run's algorithm gives none; mix-colme does")
    if not panels:
        possible = ", ".join(name for name in PLOTS if charts_of(everyone, [name]))
        raise InputError(
            f"{path}: these runs have no such curves; try --plots {possible}"
            if possible
            else f"{path}: these runs have no curves to draw"
        )
    if look.y_labels and len(look.y_labels) != len(panels):
        titles = ", ".join(panel.title.lower() for panel in panels)
        raise InputError(f"give --y-label once for each plot: {titles}")
    return panels


def _figure(panels: Sequence[Panel], look: Look, footnote: str) -> Figure:
    em = rcParams["font.size"] / POINTS_PER_INCH
    # Time needs the whole width.
    columns = 1 if look.series else _columns(len(panels), look.size, em)
    rows = math.ceil(len(panels) / columns)
    size = look.size or Size(PLOT_INCHES[0] * (2 if look.series else columns))
    figure = Figure((size.width, size.height or 1))
    margin = 0.25 * em if look.is_for_print else 0.8 * em
    figure.set_layout_engine("constrained", w_pad=margin, h_pad=margin, wspace=0.04)
    for place, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        panel.draw(axes, size.width / columns / em)
        if isinstance(panel, Chart):
            axes.set_xlabel(printable(look.x_label or axes.get_xlabel()))
        if look.y_labels:
            axes.set_ylabel(printable(look.y_labels[place - 1]))
        elif look.is_for_print:
            axes.set_ylabel(panel.title if isinstance(panel, Picture) else panel.title.lower())
        if not look.is_for_print:
            axes.set_title(panel.title, pad=20)
            axes.text(0, 1.025, panel.meaning, transform=axes.transAxes, color=GREY, size=9)
    keys = {(key.get_label(), key.get_color()): key for panel in panels for key in panel.legend()}
    legend = _legend(figure, list(keys.values()), footnote, size.width / em)
    if not size.height:
        tall = min(size.width / columns / ASPECT, TALLEST_PLOT * em)
        legend_height = legend.get_window_extent().height / figure.dpi
        figure.set_figheight(rows * (tall if look.size else PLOT_INCHES[1]) + legend_height)
    _check_fit(figure, em)
    return figure


def _columns(plots: int, size: Size | None, em: float) -> int:
    if not size:
        return plots if plots <= 3 else math.ceil(plots / 2)
    if height := size.height:

        def distortion(columns: int) -> float:
            aspect = (size.width / columns) / (height / math.ceil(plots / columns))
            return abs(math.log(aspect / ASPECT))

        return min(range(1, plots + 1), key=distortion)
    most = max(1, int(size.width / (NARROWEST_PLOT * em)))
    return math.ceil(plots / math.ceil(plots / most))


def _legend(figure: Figure, keys: list[Line2D], footnote: str, ems: float) -> Legend:
    """In as many columns as fit."""
    room = max(8, int(CHARACTERS_PER_EM * (ems - 4)))
    for across in range(len(keys), 0, -1):
        # Labels come afterwards, since matplotlib takes a leading underscore for "hide this".
        legend = figure.legend(keys, [" "] * len(keys), loc="outside lower center", ncols=across)
        for text, key in zip(legend.get_texts(), keys, strict=True):
            text.set_text(textwrap.fill(str(key.get_label()), room))
        if footnote:
            legend.set_title(textwrap.fill(footnote, room), FontProperties(size=9, style="italic"))
        if across == 1 or legend.get_window_extent().width <= figure.bbox.width:
            break
        legend.remove()
    return legend


def _check_fit(figure: Figure, em: float) -> None:
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "constrained_layout not applied")
        figure.draw_without_rendering()
    least = min(min(axes.bbox.size) for axes in figure.axes) / figure.dpi
    drawn, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    spill = max(-drawn.x0, -drawn.y0, drawn.x1 - width, drawn.y1 - height)
    collapsed = any("constrained_layout" in str(warning.message) for warning in caught)
    if collapsed or least < LEAST_CURVES * em or spill > em / 4:
        raise InputError(
            f"the plots and their text do not fit in {width:.3g} by {height:.3g} inches; choose a "
            "larger --size, a smaller --font-size, fewer --plots or a shorter --label"
        )
