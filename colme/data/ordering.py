"""Putting the samples of several tables in order of time, each once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from colme.data.moments import DATE_ORDERS
from colme.protocol.arrays import Array, Bools, Floats
from colme.protocol.errors import InputError


@dataclass
class Times:
    kind: str
    first: str
    """The first cell and its place, for messages."""
    readings: dict[str, Floats]
    """Seconds, for each order of day, month and year that fits every cell."""
    offsets: Floats | None = None
    has_short_years: bool = False

    def check_kind(self, kind: str, cell: str) -> None:
        if kind != self.kind:
            raise InputError(
                f"{cell} is {kind}, but {self.first} is {self.kind}. Write them alike."
            )


def joined(parts: Sequence[Array]) -> Array:
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def readings_of(parts: Sequence[Times]) -> dict[str, Floats]:
    """The different ways to read all of these times."""
    readings: dict[str, Floats] = {}
    for times in parts:
        parts[0].check_kind(times.kind, times.first)
    for order in DATE_ORDERS:
        if all(order in times.readings for times in parts):
            seconds = joined([times.readings[order] for times in parts])
            if not any(np.array_equal(seconds, other) for other in readings.values()):
                readings[order] = seconds
    if not readings:
        raise InputError(f"{parts[0].first}: the files' dates differ in order. Write them alike.")
    return readings


def likely_readings(parts: Sequence[Times], agents: Array, notes: list[str]) -> dict[str, Floats]:
    """Those that the steps between an agent's rows leave open, the likeliest first."""
    if len(readings := readings_of(parts)) == 1:
        return readings
    by_agent = np.argsort(agents, kind="stable")
    within = np.diff(agents[by_agent]) == 0
    steps = {order: np.diff(seconds[by_agent])[within] for order, seconds in readings.items()}
    steady = {order for order in steps if _is_steady(steps[order])}
    # Rows in no order show nothing by their steps, but their days may be evenly spaced.
    likely = steady or {min(readings, key=lambda order: _unevenness(readings[order]))}
    orders = sorted(readings, key=lambda order: np.abs(steps[order]).sum())
    if "year-first" in orders and ("year-first" not in likely or orders[0] != "year-first"):
        orders.remove("year-first")
    if len(orders) > 1 and parts[0].has_short_years and orders[0] in steady:
        notes.append(
            f"{parts[0].first} was read as {orders[0]}, which gives the smallest steps in time. If "
            "that is wrong, pass --date-order."
        )
        del orders[1:]
    return {order: readings[order] for order in orders}


def _is_steady(steps: Floats) -> bool:
    """Whether nine steps in ten go one way. One step down is too few to show newest first."""
    signs = np.sign(steps)
    return bool(abs(signs.sum()) >= 0.8 * np.abs(signs).sum() > (signs.sum() < 0))


def _unevenness(seconds: Floats) -> float:
    gaps = np.diff(np.unique(seconds // 86_400))
    return round(float(gaps.std() / gaps.mean()), 1) if len(gaps) else 0.0


def overlaps(agents: Array, seconds: Floats, files: Array, values: Floats) -> Bools:
    """The samples of an agent at a time for which an earlier file has just the same ones."""
    order = np.lexsort([files, seconds, agents])
    is_new_time = (np.diff(agents[order], prepend=-1) != 0) | (
        np.diff(seconds[order], prepend=0) != 0
    )
    is_start = is_new_time | (np.diff(files[order], prepend=-1) != 0)
    starts = np.flatnonzero(is_start)
    sums = [np.add.reduceat(values[order] ** power, starts) for power in (0, 1, 2)]
    marks = np.column_stack([is_new_time.cumsum()[starts], *sums])
    by_mark = np.lexsort(marks.T)
    is_repeat, repeats = np.zeros(len(starts), bool), np.empty(len(order), bool)
    is_repeat[by_mark[1:]] = ~np.diff(marks[by_mark], axis=0).any(axis=1)
    repeats[order] = is_repeat[is_start.cumsum() - 1]
    return repeats
