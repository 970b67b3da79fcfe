"""The shared token and TLS."""

import hashlib
import os
import secrets
import ssl
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from colme.net.address import DEFAULT_PORT, Address
from colme.net.tunnel import Identity
from colme.protocol.errors import InputError, RefusedError
from colme.protocol.identity import INVITATION_PREFIX, READ_ONLY_PREFIX
from colme.system.textfile import read_text

TOKEN_VARIABLE = "COLME_TOKEN"
TOKEN_REMEDY = "give both the same COLME_TOKEN or --token-file"
TLS_REMEDY = (
    "run `colme certs credentials > credentials.sh` once, copy both to each machine and run "
    "`. ./credentials.sh` there; or pass --insecure, as behind a proxy that ends TLS"
)
REFUSAL_HEADER = "Colme-Refusal"
"""Says why a WebSocket was not opened, since aiohttp does not show that answer's body."""


class TlsError(RefusedError):
    """The listener did not show who it is: at first contact a mistake, later a passing fault."""


def new_token() -> str:
    return secrets.token_urlsafe(32)


def digest_of(secret: str) -> str:
    """Safe to store, for a secret that is long and random."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def find_token(token_file: Path | None = None) -> str | None:
    """The token in the file, else the one in the environment."""
    if token_file is None:
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
    elif not (token := read_text(token_file).strip()):
        raise InputError(f"--token-file: {token_file} is empty; put the shared token in it")
    if not (token.isascii() and token.isprintable()):
        raise InputError(f"{token_file or TOKEN_VARIABLE}: write the token as one line of ASCII")
    return token or None


@dataclass(frozen=True)
class Security:
    token: str | None = field(default=None, repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_ca: Path | None = None
    tls_name: str | None = None
    """The name that certificates must carry, in place of the host that was dialled."""
    insecure: bool = False
    always_tls: bool = False
    """Even with none of the above, trusting the system's authorities."""

    @property
    def uses_tls(self) -> bool:
        return any((self.tls_cert, self.tls_key, self.tls_ca, self.tls_name, self.always_tls))

    @property
    def is_personal(self) -> bool:
        """Whether the token is a secret from `colme invite`."""
        return (self.token or "").startswith((INVITATION_PREFIX, READ_ONLY_PREFIX))

    @cached_property
    def invitation(self) -> tuple[str, Identity] | None:
        """The node's name and identity, if the token is an invitation."""
        if not (self.token and self.token.startswith(INVITATION_PREFIX)):
            return None
        from colme.net.invitation import read_invitation

        return read_invitation(self.token)

    def url(self, address: Address | str) -> str:
        return f"{'https' if self.uses_tls else 'http'}://{address}"

    def coordinator_url(self, text: str) -> str:
        """Complete and check the coordinator's URL."""
        scheme, _, rest = text.strip().rpartition("://")
        if scheme not in ("", "http", "https"):
            raise InputError(f"--coordinator: write {text!r} like http://127.0.0.1:{DEFAULT_PORT}")
        if scheme == "http" and self.uses_tls:
            raise InputError(f"--coordinator: TLS was asked for, so write https://{rest}")
        port = {"": DEFAULT_PORT, "http": 80, "https": 443}[scheme]
        address = Address.parse(rest.rstrip("/"), "--coordinator", port)
        url = f"{scheme}://{address}" if scheme else self.url(address)
        self.check_dialling(url)
        return url

    def check_dialling(self, url: str) -> None:
        parts = urlsplit(url)
        address = Address(parts.hostname or "")
        is_here = address.is_loopback or address.is_wildcard
        if not (parts.scheme == "https" or is_here or self.insecure):
            raise RefusedError(f"{url} is beyond loopback, with no TLS; {TLS_REMEDY}")

    def check_shared(self) -> None:
        if self.is_personal:
            raise InputError("a coordinator needs the shared token, not a secret from colme invite")

    def check_listening(self, address: Address) -> None:
        if address.is_loopback or self.insecure:
            return
        needs = {f"token ({TOKEN_VARIABLE})": self.token, "TLS": self.uses_tls}
        if lacking := " and no ".join(name for name, has in needs.items() if not has):
            raise InputError(
                f"--listen {address} is open beyond this machine, with no {lacking}; {TLS_REMEDY}"
            )

    @cached_property
    def server_context(self) -> ssl.SSLContext | None:
        if not self.uses_tls:
            return None
        if self.tls_cert is None:
            raise InputError("listening with TLS needs --tls-cert and --tls-key; see colme certs")
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.tls_cert, self.tls_key, password="")
        except OSError as error:
            raise InputError(
                f"cannot use --tls-cert {self.tls_cert} with --tls-key {self.tls_key}: "
                f"{error.strerror}; give a PEM certificate and its unencrypted key"
            ) from None
        return context

    @cached_property
    def client_context(self) -> ssl.SSLContext:
        return self._new_client_context()

    @cached_property
    def tunnel_context(self) -> ssl.SSLContext:
        """For a peer that proves who it is inside the channel, whatever its certificate's name."""
        context = self._new_client_context()
        context.check_hostname = False
        return context

    def _new_client_context(self) -> ssl.SSLContext:
        try:
            return trusting(self.tls_ca)
        except OSError as error:
            raise InputError(
                f"cannot use --tls-ca {self.tls_ca}: {error.strerror}; give a PEM certificate"
            ) from None


def trusting(authority: Path | None) -> ssl.SSLContext:
    """A client's context, for this authority or else the system's."""
    context = ssl.create_default_context(cafile=authority)
    # Python 3.13 sets this, and so refuses authorities made by openssl's usual recipe.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
