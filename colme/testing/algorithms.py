"""Checking that an algorithm keeps to the rules on which real nodes rely."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Unpack, cast

import numpy as np

from colme.coordinator.experiment.job import Job
from colme.coordinator.run.run import Run
from colme.coordinator.store.database import Database
from colme.deploy.prepare import prepare, share_out
from colme.estimate.algorithm import Algorithm, Inbox, Step, Summary
from colme.keywords import Keywords
from colme.node.core.checkpoint import pack_checkpoint, unpack_checkpoint
from colme.node.core.round.agents import Agents
from colme.node.core.sources import source_for
from colme.protocol.arrays import Floats, ids_from
from colme.protocol.control import Assignment, Register
from colme.protocol.errors import InputError
from colme.protocol.peer import Frame, decode_peer_message
from colme.protocol.readings import Readings
from colme.settings.experiment import Experiment, Settings
from colme.settings.loading import load_options

TOLERANCE = 1e-9
# Two classes that are told apart within the run, so that links are cut on the way.
TRIAL_RUN = {"agents": 12, "degree": 4, "rounds": 40, "means": [1, 4], "sigma": 1}
RESTART_ROUNDS = (2, 9, 30)
ROUNDS_APART = 6

Trace = dict[str, Floats]
"""Each round's estimates and the last extra columns, with a row for each agent."""


def check_algorithm(algorithm: type[Algorithm], /, **settings: Unpack[Keywords]) -> None:
    """Raise AssertionError if results depend on placement, a restart, or another agent's state.

    The class need not be registered. Keywords, such as `options`, change the small synthetic run
    on which it is tried.
    """
    if not (isinstance(algorithm, type) and issubclass(algorithm, Algorithm)):
        raise InputError(
            f"check_algorithm takes a subclass of colme.Algorithm, not {algorithm!r}; "
            "colme.find_algorithm gives the class for a name"
        )
    name = algorithm.__name__
    given = TRIAL_RUN | settings | {"algorithm": name}
    job = prepare(load_options(Experiment, None, given, flags=False), kind=algorithm)
    agents, last_round = job.settings.method.agents, job.settings.method.rounds or 0

    def play(
        nodes: int, kind: type[Algorithm] = algorithm, changed_from: int = 0, *, apart: bool = False
    ) -> Trace:
        try:
            return _play(kind, job, share_out(agents, nodes), changed_from, apart=apart)
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
            raise AssertionError(f"{name} fails on {nodes} node(s) with {problem}") from error

    together = play(1)
    _compare(together, play(1), f"{name} gives other results when it is run again")
    # No message can tell an agent of the others' samples in the same round.
    last = f"the estimate of round {last_round}"
    peeks = f"{name} reads another agent's row, since it knows of samples that were not sent"
    _compare(_even({last: together[last]}), _even(play(1, changed_from=last_round)), peeks)
    for nodes in (3, agents):
        problem = f"{name} depends on placement, so it reads another agent's row or its own place"
        _compare(together, play(nodes), f"{problem} (1 node against {nodes})")
    # All nodes share this process, so a global could stand in for messages in any placement.
    alone = _even(play(agents, apart=True))
    _compare(alone, _even(play(agents, changed_from=1, apart=True)), peeks)
    problem = f"{name} changes with a restart; keep all that it remembers in self.state"
    _compare(together, play(1, _restarting(algorithm)), problem)


def _even(trace: Trace) -> Trace:
    """Of the agents whose samples are never changed."""
    return {what: rows[::2] for what, rows in trace.items()}


def _compare(expected: Trace, found: Trace, problem: str) -> None:
    for what, rows in expected.items():
        if not np.allclose(found[what], rows, TOLERANCE, TOLERANCE, equal_nan=True):
            raise AssertionError(f"{problem}: {what} differs")


class _UnevenSamples:
    """The run's samples, less some of every third agent's, and with the odd agents' changed."""

    def __init__(self, settings: Settings, assignment: Assignment, changed_from: int) -> None:
        self._source = source_for(settings, assignment)
        self._ids = ids_from(assignment.agents)
        self._changed_from = changed_from

    def at(self, round_number: int) -> Readings:
        values, ids = self._source.at(round_number).values, self._ids
        if 0 < self._changed_from <= round_number:
            values = values + ids[:, None] % 2
        flowing = np.flatnonzero((ids % 3 > 0) | (round_number % 4 > 0))
        return Readings(flowing, values[flowing])


def _assignments(job: Job, sizes: Sequence[int]) -> list[Assignment]:
    with contextlib.closing(Database(None)) as database:
        run = Run(job, database, 0.0)
        for node, size in enumerate(sizes):
            name, known = f"node-{node}", [job.settings.method.algorithm]
            message = Register(
                name=name, agents=size, address=name, instance=name, algorithms=known
            )
            run.register(message, 0.0)
    return [order for _, order in run.orders if isinstance(order, Assignment)]


def _play(
    kind: type[Algorithm], job: Job, sizes: Sequence[int], changed_from: int, *, apart: bool
) -> Trace:
    """Nodes that are `apart` get no message, and play only a few rounds."""
    settings = job.settings
    nodes = [
        Agents(kind, settings, assignment, _UnevenSamples(settings, assignment, changed_from))
        for assignment in _assignments(job, sizes)
    ]
    for agents in nodes:
        for key, rows in agents.algorithm.state.items():
            if np.shape(rows)[:1] != agents.ids.shape:
                raise ValueError(f"state[{key!r}] needs a row for each agent")
    order = np.argsort(np.concatenate([agents.ids for agents in nodes]))
    trace: Trace = {}
    frames: defaultdict[int, dict[int, Frame]] = defaultdict(dict)
    rounds = settings.method.rounds or 0
    for round_number in range(1, (min(rounds, ROUNDS_APART) if apart else rounds) + 1):
        arrived, frames = frames, defaultdict(dict)
        for node, agents in enumerate(nodes):
            agents.step(round_number, arrived[node])
            if apart:
                continue
            for host, data in agents.frames():
                frames[host][node] = cast(Frame, decode_peer_message(data))
            for host, changes in agents.links.take_announcements():
                nodes[host].links.hear(node, round_number, changes)
        estimates = np.concatenate([agents.estimate for agents in nodes])
        trace[f"the estimate of round {round_number}"] = estimates[order]
    columns = [agents.columns() for agents in nodes]
    for key in columns[0]:
        trace[f"the column {key}"] = np.concatenate([own[key] for own in columns])[order]
    return trace


class _AllNew:
    """An inbox as a new process sees it."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inbox, name)

    def is_new(self, name: str) -> bool:
        return True


def _restarting(kind: type[Algorithm]) -> type[Algorithm]:
    """Like `kind`, but now and then it loses all that a checkpoint does not hold."""

    def step(self: Algorithm, round_number: int, own: Summary, inbox: Inbox) -> Step:
        if round_number in RESTART_ROUNDS:
            setup, saved = self.setup, unpack_checkpoint(pack_checkpoint({"state": self.state}))
            vars(self).clear()
            kind.__init__(self, setup)
            self.state.update(saved.get("state", {}))
            inbox = cast(Inbox, _AllNew(inbox))
        return kind.step(self, round_number, own, inbox)

    return type(kind.__name__, (kind,), {"step": step})
