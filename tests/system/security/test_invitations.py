"""Invited nodes and read-only secrets, on a live cluster on loopback."""

import asyncio
import contextlib
import shutil
from dataclasses import replace

import pytest
from pytest import approx

from colme.cli.certs import command as certs
from colme.coordinator.web.openapi import description
from colme.net.client import dial, new_session
from colme.net.security import Security
from colme.protocol.codec import encode
from colme.protocol.control import CONTROL_PATH, Register, decode_order
from colme.protocol.errors import InputError, RefusedError
from colme.protocol.peer import PEER_PATH, Hello, decode_hello
from support.asking import call
from support.live import crash, until
from support.members import club
from support.secured import TOKEN

__all__ = ["club"]
pytestmark = pytest.mark.system


def use_tls(club):
    ours, theirs = club.folder / "ours", club.folder / "theirs"
    certs.main([str(ours), f"--members={theirs}"], standalone_mode=False)
    assert not (theirs / "token").exists()
    club.holder, club.member = (
        Security(TOKEN, f / "cert.pem", f / "key.pem", f / "ca.pem", "colme")
        for f in (ours, theirs)
    )


@contextlib.asynccontextmanager
async def registered(club, secret, name, **fields):
    """A node played by the test, and the coordinator's first answer."""
    given = {"agents": 1, "address": "127.0.0.1:1"} | fields
    async with new_session() as session:
        channel = await dial(session, club.url + CONTROL_PATH, Security(secret))
        await channel.send_message(
            Register(name=name, instance="x", algorithms=["b-colme"], **given)
        )
        yield decode_order(await channel.receive())
        channel.abort()


@pytest.mark.parametrize(("tls", "rewire"), [(False, False), (True, False), (False, True)])
async def test_all_kinds_pool_and_a_revoked_node_stays_out(club, tls, rewire):
    if tls:
        use_tls(club)
    await club.open(rewire=rewire)
    a, b = await club.join("a", 10.0, TOKEN), await club.join("b", 10.1)
    c = await club.join("c", 10.2, state=club.folder / "c")
    for node in (a, b, c):
        await node.shows(estimate=approx(10.1), live_links=2)

    await club.ask("POST", "/api/revoke", name="c")
    for node in (a, b):
        await node.shows(estimate=approx(10.05), live_links=1)
    with pytest.raises(RefusedError, match="c was revoked"):
        await c.task
    await club.pause_coordinator()
    await club.open(rewire=rewire)
    for secret in (c.secret, TOKEN):
        with pytest.raises(RefusedError, match="revoked"):
            await club.join("c", secret=secret)

    c = await club.join("c", state=club.folder / "c")
    await c.shows(estimate=approx(10.1), samples=100, live_links=2)
    await club.pause_coordinator()
    stored = b"".join(
        p.read_bytes() for p in club.folder.glob("[oc]*/**/*.*") if "ours" not in p.parts
    )
    assert not any(secret.encode() in stored for secret in (TOKEN, b.secret, c.secret))


@pytest.mark.parametrize("live", [True, False])
async def test_peers_hang_up_on_a_revoked_node_that_ignores_the_coordinator(club, live):
    (graph := club.folder / "graph.csv").write_text("a,b\n0,1\n")
    fixed = {"live": False, "agents": 2, "graph": graph, "means": [0], "rounds": 10**6}
    await club.open(peer_timeout=600, **({} if live else fixed))
    secret, a = await club.invite("b"), await club.join("a", secret=TOKEN)
    async with registered(club, secret, "b") as given, new_session() as session:
        await until(lambda: a.node.intake.driver.neighbours.identity())
        hello = Hello(run=given.run, node=given.node, incarnation=1, round=0, address="127.0.0.1:1")
        link = await dial(session, a.url + PEER_PATH, Security(secret))
        await link.send_message(hello)
        assert isinstance(decode_hello(await link.receive()), Hello)
        await club.ask("POST", "/api/revoke", name="b")
        with pytest.raises(ConnectionError):
            async with asyncio.timeout(30):
                while True:
                    await link.receive()
        with pytest.raises(RefusedError):
            await dial(session, a.url + PEER_PATH, Security(secret))
        await until(lambda: a.node.intake.driver.core.view.run.round > 20)


async def test_an_invitation_is_for_one_name_and_so_many_agents(club):
    await club.open()
    a, secret = await club.join("a", 10.0), await club.invite("b", agents="2")
    with pytest.raises(InputError, match="is for b, not a"):
        await club.join("a", secret=secret)
    with pytest.raises(InputError, match="damaged"):
        await club.join("b", secret=secret[:-3])
    for name, fields, reason in (
        ("a", {}, "is for b, not a"),
        ("b", {"agents": 3}, "invited for 2"),
        ("b", {"gateway": True}, "no gateway"),
    ):
        async with registered(club, secret, name, **fields) as answer:
            assert reason in answer.reason
    assert club.coordinator.run.members["a"].connected
    assert (await club.ask("POST", "/api/invite", name="a"))["replaced"]
    with pytest.raises(RefusedError, match="revoked"):
        await a.task
    with pytest.raises(InputError, match="nobody named 'z'"):
        await club.ask("POST", "/api/revoke", name="z")


