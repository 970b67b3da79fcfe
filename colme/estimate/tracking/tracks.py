"""What has been tracked, as users see it: tables of readings, forecasts and alerts."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from colme.estimate.tracking.faults import FLAGS
from colme.estimate.tracking.grid import Grid
from colme.estimate.tracking.history import GUESSES, Past
from colme.protocol.arrays import Array, Floats, Ints
from colme.protocol.errors import InputError
from colme.protocol.estimate import time_text
from colme.protocol.tracking import Alert
from colme.settings.models import period_of
from colme.system.wording import rounded

TRACKS_FILE = "tracks.npz"
TRACKS_FORMAT = 1
MOST_AHEAD, DEFAULT_AHEAD = 750, 24
"""In steps."""
FORECASTS = ("forecast", "forecast_low", "forecast_high")
_WORDS = np.array(
    [" ".join(flag for bit, flag in enumerate(FLAGS) if bits >> bit & 1) for bits in range(8)],
    object,
)

Table = dict[str, Array]


class Track(NamedTuple):
    """Some series of one metric."""

    metric: str
    agents: list[str]
    grid: Grid
    past: Past
    ahead: Array
    """Shape (series, steps, 3): FORECASTS for the steps after the last."""

    def _labels(self, steps: Ints, rows: Ints, places: Ints) -> Table:
        times = np.array([*map(time_text, self.grid.starts(steps).tolist())], object)
        return {
            "time": times[places],
            "agent": np.array(self.agents, object)[rows],
            "metric": np.full(len(rows), self.metric, object),
        }

    def readings(self, first: float | None = None, last: float | None = None) -> Table:
        """A row for each series and step from its first reading, or between these times."""
        past = self.past
        begun = ~np.isnan(past.values) | ~np.isnan(past.guesses[..., 0])
        shown = np.logical_or.accumulate(begun, axis=1)
        if first is not None:
            shown &= self.grid.starts(past.steps + 1) > first
        if last is not None:
            shown &= self.grid.starts(past.steps) <= last
        cells = np.nonzero(shown)
        table = self._labels(past.steps, *cells) | {"value": past.values[cells]}
        table |= {name: _short(past.column(name)[cells]) for name in GUESSES}
        table["filled"] = np.where(np.isnan(table["value"]), table["filled"], table["value"])
        return table | {"flags": _WORDS[past.flags[cells] & 7]}

    def forecasts(self, count: int) -> Table:
        steps = self.past.steps[-1] + 1 + np.arange(count)
        cells = np.nonzero(np.ones((len(self.agents), count)))
        columns = _short(self.ahead[cells].astype(np.float64)).T
        return self._labels(steps, *cells) | dict(zip(FORECASTS, columns, strict=True))

    def alerts(self, units: Mapping[str, str] | None = None) -> Iterator[Alert]:
        """`units` are by agent."""
        flagged = np.flatnonzero(self.past.flags.any(axis=1))
        for flag in FLAGS:
            raised = (self.past.flags[flagged] >> FLAGS.index(flag) & 1).astype(np.int8)
            rows, edges = np.nonzero(np.diff(raised, axis=1, prepend=0, append=0))
            for row, start, end in zip(flagged[rows[::2]], edges[::2], edges[1::2], strict=True):
                unit = f" {(units or {}).get(self.agents[row], '')}".rstrip()
                yield Alert(
                    agent=self.agents[row],
                    metric=self.metric or None,
                    flag=flag,
                    start=self._time(start),
                    end=self._time(end) if end < len(self.past.steps) else None,
                    detail=self._evidence(flag, row, start, end, unit),
                )

    def _time(self, place: int) -> str:
        return time_text(float(self.grid.starts(self.past.steps[place])))

    def _evidence(self, flag: str, row: int, start: int, end: int, unit: str) -> str:
        values, expected = self.past.values[row], self.past.guesses[row, :, 0]
        before = np.flatnonzero(~np.isnan(values[: start + 1]))
        if flag == "silent":
            since = self._time(before[-1]) if len(before) else f"before {self._time(0)}"
            return f"No reading since {since}."
        if not len(before):
            return f"Raised before {self._time(0)}."
        if flag == "stuck":
            value = values[before[-1]]
            first = before[np.flatnonzero(np.append(True, values[before] != value))[-1]]
            return f"Every reading has been {value:g}{unit} since {self._time(first)}."
        # At the step that raised the flag, what was expected still followed the fault.
        span = slice(min(start + 1, end - 1), end)
        pairs = np.column_stack([values[span], expected[span]])
        if not len(pairs := pairs[~np.isnan(pairs).any(axis=1)]):
            return f"Away from what its peers imply since {self._time(start)}."
        off, (read, implied) = np.median(pairs[:, 0] - pairs[:, 1]), np.median(pairs, axis=0)
        how = f"{rounded(abs(off))}{unit} {'above' if off > 0 else 'below'}"
        if implied > 0 and read > 0 and not 0.1 < read / implied < 10:
            ratio = np.median(np.divide(*pairs[pairs[:, 1] > 0].T))
            how = f"{float(f'{ratio:.2g}'):g} times"
        return f"{how} what its peers imply since {self._time(start)}."


def steps_ahead(ahead: str, grid: Grid, most: int) -> int:
    """From a time such as 24h, or a number of steps. Empty is the default."""
    try:
        steps = int(ahead) if ahead.isdecimal() else period_of(ahead) / grid.step if ahead else 0
    except ValueError as error:
        raise InputError(f"ahead {error}") from None
    if steps > most:
        raise InputError(f"forecasts reach {most} {grid.in_words()}; ask for less than {ahead}")
    return max(round(steps), 1) if ahead else DEFAULT_AHEAD


def _short(guesses: Floats) -> Floats:
    """To the seven digits that they were kept with."""
    sizes = np.nan_to_num(np.log10(np.abs(guesses) + 1e-15))
    unit = 10.0 ** np.maximum(6 - np.floor(sizes), 0)
    short: Floats = np.round(guesses * unit) / unit
    return short


def joined(tables: Sequence[Table]) -> Table:
    return {name: np.concatenate([t[name] for t in tables]) for name in (*tables, {})[0]}


def records_of(table: Table) -> list[dict[str, Any]]:
    """As JSON has them."""
    lists = {
        name: [None if cell != cell or cell == "" else cell for cell in cells.tolist()]
        for name, cells in table.items()
    }
    if "flags" in lists:
        lists["flags"] = [words.split() for words in table["flags"]]
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def by_urgency(alerts: Sequence[Alert]) -> list[Alert]:
    """Those that last come first, and then the newest."""
    alerts = sorted(alerts, key=lambda alert: (alert.agent, alert.metric or ""))
    return sorted(alerts, key=lambda alert: (alert.end is None, alert.start), reverse=True)


def alerts_table(alerts: Sequence[Alert]) -> Table:
    return {
        name: np.array([getattr(alert, name) or "" for alert in alerts], object)
        for name in Alert.model_fields
    }


def packed(tracks: Sequence[Track]) -> bytes:
    about = [(track.metric, track.agents, track.grid) for track in tracks]
    arrays = {"about": np.array(json.dumps({"format": TRACKS_FORMAT, "tracks": about}))}
    for place, track in enumerate(tracks):
        named = track.past._asdict() | {"ahead": track.ahead.astype(np.float32)}
        arrays |= {f"{place}/{name}": array for name, array in named.items()}
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpacked(data: bytes) -> list[Track]:
    tracks = []
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        about = json.loads(arrays["about"].item())
        if about["format"] > TRACKS_FORMAT:
            raise InputError(f"{TRACKS_FILE} is of format {about['format']}, from a newer colme")
        for place, (metric, agents, grid) in enumerate(about["tracks"]):
            past = Past(*(arrays[f"{place}/{name}"] for name in Past._fields))
            tracks.append(Track(metric, agents, Grid.read(grid), past, arrays[f"{place}/ahead"]))
    return tracks
