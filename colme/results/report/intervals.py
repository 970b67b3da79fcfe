"""Agents side by side: their intervals as a picture and as a league table, and a funnel plot."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Self

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from colme.protocol.arrays import Bools, Floats, Ints
from colme.results.gain import to_width
from colme.results.markup import UNKNOWN, Markup, joined, table, tag
from colme.results.outcome import MEANS, flagged, run_fleet
from colme.results.report.style import GREY, INK, PALETTE, printable
from colme.results.result import Result
from colme.system.wording import percent

INTERVALS = "intervals"
MOST_AGENTS = 40
FUNNEL = "funnel"
NAME_CHARS = 28
# Side by side, in ems: what an agent's name takes, and what the other axis does.
NAME_EMS, AXIS_EMS = 1.1, 4
BAR_PIXELS = 280
SIZES = ("trials", "exposure")
# The usual limits of a funnel plot, each with its dashes.
LIMITS = {0.95: (0, (4, 2)), 0.998: "-"}
MOST_NAMED = 6
MOST_POINTS = 2000


def _first_coordinate(result: Result, name: str) -> Floats:
    columns = result.coordinate_columns(name)
    unknown = np.full(len(result.estimates["agent"]), np.nan)
    return result.estimates[columns[0]] if columns else unknown


def _of_metric(result: Result, usable: Bools, metric: str | None) -> Ints:
    """With none, of the first metric that has usable rows."""
    if (metrics := result.estimates.get("metric")) is not None and usable.any():
        usable = usable & (metrics == (metrics[usable][0] if metric is None else metric))
    return np.flatnonzero(usable)


@dataclass(frozen=True)
class Intervals:
    result: Result
    rows: Ints
    """The agents that have an interval, from the lowest estimate to the highest."""

    title = "Each agent's mean"
    meaning = "From its own samples alone, and pooled with its peers"

    @classmethod
    def of(cls, result: Result, metric: str | None = None) -> Self | None:
        """If the algorithm gives intervals."""
        pooled, low, high = (
            _first_coordinate(result, name) for name in ("estimate", "pooled_low", "pooled_high")
        )
        rows = _of_metric(result, np.isfinite(low + high + pooled), metric)
        return cls(result, rows[np.argsort(pooled[rows], kind="stable")]) if len(rows) else None

    @property
    def usual(self) -> Ints:
        """One agent in other units would squeeze all the rest into a line."""
        usual = self.rows[~flagged(self.result, "unusual")[self.rows]]
        return usual if len(usual) else self.rows

    @property
    def subject(self) -> str:
        """Which metric or coordinate this is, if there are several."""
        if (metrics := self.result.estimates.get("metric")) is not None:
            return f"metric {metrics[self.rows[0]]}"
        coordinates = self.result.summary.get("coordinates", ())
        return f"coordinate {coordinates[0]}" if len(coordinates) > 1 else ""

    def _marks(self) -> dict[str, dict[str, Any]]:
        size, line = 0.45 * rcParams["font.size"], 0.11 * rcParams["font.size"]
        point = {"linestyle": "", "marker": "o", "markersize": size, "markeredgewidth": line}
        marks = {
            "local_mean": {"label": "alone", "color": PALETTE[1], "fillstyle": "none", **point},
            "estimate": {"label": "together", "color": PALETTE[0], **point},
            "interval": {
                "label": f"its {100 * self.result.summary['settings']['level']:g}% interval",
                "color": PALETTE[0],
                "alpha": 0.22,
                "linewidth": 1.2 * size,
                "solid_capstyle": "butt",
            },
            "true_mean": {"label": "true mean", "color": INK, **point, "marker": "x"},
        }
        if self.result.summary["source"] == "data":
            marks["true_mean"]["label"] = "mean of all its rows"
        own, truth = (_first_coordinate(self.result, n) for n in ("local_mean", "true_mean"))
        if (np.isnan(truth) | np.isclose(truth, own, rtol=1e-9, atol=0)).all():
            del marks["true_mean"]
        return marks

    def legend(self) -> list[Line2D]:
        return [Line2D([], [], **mark) for mark in self._marks().values()]

    def draw(self, axes: Axes, ems: float) -> None:
        """As many agents as fit across `ems`."""
        usual = self.usual
        room = max(2, int(min(len(usual), MOST_AGENTS, (ems - AXIS_EMS) / NAME_EMS)))
        rows = usual[np.unique(np.linspace(0, len(usual) - 1, room).round().astype(int))]
        places = np.arange(len(rows))
        for name, mark in self._marks().items():
            columns = ("pooled_low", "pooled_high") if name == "interval" else (name,)
            values = np.array([_first_coordinate(self.result, column)[rows] for column in columns])
            where = np.broadcast_to(places, values.shape)
            # One line with a gap after each agent.
            gap = np.full((1, len(rows)), np.nan)
            points = (np.vstack((part, gap)).T.ravel() for part in (where, values))
            axes.plot(*points, zorder=2 if name == "interval" else 3, **mark)
        names = [_short(name) for name in self.result.estimates["agent"][rows].tolist()]
        axes.set_xticks(places, names, rotation=90, fontsize="small")
        axes.set_xlim(-0.7, len(rows) - 0.3)
        axes.grid(False, axis="x")
        total = len(set(self.result.estimates["agent"]))
        some = f"{len(rows)} of {total:,} agents" if len(rows) < total else ""
        axes.set_xlabel(printable(", ".join(filter(None, (some, self.subject)))))

    def league(self) -> Iterator[Markup]:
        """A table from the highest estimate down, and its caption."""
        result, rows, half = self.result, self.rows[::-1], MOST_AGENTS // 2
        figures = np.column_stack([_first_coordinate(result, name) for name in MEANS])
        if not (truth := self._marks().get("true_mean")):
            figures[:, MEANS.index("true_mean")] = np.nan
        own, pooled, low, high, _ = figures[rows].T
        best = 1 + len(rows) - np.searchsorted(np.sort(low), high, "right")
        worst = len(rows) - np.searchsorted(np.sort(high), low)
        places = [p for p in range(len(rows)) if p < half or p >= len(rows) - half]
        metric = result.estimates["metric"][rows[0]] if "metric" in result.estimates else ""
        fleet = run_fleet(result).get(metric)
        centre = np.ravel(fleet.mean)[0] if fleet else np.nan
        usual = np.intersect1d(rows[places], self.usual)
        drawn = figures[usual if len(usual) else rows[places]]
        ends, width = (np.nanmin(drawn), np.nanmax(drawn)), float(np.median(high - low))
        size = next((name for name in SIZES if name in result.estimates), "samples")
        level = percent(result.summary["settings"]["level"])
        header = ["agent", "rank", size, "alone", "together", f"{level} interval"]
        scale = tag("span", *(tag("span", to_width(end, width)) for end in ends), class_="scale")
        body = [
            [
                result.estimates["agent"][rows[p]],
                joined([f"{p + 1:,} ", tag("span", f"({best[p]:,} to {worst[p]:,})")]),
                f"{result.estimates[size][rows[p]]:,.10g}",
                *(UNKNOWN if np.isnan(v[p]) else to_width(v[p], width) for v in (own, pooled)),
                f"{to_width(low[p], width)} to {to_width(high[p], width)}",
                _bar((np.append(figures[rows[p]], centre) - ends[0]) / (np.ptp(ends) or 1)),
            ]
            for p in places
        ]
        caption = "A bar is the interval, a dot the estimate, and a ring the agent's own mean."
        if truth:
            caption += f" A cross is the {truth['label']}."
        if fleet:
            caption += " The upright line is the fleet's mean."
        caption += " The ranks in brackets are those of the agents whose intervals overlap its own."
        if len(places) < len(rows):
            body.insert(half, [f"{len(rows) - len(places):,} more", *[""] * len(header)])
        if self.subject:
            caption += f" The table shows {self.subject}."
        yield tag("div", table([*header, scale], body), class_="league")
        yield tag("p", caption, class_="note")


def _bar(shares: Floats) -> Markup:
    """Of the MEANS and the fleet's, as shares of the scale. What is unknown is out of sight."""
    inside = np.clip(np.nan_to_num(shares, nan=-1), -1, 2)
    own, pooled, low, high, truth, centre = (f"{6 + (BAR_PIXELS - 12) * x:.1f}" for x in inside)
    marks = (
        tag("path", d=f"M{centre} 0v24", stroke=GREY),
        tag("path", d=f"M{low} 12H{high}", stroke=PALETTE[0], stroke_width="8", opacity="0.25"),
        tag("circle", cx=own, cy="12", r="3.5", stroke=PALETTE[1], fill="none"),
        tag("circle", cx=pooled, cy="12", r="3.5", fill=PALETTE[0]),
        tag("path", d=f"M{truth} 12m-3-3l6 6m0-6l-6 6", stroke=INK),
    )
    return tag("svg", *marks, width=str(BAR_PIXELS), height="24", aria_hidden="true")


