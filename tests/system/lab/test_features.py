"""Each launcher carries the features to real nodes. SSH and Slurm are stand-ins on loopback."""

import asyncio
import os
import sys

import pytest

from colme.deploy.ssh.connect import asyncssh
from support.pairs import assert_learnt, flags_for
from support.secured import COLME

pytestmark = [pytest.mark.system, pytest.mark.timeout(600)]

SLURM = {
    "scontrol": "echo here",
    "srun": 'while [ "${1#--}" != "$1" ]; do shift; done; exec "$@"',
}


class Forwarding(asyncssh.SSHServer):
    def server_requested(self, listen_host, listen_port):
        return listen_host == "127.0.0.1"


async def run_in_shell(session):
    pipe, bare = asyncio.subprocess.PIPE, {"PATH": os.environ["PATH"]}
    shell = await asyncio.create_subprocess_shell(
        session.command, stdin=pipe, stdout=pipe, stderr=pipe, env=bare
    )
    await session.redirect(shell.stdin, shell.stdout, shell.stderr)
    status = await shell.wait()
    await session.stdout.drain()
    session.exit(status)


@pytest.fixture
async def hosts(tmp_path):
    """One host, whose Python has no colme and no libraries but those that are sent."""
    host_key, user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    user_key.write_private_key(tmp_path / "key")
    allowed = asyncssh.import_authorized_keys(user_key.export_public_key().decode())
    async with asyncssh.listen(
        "127.0.0.1",
        0,
        server_factory=Forwarding,
        server_host_keys=host_key,
        authorized_client_keys=allowed,
        process_factory=run_in_shell,
        encoding=None,
    ) as server:
        port = server.get_port()
        (tmp_path / "known").write_bytes(
            b"[127.0.0.1]:%d %b" % (port, host_key.export_public_key())
        )
        (tmp_path / "config").write_text(
            f"IdentityFile {tmp_path}/key\nIdentityAgent none\n"
            f"UserKnownHostsFile {tmp_path}/known\n"
        )
        (tmp_path / "hosts.toml").write_text(
            f'hosts = ["127.0.0.1:{port}"]\nssh_config = "config"\ndirectory = "{tmp_path}/far"\n'
            f'python = "{os.path.realpath(sys.executable)}"\n'
        )
        yield


@pytest.mark.parametrize(
    "words", ["run", "deploy ssh hosts.toml --keep-install", "deploy slurm --here"]
)
async def test_features_reach_the_nodes(words, hosts, commands, tmp_path):
    for name, script in SLURM.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    variables = {"SLURM_JOB_NODELIST": "here", "SLURM_LAUNCH_NODE_IPADDR": "127.0.0.1"}
    variables["PATH"] = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    private = {"privacy"} if words == "run" else set()
    for features in ({"metrics", "robust", *private}, {"models"}):
        flags = [*flags_for(features, tmp_path), "--nodes=2", "--out=out", "--overwrite"]
        await asyncio.to_thread(commands.start(*COLME, *words.split(), *flags, **variables).finish)
        assert_learnt(tmp_path / "out", features)
