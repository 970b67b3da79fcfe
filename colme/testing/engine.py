"""Calling Docker and Compose, with a deadline."""

import contextlib
import functools
import secrets
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from colme.deploy.image import write_build_context
from colme.testing.cluster import ClusterError

COMMAND_SECONDS = 600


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
def temporary_image(context: Path | None = None, base_image: str | None = None) -> Iterator[str]:
    """Build an image, by default of the installed colme, and remove all its stages afterwards."""
    image = f"colme-test:{secrets.token_hex(6)}"
    with contextlib.ExitStack() as cleanup:
        if context is None:
            context = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            write_build_context(context)
        options = [f"--build-arg=BASE_IMAGE={base_image}"] if base_image else []
        # The first stage gets a name too, or the classic builder would leave it dangling.
        for tag, target in ((f"{image}-build", ["--target=build"]), (image, [])):
            docker("build", "--force-rm", f"--tag={tag}", *target, *options, str(context))
            cleanup.callback(docker, "rmi", tag)
        yield image
