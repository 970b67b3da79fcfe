"""Connections to an MQTT broker, for inputs and outputs."""

import asyncio
import contextlib
import logging
import os
import ssl
from collections.abc import AsyncIterator, Callable
from socket import getaddrinfo
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, LogLevel, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from colme.net.security import trusting
from colme.protocol.errors import InputError
from colme.settings.process import StreamOptions
from colme.system.running import wait_for_event
from colme.system.textfile import read_text

log = logging.getLogger(__name__)

PASSWORD_VARIABLE = "COLME_MQTT_PASSWORD"
PORTS = {"mqtt": 1883, "mqtts": 8883}
KEEPALIVE_SECONDS = 60
ANSWER_SECONDS = 30.0
# MQTT 5 lets us ask for this. Else mosquitto sends 20, queues 1,000 more and drops the rest.
MAX_UNACKNOWLEDGED = 10_000
UNSUPPORTED_VERSION = 132
BAD_LOGIN_CODES = (134, 135)


class BrokerRefusedError(ConnectionError):
    """Somebody has to change a setting, here or at the broker."""


class HungUpError(ConnectionError):
    """The connection ended, and the broker gave no reason."""


class Login(NamedTuple):
    identifier: str
    keep_seconds: int = 0
    """For how long the broker keeps the session after a connection."""
    will: tuple[str, str] | None = None
    """A topic, and what the broker retains there when the connection ends."""


class Broker:
    """Refuses a URL or a file that cannot work. Every failure of a connection is an OSError."""

    def __init__(self, flag: str, text: str, options: StreamOptions) -> None:
        try:
            url = urlsplit(text, allow_fragments=False)
            self.host, self.port = url.hostname or "", url.port or PORTS[url.scheme]
            self.topic = unquote(url.path[1:])
            if url.scheme not in PORTS or not self.host.encode("idna") or url.query:
                raise ValueError
            if not self.topic or "\0" in self.topic:
                raise ValueError
        except (ValueError, KeyError):
            raise InputError(
                f"{flag}: write a topic like mqtt://[USER@]HOST[:PORT]/TOPIC"
            ) from None
        if url.password is not None:
            raise InputError(
                f"{flag}: others can read a password there; set {PASSWORD_VARIABLE} or "
                "--mqtt-password-file"
            )
        self._flag = flag
        self._user = unquote(url.username) if url.username else None
        self._password = os.environ.get(PASSWORD_VARIABLE)
        if options.mqtt_password_file:
            self._password = read_text(options.mqtt_password_file).rstrip("\r\n")
        # The input and the outputs share these settings, so each needs only one that uses it.
        if self._password and not any("@" in other.split("/")[2] for other in options.brokers):
            raise InputError(f"{flag}: a password needs a user, as in mqtt://USER@HOST/TOPIC")
        self.tls = _context(options) if url.scheme == "mqtts" else None
        uses_tls = any(other.startswith("mqtts") for other in options.brokers)
        if not uses_tls and (options.mqtt_ca or options.mqtt_cert or options.mqtt_key):
            raise InputError(f"--mqtt-ca and --mqtt-cert ask for TLS, so write {flag} mqtts://")
        self._is_known_old = False

    def __str__(self) -> str:
        return f"the MQTT broker at {self.host}:{self.port}"

    def is_same(self, other: "Broker") -> bool:
        """As far as addresses tell."""
        if self.port != other.port and {self.port, other.port} != set(PORTS.values()):
            return False
        return self.host == other.host or bool(_addresses(self.host) & _addresses(other.host))

    @contextlib.asynccontextmanager
    async def connected(self, login: Login) -> AsyncIterator["Connection"]:
        """By MQTT 5, unless the broker turns that down. One that is only slow is waited for."""
        try:
            connection = await self._open(login, MQTTProtocolVersion.MQTTv5)
        except HungUpError:
            connection = await self._open(login, MQTTProtocolVersion.MQTTv311)
            if not self._is_known_old:
                log.warning(
                    "%s turns down MQTT 5, so this node uses 3.1.1; raise the broker's limits on "
                    "messages in flight and queued",
                    self,
                )
            self._is_known_old = True
        with contextlib.closing(connection):
            yield connection

    async def _open(self, login: Login, version: MQTTProtocolVersion) -> "Connection":
        connection = Connection(login, version)
        if self._user:
            connection.client.username_pw_set(self._user, self._password)
        if self.tls:
            connection.client.tls_set_context(self.tls)
        try:
            await connection.open(self.host, self.port)
        except BaseException as error:
            connection.close()
            if isinstance(error, OSError):
                raise self._explained(error, connection.refusal) from None
            raise
        return connection

    def _explained(self, error: OSError, refusal: int | None) -> OSError:
        if refusal in BAD_LOGIN_CODES:
            return BrokerRefusedError(
                f"it refused the login; check the user in {self._flag}, and {PASSWORD_VARIABLE} "
                "or --mqtt-password-file"
            )
        if isinstance(error, ssl.SSLCertVerificationError):
            return BrokerRefusedError(f"TLS failed: {error.verify_message}; see --mqtt-ca")
        if self.tls and "_ALERT_" in str(error):
            return BrokerRefusedError(f"it refused TLS: {error}; see --mqtt-cert and --mqtt-key")
        if self.tls and isinstance(error, ssl.SSLError | ConnectionResetError):
            return ConnectionError(f"TLS failed: {error}; if that port has no TLS, write mqtt://")
        if isinstance(error, HungUpError) and refusal is None:
            hint = "a certificate, see --mqtt-cert" if self.tls else "TLS, write mqtts://"
            return HungUpError(f"{error}; if that port asks for {hint}")
        return error


