"""A coordinator and its nodes on the test's own event loop, and ways to question them."""

import asyncio
import contextlib
import inspect
import sys

import aiohttp
from click.testing import CliRunner

from colme.cli.main import colme
from colme.coordinator.service import Coordinator
from colme.deploy.prepare import prepare
from colme.net.address import Address
from colme.net.security import Security
from colme.node.runtime import Node
from colme.settings.experiment import Experiment
from colme.settings.process import NodeOptions

PATIENCE_SECONDS = 120


async def until(check):
    """The first true result of `check`, which may be a coroutine function."""
    async with asyncio.timeout(PATIENCE_SECONDS):
        while True:
            result = check()
            if result := (await result if inspect.isawaitable(result) else result):
                return result
            await asyncio.sleep(0.02)


class Watched:
    def __init__(self, coordinator, security, session):
        self.coordinator = coordinator
        self.url = coordinator.url
        self.session = session
        self.security = security
        self.tasks = {}
        self.result = asyncio.create_task(coordinator.finish())

    async def add_node(self, name, agents=1, security=None, **options):
        options = NodeOptions(coordinator=self.url, name=name, agents=agents, **options)
        node = Node(options, security or self.security)
        self.tasks[name] = asyncio.create_task(node.run())
        await until(lambda: node.address.port)
        node.url = f"http://{node.address}"
        return node

    async def kill(self, name):
        self.tasks[name].cancel()
        await asyncio.wait([self.tasks[name]])

    async def reach(self, round_number):
        await until(lambda: self.coordinator.status().round >= round_number)

    async def request(self, method, route, at=None, **options):
        async with self.session.request(method, (at or self).url + route, **options) as response:
            await response.read()
            return response

    async def get(self, route, at=None, **query):
        response = await self.request("GET", route, at, params=query)
        assert response.status == 200, await response.text()
        is_json = response.content_type == "application/json"
        return await (response.json() if is_json else response.text())

    async def feed(self, node, samples):
        response = await self.request("POST", "/samples", node, json=samples)
        assert response.status == 200, await response.text()
        return await response.json()


@contextlib.asynccontextmanager
async def watched(out, token=None, port=0, security=None, **settings):
    job = prepare(Experiment(out=out, no_report=True, **settings))
    security = security or Security(token)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with (
        Coordinator.serving(job, Address(port=port), security) as coordinator,
        aiohttp.ClientSession(headers=headers) as session,
    ):
        run = Watched(coordinator, security, session)
        try:
            yield run
        finally:
            tasks = [run.result, *run.tasks.values()]
            for task in tasks:
                task.cancel()
            for outcome in await asyncio.gather(*tasks, return_exceptions=True):
                if isinstance(outcome, Exception):
                    raise outcome


async def ask(run, *words, token=None):
    words = [*words, "--coordinator", run.url]
    options = {"catch_exceptions": False, "env": {"COLME_TOKEN": token}}
    return (await asyncio.to_thread(CliRunner().invoke, colme, words, **options)).output


async def command(*words):
    """Runs colme in a process of its own; gives its exit status, output and errors."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "colme", *map(str, words), stdout=pipe, stderr=pipe
    )
    try:
        output, errors = await process.communicate()
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
    return process.returncode, output.decode(), errors.decode()
