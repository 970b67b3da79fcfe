"""A cluster of containers, and calling Docker and Compose with a deadline."""

import contextlib
import functools
import json
import os
import secrets
import ssl
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from colme.deploy.container_entry import TOKEN_FILE
from colme.deploy.image import write_build_context
from colme.testing.cluster import STOP_SECONDS, Cluster, ClusterError, Member

COMMAND_SECONDS = 600

PARALLEL_COMMANDS = 8
BLACKHOLE = Path(__file__).with_name("blackhole.py")
PAUSE_ATTEMPTS = 10


def run(
    *command: str, folder: Path | None = None, environment: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=COMMAND_SECONDS,
        )
    except FileNotFoundError:
        raise ClusterError(f"{command[0]} is not installed, and containers need it") from None
    except subprocess.TimeoutExpired:
        raise ClusterError(f"`{' '.join(command)}` took over {COMMAND_SECONDS} s") from None
    if done.returncode != 0:
        output = (done.stdout[-2000:] + done.stderr[-2000:]).strip()
        raise ClusterError(f"`{' '.join(command)}` exited with {done.returncode}:\n{output}")
    return done


def docker(*arguments: str) -> str:
    return run("docker", *arguments).stdout.strip()


@functools.cache
def compose_command() -> tuple[str, ...]:
    for command in (("docker", "compose"), ("docker-compose",)):
        with contextlib.suppress(ClusterError):
            run(*command, "version")
            return command
    raise ClusterError("neither `docker compose` nor `docker-compose` works; install one of them")


def project_leftovers(project: str) -> list[str]:
    """The containers, networks and volumes that a Compose project still has."""
    mine = f"--filter=label=com.docker.compose.project={project}"
    return [
        *docker("ps", "--all", mine, "--format={{.Names}}").split(),
        *docker("network", "ls", mine, "--format={{.Name}}").split(),
        *docker("volume", "ls", mine, "--format={{.Name}}").split(),
    ]


@contextlib.contextmanager
def temporary_image(
    context: Path | None = None, base_image: str | None = None, extras: str = "privacy"
) -> Iterator[str]:
    """Build an image, by default of the installed colme, and remove all its stages afterwards."""
    image = f"colme-test:{secrets.token_hex(6)}"
    with contextlib.ExitStack() as cleanup:
        if context is None:
            context = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            write_build_context(context)
        options = [f"--build-arg=BASE_IMAGE={base_image}"] if base_image else []
        options.append(f"--build-arg=EXTRAS={extras}")
        # The first stage gets a name too, or the classic builder would leave it dangling.
        for tag, target in ((f"{image}-build", ["--target=build"]), (image, [])):
            docker("build", "--force-rm", f"--tag={tag}", *target, *options, str(context))
            cleanup.callback(docker, "rmi", tag)
        yield image


def pause_container(name: str) -> None:
    # On a busy machine the kernel may not freeze every thread before the engine gives up.
    for attempts_left in reversed(range(PAUSE_ATTEMPTS)):
        try:
            docker("pause", name)
        except ClusterError as error:
            if not attempts_left or "unable to freeze" not in str(error):
                raise
        else:
            return


class Container(Member):
    def __init__(self, details: dict[str, Any], started: Callable[[], None]) -> None:
        self.id: str = details["Id"]
        labels = details["Config"]["Labels"]
        self.name = "-".join(
            labels[f"com.docker.compose.{key}"] for key in ("service", "container-number")
        )
        self._started = started

    def inspect(self) -> dict[str, Any]:
        """What `docker inspect` says of it now."""
        details: dict[str, Any] = json.loads(docker("inspect", self.id))[0]
        return details

    def kill(self) -> None:
        docker("kill", self.id)
        docker("wait", self.id)

    def stop(self) -> int:
        docker("stop", "-t", f"{STOP_SECONDS:.0f}", self.id)
        return int(docker("wait", self.id))

    def start(self) -> None:
        docker("start", self.id)
        self._started()

    def pause(self) -> None:
        pause_container(self.id)

    def resume(self) -> None:
        docker("unpause", self.id)

    def exit_status(self) -> int | None:
        state = self.inspect()["State"]
        return None if state["Running"] else int(state["ExitCode"])

    def logs(self) -> str:
        printed = run("docker", "logs", self.id)
        return printed.stdout + printed.stderr


