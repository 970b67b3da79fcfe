"""A live node's core with a tap on all that it sends. Each agent's one neighbour is on a peer."""

import contextlib
from pathlib import Path

import numpy as np
import pytest

from colme.estimate.release import laplace
from colme.node.core.boundary import (
    CoordinatorConnected,
    NodeSetup,
    Note,
    PeerConnected,
    Received,
    Tick,
)
from colme.node.core.core import Core
from colme.node.io.state import State
from colme.protocol.arrays import ID, to_column
from colme.protocol.codec import encode
from colme.protocol.control import Ack, Assignment, Network, NodeInfo, Report
from colme.protocol.errors import ProtocolError
from colme.protocol.peer import Frame, Hello, News, decode_peer_message
from colme.protocol.records import DIRECTORY_ENTRY, agent_state, records, records_from
from colme.protocol.tracking import Call
from support.fleet import live_job
from support.samples import new_samples

PRIVATE = {"privacy": 1, "valid": "0:1"}


def assignment_of(hosted, run, settings, node, *, ring=(), key="", apart=False):
    """Agent i of each of two nodes is linked to agent i of the other, and to i ± each of `ring`.

    With `apart`, each has a metric to itself, so that its node's sums hide it among no others.
    """
    everyone, apart = np.arange(2 * hosted), apart and settings.by_node
    hosts = everyone // hosted
    own = everyone[hosts == node]
    others = [(own + hosted) % (2 * hosted)]
    others += [own[0] + (own + sign * step) % hosted for step in ring for sign in (1, -1)]
    return Assignment(
        run=run,
        node=node,
        incarnation=1,
        settings=settings.to_wire(everything=True),
        directed_links=2 * hosted,
        agents=to_column(own, ID),
        names=[f"a{place}" for place in range(hosted)],
        metrics=[f"m{place}" for place in range(hosted)] if apart else [],
        ranks=to_column(np.arange(hosted) * (not apart), ID),
        **dict.fromkeys(("truth", "truth_after", "stream_lengths", "stream_values"), b""),
        network=Network(
            round=0,
            nodes=[
                NodeInfo(node=n, name=f"n{n}", address=f"n{n}:1", incarnation=1, key=key * n)
                for n in (0, 1)
            ],
            directory=records(DIRECTORY_ENTRY, 2 * hosted, agent=everyone, node=hosts).tobytes(),
            links=to_column(
                np.column_stack((np.tile(own, len(others)), np.concatenate(others))), ID
            ),
        ),
    )


