import asyncio
import logging
import signal
from dataclasses import astuple
from datetime import UTC, datetime

import numpy as np
import pytest

import colme
from colme.deploy.credentials import issue
from colme.net.security import Security
from support.live import until


async def settles_at(agent, value):
    async def reached():
        return await agent.next_estimate() == pytest.approx(value)

    await until(reached)


async def test_two_agents_pool_and_leave_the_program_as_it_was(site):
    await site.start_coordinator(algorithm="b-colme", sigma=1)
    before = (signal.getsignal(signal.SIGINT), logging.getLogger().handlers[:])
    async with colme.Agent(coordinator=site.url, name="a") as a, colme.Agent(site.url) as b:
        assert (a.name, a.estimate, a.samples) == ("a", None, 0)
        a.observe(21.4)
        assert (a.estimate, a.samples) == (21.4, 1)
        b.observe(np.array([21.0]))
        await settles_at(a, 21.2)
        assert (signal.getsignal(signal.SIGINT), logging.getLogger().handlers) == before
    assert a.samples == 1
    with pytest.raises(colme.ColmeError, match="has ended"):
        a.observe(1)
    await until(lambda: not site.coordinator.run.members)


async def test_bad_samples_and_wrong_use_are_refused(site):
    await site.start_coordinator(dimensions=2)
    agent = colme.Agent(site.url)
    with pytest.raises(colme.ColmeError, match="async with"):
        agent.observe(1)
    async with agent:
        for bad in (1, [1, 2, 3], [1, np.nan], None, "12", ["1", "2"], [[1, 2], [3]], {}, 1j):
            with pytest.raises(colme.InputError):
                agent.observe(bad)
        with pytest.raises(colme.ColmeError, match="call_soon_threadsafe"):
            await asyncio.to_thread(agent.observe, [1, 2])
        with pytest.raises(colme.InputError, match="state="):
            await agent.save()
        agent.observe((1, 2))
        assert (agent.estimate, agent.samples) == ([1.0, 2.0], 1)


async def test_state_carries_samples_over_also_with_no_coordinator(site, tmp_path):
    async with colme.Agent(site.url, state=tmp_path / "state") as agent:
        agent.observe([1, 2])
        name = agent.name
    await site.start_coordinator()
    async with agent:
        agent.observe(6)
        await agent.save()
    await site.pause_coordinator()
    async with colme.Agent(site.url, state=str(tmp_path / "state")) as agent:
        assert (agent.name, agent.samples) == (name, 3)
        assert await agent.next_estimate() == pytest.approx(3.0)


async def test_token_and_tls(site, tmp_path):
    files = {name: tmp_path / name for name in ("tls_ca", "tls_cert", "tls_key")}
    for path, pem in zip(files.values(), astuple(issue(["127.0.0.1"])), strict=True):
        path.write_text(pem)
    await site.start_coordinator(Security("secret", **files), algorithm="b-colme", sigma=1)
    url = f"https://{site.address}"
    with pytest.raises(colme.InputError, match="token"):
        async with colme.Agent(url, token="wrong", **files):
            pytest.fail("the block ran")
    async with (
        colme.Agent(url, token="secret", **files) as a,
        colme.Agent(url, token="secret", **files) as b,
    ):
        a.observe(1)
        b.observe(2)
        await settles_at(b, 1.5)
        assert a.url.startswith("https://127.0.0.1:")


async def test_a_later_failure_reaches_whoever_waits(site):
    async with colme.Agent(site.url) as agent:
        await site.start_coordinator(live=False)
        with pytest.raises(colme.InputError, match="--live"):
            await agent.next_estimate()


async def test_a_failure_that_nobody_saw_comes_from_the_end_of_the_block(site):
    with pytest.raises(colme.InputError, match="--live"):
        async with colme.Agent(site.url):
            (task,) = (task for task in asyncio.all_tasks() if task.get_name() == "colme agent")
            await site.start_coordinator(live=False)
            await asyncio.wait([task])


async def test_a_stopped_run_ends_the_wait_for_estimates(site):
    await site.start_coordinator(interval=3600)
    async with colme.Agent(site.url) as agent:
        site.coordinator.stop()
        with pytest.raises(colme.ColmeError, match="stopped"):
            while True:
                await agent.next_estimate()


async def test_an_agent_shows_its_interval_and_its_glitches(site):
    await site.start_coordinator()
    async with colme.Agent(site.url) as agent:
        assert (agent.pooled_low, agent.set_aside, agent.flags) == (None, 0, [])
        agent.observe([65535, 19, 21, 20, 22, 18])
        assert (agent.samples, agent.set_aside, agent.flags) == (5, 1, ["glitches"])
        assert await agent.next_estimate() == pytest.approx(20)
        assert 15 < agent.pooled_low < 19 and 21 < agent.pooled_high < 25


@pytest.mark.parametrize(("keep_repeats", "samples"), [(False, 3), (True, 5)])
async def test_times_units_and_weights(site, keep_repeats, samples):
    noon = datetime(2025, 1, 1, 12, tzinfo=UTC)
    async with colme.Agent(site.url, keep_repeats=keep_repeats) as agent:
        agent.observe(7, time=noon, unit="W")
        agent.observe([7, 8], time=[noon.timestamp(), "2025-01-01T12:00:01Z"])
        agent.observe(7, time=np.datetime64("2025-01-01T12:00:00"))
        agent.observe(0.007, unit="kW")
        agent.observe(3)
        for bad in ({"time": "soon"}, {"time": [1, 2]}, {"trials": 2}, {"error": np.nan}):
            with pytest.raises(colme.InputError):
                agent.observe(3, **bad)
        assert (agent.samples, agent.set_aside, agent.flags) == (samples, 1, ["unit_changed"])


async def test_an_idle_agent_runs_a_round_for_whoever_waits_for_one(site):
    await site.start_coordinator(algorithm="mix-colme", sigma=None)
    async with colme.Agent(site.url) as agent, asyncio.timeout(60):
        agent.observe(21.4)
        # More rounds than one sample gives cause for.
        assert [await agent.next_estimate() for _ in range(12)][-1] == pytest.approx(21.4)
