"""A live coordinator and its nodes on real sockets, inside the test's event loop."""

import asyncio
import contextlib
import errno
import inspect
import json
import os
import secrets
import socket
import sys

import aiohttp
import pytest

from colme.coordinator.service import Coordinator
from colme.deploy.prepare import prepare
from colme.net.address import Address
from colme.net.security import Security
from colme.node.runtime import Node
from colme.protocol.errors import RefusedError
from colme.settings.experiment import Experiment
from colme.settings.process import NodeOptions, StreamOptions

PATIENCE_SECONDS = 30
LIVE = {"live": True, "agents": 4, "interval": 0.02, "drift": False}
MOST_CLAIMS = 64
_claims = []


async def until(condition):
    """Return the first true value of `condition()`, which may be awaitable."""
    async with asyncio.timeout(PATIENCE_SECONDS):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.02)


def free_port():
    """Below those that the kernel hands out. Its UDP twin is held, to keep other tests off it."""
    while len(_claims) >= MOST_CLAIMS:
        _claims.pop(0).close()
    while True:
        address = "127.0.0.1", 20_000 + secrets.randbelow(10_000)
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(address)
            with socket.socket() as probe:
                probe.bind(address)
        except OSError as error:
            claim.close()
            if error.errno != errno.EADDRINUSE:
                raise
        else:
            _claims.append(claim)
            return address[1]


def clean_environment(**variables):
    return {k: v for k, v in os.environ.items() if not k.startswith("COLME_")} | variables


class Client:
    """A node, as a sensor sees it."""

    def __init__(self, session, url):
        self._session, self.url = session, url

    async def post(self, samples, key=None, **query):
        body = samples if isinstance(samples, bytes) else json.dumps(samples)
        headers = {"Idempotency-Key": key} if key else {}
        url = f"{self.url}/samples"
        async with self._session.post(url, data=body, params=query, headers=headers) as response:
            return response.status, await response.json()

    async def get(self, **query):
        async with self._session.get(f"{self.url}/estimate", params=query) as response:
            return await response.json()

    async def predict(self, question, **query):
        async with self._session.post(f"{self.url}/predict", json=question, params=query) as got:
            return await got.json()

    async def shows(self, query=None, **expected):
        """Wait until GET /estimate has these values."""
        seen = {}

        async def matches():
            with contextlib.suppress(aiohttp.ClientError):
                seen.update(await self.get(**query or {}))
            return all(seen.get(key, ...) == value for key, value in expected.items())

        try:
            await until(matches)
        except TimeoutError:
            raise AssertionError(f"expected {expected}, and last saw {seen}") from None
        return seen


class Site:
    def __init__(self, folder, session, stack):
        self.folder = folder
        self.address = Address("127.0.0.1", free_port())
        self.url = f"http://{self.address}"
        self._session, self._stack = session, stack

    def _spawn(self, coroutine):
        task = asyncio.create_task(coroutine)

        async def end():
            task.cancel()
            await asyncio.wait([task])
            # A refusal is the test's to check; anything else is a bug.
            with contextlib.suppress(asyncio.CancelledError, RefusedError):
                task.result()

        self._stack.push_async_callback(end)
        return task

    async def start_coordinator(self, security=None, **settings):
        job = prepare(Experiment(**LIVE | settings, out=self.folder / "out", no_report=True))
        self.coordinator, security = None, security or Security()

        async def serve():
            serving = Coordinator.serving(job, self.address, security, standalone=True)
            async with serving as self.coordinator:
                return await self.coordinator.finish()

        self.result = self._spawn(serve())
        await until(lambda: self.coordinator or (self.result.done() and self.result.result()))

    async def pause_coordinator(self):
        self.coordinator.pause()
        return await self.result

    async def start_node(self, name, streams=None, **options):
        node = Node(NodeOptions(coordinator=self.url, name=name, **options), Security())
        node.add_input(streams := StreamOptions(**streams or {}))
        if streams.outputs:
            node.add_output(streams)
        task = self._spawn(node.run())
        await until(lambda: node.milestones.settled.is_set() or (task.done() and task.result()))
        client = Client(self._session, f"http://{node.address}")
        client.node, client.task = node, task
        return client

    async def start_process(self, name, *flags, variables=None, **pipes):
        """`colme node`, with its log in a file."""
        port, log = free_port(), self.folder / f"{name}.log"
        words = ["--coordinator", self.url, "--name", name, "--listen", port, *flags]
        with log.open("ab") as errors:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "colme", "node", *map(str, words)),
                **{"stdin": asyncio.subprocess.DEVNULL, "stdout": errors} | pipes,
                stderr=errors,
                cwd=self.folder,
                env=clean_environment(**variables or {}),
            )
        client = Client(self._session, f"http://127.0.0.1:{port}")
        client.process, client.log = process, log
        self._stack.push_async_callback(kill, client)
        return client


async def kill(client):
    with contextlib.suppress(ProcessLookupError):
        client.process.kill()
    await client.process.wait()


async def crash(client):
    """End a node of this process with no goodbye and no last save."""
    client.task.cancel()
    await asyncio.wait([client.task])


@pytest.fixture
async def site(tmp_path, monkeypatch):
    monkeypatch.delenv("COLME_TOKEN", raising=False)
    async with (
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as session,
        contextlib.AsyncExitStack() as stack,
    ):
        yield Site(tmp_path, session, stack)
