"""How much memory there is, and what a process asks of the system. The API never asks."""

import contextlib
import ctypes
import gc
import os
import resource
import signal
import sys
from pathlib import Path

from colme.protocol import limits

MOST_OPEN_FILES = 65_536
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
PR_SET_PDEATHSIG = 1

GIB = 2**30
CONTAINER_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


def prepare_process(*, is_frugal: bool = False) -> None:
    """A frugal one hands memory back as soon as a burst of work is over."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MOST_OPEN_FILES)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    # Each round frees and asks for the same large arrays. Left alone, glibc hands them back to
    # the kernel, and faulting them in again costs more than the arithmetic.
    with contextlib.suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 * (limits.KIB if is_frugal else limits.MIB))
        mallopt(M_TRIM_THRESHOLD, 256 * (limits.KIB if is_frugal else limits.MIB))
    # What was imported stays, so the collector need not look at it again.
    gc.freeze()


def die_with_parent() -> None:
    """Reaches even a process that is stopped, or too busy to see its input close."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def machine_bytes() -> int:
    """The machine's memory, or the limit of this container or process."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    sizes += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for path in CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            sizes.append(int(path.read_text()))
    return min(size for size in sizes if size != resource.RLIM_INFINITY)
