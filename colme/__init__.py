"""Peer-to-peer online personalized mean estimation."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from colme.api import run, simulate
    from colme.coordinator.result import Result
    from colme.protocol.errors import ColmeError, InputError

__all__ = ["ColmeError", "InputError", "Result", "run", "simulate"]

# Imported on first use, so that a node process loads only what it needs.
_HOMES = {
    "ColmeError": "colme.protocol.errors",
    "InputError": "colme.protocol.errors",
    "Result": "colme.coordinator.result",
    "run": "colme.api",
    "simulate": "colme.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'colme' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
