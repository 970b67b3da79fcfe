"""Samples from an MQTT topic, each counted once."""

import asyncio
import hashlib
import logging
import random
import secrets
from collections.abc import Iterable
from functools import partial

from paho.mqtt.client import MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from pydantic import BaseModel

from colme.node.io.broker import (
    MAX_UNACKNOWLEDGED,
    Broker,
    BrokerRefusedError,
    Connection,
    Login,
    properties,
)
from colme.node.io.ingest.feeding import Feeder
from colme.node.io.ingest.intake import Intake
from colme.node.io.ingest.topics import TopicPattern
from colme.node.io.ingest.values import MAX_BATCH_NUMBERS, is_too_long
from colme.protocol import limits
from colme.protocol.errors import RefusedError
from colme.settings.process import StreamOptions
from colme.system.backoff import backoff_seconds
from colme.system.textfile import quoted

log = logging.getLogger(__name__)

NEVER = 2**32 - 1
# With no state, a session only has to bridge a lost connection.
STATELESS_SESSION_SECONDS = 600
MAX_MESSAGES_A_WRITE = 200
MAX_BYTES_A_WRITE = 256 * limits.KIB
PAUSE_SECONDS = 0.005
QUIET_SECONDS = 60.0

SESSION_PART, RECEIPTS_PART = "mqtt session", "mqtt receipts"
UNRECORDED_SESSION = b"yes"
RECEIPT_BYTES, PAGE_RECEIPTS = 8, 200
PAGES = MAX_UNACKNOWLEDGED // PAGE_RECEIPTS + 1


class Session(BaseModel):
    """What the broker keeps for this node."""

    identifier: str
    filters: list[str] = []
    has_begun: bool = False
    may_have_other_filters: bool = False
    """It began before filters were recorded."""
    topics: dict[int, str] = {}
    """The one that feeds each agent of a plain node."""

    @classmethod
    def of(cls, intake: Intake) -> "Session":
        stored = intake.stored(SESSION_PART)
        if stored and stored != UNRECORDED_SESSION:
            return cls.model_validate_json(stored)
        if stored or (intake.has_state and intake.driver.core.view.received):
            identifier = f"colme-{intake.name}"
            return cls(identifier=identifier, has_begun=bool(stored), may_have_other_filters=True)
        # Another run on the same broker may have a node of this name.
        return cls(identifier=f"colme-{intake.name}-{secrets.token_hex(4)}")

    def parts(self) -> dict[str, bytes]:
        return {SESSION_PART: self.model_dump_json().encode()}


class Receipts:
    """Of the latest messages, which the broker sends again if it missed their acknowledgements.

    It then marks them, and gives them their old numbers. They are stored in a ring of pages.
    """

    def __init__(self, intake: Intake) -> None:
        self._pages = [intake.stored(f"{RECEIPTS_PART}/{page}") or b"" for page in range(PAGES)]
        self._count = int(intake.stored(RECEIPTS_PART) or 0)

    def has(self, message: MQTTMessage) -> bool:
        if not message.dup:
            return False
        receipt = _receipt(message)
        return any(receipt in page for page in self._pages)

    def add(self, messages: Iterable[MQTTMessage]) -> dict[str, bytes]:
        """Returns the parts of the state that changed."""
        parts = {}
        for message in messages:
            page, place = divmod(self._count % (PAGES * PAGE_RECEIPTS), PAGE_RECEIPTS)
            self._pages[page] = self._pages[page][: place * RECEIPT_BYTES] + _receipt(message)
            parts[f"{RECEIPTS_PART}/{page}"] = self._pages[page]
            self._count += 1
        return parts | {RECEIPTS_PART: str(self._count).encode()}

    def clear(self) -> dict[str, bytes]:
        parts = {f"{RECEIPTS_PART}/{page}": b"" for page in range(PAGES) if self._pages[page]}
        self._pages = [b""] * PAGES
        return parts


def _receipt(message: MQTTMessage) -> bytes:
    whole = f"{message.mid} {message.topic}\0".encode() + message.payload
    return hashlib.blake2b(whole, digest_size=RECEIPT_BYTES).digest()


