"""Containers that stand for lab machines: Debian with Python, no pip and no internet."""

import contextlib
import re
import secrets
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from support import images

USER = "ada"
PACKAGES = ["openssh-server", "procps", "munge", "slurmctld", "slurmd", "slurm-client"]

_INSTALL = "apt-get install --yes --no-install-recommends"
_DOCKERFILE = """
FROM {base}
COPY debs /debs
RUN export DEBIAN_FRONTEND=noninteractive && {install} && rm -rf /debs /etc/ssh/ssh_host_* \\
 && useradd --create-home --password '*' --shell /bin/bash {user} && mkdir -p /run/sshd
"""


def run(*command, stdin=None, check=True):
    words = [str(word) for word in command]
    done = subprocess.run(words, input=stdin or "", capture_output=True, text=True, timeout=600)
    if check and done.returncode != 0:
        raise RuntimeError(f"{words} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done


def eventually(condition, what, seconds=120):
    """Return the first true value of `condition()`."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < seconds, f"gave up waiting for {what}"
        time.sleep(min(0.01 + waited / 20, 0.2))
    return value


class Machine:
    def __init__(self, container):
        self.container = container

    def shell(self, script, *, user="root", stdin=None, check=True):
        command = ["docker", "exec", "--interactive", "--user", user, self.container]
        return run(*command, "sh", "-c", script, stdin=stdin, check=check)

    def write(self, path, text, *, user="root"):
        self.shell(f'mkdir -p "$(dirname {path})" && cat > {path}', user=user, stdin=text)

    def python_processes(self):
        """The user's Python processes, as lines of pid and arguments."""
        listing = self.shell(f"ps -ww -u {USER} -o pid=,args=", check=False).stdout
        return [line.strip() for line in listing.splitlines() if "python" in line]

    def files(self):
        """What the user owns near the top of each folder that they can write."""
        search = "find /home /tmp /var/tmp /dev/shm -maxdepth 2"
        return set(self.shell(f"{search} -ignore_readdir_race -user {USER}").stdout.splitlines())


class Site(contextlib.ExitStack):
    """Makes networks, volumes and machines, and removes them all on exit."""

    def __init__(self):
        super().__init__()
        self.prefix = f"colme-lab-{secrets.token_hex(4)}"

    def image(self):
        with self._context(PACKAGES) as (context, base, install):
            dockerfile = _DOCKERFILE.format(base=base, install=install, user=USER)
            return self._build(context, dockerfile)

    def image_like(self, dockerfile):
        """That of a Dockerfile with one line of `apt-get update && apt-get install`."""
        step = re.search(rf"apt-get update && {_INSTALL} ([\w -]+\w)", dockerfile)
        with self._context(step[1].split()) as (context, base, install):
            text = dockerfile.replace(step[0], install).replace(
                "\nRUN ", "\nCOPY debs /debs\nRUN ", 1
            )
            return self._build(context, text, f"--build-arg=BASE_IMAGE={base}")

    @contextlib.contextmanager
    def _context(self, packages):
        base = images.base_image()
        with tempfile.TemporaryDirectory() as context:
            debs = Path(context, "debs")
            (debs / "partial").mkdir(parents=True)
            if base == images.LOCAL_IMAGE:  # No registry answers, so neither may a mirror.
                _download_packages(base, debs, packages)
                yield context, base, f"{_INSTALL} /debs/*.deb"
            else:
                yield context, base, f"apt-get update && {_INSTALL} {' '.join(packages)}"

    def _build(self, context, dockerfile, *flags):
        Path(context, "Dockerfile").write_text(dockerfile)
        run("docker", "build", "--force-rm", "--tag", self.prefix, *flags, context)
        self.callback(run, "docker", "image", "rm", self.prefix)
        return self.prefix

    def network(self, name, *flags):
        run("docker", "network", "create", *flags, f"{self.prefix}-{name}")
        self.callback(run, "docker", "network", "rm", f"{self.prefix}-{name}")
        return f"{self.prefix}-{name}"

    def volume(self, name):
        run("docker", "volume", "create", f"{self.prefix}-{name}")
        self.callback(run, "docker", "volume", "rm", f"{self.prefix}-{name}")
        return f"{self.prefix}-{name}"

    def machine(self, name, image, network, *flags):
        container = f"{self.prefix}-{name}"
        self.callback(run, "docker", "rm", "--force", "--volumes", container, check=False)
        identity = ["--name", container, "--hostname", name]
        attachment = ["--network", network, "--network-alias", name]
        # Installing thousands of files is far quicker on volumes than on some engines' layers.
        command = ["--volume=/home", "--volume=/var/tmp", image, "sleep", "infinity"]
        run("docker", "run", "--detach", "--init", *identity, *attachment, *flags, *command)
        return Machine(container)


def _download_packages(base, folder, packages):
    """Have this machine's apt fetch what `base` lacks."""
    status = folder.with_name("status")
    listing = run("docker", "run", "--rm", "--network=none", base, "cat", "/var/lib/dpkg/status")
    status.write_text(listing.stdout)
    lists = folder.with_name("lists")
    (lists / "partial").mkdir(parents=True)
    options = [
        f"--option=Dir::State::status={status}",
        f"--option=Dir::State::lists={lists}",
        f"--option=Dir::Cache::archives={folder}",
        "--option=Debug::NoLocking=true",
    ]
    run("apt-get", *options, "update", check=False)
    run(*_INSTALL.split(), *options, "--download-only", *packages)
    shutil.rmtree(lists)
