"""The files by which a cluster's members trust each other. The authority's key is not kept."""

import contextlib
import ipaddress
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from colme.net.invitation import fleet_invitation
from colme.net.security import Security, new_token
from colme.protocol.errors import InputError
from colme.protocol.values import flag_for

# Every member of a cluster presents this name, so none needs a name or address known in advance.
CLUSTER_NAME = "colme"
MEMBER_NAME = "colme-member"
MEMBERS_PREFIX = "member-"
DEFAULT_DAYS = 825  # The longest that Apple's systems accept.
MAX_DAYS = 36_500
CLOCK_SLACK = timedelta(days=1)

FILE_NAMES = {
    "token_file": "token",
    "tls_ca": "ca.pem",
    "tls_cert": "cert.pem",
    "tls_key": "key.pem",
}


@dataclass(frozen=True)
class Certificates:
    """An authority, and the certificate and key that a cluster's members share, as PEM."""

    authority: str
    certificate: str
    key: str = field(repr=False)


def issue(hosts: Iterable[str] = (), days: int = DEFAULT_DAYS) -> Certificates:
    """Make a new authority, and a certificate for CLUSTER_NAME, loopback and `hosts`."""
    return _issue(ec.generate_private_key(ec.SECP256R1()), CLUSTER_NAME, hosts, days)


def issue_with_members(hosts: Iterable[str], days: int) -> tuple[Certificates, Certificates]:
    """The second is for invited nodes, and cannot pass for the first."""
    signer = ec.generate_private_key(ec.SECP256R1())
    return _issue(signer, CLUSTER_NAME, hosts, days), _issue(signer, MEMBER_NAME, (), days)


