"""Listening: the token guard, and limits on connections that have proved nothing."""

import asyncio
import contextlib
import errno
import hmac
import logging
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from time import monotonic
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from colme.net.access import OpenPort
from colme.net.address import Address
from colme.net.channel import Channel
from colme.net.greeting import Doorkeeper, greet_as_listener, refuse
from colme.net.security import REFUSAL_HEADER, Security, digest_of
from colme.protocol import limits
from colme.protocol.errors import ColmeError, InputError, ProtocolError, RefusedError

MAX_COMPLAINTS = 100
COMPLAINT_SECONDS = 60.0
MAX_KEPT_CONNECTIONS = 4096
IDLE_SECONDS = 3600.0

log = logging.getLogger(__name__)
# aiohttp logs a traceback for each malformed request, which anyone could flood a log with.
_http_log = logging.getLogger(f"{__name__}.http")
_http_log.addFilter(lambda record: not record.exc_info or not _is_bad_request(record.exc_info[1]))


def _is_bad_request(error: BaseException | None) -> bool:
    return isinstance(error, ConnectionError) or type(error).__module__ == "aiohttp.http_exceptions"


def error_response(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)


class Server:
    """One port. Add routes to `app` and channels with `add_channel`, then enter `listening`."""

    def __init__(self, security: Security) -> None:
        self.app = web.Application(
            middlewares=[self._guard], client_max_size=limits.MAX_REQUEST_BYTES
        )
        self.app.router.add_get("/healthz", self._healthy)
        self.login_page: Callable[[web.Request], web.Response | None] = lambda request: None
        """What a browser without the token sees in place of the bare 401."""
        self.doorkeeper = Doorkeeper()
        self.watchable: set[str] = set()
        """The paths that a read-only secret may GET. Every other route needs the token."""
        self._security = security
        self._unguarded = {"/healthz"}
        self._open_port: OpenPort | None = None
        self._pending: dict[Any, asyncio.TimerHandle] = {}
        self._dropped: deque[Any] = deque(maxlen=limits.MAX_PENDING_CONNECTIONS)
        self._count_connections: Callable[[], int] = lambda: 0
        self._channels: set[Channel] = set()
        self._complaints: set[str] = set()
        self._complaints_expire_at = 0.0

    def add_channel(self, path: str, serve: Callable[[Channel], Awaitable[None]]) -> None:
        """Run `serve` on each WebSocket that proves a secret. RefusedError turns it away."""

        async def handle(request: web.Request) -> web.StreamResponse:
            socket = web.WebSocketResponse(
                compress=False, autoping=False, max_msg_size=limits.MAX_FRAME_BYTES + 1
            )
            transport = request.transport
            await socket.prepare(request)
            assert transport is not None
            channel = Channel(socket, transport)
            self._channels.add(channel)
            try:
                await greet_as_listener(channel, self._security.token, self.doorkeeper)
                self._release(request.protocol)
                await serve(channel)
            except RefusedError as error:
                self._complain(f"refused a connection from {request.remote}: {error}")
                await refuse(channel, str(error))
            except ProtocolError as error:
                self._complain(f"closed a connection from {request.remote}: {error}")
            except OSError as error:
                log.debug("lost a connection from %s: %r", request.remote, error)
            finally:
                self._channels.discard(channel)
                channel.abort()
            return socket

        self.app.router.add_get(path, handle)
        self._unguarded.add(path)

    def _complain(self, text: str) -> None:
        """Whoever is turned away tries again, and must not fill the log."""
        if monotonic() > self._complaints_expire_at:
            self._complaints, self._complaints_expire_at = set(), monotonic() + COMPLAINT_SECONDS
        if text in self._complaints or len(self._complaints) >= MAX_COMPLAINTS:
            log.debug("%s", text)
        else:
            self._complaints.add(text)
            log.warning("%s", text)

    @contextlib.asynccontextmanager
    async def listening(self, address: Address) -> AsyncIterator[Address]:
        """Serve, and give the address with its real port."""
        self._security.check_listening(address)
        if self._security.token is None:
            self._open_port = OpenPort(address, insecure=self._security.insecure)
            if self._security.insecure:
                log.warning(
                    "with --insecure and no token, anyone who reaches it controls %s", address
                )
        context = self._security.server_context
        runner = web.AppRunner(
            self.app,
            access_log=None,
            logger=_http_log,
            shutdown_timeout=limits.CLOSE_SECONDS / 2,
            keepalive_timeout=IDLE_SECONDS,
            auto_decompress=False,
        )
        await runner.setup()
        server = runner.server
        assert server is not None
        self._count_connections = lambda: len(server.connections)

        def accept() -> asyncio.Protocol:
            connection = server()
            self._hold(connection)
            return connection

        try:
            listener = await asyncio.get_running_loop().create_server(
                accept,
                "127.0.0.1" if address.host == "localhost" else address.host,
                address.port,
                backlog=limits.MAX_PENDING_CONNECTIONS,
                ssl=context,
                ssl_handshake_timeout=limits.HANDSHAKE_SECONDS if context else None,
            )
        except OSError as error:
            await runner.cleanup()
            raise _listening_error(address, error) from None
        try:
            yield Address(address.host, listener.sockets[0].getsockname()[1])
        finally:
            listener.close()
            for channel in list(self._channels):
                channel.abort()
            await runner.cleanup()
            for connection in list(self._pending):
                self._drop(connection)

    def _hold(self, connection: Any) -> None:
        """Give a connection a deadline to prove the token. In a flood, the oldest makes room."""
        if len(self._pending) >= limits.MAX_PENDING_CONNECTIONS:
            self._drop(next(iter(self._pending)))
        loop = asyncio.get_running_loop()
        self._pending[connection] = loop.call_later(
            limits.HANDSHAKE_SECONDS, self._drop, connection
        )

    def _release(self, connection: Any) -> None:
        if deadline := self._pending.pop(connection, None):
            deadline.cancel()

    def _drop(self, connection: Any) -> None:
        self._release(connection)
        self._dropped.append(connection)
        if connection.transport is None:
            # It may be in its TLS handshake, which ends one way or the other within this time.
            asyncio.get_running_loop().call_later(limits.HANDSHAKE_SECONDS, _abort, connection)
        _abort(connection)

    async def _healthy(self, request: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        connection, transport = request.protocol, request.transport
        if (transport is None or transport.is_closing()) and connection in self._dropped:
            # Its sender has seen it fail, so it must not count.
            return error_response(408, "the request came too late")
        is_new = connection in self._pending
        response = await self._answer(request, handler)
        if connection in self._pending or (
            is_new and self._count_connections() > MAX_KEPT_CONNECTIONS
        ):
            # Told now, a client does not send its next request into a closing connection.
            response.force_close()
        return response

    async def _answer(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if self._open_port and request.path != "/healthz":
            is_channel = request.path in self._unguarded
            if reason := self._open_port.objection(request, is_channel=is_channel):
                self._complain(f"refused a request from {request.remote}: {reason}")
                return web.json_response(
                    {"error": reason}, status=403, headers={REFUSAL_HEADER: reason}
                )
        if request.path == "/healthz" and self._has_token(request):
            self._release(request.protocol)
        if request.path in self._unguarded:
            return await handler(request)
        if self._is_watcher(request):
            if request.method not in ("GET", "HEAD") or request.path not in self.watchable:
                return error_response(403, "this secret is read-only; use the shared token")
        elif not self._has_token(request):
            response = self.login_page(request)
            if response is None:
                response = error_response(401, "wrong or missing token; send it as a Bearer token")
            response.headers["WWW-Authenticate"] = "Bearer"
            return response
        self._release(request.protocol)
        try:
            async with asyncio.timeout(limits.REQUEST_SECONDS):
                return await handler(request)
        except TimeoutError:
            return error_response(408, f"the request took over {limits.REQUEST_SECONDS:g} s")
        except ColmeError as error:
            return error_response(400 if isinstance(error, InputError) else 503, str(error))
        except web.HTTPClientError as error:
            return error_response(error.status, error.text or error.reason)

    def _has_token(self, request: web.Request) -> bool:
        if self._security.token is None:
            return True
        offered = _bearer(request).encode(errors="replace")
        return hmac.compare_digest(offered, self._security.token.encode())

    def _is_watcher(self, request: web.Request) -> bool:
        watchers = self.doorkeeper.watchers()
        return bool(watchers) and digest_of(_bearer(request)) in watchers


def _bearer(request: web.Request) -> str:
    scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
    return offered.strip() if scheme.lower() == "bearer" else ""


def _abort(connection: Any) -> None:
    if connection.transport is not None:
        connection.transport.abort()


def _listening_error(address: Address, error: OSError) -> ColmeError:
    if error.errno == errno.EADDRINUSE:
        return InputError(
            f"--listen {address}: port {address.port} is already in use; "
            "stop what holds it, or choose another (0 picks a free one)"
        )
    return InputError(f"--listen {address}: {error.strerror}; choose an address of this machine")
