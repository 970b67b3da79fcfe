"""Making and reading invitations. Nodes with the shared token never import this."""

import base64
import functools
import hashlib
import hmac
import secrets
import zlib
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from colme.net.tunnel import Identity, password_of
from colme.protocol.errors import InputError
from colme.protocol.identity import INVITATION_PREFIX

SEED_BYTES = KEY_BYTES = 32
CHECK_BYTES = 4
# RFC 5280's date for a certificate that never expires.
FOREVER = datetime(2000, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)


def _pem(seed: bytes, secret: str) -> str:
    """Ed25519 signs deterministically, so a seed always gives the same certificate."""
    key = Ed25519PrivateKey.from_private_bytes(seed)
    name = x509.Name.from_rfc4514_string("CN=colme")
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *FOREVER).sign(key, None)
    pem, locked = serialization.Encoding.PEM, serialization.BestAvailableEncryption
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, locked(password_of(secret)))
    return (certificate.public_bytes(pem) + private).decode()


def new_holders_identity(token: str) -> Identity:
    return Identity(_pem(secrets.token_bytes(SEED_BYTES), token), token)


def new_invitation(name: str, holders_key: str, seed: bytes | None = None) -> str:
    """A private key, the key of the coordinator that it trusts, and the node's name."""
    body = (seed or secrets.token_bytes(SEED_BYTES)) + bytes.fromhex(holders_key) + name.encode()
    return INVITATION_PREFIX + base64.urlsafe_b64encode(body + _check(body)).decode().rstrip("=")


@functools.cache
def _root_of(token: str) -> bytes:
    """Slow, since an invited node could test guesses at the token against its own secret."""
    return hashlib.scrypt(token.encode(), salt=b"colme fleet", n=2**14, r=8, p=5)


@functools.cache
def fleet_identity(token: str) -> Identity:
    return Identity(_pem(hmac.digest(_root_of(token), b"holders", "sha256"), token), token)


def fleet_invitation(token: str, name: str) -> str:
    """It follows from the token, so a launcher and a coordinator agree on it without talking."""
    seed = hmac.digest(_root_of(token), f"node {name}".encode(), "sha256")
    return new_invitation(name, fleet_identity(token).token_key, seed)


def read_invitation(secret: str) -> tuple[str, Identity]:
    """The node's name and identity."""
    try:
        data = base64.urlsafe_b64decode(secret.removeprefix(INVITATION_PREFIX) + "==")
        body, start = data[:-CHECK_BYTES], SEED_BYTES + KEY_BYTES
        name = body[start:].decode() if data[-CHECK_BYTES:] == _check(body) else ""
    except ValueError:
        name = ""
    if not name:
        raise InputError("the invitation is damaged; copy all that colme invite printed")
    return name, Identity(_pem(body[:SEED_BYTES], secret), secret, body[SEED_BYTES:start].hex())


def _check(body: bytes) -> bytes:
    """Against slips in copying."""
    return zlib.crc32(body).to_bytes(CHECK_BYTES)
