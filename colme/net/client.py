"""Dialling WebSockets."""

import asyncio
import errno
import os
from contextvars import ContextVar
from typing import Any

import aiohttp

from colme.net.asking import HUNG_UP, tls_failure
from colme.net.channel import Channel
from colme.net.greeting import greet_as_dialer, greet_with_key
from colme.net.security import REFUSAL_HEADER, Security
from colme.net.tunnel import Identity
from colme.protocol import limits
from colme.protocol.errors import ProtocolError, RefusedError
from colme.protocol.identity import TOKEN_KEY

# Trying again may help with these, unlike with RefusedError.
RETRYABLE = (OSError, aiohttp.ClientError, ProtocolError)

_response: ContextVar[aiohttp.ClientResponse] = ContextVar("response")


def describe(error: BaseException) -> str:
    if isinstance(error, aiohttp.ClientConnectorError):
        if error.errno in (errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.ENETUNREACH):
            # asyncio's own text, "Connect call failed", drops the reason.
            return os.strerror(error.errno)
        return error.os_error.strerror or str(error.os_error) or "no connection"
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return HUNG_UP
    return str(error) or ("no answer in time" if isinstance(error, TimeoutError) else repr(error))


async def _note_response(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """A WebSocket does not show its transport, but the response that opened it does."""
    _response.set(await handler(request))
    return _response.get()


def new_session() -> aiohttp.ClientSession:
    """For `dial`. Open WebSockets would count towards the connector's limit."""
    connector = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(connector=connector, middlewares=[_note_response])


def _tls_arguments(url: str, security: Security) -> dict[str, Any]:
    if not url.startswith("https:"):
        return {}
    return {"ssl": security.client_context, "server_hostname": security.tls_name}


async def dial(
    session: aiohttp.ClientSession,
    url: str,
    security: Security,
    key: str = TOKEN_KEY,
    identity: Identity | None = None,
) -> Channel:
    """A channel to the owner of `key`. Raises RefusedError or one of RETRYABLE.

    A holder of the token needs an `identity` to reach an invited node.
    """
    security.check_dialling(url)
    tls = _tls_arguments(url, security)
    if security.invitation:
        identity = security.invitation[1]
    elif key == TOKEN_KEY:
        identity = None
    elif identity is None:
        raise RefusedError("it was revoked")
    if tls and key != TOKEN_KEY:
        tls["ssl"] = security.tunnel_context
    async with asyncio.timeout(limits.HANDSHAKE_SECONDS):
        try:
            socket = await session.ws_connect(
                url, autoping=False, max_msg_size=limits.MAX_FRAME_BYTES + 1, **tls
            )
        except aiohttp.ClientSSLError as error:
            cause = getattr(error, "certificate_error", None) or error.os_error
            raise tls_failure(url, cause) from None
        except aiohttp.WSServerHandshakeError as error:
            if error.headers and (reason := error.headers.get(REFUSAL_HEADER)):
                raise RefusedError(reason) from None
            raise
        response = _response.get()
        assert response.connection and response.connection.transport
        channel = Channel(socket, response.connection.transport, response.close)
        try:
            if identity:
                await greet_with_key(channel, identity, key)
            else:
                await greet_as_dialer(channel, security.token)
        except BaseException:
            channel.abort()
            raise
        return channel