@dataclass(frozen=True)
class Funnel:
    """Each agent's rate over its size, between the limits that chance alone would keep it to."""

    result: Result
    size: str
    rows: Ints

    title = "Each agent's rate"
    meaning = "Outside the limits, it differs from the overall rate by more than chance"

    @classmethod
    def of(cls, result: Result, metric: str | None = None) -> Self | None:
        """If the run estimates rates."""
        for size in filter(result.estimates.__contains__, SIZES):
            known = np.isfinite(_first_coordinate(result, "local_mean"))
            if len(rows := _of_metric(result, known & (result.estimates[size] > 0), metric)):
                return cls(result, size, rows)
        return None

    def limits(self, rate: float, sizes: Floats, level: float) -> Floats:
        """Binomial or Poisson quantiles, by the Cornish–Fisher expansion."""
        tail, chance = (1 - level) / 2, min(rate, 1) * (self.size == "trials")
        z = -NormalDist().inv_cdf(tail)
        reach = z * np.sqrt(max(rate, 0) * (1 - chance) / sizes)
        centre = rate + (z * z - 1) * (1 - 2 * chance) / (6 * sizes)
        low, high = np.maximum(centre - reach, 0), centre + reach
        # Where it is no surprise to see no event, or nothing else, the expansion does not hold.
        low[((1 - chance) ** sizes if chance else np.exp(-rate * sizes)) > tail] = 0
        if self.size == "trials":
            high = np.where(chance**sizes > tail, 1, np.minimum(high, 1))
        return np.stack((low, high))

    def _marks(self) -> list[dict[str, Any]]:
        point = {"linestyle": "", "marker": "o", "markersize": 0.45 * rcParams["font.size"]}
        line = {"color": GREY, "linewidth": 0.1 * rcParams["font.size"]}
        return [
            {"label": "alone", "color": PALETTE[1], "fillstyle": "none", **point},
            {"label": "together", "color": PALETTE[0], **point},
            {"label": "overall rate", **line, "color": INK},
            *({"label": f"{percent(p)} limits", "linestyle": d, **line} for p, d in LIMITS.items()),
        ]

    def legend(self) -> list[Line2D]:
        return [Line2D([], [], **mark) for mark in self._marks()]

    def draw(self, axes: Axes, ems: float = np.inf) -> None:
        sizes, names = (self.result.estimates[n][self.rows] for n in (self.size, "agent"))
        own, pooled = (_first_coordinate(self.result, n)[self.rows] for n in MEANS[:2])
        overall = float(np.average(own, weights=sizes))
        low, high = self.limits(overall, sizes, max(LIMITS))
        order = np.argsort(-np.maximum(low - own, own - high) * np.sqrt(sizes), kind="stable")
        shown = np.union1d(order[:MOST_NAMED], order[:: -(-len(order) // MOST_POINTS)])
        alone, together, middle, *limits = self._marks()
        axes.plot(sizes[shown], own[shown], zorder=3, **alone)
        axes.plot(sizes[shown], pooled[shown], zorder=3, **together)
        axes.set_xscale("log")
        grid = np.geomspace(sizes.min() / 1.3, sizes.max() * 1.3, 100)
        axes.set(xlim=grid[[0, -1]], ylim=axes.get_ylim(), xlabel=self.size)
        axes.axhline(overall, **middle)
        for level, mark in zip(LIMITS, limits, strict=True):
            axes.plot(grid, self.limits(overall, grid, level).T, **mark)
        for row in order[:MOST_NAMED]:
            if not low[row] <= own[row] <= high[row]:
                place: dict[str, Any] = {
                    "xytext": (-4, 3),
                    "textcoords": "offset points",
                    "ha": "right",
                }
                axes.annotate(_short(names[row]), (sizes[row], own[row]), size="small", **place)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda size, _: f"{size:,.10g}"))
        is_narrow = bool(grid[-1] < 10 * grid[0])
        axes.xaxis.set_minor_formatter(FuncFormatter(lambda size, _: f"{size:,.10g}" * is_narrow))


def _short(name: str) -> str:
    return printable(name if len(name) <= NAME_CHARS else f"{name[: NAME_CHARS - 1]}…")
