import asyncio

import numpy as np
import pytest

from colme.node.io.ingest import keys
from colme.node.io.state import State
from colme.protocol.incoming import UNNAMED, Incoming
from support.live import crash, kill, until


async def test_samples_count_at_once_and_the_first_estimate_is_the_own_mean(site):
    await site.start_coordinator(interval=3600)
    node = await site.start_node("boiler")
    await node.shows(agent="boiler", estimate=None, samples=0, low=None, round=1)
    assert await node.post(1) == (200, {"accepted": 1, "samples": 1})
    assert await node.post([2, 6.0]) == (200, {"accepted": 2, "samples": 3})
    assert await node.post([]) == (200, {"accepted": 0, "samples": 3})
    seen = await node.get()
    assert (seen["estimate"], seen["samples"], seen["round"]) == (3.0, 3, 1)


async def test_a_request_with_one_bad_value_changes_nothing(site):
    await site.start_coordinator()
    node = await site.start_node("boiler")
    bodies = [b"", b"one", b'"1"', b"# no", b"null", b"[1, null]", b"[1, NaN]", b"[1, 1e999]"]
    bodies += [b"[1, 1e60]", b"9" * 400, b"[1, [2]]", b"[[1], [2, 3]]", b"[[1, 2]]", b"[[]]"]
    for body in (
        *bodies,
        b'{"temp": 1}',
        b'[{"value": 1}, {"value": "x"}]',
        b"118,118,117",
        b"[" * 5000,
        b"\xff\xfe",
    ):
        status, answer = await node.post(body)
        assert status == 400 and answer["error"], body
    status, answer = await node.post([1] * 100_001)
    assert status == 413 and "100,000" in answer["error"]
    assert (await node.get())["samples"] == 0


async def test_the_query_gives_a_time_and_nothing_unknown(site):
    await site.start_coordinator()
    node = await site.start_node("boiler")
    times = ("2025-01-01T12:00:00+02:00", "2025-01-01T12:00:00 02:00", "1735725600")
    assert [(await node.post(21, time=time))[1]["accepted"] for time in times] == [1, 0, 0]
    await node.shows(samples=1, repeats=2, last_time="2025-01-01T10:00:00Z")
    for query, cause in (({"time": "garbage"}, "not a time"), ({"agnet": "0"}, "'agnet'")):
        status, answer = await node.post(21, **query)
        assert status == 400 and cause in answer["error"]
    assert "no parameter 'time'" in (await node.get(time="0"))["error"]


async def test_records_are_read_by_the_nodes_flags(site):
    await site.start_coordinator(interval=3600)
    node = await site.start_node("boiler", {"value_column": "ENERGY.Power", "missing": "-200"})
    assert (await node.post({"ENERGY": {"Power": 2}, "rssi": -80}))[1]["accepted"] == 1
    batch = [{"ENERGY": {"Power": power}} for power in (4, -200, "unavailable", "6 W")]
    assert (await node.post(batch))[1]["accepted"] == 2
    assert (await node.post([-200, 8]))[1]["accepted"] == 1
    assert (await node.get())["estimate"] == 5


async def test_vectors_and_several_agents(site):
    await site.start_coordinator(dimensions=2, algorithm="local")
    node = await site.start_node("hub", agents=3)
    await node.post([1, 10], agent="1")
    await node.post([[2, 20], [3, 30]], agent="hub/1")
    assert "2 coordinate(s), not 3" in (await node.post([1, 2, 3], agent="1"))[1]["error"]
    assert "?agent=" in (await node.post([1, 2]))[1]["error"]
    assert "no agent '3'" in (await node.post([1, 2], agent="3"))[1]["error"]
    await node.shows({"agent": "1"}, agent="hub/1", estimate=[2.0, 20.0], samples=3)
    await node.shows({"agent": "2"}, estimate=None, samples=0)


async def test_a_key_counts_once_for_each_agent(site, tmp_path):
    await site.start_coordinator()
    node = await site.start_node("hub", agents=2, state=tmp_path / "state")
    answers = await asyncio.gather(*(node.post([1, 2], "first", agent="0") for _ in range(8)))
    assert sorted(answer["accepted"] for _, answer in answers) == [0] * 7 + [2]
    assert "other samples" in (await node.post([5], "first", agent="0"))[1]["error"]
    assert (await node.post([5], "first", agent="1"))[1]["accepted"] == 1
    assert (await node.post([[5, 6]], "second", agent="1"))[0] == 400
    assert (await node.post([5, 6], "second", agent="1"))[1]["accepted"] == 2