class Wiretap:
    """The peer sends each message back as its own, so that the node has something to hear."""

    def __init__(
        self, hosted=1, setup=None, *, start=True, ring=(), key="", apart=False, **settings
    ):
        self._place = {"ring": ring, "key": key, "apart": apart}
        self.heard, self._standing = [], {}
        """After each round, all the numbers that the peer holds: a row for each agent or metric."""
        self.hosted, self.now, self.state = hosted, 0.0, State(None)
        self.frames, self.reports, self.sent = [], [], []
        self._setup = {"folder": Path("state")} | (setup or {})
        self._input, self._runs = [], 0
        self.boot()
        if start:
            self.follow(**settings)

    def boot(self):
        setup = NodeSetup(self.hosted, "instance", "n1", save_seconds=1e6, **self._setup)
        self.core = Core(setup, self.state.parts(), self.now)

    def submit(self, *events):
        actions = self.core.handle(events, self.now)
        answers = self.state.carry_out(actions)
        if actions.report:
            self.reports.append(actions.report)
            self.sent.append(encode(actions.report))
        for _, data in actions.send:
            self.sent.append(data)
            with contextlib.suppress(ProtocolError):  # A hello is no such message.
                if isinstance(message := data and decode_peer_message(data), Frame):
                    self.frames.append(message)
                elif isinstance(message, Call):
                    # Its seed is drawn afresh, and would make any two transcripts differ.
                    self.sent[-1] = encode(message.model_copy(update={"seed": b""}))
                elif isinstance(message, News):
                    self._standing = {} if message.is_whole else self._standing
                    records = np.frombuffer(message.records, self.record)
                    self._standing |= zip(message.metrics, records, strict=True)
        if answers:
            self.submit(*answers)

    def follow(self, **settings):
        """Another coordinator, or other settings."""
        self._runs += 1
        self.settings = live_job(**{"peer_timeout": 1000} | settings).settings
        self.assignment = assignment_of(
            self.hosted, f"run {self._runs}", self.settings, 1, **self._place
        )
        self.join()

    def join(self):
        self.submit(CoordinatorConnected("coordinator", "n1:1"), self.assignment, Ack())
        self.socket = object()
        run, reached = self.assignment.run, self.core.view.run.round
        hello = Hello(run=run, node=0, incarnation=1, round=reached, address="n0:1")
        self.submit(PeerConnected(self.socket, "n1:1"), Received(self.socket, encode(hello)))
        if self.settings.by_node:
            self.submit(Received(self.socket, encode(News(degree=1, metrics=[], records=b""))))

    def give(self, samples):
        """A sequence of samples for each agent."""
        self._input.append(dict(enumerate(samples)))
        self._deliver(len(self._input) - 1)

    def _deliver(self, start):
        features = len(self.settings.features) if self._runs else 0
        for place, batches in enumerate(self._input[start:], start + 1):
            self.submit(new_samples(batches, features), Note({"position": b"%d" % place}))

    def crash(self, **setup):
        """With no last save. As from a followed file, unsaved samples come again."""
        self._setup |= setup
        self.boot()
        self.join()
        self._deliver(int(self.state.get("position") or 0))

    def run(self, rounds=1):
        """Each round is followed by a report."""
        for _ in range(rounds):
            self.now += 2
            self.submit(Tick())
            self.submit(Tick())
            echo = self._echo_news() if self.settings.by_node else self._echo(self.frames[-1])
            self.submit(Ack(), Received(self.socket, encode(echo)))

    @property
    def _agents(self):
        """Only for the layout of their messages."""
        return self.core._engine.agents

    @property
    def record(self):
        return self._agents.pipeline.record

    def _echo_news(self):
        """With a ring, each metric gets what was said of the one before."""
        metrics, kind = self.assignment.metrics or [""], self.record
        said = np.array([self._standing.get(name, np.zeros((), kind)) for name in metrics], kind)
        self.heard.append(np.hstack([said[name] for name in ("sample", *kind.names)], dtype=float))
        said = np.roll(said, bool(self._place["ring"]))
        return News(degree=1, metrics=metrics, records=said.tobytes(), is_whole=True)

    def _echo(self, frame):
        columns = zip(frame.columns, self._agents.format.columns, strict=True)
        numbers = [np.frombuffer(data, column.dtype) for data, column in columns]
        rows = len(frame.agents) // ID.itemsize
        self.heard.append(np.hstack([part.reshape(rows, -1) for part in numbers], dtype=float))
        ends = {name: np.frombuffer(getattr(frame, name), ID) for name in ("agents", "links")}
        theirs = {k: to_column((v + self.hosted) % (2 * self.hosted), ID) for k, v in ends.items()}
        return frame.model_copy(update=theirs)

    @property
    def snapshots(self):
        return [r.snapshot for r in self.reports if isinstance(r, Report) and r.snapshot]

    @property
    def reported(self):
        """The agents, as the coordinator last saw them."""
        return records_from(self.snapshots[-1].agents, agent_state(self.settings.dimensions))

    def estimates(self):
        return self.core.view.estimates()


@pytest.fixture
def wiretap():
    with contextlib.ExitStack() as stack:

        def start(*arguments, **settings):
            tap = Wiretap(*arguments, **settings)
            stack.callback(tap.state.close)
            return tap

        yield start


@pytest.fixture
def seeded(monkeypatch):
    """Live noise that repeats."""
    monkeypatch.setattr(laplace, "secure_laplace", lambda scale: laplace.seeded_laplace(scale, 0))
