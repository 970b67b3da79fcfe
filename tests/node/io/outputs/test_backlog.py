"""Putting many estimates into words must not crowd out the samples that are coming."""

import asyncio
import itertools

import pytest

from colme.node.io.outputs import feed as feed_module
from colme.node.io.outputs.feed import BATCH_SERIES, Feed


@pytest.mark.parametrize("is_fed", [False, True])
async def test_a_backlog_pauses_only_while_samples_come(monkeypatch, is_fed):
    pauses, sleep, received = [], asyncio.sleep, itertools.count(0, is_fed)
    monkeypatch.setattr(feed_module, "monotonic", itertools.count().__next__)
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    feed = Feed(lambda keys: [], received.__next__)
    for _ in range(2):
        feed.add(range(3 * BATCH_SERIES))
        for _ in range(3):
            await feed.take()
    assert [pause >= 10 for pause in pauses] == [False, is_fed, is_fed] * 2
