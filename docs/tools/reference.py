"""Write settings.md, commands.md and the Helm chart's lists of flags. `make docs` runs this.

Only what follows MARK in each page is replaced, and the chart's rules after each blank line.
"""

import inspect
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
from pydantic import BaseModel

from colme.cli.main import colme as root
from colme.protocol import limits
from colme.settings.experiment import Experiment
from colme.settings.process import (
    ClientOptions,
    LogOptions,
    NodeOptions,
    SecurityOptions,
    StreamOptions,
)

DOCS = Path(__file__).parents[1]
MARK = "<!-- `make docs` writes the rest of this page from the source. Do not edit it here. -->"
CHART = DOCS.parent / "deploy/helm/colme"
CHART_RULES = re.compile(r"(?s)(?<=\n\n).*?(?=\n      })")
# The chart sets these itself, or has its own rules for them.
CHART_SETTINGS = {"nodes", "out", "overwrite"}
CHART_FLAGS = {"coordinator", "name", "listen", "advertise", "dial_only", "state", "plugin"}
CHART_FLAGS |= {"agents", "input", "output"}

# A group of settings that is not named here is headed by its class's name, and comes last.
GROUPS = {
    "AlgorithmSettings": ("The experiment", "[Choosing an algorithm](algorithms.md#choosing)"),
    "TableSettings": ("Your own data", "[Your own data](data.md)"),
    "TrackingSettings": ("Tracking", "[Tracking through time](tracking.md)"),
    "EstimateSettings": ("Estimates", "[Reading an estimate](estimates.md)"),
    "ModelSettings": ("Models", "[Models](models.md)"),
    "PopulationSettings": ("Synthetic agents and the graph", "[Experiments](experiments.md)"),
    "StreamSettings": ("Drawing samples", "[Experiments](experiments.md)"),
    "LinkSettings": ("Links and algorithms", "[Algorithms](algorithms.md)"),
    "PrivacySettings": ("Privacy", "[Privacy](privacy.md)"),
    "ScheduleSettings": ("Time and faults", "[Live runs](live.md) and [Faults](faults.md)"),
    "LaunchSettings": ("Processes and results", "[Experiments](experiments.md)"),
}
LIMITS = {
    "Agents": limits.MAX_AGENTS,
    "Agents × degree": limits.MAX_DIRECTED_LINKS,
    "Depth": limits.MAX_DEPTH,
    "Rounds": limits.MAX_ROUNDS,
    "Coordinates of a sample": limits.MAX_DIMENSIONS,
    "Characters in a name": limits.MAX_NAME_CHARS,
    "Node processes of `colme run`": limits.MAX_LOCAL_NODES,
}
# Flags that settings.md describes are not repeated under each command that takes them.
SHARED = {
    "[the settings of a run](settings.md#settings-of-a-run)": [Experiment],
    "[the settings of a node](settings.md#settings-of-a-node)": [NodeOptions, StreamOptions],
    "[the flags for security and logs](settings.md#security-and-logs)": [
        SecurityOptions,
        LogOptions,
    ],
    "[the flags for a token and TLS](settings.md#security-and-logs)": [ClientOptions],
}


def command_named(*words: str) -> click.Command:
    command = root
    for word in words:
        command = command.get_command(click.Context(command), word)
    return command


def prose(text: str) -> str:
    """A help text as one line of Markdown, with its flags and addresses set as code."""
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    code = r"(?<![\w-])--[a-z][\w-]*|\S+://[^\s,;]*[^\s,;.]|\S*\[\S*[^\s,;.]|\b\w+_\w+\b"
    parts[::2] = [re.sub(code, r"`\g<0>`", part) for part in parts[::2]]
    return "".join(parts).replace("|", r"\|")


def table(header: tuple[str, str], rows: list[tuple[str, str]]) -> str:
    return "\n".join(f"| {name} | {text} |" for name, text in [header, ("---", "---"), *rows])


def meaning(option: click.Option) -> str:
    text = prose(option.help or "")
    if "|" in (option.metavar or ""):
        text += f" One of {', '.join(f'`{choice}`' for choice in option.metavar.split('|'))}."
    return text


def settings_table(fields: dict, command: str) -> str:
    options = {option.name: option for option in command_named(command).params}
    rows = [
        (
            f"`{name.replace('_', '-')}`",
            meaning(options[name]) if name in options else prose(field.description),
        )
        for name, field in fields.items()
    ]
    return table(("setting", "meaning"), rows)


def settings() -> Iterator[str]:
    yield "## Settings of a run"
    order = list(GROUPS)
    groups = sorted(
        (group for group in Experiment.__mro__[1:] if issubclass(group, BaseModel)),
        key=lambda group: order.index(group.__name__) if group.__name__ in order else len(order),
    )
    for group in groups:
        if fields := group.model_fields:
            title, guide = GROUPS.get(group.__name__, (group.__name__, "[the manual](index.md)"))
            yield from (f"### {title}", f"See {guide}.", settings_table(fields, "run"))
    yield "## Settings of a node"
    yield "These are flags of `colme node`. [Live runs](live.md) shows them in use."
    yield settings_table(NodeOptions.model_fields | StreamOptions.model_fields, "node")
    yield "## Security and logs"
    yield "These are flags of the commands that talk over a network. See [Security](security.md)."
    yield settings_table(SecurityOptions.model_fields | LogOptions.model_fields, "node")
    yield "## Limits"
    rows = [(what, f"{most:,}") for what, most in LIMITS.items()]
    yield table(("what", "at most"), [*rows, ("A sample's magnitude", f"{limits.MAX_SAMPLE:g}")])


