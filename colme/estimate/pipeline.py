"""Estimation for the series of one node: reading, filters, statistic, release, algorithm.

Peers and the coordinator learn of samples only through the release. The node's own answers come
from the exact ones.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from colme.estimate.algorithm import Algorithm, Inbox, Setup, Summary
from colme.estimate.checked import checked_columns, columns_of, stepper_of
from colme.estimate.families.beside import Families
from colme.estimate.family import Gossiping
from colme.estimate.models.base import Model
from colme.estimate.release.base import Release
from colme.estimate.release.blurred import Blurred
from colme.estimate.release.private import Private
from colme.estimate.samples import Samples
from colme.estimate.scores import Scores
from colme.estimate.screening.rule import Surroundings
from colme.estimate.stage import misfit, restore_arrays
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.control import Promise
from colme.settings.privacy import promise_in

Saved = Mapping[str, dict[str, Array]]
Columns = dict[str, Floats]


class Pipeline:
    def __init__(
        self, kind: type[Algorithm], setup: Setup, promise: Promise | None, *, is_invited: bool
    ) -> None:
        settings, hosted, for_prior = setup.settings, len(setup.ids), kind.traits.pools_by_prior
        promise = promise_in(settings, promise)
        self.release: Release | None = None
        """With none, the exact statistic is released."""
        if promise:
            self.release = Private(settings, promise, setup.ids, for_prior=for_prior)
            # The promise's range replaces the run's, for the estimate's bounds too.
            setup = replace(setup, settings=settings.but(valid=promise.valid))
        # A fleet that expects exact means would be misled by one node's noisy ones.
        only_listens = bool(promise and not settings.estimates.privacy)
        blurs = settings.blurs and issubclass(kind, Gossiping) and not promise
        setup = replace(setup, only_listens=only_listens, blurs=blurs)
        self.algorithm = algorithm = kind(setup)
        self.model = algorithm if isinstance(algorithm, Model) else None
        own = algorithm.filters() if isinstance(algorithm, Gossiping | Model) else ()
        self.families = families = Families(
            setup, self._exact, self._all_released, for_prior=for_prior, is_private=bool(promise)
        )
        self.fields = [*algorithm.fields(), *families.fields()]
        if blurs and isinstance(algorithm, Gossiping):
            self.release = Blurred(setup, self._spread, (*own, *families.releasing), self._exact)
        self.samples: Samples = Samples(
            settings, hosted, for_prior=for_prior, release=self.release, own=own, families=families
        )
        self._step = stepper_of(algorithm)
        self._understudy = kind(setup) if self.release and not _can_read(kind) else None
        """An algorithm whose round is one piece must play it again on the exact samples."""
        self._scores = Scores(hosted, settings.dimensions)
        # An experiment's coordinator has all the samples, and the shared token has one owner.
        self._secret = self.release if settings.schedule.live and (promise or is_invited) else None
        self.estimate: Floats = np.full((hosted, settings.dimensions), np.nan)
        """From the exact samples."""
        self._released_estimate = self.estimate
        self._columns: Callable[[], Columns] = dict
        self._released_columns: Callable[[], Columns] = lambda: columns_of(algorithm)
        self.changed: Ints | None = None
        """The rows that the last round read again, if it did not read all."""
        self._has_stepped = False

    def _spread(self, own: Summary) -> Floats:
        assert isinstance(self.algorithm, Gossiping)
        return self.families.spread(self.algorithm.spread, own)

    def _surroundings(self) -> Surroundings | None:
        return self.algorithm.surroundings() if isinstance(self.algorithm, Gossiping) else None

    def _exact(self) -> Summary:
        return self.samples.summary()

    def _all_released(self) -> Summary:
        """The one door out: all that peers learn of samples comes from this."""
        return self.release.summary() if self.release else self.samples.summary()

    def released(self) -> Summary:
        """Of the algorithm's own series."""
        return self.families.plain(self._all_released())

    def take_drifted(self, round_number: int) -> Bools | None:
        """Make this round's releases. Returns whom peers will see start afresh, if anyone."""
        self.samples.review(self._surroundings)
        drifted = self.samples.moments.take_drifted()
        if self.release:
            if self._understudy and drifted is not None:
                self._understudy.forget(drifted)
            drifted = self.release.advance(round_number, drifted)
        if drifted is not None:
            self.algorithm.forget(drifted)
        return drifted

    def step(
        self, round_number: int, released: Summary, inbox: Inbox
    ) -> tuple[Mapping[str, Array], Summary]:
        """Returns the outbox, and what the coordinator learns of the samples."""
        estimate, outbox = self._step(round_number, released, inbox)
        self.estimate, families = estimate, self.families
        exact = everyone = released
        if self.release:
            everyone = self.release.beside(self.samples.summary())
            self._read_exactly(round_number, exact := families.plain(everyone), inbox)
        elif not self._has_stepped:
            self._columns = lambda: columns_of(self.algorithm)
        if not self.release and families.apart() is not None:
            everyone = self.samples.summary()
        told = self.release.summary if self.release else lambda: everyone
        outbox = {**outbox, **families.step(told, everyone, inbox, self.algorithm)}
        self.estimate = families.exact.estimate(self.estimate)
        self._released_estimate = families.told.estimate(estimate)
        if not self._has_stepped:
            self._has_stepped = True
            self._columns()  # A slip should not wait for the end of the run.
        self._note_scores(round_number, exact)
        return outbox, self.reported() if self._secret else everyone

    def _note_scores(self, round_number: int, exact: Summary) -> None:
        restarted = self.samples.moments.take_restarted()
        if not (self._secret or self.model):
            if restarted is not None:
                self._scores.forget(restarted)
            self._scores.note(exact.count, exact.mean, self.estimate)
            self._score_settled(round_number, exact)

    @np.errstate(under="ignore")
    def _score_settled(self, round_number: int, exact: Summary) -> None:
        """No sample follows the settled estimates, so they are scored on ones that are left out."""
        algorithm, settings = self.algorithm, self.algorithm.setup.settings
        is_last = settings.estimates.settle and round_number == settings.last_exchange
        if is_last and isinstance(algorithm, Gossiping) and _can_read(type(algorithm)):
            scores = algorithm.held_out(exact)
            if scores is not None:
                self._scores.replace(scores)

    @np.errstate(under="ignore")
    def _read_exactly(self, round_number: int, exact: Summary, inbox: Inbox) -> None:
        algorithm = self.algorithm
        if understudy := self._understudy:
            self.estimate = stepper_of(understudy)(round_number, exact, inbox).estimate
            self._columns = lambda: columns_of(understudy)
        else:
            assert isinstance(algorithm, Gossiping)
            self.estimate, columns = algorithm.read(exact, algorithm.heard)
            self._columns = lambda: checked_columns(columns(), algorithm.setup)

    def columns(self) -> Columns:
        """The algorithm's extra columns as of the last round, and what has been set aside."""
        columns = self.families.exact.columns(self._columns()) | self.families.flags()
        if self.samples.repeats and "stuck" in columns:
            columns["stuck"] = np.fmax(columns["stuck"], self.samples.repeats.stuck)
        if (set_aside := self.samples.set_aside) is None:
            return columns
        return columns | {"set_aside": set_aside, "glitches": np.sign(set_aside)}

    def reported(self) -> Summary:
        """What the coordinator learns of samples."""
        return self._secret.reported() if self._secret else self.samples.summary()

    @property
    def reported_estimate(self) -> Floats:
        return self._released_estimate if self._secret else self.estimate

    def reported_columns(self) -> Columns:
        if not self._secret:
            return self.columns()
        if not self._has_stepped:
            return {}
        return self._secret.shown(self.families.told.columns(self._released_columns()))

    def reported_models(self, *, final: bool) -> dict[str, Array]:
        return self.model.records(final=final, released=bool(self._secret)) if self.model else {}

    def scores(self) -> Floats:
        """Shape (2, K): the squared error that pooling saved, and that of going alone."""
        if self.model and not self._secret:
            return self.model.state["scores"].T
        totals = self._scores.totals()
        return totals if self._secret else self.families.scores(totals)

    def forget(self, rows: Bools) -> None:
        """Make these series as new."""
        self.samples.forget(rows)
        self.estimate = np.where(rows[:, None], np.nan, self.estimate)
        self._released_estimate = np.where(rows[:, None], np.nan, self._released_estimate)
        self.algorithm.forget(rows)
        if self._understudy:
            self._understudy.forget(rows)

    def save(self) -> dict[str, dict[str, Array]]:
        return {
            "samples": self.samples.save(),
            "algorithm": self.algorithm.state,
            "exact": self._understudy.state if self._understudy else {},
            "released": {"estimate": self._released_estimate} if self.release else {},
            "columns": self.families.exact.columns(self._columns()),
            "scores": self._scores.save(),
            **{side.name: side.state for side in self.families.sides},
        }

    def restore(self, saved: Saved, estimate: Floats) -> None:
        # Checkpoints of version 0.1 have a group for each of these two stages.
        stages = {f"{g}.{k}": v for g in ("drift", "releases") for k, v in saved.get(g, {}).items()}
        self.samples.restore(stages | saved["samples"])
        _restore_state(self.algorithm, saved.get("algorithm", {}))
        if self._understudy:
            _restore_state(self._understudy, saved.get("exact", {}))
        if "scores" in saved:
            self._scores.restore(saved["scores"])
        self.estimate = estimate
        # Samples from before a promise are in no block, so nothing was released of them.
        self._released_estimate = saved.get("released", {}).get("estimate", self._released_estimate)
        self._columns = saved.get("columns", {}).copy
        for side in self.families.sides:
            _restore_state(side, saved.get(side.name, {}))
        if (changed := self.families.looks.changed).any():
            self.forget(changed)


def _can_read(kind: type[Algorithm]) -> bool:
    """A subclass may do anything in `step`, which `read` would not know of."""
    is_plain = kind.step is Gossiping.step and kind.columns is Gossiping.columns
    return is_plain or (issubclass(kind, Gossiping) and issubclass(kind, Model))


def _restore_state(algorithm: Algorithm, saved: Mapping[str, Array]) -> None:
    if isinstance(algorithm, Gossiping) and _can_read(type(algorithm)):
        restore_arrays(algorithm.state, saved, "algorithm", algorithm.hearsay)
        return
    # A user's algorithm may add arrays as it goes, or widen them.
    for name, rows in saved.items():
        blank = algorithm.state.get(name, rows)
        if isinstance(algorithm, Gossiping) and name in algorithm.hearsay:
            rows = rows if rows.shape == blank.shape else blank
        elif np.shape(blank)[:1] == algorithm.setup.ids.shape != rows.shape[:1]:
            raise misfit(f"algorithm.{name}", rows, blank.shape)
        algorithm.state[name] = rows
