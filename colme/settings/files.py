"""Settings outside a process: an experiment's file, a run's identity, and what has changed."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

import tomli_w

from colme.protocol.errors import InputError
from colme.protocol.values import flag_for
from colme.settings.experiment import Experiment, Settings
from colme.settings.groups import family_of
from colme.settings.loading import load_options

E = TypeVar("E", bound=Experiment)
Changes = dict[str, tuple[Any, Any]]
"""The old and the new value, by name."""

INCIDENTAL = {"out", "overwrite", "no_report", "nodes", "grace", "start_timeout", "data", "graph"}
"""A coordinator may come back with other values for these, and still be the same run."""
ALWAYS_FILLED = ("algorithm", "agents", "degree", "depth", "dimensions", "drift", "interval")
STORED_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("rounds", "sigma", "settle", "model")),
    "categories": {},
    "options": {},
    "robust": False,
    "peer_timeout": 10.0,
}
"""What colme 0.1 took for unset, where a run may now hold another value that nobody chose.

Whoever changes the default of one of its settings adds the old one here.
"""


def load_experiment(
    model: type[E], path: Path | None, overrides: Mapping[str, Any], *, flags: bool = True
) -> E:
    """Options among the overrides add to those in the file."""
    experiment = load_options(model, path, overrides, flags=flags)
    if path and "options" in overrides:
        others = {name: value for name, value in overrides.items() if name != "options"}
        options = load_options(model, path, others, flags=flags).options | experiment.options
        experiment = experiment.model_copy(update={"options": options})
    graph, homes = experiment.graph, (Path(), path and path.absolute().parent)
    if isinstance(graph, Path) and family_of(graph) and graph.parent not in homes:
        raise InputError(f"--graph: there is no file {graph}; for the family, write {graph.name}")
    return experiment


def experiment_text(values: dict[str, Any]) -> str:
    try:
        return tomli_w.dumps(values)
    except TypeError:
        # TOML cannot hold an option that is None, and a summary's form is read as well.
        return json.dumps({"settings": values}, indent=2)


def stored_defaults() -> dict[str, Any]:
    return Experiment().model_dump(mode="json") | STORED_DEFAULTS


def identity_of(settings: Settings, asked: Experiment) -> dict[str, Any]:
    """What a run's fingerprint holds. A new setting is in it only where the user changed it."""
    values, unset = settings.flat(), stored_defaults()
    names = {*asked.model_dump(exclude_defaults=True), *STORED_DEFAULTS} - INCIDENTAL
    names = {name for name in names if values[name] != unset[name]}.union(ALWAYS_FILLED)
    values |= settings.flat(exclude_defaults=True)  # Faults, too, go without their defaults.
    return {name: values[name] for name in names}


def changes_between(old: Settings, new: Settings, but: Collection[str] = ()) -> Changes:
    before, after = (each.flat(exclude=set(but)) for each in (old, new))
    return {name: (before[name], after[name]) for name in after if before[name] != after[name]}


def in_words(changes: Changes) -> str:
    return ", ".join(
        f"{flag_for(name)} from {shown(old)} to {shown(new)}"
        for name, (old, new) in changes.items()
    )


def shown(value: Any) -> str:
    return "none" if value is None else value if isinstance(value, str) else json.dumps(value)
