"""A command's flags, made from settings models so that each is described once, and its help."""

import inspect
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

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
COMMON, OTHER = "Common flags", "Other flags"
FLAG_WIDTH = 26
# click keeps the lines of a paragraph that starts with this; here those are examples.
EXAMPLES = "\b\n"


class Flag(click.Option):
    def __init__(self, *args: Any, topic: str = OTHER, **attributes: Any) -> None:
        super().__init__(*args, **attributes)
        self.topic = topic


class Subcommand(click.Command):
    def __init__(self, *args: Any, common: str, **attributes: Any) -> None:
        super().__init__(*args, **attributes)
        self.common = common.split()

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for paragraph in inspect.cleandoc(self.help or "").split("\n\n"):
            if paragraph.startswith(EXAMPLES):
                with formatter.section("Examples"):
                    formatter.write(f"{paragraph.removeprefix(EXAMPLES)}\n")
            else:
                formatter.write_paragraph()
                formatter.write_text(paragraph)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = {p.opts[0]: p for p in self.get_params(ctx) if isinstance(p, click.Option)}
        topics = {COMMON: [flags.pop(name) for name in self.common]}
        for flag in flags.values():
            topics.setdefault(flag.topic if isinstance(flag, Flag) else OTHER, []).append(flag)
        topics[OTHER] = topics.pop(OTHER)
        for topic, members in topics.items():
            with formatter.section(topic):
                _write_flags(filter(None, (f.get_help_record(ctx) for f in members)), formatter)


def _write_flags(records: Iterable[tuple[str, str]], formatter: click.HelpFormatter) -> None:
    named = [(names.replace(" / ", ", "), text) for names, text in records]
    if sys.stdout.isatty():
        formatter.write_dl([(names.ljust(FLAG_WIDTH), text) for names, text in named], FLAG_WIDTH)
    else:
        # In a pipe a flag keeps to one line, so that grep finds all of it.
        formatter.write("".join(f"  {names:{FLAG_WIDTH}}  {text}\n" for names, text in named))


def subcommand(name: str, *, common: str) -> Callable[[Callable[..., Any]], Subcommand]:
    """`common` names the few flags that the help shows first."""
    return click.command(name, cls=Subcommand, common=common)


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


def given_in(model: type[BaseModel], flags: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in flags.items()
        if name in model.model_fields and value is not None and value != ()
    }


def load(model: type[M], flags: Mapping[str, Any], path: Path | None = None) -> M:
    """The model's settings from a file and the flags that were given, which win."""
    given = given_in(model, flags)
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
