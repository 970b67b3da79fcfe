"""A node's whole life, through `Core.handle` and `Core.view` alone."""

import contextlib
from pathlib import Path

import numpy as np
import pytest

import colme
from colme.coordinator.run.run import Run
from colme.coordinator.store.database import Database
from colme.deploy.prepare import prepare
from colme.node.core.boundary import (
    Backlog,
    CoordinatorConnected,
    CoordinatorLost,
    Leave,
    NodeSetup,
    Note,
    PeerConnected,
    Received,
    SaveSamples,
    Tick,
)
from colme.node.core.core import Core
from colme.protocol.control import Ack, Register
from colme.protocol.errors import ColmeError
from colme.protocol.peer import Frame, decode_peer_message
from colme.settings.experiment import Experiment
from support.samples import new_samples

LIVE = {"live": True, "agents": 2, "algorithm": "b-colme", "sigma": 10, "drift": False}


class Host:
    """All that a driver does: it keeps what is saved, and queues what is sent."""

    def __init__(self, name, disk=None, now=0.0, hosted=1):
        self.name, self.now, self.disk = name, now, {} if disk is None else disk
        self.backlog, self.sent = [], []
        setup = NodeSetup(hosted, f"{name} at {now}", name, folder=Path(name))
        self.core = Core(setup, dict(self.disk), now)

    def tell(self, *events):
        actions = self.core.handle(events, self.now)
        if actions.save:
            parts = self.disk | actions.save.parts
            self.disk = {name: data for name, data in parts.items() if data is not None}
            self.backlog += actions.save.batches
        self.sent += actions.send
        return actions

    def join(self, run):
        registration = self.tell(CoordinatorConnected("coordinator", f"{self.name}:1")).report
        assert isinstance(registration, Register)
        return run.register(registration, self.now)

    def next_round(self):
        while not (actions := self.tell(Tick())).publish:
            self.now = max(self.now, actions.wake_at)
        return actions

    def deliver_to(self, other):
        sent, self.sent = self.sent, []
        other.tell(*(Received(self.name, data) for to, data in sent if to == other.name))

    @property
    def estimate(self):
        return self.core.view.estimates()[0]


@pytest.fixture
def start():
    with contextlib.closing(Database(None)) as database:

        def started(*hosts, **settings):
            run = Run(prepare(Experiment(**settings)), database, 0.0)
            members = {host.join(run): host for host in hosts}
            for member, order in run.orders:
                members[member].tell(order)
            for host in hosts:
                host.tell(Ack())
            return run

        yield started


def link(dialer, listener):
    dialer.tell(PeerConnected(listener.name, "unused:1", listener.core.view.run.assignment.node))
    listener.tell(PeerConnected(dialer.name, "unused:1"))
    for _ in range(2):
        dialer.deliver_to(listener)
        listener.deliver_to(dialer)


def test_two_nodes_pool_the_samples_that_they_are_given(start):
    north, south = Host("north"), Host("south")
    assert north.tell(new_samples({0: [1.0, 2.0, 3.0]})).accepted == 3
    start(north, south, **LIVE)
    south.tell(new_samples({0: [4.0, 7.0]}))
    link(north, south)
    for _ in range(3):
        for host, other in ((north, south), (south, north)):
            host.next_round()
            host.deliver_to(other)
    assert (south.estimate.estimate, south.estimate.local_mean) == (17 / 5, 5.5)


def test_a_new_process_has_what_was_saved_and_no_more_even_with_no_coordinator(start):
    first = Host("north")
    start(first, **LIVE)
    first.tell(new_samples({0: [1.0, 2.0]}), Note({"position": b"2"}), SaveSamples())
    assert first.tell(new_samples({0: [90.0]}), Note({"position": b"3"})).save is None

    second = Host("north", first.disk, now=50.0)
    assert not second.tell().stage.settled
    assert second.tell(CoordinatorLost()).stage.started
    assert (second.estimate.samples, second.estimate.local_mean) == (2, 1.5)
    assert (second.disk["position"], second.disk["incarnation"]) == (b"2", b"2")


def test_an_experiment_is_saved_reported_and_ended(start):
    host = Host("alone", hosted=4)
    run = start(host, agents=4, rounds=3, algorithm="c-colme")
    assert [host.next_round().read_backlog for _ in range(3)] == [False, False, True]
    report = host.tell(Backlog(7, host.backlog, more=False)).report
    run.take_report(run.members["alone"], report, host.now)
    assert (report.ending, run.state) == ("finished", "complete")

    last = host.tell(Ack())
    assert (last.drop_backlog, last.send, last.stage.done) == (7, [("coordinator", None)], True)
    assert Host("alone", host.disk, hosted=4).tell().save.afresh


def test_an_unanswered_coordinator_is_hung_up_on():
    host = Host("north")
    host.tell(CoordinatorConnected("coordinator", "north:1"))
    host.now = 29.0
    assert not host.tell(Tick()).send
    host.now = 31.0
    assert host.tell(Tick()).send == [("coordinator", None)]


def test_a_node_that_left_takes_no_samples_and_does_not_wait_for_long(start):
    host = Host("north")
    start(host, **LIVE)
    assert not host.tell(Leave()).stage.done
    with pytest.raises(ColmeError, match="has left"):
        host.tell(new_samples({0: [1.0]}))
    host.now = 2.0
    assert host.tell(Tick()).stage.done


def test_an_algorithm_can_keep_its_summary_to_itself_and_show_columns(start):
    @colme.register_algorithm("signs")
    class Signs(colme.Algorithm):
        traits = colme.Traits(cuts=False, sends_summary=False)

        def fields(self):
            return [colme.Field("sign", 1, -1, 1)]

        def step(self, round_number, own, inbox):
            self.votes = inbox.received_total("sign")[:, 0]
            return colme.Step(own.mean_or_nan(), {"sign": np.sign(own.mean)})

        def columns(self):
            return {"votes": self.votes}

    north, south = Host("north"), Host("south")
    start(north, south, **LIVE | {"algorithm": "signs"})
    north.tell(new_samples({0: [-21.4, -21.8]}))
    south.tell(new_samples({0: [5.0]}))
    link(north, south)
    frame = decode_peer_message(north.next_round().send[-1][1])
    assert isinstance(frame, Frame) and frame.columns == [np.array([-1.0]).tobytes()]
    north.deliver_to(south)
    south.next_round()
    south.tell(Leave())  # It writes a checkpoint.
    assert south.estimate.model_dump()["votes"] == -1

    again = Host("south", south.disk, now=50.0)
    again.tell(CoordinatorLost())
    assert again.estimate.model_dump()["votes"] == -1
