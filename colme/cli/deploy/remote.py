"""What `colme deploy ssh` and `colme deploy slurm` share."""

from collections.abc import Mapping
from typing import Any

import click

from colme.cli.options import F, flags_of, shared_security
from colme.deploy.credentials import Credentials
from colme.settings.process import SecurityOptions


def security_flags(command: F) -> F:
    no_tls = click.option(
        "--no-tls", is_flag=True, help="Leave links unencrypted. A token still guards them."
    )
    return flags_of(SecurityOptions, variables=True, without={"insecure"})(no_tls(command))


def credentials_from(flags: Mapping[str, Any]) -> Credentials:
    return Credentials.for_run(shared_security(flags), tls=not flags["no_tls"])