def test_the_latest_keys_are_remembered_and_older_ones_forgotten():
    state, one = State(None), Incoming.of(UNNAMED, np.ones(1))
    memory, parts, sent = keys.Keys(state), {}, keys.MAX_REMEMBERED_KEYS + 501
    for number in range(sent):
        parts |= memory.remember(str(number), [0], one)
    state.put(parts)
    for recalled in (memory, keys.Keys(state)):
        assert all(recalled.is_repeat(str(number), [0], one) for number in range(501, sent))
        assert not any(recalled.is_repeat(str(number), [0], one) for number in range(400))
    state.close()


@pytest.mark.parametrize(
    ("dimensions", "count", "mean"), [(1, 4, 4.0), (2, 2, [3.0, 5.0])], ids=["batch", "vector"]
)
async def test_samples_before_the_coordinator_are_kept(site, tmp_path, dimensions, count, mean):
    node = await site.start_node("early", state=tmp_path / "state")
    await node.post([1, 3], "first")
    await node.shows(estimate=2.0, samples=2, round=0)
    await crash(node)
    node = await site.start_node("early", state=tmp_path / "state")
    await node.post([1, 3], "first")
    await node.post([5, 7])
    await site.start_coordinator(dimensions=dimensions, algorithm="b-colme")
    await until(node.node.milestones.started.is_set)
    await node.shows(estimate=mean, samples=count, received=count)
    await crash(node)
    node = await site.start_node("early", state=tmp_path / "state")
    await node.shows(estimate=mean, samples=count)


async def test_early_samples_that_do_not_fit_the_run_are_reported(site, caplog):
    node = await site.start_node("early")
    await node.post([[1, 2, 3]])
    await node.post(4)
    await site.start_coordinator()
    await until(node.node.milestones.started.is_set)
    await node.shows(estimate=4.0, samples=1)
    assert "dropped 1 sample(s)" in caplog.text


async def test_an_acknowledged_post_survives_sigkill(site, tmp_path):
    # No round and no periodic save can come between the answer and the kill.
    await site.start_coordinator(interval=3600)
    node = await site.start_process("boiler", "--state", tmp_path / "state")
    await node.shows(round=1)
    await node.post([1, 2], "first")
    assert await node.post(6, "second") == (200, {"accepted": 1, "samples": 3})
    await kill(node)
    node = await site.start_process("boiler", "--state", tmp_path / "state")
    await node.shows(samples=3, local_mean=3.0)
    assert await node.post(6, "second") == (200, {"accepted": 0, "samples": 3})


async def test_a_node_of_an_experiment_gives_estimates_and_refuses_samples(site):
    await site.start_coordinator(live=False, agents=2, means=[50], rounds=100_000)
    first = await site.start_node("first")
    status, answer = await first.post(1)
    assert status == 400 and "--live" in answer["error"]
    await site.start_node("second")
    await until(lambda: first.node.intake.estimates([0])[0].round > 5)
    seen = await first.get()
    assert seen["estimate"] == pytest.approx(50, abs=4) and seen["samples"] == seen["round"]
    assert (await first.post(1))[0] == 400


async def test_a_node_that_is_leaving_takes_no_more(site):
    await site.start_coordinator()
    node = await site.start_node("boiler")
    await site.pause_coordinator()
    node.node.leave()
    status, answer = await node.post(1)
    assert status == 503 and "left the run" in answer["error"]


async def test_an_agent_with_no_sample_has_the_prior_and_a_glitch_is_set_aside(site):
    await site.start_coordinator(algorithm="mix-colme", sigma=None)
    nodes = [await site.start_node(f"n{number}") for number in range(6)]
    for number, node in enumerate(nodes[1:]):
        await node.post([65535, *(18 + number / 2 + step for step in (-2, 1, 0, 2, -1) * 4)])
    await nodes[1].shows(samples=20, received=21, set_aside=1, flags=["glitches"])

    async def has_an_interval():
        seen = await nodes[0].get()
        return seen["pooled_low"] is not None and 18 < seen["estimate"] < 20

    await until(has_an_interval)
    seen = await nodes[0].get()
    assert (seen["samples"], seen["local_mean"], seen["own_share"]) == (0, None, 0)
    assert 10 < seen["pooled_low"] < seen["estimate"] < seen["pooled_high"] < 30
