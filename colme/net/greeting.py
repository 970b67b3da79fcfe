"""How every WebSocket opens: both ends prove the token or a key, and no secret crosses the wire."""

import hmac
import secrets
from collections.abc import Collection
from typing import Annotated

from pydantic import Field

from colme.net.channel import Channel
from colme.net.security import TOKEN_REMEDY, TlsError
from colme.net.tunnel import Identity
from colme.protocol.codec import PROTOCOL_VERSION, Decoder
from colme.protocol.errors import RefusedError
from colme.protocol.handshake import NONCE_BYTES, Accepted, Answer, Challenge, Refusal
from colme.protocol.identity import TOKEN_KEY, Introduction

_challenge = Decoder[Challenge](Challenge)
_answer = Decoder[Introduction](Introduction)
_verdict = Decoder[Accepted | Refusal](Annotated[Accepted | Refusal, Field(discriminator="type")])


class Doorkeeper:
    def identity(self) -> Identity | None:
        """What this end proves to invited nodes."""
        return None

    def admit(self, key: str) -> None:
        """Raises RefusedError unless the owner of this key may open a channel."""
        raise RefusedError("it takes no invitations")

    def watchers(self) -> Collection[str]:
        """The digests of the read-only secrets."""
        return ()


def prove(token: str | None, role: bytes, challenge: bytes, nonce: bytes) -> bytes:
    """The role and the version keep a proof from passing for the other end's, or a later one."""
    signed = bytes([PROTOCOL_VERSION]) + role + challenge + nonce
    return hmac.digest(token.encode(), signed, "sha256") if token else b""


def _check_versions(dialer: int, listener: int) -> None:
    if dialer != listener:
        raise RefusedError(
            f"the dialer speaks protocol version {dialer} and the listener {listener}; upgrade "
            f"colme on the {'dialer' if dialer < listener else 'listener'}"
        )


async def refuse(channel: Channel, reason: str) -> None:
    await channel.send_message(Refusal(reason=reason[:2000]))
    await channel.close()


async def greet_as_dialer(channel: Channel, token: str | None) -> None:
    challenge = _challenge(await channel.receive())
    _check_versions(PROTOCOL_VERSION, challenge.version)
    nonce = secrets.token_bytes(NONCE_BYTES)
    proof = prove(token, b"dialer", challenge.nonce, nonce)
    await channel.send_message(Answer(version=PROTOCOL_VERSION, nonce=nonce, proof=proof))
    verdict = _verdict(await channel.receive())
    if isinstance(verdict, Refusal):
        raise RefusedError(verdict.reason)
    if not hmac.compare_digest(verdict.proof, prove(token, b"listener", challenge.nonce, nonce)):
        raise RefusedError(f"wrong token: the listener could not prove ours; {TOKEN_REMEDY}")
    channel.trust()


async def greet_with_key(channel: Channel, identity: Identity, expected: str) -> None:
    """As the dialer, where either end is invited. Nothing here depends on the token."""
    _check_versions(PROTOCOL_VERSION, _challenge(await channel.receive()).version)
    nonce, certificate = secrets.token_bytes(NONCE_BYTES), identity.certificate
    await channel.send_message(
        Introduction(version=PROTOCOL_VERSION, nonce=nonce, proof=b"", certificate=certificate)
    )
    verdict = _verdict(await channel.receive())
    if isinstance(verdict, Refusal):
        raise TlsError(verdict.reason)
    if await channel.enter(identity.as_dialer(), first=True) != (expected or identity.token_key):
        raise TlsError("its key is not the one expected; was the invitation for another run?")
    verdict = _verdict(await channel.receive())
    if isinstance(verdict, Refusal):
        raise RefusedError(verdict.reason)
    channel.key = expected
    channel.trust()


async def _hear_key(channel: Channel, certificate: bytes, doorkeeper: Doorkeeper) -> None:
    if (identity := doorkeeper.identity()) is None:
        raise RefusedError("it knows of no invitations; if that lasts, this one is for another run")
    tunnel = identity.as_listener(certificate)
    await channel.send_message(Accepted(proof=b""))
    key = await channel.enter(tunnel, first=False)
    channel.key = TOKEN_KEY if key == identity.token_key else key
    if channel.key != TOKEN_KEY:
        doorkeeper.admit(key)
    await channel.send_message(Accepted(proof=b""))
    channel.trust()


async def greet_as_listener(
    channel: Channel, token: str | None, doorkeeper: Doorkeeper | None = None
) -> None:
    """The dialer proves first, so a stranger gets no digest to guess the token from."""
    challenge = secrets.token_bytes(NONCE_BYTES)
    await channel.send_message(Challenge(version=PROTOCOL_VERSION, nonce=challenge))
    answer = _answer(await channel.receive())
    _check_versions(answer.version, PROTOCOL_VERSION)
    if answer.certificate:
        await _hear_key(channel, answer.certificate, doorkeeper or Doorkeeper())
        return
    if not hmac.compare_digest(answer.proof, prove(token, b"dialer", challenge, answer.nonce)):
        if not token:
            raise RefusedError(f"a token was offered, but the listener has none; {TOKEN_REMEDY}")
        raise RefusedError(f"{'wrong' if answer.proof else 'missing'} token; {TOKEN_REMEDY}")
    await channel.send_message(Accepted(proof=prove(token, b"listener", challenge, answer.nonce)))
    channel.trust()
