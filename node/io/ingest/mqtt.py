"""Samples from an MQTT topic."""

import asyncio
import contextlib
import logging
import os
import random
import ssl
from typing import Any
from urllib.parse import unquote, urlsplit

import aiomqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from colme.net.security import trusting
from colme.node.io.ingest.feeding import Feeder
from colme.node.io.ingest.intake import Intake
from colme.node.io.ingest.lines import Cursor, LineSplitter
from colme.node.io.ingest.topics import TopicPattern
from colme.protocol.errors import InputError, RefusedError
from colme.settings.process import StreamOptions
from colme.system.backoff import backoff_seconds
from colme.system.textfile import quoted, read_text

log = logging.getLogger(__name__)
# Each failure is reported here, once and with its remedy.
_library_log = logging.getLogger(f"{__name__}.library")
_library_log.addFilter(lambda record: "queue is full" in str(record.msg))

PASSWORD_VARIABLE = "COLME_MQTT_PASSWORD"
PORTS = {"mqtt": 1883, "mqtts": 8883}
MAX_QUEUED_MESSAGES = 10_000
# MQTT 5 lets us ask for this. Else mosquitto sends 20, queues 1,000 more and drops the rest.
MAX_UNACKNOWLEDGED = MAX_QUEUED_MESSAGES
NEVER = 2**32 - 1
MAX_MESSAGES_A_WRITE = 200
PAUSE_SECONDS, MAX_PAUSES = 0.002, 20
SESSION_PART = "mqtt session"
UNSUPPORTED_VERSION = 132
FAREWELL_SECONDS = 2.0
BAD_LOGIN_CODES = (4, 5, 134, 135)


class Subscription:
    def __init__(self, options: StreamOptions, *, is_gateway: bool) -> None:
        try:
            url = urlsplit(options.input or "", allow_fragments=False)
            self._host, self._port = url.hostname or "", url.port or PORTS[url.scheme]
            self._pattern = TopicPattern(unquote(url.path[1:]), is_gateway=is_gateway)
            self._topic = aiomqtt.Wildcard(self._pattern.filter)
            if url.scheme not in PORTS or not self._host or url.query:
                raise ValueError
        except InputError:
            raise
        except (ValueError, KeyError):
            raise InputError(
                "--input: write a topic like mqtt://[USER@]HOST[:PORT]/TOPIC"
            ) from None
        if url.password is not None:
            raise InputError(
                f"--input: others can read a password there; set {PASSWORD_VARIABLE} or "
                "--mqtt-password-file"
            )
        self._user = unquote(url.username) if url.username else None
        self._password = os.environ.get(PASSWORD_VARIABLE)
        if options.mqtt_password_file:
            self._password = read_text(options.mqtt_password_file).rstrip("\n")
        if self._password and not self._user:
            raise InputError("--input: a password needs a user, as in mqtt://USER@HOST/TOPIC")
        if options.mqtt_ca and url.scheme != "mqtts":
            raise InputError("--mqtt-ca asks for TLS, so write --input mqtts://")
        self._tls = None
        try:
            if url.scheme == "mqtts":
                self._tls = trusting(options.mqtt_ca)
        except OSError as error:
            raise InputError(f"cannot use --mqtt-ca {options.mqtt_ca}: {error.strerror}") from None
        self._broker = f"the MQTT broker at {self._host}:{self._port}"
        self._is_old = self._had_session = False

    async def read(self, intake: Intake, feeder: Feeder) -> None:
        rng, failures, has_worked = random.Random(), 0, False
        while True:
            try:
                async with self._client(intake) as client:
                    await self._subscribe(client, intake)
                    failures, has_worked = 0, True
                    await self._take_messages(client, intake, feeder)
            except aiomqtt.MqttError as error:
                if not has_worked:
                    self._refuse_if_hopeless(error)
                if not (has_worked or self._is_old) and _may_be_old(error):
                    self._is_old = True
                    continue
                self._is_old &= has_worked
                if not failures:
                    log.warning("waiting for %s (%s)", self._broker, error)
            await asyncio.sleep(backoff_seconds(failures, rng))
            failures += 1

    def _client(self, intake: Intake) -> "_Client":
        # A lasting session has the broker keep messages for us, so it needs a lasting name.
        lasting = intake.has_lasting_name
        session: dict[str, Any] = {"clean_session": not lasting}
        if not self._is_old:
            wishes = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            wishes.ReceiveMaximum, wishes.SessionExpiryInterval = (
                MAX_UNACKNOWLEDGED,
                NEVER * lasting,
            )
            version = aiomqtt.ProtocolVersion.V5
            session = {"protocol": version, "clean_start": not lasting, "properties": wishes}
        client = _Client(
            self._host,
            self._port,
            username=self._user,
            password=self._password,
            identifier=f"colme-{intake.name}",
            tls_context=self._tls,
            max_queued_incoming_messages=MAX_QUEUED_MESSAGES,
            logger=_library_log,
            **session,
        )
        client.hold_acknowledgements()
        return client

    async def _subscribe(self, client: "_Client", intake: Intake) -> None:
        (granted,) = await client.subscribe(self._topic.value, qos=1)
        if getattr(granted, "is_failure", False):
            raise RefusedError(f"{self._broker} does not let this user read {self._topic}")
        if granted != 1:
            log.warning(
                "%s grants only QoS 0, so messages are lost while this node is away or behind; "
                "raise its max_qos",
                self._broker,
            )
        if intake.has_lasting_name:
            if not client.has_session and (self._had_session or intake.stored(SESSION_PART)):
                log.warning(
                    "%s has lost this node's session, and any messages that it was keeping; "
                    "turn its persistence on",
                    self._broker,
                )
            self._had_session = True
            intake.note({SESSION_PART: b"yes"})
        log.info("subscribed to %s on %s", self._topic, self._broker)

    async def _take_messages(self, client: "_Client", intake: Intake, feeder: Feeder) -> None:
        try:
            async for first in client.messages:
                group = await client.gather(first)
                if not intake.is_open:
                    continue
                for message in group:
                    self._read(message, intake, feeder)
                feeder.flush()
                intake.store()
                client.acknowledge(group)
        except asyncio.CancelledError:
            await _wait_until_read(client)
            raise

    def _read(self, message: aiomqtt.Message, intake: Intake, feeder: Feeder) -> None:
        # A retained message comes again with every subscription, and a lasting session may
        # still carry the topic of an earlier --input.
        if message.retain or not message.topic.matches(self._topic):
            return
        topic, splitter = message.topic.value, LineSplitter(Cursor(), feeder.encoding)
        origin, lines = f"topic {quoted(topic)}", splitter.feed(message.payload) + splitter.finish()
        feeder.reader.naming = self._pattern.naming(topic, intake.hosted)
        for key in feeder.read(origin, lines):
            self._pattern.note(topic, key)
        feeder.end(origin)

    def _refuse_if_hopeless(self, error: aiomqtt.MqttError) -> None:
        if isinstance(error, aiomqtt.MqttCodeError) and error.rc in BAD_LOGIN_CODES:
            raise RefusedError(
                f"{self._broker} refused the login; check the user in --input, and "
                f"{PASSWORD_VARIABLE} or --mqtt-password-file"
            ) from None
        if isinstance(error.__context__, ssl.SSLCertVerificationError):
            raise RefusedError(f"TLS with {self._broker} failed: {error}; see --mqtt-ca") from None


