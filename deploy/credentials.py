"""The files by which a cluster's members trust each other."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from colme.deploy.authority import CLUSTER_NAME, Certificates, issue
from colme.net.security import Security, new_token
from colme.protocol.errors import InputError
from colme.protocol.values import flag_for

FILE_NAMES = {
    "token_file": "token",
    "tls_ca": "ca.pem",
    "tls_cert": "cert.pem",
    "tls_key": "key.pem",
}


@dataclass(frozen=True)
class Credentials:
    token: str = field(repr=False)
    pems: Mapping[str, bytes] = field(repr=False)
    """By the option that names the file; empty for plain text."""
    tls_name: str | None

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
            return cls.of(issue(), token) if tls else cls(token, {}, None)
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
    return [flag_for(name) + f"={value}" * (value is not True) for name, value in options.items()]
