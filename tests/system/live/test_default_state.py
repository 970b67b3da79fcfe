"""`colme node` with no --state."""

import pytest

from support.live import kill, until

pytestmark = pytest.mark.system


async def test_an_answered_post_outlives_sigkill_with_no_flag(site):
    await site.start_coordinator(interval=3600)
    node = await site.start_process("boiler")
    await node.shows(round=1)
    assert not (site.folder / "colme-state").exists()
    await node.post([1, 2], "first")
    await kill(node)

    node = await site.start_process("boiler")
    await node.shows(samples=2, local_mean=1.5)
    assert (await node.post([1, 2], "first"))[1]["accepted"] == 0
    assert "in colme-state/boiler, and resuming with 2 samples" in node.log.read_text()
    node.process.terminate()
    await node.process.wait()
    await until(lambda: site.coordinator.run.members["boiler"].health == "left")

    node = await site.start_process("boiler", "--no-state")
    await node.shows(samples=0)
