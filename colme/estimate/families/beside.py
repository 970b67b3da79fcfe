"""The families and filters that a run's settings call for, beside its algorithm.

A series belongs to one family. The run's algorithm sees those of the others as empty.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from colme.estimate.algorithm import Algorithm, Field, Inbox, Setup, Summary
from colme.estimate.blocks import BlockFigures
from colme.estimate.families.angles import Angles, Directions
from colme.estimate.families.fading import Fading
from colme.estimate.families.kinds import Counters, Looks, ValidByMetric
from colme.estimate.families.quantiles import Quantiles, Sketch
from colme.estimate.families.side import Side
from colme.estimate.families.weighing import Weighing
from colme.estimate.families.weighted import Weighted
from colme.estimate.family import Answer
from colme.estimate.stage import Stage
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.ranges import for_metrics
from colme.settings.models import period_of

BOUNDED = ("pooled_low", "pooled_high", "fleet_mean", "fleet_low", "fleet_high")


class Overlay(NamedTuple):
    """The sides' answers, to lay over those of the run's algorithm."""

    answers: Sequence[tuple[Side[Any], Bools, Answer]] = ()
    valid: ValidByMetric | None = None
    rows: Ints | slice = slice(None)
    """Which of the node's series they are for."""

    def estimate(self, estimate: Floats) -> Floats:
        for _, rows, answer in self.answers:
            estimate = np.where(rows[:, None], answer.estimate, estimate)
        return self.valid.clamp(estimate, self.rows) if self.valid else estimate

    @np.errstate(under="ignore")
    def columns(self, given: Mapping[str, Floats]) -> dict[str, Floats]:
        columns, bounded = dict(given), [*BOUNDED]
        for side, rows, answer in self.answers:
            if side.adds or rows.any():
                theirs, bounded = answer.columns(), [*bounded, *side.adds]
                for name in [*columns, *(name for name in theirs if name not in columns)]:
                    old, new = columns.get(name, np.nan), theirs.get(name, np.nan)
                    chosen = rows[:, None] if max(np.ndim(old), np.ndim(new)) > 1 else rows
                    columns[name] = np.where(chosen | (name in side.adds), new, old)
        # mix-colme gives the limits that the data piles up against.
        least, most = columns.pop("least", -np.inf), columns.pop("most", np.inf)
        for name in bounded[len(BOUNDED) :]:
            columns[name] = np.clip(columns[name], least, most)
        if valid := self.valid:
            columns |= {
                name: valid.clamp(columns[name], self.rows) for name in bounded if name in columns
            }
        return columns


