import asyncio
import json
import os
from asyncio.subprocess import PIPE

import pytest

from colme import InputError
from support.live import crash, until


def append(path, text):
    with path.open("a") as file:
        file.write(text)


async def test_a_file_is_counted_once_across_a_crash_and_a_rotation(site, tmp_path, caplog):
    await site.start_coordinator()
    path = tmp_path / "boiler.csv"
    options = {"streams": {"input": str(path)}, "state": tmp_path / "state"}
    node = await site.start_node("boiler", **options)
    await until(lambda: "waiting for it" in caplog.text)
    append(path, "time;Value\n9:00;1,5\n9:01;NA\n9:02;hot\n9:03;2,5\n9:04;1")
    await node.shows(samples=2, local_mean=2.0)
    assert f"{path}, line 3: the value is missing" in caplog.text
    assert f"{path}, line 4: 'hot' is not a number" in caplog.text
    await until(lambda: b"Value" in (node.node.intake.stored("position") or b""))
    append(path, "0\n")
    await node.shows(samples=3)
    await crash(node)
    append(path, "9:05;20\n")
    path.rename(tmp_path / "yesterday.csv")
    append(path, "9:06;16\n")
    node = await site.start_node("boiler", **options)
    await node.shows(samples=5, local_mean=pytest.approx(10.0))


async def test_the_status_shows_a_sensor_whose_lines_are_all_skipped(site, tmp_path):
    await site.start_coordinator()
    path = tmp_path / "boiler.txt"
    append(path, "T=21\nT=22\nT=21\nT=20\n")
    await site.start_node("boiler", {"input": str(path)})

    def troubles():
        return [node.trouble for node in site.coordinator.status().nodes]

    await until(lambda: troubles() == ["skipped its last 4 lines of input; see its log"])
    append(path, "21\n")
    await until(lambda: troubles() == [""])


async def test_a_flood_of_bad_lines_is_counted_and_does_not_flood_the_log(site, tmp_path, caplog):
    await site.start_coordinator()
    (tmp_path / "noise").write_text("what\n" * 1000 + "1,7\n9,7\n")
    node = await site.start_node("hub", {"input": str(tmp_path / "noise")}, agents=2)
    await node.shows({"agent": "1"}, samples=1, local_mean=7.0)
    assert node.node.intake.skipped == 1001
    assert caplog.text.count("; skipped") == 20


async def test_a_named_pipe_serves_one_writer_after_another(site, tmp_path):
    await site.start_coordinator()
    os.mkfifo(tmp_path / "pipe")
    node = await site.start_node("boiler", {"input": str(tmp_path / "pipe")})
    for count, text in enumerate(["1", "5\n"], 1):
        await asyncio.to_thread(append, tmp_path / "pipe", text)
        await node.shows(samples=count)
    assert (await node.get())["local_mean"] == 3.0


async def test_standard_input_never_waits_for_the_coordinator_and_may_end(site):
    node = await site.start_process("boiler", "--input", "-", stdin=PIPE, stdout=PIPE)
    node.process.stdin.write(b"1.000000\n3.000000\n" * 10_000 + b"oops\n2")
    await node.process.stdin.drain()
    node.process.stdin.close()
    await node.shows(samples=20_001, estimate=pytest.approx(2.0))
    await site.start_coordinator()
    line = json.loads(await node.process.stdout.readline())
    assert (line["agent"], line["samples"]) == ("boiler", 20_001)
    assert line["estimate"] == pytest.approx(2.0)
    assert "standard input, line 20001: 'oops' is not a number" in node.log.read_text()

    await node.post([2] * 10_000)
    node.process.terminate()
    assert json.loads(await node.process.stdout.read())["samples"] == 30_001
    assert await node.process.wait() == 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("{}", "Is a directory"),
        ("{}/nowhere/file", "No such file"),
        ("{}/packed", "not plain text"),
        ("mqtt://127.0.0.1", "write a topic like"),
        ("http://127.0.0.1/topic", "write a topic like"),
        ("mqtt://me:hunter2@127.0.0.1/topic", "COLME_MQTT_PASSWORD"),
    ],
)
async def test_an_input_that_cannot_work_is_refused_at_once(site, tmp_path, given, message):
    (tmp_path / "packed").write_bytes(b"\x1f\x8b\x08\x00")
    with pytest.raises(InputError, match=message) as refusal:
        await site.start_node("boiler", {"input": given.format(tmp_path)})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(("make", "samples"), [(os.mkfifo, 2), (lambda path: path.touch(), 4)])
async def test_a_radios_repeats_count_once_but_a_files_rows_all_do(site, tmp_path, make, samples):
    await site.start_coordinator()
    make(path := tmp_path / "input")
    node = await site.start_node("boiler", {"input": str(path)})
    rows = "time,value\n" + "2024-03-15 10:00:00,900 W\n" * 3 + "2024-03-15 10:00:30,950 W\n"
    await asyncio.to_thread(append, path, rows + "2024-03-15 10:01:00,1.1 kW\n")
    await node.shows(samples=samples, set_aside=1)