def leaves(*words: str) -> Iterator[tuple[str, ...]]:
    command = command_named(*words)
    if not isinstance(command, click.Group):
        yield words
        return
    for name in command.list_commands(click.Context(command)):
        yield from leaves(*words, name)


def help_paragraphs(text: str) -> Iterator[str]:
    """click keeps the lines of a paragraph that starts with a backspace; those are examples."""
    for paragraph in inspect.cleandoc(text).split("\n\n"):
        if paragraph.startswith("\b"):
            yield f"```text\n{inspect.cleandoc(paragraph[1:])}\n```"
        elif paragraph:
            yield prose(paragraph)


def flag_row(option: click.Option) -> tuple[str, str]:
    value = option.metavar or option.type.name.upper()
    value = "" if option.is_flag else " CHOICE" if "|" in value else f" {value}"
    return f"`{option.opts[0]}{value}`", meaning(option) + " Required." * option.required


def own_flags(words: tuple[str, ...]) -> tuple[list[tuple[str, str]], list[str]]:
    """A command's rows of flags, and links to the groups of settings that it takes whole."""
    own = [option for option in command_named(*words).params if isinstance(option, click.Option)]
    elsewhere = []
    for link, models in SHARED.items():
        fields = {name: field for model in models for name, field in model.model_fields.items()}
        shared = [option for option in own if is_setting(option, fields)]
        if len(shared) > 0.75 * len(fields):
            own = [option for option in own if option not in shared]
            elsewhere.append(link)
    fields = {n: f for models in SHARED.values() for m in models for n, f in m.model_fields.items()}
    if settings := [option for option in own if is_setting(option, fields)]:
        names = ", ".join(f"`{option.opts[0]}`" for option in settings)
        elsewhere.append(f"the [setting{'s' * (len(settings) > 1)}](settings.md) {names}")
    return [flag_row(option) for option in own if option not in settings], elsewhere


def is_setting(option: click.Option, fields: dict) -> bool:
    described = option.name in fields and " ".join(fields[option.name].description.split())
    return bool(described) and (option.help or "").startswith(described)


def describe(words: tuple[str, ...], shared: list[tuple[str, str]]) -> Iterator[str]:
    command = command_named(*words)
    yield f"## {' '.join(('colme', *words))}"
    first, *rest = help_paragraphs(command.help or "")
    # A command keeps the help flag that its first context names, so this must name the real one.
    arguments = command.collect_usage_pieces(click.Context(command, **root.context_settings))[1:]
    yield first + f" Its arguments are `{' '.join(arguments)}`." * (len(arguments) > 1)
    yield from rest
    rows, elsewhere = own_flags(words)
    if own := [row for row in rows if row not in shared]:
        yield table(("flag", "meaning"), own)
    common = [f"[{row[0].split()[0].rstrip('`')}`](#shared-flags)" for row in rows if row in shared]
    if taken := common + elsewhere:
        listed = ", ".join(taken[:-1]) + " and " * (len(taken) > 1) + taken[-1]
        yield f"It {'also ' * bool(own)}takes {listed}."


def commands() -> Iterator[str]:
    uses = Counter(row for words in leaves() for row in own_flags(words)[0])
    shared = [row for row, count in uses.items() if count > 2]
    for words in leaves():
        yield from describe(words, shared)
    yield from ("## Shared flags", table(("flag", "meaning"), shared))


def chart_rules(names: list[str], command: str) -> str:
    """For each flag, the JSON schema of its value. colme itself checks the rest."""
    options = {option.name: option for option in command_named(command).params}

    def rule(option: click.Option | None) -> dict:
        if option is None:
            return {"type": "array"}
        if "|" in (option.metavar or ""):
            return {"enum": option.metavar.split("|")}
        kind = "boolean" if option.is_flag else {"N": "integer", "X": "number"}.get(option.metavar)
        return {"type": kind} if kind else {"$ref": "#/definitions/text"}

    rules = {name.replace("_", "-"): rule(options.get(name)) for name in names}
    return ",\n".join(f'        "{name}": {json.dumps(rule)}' for name, rule in rules.items())


def chart() -> dict[Path, str]:
    settings = sorted(Experiment.model_fields.keys() - CHART_SETTINGS)
    flags = sorted((NodeOptions.model_fields | StreamOptions.model_fields).keys() - CHART_FLAGS)
    rules = iter([chart_rules(flags, "node"), chart_rules(settings, "coordinator")])
    schema = CHART / "values.schema.json"
    return {
        schema: CHART_RULES.sub(lambda _: next(rules), schema.read_text()),
        CHART / "settings.txt": "".join(f"{name.replace('_', '-')}\n" for name in settings),
    }


def pages() -> dict[Path, str]:
    """What each generated page should hold."""
    written = {DOCS / "settings.md": settings(), DOCS / "commands.md": commands()}
    return chart() | {
        path: "\n\n".join([path.read_text().partition(MARK)[0] + MARK, *blocks]) + "\n"
        for path, blocks in written.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