class Families:
    def __init__(
        self,
        setup: Setup,
        exact: Callable[[], Summary],
        released: Callable[[], Summary],
        *,
        for_prior: bool,
        is_private: bool,
    ) -> None:
        settings, hosted, is_live = setup.settings, len(setup.ids), setup.settings.schedule.live
        asked, dimensions = settings.estimates, settings.dimensions
        metrics = setup.metric_names or [""] * hosted
        kinds = np.array(for_metrics(asked.kind, metrics) if asked.kind else [""] * hosted, str)
        self._is_angle, self._is_counter = kinds == "angle", kinds == "counter"
        weighs = (is_live or setup.is_weighted) and for_prior and not asked.privacy
        self.weighs = weighs and not is_private
        allows = ~(self._is_angle | self._is_counter) & self.weighs
        self.weighing = Weighing(hosted, exact, allows=allows)
        self.looks = Looks(kinds, dimensions)
        self._angles = Angles(self._is_angle, dimensions) if self._is_angle.any() else None
        ranges = for_metrics(asked.ranges, metrics)
        self._valid = ValidByMetric(ranges, dimensions) if isinstance(asked.valid, tuple) else None
        # An interval of angles may span north.
        clamped = np.where(self._is_angle, "", ranges).tolist()
        needs_clamps = self._valid or (asked.valid and (self.weighs or asked.quantiles))
        self.clamps = ValidByMetric(clamped, dimensions) if needs_clamps else None
        fading = None
        if isinstance(life := asked.half_life, str):
            fading = Fading(hosted, period_of(life), by_time=True)
        elif life:
            fading = Fading(hosted, life, by_time=False)
        sketch = Sketch(hosted, dimensions, released) if asked.quantiles else None
        self.converting: Sequence[Stage | None] = (
            self.weighing if is_live or setup.is_weighted else None,
            self.looks if setup.has_users_samples and not is_private else None,
            Counters(self._is_counter, dimensions) if self._is_counter.any() else None,
        )
        """The stages ahead of --valid."""
        self.ahead: Sequence[Stage | None] = (self._valid, fading, self._angles)
        """Those ahead of the screen."""
        self.keeping: Sequence[Stage] = [sketch] if sketch else []
        """Those that keep what counts."""
        self.releasing = [self.weighing, *self.keeping]

        self.sides: list[Side[Any]] = [Quantiles(setup, sketch)] if sketch else []
        self.sides += [Weighted(setup, self.weighing)] if weighs else []
        if any(entry.endswith("angle") for entry in asked.kind):
            self.sides.append(Directions(setup, self._is_angle))
        self.is_mute, self._hosted = is_private, hosted
        self.told = self.exact = Overlay()

    def apart(self) -> Bools | None:
        """The series that are no plain means, if any. They go round the screen and drift."""
        rows = self.weighing.is_weighted | self._is_angle
        return rows if rows.any() else None

    @property
    def needs_readings(self) -> Bools:
        """The series for which sums of readings are no use."""
        rows: Bools = self._is_angle | self._is_counter | self.weighing.is_weighted
        return rows | self._valid.is_bounded if self._valid else rows

    def amend(self, summary: Summary) -> Summary:
        return self._angles.amend(summary) if self._angles else summary

    def plain(self, summary: Summary, rows: Ints | slice = slice(None)) -> Summary:
        """What the run's algorithm is shown of these rows."""
        if not self.sides or (apart := self.apart()) is None:
            return summary
        kept, wide, blocks = ~apart[rows], ~apart[rows, None], summary.blocks
        return replace(
            summary,
            count=summary.count * kept,
            mean=summary.mean * wide,
            deviation=summary.deviation * wide,
            weight=None if summary.weight is None else summary.weight * kept,
            blocks=blocks and BlockFigures(*(f * (wide if f.ndim > 1 else kept) for f in blocks)),
        )

    def spread(self, of_algorithm: Callable[[Summary], Floats], own: Summary) -> Floats:
        plain = of_algorithm(own)
        for side in self.sides:
            if (rows := side.answers(own)).any():
                plain = np.where(rows[:, None], side.spread(own), plain)
        return plain

    def fields(self) -> list[Field]:
        return [field for side in self.sides for field in side.fields()]

    @np.errstate(under="ignore")
    def step(
        self, released: Callable[[], Summary], exact: Summary, inbox: Inbox, algorithm: Algorithm
    ) -> dict[str, Array]:
        """Returns the outbox, and adds to the algorithm's suspects."""
        outbox: dict[str, Array] = {}
        told, own = [], []
        for side in self.sides:
            if self.is_mute or side.is_idle(inbox):
                sent = {f.name: np.zeros((self._hosted, f.width), f.dtype) for f in side.fields()}
            else:
                heard = side.hear(summary := released(), inbox)
                sent = dict(side.speak(summary, heard))
                told.append(answer := (side, side.answers(summary), side.read(summary, heard)))
                if exact is not summary:
                    answer = side, side.answers(exact), side.read(exact, heard)
                own.append(answer)
                suspects = [
                    s for s in (algorithm.suspect_links, side.suspect_links) if s is not None
                ]
                algorithm.suspect_links = np.unique(np.hstack(suspects))
            outbox |= sent
        self.told, self.exact = Overlay(told, self.clamps), Overlay(own, self.clamps)
        return outbox

    def flags(self) -> dict[str, Floats]:
        """From exact readings, so they are not for a coordinator that gets only releases."""
        flags = self.looks.flags(~self.weighing.is_weighted)
        if (misfits := self.weighing.state["misfits"]).any():
            flags["weights_differ"] = np.sign(misfits)
        return flags

    def scores(self, plain: Floats) -> Floats:
        for side, rows, _ in self.exact.answers:
            if isinstance(side, Weighted):
                plain = np.where(rows, side.scores, plain)
        return plain
