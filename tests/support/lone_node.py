"""A real core behind a real port, whose only neighbour is played by the test."""

import asyncio
import contextlib
import socket
from time import monotonic

from colme.coordinator.run.run import Run
from colme.coordinator.store.database import Database
from colme.deploy.prepare import prepare
from colme.net.address import Address
from colme.net.client import dial, new_session
from colme.net.security import Security
from colme.net.server import Server
from colme.node.core.boundary import NodeSetup, PeerConnected, Received, Tick
from colme.node.core.core import Core
from colme.node.io.driver import Driver, Milestones
from colme.node.io.state import State
from colme.protocol.codec import encode
from colme.protocol.control import Register
from colme.protocol.peer import PEER_PATH, Hello, decode_hello, decode_peer_message
from colme.settings.experiment import Experiment

SECURITY = Security("a token for tests")
PAIR = {"agents": 2, "degree": 1, "means": [0], "rounds": 30, "peer_timeout": 600}


def assignments(address="nowhere:1", **settings):
    """What a coordinator tells each of the run's one-agent nodes."""
    job = prepare(Experiment(**PAIR | settings))
    with contextlib.closing(Database(None)) as database:
        run = Run(job, database, 0.0)
        for name in map(str, range(job.settings.agents)):
            common = {"agents": 1, "address": address, "algorithms": [job.settings.algorithm]}
            run.register(Register(name=name, instance=name, **common), 0.0)
    return [order for _, order in run.orders]


def core_with(assignment, now=0.0):
    """A node that has been given its agents, and has no coordinator."""
    core = Core(NodeSetup(1, "lone", "lone"), {}, now)
    core.handle([assignment], now)
    return core


def hello_of(assignment):
    address = assignment.network.nodes[assignment.node].address
    return Hello(run=assignment.run, node=assignment.node, incarnation=1, round=0, address=address)


def greeting(assignment, socket="peer"):
    """The events of that node dialling another."""
    return PeerConnected(socket, "unused:1"), Received(socket, encode(hello_of(assignment)))


def first_frame(ours, theirs):
    sent = core_with(ours).handle([*greeting(theirs), Tick()], 0.0).send
    return decode_peer_message(sent[-1][1])


class LoneNode:
    def __init__(self, session, state, ours, theirs):
        core, milestones = core_with(theirs, monotonic()), Milestones()
        self.run = core.view.run
        self.driver = Driver(core, state, milestones, SECURITY, lambda channel: "unused:1")
        milestones.after_round.append(self._note_round)
        self.good_frame = first_frame(ours, theirs)
        self.pooled_in = []
        """The rounds in which its estimate was anything but its own mean."""
        self.ended = asyncio.Event()
        self._session = session
        self._hello = hello_of(ours)
        self.url = None

    def _note_round(self):
        if not abs(self.run.estimate - self.run.local_mean).max() < 1e-12:
            self.pooled_in.append(self.run.round)
        if self.run.ending:
            self.ended.set()

    async def link(self, **claims):
        channel = await dial(self._session, self.url, SECURITY)
        await channel.send_message(self._hello.model_copy(update=claims))
        self.answer = decode_hello(await channel.receive())
        return channel


@contextlib.asynccontextmanager
async def lone_node(**settings):
    with socket.socket() as unanswered, contextlib.closing(State(None)) as state:
        unanswered.bind(("127.0.0.1", 0))
        address = str(Address(*unanswered.getsockname()))
        async with new_session() as session, asyncio.TaskGroup() as tasks:
            node = LoneNode(session, state, *assignments(address, **settings))
            server = Server(SECURITY)
            server.add_channel(PEER_PATH, node.driver.accept)
            async with server.listening(Address()) as bound:
                node.url = SECURITY.url(bound) + PEER_PATH
                running = tasks.create_task(node.driver.run(session))
                yield node
                running.cancel()


async def until_closed(channel):
    with contextlib.suppress(ConnectionError):
        while True:
            await channel.receive()
