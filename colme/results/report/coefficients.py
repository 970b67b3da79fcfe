"""How each coefficient varies across the fleet, and some agents' cycles."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from colme.estimate.models.fitted import Models
from colme.protocol.arrays import Floats, Ints
from colme.results.markup import Markup, image, table, tag
from colme.results.report.style import GREY, MOST_METRICS, PALETTE, render
from colme.results.result import Result
from colme.settings.models import UNITS
from colme.system.wording import rounded

COLUMNS = 4
MOST_PANELS = 16
CURVES = 8
BINS = 24
NAME_CHARS = 26


def model_sections(result: Result) -> Iterator[Markup]:
    if result.models and "fits" in result.models.arrays:
        for metric, rows in [*result.models.rows_of.items()][:MOST_METRICS]:
            samples, level = result.estimates["samples"][rows], result.summary["settings"]["level"]
            yield from _sections(result.models.of(metric), samples, level, metric and f": {metric}")


def _sections(models: Models, samples: Ints, level: float, subject: str) -> Iterator[Markup]:
    terms, columns = models.terms, models.coefficients(level)
    pooled, local = (columns[name].reshape(-1, len(terms)) for name in ("estimate", "local"))
    if not len(known := np.flatnonzero(np.isfinite(pooled + local).all(axis=1))):
        return
    pooled, local = pooled[known], local[known]
    note = "Each panel counts the agents by one coefficient, in the units of the data."
    if len(terms) > MOST_PANELS:
        note += f" These are the first {MOST_PANELS}; the table has all {len(terms)}."
    ends = np.concatenate([np.quantile(v, (0.05, 0.5, 0.95), axis=0) for v in (pooled, local)])
    rows = [
        (
            term,
            rounded(middle),
            *(f"{rounded(a)} to {rounded(b)}" for a, b in ((low, high), (least, most))),
        )
        for term, (low, middle, high, least, _, most) in zip(terms, ends.T.tolist(), strict=True)
    ]
    yield tag(
        "section",
        tag("h2", f"Coefficients{subject}"),
        _picture(_spreads(terms, pooled, local), "Each coefficient across the fleet"),
        tag("p", note, class_="note"),
        table(("term", "median", "nine in ten, pooled", "nine in ten, alone"), rows),
    )
    by_count = known[np.argsort(samples[known], kind="stable")]
    chosen = by_count[np.linspace(0, len(known) - 1, min(len(known), CURVES)).round().astype(int)]
    for cycle, period in zip(models.settings.cycle, models.design.periods, strict=True):
        note = (
            "Each agent is named with its number of rows, and any features are held at the fleet's "
            "mean. Times with a zone, and times of arrival, are in UTC."
        )
        figure = _cycles(models, samples, chosen.tolist(), period)
        yield tag(
            "section",
            tag("h2", f"The cycle of {cycle}{subject}"),
            _picture(figure, f"Some agents' cycles of {cycle}, alone and pooled"),
            tag("p", note, class_="note"),
        )


def _picture(figure: Figure, description: str) -> Markup:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return tag("figure", image(render(figure, "svg"), description))


def _grid(panels: int, inches: float) -> Figure:
    lines = -(-panels // COLUMNS)
    figure = Figure((10, 0.5 + inches * lines), layout="constrained")
    for panel in range(panels):
        figure.add_subplot(lines, min(panels, COLUMNS), panel + 1).locator_params(nbins=4)
    return figure


def _spreads(terms: list[str], pooled: Floats, local: Floats) -> Figure:
    figure = _grid(min(len(terms), MOST_PANELS), 1.6)
    for axes, term, ours, alone in zip(figure.axes, terms, pooled.T, local.T, strict=False):
        low, high = np.quantile((ours, alone), (0.01, 0.99))
        margin = 1e-6 * max(abs(low), abs(high)) or 1.0
        edges = np.linspace(low - margin, high + margin, BINS + 1)
        axes.stairs(np.histogram(alone, edges)[0], edges, color=GREY, label="alone", zorder=3)
        axes.stairs(
            np.histogram(ours, edges)[0],
            edges,
            color=PALETTE[0],
            alpha=0.6,
            fill=True,
            label="pooled",
        )
        axes.set_title(term[:NAME_CHARS], fontsize=10)
        axes.set_yticks([])
    return figure


def _cycles(models: Models, samples: Ints, agents: list[int], period: float) -> Figure:
    design, figure = models.design, _grid(len(agents), 2.0)
    unit = next((u for u in ("d", "h", "min") if period > 2 * UNITS[u]), "s")
    # Unix time starts on a Thursday, and a week on Monday.
    start = 4 * UNITS["d"] * (period == UNITS["w"])
    rows = np.full((400 if len(design.periods) > 1 else 120, design.row_width), np.nan)
    rows[:, -1] = start + np.linspace(0, period, len(rows))
    terms = design.expand(rows)
    # Longer cycles would only shift this one by their value on 1 January 1970.
    lengths = dict(zip(models.settings.cycle, design.periods, strict=True))
    longer = np.repeat([lengths[wave.cycle] > period for wave in design.waves], 2)
    terms[:, -len(longer) :][:, longer] = 0
    for axes, agent in zip(figure.axes, agents, strict=True):
        curves = models.predict(np.full(len(rows), agent), terms, 0.95)
        x = (rows[:, -1] - start) / UNITS[unit]
        axes.plot(x, curves["prediction_local"], color=GREY, linestyle="--", label="alone")
        axes.plot(x, curves["prediction"], color=PALETTE[0], label="pooled")
        name, count = models.series[agent].agent[:NAME_CHARS], samples[agent]
        axes.set_title(f"{name} ({count:,})", fontsize=10)
        axes.set_xlabel("days from Monday" if start else f"{unit} into the cycle")
        axes.set_xticks(np.linspace(0, x[-1], 8 if start else 5).round(2))
    return figure