async def test_routes_are_closed_to_members_and_only_readable_by_watchers(club):
    await club.open()
    holder, invited = await club.join("a", 10.0, TOKEN), await club.join("b", 10.1)
    watcher = await club.invite("grafana", read_only="true")
    routes = [
        (method.upper(), path, entry[method]["tags"])
        for path, entry in description()["paths"].items()
        for method in entry.keys() & {"get", "post"}
        if entry[method].get("security") != []
    ]
    async with new_session() as session:

        async def status(method, url, secret):
            headers = {"Authorization": f"Bearer {secret}"}
            async with session.request(method, url, headers=headers) as response:
                return response.status

        async def reads(url):
            return await status("GET", url, watcher) == 200

        await until(lambda: reads(f"{holder.url}/metrics"))
        assert len(routes) > 12
        for method, path, homes in routes:
            if "coordinator" in homes:
                assert await status(method, club.url + path, invited.secret) == 401, path
                if method == "POST":
                    assert await status(method, club.url + path, watcher) == 403, path
            if "node" in homes:
                assert await status(method, holder.url + path, invited.secret) == 401, path
                assert await status(method, invited.url + path, watcher) == 401, path
                if path != "/metrics":
                    assert await status(method, holder.url + path, watcher) == 403, path
        for path in ("/", "/metrics", "/api/status", "/api/overview", "/api/explain?agent=a"):
            await until(lambda path=path: reads(club.url + path))
        with pytest.raises(RefusedError):
            await dial(session, club.url + CONTROL_PATH, Security(watcher))

        await club.ask("POST", "/api/revoke", name="grafana")
        assert not await reads(f"{club.url}/metrics")

        async def is_shut_out():
            return not await reads(f"{holder.url}/metrics")

        await until(is_shut_out)


async def test_peers_check_each_other_while_the_coordinator_is_down(club):
    await club.open()
    states = {name: {"state": club.folder / name} for name in "abc"}
    nodes = {
        "a": await club.join("a", 10.0, TOKEN, **states["a"]),
        "b": await club.join("b", 10.1, **states["b"]),
        "c": await club.join("c", 10.2, **states["c"]),
    }
    for node in nodes.values():
        await node.shows(estimate=approx(10.1))
    numbers = {name: member.record.node for name, member in club.coordinator.run.members.items()}
    run = club.coordinator.run.id
    await club.pause_coordinator()
    for name in "ab":
        await crash(old := nodes[name])
        nodes[name] = await club.join(name, secret=old.secret, **states[name])
        await nodes[name].shows(estimate=approx(10.1), live_links=2)

    identity = Security(nodes["c"].secret).invitation[1]
    async with new_session() as session:
        for target, claimed in (("a", "b"), ("b", "a")):
            key = nodes["c"].node.intake.driver.neighbours.key_of(numbers[target])
            url = nodes[target].url + PEER_PATH
            link = await dial(session, url, Security(nodes["c"].secret), key)
            hello = Hello(run=run, node=numbers[claimed], incarnation=9, round=0, address="a:1")
            await link.send(encode(hello))
            assert f"not proved to be {claimed}" in decode_hello(await link.receive()).reason
        # b answers where c is expected, and then where the coordinator is.
        c_key = nodes["a"].node.intake.driver.neighbours.key_of(numbers["c"])
        holders = nodes["a"].node.intake.driver.neighbours.identity()
        with pytest.raises(RefusedError, match="not the one expected"):
            await dial(session, nodes["b"].url + PEER_PATH, Security(TOKEN), c_key, holders)
        with pytest.raises(RefusedError, match="not the one expected"):
            await dial(session, nodes["b"].url + PEER_PATH, Security(nodes["c"].secret))
    assert identity.token_key == holders.token_key


async def test_the_members_certificate_cannot_pass_for_the_coordinators(club):
    use_tls(club)
    await club.open()
    invited = await club.join("a")
    with pytest.raises(RefusedError, match="mismatch"):
        await call("GET", f"{invited.url}/estimate", club.holder)


async def test_after_a_restore_a_node_works_on_until_it_is_invited_again(club):
    await club.open()
    a = await club.join("a", 10.0)
    await club.pause_coordinator()
    shutil.copytree(club.folder / "out", club.folder / "backup")
    await club.open()
    b = await club.join("b", 10.2, state=club.folder / "b")
    await a.shows(estimate=approx(10.1))
    await club.pause_coordinator()
    shutil.rmtree(club.folder / "out")
    (club.folder / "backup").rename(club.folder / "out")
    await club.open()
    await a.shows(live_links=0)
    await b.shows(samples=100)
    await crash(b)
    b = await club.join("b", state=club.folder / "b")
    await a.shows(estimate=approx(10.1))


async def test_invitations_outlast_a_restart_before_the_start_but_not_a_new_token(club):
    experiment = {"live": False, "agents": 2, "degree": 1, "rounds": 5}
    await club.open(**experiment)
    secrets = {name: await club.invite(name) for name in "ab"}

    async def restart():
        club.result.cancel()
        await asyncio.wait([club.result])
        await club.open(**experiment)

    club.holder = replace(club.holder, token="another")
    await restart()
    with pytest.raises(RefusedError, match="knows of no invitations"):
        await club.join("a", secret=secrets["a"])
    club.holder = replace(club.holder, token=TOKEN)
    await restart()
    for name, secret in secrets.items():
        club.launch(name, secret)
    assert (await club.result).status == "complete"


async def test_a_coordinator_with_no_token_invites_nobody(site):
    await site.start_coordinator()
    with pytest.raises(InputError, match="has no token"):
        await call("POST", f"{site.url}/api/invite", Security(), name="a")


async def test_dial_only_nodes_need_no_certificate_and_are_told_if_nobody_listens(club, caplog):
    use_tls(club)
    await club.open()
    club.member = replace(club.member, tls_cert=None, tls_key=None)
    a, b = await club.join("a", 10.0, dial_only=True), await club.join("b", 10.4, dial_only=True)
    assert "no neighbour that listens" in caplog.text
    assert "every node is dial-only" in (await club.ask("GET", "/api/status"))["detail"]
    await club.join("hub", secret=TOKEN)
    for node in (a, b):
        await node.shows(live_links=1)
    async with new_session() as session, session.get(a.url + PEER_PATH) as response:
        assert response.status == 401
