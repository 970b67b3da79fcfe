"""A retained message for each series, and one that says whether its node is there."""

import itertools
import json
import logging
from collections import deque
from collections.abc import Iterable, Iterator

from colme.node.io.broker import Broker, Connection, Login
from colme.node.io.ingest.intake import Intake
from colme.node.io.ingest.topics import AGENT, METRIC, TopicPattern
from colme.node.io.outputs.feed import Batch, Feed, as_json, keys_of, percent_encoded, series_of
from colme.node.io.outputs.home_assistant import CONFIG_TOPICS, Discovery, short_hash
from colme.protocol.errors import InputError
from colme.protocol.series import Series
from colme.settings.process import NodeOptions, StreamOptions
from colme.system.running import race

log = logging.getLogger(__name__)

NO_METRIC = "_"
MAX_IN_FLIGHT = 20


class MqttSink:
    def __init__(self, target: str, options: StreamOptions, node: NodeOptions) -> None:
        self._broker = broker = Broker("--output", target, options)
        self._levels = levels = broker.topic.split("/")
        fixed = [level for level in levels if level not in (AGENT, METRIC)]
        if broker.topic.startswith("$") or set("".join(fixed)) & set("+#{}"):
            raise InputError(f"--output: a topic has plain levels, and {AGENT} or {METRIC} alone")
        if AGENT not in levels and (node.gateway or node.agents > 1):
            raise InputError(f"--output: add the level {AGENT}, so that each has its own topic")
        self._root = list(itertools.takewhile(fixed.__contains__, levels))
        self._announces = options.home_assistant
        self._has_warned = self._is_unsaved = False
        self._published: set[Series] = set()
        """A gateway's. They are stored, since one may be forgotten while the broker is away."""
        if options.input and options.input in options.brokers:
            self._refuse_a_loop(Broker("--input", options.input, options), node.gateway)

    def __str__(self) -> str:
        return str(self._broker)

    def _refuse_a_loop(self, source: Broker, is_gateway: bool) -> None:
        shapes = [self._levels, [*self._root, "nodes", AGENT, "status"]]
        shapes += [[*self._levels, METRIC]] * (is_gateway and METRIC not in self._levels)
        shapes += [CONFIG_TOPICS.split("/")] * self._announces
        pattern = TopicPattern(source.topic, is_gateway=is_gateway)
        for shape in filter(pattern.overlaps, shapes):
            if source.is_same(self._broker):
                raise InputError(
                    f"--input {source.topic} would read back what --output writes to "
                    f"{'/'.join(shape)}; give them different first levels"
                )

    def _topic(self, series: Series) -> str:
        names = {AGENT: _level(series.agent), METRIC: _level(series.metric)}
        more = [METRIC] if series.metric and METRIC not in self._levels else []
        return "/".join(names.get(level, level) for level in (*self._levels, *more))

    async def drain(self, feed: Feed, intake: Intake) -> None:
        status = "/".join((*self._root, "nodes", _level(intake.name), "status"))
        # A lasting name ends any half-dead connection, whose will would else come after "online".
        identifier = f"colme-{short_hash(intake.name, self._broker.topic)}"
        part = f"published {identifier}"
        self._published |= {Series(*names) for names in json.loads(intake.stored(part) or "[]")}
        async with self._broker.connected(
            Login(identifier, will=(status, "offline"))
        ) as connection:
            await self._publish(connection, [(status, "online")])
            log.info("publishing to %s on %s", self._broker.topic, self._broker)
            # The broker may have lost what it retained, and series may have gone meanwhile.
            run = intake.driver.core.view.run
            assert run is not None
            feed.add((*self._published, *keys_of(run.assignment, range(len(run.ids)))))
            discovery = Discovery(self._broker.topic, status, run.settings.dimensions)
            while True:
                if not feed.has_news.is_set():
                    if self._is_unsaved and intake.is_open:
                        intake.note({part: json.dumps(list(self._published)).encode()})
                    self._is_unsaved = False
                    await race(feed.has_news.wait(), connection.until(lambda: False))
                batch = await feed.take()
                await self._publish(connection, self._messages(batch, discovery))
                new = {*map(series_of, batch.estimates)} - self._published
                if intake.is_gateway and (new or batch.gone):
                    self._published = (self._published | new).difference(batch.gone)
                    self._is_unsaved = True
                feed.delivered()

    def _messages(self, batch: Batch, discovery: Discovery) -> Iterator[tuple[str, str]]:
        """An empty message removes the one that is retained."""
        for series in batch.gone:
            yield from discovery.removal(series) if self._announces else ()
            yield self._topic(series), ""
        for estimate in batch.estimates:
            topic = self._topic(series_of(estimate))
            yield from discovery.announcement(estimate, topic) if self._announces else ()
            yield topic, as_json(estimate)

    async def _publish(self, connection: Connection, messages: Iterable[tuple[str, str]]) -> None:
        window = min(getattr(connection.offers, "ReceiveMaximum", MAX_IN_FLIGHT), MAX_IN_FLIGHT)
        sent: deque[tuple[str, int]] = deque()

        async def confirm(leaving: int) -> None:
            while len(sent) > leaving:
                topic, number = sent.popleft()
                answer = await connection.answer_to(number)
                if answer.is_failure and not self._has_warned:
                    log.warning("%s refuses messages to %s: %s", self, topic, answer)
                    self._has_warned = True

        for topic, payload in messages:
            await confirm(window - 1)
            sent.append((topic, connection.client.publish(topic, payload, 1, retain=True).mid))
        await confirm(0)


def _level(name: str) -> str:
    """One level, and another for each name."""
    return {"": NO_METRIC, NO_METRIC: "%5F"}.get(name) or percent_encoded(name, "%/+#$")