class ContainerCluster(Cluster):
    """The Compose project in `folder`, with `variables` set for it."""

    coordinator: Container
    nodes: list[Container]
    _poll_seconds = 0.25  # A look may start the docker command.

    def __init__(self, folder: Path, variables: Mapping[str, str], timeout: float) -> None:
        super().__init__(timeout)
        self.folder = folder
        self.project = f"colme-test-{secrets.token_hex(4)}"
        self.network = f"{self.project}_default"
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith(("COLME_", "COMPOSE_"))
        }
        self._environment = {
            **inherited,
            "COMPOSE_HTTP_TIMEOUT": "300",
            "COLME_PORT": "0",
            **variables,
        }
        self._url = ""
        self._losing: dict[Container, set[str]] = {}

    @property
    def url(self) -> str:
        if not self._url:
            scheme = "https" if self.tls else "http"
            self._url = f"{scheme}://{docker('port', self.coordinator.id, '7400/tcp')}"
        return self._url

    @property
    def out(self) -> Path:
        results = self.folder / "results"
        return max(results.iterdir(), default=results)

    def compose(self, *arguments: str) -> str:
        """Run a Compose command on this project."""
        command = (*compose_command(), "--project-name", self.project, *arguments)
        return run(*command, folder=self.folder, environment=self._environment).stdout

    def start(self) -> None:
        try:
            self.compose("up", "--detach")
        except ClusterError as error:
            raise ClusterError(f"{error}\n{self.compose('logs', '--tail=15')}") from None
        self._url = ""
        self.nodes = []
        listed = json.loads(docker("inspect", *self.compose("ps", "--all", "--quiet").split()))
        for details in sorted(listed, key=lambda details: (len(details["Name"]), details["Name"])):
            member = Container(details, self._member_started)
            if details["Config"]["Labels"]["com.docker.compose.service"] == "coordinator":
                self.coordinator = member
            else:
                self.nodes.append(member)
        self.token = self._read(str(TOKEN_FILE)).strip()
        variables = dict(
            v.split("=", 1) for v in self.coordinator.inspect()["Config"]["Env"] if "=" in v
        )
        if variables.get("COLME_TLS_CERT"):
            authority = variables.get("COLME_TLS_CA")
            self.tls = ssl.create_default_context(cadata=authority and self._read(authority))
            # A user's own certificate need not name the published address.
            self.tls.check_hostname = False

    def _read(self, path: str) -> str:
        """A file of the coordinator's container, which may have ended."""
        with tempfile.TemporaryDirectory() as scratch:
            docker("cp", f"{self.coordinator.id}:{path}", f"{scratch}/copy")
            return Path(scratch, "copy").read_text()

    def close(self) -> None:
        mine = f"--filter=label=com.docker.compose.project={self.project}"
        members = docker("ps", "--all", mine, "--format={{.Names}}").split()
        attached = docker("ps", f"--filter=network={self.network}", "--format={{.Names}}").split()
        strangers = sorted(set(attached) - set(members))
        for stranger in strangers:
            docker("network", "disconnect", "--force", self.network, stranger)
        for paused in docker("ps", "--quiet", mine, "--filter=status=paused").split():
            docker("unpause", paused)
        self.compose("down", "--volumes", "--remove-orphans", "--timeout", "0")
        if leaked := strangers + project_leftovers(self.project):
            raise ClusterError(f"left behind in Docker: {', '.join(leaked)}")

    def _member_started(self) -> None:
        """It has a new network stack, and perhaps another address and published port."""
        self._url = ""
        if self._apart:
            self._apply_partitions()

    def _apply_partitions(self) -> None:
        members = [self.coordinator, *self.nodes]
        listed = json.loads(docker("inspect", *(member.id for member in members)))
        addresses = {
            member: details["NetworkSettings"]["Networks"][self.network]["IPAddress"]
            for member, details in zip(members, listed, strict=True)
            if details["State"]["Running"]
        }

        def apply(member: Container) -> None:
            lost = {addresses[other] for other in addresses if {member, other} in self._apart}
            if lost or self._losing.get(member):
                sidecar = ["--rm", f"--network=container:{member.id}", "--no-healthcheck"]
                rights = ["--user=0", "--cap-drop=ALL", "--cap-add=NET_ADMIN"]
                program = ["--entrypoint=python", listed[0]["Image"], "-c", BLACKHOLE.read_text()]
                docker("run", *sidecar, *rights, *program, *lost)
                self._losing[member] = lost

        with ThreadPoolExecutor(PARALLEL_COMMANDS) as pool:
            list(pool.map(apply, addresses))
