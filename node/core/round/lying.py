"""An experiment's liars: agents that work honestly, and then falsify what they send."""

from collections.abc import Sequence

import numpy as np

from colme.estimate.algorithm import Algorithm, Field, Setup, Summary
from colme.node.core.round.links import LinkPolicy
from colme.node.core.round.messages.frames import SUMMARY, SummaryLayout
from colme.node.core.round.messages.mail import RoundInbox
from colme.protocol.arrays import Array, Bools, Floats, Ints
from colme.settings.experiment import Settings
from colme.settings.faults import Lie


def _sent_fields(summary: SummaryLayout | None, fields: Sequence[Field]) -> list[Field]:
    return [summary.field, *fields] if summary else [*fields]


def check_lies(settings: Settings, kind: type[Algorithm]) -> None:
    """Refuse a lie that does not fit the algorithm's messages."""
    if not settings.fault_plan.lies:
        return
    traits = kind.traits
    policy = LinkPolicy.of(settings, traits, lockstep=not settings.schedule.live)
    summary = SummaryLayout(settings, quiet_rule=policy.quiet_rule)
    candidates = np.ones((1, settings.method.agents), bool) if policy.hears_everyone else None
    own = kind(Setup(settings, np.zeros(1, np.int64), candidates)).fields()
    sent = _sent_fields(summary if traits.sends_summary else None, own)
    fields = {f.name: [place in f.counts for place in range(f.width)] for f in sent}
    settings.fault_plan.check_fields(
        settings.method.algorithm, {} if traits.topology == "none" else fields
    )


class Liars:
    """Lies stay within each field's bounds, since a peer that breaks them is disconnected."""

    def __init__(
        self, settings: Settings, ids: Ints, summary: SummaryLayout | None, fields: Sequence[Field]
    ) -> None:
        self._plan = settings.fault_plan
        self._last_round = settings.method.rounds
        self._fields = _sent_fields(summary, fields)
        self._quiet = summary and summary.quiet
        self._lies = [(lie, self._plan.tells(lie, ids)) for lie in self._plan.lies]

    def falsify(
        self, round_number: int, sent: Sequence[Array], own: Summary, inbox: RoundInbox
    ) -> list[Array]:
        """The columns to send in place of `sent`, which is left as it is."""
        # What strikes the last round lasts through the exchanges of --settle.
        round_number = min(round_number, self._last_round or round_number)
        columns = list(sent)
        for lie, liars in self._lies:
            if not (lie.covers(round_number) and liars.any()):
                continue
            for at, field in enumerate(self._fields):
                if lie.field in (None, field.name):
                    columns[at] = self._told(lie, liars, field, columns[at], own, inbox)
        return columns

    def _told(
        self, lie: Lie, liars: Bools, field: Field, column: Array, own: Summary, inbox: RoundInbox
    ) -> Array:
        senders = inbox.owner if field.per == "link" else np.arange(len(liars))
        rows = np.flatnonzero(liars[senders])
        true, senders = column[rows].astype(np.float64), senders[rows]
        is_count = np.isin(np.arange(field.width), field.counts)
        counts = _counts_of_sums(field, true)
        if lie.style == "false-count":
            claimed = np.where(is_count & (true == 0) & (not field.sums), 1, true)
            false = np.where(is_count | field.sums, claimed * lie.strength, true)
        elif lie.style == "huge":
            false = np.broadcast_to(field.high, true.shape)
        elif lie.style == "flipped":
            false = -true
        elif lie.style == "shifted":
            false = true + lie.strength * own.deviation[senders].mean(axis=1)[:, None] * counts
        else:
            edge = self._edge(field, inbox, liars, lie.strength)[senders]
            false = np.where(np.isnan(edge), true, edge * counts)
        changed = ~is_count | (lie.style == "false-count")
        if lie.places is not None:
            changed &= np.isin(np.arange(field.width), lie.places)
        elif field.name == SUMMARY and self._quiet:
            changed[self._quiet] = False  # Or nobody would listen to the liar.
        column = column.copy()
        column[rows] = _lawful(field, np.where(changed, false, true), column.dtype)
        return column

    def _edge(self, field: Field, inbox: RoundInbox, liars: Bools, deviations: float) -> Floats:
        """For each liar: so far above the mean of what honest neighbours last sent; else NaN."""
        links = np.flatnonzero(inbox.heard & liars[inbox.owner])
        links = links[~self._plan.liars(inbox.peer[links])]
        board, places = inbox.board(field.name)
        heard, owner = board[places[links]].astype(np.float64), inbox.owner[links]
        counts = _counts_of_sums(field, heard)
        known = counts > 0
        heard = np.where(known, heard / np.maximum(counts, 1e-9), 0)

        def mean(values: Floats) -> Floats:
            sums = np.zeros((2, len(liars), field.width))
            np.add.at(sums[0], owner, values * known)
            np.add.at(sums[1], owner, known.astype(np.float64))
            means: Floats = sums[0] / np.where(sums[1] > 0, sums[1], np.nan)
            return means

        centre = mean(heard)
        gaps = np.nan_to_num(heard - centre[owner]).clip(-1e150, 1e150)
        edge: Floats = centre + deviations * np.sqrt(mean(gaps**2))
        return edge


def _counts_of_sums(field: Field, rows: Floats) -> Floats:
    """How many samples each number adds up; 1 where it is no sum."""
    if not field.sums:
        return np.ones(rows.shape)
    counts = np.array(field.counts)
    return rows[:, counts[np.searchsorted(counts, np.arange(field.width))]]


def _lawful(field: Field, rows: Floats, dtype: np.dtype[np.generic]) -> Array:
    low, high = np.array(field.low), np.array(field.high)
    stored: Array = rows.clip(low, high).astype(dtype)
    if dtype.kind == "f":
        # Single precision can round a bound outwards.
        stored = np.where(stored > high, np.nextafter(stored, -np.inf), stored)
        stored = np.where(stored < low, np.nextafter(stored, np.inf), stored)
    return stored
