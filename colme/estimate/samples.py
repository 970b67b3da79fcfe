"""The way of a node's readings: one ordered list of stages, which ends in their statistic."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from colme.estimate.bounds import ValidRange
from colme.estimate.drift import DriftDetector
from colme.estimate.families.beside import Families
from colme.estimate.filters import Drift, Valid
from colme.estimate.release.base import Release
from colme.estimate.repeats import Repeats
from colme.estimate.screening.rule import Surroundings
from colme.estimate.screening.screen import Screen, is_screened
from colme.estimate.stage import Arrays, Stage
from colme.estimate.statistic import Moments
from colme.estimate.steps import StepDetector
from colme.estimate.summary import Summary
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.errors import InputError
from colme.protocol.readings import Readings
from colme.settings.experiment import Settings

# NumPy's cost is for each call. So many series take a reading each at a time, in waves, unless
# they are too few or their readings too many.
NARROWEST_WAVE = 4
LONGEST_IN_WAVES = 32


class Around(Stage):
    """Leads some series past the next stage."""

    def __init__(self, chosen: Callable[[], Bools | None]) -> None:
        super().__init__()
        self._chosen = chosen

    def add(self, readings: Readings) -> None:
        if (chosen := self._chosen()) is None:
            self.after.add(readings)
            return
        for stage, which in ((self.after.after, chosen), (self.after, ~chosen)):
            if len((some := readings.take(which[readings.rows])).rows):
                stage.add(some)

    def add_series(self, readings: Readings) -> None:
        is_chosen = (chosen := self._chosen()) is not None and chosen[readings.rows[0]]
        (self.after.after if is_chosen else self.after).add_series(readings)


class Samples:
    def __init__(
        self,
        settings: Settings,
        hosted: int,
        *,
        for_prior: bool = False,
        release: Release | None = None,
        own: Sequence[Stage] = (),
        families: Families | None = None,
    ) -> None:
        """`own` are the stages of the algorithm."""
        # A release that bounds readings itself must count them all, or the count would tell.
        filters = not (release and release.clamps)
        self.valid = ValidRange.of(settings) if filters else None
        self.screens = filters and is_screened(settings, for_prior=for_prior)
        watches = (
            settings.links.drift and not settings.learning.has_model
        )  # A model watches its own errors.
        self.moments = moments = Moments(
            hosted,
            settings.dimensions,
            sigma=settings.told_sigma,
            order=for_prior,
            stepwise=watches and not (for_prior and filters),
            # A live run may be started again without its --sigma.
            squares=settings.told_sigma is None or settings.schedule.live,
        )
        self._families = families
        around = families.apart if families and families.sides else None
        features, restarts = len(settings.learning.features), settings.links.drift
        self._screen = Screen(moments, features, restarts=restarts) if self.screens else None
        self.repeats = Repeats(hosted, settings.dimensions) if for_prior and filters else None
        stages = (
            *(families.converting if families else ()),
            self.repeats,
            Valid(self.valid) if self.valid else None,
            *(families.ahead if families else ()),
            Around(around) if around and self.screens else None,
            self._screen,
            release,
            *own,
            Around(around) if around and watches else None,
            Drift(_detector(settings, hosted, for_prior), hosted) if watches else None,
            *(families.keeping if families else ()),
            moments,
        )
        self._stages = [stage for stage in stages if stage]
        for stage, after in pairwise(self._stages):
            stage.after = after
        self.add_wave = self._stages[0].add
        """Add at most one reading of each series, by ascending row."""

    @property
    def count(self) -> Floats:
        return self.moments.count

    @property
    def mean(self) -> Floats:
        return self.moments.mean

    def summary(self) -> Summary:
        summary = self.moments.summary()
        return self._families.amend(summary) if self._families else summary

    @property
    def set_aside(self) -> Floats | None:
        """How many readings each series has left out; None where all are sure to count."""
        if not any(stage.sets_aside for stage in self._stages):
            return None
        return self.moments.refused + (self._screen.state["set_aside"] if self._screen else 0)

    def review(self, fleet: Callable[[], Surroundings | None]) -> None:
        """Judge the glitches again, by what was last heard."""
        if self._screen and (heard := fleet()):
            self._screen.review(heard)

    def add(self, readings: Readings) -> None:
        """Any number of readings of any series, oldest first."""
        order = np.argsort(readings.rows, kind="stable")
        starts = np.flatnonzero(np.diff(readings.rows[order], prepend=-1))
        ends = np.append(starts[1:], len(order))[: len(starts)]
        for places in _waves(starts, ends):
            self.add_wave(readings.take(order[places]))
        for start, end in zip(starts[starts < ends], ends[starts < ends], strict=True):
            self._stages[0].add_series(readings.take(order[start:end]))

    def forget(self, rows: Bools) -> None:
        """Make these series as new."""
        for stage in self._stages:
            stage.forget(rows)

    def save(self) -> dict[str, Array]:
        saved: dict[str, Array] = {}
        for stage in self._stages:
            if arrays := stage.save():
                arrays = arrays | {"version": np.array(stage.version)}
                saved |= {_prefix(stage) + name: rows for name, rows in arrays.items()}
        return saved

    def restore(self, saved: Arrays) -> None:
        for stage in reversed(self._stages):
            prefix = _prefix(stage)
            arrays = {k.removeprefix(prefix): v for k, v in saved.items() if k.startswith(prefix)}
            if (version := int(arrays.pop("version", 1))) > stage.version:
                raise InputError(
                    f"the checkpoint's {stage.name} arrays have version {version}, from a newer "
                    "colme; upgrade this node"
                )
            stage.restore(arrays, version)
        if not self.screens:
            self.moments.refused = self.moments.refused + saved.get("screen.set_aside", 0)


def _detector(settings: Settings, hosted: int, for_prior: bool) -> DriftDetector | StepDetector:
    """The papers' algorithms take samples to be independent, and so does their detector."""
    if for_prior:
        return StepDetector(hosted, settings.dimensions)
    return DriftDetector(settings, hosted)


def _prefix(stage: Stage) -> str:
    return "" if isinstance(stage, Moments) else f"{stage.name}."


def _waves(starts: Ints, ends: Ints) -> Iterator[Ints]:
    """The places of each wave. It moves `starts` past them."""
    flowing = np.flatnonzero(ends - starts <= LONGEST_IN_WAVES)
    while len(flowing) >= NARROWEST_WAVE:
        yield starts[flowing]
        starts[flowing] += 1
        flowing = flowing[starts[flowing] < ends[flowing]]
