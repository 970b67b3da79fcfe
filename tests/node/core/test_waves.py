import random
from collections import deque

import numpy as np
import pytest

from colme.node.core.tracking.waves import Waves
from colme.protocol.tracking import Sum

QUESTION = ("", 3600.0, 7, False)


class Ring:
    """Each node is linked to the next two, and messages keep their order only within a link."""

    def __init__(self, size, seed):
        self.rng, self.heard = random.Random(seed), []
        self.links = [{(n + d) % size: object() for d in (-2, -1, 1, 2)} for n in range(size)]
        self.queues = {(a, b): deque() for a in range(size) for b in self.links[a]}
        self.nodes = {n: Waves(n, self.sender(n)) for n in range(size)}

    def sender(self, node):
        return lambda host, message: self.queues[node, host].append(message)

    def cut(self, a, b):
        for near, far in ((a, b), (b, a)):
            del self.links[near][far], self.queues[near, far]

    def reconnect(self, a, b):
        """Neither end looks at its links before the next message."""
        for near, far in ((a, b), (b, a)):
            self.links[near][far] = object()
            self.queues[near, far].clear()

    def deliver(self, sender, receiver):
        self.heard.append(message := self.queues[sender, receiver].popleft())
        self.nodes[receiver].hear(sender, message, self.links[receiver], 0)

    def run(self, messages=10_000):
        for _ in range(messages):
            for n, waves in self.nodes.items():
                for _ in range(2):
                    waves.advance(self.links[n], 0, lambda _, n=n: np.array([2.0**n, -0.25]))
            if not (busy := [link for link, queue in self.queues.items() if queue]):
                return
            self.deliver(*self.rng.choice(busy))


@pytest.mark.parametrize("seed", range(20))
def test_the_survivors_get_their_exact_sum_whoever_calls_and_whatever_breaks(seed):
    ring = Ring(8, seed)
    for caller in ring.rng.sample(range(1, 8), 3):
        ring.nodes[caller].call(QUESTION, ring.links[caller], 0)
    ring.run(ring.rng.randrange(30))
    for host in list(ring.links[0]):
        ring.cut(0, host)
    del ring.nodes[0]
    ring.cut(3, 4)
    ring.run()
    for waves in ring.nodes.values():
        assert waves.totals[QUESTION].tolist() == [254, -1.75]
        assert not waves.open


def test_a_call_on_a_new_connection_is_no_reply_to_one_that_was_lost_with_the_old():
    ring = Ring(8, 0)
    ring.nodes[0].call(QUESTION, ring.links[0], 0)
    ring.deliver(0, 1)
    ring.reconnect(1, 2)
    ring.deliver(0, 2)
    ring.deliver(2, 1)
    ring.run()
    for waves in ring.nodes.values():
        assert waves.totals[QUESTION].tolist() == [255, -2]


def test_a_caller_that_restarts_and_calls_again_gets_the_whole_sum():
    ring = Ring(8, 0)
    for _ in range(2):
        ring.nodes[0] = Waves(0, ring.sender(0))
        for host in list(ring.links[0]):
            ring.reconnect(0, host)
        ring.nodes[0].call(QUESTION, ring.links[0], 0)
        for host in ring.links[0]:
            ring.deliver(0, host)
    for host in ring.links[0]:
        ring.deliver(host, 0)
    ring.nodes[0].advance(ring.links[0], 0, lambda _: np.array([1, -0.25]))
    assert not ring.nodes[0].totals
    ring.run()
    assert ring.nodes[0].totals[QUESTION].tolist() == [255, -2]


def test_no_sum_on_its_way_up_shows_anything():
    ring = Ring(8, 0)
    ring.nodes[0].call(QUESTION, ring.links[0], 0)
    ring.run()
    sums = [np.frombuffer(m.numbers, "<i8")[0] for m in ring.heard if isinstance(m, Sum)]
    assert len(sums) == 14
    assert all(abs(float(number)) > 1e12 for number in sums[:7])
