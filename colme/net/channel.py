"""A WebSocket that carries whole messages, and on which sending never waits."""

import asyncio
import contextlib
from collections.abc import Callable

from aiohttp import ClientWebSocketResponse, WebSocketError, WSMsgType, web

from colme.net.tunnel import Tunnel
from colme.protocol import limits
from colme.protocol.codec import Message, encode
from colme.protocol.errors import ProtocolError
from colme.protocol.identity import TOKEN_KEY

# msgpack never uses this byte, so it can announce a message that comes in chunks.
CHUNKED = b"\xc1"
SIZE_BYTES = 4
# The highest mark that uvloop takes. With the largest message, what is unsent stays below it.
NEVER_PAUSE_BYTES = 2**31 - 1
MOST_UNSENT_BYTES = NEVER_PAUSE_BYTES - limits.MAX_MESSAGE_BYTES - limits.MAX_FRAME_BYTES


class Channel:
    def __init__(
        self,
        socket: web.WebSocketResponse | ClientWebSocketResponse,
        transport: asyncio.Transport,
        release: Callable[[], None] = lambda: None,
    ) -> None:
        """Open `socket` with no `autoping`. `release` gives a dialer's connection back."""
        self._socket, self._transport, self._release = socket, transport, release
        # One slow reader must not stall the others, so `send` bounds the buffer and never drains.
        if not transport.is_closing():
            transport.set_write_buffer_limits(high=NEVER_PAUSE_BYTES)
        self._unsent_limit = limits.MAX_UNSENT_BYTES
        self._failure = "the connection closed"
        self._has_ended = self._trusted = False
        self._tunnel: Tunnel | None = None
        self.key = TOKEN_KEY
        """What the other end has proved."""
        self.local_host: str = (transport.get_extra_info("sockname") or ("",))[0]

    def trust(self) -> None:
        """Lift the size limit of the handshake."""
        self._trusted = True

    async def enter(self, tunnel: Tunnel, *, first: bool) -> str:
        """Send all that follows through the tunnel. Returns the key that the other end proved."""
        heard = b"" if first else await self.receive()
        while True:
            if answer := tunnel.shake(heard):
                await self.send(answer)
            if tunnel.far_key:
                self._tunnel = tunnel
                return tunnel.far_key
            heard = await self.receive()

    async def send(self, data: bytes) -> None:
        """Lets no other task run. A failure shows as an error in `receive`."""
        if self._transport.is_closing():
            return
        size, step = len(data), limits.MAX_FRAME_BYTES
        if size * limits.MAX_UNSENT_MESSAGES > self._unsent_limit:
            self._unsent_limit = min(size * limits.MAX_UNSENT_MESSAGES, MOST_UNSENT_BYTES)
        if self._transport.get_write_buffer_size() > self._unsent_limit:
            self.abort(f"it stopped reading, with over {self._unsent_limit} bytes unsent")
            return
        try:
            if self._tunnel:
                data = self._tunnel.seal(data)
            if len(data) > step:
                await self._socket.send_bytes(CHUNKED + len(data).to_bytes(SIZE_BYTES, "little"))
            for start in range(0, len(data) or 1, step):
                await self._socket.send_bytes(data[start : start + step])
        except ConnectionError:
            self.abort()

    async def send_message(self, message: Message) -> None:
        await self.send(encode(message))

    async def receive(self) -> bytes:
        """The next message. Raises ConnectionError or ProtocolError."""
        data = await self._next_frame()
        if not self._trusted:
            if len(data) > limits.MAX_HANDSHAKE_BYTES:
                raise ProtocolError(f"a handshake over {limits.MAX_HANDSHAKE_BYTES} bytes")
        elif len(data) == 1 + SIZE_BYTES and data[:1] == CHUNKED:
            data = await self._chunks(int.from_bytes(data[1:], "little"))
        return self._tunnel.open(data) if self._tunnel else data

    async def _chunks(self, size: int) -> bytes:
        if size > limits.MAX_MESSAGE_BYTES:
            raise ProtocolError(f"a message of {size} bytes is over {limits.MAX_MESSAGE_BYTES}")
        chunks = []
        for lacking in range(size, 0, -limits.MAX_FRAME_BYTES):
            chunks.append(await self._next_frame())
            if len(chunks[-1]) != min(lacking, limits.MAX_FRAME_BYTES):
                raise ProtocolError("a chunk's size contradicts its header")
        return b"".join(chunks)

    async def _next_frame(self) -> bytes:
        while not self._has_ended:
            frame = await self._socket.receive()
            if frame.type is WSMsgType.BINARY:
                data: bytes = frame.data
                return data
            if frame.type is WSMsgType.TEXT:
                raise ProtocolError("a text frame, where only binary ones are allowed")
            if isinstance(frame.data, WebSocketError):
                raise ProtocolError(f"a bad WebSocket frame: {frame.data}")
            if frame.type is WSMsgType.PING:
                await self._answer_ping(frame.data)
            elif frame.type is not WSMsgType.PONG:
                self._has_ended = True
        raise ConnectionError(self._failure)

    async def _answer_ping(self, data: bytes) -> None:
        """Pongs must not pile up for an end that reads none."""
        if not (self._transport.is_closing() or self._transport.get_write_buffer_size()):
            await self._socket.pong(data)

    def abort(self, reason: str | None = None) -> None:
        self._failure = reason or self._failure
        self._transport.abort()
        self._release()

    async def close(self) -> None:
        """Deliver what is queued, if the other end takes it soon."""
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(limits.CLOSE_SECONDS):
                    await self._socket.close()
        finally:
            self.abort()
