"""Choosing a node's outputs, and keeping them going beside it."""

import asyncio
import logging
import random
from collections.abc import Sequence

from colme.node.io.ingest.intake import Intake
from colme.node.io.outputs.feed import Changes, Feed, Sink
from colme.node.io.outputs.influx import InfluxSink
from colme.node.io.outputs.lines import LineSink
from colme.protocol.errors import InputError
from colme.settings.process import NodeOptions, StreamOptions
from colme.system.backoff import backoff_seconds
from colme.system.running import race, wait_for_event

log = logging.getLogger(__name__)

LAST_WRITE_SECONDS = 1.0


def sinks_of(options: StreamOptions, node: NodeOptions) -> list[Sink]:
    """Refuses what cannot work now, before the node starts."""
    sinks: list[Sink] = []
    for target in options.outputs:
        match target.partition("://"):
            case (_, "", _):
                sinks.append(LineSink(target))
            case ("mqtt" | "mqtts", _, _):
                from colme.node.io.outputs.mqtt import MqttSink  # Only then is its library needed.

                sinks.append(MqttSink(target, options, node))
            case ("influx" | "influxs", _, _):
                sinks.append(InfluxSink(target, options))
            case _:
                raise InputError(
                    "--output takes a file, -, mqtt://, mqtts://, influx:// or influxs://"
                )
    if options.home_assistant and not set(options.outputs) & set(options.brokers):
        raise InputError("--home-assistant needs --output 'mqtt://HOST/colme/{agent}/{metric}'")
    return sinks


async def serve_outputs(sinks: Sequence[Sink], intake: Intake) -> None:
    """With none, a live node writes to standard output."""
    await intake.milestones.started.wait()
    core, changes = intake.driver.core, Changes()
    assert core.view.run is not None
    if not sinks and not core.view.run.is_live:
        await asyncio.Future()
    feeds = {
        sink: Feed(intake.estimates, lambda: core.view.received)
        for sink in sinks or [LineSink("-")]
    }

    def tell() -> None:
        assert core.view.run is not None
        changed = changes.since_last(core.view.run)
        for feed in feeds.values():
            feed.add(changed)

    intake.milestones.after_round.append(tell)
    draining = asyncio.create_task(race(*(_keep_draining(*pair, intake) for pair in feeds.items())))
    try:
        await asyncio.shield(draining)
    finally:
        try:
            tell()
            await asyncio.gather(
                *(wait_for_event(feed.is_drained, LAST_WRITE_SECONDS) for feed in feeds.values())
            )
        finally:
            draining.cancel()
            await asyncio.wait([draining])


async def _keep_draining(sink: Sink, feed: Feed, intake: Intake) -> None:
    rng, told = random.Random(), ""
    while True:
        try:
            await sink.drain(feed, intake)
        except OSError as error:
            if told != (told := str(error)) or not feed.failures:
                log.warning("cannot write to %s (%s); it will get the newest state", sink, error)
        feed.failed()
        await asyncio.sleep(backoff_seconds(feed.failures, rng))
