"""An experiment on the machines of the allocation that this process is in."""

import asyncio
import contextlib
import logging
import os
import socket
import sys

from colme.coordinator.experiment.job import Job
from colme.deploy.credentials import Credentials
from colme.deploy.remote import supervisor
from colme.deploy.remote.fleet import Fleet, HostPlan, check_job, unless_interrupted
from colme.deploy.remote.host import Host, on_each
from colme.deploy.slurm.submission import ask, require
from colme.deploy.watching import Watch
from colme.net.address import Address
from colme.protocol.errors import InputError
from colme.results.result import Result

log = logging.getLogger(__name__)

EXIT_SECONDS = 0.5


async def run_in_allocation(job: Job, credentials: Credentials, watch: Watch | None) -> Result:
    check_job(job)
    if not (listed := os.environ.get("SLURM_JOB_NODELIST")):
        raise InputError("--here needs an allocation; use it under salloc or sbatch, or drop it")
    names = ask("scontrol", "show", "hostnames", listed).split()
    fleet = Fleet(job, credentials)
    steps: list[asyncio.subprocess.Process] = []

    async def visit(name: str) -> HostPlan:
        steps.append(step := await _start_supervisor(name))
        assert step.stdin and step.stdout
        host = Host(name, step.stdin, step.stdout)

        async def way_back(port: int) -> Address:
            return Address(host.facts.launcher or socket.gethostname(), port)

        return await fleet.add(HostPlan(host, way_back))

    async def check() -> None:
        log.info("checking %d host(s)", len(names))
        await fleet.check(await on_each("cannot be used", [(n, visit(n)) for n in names]))

    try:
        await unless_interrupted(check())
        return await fleet.run(Address("0.0.0.0"), watch)
    finally:
        await fleet.leave()
        await asyncio.gather(*map(_end, steps))


async def _start_supervisor(name: str) -> asyncio.subprocess.Process:
    """A step for each machine, so that losing one does not end the others."""
    return await asyncio.create_subprocess_exec(
        *(require("srun"), f"--nodelist={name}", "--nodes=1", "--ntasks=1", "--whole", "--overlap"),
        *("--job-name=colme", "--export=ALL", "--mpi=none", "--quiet"),
        *(sys.executable, "-I", supervisor.__file__),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,
    )


async def _end(step: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(step.wait(), EXIT_SECONDS)
    with contextlib.suppress(ProcessLookupError):
        step.kill()
    await step.wait()
