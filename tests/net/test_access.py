"""A listener with no token, and what may cross the network in plain text."""

import asyncio
import contextlib
import os
import socket
import sys

import aiohttp
import pytest
from aiohttp import web

from colme.net import access
from colme.net.address import Address
from colme.net.client import dial, new_session
from colme.net.security import Security
from colme.net.server import Server
from colme.protocol.errors import InputError, RefusedError

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who calls")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another account")
OURS, THEIRS = 60_001, 60_002
NO_TOKEN = Security()


async def answer(request):
    return web.Response(text="estimates")


async def echo(channel):
    await channel.send(await channel.receive())


@contextlib.asynccontextmanager
async def listening(security=NO_TOKEN, host="127.0.0.1"):
    server = Server(security)
    server.app.router.add_get("/data", answer)
    server.add_channel("/echo", echo)
    async with server.listening(Address(host)) as address:
        yield f"http://127.0.0.1:{address.port}"


async def get(url, **headers):
    async with aiohttp.ClientSession() as session, session.get(url, headers=headers) as response:
        return response.status, await response.text()


async def upgrade(url, **headers):
    async with aiohttp.ClientSession() as session:
        try:
            async with session.ws_connect(f"{url}/echo", headers=headers):
                return 101
        except aiohttp.WSServerHandshakeError as error:
            return error.status


@contextlib.contextmanager
def acting_as(user):
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)


@pytest.mark.parametrize("host", ["evil.example", "localhost.evil.example:7400", "192.0.2.1", "["])
async def test_a_foreign_host_is_refused(host):
    async with listening() as url:
        status, text = await get(f"{url}/data", Host=host)
        assert status == 403 and "COLME_TOKEN" in text
        assert await upgrade(url, Host=host) == 403


@pytest.mark.parametrize("host", ["localhost", "LocalHost:9000", "127.0.0.1:1", "[::1]:7400"])
async def test_loopback_is_served_under_any_of_its_names(host):
    async with listening() as url:
        assert await get(f"{url}/data", Host=host) == (200, "estimates")


async def test_only_the_listeners_own_page_may_ask():
    async with listening() as url:
        assert (await get(f"{url}/data", Origin=url))[0] == 200
        assert (await get(f"{url}/data", Origin="http://evil.example"))[0] == 403
        assert await upgrade(url, Origin="null") == 403


async def test_an_insecure_port_still_keeps_web_pages_out():
    async with listening(Security(insecure=True), "0.0.0.0") as url:
        for host in ("192.0.2.1:7400", socket.gethostname()):
            assert (await get(f"{url}/data", Host=host))[0] == 200
        assert (await get(f"{url}/data", Host="evil.example"))[0] == 403
        assert await upgrade(url, Host="evil.example", Origin="http://evil.example") == 403
        assert await upgrade(url, Host="coordinator:7400") == 101


async def test_with_a_token_any_host_will_do():
    async with listening(Security("t")) as url:
        assert (await get(f"{url}/data", Host="hub.example", Authorization="Bearer t"))[0] == 200


@on_linux
@as_root
@pytest.mark.parametrize(
    ("caller", "security", "status"),
    [
        (OURS, NO_TOKEN, 200),
        (0, NO_TOKEN, 200),
        (THEIRS, NO_TOKEN, 403),
        (THEIRS, Security("t"), 200),
        (THEIRS, Security(insecure=True), 200),
    ],
)
async def test_which_accounts_are_served(caller, security, status):
    async with listening(security) as url:
        with acting_as(caller):
            line = socket.socket()
        line.connect(Address.parse(url.removeprefix("http://"), ""))
        reader, writer = await asyncio.open_connection(sock=line)
        with contextlib.closing(writer), acting_as(OURS):
            writer.write(b"GET /data HTTP/1.0\r\nAuthorization: Bearer t\r\n\r\n")
            assert int((await reader.readline()).split()[1]) == status


@on_linux
async def test_another_accounts_node_is_told_the_remedy(monkeypatch):
    monkeypatch.setattr(access, "owner_of", lambda near, far: os.geteuid() + 1)
    async with listening() as url, new_session() as session:
        with pytest.raises(RefusedError, match=r"only the account.*COLME_TOKEN"):
            await dial(session, f"{url}/echo", NO_TOKEN)
        assert (await get(f"{url}/healthz"))[0] == 200


@on_linux
@pytest.mark.parametrize("without", ["_ask_kernel", "_read_tables"])
@pytest.mark.parametrize(
    ("host", "dialled"), [("127.0.0.1",) * 2, ("::1",) * 2, ("127.0.0.1", "::ffff:127.0.0.1")]
)
def test_a_socket_has_an_owner_until_it_is_closed(monkeypatch, without, host, dialled):
    monkeypatch.setattr(access, without, lambda near, far: None)
    with contextlib.ExitStack() as stack:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = stack.enter_context(socket.create_server((host, 0), family=family))
            port = listener.getsockname()[1]
            caller = stack.enter_context(socket.create_connection((dialled, port)))
        except OSError:
            pytest.skip("no IPv6 on loopback")
        ends = stack.enter_context(listener.accept()[0]).getpeername()[:2], (host, port)
        assert access.owner_of(*ends) == os.geteuid()
        assert access.owner_of((host, port), (host, 1)) is None
        caller.close()
        assert access.owner_of(*ends) is None


@pytest.mark.parametrize("security", [NO_TOKEN, Security("t"), Security(tls_name="colme")])
def test_listening_beyond_loopback_needs_a_token_and_tls(security):
    with pytest.raises(InputError, match=r"colme certs .*--insecure"):
        security.check_listening(Address("0.0.0.0"))
    security.check_listening(Address("localhost"))


async def test_dialling_beyond_loopback_needs_tls():
    for text in ("hub.example", "http://192.0.2.1:7400", "127.0.0.1.example"):
        with pytest.raises(RefusedError, match=r"colme certs .*--insecure"):
            Security("t").coordinator_url(text)
        assert Security("t", insecure=True).coordinator_url(text).startswith("http://")
    assert Security("t").coordinator_url("https://hub.example") == "https://hub.example:443"
    with pytest.raises(RefusedError, match="no TLS"):
        await dial(None, "http://192.0.2.1:7400/peer", Security("t"))
