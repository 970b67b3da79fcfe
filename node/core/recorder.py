"""Measuring the agents for the coordinator. Only this and the sample sources see the truth."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from colme.estimate.summary import Summary
from colme.node.core.round.agents import Agents
from colme.node.core.round.link_index import LinkIndex, LinkTable
from colme.node.core.round.memo import remember_last
from colme.node.core.sources import Truth
from colme.protocol import limits
from colme.protocol.arrays import FLOAT, ID, Array, Bools, Floats, Ints, to_column
from colme.protocol.control import Batch, Snapshot
from colme.protocol.records import METRIC_ROW, RecordType, agent_state, reading, records

# Small nodes score many rounds at once, to spread NumPy's cost for each call.
SCORE_VALUES = 16_384
MANY_LIVE_AGENTS = 100
HISTORY_SECONDS_PER_AGENT = 0.03
"""A live node with more agents than those pauses for this long between two moments of history."""


class LinkCounts(NamedTuple):
    wrong_links: int
    first_wrong_links: int
    lost_links: int
    live_links: int


class Recorder:
    def __init__(
        self,
        agents: Agents,
        truth: Truth | None,
        history_round_after: Callable[[int], int],
        *,
        is_gateway: bool = False,
    ) -> None:
        self._agents = agents
        self._settings = agents.settings
        self._truth = truth
        self._history_round_after = history_round_after
        self._rounds_to_score = max(1, SCORE_VALUES // max(agents.estimate.size, 1))
        self._liars = np.flatnonzero(self._settings.fault_plan.liars(agents.ids))
        self._ids = to_column(agents.ids, ID) if is_gateway else b""
        self._batches: list[Batch] = []
        self._first_round = self._next_round = 0
        self._unscored: list[tuple[Floats, Summary, LinkCounts]] = []
        self._scored: list[bytes] = []
        self._history: dict[int, bytes] = {}
        self._next_history_round = 0
        self._is_live = self._settings.schedule.live
        self._times: list[float] = []
        self._next_history_at, self._last_history = -math.inf, b""
        self._differs = remember_last(self._links_between_classes)
        self._counts_for = remember_last(self._count_links)
        self._hears_everyone = agents.policy.hears_everyone
        self._change_round = self._settings.stream.change_round or math.inf
        self._settling_from = (
            (self._settings.method.rounds or 0) if self._settings.estimates.settle else math.inf
        )
        self._is_settling = False
        self.lost_links = 0
        self._first_wrong_links, live = self._wrong_and_live(agents.links.index, False)
        self._first_right_links = live - self._first_wrong_links

    def record(self, own: Summary, now: float) -> None:
        """Note the round that the agents have just completed, and what they released in it."""
        if self._agents.round < self._settling_from:
            self._add_row(self._agents.round, own)
            if self._is_live:
                self._note_moment(own, now)
        else:
            self._is_settling = True

    def close(self) -> None:
        """The last round's row waits for the end of --settle, or for the node to stop."""
        if self._is_settling:
            # In a batch of its own, which the node can replace if it is back to finish.
            self._is_settling = False
            self._seal()
            self._add_row(self._agents.shown_round, self._agents.pipeline.reported())

    def _add_row(self, round_number: int, own: Summary) -> None:
        agents = self._agents
        if round_number != self._next_round:
            self._seal()
            self._first_round = round_number
        self._next_round = round_number + 1
        count = self._count_links if self._hears_everyone else self._counts_for
        links = count(agents.links.index, round_number >= self._change_round)
        self._unscored.append((agents.pipeline.reported_estimate, own, links))
        if len(self._unscored) >= self._rounds_to_score:
            self._score()
        is_last = round_number == self._settings.method.rounds
        if not self._is_live and (round_number >= self._next_history_round or is_last):
            self._history[round_number] = self._packed(reading, own)
            self._next_history_round = self._history_round_after(round_number)

    def _note_moment(self, own: Summary, now: float) -> None:
        self._times.append(now)
        if now < self._next_history_at:
            return
        if (history := self._packed(reading, own)) != self._last_history:
            self._history[self._agents.round] = self._last_history = history
            if (hosted := len(self._agents.ids)) > MANY_LIVE_AGENTS:
                self._next_history_at = now + HISTORY_SECONDS_PER_AGENT * hosted

    def _packed(self, kind: Callable[[int], RecordType], own: Summary, **more: Array) -> bytes:
        more |= {
            "count": own.count,
            "local_mean": own.mean_or_nan(),
            "estimate": self._agents.pipeline.reported_estimate,
        }
        return records(kind(self._settings.dimensions), len(own.count), **more).tobytes()

    def _links_between_classes(self, table: LinkTable, changed: bool) -> Bools:
        if self._hears_everyone:
            return _differ(table, table.ids[:, None], table.directory.agents, changed)
        return _differ(table, table.agent, table.peer, changed)

    def _wrong_and_live(self, index: LinkIndex, changed: bool) -> tuple[int, int]:
        live = self._agents.algorithm.partners() if self._hears_everyone else index.live
        wrong = live & self._differs(index.table, changed)
        return int(np.count_nonzero(wrong)), int(np.count_nonzero(live))

    def _count_links(self, index: LinkIndex, changed: bool) -> LinkCounts:
        wrong, live = self._wrong_and_live(index, changed)
        if self._hears_everyone:
            self.lost_links = max(0, self._first_right_links - (live - wrong))
        while self._agents.links.newly_cut:
            agent, peer = self._agents.links.newly_cut.pop().T
            self.lost_links += int(np.count_nonzero(~_differ(index.table, agent, peer, changed)))
        return LinkCounts(wrong, self._first_wrong_links, self.lost_links, live)

    def _score(self) -> None:
        if not self._unscored:
            return
        estimates, summaries, link_counts = zip(*self._unscored, strict=True)
        self._unscored = []
        hosted = len(self._agents.ids)
        links = dict(zip(LinkCounts._fields, np.array(link_counts).T, strict=True))
        rows = records(METRIC_ROW, len(estimates), agents=hosted - len(self._liars), **links)
        if self._truth is not None:
            truth = self._truth.over(np.arange(self._next_round - len(rows), self._next_round))
            error = np.array((estimates, [own.mean for own in summaries]))
            np.abs(np.subtract(error, truth, out=error), out=error)
            if self._settings.estimates.valid or self._settings.estimates.kind:
                # An agent with no valid sample yet has no error to tell.
                error[:, np.array([own.count for own in summaries]) == 0] = 0
            error[:, :, self._liars] = 0
            worst = error[..., 0] if error.shape[-1] == 1 else error.max(axis=-1)
            wrong = hosted - (worst <= self._settings.method.epsilon).sum(axis=2, dtype=np.int32)
            squared = np.square(error, out=error).sum(axis=(2, 3)) / error.shape[-1]
            rows["wrong"], rows["wrong_local"] = wrong
            rows["squared_error"], rows["squared_error_local"] = squared
        self._scored.append(rows.tobytes())

    def _seal(self) -> None:
        self._score()
        if self._scored:
            self._batches.append(
                Batch(
                    first_round=self._first_round,
                    metrics=b"".join(self._scored),
                    events=self._agents.events.take(),
                    history_rounds=list(self._history),
                    history=b"".join(self._history.values()),
                    ids=self._ids if self._history else b"",
                    times=to_column(np.array(self._times)),
                )
            )
        self._scored, self._history, self._first_round = [], {}, self._next_round
        self._times = []

    def take_batches(self, epoch: float = 0.0) -> list[Batch]:
        """`epoch` is added to their times."""
        self._seal()
        batches, self._batches = self._batches, []
        for batch in batches:
            batch.times = to_column(epoch + np.frombuffer(batch.times, FLOAT))
        return batches

    def snapshot(self, *, final: bool = False) -> Snapshot:
        agents, index = self._agents, self._agents.links.index
        if self._hears_everyone:
            pairs = _some_partners(agents.ids, agents.algorithm.partners())
        else:
            pairs = index.table.pairs(index.live)
        own = agents.pipeline.reported()
        degree, width = agents.live_degree(), agents.test.half_width(own)
        models = agents.pipeline.reported_models(final=final)
        return Snapshot(
            round=agents.shown_round,
            agents=self._packed(agent_state, own, live_links=degree, half_width=width),
            ids=self._ids,
            links=to_column(pairs, ID),
            clipped=to_column(agents.suspicion.named(), ID),
            columns={
                name: to_column(values)
                for name, values in agents.pipeline.reported_columns().items()
            },
            scores=to_column(agents.pipeline.scores().T),
            models={name: rows.tobytes() for name, rows in models.items()},
        )

    def succeed(self, former: "Recorder") -> None:
        self._batches = former.take_batches()
        self._next_history_round = former._next_history_round
        self._next_history_at = former._next_history_at
        self.restore(former.save())

    def save(self) -> dict[str, Array]:
        return {"link_counts": np.array([self._first_wrong_links, self.lost_links])}

    def restore(self, saved: dict[str, Array]) -> None:
        self._first_wrong_links, self.lost_links = saved["link_counts"].tolist()


def _differ(table: LinkTable, first: Ints, second: Ints, changed: bool) -> Bools:
    class_of = table.directory.class_of
    differ: Bools = class_of(first, changed=changed) != class_of(second, changed=changed)
    return differ


def _some_partners(ids: Ints, partners: Bools) -> Ints:
    """Each agent's next few partners round the ring; all of them would be N² pairs."""
    pairs = []
    for agent, row in zip(ids, partners, strict=True):
        members = np.flatnonzero(row)
        chosen = np.roll(members, -np.searchsorted(members, agent))[: limits.MAX_LISTED_PARTNERS]
        pairs.append(np.stack((np.full(len(chosen), agent), chosen), axis=1))
    return np.concatenate(pairs)
