import asyncio
import json
import os
from types import SimpleNamespace

import numpy as np
import pytest

from colme import InputError
from colme.node.io.outputs.feed import Changes, Feed
from colme.node.io.outputs.influx import line_of
from colme.node.io.outputs.lines import LineSink
from colme.node.io.outputs.serving import sinks_of
from colme.protocol.estimate import Estimate
from colme.protocol.series import Series
from colme.settings.process import NodeOptions, StreamOptions
from support.live import until

PLAIN = SimpleNamespace(gateway=False)


def run_with(estimates, counts=(5, 5), **columns):
    estimates = np.array(estimates, float)[:, None]
    columns = {name: np.array(column, float) for name, column in columns.items()}
    columns |= {"pooled_low": estimates - 0.5, "pooled_high": estimates + 0.5}
    return SimpleNamespace(
        assignment=PLAIN, ids=counts, estimate=estimates, count=np.array(counts), columns=columns
    )


def estimate_of(agent, samples, **more):
    return Estimate(
        agent=agent, estimate=1.5, samples=samples, received=samples, local_mean=2, **more
    )


def test_small_moves_are_news_once_they_add_up():
    changes = Changes()
    assert changes.since_last(run_with([1, np.nan], (5, 0))) == [0]
    told = [changes.since_last(run_with([x, np.nan], (5, 0))) for x in (1, 1.006, 1.012, 1.018)]
    assert told == [[], [], [0], []]


@pytest.mark.parametrize(
    "news", [{"counts": (5, 6)}, {"silent": [0, 1]}, {"now": [np.nan, 3]}, {"set_aside": [0, 1]}]
)
def test_what_else_is_news(news):
    changes = Changes()
    changes.since_last(run_with([1, 2]))
    assert [changes.since_last(run_with([1, 2], **news)) for _ in range(2)] == [[1], []]


async def test_a_failed_batch_comes_again_as_it_is_by_then():
    counts = {Series("a"): 1, Series("b"): 1}
    feed = Feed(lambda keys: [estimate_of(k.agent, counts[k]) for k in keys if k in counts])
    feed.add([*counts, *counts])
    assert len((await feed.take()).estimates) == 2
    feed.failed()
    counts = {Series("a"): 7}
    (estimate,), gone = await feed.take()
    assert (estimate.samples, gone, feed.is_drained.is_set()) == (7, [Series("b")], False)
    feed.delivered()
    assert feed.is_drained.is_set() and not feed.has_news.is_set()


async def test_a_reader_that_stalls_skips_to_the_newest(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    feed = Feed(lambda _: [estimate_of("a", count)])
    draining = asyncio.create_task(LineSink(str(tmp_path / "pipe")).drain(feed, None))
    for count in range(1, 1001):  # noqa: B007
        feed.add([0])
        await asyncio.sleep(0)

    def read():
        with (tmp_path / "pipe").open() as pipe:
            return next(n for n, line in enumerate(pipe) if json.loads(line)["samples"] == 1000)

    assert await asyncio.to_thread(read) < 100
    draining.cancel()
    await until(draining.done)


def test_a_point_has_its_readings_time_and_typed_fields():
    more = {"metric": "a b", "last_time": "2024-01-01T00:00:01.250000Z", "now": [1.0, 2.0]}
    alert = {"agent": "x", "metric": None, "flag": "stuck", "start": "2024", "end": None}
    alerts = [alert | {"detail": 'It reads "high".\n'}]
    line = line_of(estimate_of("x,y=\\", 3, flags=["stuck"], alerts=alerts, **more), "hub")
    assert line.startswith(r"colme,agent=x\,y\=%5C,metric=a\ b,node=hub estimate=1.5,samples=3i,")
    assert line.endswith(" 1704067201250000000\n") and line.count("\n") == 1
    for field in ("now_2=2.0", 'flags="stuck"', r'alerts="It reads \"high\"."', "local_mean=2.0"):
        assert field in line


def gateway_sinks(**streams):
    return sinks_of(StreamOptions(**streams), NodeOptions(gateway=True))


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("/nowhere/out.jsonl", "name a writable file"),
        ("http://127.0.0.1/x", "takes a file"),
        ("mqtt://127.0.0.1", "write a topic like"),
        ("mqtt://127.0.0.1/out/#", "plain levels"),
        ("mqtt://127.0.0.1/out/x{agent}", "plain levels"),
        ("mqtt://127.0.0.1/out", "add the level {agent}"),
        ("mqtt://me:hunter2@127.0.0.1/{agent}", "COLME_MQTT_PASSWORD"),
        ("influx://127.0.0.1", "write influx://"),
        ("influx://me:hunter2@127.0.0.1/db", "COLME_INFLUX_TOKEN"),
        ("influx://127.0.0.1/db?token=hunter2", "COLME_INFLUX_TOKEN"),
    ],
)
def test_an_output_that_cannot_work_is_refused_at_once(output, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        gateway_sinks(output=output)
    assert "hunter2" not in str(refusal.value)


def test_discovery_needs_a_broker():
    with pytest.raises(InputError, match="--home-assistant needs"):
        gateway_sinks(output="-", home_assistant=True)


@pytest.mark.parametrize(
    ("source", "output", "is_loop"),
    [
        ("127.0.0.1/#", "colme/{agent}/{metric}", True),
        ("localhost/+/{agent}/temp", "colme/{agent}/{metric}", True),
        ("127.0.0.1/$share/all/colme/b7/#", "colme/{agent}/{metric}", True),
        ("127.0.0.1/{agent}/{metric}/status/+", "colme/{agent}/{metric}", True),
        ("127.0.0.1/colme/+/+", "colme/{agent}", True),
        ("127.0.0.1/homeassistant/#", "colme/{agent}/{metric}", True),
        ("127.0.0.1/plant/#", "colme/{agent}/{metric}", False),
        ("127.0.0.1/plant/{agent}/{metric}", "plant/{agent}/{metric}/estimate", False),
        ("127.0.0.1:1884/#", "colme/{agent}/{metric}", False),
    ],
)
def test_an_output_that_the_input_would_read_is_refused(source, output, is_loop):
    streams = {"input": f"mqtt://{source}", "output": f"mqtt://127.0.0.1/{output}"}
    if is_loop:
        with pytest.raises(InputError, match="would read back"):
            gateway_sinks(**streams, home_assistant=True)
    else:
        assert len(gateway_sinks(**streams, home_assistant=True)) == 1
