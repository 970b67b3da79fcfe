"""The one door through which live samples reach a node's agents, and the journal of what came."""

import logging
from collections import Counter
from collections.abc import Mapping
from copy import deepcopy

import numpy as np

from colme.node.core.boundary import NewSamples, NodeSetup
from colme.node.core.checkpoint import INTAKE, JOURNAL, pack_record, unpack_record
from colme.node.core.engine import Engine
from colme.node.core.filters import Repeats, Units
from colme.node.core.round.agents import Agents
from colme.node.core.rows import Problems, Rows, impossible, rows_of_a_model, weighted_rows
from colme.node.core.series.carrying import Move
from colme.node.core.series.catalogue import Catalogue, FixedCatalogue
from colme.node.core.series.provisional import NO_RUN
from colme.node.core.waiting import Summed, Taken, WaitingRoom
from colme.protocol import limits
from colme.protocol.arrays import Array, Floats, Ints
from colme.protocol.errors import InputError
from colme.protocol.incoming import Incoming
from colme.protocol.readings import Readings
from colme.protocol.series import Series
from colme.system.textfile import quoted

log = logging.getLogger(__name__)

FILTERED = {"repeats", "unit_changed", "set_aside"}
LEDGER = {"received": 0.0, "sampled_at": -np.inf, "last_time": -np.inf}
"""What is noted of each series, as it is before the first sample."""
SETTLED = "settled"
"""How many pages of the journal the checkpoint's agents have had."""
LONG_JOURNAL_PAGES = 256
LONG_JOURNAL_BYTES = 8 * limits.MIB


