"""Reading and writing an experiment's file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import tomli_w

from colme.protocol.errors import InputError
from colme.settings import Experiment
from colme.settings.graph import family_of
from colme.settings.loading import load_options

E = TypeVar("E", bound=Experiment)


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
