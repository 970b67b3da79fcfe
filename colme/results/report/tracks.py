"""A series through time: what it read, what was expected, its gaps filled and its forecast."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from colme.estimate.tracking.tracks import Track
from colme.protocol.arrays import Array, Floats, Ints
from colme.protocol.errors import InputError
from colme.protocol.series import Series
from colme.results.markup import Markup, image, table, tag
from colme.results.report.style import INK, PALETTE, printable, render
from colme.results.result import Result
from colme.system.wording import counted, some_of

LEAST_PICTURES, MOST_PICTURES = 3, 12
MOST_ALERTS = 100
SEASONS_SHOWN = 5
LEAST_STEPS, USUAL_STEPS, MOST_STEPS = 56, 400, 2000
BLUE, ORANGE, GREEN, RED = *PALETTE[:3], "#cf3345"


@dataclass(frozen=True)
class Picture:
    track: Track
    row: int

    @property
    def title(self) -> str:
        return printable(Series(self.track.agents[self.row], self.track.metric).label)

    @property
    def meaning(self) -> str:
        return f"In {self.track.grid.in_words()}; times are UTC"

    def _span(self) -> slice:
        """A few seasons, which hold its last alert if it has had one."""
        flags = self.track.past.flags[self.row]
        season = min(self.track.grid.season_steps, default=0)
        length = int(np.clip(SEASONS_SHOWN * season, LEAST_STEPS, USUAL_STEPS))
        start = end = len(flags)
        if len(raised := np.flatnonzero(flags)):
            end = int(raised[-1]) + 1
            start = int(np.flatnonzero(flags[:end] == 0).max(initial=0))
        first = max(min(start - length // 2, len(flags) - length), 0)
        return slice(first, min(max(first + length, end + length // 4), first + MOST_STEPS))

    def _marks(self) -> dict[str, dict[str, Any]]:
        size = rcParams["font.size"]
        return {
            "readings": {"color": INK, "marker": "o", "ms": 0.26 * size, "lw": 0.07 * size},
            "expected": {"color": BLUE, "lw": 0.1 * size},
            "gap filled": {"color": ORANGE, "marker": "o", "ms": 0.36 * size},
            "forecast": {"color": GREEN, "linestyle": "--", "lw": 0.13 * size},
            "alert": {"color": RED, "alpha": 0.1, "lw": 0.8 * size},
        }

    def legend(self) -> list[Line2D]:
        return [Line2D([], [], label=label, **mark) for label, mark in self._marks().items()]

    def _times(self, steps: Ints) -> Array:
        return self.track.grid.starts(steps).astype("datetime64[s]")

    def draw(self, axes: Axes, ems: float = np.inf) -> None:
        past, span, marks = self.track.past, self._span(), self._marks()
        steps, values = past.steps[span], past.values[self.row, span]
        expected, low, high, _, filled = past.guesses[self.row, span].T
        times = self._times(steps)

        def band(times: Array, middle: Floats, low: Floats, high: Floats, name: str) -> None:
            # An angle's interval may run through north, and then has no band.
            colour, whole = marks[name]["color"], (low <= high).tolist()
            axes.fill_between(times, low, high, where=whole, color=colour, alpha=0.17, lw=0)
            axes.plot(times, middle, **marks[name])

        band(times, expected, low, high, "expected")
        axes.plot(times, values, **marks["readings"])
        axes.plot(times, np.where(np.isnan(values), filled, np.nan), **marks["gap filled"])
        if steps[-1] == past.steps[-1]:
            ahead = self.track.ahead[self.row, : max(len(steps) // 4, 2)]
            later = self._times(steps[-1] + 1 + np.arange(len(ahead)))
            band(later, ahead[:, 0], ahead[:, 1], ahead[:, 2], "forecast")
        edges = np.flatnonzero(np.diff(past.flags[self.row, span] > 0, prepend=False, append=False))
        for start, end in self._times(steps[0] + edges).reshape(-1, 2):
            axes.axvspan(start, end, color=RED, alpha=marks["alert"]["alpha"], lw=0)
        ticks = AutoDateLocator(minticks=3, maxticks=int(np.clip(ems / 6, 7, 12)))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(ticks)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]
        axes.margins(x=0.01)


def _pictures(result: Result) -> dict[str, Picture]:
    """By label, those with most gaps first."""
    gaps = {}
    for track in result.tracks:
        has_begun = np.logical_or.accumulate(~np.isnan(track.past.values), axis=1)
        counts = (has_begun & np.isnan(track.past.values)).sum(axis=1).tolist()
        for row, agent in enumerate(track.agents):
            gaps[Series(agent, track.metric).label] = counts[row], Picture(track, row)
    return {label: gaps[label][1] for label in sorted(gaps, key=lambda k: (-gaps[k][0], k))}


def picture_of(result: Result, label: str) -> Picture:
    if label not in (pictures := _pictures(result)):
        known = f"it has {some_of(sorted(pictures))}" if pictures else "it has no readings.csv"
        raise InputError(f"--series {label}: this run has tracked no such series; {known}")
    return pictures[label]


def track_sections(result: Result) -> Iterator[Markup]:
    """The alerts, and then a picture of each series that has one."""
    names = ("agent", "metric", "flag", "start", "end", "detail")
    alerts = [*zip(*(result.alerts.get(name, ()) for name in names), strict=True)]
    labels = [Series(agent, metric).label for agent, metric, *_ in alerts]
    pictures = _pictures(result)
    shown = [*dict.fromkeys([*filter(pictures.__contains__, labels), *pictures])]
    del shown[min(max(len(set(labels)), LEAST_PICTURES), MOST_PICTURES) :]
    anchors = {label: f"series-{place}" for place, label in enumerate(shown)}
    if alerts:
        rows = (
            [
                tag("a", label, href=f"#{anchors[label]}") if label in anchors else label,
                tag("span", flag, class_="badge complete" if end else "badge failed"),
                f"ended {end}" if end else "still open",
                detail,
            ]
            for label, (_, _, flag, _, end, detail) in zip(
                labels[:MOST_ALERTS], alerts, strict=False
            )
        )
        lasting = sum(not end for end in result.alerts["end"])
        note = f"Of {counted(len(alerts), 'alert')} in alerts.csv, {lasting:,} did not end."
        if not pictures:
            note += " A live run's readings stay on its nodes, and its dashboard draws them."
        listed = table(["series", "flag", "state", "evidence"], rows)
        title = tag("h2", "Needs attention" if lasting else "Alerts")
        yield tag("section", title, listed, tag("p", note, class_="note"), class_="alerts")
    if shown:
        figures = (_figure(pictures[label], anchor) for label, anchor in anchors.items())
        note = (
            f"{len(shown)} of {len(pictures):,} series, those with alerts or gaps first. To draw "
            "any other, use colme report FOLDER --series NAME --out picture.png."
        )
        yield tag("section", tag("h2", "Through time"), *figures, tag("p", note, class_="note"))


def _figure(picture: Picture, anchor: str) -> Markup:
    # Fixed margins, because measuring the labels takes as long as drawing.
    figure = Figure((10, 2.8))
    picture.draw(figure.add_axes((0.07, 0.17, 0.91, 0.72)))
    figure.legend(handles=picture.legend(), loc="upper right", ncols=5, borderaxespad=0)
    caption = tag("figcaption", tag("strong", picture.title), picture.meaning)
    drawing = image(render(figure, "svg"), f"{picture.title} through time")
    return tag("figure", caption, drawing, id=anchor)
