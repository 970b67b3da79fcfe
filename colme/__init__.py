"""Peer-to-peer online personalized mean estimation."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from colme.agent import Agent, Gateway
    from colme.api import run, simulate
    from colme.estimate.algorithm import Algorithm, Field, Inbox, Step, Summary
    from colme.estimate.models.averaging import register_learner
    from colme.estimate.models.learner import Learner
    from colme.estimate.registry import find_algorithm, register_algorithm
    from colme.prediction import learner_of, predict
    from colme.protocol.errors import ColmeError, InputError
    from colme.protocol.traits import Traits
    from colme.results.result import Result

__all__ = [
    "Agent",
    "Algorithm",
    "ColmeError",
    "Field",
    "Gateway",
    "Inbox",
    "InputError",
    "Learner",
    "Result",
    "Step",
    "Summary",
    "Traits",
    "find_algorithm",
    "learner_of",
    "predict",
    "register_algorithm",
    "register_learner",
    "run",
    "simulate",
]

# Imported on first use, so that a node process loads only what it needs.
_HOMES = {
    **dict.fromkeys(("Agent", "Gateway"), "agent"),
    "Learner": "estimate.models.learner",
    "register_learner": "estimate.models.averaging",
    **dict.fromkeys(("learner_of", "predict"), "prediction"),
    "Result": "results.result",
    "Traits": "protocol.traits",
    **dict.fromkeys(("find_algorithm", "register_algorithm"), "estimate.registry"),
    **dict.fromkeys(("run", "simulate"), "api"),
    **dict.fromkeys(("ColmeError", "InputError"), "protocol.errors"),
    **dict.fromkeys(("Algorithm", "Field", "Inbox", "Step", "Summary"), "estimate.algorithm"),
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'colme' has no attribute {name!r}")
        return getattr(importlib.import_module(f"colme.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
