"""Running colme's commands beside a benchmark."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

import psutil

# The caller's settings stay out, and bytecode is cached as it is for a user.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("COLME_", "PYTHONDONT"))
}


@contextlib.contextmanager
def started(*words: str) -> Iterator[psutil.Popen]:
    """`colme WORDS`, killed at the end if it still runs."""
    command = [sys.executable, "-P", "-m", "colme", *words]
    with psutil.Popen(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()
