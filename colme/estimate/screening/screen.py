"""Setting glitches aside as readings come, and taking them back if they prove real.

The decisions depend on the readings' order and on what was last heard of the fleet, and on nothing
else. Each series keeps a few whole readings: first its opening ones, and then those set aside.
"""

import numpy as np

from colme.estimate.screening.rule import (
    RANGES,
    VARIED,
    Extent,
    Surroundings,
    contradicted,
    distinct,
    extent_of,
    is_far,
)
from colme.estimate.stage import Arrays, Stage, chosen, restore_arrays
from colme.estimate.statistic import Moments
from colme.protocol.arrays import Bools, Floats, Ints
from colme.protocol.readings import Readings
from colme.settings.experiment import Settings

# So many far values that vary are in company, and no longer stand alone.
COMPANY = 10
# The first samples check each other. Whatever they set aside is a minority, so it has no company.
OPENING = 2 * COMPANY - 1
# Far values that are rarer than this stay glitches, however varied.
RARE = 1e-3
FIRST_STRETCH = 128
# The columns of a row: how many copies are set aside, how many samples had been kept before, and
# the reading, whose features follow its values. Readings with weights do not come this way.
COPIES, SINCE, TIME, VALUES = range(4)


def is_screened(settings: Settings, *, for_prior: bool) -> bool:
    is_off = settings.estimates.no_screen or settings.estimates.privacy
    return (for_prior or settings.learning.model == "linear") and not is_off


