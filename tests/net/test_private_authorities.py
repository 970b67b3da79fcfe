"""Certificates as openssl's usual recipe makes them, with no key usage and no key identifiers."""

import asyncio
import ssl
from datetime import UTC, datetime, timedelta

from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from colme.net.address import Address
from colme.net.security import Security
from colme.net.server import Server
from colme.node.io.broker import Broker
from colme.settings.process import StreamOptions
from support.asking import call


async def test_they_serve_where_python_is_strict_by_default(tmp_path, monkeypatch):
    signer, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    pem, now = serialization.Encoding.PEM, datetime.now(UTC)
    for name, owner, extension in (
        ("ca", signer, x509.BasicConstraints(ca=True, path_length=None)),
        ("cert", key, x509.SubjectAlternativeName([x509.DNSName("hub")])),
    ):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={n}") for n in ("ca", name))
        draft = x509.CertificateBuilder(
            issuer, subject, owner.public_key(), 1, now - timedelta(1), now + timedelta(1)
        )
        signed = draft.add_extension(extension, critical=False).sign(signer, hashes.SHA256())
        (tmp_path / name).write_bytes(signed.public_bytes(pem))
    (tmp_path / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )

    def as_in_python_3_13(*arguments, create=ssl.create_default_context, **keywords):
        context = create(*arguments, **keywords)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    async def hello(request):
        return web.json_response("hello")

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    security = Security("token", tmp_path / "cert", tmp_path / "key", tmp_path / "ca", "hub")
    server = Server(security)
    server.app.router.add_get("/hello", hello)
    async with server.listening(Address()) as address:
        assert await call("GET", f"https://{address}/hello", security) == "hello"
        streams = StreamOptions(input="mqtts://hub/topic", mqtt_ca=tmp_path / "ca")
        broker = Broker("--input", streams.input, streams)
        _, writer = await asyncio.open_connection(*address, ssl=broker.tls, server_hostname="hub")
        writer.close()
        await writer.wait_closed()
