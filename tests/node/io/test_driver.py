"""The asyncio shell around the core."""

import asyncio

import pytest

from colme.node.core.boundary import Received, Tick
from colme.protocol.codec import encode
from colme.protocol.control import Stop
from colme.protocol.errors import ColmeError
from support.lone_node import assignments, core_with, first_frame, greeting, lone_node
from support.samples import new_samples


async def turns_of_the_loop(count=5):
    for _ in range(count):
        await asyncio.sleep(0)


async def test_what_came_before_a_refused_sample_does_not_wait_for_a_timer():
    async with lone_node() as node:
        await turns_of_the_loop()
        with pytest.raises(ColmeError, match="takes no more samples"):
            node.driver.submit(Stop(), new_samples({0: [1]}))
        await turns_of_the_loop()
        assert node.driver.milestones.parting.is_set()


def test_the_core_names_the_sockets_that_its_round_waits_for():
    ours, first, second = assignments(agents=3, degree=2)
    core = core_with(ours)
    actions = core.handle([*greeting(first, "one"), *greeting(second, "two"), Tick()], 0.0)
    assert actions.wake_after == {"one", "two"}
    actions = core.handle([Received("one", encode(first_frame(first, ours))), Tick()], 0.0)
    assert (actions.wake_after, actions.publish) == ({"two"}, False)
    actions = core.handle([Received("two", encode(first_frame(second, ours))), Tick()], 0.0)
    assert (actions.wake_after, actions.publish) == ({"one", "two"}, True)


async def test_a_round_runs_as_its_last_frame_arrives_with_no_timer(monkeypatch):
    monkeypatch.setattr("colme.node.io.driver.Driver._ring", lambda driver: None)
    async with lone_node() as node:
        channel = await node.link()
        for round_number in (1, 2, 3):
            await channel.send_message(node.good_frame.model_copy(update={"round": round_number}))
            while node.run.round <= round_number:
                await channel.receive()
        assert node.pooled_in == [2, 3, 4]
