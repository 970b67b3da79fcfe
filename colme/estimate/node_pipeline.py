"""The pipeline of a live run of a family, where a node gossips for all its series.

Its work follows what has changed: a series is read again when its samples or its metric's prior
have, and a metric is spoken of when its message has moved by a share of its uncertainty.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress, islice
from typing import Any, NamedTuple, cast

import msgpack
import numpy as np

from colme.estimate.algorithm import Algorithm, Setup, Summary
from colme.estimate.families.beside import Overlay
from colme.estimate.families.side import Side
from colme.estimate.families.weighted import Weighted
from colme.estimate.family import Family
from colme.estimate.gossip.kernel import aged
from colme.estimate.gossip.post import Post, Rule, Voice, envelope
from colme.estimate.pipeline import Columns, Pipeline, Saved
from colme.estimate.screening.rule import Surroundings
from colme.estimate.speakers import FamilySpeaker, Seated, Speaker
from colme.protocol import limits
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.protocol.control import Promise

# Each exchange moves a message by the leak's share of its way. It is news while that way is longer
# than this gap, which is about a fifth of a standard error.
NEWS = 0.05
MASS_NEWS = 0.001
# Terms are made again for a prior that has moved by this gap; sooner, for under so many series.
STALE, FEW_SERIES = 0.03, 1000
# They are also made again once this share of the releases is new, and else at FEW_SERIES a round.
RENEWED_SHARE = 0.02
# As in Trickle, it takes twice the gap for every few messages past so many, while all is known.
# So a fit that circles for ever falls quiet too. A round of rest makes up for part of a message.
PATIENCE, DOUBLING, REST = 60, 5, 0.25
# Rounds after the last change: for a new release to listen, and for a model's Newton steps.
LINGER = 4
BLOCK_VALUES = 8192
# A prior starts from the releases at these places among a metric's series, and the two next to
# the ends, since the furthest may be taken for a lie.
SAMPLED = np.linspace(0, 1, 9)


class Table(NamedTuple):
    """What a peer has last said of each metric."""

    records: Mapping[str, bytes]
    degree: int
    """How many peers it hears."""


class Answers:
    """The estimates and columns of all series, as each was last read."""

    def __init__(self, estimate: Floats) -> None:
        self.estimate = estimate.copy()
        self.columns: Columns = {}

    def put(self, rows: Ints, estimate: Floats, columns: Mapping[str, Array]) -> None:
        self.estimate[rows] = estimate
        for name, given in columns.items():
            if name not in self.columns:
                self.columns[name] = np.full((len(self.estimate), *given.shape[1:]), np.nan)
        for name, values in self.columns.items():
            values[rows] = columns.get(name, np.nan)


def _speaker_of(algorithm: Algorithm, size: int) -> Speaker:
    if isinstance(algorithm, Family):
        return FamilySpeaker(algorithm, size)
    # Imported late, so that a node of means does not hold the regressions' code.
    from colme.estimate.models.regression import Regression
    from colme.estimate.regression_speaker import RegressionSpeaker

    return RegressionSpeaker(cast(Regression, algorithm), size)


class NodePipeline(Pipeline):
    def __init__(
        self, kind: type[Algorithm], setup: Setup, promise: Promise | None, *, is_invited: bool
    ) -> None:
        super().__init__(kind, replace(setup, by_node=True), promise, is_invited=is_invited)
        self._settings, hosted = setup.settings, len(setup.ids)
        self.fields = [*envelope(setup.settings.dimensions), *self.fields]
        self.record = np.dtype([(f.name, f.dtype, (f.width,)) for f in self.fields])
        self.sent: dict[str, bytes] = {}
        """The standing message about each metric."""
        self._fatigue: dict[str, float] = {}
        self._round = 0
        self._counted = np.zeros(hosted)
        """The released counts behind the last terms."""
        self._answers, self._told = Answers(self.estimate), Answers(self.estimate)
        self._weighted_scores = np.full((2, hosted), np.nan)
        self._names = setup.metric_names or [""] * hosted
        self._evicted = np.zeros(hosted, bool)
        self._group()

    def evict(self, rows: Bools) -> None:
        """These series neither hear nor are heard, and all others do."""
        if (rows != self._evicted).any():
            self._evicted = rows
            self._group()

    def _group(self) -> None:
        """An evicted series is a metric by itself, which has no name."""
        places: dict[str, int] = {}
        linked, hosted = np.flatnonzero(~self._evicted), len(self._evicted)
        self._metric: Ints = np.zeros(hosted, np.int64)
        names = compress(self._names, ~self._evicted)
        self._metric[linked] = [places.setdefault(name, len(places)) for name in names]
        self._metric[self._evicted] = np.arange(
            len(places), size := len(places) + hosted - len(linked)
        )
        self._own: list[str | None] = [*places, *[None] * (size - len(places))]
        self._order = np.argsort(self._metric, kind="stable")
        self._count: Floats = np.bincount(self._metric, minlength=size).astype(float)
        self._samples = np.zeros((size, len(SAMPLED) + 2, 1 + 2 * self._settings.dimensions))
        self._due, self._then = np.full(size, np.inf), np.zeros((2, size))
        """How far the releases call for new terms; the leak and witnesses behind the last ones."""
        self._seen = self._seen_released = _marks(None, hosted)
        self._linger, self._degree = LINGER, np.zeros(size, np.int64)
        families = self.families
        self._main = _speaker_of(self.algorithm, size)
        self._sides = [] if families.is_mute else [FamilySpeaker(s, size) for s in families.sides]

    @property
    def is_restless(self) -> bool:
        """Whether another round could change anything, with no further sample or message."""
        return bool(self._linger or self._due.any())

    def live_degree(self) -> Ints:
        """The peers that speak of a series' metric, and its fellows here, up to --degree."""
        most = np.maximum(self._degree, self._settings.method.degree)
        degree: Ints = np.minimum(self._degree + self._count.astype(np.int64) - 1, most)
        return degree[self._metric]

    def _spread(self, own: Summary) -> Floats:
        if not isinstance(main := self._main, FamilySpeaker):
            return super()._spread(own)
        firsts = self._firsts()
        spread = main.last(firsts, self._metric[firsts]).spread(own.take(firsts))[self._metric]
        # A side is still idle in the round that brings its first rows.
        for speaker in self._sides if self.families.apart() is not None else ():
            for rows in self._blocks(self._order):
                side, some = cast(Side[Any], speaker.last(rows, self._metric[rows])), own.take(rows)
                if (answers := side.answers(some)).any():
                    spread[rows[answers]] = side.spread(some)[answers]
        return spread

    def _surroundings(self) -> Surroundings | None:
        if not isinstance(main := self._main, FamilySpeaker):
            return super()._surroundings()
        firsts = self._firsts()
        heard = main.last(firsts, self._metric[firsts]).surroundings()
        return heard and Surroundings(*(values[self._metric] for values in heard))

    def _firsts(self) -> Ints:
        firsts: Ints = self._order[(self._count.cumsum() - self._count).astype(np.int64)]
        return firsts

    def _blocks(self, rows: Ints) -> Iterator[Ints]:
        size = max(BLOCK_VALUES // self._settings.dimensions, 1)
        return (rows[start : start + size] for start in range(0, len(rows), size))

    @np.errstate(under="ignore")
    def exchange(
        self, round_number: int, tables: Sequence[tuple[Table, float]]
    ) -> tuple[dict[str, bytes], Ints, Summary]:
        """Play a round on the peers' tables, each with the most series that it may stand for.

        Returns the news, which peers seem to lie, and what to report.
        """
        everyone = self.samples.summary()
        released = self._all_released() if self.release else everyone
        exact = self.release.beside(everyone) if self.release else everyone
        marks, told = _marks(exact), _marks(released)
        is_new, is_released = _differ(marks, self._seen), _differ(told, self._seen_released)
        self._seen, self._seen_released = marks, told
        self._linger = LINGER if self.model and is_new.any() else max(self._linger - 1, 0)

        size = len(self._own)
        news = np.bincount(self._metric[is_released], minlength=size) / RENEWED_SHARE
        self._due += news + FEW_SERIES * (self._due + news > 0)
        if (is_due := self._due >= self._count).any():
            self._sample(self.families.plain(released), is_due)
        names, post = self._post(tables)
        speakers = self._main, *self._sides
        suspects = np.concatenate([speaker.hear(post) for speaker in speakers])
        speakers = tuple(speaker for speaker in speakers if not speaker.is_idle)
        self._degree = post.speakers[:size]

        renewed = is_due | self._is_stale(speakers, post)
        if self.model:
            renewed[:] = renewed.any() or is_new.any() or self._linger
        kept = np.ones(len(names))
        if renewed.any():
            self._linger = max(self._linger, not self.model or bool(is_due.any()))
            kept[:size] = self._renew(speakers, renewed, released, post)
        self._read(speakers, renewed, is_new | is_released, released, exact)
        self._note_scores(round_number, self.families.plain(exact))
        self._has_stepped = True
        said = self._speak(speakers, names, post, kept, round_number)
        liars = np.unique(post.senders[suspects])
        return said, liars[liars < len(tables)], self.reported() if self._secret else everyone

    def _sample(self, released: Summary, metrics: Bools) -> None:
        """The series in the middle goes first, unless another has more samples."""
        rows = np.flatnonzero(metrics[self._metric] & (released.count > 0))
        rows = rows[np.lexsort((released.mean[rows, 0], self._metric[rows]))]
        count = np.bincount(self._metric[rows], minlength=len(metrics))
        self._samples[metrics] = 0
        last = count[count > 0, None] - 1
        places = np.hstack((np.rint(last * SAMPLED), np.minimum(last, 1), np.maximum(last - 1, 0)))
        places = np.sort(places.astype(np.int64))
        picks = rows[(last.cumsum() + np.arange(len(last)))[:, None] - last + places]
        samples = np.dstack(
            (released.count[picks], released.mean[picks], released.deviation[picks])
        )
        samples[np.diff(places, prepend=-1) == 0] = 0
        order = np.lexsort((np.abs(places - last / 2), -samples[..., 0]))
        self._samples[count > 0] = np.take_along_axis(samples, order[..., None], 1)

    def _post(self, tables: Sequence[tuple[Table, float]]) -> tuple[list[str | None], Post]:
        others = dict.fromkeys(chain(self.sent, *(table.records for table, _ in tables)))
        for name in self._own:
            others.pop(name, None)  # type: ignore[arg-type]
        names = [*self._own, *islice(others, limits.MAX_RELAYED_METRICS)]
        count, samples = np.zeros(len(names)), np.zeros((len(names), *self._samples.shape[1:]))
        # A series that is alone learns nothing from its own echo.
        has_company = np.array([name is not None for name in self._own]) & bool(tables)
        count[: len(self._own)] = self._count * (has_company | (self._count > 1))
        samples[: len(self._own)] = self._samples
        sent = self._records(self.sent, names)
        if not tables:
            sent[count == 0] = 0
        voices = [Voice(self._records(t.records, names), t.degree, most) for t, most in tables]
        rule = Rule(self._main.pace, self._settings.method.degree)
        return names, Post(voices, sent, samples, count, rule)

    def _records(self, table: Mapping[Any, bytes], names: Sequence[str | None]) -> Array:
        blank = bytes(self.record.itemsize)
        return np.frombuffer(bytearray().join(table.get(n, blank) for n in names), self.record)

    def _is_stale(self, speakers: Sequence[Speaker], post: Post) -> Bools:
        now, then = self._pace_of(post), self._then
        most = np.minimum(self._count / FEW_SERIES, 1)
        moved = np.max([speaker.moved() for speaker in speakers], axis=0)
        is_stale: Bools = (moved > STALE * most) | (np.abs(now - then) > STALE * most * now).any(0)
        return is_stale

    def _pace_of(self, post: Post) -> Floats:
        pace = np.stack((self._main.pace.leak_of(post.age), self._main.witnesses))
        return pace[:, : len(self._own)]

    def _renew(
        self, speakers: Sequence[Speaker], metrics: Bools, released: Summary, post: Post
    ) -> Floats:
        """Returns the share of each metric's samples that is no news."""
        self._due[metrics], self._then[:, metrics] = 0, self._pace_of(post)[:, metrics]
        for speaker in speakers:
            speaker.clear(np.flatnonzero(metrics))
        before = self._counted
        self._counted = np.where(metrics[self._metric], released.count, before)
        kept = aged(np.ones(len(before)), before, self._counted)
        return np.bincount(self._metric, kept) / self._count

    def _read(
        self,
        speakers: Sequence[Speaker],
        renewed: Bools,
        is_new: Bools,
        released: Summary,
        exact: Summary,
    ) -> None:
        """All series of the renewed metrics, which also add their terms, and the new ones."""
        is_renewed = renewed[self._metric]
        self.changed = np.flatnonzero(is_renewed | is_new)
        if not len(self.changed):
            return
        blocks = [(rows, True) for rows in self._blocks(self._order[is_renewed[self._order]])]
        blocks += [(rows, False) for rows in self._blocks(np.flatnonzero(is_new & ~is_renewed))]
        for rows, adds in [(self.changed, True)] if self.model else blocks:
            metrics, told = self._metric[rows], released.take(rows)
            own = told if exact is released else exact.take(rows)
            plain = self.families.plain(told, rows)
            summaries = [plain, *[told] * (len(speakers) - 1)]
            seats = [s.seat(rows, metrics, x) for s, x in zip(speakers, summaries, strict=True)]
            for speaker, seat, summary in zip(speakers, seats, summaries, strict=True):
                if adds:
                    speaker.add(seat, metrics, summary)
            if self._secret:
                self._answer(self._told, rows, seats, plain, told)
            plain = plain if own is told else self.families.plain(own, rows)
            self._answer(self._answers, rows, seats, plain, own)
        self.estimate, self._columns = self._answers.estimate.copy(), self._shown(self._answers)
        self._released_estimate = self._told.estimate.copy()
        self._released_columns = self._shown(self._told)

    def _answer(
        self, answers: Answers, rows: Ints, seats: Sequence[Seated], plain: Summary, own: Summary
    ) -> None:
        estimate, columns = seats[0].family.read(plain, seats[0].heard)
        sides = [(cast(Side[Any], side), heard) for side, heard in seats[1:]]
        read = [(side, side.answers(own), side.read(own, heard)) for side, heard in sides]
        overlay = Overlay(read, self.families.clamps, rows)
        answers.put(rows, overlay.estimate(estimate), overlay.columns(columns()))
        for side, is_its, _ in read:
            if isinstance(side, Weighted):
                self._weighted_scores[:, rows] = np.where(is_its, side.scores, np.nan)

    @staticmethod
    def _shown(answers: Answers) -> Callable[[], Columns]:
        return lambda: {name: values.copy() for name, values in answers.columns.items()}

    def _speak(
        self,
        speakers: Sequence[Speaker],
        names: Sequence[str | None],
        post: Post,
        kept: Floats,
        round_number: int,
    ) -> dict[str, bytes]:
        has_samples = np.bincount(self._metric, self._counted, len(names))
        turn, new = post.turn(kept, has_samples), np.zeros(len(names), self.record)
        new["mass"][:, 0], new["age"][:, 0], new["sample"] = turn.mass, turn.age, post.sample
        for speaker in speakers:
            for field, rows in speaker.speak(post.count, turn).items():
                new[field] = rows
        new[turn.mass == 0] = 0
        old, pace = self._records(self.sent, names), self._main.pace
        leak, before = (pace.leak_of(records["age"][:, 0]) for records in (new, old))
        fatigue = np.array([self._fatigue.get(name or "", 0) for name in names])
        is_steady = np.abs(leak - before) <= 0.01 * leak
        fatigue = np.maximum(fatigue - REST * (round_number - self._round), 0) * is_steady
        gap = np.max([speaker.gap(new, old) for speaker in speakers], axis=0)
        is_news = gap > NEWS * leak * 2 ** (np.maximum(fatigue - PATIENCE, 0) / DOUBLING)
        is_news |= ~is_steady
        is_news |= np.abs(turn.mass - old["mass"][:, 0]) > MASS_NEWS * turn.mass
        fatigue += (1 + REST) * is_news
        self._fatigue = {
            n: f for n, f in zip(names, fatigue.tolist(), strict=True) if n is not None
        }
        self._round = round_number
        news = {}
        for row in np.flatnonzero(is_news).tolist():
            if (name := names[row]) is not None:
                news[name] = self.sent[name] = new[row].tobytes()
                if not turn.mass[row]:
                    del self.sent[name]
        self._linger = max(self._linger, bool(news))
        return news

    def scores(self) -> Floats:
        plain, weighted = self._scores.totals(), self._weighted_scores
        if self.model or self._secret:
            return super().scores()
        return np.where(np.isnan(weighted), plain, weighted)

    def forget(self, rows: Bools) -> None:
        super().forget(rows)
        self._seen, self._linger = np.where(rows[:, None], np.nan, self._seen), LINGER

    def save(self) -> dict[str, dict[str, Array]]:
        sent = np.array(np.void(msgpack.packb(self.sent)))
        return super().save() | {"spoken": {"count": self._counted, "sent": sent}}

    def restore(self, saved: Saved, estimate: Floats) -> None:
        super().restore(saved, estimate)
        if spoken := saved.get("spoken"):
            sent, size = msgpack.unpackb(spoken["sent"].tobytes()), self.record.itemsize
            self.sent = {name: record for name, record in sent.items() if len(record) == size}
            self._counted = spoken["count"]


def _marks(summary: Summary | None, hosted: int = 0) -> Floats:
    """What changes whenever a summary's row does."""
    if summary is None:
        return np.full((hosted, 2), np.nan)
    return np.column_stack((summary.count, summary.mean.sum(axis=1)))


def _differ(marks: Floats, before: Floats) -> Bools:
    differ: Bools = (marks[:, 0] != before[:, 0]) | (marks[:, 1] != before[:, 1])
    return differ
