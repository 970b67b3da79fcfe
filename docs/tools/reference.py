"""Write settings.md, commands.md and the Helm chart's lists of flags. `make docs` runs this.

Only what follows MARK in each page is replaced, and the chart's rules after each blank line.
"""

import inspect
import json
import re
from collections import Counter, defaultdict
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
AS_IN_A_RUN = ["date_order", "decimal", "missing", "encoding", "plugin"]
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
    "[The settings of a run](settings.md#settings-of-a-run)": [Experiment],
    "[The settings of a node](settings.md#settings-of-a-node)": [NodeOptions, StreamOptions],
    "[The flags for security and logs](settings.md#security-and-logs)": [
        SecurityOptions,
        LogOptions,
    ],
    "[The flags for a token and TLS](settings.md#security-and-logs)": [ClientOptions],
}
# A guide has these commands' examples and remarks. Any other command keeps those of its help.
GUIDES = {
    "run": "[Experiments](experiments.md#running-one) and [Deploying](deploying.md#one-machine)",
    "simulate": "[Experiments](experiments.md#running-one)",
    "sweep": "[Sweeps](experiments.md#sweeps)",
    "plan": "[Planning](planning.md)",
    "report": "[Figures](figures.md)",
    "estimates": "[Watching](watching.md#the-table-of-series)",
    "explain": "[Watching](watching.md#explaining-an-agent)",
    "alerts": "[Alerts](tracking.md#alerts)",
    "forecast": "[Tracking](tracking.md)",
    "predict": "[Models](models.md#a-linear-regression)",
    "coordinator": "[Live runs](live.md)",
    "node": "[Live runs](live.md)",
    "deploy compose": "[Compose](deploying.md#your-own-project)",
    "deploy ssh": "[SSH](deploying.md#ssh)",
    "deploy slurm": "[Slurm](deploying.md#slurm)",
    "deploy systemd": "[systemd](deploying.md#systemd)",
    "certs": "[Security](security.md#setting-it-up)",
    **dict.fromkeys(["invite", "revoke"], "[Invitations](security.md#invitations)"),
    "status": "[Watching](watching.md)",
    **dict.fromkeys(["stop", "evict", "reset", "forget"], "[Operating](live.md#operating)"),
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
    choices = (option.metavar or "").split("|")
    if len(choices) > 1 and not set(choices) <= set(re.findall(r"[\w-]+", text)):
        text += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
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
    yield (
        "These are flags of `colme node`, and keys of the TOML file that it may be given. "
        "It also takes `plugin`, and reads its input by `date-order`, `decimal`, `missing` and "
        "`encoding`, all as above."
    )
    fields = NodeOptions.model_fields | StreamOptions.model_fields
    yield settings_table({n: f for n, f in fields.items() if n not in AS_IN_A_RUN}, "node")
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
    """A command's rows of flags, and the settings that it takes, as whole groups or one by one."""
    own = [option for option in command_named(*words).params if isinstance(option, click.Option)]
    elsewhere = []
    for link, models in SHARED.items():
        shared = [option for option in own if is_setting(option, models)]
        if len(shared) > 0.75 * len({name for model in models for name in model.model_fields}):
            own = [option for option in own if option not in shared]
            elsewhere.append(link)
    every_model = [model for models in SHARED.values() for model in models]
    settings = [option for option in own if is_setting(option, every_model)]
    elsewhere += [f"`{option.opts[0]}`" for option in settings]
    return [flag_row(option) for option in own if option not in settings], elsewhere


def is_setting(option: click.Option, models: list[type[BaseModel]]) -> bool:
    fields = [model.model_fields.get(option.name) for model in models]
    described = tuple(" ".join(field.description.split()) for field in fields if field)
    return (option.help or "").startswith(described)


def describe(words: tuple[str, ...], shared: dict[tuple[str, str], str]) -> Iterator[str]:
    command, name = command_named(*words), " ".join(words)
    yield f"## colme {name}"
    first, *rest = help_paragraphs(command.help or "")
    # A command keeps the help flag that its first context names, so this must name the real one.
    arguments = command.collect_usage_pieces(click.Context(command, **root.context_settings))[1:]
    is_told = all(argument.strip("[].") in first for argument in arguments)
    if not is_told and arguments != ["[EXPERIMENT.toml]"]:
        first += f" It takes `{' '.join(arguments)}`."
    yield from [f"{first} See {GUIDES[name]}."] if name in GUIDES else [first, *rest]
    if own := [row for row in own_flags(words)[0] if row not in shared]:
        yield table(("flag", "meaning"), own)


def shared_table(shared: dict[tuple[str, str], str]) -> str:
    """Flags that the same commands take share a row."""
    takers = defaultdict(list)
    for words in leaves():
        rows, elsewhere = own_flags(words)
        for flag in elsewhere + [shared[row] for row in rows if row in shared]:
            takers[flag].append(f"`{' '.join(words)}`")
    flags = defaultdict(list)
    for flag, names in takers.items():
        flags[", ".join(names), flag if flag in shared.values() else ""].append(flag)
    rows = [(", ".join(group), names) for (names, _), group in flags.items()]
    return table(("flags", "commands that take them"), rows)


def commands() -> Iterator[str]:
    uses = Counter(row for words in leaves() for row in own_flags(words)[0])
    shared = {row: ": ".join(row) for row, count in uses.items() if count > 2}
    yield "## Shared flags"
    yield (
        "[Settings](settings.md) explains most of these. "
        "`plan` and the commands with a run's settings also take an experiment file."
    )
    yield shared_table(shared)
    for words in leaves():
        yield from describe(words, shared)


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
