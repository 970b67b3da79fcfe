"""Whom the coordinator takes in, and how far it takes their word."""

import math

import numpy as np

from colme.coordinator.experiment.job import Job
from colme.coordinator.run.mode import Mode
from colme.coordinator.store.database import NodeRecord
from colme.coordinator.store.facts import Facts
from colme.estimate.models.fitted import record_of
from colme.protocol import limits
from colme.protocol.arrays import FLOAT, ID, Ints, pairs_from, to_column
from colme.protocol.control import Register, Report, Snapshot
from colme.protocol.errors import ProtocolError, RefusedError, UnfitError
from colme.protocol.identity import REVOKED_KEY, TOKEN_KEY
from colme.protocol.records import (
    EVENT,
    EVENT_KINDS,
    METRIC_ROW,
    SCORE,
    agent_state,
    reading,
    records_from,
)
from colme.settings.experiment import Settings
from colme.settings.privacy import REREADING, promise_conflicts

# Live nodes take up the furthest round, so a false one could use up the run's rounds. An honest
# node gets this far ahead only while the coordinator is away.
FURTHEST_LEAD = 10_000_000
# The coordinator gives out no number that a node says it holds, and must not run out of them.
HIGHEST_HELD = 2**28

UNKNOWN = "this invitation was revoked or replaced, or is newer than the coordinator's backup"


def check_abilities(job: Job, mode: Mode, message: Register) -> None:
    settings = job.settings
    if settings.method.algorithm not in message.algorithms:
        raise UnfitError(
            f"the run uses {settings.method.algorithm}; start the node with its --plugin"
        )
    if message.promise:
        for problem in promise_conflicts(message.promise, settings, job.traits):
            raise UnfitError(f"node {message.name} keeps its samples private: {problem}")
    if (
        message.rereads
        and settings.schedule.live
        and (settings.estimates.privacy or message.promise)
    ):
        raise UnfitError(REREADING)
    if message.has_input and not mode.nodes_bring_samples:
        raise RefusedError("this run brings its own samples; start the coordinator with --live")
    if (held := message.holdings and message.holdings.dimensions) not in (
        None,
        settings.dimensions,
    ):
        raise UnfitError(
            f"--dimensions cannot change from {held} to {settings.dimensions}, since node "
            f"{message.name} holds samples of {held}; start the coordinator with --dimensions "
            f"{held}, or the node with a new --state"
        )
    if message.holdings and held and message.holdings.model != settings.model_digest:
        raise UnfitError(
            f"node {message.name} holds what it learnt under other --features, --categories, "
            "--cycle, --model or --option; start the coordinator with those, or the node with a "
            "new --state"
        )


def check_identity(run_id: str, mode: Mode, message: Register, known: NodeRecord | None) -> None:
    if message.holdings and not mode.nodes_bring_samples:
        kind = "--gateway needs" if message.gateway else f"node {message.name} holds the samples of"
        raise UnfitError(
            f"{kind} a live run, and this one is an experiment; start the coordinator with --live"
            + ("" if message.gateway else ", or the node with --no-state")
        )
    if message.run and not message.holdings and (message.run != run_id or known is None):
        remedy = "start the coordinator with that run's --out, or the node with a new --state"
        raise RefusedError(f"node {message.name} belongs to another run; {remedy}")
    if known is None:
        return
    if known.gateway != message.gateway:
        kind = "a gateway" if known.gateway else "no gateway"
        raise UnfitError(f"this run's node {known.name} is {kind}; choose another --name")
    if known.hosted != message.agents and not known.gateway:
        raise RefusedError(f"node {known.name} hosts {known.hosted}; pass --agents {known.hosted}")
    has_results = known.ending in ("finished", "stopped") and mode.has_last_round
    if has_results and message.run is None and message.instance != known.instance:
        # It would run again with no neighbour left, and replace its results with worse ones.
        raise RefusedError(f"node {known.name} has already delivered its results for this run")
    if message.instance != known.instance and 0 < message.incarnation <= known.incarnation:
        raise RefusedError(f"a newer process has taken the name {known.name}")