def _may_be_old(error: aiomqtt.MqttError) -> bool:
    """A broker that knows no MQTT 5 says so, or just does not answer."""
    return getattr(error, "rc", None) == UNSUPPORTED_VERSION or "timed out" in str(error)


class _Client(aiomqtt.Client):
    """aiomqtt acknowledges on receipt and hides the session; the paho client inside does not."""

    has_session = False

    def _on_connect(self, client: Any, userdata: Any, flags: Any, *rest: Any) -> None:
        self.has_session = flags.session_present
        super()._on_connect(client, userdata, flags, *rest)

    def hold_acknowledgements(self) -> None:
        self._client.manual_ack_set(True)

    def acknowledge(self, messages: list[aiomqtt.Message]) -> None:
        for message in messages:
            self._client.ack(message.mid, message.qos)

    async def gather(self, first: aiomqtt.Message) -> list[aiomqtt.Message]:
        """With those that follow at once. They are read one by one, and should share a write."""
        waiting = -1
        for _ in range(MAX_PAUSES):
            if waiting == (waiting := self._queue.qsize()) or waiting >= MAX_MESSAGES_A_WRITE:
                break
            await asyncio.sleep(PAUSE_SECONDS)
        more = min(self._queue.qsize(), MAX_MESSAGES_A_WRITE - 1)
        return [first, *(self._queue.get_nowait() for _ in range(more))]


async def _wait_until_read(client: aiomqtt.Client) -> None:
    """A broker that writes to our closed socket drops the acknowledgements it has not read yet.

    It answers in order, and leaving a topic that we never took changes nothing.
    """
    answer = asyncio.create_task(client.unsubscribe("colme/none", timeout=FAREWELL_SECONDS))
    while not answer.done():
        # The node's own end cancels this a second time.
        with contextlib.suppress(aiomqtt.MqttError, asyncio.CancelledError):
            await asyncio.shield(answer)
