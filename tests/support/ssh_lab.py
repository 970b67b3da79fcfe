"""Three machines with sshd behind a jump host, their user's home, and a stand-in on loopback."""

import asyncio
import contextlib
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from colme.deploy.ssh.connect import asyncssh
from support.machines import USER, Machine, eventually, run

HOSTS = ("lab1", "lab2", "lab3")

_REMOVE_INSTALLERS = (
    "find /usr -depth -type d '(' -name pip -o -name ensurepip -o -name venv ')' "
    "-exec rm -r {} + && rm -f /usr/bin/pip* /usr/local/bin/pip*"
)
_SSH_CONFIG = """
Host gate
    HostName 127.0.0.1
    Port {port}
Host lab* !gate
    ProxyJump gate
Host *
    User {user}
    IdentityFile ~/.ssh/a_key_kept_on_another_laptop
"""


@dataclass
class Lab:
    hosts: dict[str, Machine]
    network: str
    home: Path
    environment: dict[str, str]


def build(site, image):
    """Only the gate can be reached, and only the SSH agent holds the user's key."""
    # A short path, since the agent's socket lives here.
    home = Path(site.enter_context(tempfile.TemporaryDirectory(prefix="colme-")))
    folder = home / ".ssh"
    folder.mkdir()
    environment = {"HOME": str(home), "SSH_AUTH_SOCK": str(home / "agent")}
    public_key = _start_agent(site, environment)

    inside = site.network("inside", "--internal")
    gate = site.machine("gate", image, site.network("outside"), "--publish", "127.0.0.1::22")
    run("docker", "network", "connect", inside, gate.container)
    port = run("docker", "port", gate.container, "22").stdout.strip().rpartition(":")[2]
    hosts = {name: site.machine(name, image, inside) for name in HOSTS}

    known = {f"[127.0.0.1]:{port}": gate, **hosts}
    lines = [f"{name} {_start_sshd(machine, public_key)}" for name, machine in known.items()]
    (folder / "known_hosts").write_text("".join(lines))
    (folder / "config").write_text(_SSH_CONFIG.format(port=port, user=USER))
    run("ssh-keygen", "-H", "-f", folder / "known_hosts")
    return Lab(hosts, inside, home, environment)


def _start_agent(site, environment):
    socket, key = Path(environment["SSH_AUTH_SOCK"]), Path(environment["HOME"], "key")
    agent = subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL)
    site.callback(agent.wait)
    site.callback(agent.terminate)
    eventually(socket.exists, "the SSH agent")
    run("ssh-keygen", "-t", "ed25519", "-N", "", "-f", key)
    subprocess.run(["ssh-add", "-q", key], env=os.environ | environment, check=True)
    key.unlink()
    return key.with_suffix(".pub").read_text()


def _start_sshd(machine, public_key):
    machine.write(f"/home/{USER}/.ssh/authorized_keys", public_key, user=USER)
    # Many people's shells greet even when nobody is there.
    machine.write(f"/home/{USER}/.bashrc", "echo Welcome; printf 'no newline'\n", user=USER)
    key = "/etc/ssh/ssh_host_ed25519_key"
    machine.shell(_REMOVE_INSTALLERS)
    machine.shell(f"ssh-keygen -q -t ed25519 -N '' -f {key} && /usr/sbin/sshd -h {key}")
    return machine.shell(f"cat {key}.pub").stdout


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


@contextlib.asynccontextmanager
async def ssh_server(key_file, **options):
    """On loopback, for a new key that it writes. Gives its port and its line of known_hosts."""
    host_key, user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    user_key.write_private_key(key_file)
    allowed = asyncssh.import_authorized_keys(user_key.export_public_key().decode())
    async with asyncssh.listen(
        "127.0.0.1", 0, server_host_keys=host_key, authorized_client_keys=allowed, **options
    ) as server:
        port = server.get_port()
        yield port, f"[127.0.0.1]:{port} {host_key.export_public_key().decode()}"


@contextlib.asynccontextmanager
async def loopback_host(folder):
    """One host, whose Python has no colme and no libraries but those that are sent."""
    async with ssh_server(
        folder / "key", server_factory=Forwarding, process_factory=run_in_shell, encoding=None
    ) as (port, known):
        (folder / "known").write_text(known)
        (folder / "config").write_text(
            f"IdentityFile {folder}/key\nIdentityAgent none\nUserKnownHostsFile {folder}/known\n"
        )
        (folder / "hosts.toml").write_text(
            f'hosts = ["127.0.0.1:{port}"]\nssh_config = "config"\ndirectory = "{folder}/far"\n'
            f'state_directory = "{folder}/far-state"\n'
            f'python = "{os.path.realpath(sys.executable)}"\n'
        )
        yield
