"""A folder with what a cluster's members need to trust each other."""

from pathlib import Path

from colme.deploy.authority import CLUSTER_NAME, Certificates
from colme.protocol.errors import InputError

TOKEN, AUTHORITY, CERTIFICATE, KEY = "token", "ca.pem", "cert.pem", "key.pem"


def write_credentials(folder: Path, token: str, certificates: Certificates) -> dict[str, str]:
    """Write files that only the user can read, and return the variables that name them."""
    contents = {
        TOKEN: f"{token}\n",
        AUTHORITY: certificates.authority,
        CERTIFICATE: certificates.certificate,
        KEY: certificates.key,
    }
    folder = folder.absolute()
    try:
        if taken := [name for name in contents if (folder / name).exists()]:
            raise InputError(
                f"{folder / taken[0]} exists, and a cluster may depend on it; choose another "
                "folder, or remove this one first"
            )
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name, content in contents.items():
            (folder / name).touch(mode=0o600, exist_ok=False)
            (folder / name).write_text(content)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; choose another") from None
    return {
        "COLME_TOKEN_FILE": str(folder / TOKEN),
        "COLME_TLS_CA": str(folder / AUTHORITY),
        "COLME_TLS_CERT": str(folder / CERTIFICATE),
        "COLME_TLS_KEY": str(folder / KEY),
        "COLME_TLS_NAME": CLUSTER_NAME,
    }