def _issue(
    signer: ec.EllipticCurvePrivateKey, name: str, hosts: Iterable[str], days: int
) -> Certificates:
    names = [_general_name(host) for host in (name, "localhost", "127.0.0.1", "::1", *hosts)]
    key = ec.generate_private_key(ec.SECP256R1())
    issuer = _subject("colme authority")
    start = datetime.now(UTC) - CLOCK_SLACK

    def draft(subject: x509.Name, owner: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        signs = owner is signer
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(issuer)
            .public_key(owner.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(start)
            .not_valid_after(start + CLOCK_SLACK + timedelta(days=days))
            .add_extension(x509.BasicConstraints(signs, 0 if signs else None), critical=True)
            .add_extension(_key_usage(signs), critical=True)
            .add_extension(
                x509.SubjectKeyIdentifier.from_public_key(owner.public_key()), critical=False
            )
            .add_extension(
                x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
                critical=False,
            )
        )

    purposes = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    authority = draft(issuer, signer).sign(signer, hashes.SHA256())
    certificate = (
        draft(_subject(name), key)
        .add_extension(x509.SubjectAlternativeName(dict.fromkeys(names)), critical=False)
        .add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        .sign(signer, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Certificates(
        authority.public_bytes(pem).decode(),
        certificate.public_bytes(pem).decode(),
        secret.decode(),
    )


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        pass
    try:
        name = host.encode("idna").decode()
    except UnicodeError:
        name = ""
    if not re.fullmatch(r"(\*\.)?[\w-]+(\.[\w-]+)*", name):
        raise InputError(
            f"--host {host!r} is neither a host name nor an IP address; give it with no port or URL"
        )
    return x509.DNSName(name)


def _key_usage(signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=not signs_certificates,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        encipher_only=False,
        decipher_only=False,
    )


@dataclass(frozen=True)
class Credentials:
    token: str = field(repr=False)
    pems: Mapping[str, bytes] = field(repr=False)
    """By the option that names the file; empty for plain text."""
    tls_name: str | None
    members: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """What invited nodes get in place of `pems`."""

    @classmethod
    def new(cls, token: str | None = None, hosts: Iterable[str] = ()) -> "Credentials":
        ours, theirs = issue_with_members(hosts, DEFAULT_DAYS)
        return replace(
            cls.of(ours, token), members=cls.of(replace(theirs, authority=ours.authority)).pems
        )

    @classmethod
    def kept_in(cls, folder: Path, hosts: Iterable[str] = ()) -> "Credentials":
        """Those of a coordinator's kit. The token is new if it is missing, and so are the rest."""
        token = folder / FILE_NAMES["token_file"]
        new = cls.new(token.read_text().strip() if token.exists() else None, hosts)
        try:
            pems, members = (
                {
                    option: (folder / f"{start}{FILE_NAMES[option]}").read_bytes()
                    for option in new.pems
                }
                for start in ("", MEMBERS_PREFIX)
            )
        except FileNotFoundError:
            return new
        return replace(new, pems=pems, members=members)

    @classmethod
    def of(cls, certificates: Certificates, token: str | None = None) -> "Credentials":
        pems = {
            "tls_ca": certificates.authority.encode(),
            "tls_cert": certificates.certificate.encode(),
            "tls_key": certificates.key.encode(),
        }
        return cls(token or new_token(), pems, CLUSTER_NAME)

    @classmethod
    def for_run(cls, given: Security, *, tls: bool) -> "Credentials":
        """What the user gave, and new ones for the rest."""
        if not given.uses_tls:
            token = given.token or new_token()
            return cls.new(token) if tls else cls(token, {}, None)
        if not tls:
            raise InputError("--no-tls contradicts the --tls flags or variables; drop either")
        _ = given.server_context, given.client_context  # These refuse files that cannot be used.
        if given.tls_name is None:
            raise InputError(
                "every host presents the same --tls-cert, so pass a name that it carries as "
                "--tls-name; or drop the --tls flags, and the run makes its own"
            )
        paths = {"tls_ca": given.tls_ca, "tls_cert": given.tls_cert, "tls_key": given.tls_key}
        pems = {option: path.read_bytes() for option, path in paths.items() if path}
        return cls(given.token or new_token(), pems, given.tls_name)

    @property
    def files(self) -> dict[str, bytes]:
        contents = {"token_file": f"{self.token}\n".encode(), **self.pems}
        return {FILE_NAMES[option]: content for option, content in contents.items()}

    @property
    def members_files(self) -> dict[str, bytes]:
        return {MEMBERS_PREFIX + FILE_NAMES[option]: pem for option, pem in self.members.items()}

    def invitation_for(self, name: str) -> "Credentials":
        """Neither the token nor the coordinator's key."""
        if self.pems and not self.members:
            raise InputError(
                f"node {name} is invited, so it must not have your --tls-key; drop the --tls "
                "flags, and the run makes its own"
            )
        return Credentials(fleet_invitation(self.token, name), self.members, self.tls_name)

    def options(self, folder: Path) -> dict[str, str | bool]:
        """The settings of a process that finds `files` in `folder`."""
        paths = {option: str(folder / FILE_NAMES[option]) for option in ("token_file", *self.pems)}
        return {**paths, **({"tls_name": self.tls_name} if self.tls_name else {"insecure": True})}

    def write(self, folder: Path, *, with_token: bool = True) -> None:
        """Only the user can read the files."""
        files = self.files
        if not with_token:
            del files[FILE_NAMES["token_file"]]
        try:
            if taken := [name for name in files if (folder / name).exists()]:
                raise InputError(
                    f"{folder / taken[0]} exists, and a cluster may depend on it; choose another "
                    "folder, or remove this one first"
                )
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for name, content in files.items():
                (folder / name).touch(mode=0o600, exist_ok=False)
                (folder / name).write_bytes(content)
        except OSError as error:
            raise InputError(
                f"cannot write to {folder}: {error.strerror}; choose another"
            ) from None

    @contextlib.contextmanager
    def in_use(self) -> Iterator[tuple[Security, Path]]:
        """For this process, by way of a folder that lasts as long as the run."""
        with tempfile.TemporaryDirectory(prefix="colme-credentials-") as name:
            folder = Path(name)
            self.write(folder)
            paths = {option: folder / FILE_NAMES[option] for option in self.pems}
            cert, key, authority = map(paths.get, ("tls_cert", "tls_key", "tls_ca"))
            yield Security(self.token, cert, key, authority, self.tls_name, not self.pems), folder


def as_flags(options: Mapping[str, object]) -> list[str]:
    return [
        flag_for(name) + f"={each}" * (each is not True)
        for name, value in options.items()
        for each in (value if isinstance(value, list) else [value])
        if each is not False
    ]
