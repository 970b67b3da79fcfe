"""Kept-alive connections, and compressed bodies."""

import asyncio
import contextlib
import gzip
import zlib

import aiohttp
import pytest
from aiohttp import web

from colme.net import server
from colme.net.address import Address
from colme.net.inflating import body_of
from colme.protocol import limits
from support.lone_node import SECURITY

TOKEN = {"Authorization": f"Bearer {SECURITY.token}"}
POST = (
    f"POST /take HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {SECURITY.token}\r\n"
    "Content-Length: 2\r\n\r\n21"
).encode()


class Site:
    def __init__(self):
        self.server, self.taken = server.Server(SECURITY), []
        self.server.app.router.add_post("/take", self._take)

    async def _take(self, request):
        self.taken.append(await body_of(request))
        return web.Response(status=204)

    async def post(self, body, encoding, headers=TOKEN):
        headers = headers | {"Content-Encoding": encoding}
        async with self.session.post("/take", data=body, headers=headers) as response:
            return response.status, await response.text()

    async def connect(self):
        reader, writer = await asyncio.open_connection(*self.address)
        self.stack.callback(writer.transport.abort)
        return reader, writer


@pytest.fixture
async def site():
    site = Site()
    async with contextlib.AsyncExitStack() as site.stack:
        site.address = await site.stack.enter_async_context(site.server.listening(Address()))
        session = aiohttp.ClientSession(SECURITY.url(site.address))
        site.session = await site.stack.enter_async_context(session)
        yield site


async def ask(connection, request=POST):
    reader, writer = connection
    writer.write(request)
    return await reader.readuntil(b"\r\n\r\n")


async def test_a_kept_alive_connection_outlives_a_strangers_deadline(site, monkeypatch):
    kept = await site.connect()
    await asyncio.sleep(0)
    monkeypatch.setattr(limits, "HANDSHAKE_SECONDS", 0.2)
    assert b" 204 " in await ask(kept)
    kept[1].write(POST[:20])
    stranger, _ = await site.connect()
    with contextlib.suppress(ConnectionError):
        await stranger.read()
    assert b" 204 " in await ask(kept, POST[20:])
    assert site.taken == [b"21", b"21"]


async def test_a_connection_that_will_not_be_kept_is_told_so(site, monkeypatch):
    monkeypatch.setattr(server, "MAX_KEPT_CONNECTIONS", 1)
    first = await site.connect()
    assert b"Connection: close" not in await ask(first)
    assert b"Connection: close" in await ask(await site.connect())
    monkeypatch.setattr(server, "MAX_KEPT_CONNECTIONS", 100)
    health = b"GET /healthz HTTP/1.1\r\nHost: test\r\n\r\n"
    assert b"Connection: close" in await ask(await site.connect(), health)
    assert b"Connection: close" not in await ask(first, health)


async def test_a_request_that_arrives_as_its_connection_is_dropped_does_not_count(site):
    await site.connect()
    while not any(connection.transport for connection in site.server._pending):
        await asyncio.sleep(0)
    (connection,) = site.server._pending
    await asyncio.sleep(0)
    connection.data_received(POST)
    site.server._drop(connection)
    assert b" 204 " in await ask(await site.connect())
    assert site.taken == [b"21"]


@pytest.mark.parametrize(
    ("body", "encoding"),
    [
        (gzip.compress(b"[1, 2]", mtime=0), "gzip"),
        (gzip.compress(b"[1, ", mtime=0) + gzip.compress(b"2]", mtime=0), "GZIP"),
        (zlib.compress(b"[1, 2]"), "deflate"),
        (zlib.compress(b"[1, 2]", wbits=-15), "deflate"),
        (b"[1, 2]", "identity"),
    ],
    ids=["gzip", "members", "deflate", "bare", "identity"],
)
async def test_a_compressed_body_is_read(site, body, encoding):
    assert await site.post(body, encoding) == (204, "")
    assert site.taken == [b"[1, 2]"]


async def test_a_body_that_is_cut_short_is_refused(site):
    status, text = await site.post(gzip.compress(b"12345", mtime=0)[:-9], "gzip")
    assert (status, site.taken) == (400, []) and "not whole gzip" in text


@pytest.mark.parametrize(("headers", "expected"), [(TOKEN, 413), ({}, 401)])
async def test_a_refused_body_is_not_inflated_to_its_end(site, monkeypatch, headers, expected):
    packer = zlib.compressobj(1, wbits=31)
    body = b"".join(packer.compress(bytes(limits.MIB)) for _ in range(24)) + packer.flush()
    inflated, real = [], zlib.decompressobj

    class Counting:
        def __init__(self, *arguments, **options):
            self._real = real(*arguments, **options)

        def __getattr__(self, name):
            return getattr(self._real, name)

        def decompress(self, *arguments):
            inflated.append(len(plain := self._real.decompress(*arguments)))
            return plain

    monkeypatch.setattr(zlib, "decompressobj", Counting)
    assert (await site.post(body, "gzip", headers))[0] == expected
    assert await site.post(b"21", "identity") == (204, "")
    assert sum(inflated) <= limits.MAX_REQUEST_BYTES + 1
