"""Algorithms by name."""

import difflib
import importlib
import importlib.util
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from colme.estimate.algorithm import Algorithm
from colme.protocol.errors import InputError

# Imported on first use, so that a node pays only for the one it runs.
BUILT_IN = {
    "b-colme": "paper.b_colme:BColme",
    "c-colme": "paper.c_colme:CColme",
    "colme": "paper.colme:Colme",
    "s-colme": "paper.colme:SimpleColme",
    "eb-colme": "eb.algorithm:EbColme",
    "mix-colme": "mix.algorithm:MixColme",
    "local": "paper.local:Local",
}
MODELS = {"mix-linear": "models.linear:Linear", "mix-logistic": "models.logistic:Logistic"}
"""Those that --model chooses."""

_registered: dict[str, type[Algorithm]] = {}

A = TypeVar("A", bound=type[Algorithm])


def register_algorithm(name: str) -> Callable[[A], A]:
    """A class decorator that makes an algorithm available as `algorithm=name`."""
    if name in BUILT_IN | MODELS or not re.fullmatch(r"[\w.-]{1,64}", name):
        raise InputError(f"cannot register {name!r}: use a new name of letters, digits and dashes")

    def register(algorithm: A) -> A:
        _registered[name] = algorithm
        return algorithm

    return register


def algorithm_names() -> list[str]:
    return [*BUILT_IN, *MODELS, *_registered]


def find_algorithm(name: str) -> type[Algorithm]:
    """The class that runs as `algorithm=name`, to subclass."""
    if name in _registered:
        return _registered[name]
    if name not in BUILT_IN | MODELS:
        close = difflib.get_close_matches(name.lower(), algorithm_names(), n=1)
        raise InputError(
            f"--algorithm: there is no {name!r}; {f'did you mean {close[0]}? ' if close else ''}"
            f"Choose from {', '.join(algorithm_names())}, or load your own with --plugin"
        )
    module, class_name = (BUILT_IN | MODELS)[name].split(":")
    found: type[Algorithm] = getattr(importlib.import_module(f"{__package__}.{module}"), class_name)
    return found


def load_plugins(plugins: Iterable[str]) -> None:
    """Import files or modules that register algorithms. Only the local user can name them."""
    for plugin in plugins:
        try:
            if plugin.endswith(".py"):
                _import_file(Path(plugin).resolve())
            else:
                importlib.import_module(plugin)
        except Exception as error:
            raise InputError(f"--plugin {plugin}: {type(error).__name__}: {error}") from error


def _import_file(path: Path) -> None:
    name = f"colme_plugin_{abs(hash(path))}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
