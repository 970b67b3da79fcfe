"""Which of a table's metrics are tracked through time, and in what steps."""

import numpy as np

from colme.data.collecting import Streams
from colme.estimate.tracking.grid import DAY, Grid, intervals_of, regular_step
from colme.protocol.arrays import Floats
from colme.protocol.errors import InputError
from colme.protocol.tracking import Plan
from colme.settings.experiment import Settings

MAX_CELLS = 20_000_000
"""Series times steps, which are the rows of readings.csv."""
LEAST_FILLED = 0.05
LONGEST_OUTAGE_STEPS = 1000
LEAST_DATE = 1e8


def plans_for(settings: Settings, streams: Streams | None) -> tuple[list[Plan], list[str]]:
    """With notes for the user."""
    choice = settings.tracking
    has_times = streams is not None and streams.times is not None and not settings.stream.resample
    has_times = has_times and streams is not None and streams.weights is None
    if choice.step_seconds and not (settings.can_track and (has_times or settings.schedule.live)):
        raise InputError(
            f"--step {choice.step} needs single values with times, from --time-column or a live "
            "run, and no model, weights or --resample; drop --step"
        )
    if not (streams and streams.times is not None and has_times and settings.can_track):
        return [], []
    if not choice.step_seconds and np.abs(streams.times).max() < LEAST_DATE:
        return [], []
    rows = np.arange(len(streams.names)).repeat(np.diff(streams.offsets))
    used = np.arange(len(rows)) - streams.offsets[rows] < settings.replayed_rows
    metrics, codes = np.unique([s.metric for s in streams.series] or [""], return_inverse=True)
    plans, notes = [], []
    for code, metric in enumerate(metrics.tolist()):
        own = used & (codes[rows] == code) if len(metrics) > 1 else used
        times, series = streams.times[own], int(np.count_nonzero(np.bincount(rows[own])))
        intervals = intervals_of(rows[own], times)
        if not (step := choice.step_seconds or regular_step(intervals, series)):
            continue
        grid = Grid.of(step, choice.season_seconds)
        grid = _local(
            grid, times, None if streams.utc_offsets is None else streams.utc_offsets[own]
        )
        steps = np.sort(grid.steps(times, intervals))
        # A few wrong dates must not stretch the run over decades.
        parts = np.split(steps, np.flatnonzero(np.diff(steps) > LONGEST_OUTAGE_STEPS) + 1)
        steps, what = max(parts, key=len), metric or "the readings"
        cells = series * int(steps[-1] + 1 - steps[0])
        if cells > MAX_CELLS or len(steps) < LEAST_FILLED * cells / (
            20 if choice.step_seconds else 1
        ):
            problem = f"tracking {what} in {grid.in_words()} takes {cells:,} rows"
            remedy = f"for {len(steps):,} readings; choose a longer --step"
            if choice.step_seconds:
                raise InputError(f"{problem} {remedy}")
            notes += [f"not tracked: {problem} {remedy}"] * (cells > MAX_CELLS)
            continue
        if left_out := len(times) - len(steps):
            notes.append(
                f"tracking {what} leaves out {left_out:,} reading(s) that lie over "
                f"{LONGEST_OUTAGE_STEPS:,} steps from the rest; check their times"
            )
        span = {"first": int(steps[0]), "last": int(steps[-1])}
        plans.append(Plan(metric=metric, **grid._asdict(), **span))
    return plans, notes


def _local(grid: Grid, times: Floats, offsets: Floats | None) -> Grid:
    """Days and weeks begin as the first reading's does, and seasons follow its zone's changes."""
    order = np.argsort(times, kind="stable")
    offsets = np.zeros(len(times)) if offsets is None else np.nan_to_num(offsets[order])
    if grid.step % DAY == 0 and not grid.months:
        midnight = (times[order[0]] + offsets[0]) // DAY * DAY - offsets[0]
        return grid._replace(origin=float(midnight % grid.step))
    changes = np.flatnonzero(np.diff(offsets, prepend=np.nan))
    # Many changes mean several zones, of which no one is the fleet's.
    if not offsets.any() or len(changes) > 2 + np.ptp(times) / (60 * DAY):
        return grid
    zone = zip(times[order[changes]].tolist(), offsets[changes].tolist(), strict=True)
    return grid._replace(zone=tuple(zone), origin=float(-offsets[0] % grid.step))
