"""Flags made from settings models, so that a setting is described once."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from colme.cli.help import OTHER, Flag
from colme.net.security import Security
from colme.protocol.values import flag_for
from colme.settings.loading import load_options
from colme.settings.process import LogOptions, SecurityOptions
from colme.system.logs import configure_logging

F = TypeVar("F", bound=Callable[..., Any])
M = TypeVar("M", bound=BaseModel)

FILE_ONLY = {"faults"}

experiment_argument = click.argument(
    "experiment", required=False, metavar="[EXPERIMENT.toml]", type=click.Path(path_type=Path)
)


class _OneOrMore(click.types.StringParamType):
    """In a variable, a space is part of the one value."""

    envvar_list_splitter = "\n"


def flags_of(
    *models: type[BaseModel], variables: bool = False, without: Collection[str] = ()
) -> Callable[[F], F]:
    """Add a flag for each field. With `variables`, COLME_<FLAG> sets it too."""

    def decorate(command: F) -> F:
        fields = {name: field for model in models for name, field in model.model_fields.items()}
        for name, field in reversed(fields.items()):
            if name not in FILE_ONLY and name not in without:
                command = _option(name, field, variables, _topic(name, models))(command)
        return command

    return decorate


def _topic(name: str, models: Collection[type[BaseModel]]) -> str:
    """The first sentence about the group that defines a setting."""
    groups = (group for model in models for group in reversed(model.__mro__))
    home = next(group for group in groups if name in getattr(group, "model_fields", ()))
    return (home.__doc__ or OTHER).partition(".")[0]


def _option(name: str, field: FieldInfo, variable: bool, topic: str) -> Callable[[F], F]:
    flag = flag_for(name)
    text = " ".join((field.description or "").split())
    common: dict[str, Any] = {"cls": Flag, "topic": topic}
    if variable:
        common["envvar"] = "COLME_OPTION" if name == "options" else f"COLME_{name.upper()}"
    if name == "options":
        return click.option(flag, name, metavar="KEY=VALUE", multiple=True, help=text, **common)
    if field.annotation in (bool, bool | None):
        switch = flag if name.startswith("no_") else f"{flag}/--no-{flag[2:]}"
        return click.option(switch, name, is_flag=True, default=None, help=text, **common)
    if isinstance(field.default, str | int | float):
        default = field.default if isinstance(field.default, str) else f"{field.default:g}"
        text += f" Default: {default}."
    repeats = field.annotation == tuple[str, ...] or name == "categories"
    if tuple[str, ...] in get_args(field.annotation):
        repeats, common["type"] = True, _OneOrMore()
    return click.option(flag, name, metavar=_metavar(field), multiple=repeats, help=text, **common)


def _metavar(field: FieldInfo) -> str:
    kind: Any = field.annotation
    if get_origin(kind) is Literal:
        return "|".join(get_args(kind))
    if get_origin(kind) in (Union, UnionType):
        kind = get_args(kind)[0]
    kind = getattr(kind, "__origin__", kind)
    kind = get_origin(kind) or kind
    if kind is tuple and field.annotation != tuple[str, ...]:
        return "LIST"
    return {int: "N", float: "X", Path: "PATH"}.get(kind, "TEXT")


def load(model: type[M], flags: Mapping[str, Any], path: Path | None = None) -> M:
    """The model's settings from a file and the flags that were given, which win."""
    given = {
        name: value
        for name, value in flags.items()
        if name in model.model_fields and value is not None and value != ()
    }
    if "algorithm" in model.model_fields:
        # An experiment. Commands that take none are spared the import of its settings.
        from colme.settings.files import load_experiment

        return cast(M, load_experiment(cast(Any, model), path, given))
    return load_options(model, path, given)


def shared_security(flags: Mapping[str, Any]) -> Security:
    """For a command that starts a coordinator, now or later."""
    security = load(SecurityOptions, flags).security()
    security.check_shared()
    return security


def start_logging(flags: Mapping[str, Any]) -> LogOptions:
    options = load(LogOptions, flags)
    configure_logging(options.log_format, options.log_level)
    return options
