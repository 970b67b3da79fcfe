"""The SSH client, against small servers on loopback."""

import asyncio
import contextlib
import shutil
import socket
import sys

import pytest

from colme.deploy.ssh import connect
from colme.deploy.ssh.hosts import Login
from colme.protocol.errors import ColmeError, InputError
from support.ssh_lab import ssh_server

asyncssh = connect.asyncssh

RELAY = """
import os, select, socket, sys
far = socket.create_connection((sys.argv[1], int(sys.argv[2]))).detach()
while data := os.read(source := select.select([0, far], [], [])[0][0], 65536):
    os.write(1 if source else far, data)
"""


class Jump(asyncssh.SSHServer):
    def connection_requested(self, dest_host, dest_port, orig_host, orig_port):
        return dest_host == "127.0.0.1"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    (tmp_path / ".ssh").mkdir()
    return tmp_path / ".ssh"


@pytest.fixture
async def port(folder):
    async with ssh_server(folder / "lab_key", server_factory=Jump) as (port, known):
        (folder / "known_hosts").write_text(f"a-damaged-line\n{known}")
        yield port


@pytest.fixture
def reach(folder, port):
    async def reach(config, *names):
        (folder / "config").write_text(
            f"{config}\nHost *\nHostName 127.0.0.1\nPort {port}\nUser ada\n"
            "IdentityFile ~/.ssh/missing\nHost * !keyless\nIdentityFile ~/.ssh/lab_key\n"
        )
        connector = connect.Connector(folder / "config")
        try:
            connections = await asyncio.gather(*(connector.connect(Login(n)) for n in names))
            return [connection.get_extra_info("username") for connection in connections]
        finally:
            await connector.close()

    return reach


async def test_aliases_users_keys_and_chains_of_jump_hosts(reach):
    config = "Host a\nUser bob\nProxyJump gate\nHost b\nProxyJump a,eve@gate"
    assert await reach(config, "a", "b", "c") == ["bob", "ada", "ada"]


@pytest.mark.parametrize("files", ["~/.ssh/missing", "/dev/null", "none"])
async def test_no_setting_turns_host_key_checks_off(reach, files):
    with pytest.raises(ColmeError, match=r"host key is not in known_hosts.*`ssh a`"):
        await reach(f"UserKnownHostsFile {files}\nStrictHostKeyChecking no", "a")


async def test_a_changed_host_key(reach, folder, port):
    other = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {other}")
    with pytest.raises(ColmeError, match="or has changed"):
        await reach("", "a")


async def test_the_jump_host_is_blamed_for_its_own_failure(reach):
    with pytest.raises(ColmeError, match="its jump host keyless: permission denied"):
        await reach("Host a\nProxyJump keyless", "a")


async def test_jump_hosts_in_a_circle(reach):
    with pytest.raises(ColmeError, match="circle"):
        await reach("ProxyJump gate", "a")


@pytest.mark.parametrize(
    ("listens", "reason"), [(False, "Connection refused"), (True, "no answer within 1 seconds")]
)
async def test_a_port_with_no_sshd(reach, listens, reason):
    with contextlib.closing(socket.socket()) as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        with pytest.raises(ColmeError, match=reason):
            await reach(f"Port {silent.getsockname()[1]}\nConnectTimeout 1", "a")


async def test_a_mistake_in_the_ssh_configuration(reach):
    with pytest.raises(InputError, match="config line 1"):
        await reach("Port twenty-two", "a")


@pytest.mark.skipif(not shutil.which("ssh"), reason="OpenSSH resolves these")
@pytest.mark.parametrize(
    "config",
    [
        "Host a\nUser bob # Bob's own",
        "Host a\nUser bob\nConnectTimeout 1m\nServerAliveInterval 30s",
        "Host a\nUser bob\nPubkeyAuthentication unbound\nRekeyLimit 1G 1h",
        "Host a\nUser bob\nIdentityFile ~/.ssh/%k_key\nIdentityAgent SSH_AUTH_SOCK",
        "Host a\nUser bob\nProxyCommand env A=b $RELAY %h %p 2>/dev/null",
        "Host a\nUser bob\nUserKnownHostsFile ${HOME}/.ssh/known_hosts",
        'Match originalhost a exec "test %n = a"\nUser bob',
    ],
)
async def test_what_only_openssh_understands(reach, folder, monkeypatch, config):
    (folder / "relay.py").write_text(RELAY)
    monkeypatch.setenv("SHELL", "/bin/sh")
    monkeypatch.setenv("RELAY", f"{sys.executable} {folder / 'relay.py'}")
    assert await reach(config, "a") == ["bob"]


async def test_a_machine_with_no_openssh(reach, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert await reach("Host a\nUser bob\nProxyJump gate", "a") == ["bob"]


async def test_a_variable_in_the_name_of_a_key(reach):
    assert await reach("Host keyless\nIdentityFile ${HOME}/.ssh/lab_key", "keyless") == ["ada"]
