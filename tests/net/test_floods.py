"""Connections that prove nothing, or read nothing, meet the limits in protocol/limits.py."""

import asyncio
import contextlib
from dataclasses import asdict, replace

import pytest

from colme.deploy.credentials import CLUSTER_NAME, issue
from colme.net import server
from colme.net.address import Address
from colme.net.client import dial, new_session
from colme.net.security import Security
from colme.protocol import limits
from colme.protocol.errors import RefusedError
from support.lone_node import SECURITY

UPGRADE = (
    b"GET /echo HTTP/1.1\r\nHost: test\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)


async def echo(channel):
    while True:
        await channel.send(await channel.receive())


class Port:
    def __init__(self, address, session, stack):
        self._address, self.session, self._stack = address, session, stack
        self.url = SECURITY.url(address) + "/echo"

    async def connect(self, first_bytes=b""):
        reader, writer = await asyncio.open_connection(*self._address)
        self._stack.callback(lambda: writer.transport.abort())
        writer.write(first_bytes)
        return reader, writer

    async def dial(self, security=SECURITY):
        return await dial(self.session, self.url, security)


@contextlib.asynccontextmanager
async def listening(serve=echo, security=SECURITY):
    listener = server.Server(security)
    listener.add_channel("/echo", serve)
    async with listener.listening(Address()) as address, new_session() as session:
        with contextlib.ExitStack() as stack:
            yield Port(address, session, stack)


async def dropped(reader):
    with contextlib.suppress(ConnectionError):
        await reader.read()


async def echoes(channel):
    await channel.send(b"still here")
    return await channel.receive() == b"still here"


async def test_a_flood_displaces_only_the_oldest_strangers(monkeypatch):
    monkeypatch.setattr(limits, "HANDSHAKE_SECONDS", 600)
    monkeypatch.setattr(limits, "MAX_PENDING_CONNECTIONS", 40)
    async with listening() as port:
        early = await port.dial()
        flood = []
        for _ in range(200):
            reader, _ = await port.connect(UPGRADE)
            await reader.readline()
            flood.append(asyncio.create_task(dropped(reader)))
        late = await port.dial()
        await asyncio.gather(*flood[:161])
        assert await echoes(early) and await echoes(late)
        assert [watcher.done() for watcher in flood].count(False) == 39
    await asyncio.gather(*flood)


async def test_a_stranger_displaced_in_its_tls_handshake_keeps_a_deadline(monkeypatch, tmp_path):
    for name, pem in asdict(issue()).items():
        (tmp_path / name).write_text(pem)
    files = {"tls_cert": "certificate", "tls_key": "key", "tls_ca": "authority"}
    security = replace(SECURITY, **{flag: tmp_path / name for flag, name in files.items()})
    monkeypatch.setattr(limits, "MAX_PENDING_CONNECTIONS", 1)
    async with listening(security=security) as port:
        monkeypatch.setattr(limits, "HANDSHAKE_SECONDS", 1.5)
        reader, writer = await port.connect()
        _, displacer = await port.connect()
        await displacer.start_tls(security.client_context, server_hostname=CLUSTER_NAME)
        await writer.start_tls(security.client_context, server_hostname=CLUSTER_NAME)
        await dropped(reader)
        assert reader.at_eof() or reader.exception()


@pytest.mark.parametrize("first_bytes", [b"", UPGRADE[:30], UPGRADE], ids=["mute", "half", "ws"])
async def test_a_handshake_has_a_deadline(monkeypatch, first_bytes):
    async with listening() as port:
        member = await port.dial()
        monkeypatch.setattr(limits, "HANDSHAKE_SECONDS", 0.1)
        reader, _ = await port.connect(first_bytes)
        await dropped(reader)
        assert await echoes(member)


async def test_trickling_bytes_does_not_move_the_deadline(monkeypatch):
    monkeypatch.setattr(limits, "HANDSHAKE_SECONDS", 0.2)
    async with listening() as port:
        reader, writer = await port.connect(b"GET /echo HTTP/1.1\r\nSlow: ")
        ended, sent = asyncio.create_task(dropped(reader)), 0
        while not ended.done():
            writer.write(b"x")
            sent += 1
            await asyncio.wait([ended], timeout=0.02)
        assert sent < 1000


async def test_a_stranger_cannot_send_a_large_handshake(caplog):
    async with listening() as port, port.session.ws_connect(port.url) as socket:
        await socket.receive()
        await socket.send_bytes(bytes(limits.MAX_HANDSHAKE_BYTES + 1))
        assert (await socket.receive()).type.name in ("CLOSED", "ERROR")
    assert f"a handshake over {limits.MAX_HANDSHAKE_BYTES} bytes" in caplog.text


async def test_a_stranger_that_keeps_trying_is_logged_once(caplog):
    async with listening() as port:
        for _ in range(5):
            with pytest.raises(RefusedError):
                await port.dial(Security("a guess"))
    assert caplog.text.count("wrong token") == 1


async def test_a_peer_that_stops_reading_costs_bounded_memory_and_stalls_nobody():
    outcome, message = asyncio.Future(), bytes(64 * limits.KIB)

    async def push(channel):
        most = 0
        while not channel._transport.is_closing():
            most = max(most, channel._transport.get_write_buffer_size())
            await channel.send(message)
            await asyncio.sleep(0)
        with pytest.raises(ConnectionError) as error:
            await channel.receive()
        outcome.set_result((most, str(error.value)))

    async with listening(push) as port:
        deaf = await port.dial()
        most, reason = await outcome
        deaf.abort()
    assert "stopped reading" in reason
    assert most < limits.MAX_UNSENT_BYTES + 2 * len(message)


async def test_a_message_larger_than_a_websocket_frame_arrives_whole():
    message = bytes(range(251)) * (limits.MAX_FRAME_BYTES // 100)
    async with listening() as port:
        channel = await port.dial()
        await channel.send(message)
        assert await channel.receive() == message