def _addresses(host: str) -> set[object]:
    try:
        return {found[4][0] for found in getaddrinfo(host, None)}
    except OSError:
        return set()


def _context(options: StreamOptions) -> ssl.SSLContext:
    try:
        context = trusting(options.mqtt_ca)
    except OSError as error:
        raise InputError(f"cannot use --mqtt-ca {options.mqtt_ca}: {error.strerror}") from None
    if options.mqtt_key and not options.mqtt_cert:
        raise InputError("--mqtt-key needs its certificate, in --mqtt-cert")
    try:
        if options.mqtt_cert:
            context.load_cert_chain(options.mqtt_cert, options.mqtt_key, password="")
    except OSError as error:
        raise InputError(
            f"cannot use --mqtt-cert {options.mqtt_cert}: {error.strerror}; give a PEM "
            "certificate, and its unencrypted key in --mqtt-key"
        ) from None
    return context


def properties(packet: int, **values: int) -> Properties:
    made = Properties(packet)  # type: ignore[no-untyped-call]
    for name, value in values.items():
        setattr(made, name, value)
    return made


class Connection:
    """Reads only within `until`, so messages that the node is not ready for wait outside it."""

    def __init__(self, login: Login, version: MQTTProtocolVersion) -> None:
        self.is_old = version != MQTTProtocolVersion.MQTTv5
        self.client = client = Client(
            CallbackAPIVersion.VERSION2,
            login.identifier,
            clean_session=not login.keep_seconds if self.is_old else None,
            protocol=version,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        if login.will:
            client.will_set(*login.will, qos=1, retain=True)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_subscribe = client.on_unsubscribe = client.on_publish = self._on_answer
        client.on_message, client.on_log = self._on_message, self._on_log
        self.messages: list[MQTTMessage] = []
        self.has_session = False
        self.offers: Properties | None = None
        """What the broker said that it can do."""
        self.refusal: int | None = None
        self._login = login
        self._answers: dict[int, ReasonCode] = {}
        self._packets = 0
        self._failure: OSError | None = None
        self._cause = "it closed the connection"

    async def open(self, host: str, port: int) -> None:
        keep = self._login.keep_seconds
        wishes = properties(
            PacketTypes.CONNECT, ReceiveMaximum=MAX_UNACKNOWLEDGED, SessionExpiryInterval=keep
        )
        more: dict[str, Any] = (
            {} if self.is_old else {"clean_start": not keep, "properties": wishes}
        )
        await asyncio.to_thread(self.client.connect, host, port, KEEPALIVE_SECONDS, **more)
        await self._soon(self.client.is_connected)
        self.client.on_log = None  # It would have a line formatted for each packet.

    def close(self) -> None:
        """With no goodbye, so that the broker publishes the will."""
        if socket := self.client.socket():
            socket.close()

    async def answer_to(self, request: int | None) -> ReasonCode:
        """By the number that the client gave to a subscription or a publication."""
        await self._soon(lambda: request in self._answers)
        assert request is not None
        return self._answers.pop(request)

    async def _soon(self, condition: Callable[[], object]) -> None:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await self.until(condition)
        except TimeoutError:
            raise TimeoutError(f"it has not answered for {ANSWER_SECONDS:g} s") from None

    async def until(self, condition: Callable[[], object]) -> None:
        while True:
            self.read(condition)
            if condition():
                return
            self.client.loop_write()
            self.client.loop_misc()
            if self._failure or not self.client.socket():
                raise self._failure or HungUpError(self._cause)
            await self._ready()

    def read(self, is_enough: Callable[[], object]) -> None:
        """What has come already. TLS may hold bytes that the socket no longer shows."""
        while not is_enough():
            before = self._packets
            self.client.loop_read()
            socket = self.client.socket()
            if self._packets == before and not (
                isinstance(socket, ssl.SSLSocket) and socket.pending()
            ):
                return

    async def _ready(self) -> None:
        loop, ready, socket = asyncio.get_running_loop(), asyncio.Event(), self.client.socket()
        assert socket is not None
        loop.add_reader(number := socket.fileno(), ready.set)
        if self.client.want_write():
            loop.add_writer(number, ready.set)
        try:
            # The broker may have shortened the keep-alive, and waits half as long again.
            await wait_for_event(ready, (self.client.keepalive or KEEPALIVE_SECONDS) / 4)
        finally:
            loop.remove_reader(number)
            loop.remove_writer(number)

    def _on_connect(self, _: Client, __: Any, flags: Any, code: ReasonCode, offers: Any) -> None:
        self.has_session, self.offers = flags.session_present, offers
        if code.is_failure:
            self.refusal = code.value
            kind = HungUpError if code.value == UNSUPPORTED_VERSION else ConnectionError
            self._failure = kind(f"it answered: {code}")

    def _on_disconnect(self, _: Client, __: Any, flags: Any, code: ReasonCode, ___: Any) -> None:
        if flags.is_disconnect_packet_from_server and not self._failure:
            self._failure = ConnectionError(f"it closed the connection: {code}")

    def _on_answer(self, _: Client, __: Any, request: int, codes: Any, ___: Any) -> None:
        self._packets += 1
        if isinstance(codes, list):
            # MQTT 3.1.1 has no code for leaving a topic.
            codes = codes[0] if codes else ReasonCode(PacketTypes.UNSUBACK)
        self._answers[request] = codes

    def _on_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        self._packets += 1
        self.messages.append(message)

    def _on_log(self, _: Client, __: Any, level: int, text: str) -> None:
        """Only here does paho tell why it lost a socket, such as for an alert of TLS."""
        if level == LogLevel.MQTT_LOG_ERR:
            self._cause = text