class Screen(Stage):
    """With `restarts`, a new level starts a series afresh."""

    name = "screen"
    version = 2
    sets_aside = True

    def __init__(self, kept: Moments, features: int = 0, *, restarts: bool) -> None:
        hosted, dimensions = shape = kept.mean.shape
        self._kept, self._hosted, self._restarts = kept, hosted, restarts
        self._values = slice(VALUES, VALUES + dimensions)
        self.state = {
            **{name: np.full(shape, np.nan) for name in ("low", "high")},
            **{name: np.zeros(shape) for name in ("samples", "nonzero", *Surroundings._fields)},
            # `run` of the `used` rows came in a row, and were the last readings.
            **{name: np.zeros(hosted, np.int64) for name in ("opened", "used", "run")},
            "rows": np.full((hosted, OPENING, VALUES + dimensions + features), np.nan),
            "set_aside": np.zeros(hosted),
        }

    def _extent(self, series: Ints | int | slice) -> Extent:
        return Extent(*(self.state[name][series] for name in Extent._fields))

    def _fleet(self, series: Ints | int) -> Surroundings:
        return Surroundings(*(self.state[name][series] for name in Surroundings._fields))

    def _packed(self, readings: Readings) -> Floats:
        rows = np.full((len(readings.rows), self.state["rows"].shape[2]), np.nan)
        rows[:, COPIES], rows[:, self._values] = 0, readings.values
        if readings.times is not None:
            rows[:, TIME] = readings.times
        if readings.features is not None and rows.shape[1] > self._values.stop:
            rows[:, self._values.stop :] = readings.features
        return rows

    def _unpacked(self, series: int, rows: Floats) -> Readings:
        columns = rows[:, TIME], rows[:, self._values.stop :]
        times, features = (None if np.isnan(column).all() else column.copy() for column in columns)
        values = rows[:, self._values].copy()
        return Readings(np.full(len(rows), series), values, times, features=features)

    def add(self, readings: Readings) -> None:
        """Most readings raise no question, which can be seen for all at once."""
        readings = self._whole(readings)
        state, series, values = self.state, readings.rows, readings.values
        opening = state["opened"][series] < OPENING
        plain: Bools = state["run"][series] == 0
        inside = (values >= state["low"][series]) & (values <= state["high"][series])
        outside = ~np.all(inside, axis=1)
        if len(at := np.flatnonzero(outside & ~opening)):
            far = is_far(values[at], self._extent(series[at]), state["step"][series[at]])
            plain[at] &= ~far.any(axis=1) & (state["used"][series[at]] == 0)
        if len(at := np.flatnonzero(opening)):
            new, places = series[at], state["opened"][series[at]]
            state["rows"][new, places] = self._packed(readings.take(at))
            so_far = state["rows"][new, : places.max() + 2, self._values]
            unanimous = state["samples"][new, 0] == places
            plain[at] = unanimous & ~contradicted(so_far, self._fleet(new)).any(axis=1)
            state["opened"][new] += plain[at]
        if not plain.all():
            for place in np.flatnonzero(~plain):
                self.add_series(readings.take(slice(place, place + 1)))
            readings, outside = readings.take(plain), outside[plain]
            series, values = readings.rows, readings.values
        state["samples"][series] += 1
        state["nonzero"][series] += values != 0
        self._widen(series[outside], values[outside, None])
        super().add(readings)

    def add_series(self, readings: Readings) -> None:
        self._take(int(readings.rows[0]), self._packed(self._whole(readings)))

    def _whole(self, readings: Readings) -> Readings:
        """A model has no use for a reading that lacks a feature, so it must not count here."""
        if self.state["rows"].shape[2] == self._values.stop:
            return readings
        features = self._packed(readings)[:, self._values.stop :]
        return self.set_aside(readings, np.asarray(~np.isfinite(features).all(axis=1)))

    def review(self, fleet: Surroundings) -> None:
        """Take in what was heard of the fleet, and judge again whatever that may change."""
        state = self.state
        state.update(fleet._asdict())
        kept, is_open = self._extent(slice(None)), state["opened"] < OPENING
        disowned = fleet.disowns(kept)
        wide = ((kept.high - kept.low > RANGES * fleet.step) & (fleet.step > 0)).any(axis=1)
        doubted = is_open & (disowned | wide | (state["opened"] > kept.samples[:, 0]))
        if len(series := np.flatnonzero(doubted)):
            rows = state["rows"][series]
            far = contradicted(rows[..., self._values], self._fleet(series))
            for one in series[(far != (rows[..., COPIES] > 0)).any(axis=1)].tolist():
                self._open(one, rows[0, :0])
        for one in np.flatnonzero(disowned & ~is_open).tolist():
            state["set_aside"][one] += kept.samples[one, 0]
            self._start_again(one, state["used"][one], drifted=False)
        if len(series := np.flatnonzero(state["used"])):
            for one in series[self._vindicated(series).any(axis=1)].tolist():
                self._readmit(one)

    def _take(self, series: int, rows: Floats) -> None:
        state, stretch = self.state, FIRST_STRETCH
        while len(rows):
            if taken := OPENING - int(state["opened"][series]):
                self._open(series, rows[:taken])
            elif taken := self._count_near(series, rows[:stretch, self._values]):
                stretch = 2 * stretch if taken == stretch else FIRST_STRETCH
                state["run"][series] = 0
                self._keep(series, rows[:taken])
                self._readmit(series)
            else:
                taken = 1
                self._hold(series, rows[0])
            rows = rows[taken:]

    def _open(self, series: int, new: Floats) -> None:
        state = self.state
        rows, before = state["rows"][series], int(state["opened"][series])
        state["opened"][series] = after = before + len(new)
        rows[before:] = np.nan
        was_far, rows[before:after] = rows[:before, COPIES] > 0, new
        far = contradicted(rows[:, self._values], self._fleet(series))[:after]
        state["set_aside"][series] += far.sum() - was_far.sum()
        rows[:after, COPIES], rows[:after, SINCE] = far, (~far).cumsum()
        kept = extent_of(np.where(far[:, None], np.nan, rows[:after, self._values]))
        for name, part in kept._asdict().items():
            state[name][series] = part
        if (far[:before] != was_far).any():
            self.after.restart(chosen(series, self._hosted), drifted=False)
            before = 0
        if not far[before:].all():
            self.after.add_series(self._unpacked(series, rows[before:after][~far[before:]]))
        if after == OPENING and far.all():
            state["opened"][series], rows[:] = 0, np.nan
        elif after == OPENING:
            self._store(series, rows[far])
            state["run"][series] = np.cumprod(far[::-1]).sum()

    def _count_near(self, series: int, values: Floats) -> int:
        """How many leading samples can be kept at once."""
        start = self._extent(series)
        earlier = Extent(
            np.fmin.accumulate(np.concatenate((start.low[None], values[:-1]))),
            np.fmax.accumulate(np.concatenate((start.high[None], values[:-1]))),
            start.samples + np.arange(len(values))[:, None],
            np.concatenate((start.nonzero[None], values[:-1] != 0)).cumsum(axis=0),
        )
        extremes = np.flatnonzero(((values < earlier.low) | (values > earlier.high)).any(axis=1))
        others = Extent(*(part[extremes] for part in earlier))
        far = is_far(values[extremes], others, self.state["step"][series]).any(axis=1)
        near = int(extremes[far][0]) if far.any() else len(values)
        # A new extreme may vindicate a held value, which changes the extent from there on.
        return min([near, *extremes[:1] + 1]) if self.state["used"][series] else near

    def _keep(self, series: int, rows: Floats) -> None:
        values = rows[:, self._values]
        self.state["samples"][series] += len(values)
        self.state["nonzero"][series] += (values != 0).sum(axis=0)
        self._widen(series, values)
        self.after.add_series(self._unpacked(series, rows))

    def _widen(self, series: Ints | int, values: Floats) -> None:
        for name, end in (("low", np.fmin), ("high", np.fmax)):
            self.state[name][series] = end(self.state[name][series], end.reduce(values, axis=-2))

    def _held(self, series: int) -> Floats:
        rows: Floats = self.state["rows"][series, : self.state["used"][series]].copy()
        return rows

    def _store(self, series: int, held: Floats) -> None:
        self.state["rows"][series, : len(held)], self.state["used"][series] = held, len(held)
        self.state["run"][series] = min(self.state["run"][series], len(held))

    def _vindicated(self, series: Ints) -> Bools:
        """Which of their held rows are no longer far."""
        kept = Extent(*(part[:, None] for part in self._extent(series)))
        values = self.state["rows"][series, :, self._values]
        far = is_far(values, kept, self.state["step"][series, None]).any(axis=2)
        return np.asarray(~far & (np.arange(OPENING) < self.state["used"][series, None]))

    def _readmit(self, series: int, real: Bools | None = None) -> None:
        """These held rows, and with them any that are then not far."""
        while len(held := self._held(series)):
            real = self._vindicated(np.array([series]))[0, : len(held)] if real is None else real
            if not real.any():
                return
            self._store(series, held[~real])
            self._widen(series, held[real, self._values])
            for row in held[real]:
                self.state["set_aside"][series] -= row[COPIES]
                copies = self._unpacked(series, np.tile(row, (int(row[COPIES]), 1)))
                self.after.readmit(copies, self.state["samples"][series, 0] - row[SINCE])
            real = None

    def _hold(self, series: int, row: Floats) -> None:
        state, held = self.state, self._held(series)
        if len(held) == OPENING:
            # The oldest row makes room. It stays set aside for good, unless it has a twin.
            twins = (held[1:, self._values] == held[0, self._values]).all(axis=1)
            held[1 + twins.argmax(), COPIES] += held[0, COPIES] * twins.any()
            held = held[1:]
        held = np.concatenate((held, row[None]))
        held[-1, COPIES], held[-1, SINCE] = 1, state["samples"][series, 0]
        state["set_aside"][series] += 1
        state["run"][series] += 1
        self._store(series, held)
        values = held[:, self._values]
        if state["run"][series] >= COMPANY and self._is_level(series, values[-COMPANY:]):
            self._take_level(series, held)
        elif distinct(values).max() >= COMPANY:
            company = ~contradicted(values, self._fleet(series))
            is_common = len(held) >= RARE * (held[-1, SINCE] - held[0, SINCE])
            if is_common and distinct(values[company]).max(initial=0) >= VARIED:
                self._readmit(series, company)

    def _is_level(self, series: int, values: Floats) -> bool:
        """Whether they vary, but by less than they differ from the kept samples."""
        ordered, kept = np.sort(values, axis=0), self._extent(series)
        middle = ordered[1:-1]
        gap = np.maximum(middle[0] - kept.high, kept.low - middle[-1])
        # Where nothing has ever varied, one constant is as good as another.
        is_rigid = (kept.low == kept.high) & (self.state["step"][series] == 0)
        return bool((((middle[0] < middle[-1]) | is_rigid) & (middle[-1] - middle[0] < gap)).any())

    def _take_level(self, series: int, held: Floats) -> None:
        if self._restarts:
            self._start_again(series, COMPANY, drifted=True)
        else:
            real = np.zeros(len(held), bool)
            real[-COMPANY:] = ~contradicted(held[-COMPANY:, self._values], self._fleet(series))
            self._readmit(series, real)

    def _start_again(self, series: int, count: int, *, drifted: bool) -> None:
        """From the last so many of the held rows."""
        rows, alone = self._held(series)[::-1][:count][::-1], chosen(series, self._hosted)
        set_aside = self.state["set_aside"][series] - len(rows)
        self.forget(alone)
        self.state["set_aside"][series] = set_aside
        self.after.restart(alone, drifted=drifted)
        self._take(series, rows)

    def forget(self, rows: Bools) -> None:
        for name in self.state.keys() - set(Surroundings._fields):
            self.state[name][rows] = np.nan if name in ("low", "high", "rows") else 0

    def restore(self, saved: Arrays, version: int) -> None:
        restore_arrays(self.state, saved, self.name, optional=["rows"])
        if "recent" in saved:
            self._upgrade(saved)
        elif "rows" not in saved or saved["rows"].shape != self.state["rows"].shape:
            self._presume()

    def _upgrade(self, saved: Arrays) -> None:
        """Version 1 had only values: the opening or the run in `recent`, and a list of the rest."""
        state, rows = self.state, self.state["rows"]
        rows[..., self._values], rows[..., SINCE] = saved["recent"], state["samples"][:, :1]
        is_open = state["opened"] < OPENING
        filled = np.where(is_open, state["opened"], state["run"])
        rows[np.arange(OPENING) >= filled[:, None]] = np.nan
        far = contradicted(rows[..., self._values], self._fleet(np.arange(self._hosted)))
        rows[..., COPIES], state["used"] = far | ~is_open[:, None], state["run"] * ~is_open
        for series, copies, since, *values in saved["held"]:
            row = np.full((1, rows.shape[2]), np.nan)
            row[0, :TIME], row[0, self._values] = (copies, since), values
            self._store(int(series), np.concatenate((row, self._held(int(series))))[-OPENING:])

    def _presume(self) -> None:
        """Start from samples of which only sums were kept. They all stand, whatever comes."""
        state, count, mean = self.state, self._kept.count, self._kept.mean
        known, variance = count > 0, self._kept.variance
        reach = np.sqrt(2 * np.log(np.maximum(count, 1))[:, None] * variance)
        state["low"][known], state["high"][known] = (mean - reach)[known], (mean + reach)[known]
        state["samples"][:] = count[:, None]
        # As many as give this mean and variance, if all but the zeros are alike.
        power = mean**2 + variance
        share = np.divide(mean**2, power, out=np.zeros_like(power), where=power > 0)
        state["nonzero"][:] = np.ceil(count[:, None] * share)
        state["opened"][:], state["used"][:], state["run"][:] = OPENING * known, 0, 0