class Subscription:
    def __init__(self, options: StreamOptions, *, is_gateway: bool) -> None:
        self.broker = Broker("--input", options.input or "", options)
        self._pattern = TopicPattern(self.broker.topic, is_gateway=is_gateway)
        self._has_brought = self._has_retained = self._has_marks = False

    async def read(self, intake: Intake, feeder: Feeder) -> None:
        session, receipts = Session.of(intake), Receipts(intake)
        keep = NEVER if intake.has_state else STATELESS_SESSION_SECONDS
        if self._pattern.is_shared and not intake.has_state:
            keep = 0  # A session that nobody resumes would go on taking its share.
        rng, failures, has_worked, told = random.Random(), 0, False, ""
        while True:
            try:
                async with self.broker.connected(Login(session.identifier, keep)) as connection:
                    session.has_begun &= keep > 0
                    self._resume(connection, session, receipts, intake)
                    await self._subscribe(connection, session, intake)
                    failures, has_worked, told = 0, True, ""
                    timer = asyncio.get_running_loop().call_later(QUIET_SECONDS, self._note_silence)
                    try:
                        await self._take_messages(connection, session, receipts, intake, feeder)
                    finally:
                        timer.cancel()
            except OSError as error:
                if isinstance(error, BrokerRefusedError) and not has_worked:
                    raise RefusedError(f"cannot use {self.broker}: {error}") from None
                if told != (told := str(error)):
                    log.warning("waiting for %s (%s)", self.broker, error)
            await asyncio.sleep(backoff_seconds(failures, rng))
            failures += 1

    def _resume(
        self, connection: Connection, session: Session, receipts: Receipts, intake: Intake
    ) -> None:
        if session.filters and session.filters[-1] != self._pattern.filter:
            session.topics.clear()
        self._pattern.topics = session.topics
        if not connection.has_session:
            if session.has_begun:
                log.warning(
                    "%s has lost this node's session, and any messages that it was keeping; "
                    "turn its persistence on",
                    self.broker,
                )
            session.filters, session.may_have_other_filters = [], False
            intake.note(receipts.clear())
        # On the disk before the broker hears of it, so that no crash leaves an unknown filter.
        others = [other for other in session.filters if other != self._pattern.filter]
        session.filters, session.has_begun = [*others, self._pattern.filter], True
        intake.note(session.parts())
        intake.store()

    async def _subscribe(self, connection: Connection, session: Session, intake: Intake) -> None:
        client, (*others, own) = connection.client, session.filters
        marked, self._has_marks = None, False
        can_mark = getattr(connection.offers, "SubscriptionIdentifierAvailable", True)
        if session.may_have_other_filters and can_mark and not connection.is_old:
            marked = properties(PacketTypes.SUBSCRIBE, SubscriptionIdentifier=1)
        # A message comes once for each filter that it matches.
        leaving = client.unsubscribe(others)[1] if others else None
        granted = await connection.answer_to(client.subscribe(own, 1, properties=marked)[1])
        if others and not (await connection.answer_to(leaving)).is_failure:
            session.filters = [own]
            intake.note(session.parts())
        if granted.is_failure:
            raise BrokerRefusedError(f"it does not let this user read {own}: {granted}")
        if granted.value == 0:
            log.warning(
                "%s grants only QoS 0, so messages are lost while this node is away or behind; "
                "raise its max_qos",
                self.broker,
            )
        log.info("subscribed to %s on %s", own, self.broker)

    async def _take_messages(
        self,
        connection: Connection,
        session: Session,
        receipts: Receipts,
        intake: Intake,
        feeder: Feeder,
    ) -> None:
        while True:
            group = await _next_group(connection)
            if not intake.is_open:
                continue
            new = [message for message in group if not receipts.has(message)]
            known_topics = len(session.topics)
            intake.store()  # Any save that is due must not fall between samples and receipts.
            for message in filter(self._is_wanted, new):
                self._read(message, intake, feeder)
            feeder.flush()
            parts = receipts.add(message for message in new if message.qos)
            intake.note(parts | (session.parts() if len(session.topics) > known_topics else {}))
            intake.store()
            for message in group:
                connection.client.ack(message.mid, message.qos)

    def _is_wanted(self, message: MQTTMessage) -> bool:
        # A retained message comes again with every subscription.
        self._has_retained |= message.retain
        is_marked = hasattr(message.properties, "SubscriptionIdentifier")
        # Once the backlog is through, what lacks our mark is a copy for some forgotten filter.
        self._has_marks |= is_marked and message.qos > 0 and not message.retain
        is_copy = self._has_marks and not is_marked
        return not (message.retain or is_copy) and self._pattern.matches(message.topic)

    def _read(self, message: MQTTMessage, intake: Intake, feeder: Feeder) -> None:
        self._has_brought = True
        topic, payload = message.topic, bytes(message.payload)
        origin = f"topic {quoted(topic)}"
        if is_too_long(payload):
            feeder.complain(
                f"{origin}: a message may hold {MAX_BATCH_NUMBERS:,} numbers and "
                f"{limits.MAX_REQUEST_BYTES // limits.MIB} MiB; skipped"
            )
            return
        feeder.admit = partial(self._pattern.admit, topic)
        feeder.read_payload(origin, payload, self._pattern.naming(topic, intake.hosted))

    def _note_silence(self) -> None:
        if not self._has_brought:
            log.warning(
                "%s has brought %s in %g s; check the topic, whose case and leading slash "
                "count, and that the broker lets this user read it",
                self._pattern.filter,
                "only retained messages, which do not count," if self._has_retained else "nothing",
                QUIET_SECONDS,
            )


async def _next_group(connection: Connection) -> list[MQTTMessage]:
    """The next message, with those that follow at once and can share its write to the disk."""
    waiting = connection.messages
    await connection.until(lambda: waiting)
    size, counted = 0, 0

    def is_enough() -> bool:
        nonlocal size, counted
        size += sum(len(message.payload) for message in waiting[counted:])
        counted = len(waiting)
        return counted >= MAX_MESSAGES_A_WRITE or size >= MAX_BYTES_A_WRITE

    connection.read(is_enough)
    await asyncio.sleep(0 if is_enough() else PAUSE_SECONDS)
    connection.read(is_enough)
    connection.messages = waiting[MAX_MESSAGES_A_WRITE:]
    return waiting[:MAX_MESSAGES_A_WRITE]
