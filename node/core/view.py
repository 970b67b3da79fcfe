"""What a node shows of itself to its user. Nothing here changes it, or goes to another node."""

from collections.abc import Mapping, Sequence

import numpy as np

from colme.node.core.engine import Engine
from colme.node.core.intake import Intake
from colme.node.core.round.agents import Agents
from colme.node.core.series.catalogue import Catalogue
from colme.node.core.series.provisional import NO_RUN
from colme.protocol.arrays import Floats, Ints
from colme.protocol.control import Assignment, Ending, Network
from colme.protocol.errors import ColmeError
from colme.protocol.estimate import Estimate, Value, cells_of, shown_columns
from colme.protocol.health import Health
from colme.protocol.series import Key, Series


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
        if self._agents.last_round is None:
            return self.live_links
        links = self._agents.last_round.links
        return links.routes.table.pairs(links.routes.records[links.live & (links.rows.far == 0)])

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
    def __init__(self, intake: Intake, engine: Engine | None) -> None:
        self._intake, self._engine = intake, engine
        self.run = RunView(engine, intake) if engine else None

    @property
    def received(self) -> float:
        """Live samples taken in since the node joined its run."""
        waiting = self._intake.waiting.batches.values()
        return float(self._intake.received.sum() + sum(len(r) for rows in waiting for r in rows))

    @property
    def catalogue(self) -> Catalogue:
        """A gateway's series."""
        return self._intake.catalogue

    def samples_of(self, key: Key) -> int:
        """As in its estimate, and far cheaper."""
        intake = self._intake
        if self._engine is None:
            return intake.early.count_and_mean(key)[0] if isinstance(key, int) else 0
        intake.settle()
        if (row := intake.catalogue.row_of(key)) is None:
            return sum(map(len, intake.waiting.batches.get(key, ())))
        return int(self._engine.agents.samples.count[row])

    def series_estimates(self, wanted: Sequence[Series]) -> list[Estimate]:
        """For some of a gateway's series."""
        rows = {series: self._intake.catalogue.row_of(series) for series in wanted}
        with_rows = iter(
            self.estimates({row: s.agent for s, row in rows.items() if row is not None})
        )
        return [self._pending(s) if row is None else next(with_rows) for s, row in rows.items()]

    def _pending(self, series: Series) -> Estimate:
        rows = self._intake.waiting.of(series)
        if self.run and self.run.settings.has_model:
            rows = rows[:, :1]
        own, count = _shown(rows.mean(axis=0)), len(rows)
        return Estimate(
            agent=series.agent,
            metric=series.metric or None,
            estimate=own,
            samples=count,
            received=count,
            local_mean=own,
        )

    @property
    def holds_early_samples(self) -> bool:
        return self._intake.early.deliveries > 0

    def estimates(self, names: Mapping[int, str]) -> list[Estimate]:
        """For the agents at these places."""
        if self._engine is None or not names:
            return [self._estimate_alone(place, name) for place, name in names.items()]
        self._intake.settle()
        metrics = self._engine.assignment.metrics
        agents, intake = self._engine.agents, self._intake
        own, degree, columns = agents.samples.summary(), agents.live_degree(), agents.columns()
        mean, width = own.mean_or_nan(), agents.test.half_width(own)
        is_current = (intake.counted > 0) | (own.count == 0)
        is_pooled = np.isfinite(agents.estimate).all(axis=1) & is_current
        shown = {
            name: np.where(is_pooled[:, None], column, np.nan) if column.ndim > 1 else column
            for name, column in shown_columns(columns, *mean.shape).items()
        }
        set_aside = shown["set_aside"]
        return [
            Estimate(
                agent=name,
                metric=(metrics[place] or None) if metrics else None,
                estimate=_shown(agents.estimate[place] if is_pooled[place] else mean[place]),
                samples=int(own.count[place]),
                received=int(max(intake.received[place], own.count[place] + set_aside[place])),
                local_mean=_shown(mean[place]),
                low=_shown(mean[place] - width[place]),
                high=_shown(mean[place] + width[place]),
                live_links=int(degree[place]),
                round=agents.shown_round,
                **cells_of(shown, place),
            )
            for place, name in names.items()
        ]

    @property
    def knows_its_run(self) -> bool:
        return self._engine is not None and self._engine.assignment.run != NO_RUN

    def predict(self, keys: Sequence[Key], rows: Floats) -> dict[str, Floats]:
        """In a run with a model. A series that has no row here gets the fleet's."""
        assert self._engine and self._engine.agents.model
        if not len(self._engine.agents.ids):
            raise ColmeError("this gateway hears of the fleet's model once it has a series")
        self._intake.settle()
        places = [-1 if (row := self._intake.catalogue.row_of(k)) is None else row for k in keys]
        return self._engine.agents.model.predict(np.array(places), rows)

    def _estimate_alone(self, place: int, name: str) -> Estimate:
        count, mean = self._intake.early.count_and_mean(place)
        own = _shown(mean) if count else None
        return Estimate(agent=name, estimate=own, samples=count, received=count, local_mean=own)


def _shown(row: Floats) -> Value:
    if not np.isfinite(row).all():
        return None
    values: list[float] = np.ravel(row).tolist()
    return values if len(values) > 1 else values[0]
