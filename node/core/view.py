"""What a node shows of itself to its user. Nothing here changes it, or goes to another node."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from colme.estimate.tracking.tracks import Track
from colme.node.core.engine import Engine
from colme.node.core.intake import Intake
from colme.node.core.round.agents import Agents
from colme.node.core.rows import NO_MODEL, Features
from colme.node.core.series.catalogue import Catalogue
from colme.node.core.series.provisional import NO_RUN
from colme.protocol.arrays import Floats, Ints
from colme.protocol.control import Assignment, Ending, Network
from colme.protocol.errors import ColmeError, InputError
from colme.protocol.estimate import Estimate, Prediction, Value, cells_of, rows_of, shown_columns
from colme.protocol.peer import Health
from colme.protocol.series import Key, Series
from colme.protocol.tracking import Alert


class RunView:
    """The node's part in its run. Arrays have a row for each of its agents."""

    def __init__(self, engine: Engine, intake: Intake) -> None:
        self._engine, self._intake, self._peers = engine, intake, engine.peers
        self.settings, self.is_live = engine.settings, engine.schedule.is_live

    @property
    def _agents(self) -> Agents:
        self._intake.settle()
        return self._engine.agents

    @property
    def assignment(self) -> Assignment:
        """Another object whenever the rows change."""
        return self._engine.assignment

    @property
    def ids(self) -> Ints:
        return self._engine.agents.ids

    @property
    def round(self) -> int:
        return self._engine.agents.shown_round

    @property
    def network(self) -> Network:
        return self._engine.network

    @property
    def ending(self) -> Ending | None:
        return self._engine.ending

    @property
    def estimate(self) -> Floats:
        return self._agents.estimate

    @property
    def count(self) -> Floats:
        return self._agents.samples.count

    @property
    def reported(self) -> tuple[Floats, Floats]:
        """The counts and estimates that may leave the node, which --privacy makes noisy."""
        return self._agents.pipeline.reported().count, self._agents.pipeline.reported_estimate

    @property
    def columns(self) -> dict[str, Floats]:
        """The further figures of each row, by name."""
        columns = self._intake.with_filtered(self._agents.columns(), rows := len(self.ids))
        columns = self._engine.tracking.with_columns(columns)
        return columns | ({"last_time": self._intake.last_time[:rows]} if self.is_live else {})

    @property
    def reported_columns(self) -> dict[str, Floats]:
        """Those that may leave the node."""
        return self._intake.with_filtered(self._agents.pipeline.reported_columns(), len(self.ids))

    @property
    def local_mean(self) -> Floats:
        return self._agents.samples.summary().mean_or_nan()

    @property
    def live_degree(self) -> Ints:
        return self._agents.live_degree()

    @property
    def live_links(self) -> Ints:
        """Rows of (own agent, peer)."""
        index = self._agents.links.index
        return index.table.pairs(index.live)

    @property
    def silent_links(self) -> Ints:
        """Those that were live in the last round, and brought no message."""
        return self._agents.silent_links()

    @property
    def lost_links(self) -> int:
        return self._engine.recorder.lost_links

    @property
    def peers(self) -> dict[str, Health]:
        return {peer.info.name: peer.health for peer in self._peers.by_host.values()}

    @property
    def traffic(self) -> tuple[int, int]:
        """Messages and bytes sent to peers."""
        return self._peers.messages, self._peers.sent_bytes


