"""Agents' own means beside their pooled estimates, with the intervals."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from colme.protocol.arrays import Floats, Ints
from colme.results.outcome import flagged
from colme.results.report.style import INK, PALETTE, printable
from colme.results.result import Result

INTERVALS = "intervals"
MOST_AGENTS = 40
ROW_INCHES = 0.2
NAME_CHARS = 28
# Side by side, in ems: what an agent's name takes, and what the other axis does.
NAME_EMS, AXIS_EMS = 1.1, 4


def _first_coordinate(result: Result, name: str) -> Floats:
    columns = result.coordinate_columns(name)
    unknown = np.full(len(result.estimates["agent"]), np.nan)
    return result.estimates[columns[0]] if columns else unknown


@dataclass(frozen=True)
class Intervals:
    result: Result
    rows: Ints
    """The agents that can be drawn, from the lowest estimate to the highest."""

    title = "Each agent's mean"
    meaning = "From its own samples alone, and pooled with its peers"

    @classmethod
    def of(cls, result: Result) -> Self | None:
        """If the algorithm gives intervals."""
        pooled, low, high = (
            _first_coordinate(result, name) for name in ("estimate", "pooled_low", "pooled_high")
        )
        if not (bounded := np.isfinite(low + high + pooled)).any():
            return None
        if (metrics := result.estimates.get("metric")) is not None:
            bounded &= metrics == metrics[bounded][0]
        # One agent in other units would squeeze all the rest into a line.
        usual = bounded & ~flagged(result, "unusual")
        rows = np.flatnonzero(usual if usual.any() else bounded)
        return cls(result, rows[np.argsort(pooled[rows], kind="stable")])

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
        if not np.isfinite(_first_coordinate(self.result, "true_mean")).any():
            del marks["true_mean"]
        return marks

    def legend(self) -> list[Line2D]:
        return [Line2D([], [], **mark) for mark in self._marks().values()]

    def draw(self, axes: Axes, ems: float = np.inf, *, sideways: bool = False) -> int:
        """Agents go down the page, or `sideways` across `ems`. Returns how many there are."""
        room = max(2, int(min(len(self.rows), MOST_AGENTS, (ems - AXIS_EMS) / NAME_EMS)))
        rows = self.rows[np.unique(np.linspace(0, len(self.rows) - 1, room).round().astype(int))]
        places = np.arange(len(rows))
        for name, mark in self._marks().items():
            columns = ("pooled_low", "pooled_high") if name == "interval" else (name,)
            values = np.array([_first_coordinate(self.result, column)[rows] for column in columns])
            where = np.broadcast_to(places, values.shape)
            # One line with a gap after each agent.
            gap = np.full((1, len(rows)), np.nan)
            along, across = (np.vstack((part, gap)).T.ravel() for part in (where, values))
            points = (along, across) if sideways else (across, along)
            axes.plot(*points, zorder=2 if name == "interval" else 3, **mark)
        names = [_short(name) for name in self.result.estimates["agent"][rows].tolist()]
        if sideways:
            axes.set_xticks(places, names, rotation=90, fontsize="small")
            axes.set_xlim(-0.7, len(rows) - 0.3)
            axes.grid(False, axis="x")
            total = len(set(self.result.estimates["agent"]))
            some = f"{len(rows)} of {total:,} agents" if len(rows) < total else ""
            axes.set_xlabel(printable(", ".join(filter(None, (some, self.subject)))))
        else:
            counts = self.result.estimates["samples"][rows].tolist()
            labels = [f"{name} ({count:,})" for name, count in zip(names, counts, strict=True)]
            axes.set_yticks(places, labels, fontsize=9)
            axes.set_ylim(-0.7, len(rows) - 0.3)
        return len(rows)


def draw_intervals(result: Result) -> tuple[Figure, str] | None:
    """The report's picture and its caption, if the algorithm gives intervals."""
    if not (intervals := Intervals.of(result)):
        return None
    figure = Figure(layout="constrained")
    drawn, agents = intervals.draw(figure.add_subplot()), len(set(result.estimates["agent"]))
    figure.set_size_inches(10, 1.1 + ROW_INCHES * drawn)
    figure.legend(handles=intervals.legend(), loc="outside upper center", ncols=4)

    caption = "Each agent is named with its number of samples."
    if drawn < agents:
        caption += f" These are {drawn} of {agents:,}, from the lowest estimate to the highest"
        caption += ", without the unusual ones." if flagged(result, "unusual").any() else "."
    if intervals.subject:
        caption += f" The picture shows {intervals.subject}."
    return figure, caption


def _short(name: str) -> str:
    return printable(name if len(name) <= NAME_CHARS else f"{name[: NAME_CHARS - 1]}…")
