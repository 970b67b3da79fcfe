"""Compressed request bodies, inflated no further than the limit on a request."""

import zlib

from aiohttp import hdrs, web

from colme.protocol import limits

MAX_GZIP_MEMBERS = 64


async def body_of(request: web.Request) -> bytes:
    """aiohttp's own inflating goes on to the end of a refused body, and stalls the loop."""
    encoding = request.headers.get(hdrs.CONTENT_ENCODING, "").lower()
    if encoding in ("br", "zstd"):
        raise web.HTTPUnsupportedMediaType(text=f"{encoding} cannot be read; send gzip")
    body = await request.read()
    try:
        return _inflated(body, encoding) if body and encoding in ("gzip", "deflate") else body
    except zlib.error as error:
        raise web.HTTPBadRequest(text=f"the body is not whole {encoding}: {error}") from None


def _inflated(body: bytes, encoding: str) -> bytes:
    most, plain = limits.MAX_REQUEST_BYTES, b""
    # Some clients send deflate without its header.
    is_bare = encoding == "deflate" and body[0] & 0xF != zlib.DEFLATED
    window = -zlib.MAX_WBITS if is_bare else zlib.MAX_WBITS | 32
    for _ in range(MAX_GZIP_MEMBERS):
        member = zlib.decompressobj(window)
        plain += member.decompress(body, most + 1 - len(plain))
        if len(plain) > most:
            text = f"the body inflates to over {most // limits.MIB} MiB; send it in parts"
            raise web.HTTPRequestEntityTooLarge(most, len(plain), text=text)
        if not member.eof:
            raise zlib.error("it ends early")
        if not (body := member.unused_data):
            return plain
    raise zlib.error(f"it has over {MAX_GZIP_MEMBERS} members")