class Intake:
    """Samples count at once: they pass the filters, and wait until their series has a row.

    The journal holds the records since the intake was last saved whole, which are far cheaper to
    save than it or a checkpoint. A restart takes them in again, but gives the agents only those
    that came after the checkpoint.
    """

    def __init__(self, setup: NodeSetup, name: str, stored: Mapping[str, bytes]) -> None:
        self._setup = setup
        saved = unpack_record(stored[INTAKE]) if INTAKE in stored else {}
        series = [*map(Series._make, saved.get("series", ()))]
        self.catalogue = (
            Catalogue(series) if setup.is_gateway else FixedCatalogue(name, setup.hosted)
        )
        self._ledger = _ledger(len(self.catalogue))
        for name in saved.keys() & LEDGER.keys():
            self._ledger[name] = saved[name]
        self.units, self.repeats = Units(saved.get("units", {})), Repeats(saved.get("repeats", {}))
        self.room = WaitingRoom.restored(saved["waiting"]) if saved else WaitingRoom()
        self._rehearsed: WaitingRoom | None = None
        self._agents: Agents | None = None
        self.rows: Rows | None = None
        self.in_experiment = self._is_settled = False
        self.counted: Floats = np.zeros(0)
        """How many samples of each row the last round saw."""

        self.changes = 0
        """Grows whenever samples come or go."""
        self._is_saved = True
        """Whether the stored intake and its journal, with `_unsaved`, would give this one."""
        self._unsaved: list[Incoming] = []
        self._pages = self._journal_bytes = 0
        while page := stored.get(f"{JOURNAL}{self._pages}"):
            self._pages, self._journal_bytes = self._pages + 1, self._journal_bytes + len(page)
            for columns in unpack_record(page)["records"]:
                columns["series"] = [*map(Series._make, columns["series"])]
                self._admit(Incoming(**columns))
            if self._pages <= int(stored.get(SETTLED, 0)):
                self.room = WaitingRoom()

    @property
    def received(self) -> Floats:
        """How many samples each series was ever given, but for repeats."""
        return self._ledger["received"]

    @property
    def sampled_at(self) -> Floats:
        """When each series' last sample came: −∞ before the first, and NaN if unknown."""
        return self._ledger["sampled_at"]

    @property
    def last_time(self) -> Floats:
        """Of the newest reading among those that came last: its own, or that of its arrival."""
        return self._ledger["last_time"]

    @property
    def hosted(self) -> int:
        """How many series have a row."""
        return len(self._agents.ids) if self._agents else 0

    @property
    def pending(self) -> list[Series]:
        """Those of a gateway that wait for one."""
        return self.catalogue.series[self.hosted :]

    @property
    def is_crowded(self) -> bool:
        return (self._rehearsed or self.room).numbers > limits.MAX_EARLY_NUMBERS

    @property
    def is_rehearsing(self) -> bool:
        return self._rehearsed is not None

    @property
    def wants_features(self) -> bool:
        return self.rows is None or self.is_rehearsing or self.rows.design is not None

    def rehearse(self) -> None:
        """Keep all samples as they came, to be judged afresh by the run that follows this one."""
        self._rehearsed = deepcopy(self.room)

    def end_rehearsal(self) -> None:
        """Let them stand as they were judged."""
        self._rehearsed, self._is_saved = None, False

    def attach(self, engine: Engine, move: Move | None) -> None:
        """These agents take the samples from now on."""
        if self._rehearsed is not None and engine.assignment.run != NO_RUN:
            self.room, self._rehearsed = self._rehearsed, None
        self._is_saved = False
        self._track, engine.tracking.unit_of = engine.tracking.add, self._unit_of
        self._agents, self.rows = engine.agents, Rows(engine.settings)
        self.in_experiment, self._is_settled = not engine.schedule.is_live, False
        self.counted = engine.agents.samples.count
        if self._setup.is_gateway:
            self._renumber(engine.assignment.series, move.forgotten if move else [])
        if self.in_experiment and self.room:
            log.warning("dropped the samples from before the start: this run brings its own")
            self.room, self.received[:] = WaitingRoom(), 0

    def _renumber(self, with_rows: list[Series], forgotten: list[int]) -> None:
        before = self.catalogue.series
        kept: Ints = np.delete(np.arange(len(before)), forgotten)
        self.catalogue, numbers = Catalogue(with_rows), np.full(len(before), -1)
        numbers[kept] = self.catalogue.admit([before[number] for number in kept.tolist()])
        ledger, self._ledger = self._ledger, _ledger(len(self.catalogue))
        self._ledger[numbers[kept]] = ledger[kept]
        if (numbers != np.arange(len(before))).any():
            for room in filter(None, (self.room, self._rehearsed)):
                room.renumber(numbers)
            self.units.renumber(numbers.tolist())
            self.repeats.renumber(numbers.tolist())

    def take(self, event: NewSamples, now: float, *, is_private: bool) -> tuple[int, Problems]:
        """How many samples were new, and which were refused."""
        if self.in_experiment:
            raise InputError("this run brings its own samples; start the coordinator with --live")
        records = self.rows.shaped(event.records) if self.rows else event.records
        problems = self._problems(records)
        if problems and not event.partly:
            raise InputError(problems[min(problems)])
        if problems:
            records = records.take(np.delete(np.arange(records.size), list(problems)))
        if not records.size:
            return 0, problems
        if records.arrivals is None:
            records = records._replace(arrivals=np.full(records.size, self._setup.epoch + now))
        if not self.wants_features:
            records = records._replace(features=None)
        # Which are repeats hangs on their values, and a private node's counts must not.
        if self._setup.keeps_repeats or is_private or (not self.rows and _may_be_vector(records)):
            records = records._replace(has_seconds=None)
        if self._setup.folder:
            self._unsaved.append(records)
        return self._admit(records), problems

    def _problems(self, records: Incoming) -> Problems:
        problems = impossible(records) | ({} if self.wants_features else rows_of_a_model(records))
        problems |= self.rows.problems(records) if self.rows else {}
        if self._agents and not (self._agents.pipeline.families.weighs or self.is_rehearsing):
            problems |= weighted_rows(records)
        if unfit := self.catalogue.problems(records.series):
            problems |= {at: unfit[name] for at, name in enumerate(records.series) if name in unfit}
        return problems

    def _admit(self, records: Incoming) -> int:
        series = self.catalogue.admit(records.series)
        if new := len(self.catalogue) - len(self.received):
            self._ledger = np.append(self._ledger, _ledger(new))
        taken = Taken.of(series, records)
        self.sampled_at[series], self.last_time[series] = records.arrivals, -np.inf
        np.maximum.at(self.last_time, series, taken.times)
        if records.units is not None:
            warned = self.units.set_aside.keys() & series.tolist()
            if not (passes := self.units.passing(series, records.units)).all():
                np.add.at(self.received, series[~passes], 1.0)
                if series[place := int(passes.argmin())] not in warned:
                    self._tell_of_unit(int(series[place]), records.units[place])
                records, taken = records.take(np.flatnonzero(passes)), taken.take(passes)
        parts = [taken]
        if records.has_seconds is not None:
            messages = 0 * taken.series if records.messages is None else records.messages
            parts = self.repeats.sift(taken, records.has_seconds, messages)
        for part in parts:
            np.add.at(self.received, part.series, 1.0)
            self.room.add(part)
            if self._rehearsed is not None:
                self._rehearsed.add(part)
        self._is_settled, self.changes = False, self.changes + 1
        return len(parts[-1].series)

    def _unit_of(self, series: Series) -> str:
        number = self.catalogue.find(series)
        return "" if number is None else self.units.of.get(number, "")

    def _tell_of_unit(self, series: int, unit: str) -> None:
        log.warning(
            "%s: setting aside readings in %s, since its unit is %s; to take the new unit and "
            "forget the samples so far, use colme reset",
            *(quoted(self.catalogue[series].label), quoted(unit), quoted(self.units.of[series])),
        )

    def settle(self) -> None:
        """Add what waits to the rows that there are."""
        agents, rows, hosted = self._agents, self.rows, self.hosted
        if self._is_settled or not (agents and rows):
            return
        self._is_settled, lost, problems = True, 0, Counter[str]()
        for series, width in [key for key in self.room.sums if key[0] < hosted]:
            summed = self.room.sums.pop((series, width))
            if width == rows.width:
                _merge(agents, series, summed)
        parts = []
        for waited in self.room.leave(lambda series: series < hosted):
            taken, unfit = waited.fitted(rows.width)
            if taken is not waited and not self.is_rehearsing:
                np.add.at(self.received, waited.series, -1.0)
                np.add.at(self.received, taken.series, 1.0)
                lost, self._is_saved = lost + len(unfit), False
            readings, bad = rows.readings(taken)
            problems.update(bad.values())
            parts.append(readings)
        if parts:
            agents.add(readings := Readings.joined(parts))
            self._track(readings)
        if lost:
            log.warning(
                "dropped %d sample(s) from before the start: the run's samples have %d "
                "coordinate(s); see the coordinator's --dimensions",
                *(lost, rows.width),
            )
        for problem, count in problems.most_common(1):
            log.warning("set aside %d row(s) from before the start: %s", count, problem)

    def forget(self, rows: Ints) -> None:
        """With `colme reset`."""
        for row in rows.tolist():
            self.units.forget(row)
            self.repeats.forget(row)
        self._is_saved, self.changes = False, self.changes + 1

    def with_filtered(self, columns: Mapping[str, Floats], size: int) -> dict[str, Floats]:
        """The columns of the first `size` series, with what the filters left out of them."""
        more = {}
        if self.repeats.dropped:
            more["repeats"] = _column(self.repeats.dropped, size)
        if self.units.set_aside:
            more["unit_changed"] = other = _column(self.units.set_aside, size)
            more["set_aside"] = columns.get("set_aside", 0) + other
        return {**columns, **more}

    @property
    def has_long_journal(self) -> bool:
        return self._pages > LONG_JOURNAL_PAGES or self._journal_bytes > LONG_JOURNAL_BYTES

    def next_page(self) -> dict[str, bytes]:
        """The records that came since the last one."""
        unsaved, self._unsaved = self._unsaved, []
        if not unsaved:
            return {}
        page = pack_record({"records": [records._asdict() for records in unsaved]})
        self._pages, self._journal_bytes = self._pages + 1, self._journal_bytes + len(page)
        return {f"{JOURNAL}{self._pages - 1}": page}

    def parts(self) -> dict[str, bytes | None]:
        """To go with a checkpoint that is made after this."""
        self.settle()
        if not self._setup.folder:
            return {}
        if self._is_saved and not (self.room or self.is_rehearsing or self.has_long_journal):
            return {**self.next_page(), SETTLED: b"%d" % self._pages}
        saved = {
            "series": self.catalogue.series,
            **{name: self._ledger[name] for name in LEDGER},
            "units": self.units.save(),
            "repeats": self.repeats.save(),
            "waiting": (self.room if self._rehearsed is None else self._rehearsed).save(),
        }
        pages = dict.fromkeys(f"{JOURNAL}{page}" for page in range(self._pages))
        self._unsaved, self._pages, self._journal_bytes = [], 0, 0
        # What waits now is in this record, and no empty journal can say that it has been settled.
        self._is_saved = not self.room
        return pages | {INTAKE: pack_record(saved), SETTLED: None}


def _ledger(size: int) -> Array:
    return np.array([tuple(LEDGER.values())], [(name, float) for name in LEDGER]).repeat(size)


def _may_be_vector(records: Incoming) -> bool:
    """Its coordinates would pass for two values at one time."""
    times = records.times if records.is_flat_list and records.size > 1 else None
    return times is not None and times[0] == times[-1]


def _column(counts: Mapping[int, int], size: int) -> Floats:
    column: Floats = np.bincount(list(counts), list(counts.values()), size).astype(float)
    return column[:size]


def _merge(agents: Agents, row: int, summed: Summed) -> None:
    samples, kept = agents.samples, 0
    needs_rows = agents.model or agents.pipeline.families.needs_readings[row]
    for sums in () if needs_rows else summed[samples.screens :]:
        if not samples.valid or samples.valid.holds(sums.ends).all():
            if kept := sums.total:
                samples.moments.merge(np.array([row]), kept, sums.mean, sums.squares)
            break
    else:
        log.warning(
            "set aside %d samples from before the start: only their sums were kept, and %s",
            summed.whole.total,
            "the run needs whole rows" if needs_rows else "some are outside --valid",
        )
    samples.moments.count_aside(np.array([row]), summed.whole.total - kept)