def check_report(settings: Settings, hosted: int, report: Report) -> None:
    dimensions = settings.dimensions
    last_round = settings.method.rounds or limits.MAX_ROUNDS
    for batch in report.batches:
        rounds, ragged = divmod(len(batch.metrics), METRIC_ROW.itemsize)
        history_bytes = len(batch.history_rounds) * hosted * reading(dimensions).itemsize
        if ragged or len(batch.events) % EVENT.itemsize or len(batch.history) != history_bytes:
            raise ProtocolError("a batch of metrics has the wrong shape")
        if not 1 <= batch.first_round <= last_round - rounds + 1:
            raise ProtocolError("a batch of metrics lies outside the run's rounds")
    if (snapshot := report.snapshot) and (
        len(snapshot.agents) != hosted * agent_state(dimensions).itemsize
        or len(snapshot.links) % (2 * ID.itemsize)
        or len(snapshot.clipped) % (2 * ID.itemsize)
        or len(snapshot.scores) not in (0, hosted * SCORE.itemsize)
        or any(
            len(c) / FLOAT.itemsize / hosted not in (1, dimensions)
            for c in snapshot.columns.values()
        )
    ):
        raise ProtocolError("a snapshot has the wrong shape")
    for name, data in snapshot.models.items() if snapshot else ():
        kind = record_of(name, settings.learning, len(data) // max(hosted, 1))
        # A gateway may report a metric whose series are not numbered yet.
        counts = range(1, limits.MAX_SERIES + 1) if name == "fleet" else [hosted]
        if kind is None or len(data) % kind.itemsize or len(data) // kind.itemsize not in counts:
            raise ProtocolError("a snapshot's models have the wrong shape")


def furthest_credible(first_round: int, seconds: float, interval: float) -> float:
    """Nodes that catch up go at twice the pace."""
    return first_round + FURTHEST_LEAD + 2 * seconds / interval if interval else math.inf


def keep_to_own(report: Report, agents: Ints) -> None:
    """An invited node speaks for its own agents only. The report must have the right shape."""
    for batch in report.batches:
        events = records_from(batch.events, EVENT)
        lawful = np.isin(events["agent"], agents) & (events["kind"] < len(EVENT_KINDS))
        batch.events = events[lawful].tobytes()
    if report.snapshot:
        links = pairs_from(report.snapshot.links)
        report.snapshot.links = to_column(links[np.isin(links[:, 0], agents)], ID)


def clipped_by(agents: Ints, snapshot: Snapshot) -> list[tuple[int, int]]:
    """What these agents say of their neighbours, each thing once."""
    pairs = pairs_from(snapshot.clipped)[: limits.MAX_CLIPPED_LINKS]
    return sorted({(own, peer) for own, peer in pairs[np.isin(pairs[:, 0], agents)].tolist()})


def revoked(name: str) -> RefusedError:
    return RefusedError(f"node {name} was revoked; it needs a new secret from colme invite")


class Admissions:
    """Who is invited, and who shut out. Changes go to the database, in the caller's transaction."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self.reload()

    def reload(self) -> None:
        self.keys = dict(self._facts.invitations)
        """By the node's name; REVOKED_KEY for one that is shut out."""
        self.watchers = dict(self._facts.watchers)
        """The digests of read-only secrets, by name."""
        self.holders = self._facts.holders
        """The identity of those who hold the token, encrypted under it."""

    def set_key(self, name: str, key: str, most_agents: int | None = None) -> None:
        self._facts.invitations = self.keys | {name: key}
        self._facts.most_agents = self._facts.most_agents | {name: most_agents}
        self.reload()

    def set_watcher(self, name: str, digest: str | None) -> None:
        others = {other: known for other, known in self.watchers.items() if other != name}
        self._facts.watchers = others | ({name: digest} if digest else {})
        self.reload()

    def set_holders(self, pem: str) -> None:
        self._facts.holders = pem
        self.reload()

    def check(self, message: Register, key: str) -> None:
        """Raises RefusedError unless the owner of `key` may register so."""
        name, expected = message.name, self.keys.get(message.name)
        if key != TOKEN_KEY and key != expected:
            owner = next((owner for owner, known in self.keys.items() if known == key), None)
            raise RefusedError(f"this invitation is for {owner}, not {name}" if owner else UNKNOWN)
        if expected == REVOKED_KEY:
            raise revoked(name)
        most = self._facts.most_agents.get(name) if key != TOKEN_KEY else None
        if most and (message.gateway or message.agents > most):
            raise RefusedError(f"node {name} was invited for {most} agent(s), and as no gateway")
