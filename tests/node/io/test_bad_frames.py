"""A neighbour with the token breaks the protocol, over a real socket."""

import asyncio

import msgpack
import numpy as np
import pytest

from colme.net.channel import CHUNKED
from colme.protocol import limits
from colme.protocol.codec import encode
from colme.protocol.peer import Goodbye, Heartbeat, LinkChanges
from support.lone_node import lone_node, until_closed

COUNT, MEAN = 0, 1


def changed(frame, **fields):
    return msgpack.packb(frame.__dict__ | fields)


def poisoned(frame, column, place, value, **fields):
    columns = list(frame.columns)
    values = np.frombuffer(columns[column]).copy()
    values[place] = value
    columns[column] = values.tobytes()
    return changed(frame, columns=columns, **fields)


BAD = {
    "empty": (lambda f: b"", "not a msgpack message"),
    "truncated": (lambda f: encode(f)[:-9], "not a msgpack message"),
    "trailing bytes": (lambda f: encode(f) + b"\0", "not a msgpack message"),
    "deeply nested": (lambda f: b"\x91" * 5000, "not a msgpack message"),
    "announced as oversized": (lambda f: CHUNKED + b"\xff" * 4, f"over {limits.MAX_MESSAGE_BYTES}"),
    "unknown type": (lambda f: changed(f, type="frame2"), "frame2"),
    "text for bytes": (lambda f: changed(f, agents="0"), "agents"),
    "missing column": (lambda f: changed(f, columns=f.columns[:-1]), "wrong shape"),
    "short column": (lambda f: changed(f, columns=[c[:-8] for c in f.columns]), "wrong shape"),
    "ragged ids": (lambda f: changed(f, agents=f.agents + b"\0"), "wrong shape"),
    "NaN mean": (lambda f: poisoned(f, 0, MEAN, np.nan), "NaN"),
    "NaN payload": (lambda f: poisoned(f, 1, 0, np.nan), "NaN"),
    "infinite payload": (lambda f: poisoned(f, 1, 0, np.inf), "out of range"),
    "huge mean": (lambda f: poisoned(f, 0, MEAN, 1e308), "out of range"),
    "huge payload": (lambda f: poisoned(f, 1, 0, -1e308), "out of range"),
    "negative count": (lambda f: poisoned(f, 0, COUNT, -1), "negative count"),
    "negative payload count": (lambda f: poisoned(f, -1, -1, -1), "negative count"),
    "negative round": (lambda f: changed(f, round=-1), "round"),
    "round zero": (lambda f: changed(f, round=0), "contradicts the handshake"),
    "round far ahead": (lambda f: changed(f, round=9), "contradicts the handshake"),
    "heartbeat past the end": (lambda f: encode(Heartbeat(round=31, seen=0)), "past the end"),
    "ragged changes": (lambda f: encode(LinkChanges(round=0, links=b"\0" * 5)), "not rows of"),
}


async def assert_rejected(node, channel, caplog, reason):
    await until_closed(channel)
    await node.ended.wait()
    [line] = [line for line in caplog.messages if line.startswith("closed the link to peer 0")]
    assert reason in line
    assert node.pooled_in == []
    assert node.run.count.tolist() == [30]
    assert node.run.live_degree.tolist() == [1]


@pytest.mark.parametrize("algorithm", ["b-colme", "c-colme"])
async def test_a_good_frame_is_used(algorithm):
    async with lone_node(algorithm=algorithm) as node:
        channel = await node.link()
        await channel.send_message(node.good_frame)
        await channel.send_message(Goodbye())
        await node.ended.wait()
        assert node.pooled_in == [2]


@pytest.mark.parametrize("algorithm", ["b-colme", "c-colme"])
@pytest.mark.parametrize("kind", BAD)
async def test_a_bad_frame_closes_the_link_and_changes_nothing(kind, algorithm, caplog):
    spoil, reason = BAD[kind]
    async with lone_node(algorithm=algorithm) as node:
        channel = await node.link()
        await channel.send(spoil(node.good_frame))
        await assert_rejected(node, channel, caplog, reason)


async def test_an_oversized_websocket_frame(caplog):
    async with lone_node() as node:
        channel = await node.link()
        await channel._socket.send_bytes(bytes(limits.MAX_FRAME_BYTES + 2))
        await assert_rejected(node, channel, caplog, "a bad WebSocket frame")


async def test_a_text_frame(caplog):
    async with lone_node() as node:
        channel = await node.link()
        await channel._socket.send_str("hello")
        await assert_rejected(node, channel, caplog, "a text frame")


async def test_a_frame_older_than_the_handshake_allows(caplog):
    async with lone_node() as node:
        channel = await node.link(round=20)
        await channel.send_message(node.good_frame)
        await assert_rejected(node, channel, caplog, "contradicts the handshake")


async def test_a_bad_frame_from_far_ahead_starts_no_catching_up(caplog):
    caplog.set_level("INFO", "colme")
    async with lone_node() as node:
        channel = await node.link(round=20)
        await channel.send(poisoned(node.good_frame, 0, MEAN, np.nan, round=20))
        await assert_rejected(node, channel, caplog, "NaN")
    assert "catching up" not in caplog.text


async def test_announcements_cannot_pile_up(caplog):
    async with lone_node() as node:
        channel = await node.link()
        for _ in range(limits.MAX_QUEUED_CHANGES + 1):
            await channel.send_message(LinkChanges(round=29, links=b""))
        await assert_rejected(node, channel, caplog, "announcements are waiting")


async def test_a_handshake_past_the_end_of_the_run_is_refused():
    async with lone_node() as node:
        await node.link(round=31)
        assert "past the end of the run" in node.answer.reason


async def test_another_protocol_version_is_refused(monkeypatch, caplog):
    from colme.net import greeting

    answer = greeting.Answer
    monkeypatch.setattr(greeting, "Answer", lambda **fields: answer(**fields | {"version": 1}))
    async with lone_node() as node:
        with pytest.raises(greeting.RefusedError, match="protocol version 1"):
            await node.link()
        assert "upgrade colme on the dialer" in caplog.text
        assert node.run.round == 1


async def test_a_peer_that_sends_heartbeats_but_reads_nothing_is_left_behind(caplog):
    async with lone_node(peer_timeout=0.5) as node:
        channel = await node.link()
        while not node.ended.is_set():
            await channel.send_message(Heartbeat(round=0, seen=0))
            await asyncio.sleep(0.02)
        assert node.run.round == 30
        assert "going on without peer 0" in caplog.text
