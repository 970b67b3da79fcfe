"""One series through time. Its readings stay on its node, which sends them while someone looks."""

import numpy as np
from pydantic import Field

from colme.coordinator.documented import Documented
from colme.coordinator.explain.agent import vector
from colme.coordinator.run.member import Member
from colme.estimate.tracking.tracks import FORECASTS, Track, unpacked
from colme.protocol.series import Series

SECRET = (
    "Its node is invited or private, so its readings stay on that node's own routes, "
    "GET /readings and GET /forecast."
)


class Drawing(Documented):
    note: str = ""
    """Why there is nothing to draw, or nothing new."""
    steps: str = ""
    """The step and the seasons, in words."""
    times: list[float] = Field(default_factory=list)
    """When each past and each forecast step starts, in seconds since 1970."""
    flagged: list[bool] = Field(default_factory=list)
    """For each past step, whether an alert was open."""
    columns: dict[str, list[float | None]] = Field(default_factory=dict)
    """Of readings.csv and colme forecast, at `times`. `filled` is null but in gaps."""


def drawing_of(member: Member, series: Series, now: float) -> Drawing:
    """What its node last sent. This asks for more, which comes with its next report."""
    member.looked_at[series] = now
    note = "" if member.connected else "Its node, which has its readings, does not answer."
    for track in unpacked(member.tracks) if member.tracks else ():
        if (track.agents, track.metric) == ([series.agent], series.metric):
            return _drawn(track, note)
    return Drawing(note=note or "Asking its node for its readings…")


def _drawn(track: Track, note: str) -> Drawing:
    past, ahead = track.past, track.ahead[0]
    first = int(np.argmax(~np.isnan(past.values[0]) | ~np.isnan(past.guesses[0, :, 0])))
    values = past.values[0, first:]
    known = {
        name: past.column(name)[0, first:] for name in ("expected", "expected_low", "expected_high")
    }
    known["value"] = values
    known["filled"] = np.where(np.isnan(values), past.column("filled")[0, first:], np.nan)
    columns = {name: vector(cells) + [None] * len(ahead) for name, cells in known.items()}
    for name, cells in zip(FORECASTS, ahead.T, strict=True):
        columns[name] = [None] * len(values) + vector(cells)
    steps = past.steps[first] + np.arange(len(values) + len(ahead))
    return Drawing(
        note=note,
        steps=track.grid.in_words(),
        times=track.grid.starts(steps).tolist(),
        flagged=(past.flags[0, first:] > 0).tolist(),
        columns=columns,
    )
