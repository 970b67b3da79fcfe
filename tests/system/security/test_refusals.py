"""Settings that would leave a cluster open are refused, and TLS never gives way."""

import asyncio
import contextlib
import re
import select
import socket

import pytest
from click.testing import CliRunner

from colme.cli.main import colme
from colme.deploy.credentials import Credentials
from colme.net.security import Security
from colme.protocol.errors import ColmeError, InputError, RefusedError
from support.asking import call
from support.commands import Commands
from support.machines import eventually
from support.secured import COLME, TOKEN, start_coordinator, tls_variables, url_of


@pytest.mark.parametrize("command", ["coordinator", "node"])
def test_listening_beyond_loopback_needs_a_token(commands, tmp_path, command):
    output = commands.start(*COLME, command, "--listen=0.0.0.0:0").finish(2)
    assert "COLME_TOKEN" in output
    assert "--insecure" in output
    assert "colme certs" in output
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["status", "invite a", "node"])
def test_no_secret_leaves_the_machine_in_the_clear(commands, command):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # The system reads this as loopback, while colme takes it for a name that may lead anywhere.
        at = f"--coordinator=127.1:{listener.getsockname()[1]}"
        output = commands.start(*COLME, *command.split(), at, COLME_TOKEN=TOKEN).finish(2)
        assert re.search("no TLS.*colme certs.*--insecure", output)
        assert not select.select([listener], [], [], 0)[0]


def test_insecure_allows_it(commands):
    url = url_of(start_coordinator(commands, "--listen=0.0.0.0:0", "--insecure"))
    assert asyncio.run(call("GET", f"{url}/api/status", Security()))["state"] == "waiting"


@pytest.mark.parametrize("command", ["run", "coordinator", "node", "status", "deploy ssh"])
def test_the_token_is_never_an_argument(command):
    answer = CliRunner().invoke(colme, [*command.split(), "--token=secret"])
    assert answer.exit_code == 2
    assert "--token-file" in answer.output


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    with Commands(folder) as commands:
        yield url_of(start_coordinator(commands, **tls_variables(folder))), folder


async def test_tls_needs_the_right_authority_and_name(secured, tmp_path):
    url, folder = secured
    tls_variables(tmp_path)

    async def state(**trust):
        return (await call("GET", f"{url}/api/status", Security(TOKEN, **trust)))["state"]

    assert await state(tls_ca=folder / "ca.pem") == "waiting"
    assert await state(tls_ca=folder / "ca.pem", tls_name="colme") == "waiting"
    for trust in (
        {},
        {"tls_ca": tmp_path / "ca.pem"},
        {"tls_ca": folder / "ca.pem", "tls_name": "x"},
    ):
        with pytest.raises(RefusedError, match="certificate verify failed"):
            await state(**trust)


async def test_a_tls_port_speaks_no_plain_text(secured):
    with pytest.raises(ColmeError, match="cannot reach"):
        await call("GET", secured[0].replace("https:", "http:") + "/healthz", Security())


def test_a_node_of_a_tls_run_does_not_listen_in_plain_text(secured, commands):
    url, folder = secured
    flags = (f"--coordinator={url}", f"--tls-ca={folder / 'ca.pem'}")
    assert "--tls-cert" in commands.start(*COLME, "node", *flags, COLME_TOKEN=TOKEN).finish(2)


def test_a_certificate_that_cannot_be_read_stops_the_coordinator(commands):
    command = start_coordinator(commands, "--tls-cert=gone.pem", "--tls-key=gone.key")
    assert "gone.pem" in command.finish(2)


def test_launchers_make_new_secrets_for_each_run():
    first, second = (Credentials.for_run(Security(), tls=True) for _ in range(2))
    assert len(first.token) >= 32
    assert all(first.files[name] != second.files[name] for name in first.files)
    assert first.token not in repr(first)
    assert "PRIVATE" not in repr(first)


def test_launchers_hand_out_the_users_certificate_or_refuse(secured):
    _, folder = secured
    files = (folder / "cert.pem", folder / "key.pem", folder / "ca.pem")
    given = Credentials.for_run(Security("mine", *files, "colme"), tls=True)
    assert given.files == {"token": b"mine\n"} | {path.name: path.read_bytes() for path in files}
    with pytest.raises(InputError, match="--tls-name"):
        Credentials.for_run(Security(None, *files), tls=True)
    with pytest.raises(InputError, match="--no-tls contradicts"):
        Credentials.for_run(Security(None, *files, "colme"), tls=False)
    with pytest.raises(InputError, match="--tls-cert"):
        Credentials.for_run(Security(tls_ca=files[2]), tls=True)


@pytest.mark.system
def test_a_node_that_has_joined_outlasts_a_wrong_certificate(commands, tmp_path):
    ours, theirs = tls_variables(tmp_path / "ours"), tls_variables(tmp_path / "theirs")
    first = start_coordinator(commands, "--live", **ours)
    url = url_of(first)
    node = commands.start(*COLME, "node", f"--coordinator={url}", "--name=a", **ours)
    node.wait_for("started with")
    same_port = ("--live", f"--listen={url.removeprefix('https://')}")
    first.process.kill()
    first.process.wait()
    wrong = start_coordinator(commands, *same_port, **theirs)
    node.wait_for("certificate verify failed.*trying again")
    wrong.process.kill()
    wrong.process.wait()
    start_coordinator(commands, *same_port, **ours)
    security = Security(TOKEN, tls_ca=ours["COLME_TLS_CA"])

    def connected():
        with contextlib.suppress(ColmeError):
            return asyncio.run(call("GET", f"{url}/api/status", security))["agents"]

    eventually(connected, "the node's return")
