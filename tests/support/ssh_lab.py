"""Three machines with sshd behind a jump host, and the home folder of someone who uses them."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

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