class View:
    """A series is asked for by its name, or by its number in the catalogue."""

    def __init__(self, intake: Intake, engine: Engine | None) -> None:
        self._intake, self._engine = intake, engine
        self.run = RunView(engine, intake) if engine else None

    @property
    def received(self) -> float:
        """How many live samples the node was ever given."""
        return float(self._intake.received.sum())

    @property
    def catalogue(self) -> Catalogue:
        return self._intake.catalogue

    @property
    def wants_features(self) -> bool:
        """Whether the run has a model, or may turn out to."""
        return self._intake.wants_features

    @property
    def holds_early_samples(self) -> bool:
        return bool(self._intake.room)

    def _numbers(self, keys: Iterable[Key]) -> list[int]:
        self._intake.settle()
        return [number for number in map(self.catalogue.find, keys) if number is not None]

    def _waiting(self) -> tuple[Floats, Floats]:
        room, rows = self._intake.room, self._intake.rows
        return room.counts_and_means(len(self.catalogue), rows.width if rows else room.likely_width)

    def samples_of(self, keys: Iterable[Key]) -> int:
        """The total of `samples` in their estimates, and far cheaper."""
        numbers = np.fromiter(set(self._numbers(keys)), np.int64)
        has_row = numbers < self._intake.hosted
        total = self._engine.agents.samples.count[numbers[has_row]].sum() if self._engine else 0
        return int(total if has_row.all() else total + self._waiting()[0][numbers[~has_row]].sum())

    def estimates(self, keys: Iterable[Key] | None = None) -> list[Estimate]:
        """Of all, unless some are asked for. Those that the node does not have are left out."""
        numbers = self._numbers(range(len(self.catalogue)) if keys is None else keys)
        hosted = self._intake.hosted
        with_rows = self._with_rows([number for number in numbers if number < hosted])
        without = self._without_rows(number for number in numbers if number >= hosted)
        return [next(with_rows if number < hosted else without) for number in numbers]

    def _with_rows(self, rows: list[int]) -> Iterator[Estimate]:
        assert self._engine and self.run
        agents, intake = self._engine.agents, self._intake
        own = agents.samples.summary()
        count, mean = own.count[rows], own.mean_or_nan()[rows]
        estimate, width = agents.estimate[rows], agents.test.half_width(own)[rows]
        is_current = (intake.counted[rows] > 0) | (count == 0)
        is_pooled = (np.isfinite(estimate).all(axis=1) & is_current)[:, None]
        asked = {name: column[rows] for name, column in self.run.columns.items()}
        shown = {
            name: np.where(is_pooled, column, np.nan) if column.ndim > 1 else column
            for name, column in shown_columns(asked, *mean.shape).items()
        }
        shown |= {
            "estimate": np.where(is_pooled, estimate, mean),
            "samples": count.astype(np.int64),
            "received": np.maximum(intake.received[rows], count + shown["set_aside"]).astype(int),
            "local_mean": mean,
            "low": mean - width,
            "high": mean + width,
            "live_links": agents.live_degree()[rows],
        }
        alerts: dict[tuple[str, str], list[Alert]] = {}
        for alert in takewhile(lambda alert: not alert.end, self.alerts()):
            alerts.setdefault((alert.agent, alert.metric or ""), []).append(alert)
        round_number = agents.shown_round
        for row, cells in zip(rows, rows_of(shown), strict=True):
            lasting = alerts.get(self.catalogue[row], [])
            yield Estimate(**self._names(row), round=round_number, alerts=lasting, **cells)

    def _without_rows(self, numbers: Iterable[int]) -> Iterator[Estimate]:
        """Every sample that waits counts, since only the run can say which are set aside."""
        counts, means = self._waiting()
        shown = shown_columns(self._intake.with_filtered({}, len(counts)), *means.shape)
        for number in numbers:
            yield Estimate(
                **self._names(number),
                estimate=_shown(means[number]),
                samples=int(counts[number]),
                received=int(counts[number] + shown["set_aside"][number]),
                local_mean=_shown(means[number]),
                **cells_of(shown, number),
            )

    def _names(self, number: int) -> dict[str, Any]:
        agent, metric = self.catalogue[number]
        return {"agent": agent, "metric": metric or None, "unit": self._intake.units.of.get(number)}

    def alerts(self) -> list[Alert]:
        return self._engine.tracking.alerts() if self._engine else []

    def track(self, key: Key, ahead: str | None = None) -> Track | None:
        """None unless the series is tracked."""
        numbers = self._numbers([key])
        if not (self._engine and numbers and numbers[0] < self._intake.hosted):
            return None
        return self._engine.tracking.track(self._engine.assignment.series[numbers[0]], ahead)

    def predict(
        self, series: Sequence[Series], times: Floats, features: Features | None
    ) -> list[Prediction]:
        """A series that has no row here gets the fleet's model of its metric."""
        engine, rows = self._engine, self._intake.rows
        if not (engine and rows) or engine.assignment.run == NO_RUN:
            raise ColmeError("this node has not yet heard from its coordinator; try again")
        if not engine.agents.model:
            raise InputError(NO_MODEL)
        cells, problems = rows.features(features or [None] * len(series))
        if problems:
            raise InputError(problems[min(problems)])
        if not series:
            return []
        self._intake.settle()
        row_of = {each: self._row_for(each, engine.assignment) for each in set(series)}
        cells = np.column_stack((cells, times)) if engine.settings.learning.cycle else cells
        columns = engine.agents.model.predict(np.array([*map(row_of.get, series)]), cells)
        return [
            Prediction.model_validate(
                {name: _shown(column[place]) for name, column in columns.items()}
                | {"unknown_agent": self.catalogue.find(each) is None}
            )
            for place, each in enumerate(series)
        ]

    def _row_for(self, series: Series, assignment: Assignment) -> int:
        """Its own; or −1 − k for a stranger, where row k has its metric."""
        if (number := self.catalogue.find(series)) is not None and number < self._intake.hosted:
            return number
        metrics = assignment.metrics
        if not assignment.gateway or (not series.metric and len(set(metrics)) == 1):
            return -1
        if series.metric in metrics:
            return -1 - metrics.index(series.metric)
        if metrics and not series.metric:
            raise InputError(f"this gateway has metrics, such as {metrics[0]!r}; add &metric=")
        of_it = f" of {series.metric!r}" if series.metric else ""
        raise ColmeError(f"this gateway hears of the fleet's model once it has a series{of_it}")


def _shown(row: Floats) -> Value:
    if not np.isfinite(row).all():
        return None
    values: list[float] = np.ravel(row).tolist()
    return values if len(values) > 1 else values[0]
