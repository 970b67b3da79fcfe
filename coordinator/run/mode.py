"""All that differs between an experiment in lockstep and a live run, chosen once."""

import logging
import math

import numpy as np

from colme.coordinator.experiment.job import Job
from colme.coordinator.run.member import Member
from colme.coordinator.store.database import Database, NodeRecord
from colme.protocol import limits
from colme.protocol.control import Batch
from colme.protocol.records import METRIC_ROW, records_from
from colme.protocol.series import Series

log = logging.getLogger(__name__)


class Lockstep:
    """Starts when all its agents are there, brings its own samples, and has a last round."""

    waits_for_agents = True
    has_last_round = True
    """Only then are a node's results final, and a finished run's folder closed."""
    nodes_bring_samples = False
    """If they do, agents are named after their nodes, and can be reset."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.source = "data" if job.streams else "synthetic"
        self.absence_seconds = math.inf
        """How long a dead node keeps its place in the graph."""

    def series(self, member: Member) -> list[Series]:
        return [self._job.series_of(agent) for agent in member.agents.tolist()]

    def replace(self, record: NodeRecord) -> None:
        """A process with no checkpoint has taken this node's name."""
        log.warning(
            "a fresh node took the place of %s, which had reached round %d: its agents start "
            "again from round 1",
            *(record.name, record.round),
        )
        record.replaced = True

    def resume(self, member: Member) -> None:
        """A restarted coordinator has read this node from the database."""

    def take_batch(self, database: Database, record: NodeRecord, batch: Batch, time: float) -> None:
        if (gap := batch.first_round - record.metrics_through - 1) > 0:
            log.warning("the metrics of %d rounds of node %s were lost", gap, record.name)
            record.lost_metric_rounds += gap
        is_repeat = database.has_batch(record.node, batch)
        database.put_batch(record.node, batch)
        # A repeat leaves the later rounds stored.
        record.metrics_through = max(_last_round(batch), record.metrics_through * is_repeat)


class Live:
    """Starts at once and runs until it is stopped, while nodes come and go."""

    waits_for_agents = False
    has_last_round = False
    nodes_bring_samples = True

    def __init__(self, job: Job) -> None:
        self.source, self.absence_seconds = "live", job.settings.launch.grace

    def series(self, member: Member) -> list[Series]:
        if member.record.gateway:
            return member.series
        hosted, name = len(member.agents), member.name
        return [Series(name)] if hosted == 1 else [Series(f"{name}/{n}") for n in range(hosted)]

    def replace(self, record: NodeRecord) -> None:
        """It is only another node that comes and goes."""

    def resume(self, member: Member) -> None:
        if member.record.ending == "left":
            member.health = "left"
        else:
            member.record.ending = None

    def take_batch(self, database: Database, record: NodeRecord, batch: Batch, time: float) -> None:
        # Live rounds are never run twice, and the copy that a repeat would replace may be gone.
        if batch.first_round <= record.metrics_through:
            return
        record.metrics_through = _last_round(batch)
        for row in records_from(batch.metrics, METRIC_ROW)[-1:]:
            counts = np.nan_to_num([row["agents"], row["live_links"]]).clip(0, limits.MAX_COUNT)
            record.counted = tuple(counts.tolist())
        database.put_past(record.node, batch)
        database.thinner.thin_node(record.node, record.hosted, time)


def _last_round(batch: Batch) -> int:
    return batch.first_round + len(batch.metrics) // METRIC_ROW.itemsize - 1


Mode = Lockstep | Live


def mode_of(job: Job) -> Mode:
    return Live(job) if job.settings.schedule.live else Lockstep(job)
