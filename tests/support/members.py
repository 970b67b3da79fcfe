"""A live site whose coordinator has a token, and whose nodes may be invited."""

import contextlib
from dataclasses import replace

import aiohttp
import pytest

from colme.net.security import Security
from colme.node.runtime import Node
from colme.settings.process import NodeOptions
from support.asking import call
from support.live import Client, Site, until
from support.secured import TOKEN

POOLING = {"algorithm": "b-colme", "sigma": 1, "depth": 1}


class Club(Site):
    holder = member = Security(TOKEN)
    """The TLS files of those with the token, and of the invited."""

    async def open(self, **settings):
        await self.start_coordinator(self.holder, **POOLING | settings)
        self.url = self.holder.url(self.address)

    def ask(self, method, route, secret=TOKEN, **query):
        return call(method, self.url + route, replace(self.holder, token=secret), **query)

    async def invite(self, name, **query):
        return (await self.ask("POST", "/api/invite", name=name, **query))["secret"]

    def launch(self, name, secret, **options):
        security = replace(self.holder if secret == TOKEN else self.member, token=secret)
        node = Node(NodeOptions(coordinator=self.url, name=name, **options), security)
        return node, self._spawn(node.run())

    async def join(self, name, mean=None, secret=None, **options):
        """With a new invitation, unless a secret is given."""
        secret = secret or await self.invite(name)
        node, task = self.launch(name, secret, **options)
        await until(lambda: node.milestones.settled.is_set() or (task.done() and task.result()))
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self.holder.client_context, force_close=True),
            headers={"Authorization": f"Bearer {secret}"},
        )
        await self._stack.enter_async_context(session)
        scheme = "https" if self.member.tls_cert else "http"
        client = Client(session, f"{scheme}://{node.address}")
        client.node, client.task, client.secret = node, task, secret
        if mean is not None:
            await client.post([mean - 1, mean + 1] * 50)
        return client


@pytest.fixture
async def club(tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        yield Club(tmp_path, None, stack)
